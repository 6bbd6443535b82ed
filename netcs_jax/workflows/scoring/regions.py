"""Region finders scored on planted regions."""

from typing import Any

import numpy as np
import xarray as xr

from netcs_jax import core, synthetic
from netcs_jax.core.arrays import round_up
from netcs_jax.errors import InputError
from netcs_jax.workflows.edge import workflow
from netcs_jax.workflows.fields import anomalies
from netcs_jax.workflows.methods import Methods, named
from netcs_jax.workflows.netcs.regions import NO_REGION, find_regions
from netcs_jax.workflows.scoring.sweep import Difficulty, Seeds, along_methods, recorded, sweep


def _delta_maps(field: xr.DataArray) -> xr.DataArray:
    try:
        return find_regions(field)["mask"]
    except InputError as error:
        if NO_REGION not in str(error):
            raise
        return xr.full_like(field[0], -1, int)


@workflow
def score_regions(
    method: Methods = "delta_maps",
    *,
    seeds: Seeds = tuple(range(5)),
    difficulty: Difficulty | None = None,
    show: bool = True,
    progress: bool = False,
    **world: Any,
) -> xr.Dataset:
    """Score region finders on the detrended anomalies of `synthetic.planted_field`.

    Args:
        method: "delta_maps", or a function from anomalies (time, lat, lon) to a boolean mask
            (region, lat, lon) or to a map (lat, lon) of labels, negative or NaN for no region.
        difficulty: one argument of the world and its values, such as {"noise": [0.5, 1, 2]}.
        show: print the means and standard deviations over the seeds.
        world: further arguments of `planted_field`.

    Returns `overlap`, the mean over planted regions of their best intersection over union, `nmi`,
    which is 1 − `core.d_nmi`, and `n_regions`, by (method_name, [difficulty,] seed).
    """
    finders = named(method, {"delta_maps": lambda: _delta_maps})

    def score(seed: int, **world: Any) -> xr.Dataset:
        planted = synthetic.planted_field(seed=seed, **world)
        field = anomalies(planted.field, detrend=True)
        sea, truth = field[0].notnull().values.ravel(), _as_mask(planted.mask, field, "The truth")
        scores = {}
        for name, find in finders.items():
            found = _as_mask(find(field.copy()), field, name) & sea
            # Empty rows let masks of many sizes share their compiled code.
            padded = np.pad(found, ((0, round_up(len(found), 32) - len(found)), (0, 0)))
            shared = truth.astype(float) @ padded.T
            union = truth.sum(axis=1)[:, None] + padded.sum(axis=1) - shared
            scores[name] = {
                "overlap": (shared / union).max(axis=1).mean(),
                "nmi": 1 - float(core.d_nmi(padded, truth, valid=sea)),
                "n_regions": found.any(axis=1).sum(),
            }
        return along_methods(scores)

    scores = sweep(score, seeds, difficulty, world, progress, synthetic.planted_field)
    return recorded(scores, "planted_field", world, show)


def _as_mask(regions: Any, field: xr.DataArray, name: str) -> np.ndarray:
    """[region, cell]"""
    regions = regions["mask"] if isinstance(regions, xr.Dataset) else regions
    if isinstance(regions, xr.DataArray):
        if "time" in regions.dims or not {"lat", "lon"} <= set(regions.dims):
            raise InputError(f"{name} must return regions over lat and lon, not {regions.dims}")
        regions = regions.transpose(..., "lat", "lon")
    if isinstance(regions, xr.DataArray) and {"lat", "lon"} <= regions.indexes.keys():
        regions = regions.assign_coords(lon=regions["lon"] % 360)
        if not all(regions[axis].isin(field[axis].values).all() for axis in ("lat", "lon")):
            raise InputError(f"{name} must return its regions on the grid that it was given")
        nothing: Any = -1 if regions.ndim == 2 and regions.dtype != bool else False
        regions = regions.reindex(lat=field["lat"], lon=field["lon"], fill_value=nothing)
    values = np.asanyarray(regions)
    boolean, values = values.dtype == bool, np.ma.filled(values.astype(float), np.nan)
    if values.shape == field.shape[1:] and not np.any(values % 1 > 0):
        labels = [1] if boolean else np.unique(values[values >= 0])
        values = values == np.reshape(labels, (-1, 1, 1))
    if values.shape[1:] != field.shape[1:] or not np.isin(np.nan_to_num(values), (0, 1)).all():
        raise InputError(
            f"{name} must return labels, whole numbers of shape {field.shape[1:]}, or a boolean "
            f"mask with the regions before that, not these values of shape {values.shape}"
        )
    return values.reshape(len(values), field[0].size) == 1
