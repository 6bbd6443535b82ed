"""Statistics of a target under weights."""

import re
from typing import Any

import jax
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.errors import InputError

QUANTILES = {
    "median": 1 / 2,
    "likely_low": 1 / 6,
    "likely_high": 5 / 6,
    "very_likely_low": 0.05,
    "very_likely_high": 0.95,
}
STATISTICS = ["mean", *QUANTILES]
_ROWS = 128

_quantiles = jax.jit(jax.vmap(core.weighted_quantile, in_axes=(0, 0, None)))


def quantiles(values: np.ndarray, weights: np.ndarray, q: Any = None) -> np.ndarray:
    """[row, quantile] for `values` and `weights` that broadcast to [row, model]."""
    values, weights = np.broadcast_arrays(np.atleast_2d(values), weights)
    levels = np.array(list(QUANTILES.values()) if q is None else q)
    # One shape serves every call, so that it compiles once.
    starts, padded = range(0, len(values), _ROWS), np.resize(levels, len(QUANTILES))
    rows = (np.minimum(start + np.arange(_ROWS), len(values) - 1) for start in starts)
    found = np.concatenate([_quantiles(values[at], weights[at], padded) for at in rows])
    return found[: len(values), : len(levels)]


def statistics(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[point, statistic] of `values[point, model]`."""
    taking_part = weights > 0
    means = values[:, taking_part] @ weights[taking_part] / weights.sum()
    return np.column_stack([means, quantiles(values, weights)])


def field_estimate(target: str, field: xr.DataArray, weightings: list[np.ndarray]) -> xr.Dataset:
    """The statistics at each point of a series or map, on axes that carry the target's name."""
    stem, points = re.sub(r"\W", "_", target), field.isel(model=0, drop=True)
    if stem == "linear":
        raise InputError("linear_estimate is taken; give the target linear another name")
    found = np.array([statistics(field.values.reshape(len(field), -1).T, w).T for w in weightings])
    estimate = xr.DataArray(
        found.reshape(*found.shape[:2], *points.shape),
        {name: values for name, values in points.coords.items() if values.ndim},
        ("weighting", "statistic", *points.dims),
        attrs={"target": target} | {k: v for k, v in field.attrs.items() if k == "units"},
    )
    own = {name: f"{stem}_{name}" for name in (*points.dims, *estimate.coords)}
    return estimate.rename(own).to_dataset(name=f"{stem}_estimate")
