"""Statistics of a target under weights."""

import re

import numpy as np
import xarray as xr

from netcs_jax.core.constraints.quantile import row_quantiles
from netcs_jax.errors import InputError

QUANTILES = {
    "median": 1 / 2,
    "likely_low": 1 / 6,
    "likely_high": 5 / 6,
    "very_likely_low": 0.05,
    "very_likely_high": 0.95,
}
STATISTICS = ["mean", *QUANTILES]


def statistics(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[point, statistic] of `values[point, model]`."""
    taking_part = weights > 0
    means = values[:, taking_part] @ weights[taking_part] / weights.sum()
    return np.column_stack([means, row_quantiles(values, weights, [*QUANTILES.values()])])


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
