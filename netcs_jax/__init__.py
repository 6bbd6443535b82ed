"""Judge climate models by their dynamics.

The labelled workflows are here, the traceable array functions in `netcs_jax.core`, the figures in
`netcs_jax.report` and systems with known truth in `netcs_jax.synthetic`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from netcs_jax.errors import InputError

if TYPE_CHECKING:
    from netcs_jax import core, report, synthetic
    from netcs_jax.data.ensemble import Ensemble, open_ensemble, open_field
    from netcs_jax.data.features import open_members
    from netcs_jax.data.grid import nearest_neighbours
    from netcs_jax.data.inventory import Inventory, inspect
    from netcs_jax.data.results import open_result, save_result
    from netcs_jax.interop import from_tigramite, to_tigramite
    from netcs_jax.studies.adjustment.samples import Sample
    from netcs_jax.studies.adjustment.unet import open_unet, save_unet
    from netcs_jax.studies.adjustment.winds import streamfunction
    from netcs_jax.studies.adjustment.workflow import adjust
    from netcs_jax.studies.constraint import constrain, score
    from netcs_jax.studies.development.adjustment import score_adjustment
    from netcs_jax.studies.development.discovery import score_discovery
    from netcs_jax.studies.development.regions import score_regions
    from netcs_jax.studies.development.weighting import score_weighting
    from netcs_jax.studies.diagnostics.fields import field_distances, map_distances
    from netcs_jax.studies.evaluation import evaluate
    from netcs_jax.studies.families import fingerprints
    from netcs_jax.studies.precipitation import precipitation_change, precipitation_skill
    from netcs_jax.studies.preparation import anomalies, regrid
    from netcs_jax.studies.regions import find_regions
    from netcs_jax.studies.weighting.workflow import weigh

__all__ = [
    "Ensemble",
    "InputError",
    "Inventory",
    "Sample",
    "adjust",
    "anomalies",
    "constrain",
    "core",
    "evaluate",
    "field_distances",
    "find_regions",
    "fingerprints",
    "from_tigramite",
    "inspect",
    "map_distances",
    "nearest_neighbours",
    "open_ensemble",
    "open_field",
    "open_members",
    "open_result",
    "open_unet",
    "precipitation_change",
    "precipitation_skill",
    "regrid",
    "report",
    "save_result",
    "save_unet",
    "score",
    "score_adjustment",
    "score_discovery",
    "score_regions",
    "score_weighting",
    "streamfunction",
    "synthetic",
    "to_tigramite",
    "weigh",
]

# Loaded on first use, so that the core needs no xarray and the command line starts at once.
_HOMES = {
    "Ensemble": "data.ensemble",
    "Inventory": "data.inventory",
    "Sample": "studies.adjustment.samples",
    "adjust": "studies.adjustment.workflow",
    "anomalies": "studies.preparation",
    "constrain": "studies.constraint",
    "evaluate": "studies.evaluation",
    "field_distances": "studies.diagnostics.fields",
    "find_regions": "studies.regions",
    "fingerprints": "studies.families",
    "from_tigramite": "interop",
    "inspect": "data.inventory",
    "map_distances": "studies.diagnostics.fields",
    "nearest_neighbours": "data.grid",
    "open_ensemble": "data.ensemble",
    "open_field": "data.ensemble",
    "open_members": "data.features",
    "open_result": "data.results",
    "open_unet": "studies.adjustment.unet",
    "precipitation_change": "studies.precipitation",
    "precipitation_skill": "studies.precipitation",
    "regrid": "studies.preparation",
    "save_result": "data.results",
    "save_unet": "studies.adjustment.unet",
    "score": "studies.constraint",
    "score_adjustment": "studies.development.adjustment",
    "score_discovery": "studies.development.discovery",
    "score_regions": "studies.development.regions",
    "score_weighting": "studies.development.weighting",
    "streamfunction": "studies.adjustment.winds",
    "to_tigramite": "interop",
    "weigh": "studies.weighting.workflow",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
