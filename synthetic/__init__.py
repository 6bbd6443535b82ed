"""Systems with known truth, on which to test and develop methods."""

from netcs_jax.synthetic.ensembles import PseudoEnsemble, pseudo_ensemble
from netcs_jax.synthetic.families import FamilyEnsemble, family_ensemble
from netcs_jax.synthetic.fields import PlantedField, planted_field
from netcs_jax.synthetic.modes import ModeField, mode_field
from netcs_jax.synthetic.nudged import Complications, ForcedRun, NudgedPair, nudged_pair
from netcs_jax.synthetic.processes import (
    VarProcess,
    independent_surrogate,
    random_surrogate,
    stable_var,
)
from netcs_jax.synthetic.traits import DistanceEnsemble, distance_ensemble
from netcs_jax.synthetic.warming import WarmingEnsemble, warming_ensemble

__all__ = [
    "Complications",
    "DistanceEnsemble",
    "FamilyEnsemble",
    "ForcedRun",
    "ModeField",
    "NudgedPair",
    "PlantedField",
    "PseudoEnsemble",
    "VarProcess",
    "WarmingEnsemble",
    "distance_ensemble",
    "family_ensemble",
    "independent_surrogate",
    "mode_field",
    "nudged_pair",
    "planted_field",
    "pseudo_ensemble",
    "random_surrogate",
    "stable_var",
    "warming_ensemble",
]
