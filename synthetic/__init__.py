"""Systems with known truth, on which to test and develop methods."""

from netcs_jax.synthetic.ensembles import PseudoEnsemble, pseudo_ensemble
from netcs_jax.synthetic.fields import PlantedField, planted_field
from netcs_jax.synthetic.processes import VarProcess, stable_var

__all__ = [
    "PlantedField",
    "PseudoEnsemble",
    "VarProcess",
    "planted_field",
    "pseudo_ensemble",
    "stable_var",
]
