"""Statistics of a target under weights."""

import re
from dataclasses import dataclass

import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.constraints.quantile import row_quantiles
from netcs_jax.data.archive.members import area_of
from netcs_jax.errors import InputError

QUANTILES = {
    "median": 1 / 2,
    "likely_low": 1 / 6,
    "likely_high": 5 / 6,
    "very_likely_low": 0.05,
    "very_likely_high": 0.95,
}
STATISTICS = ["mean", *QUANTILES]


@dataclass(frozen=True, eq=False)
class Points:
    """A target at the points that all of its models have. A number is one point."""

    level: np.ndarray
    """Each model's mean by area, or NaN."""
    values: np.ndarray
    area: np.ndarray
    shared: np.ndarray

    @staticmethod
    def of(level: np.ndarray, field: xr.DataArray | None) -> "Points":
        if field is None:
            return Points(level, level[:, None], np.ones(1), np.ones(1, bool))
        values, known = field.values.reshape(len(field), -1), np.isfinite(level)
        shared = np.asarray(np.isfinite(values[known]).all(axis=0))
        values = np.where(known[:, None], values[:, shared], np.nan)
        return Points(level, values, area_of(field[0])[shared], shared)

    @property
    def with_mean(self) -> tuple[np.ndarray, np.ndarray]:
        """The values and areas, with the mean as a first point."""
        if len(self.area) == 1:
            return self.values, self.area
        return np.column_stack([self.level, self.values]), np.append(0, self.area)

    def placed(self, found: np.ndarray) -> np.ndarray:
        """[point, statistic] at all points."""
        whole = np.full((len(self.shared), found.shape[1]), np.nan)
        whole[self.shared] = found
        return whole


def statistics(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[point, statistic] of `values[point, model]`."""
    taking_part = weights > 0
    means = values[:, taking_part] @ weights[taking_part] / weights.sum()
    return np.column_stack([means, row_quantiles(values, weights, [*QUANTILES.values()])])


def student_statistics(forecast: core.StudentForecast) -> np.ndarray:
    """[point, statistic]"""
    one = core.StudentForecast(np.zeros(()), np.ones(()), np.asarray(forecast.df).max())
    reach = np.append(0, one.quantile([*QUANTILES.values()]))
    return np.asarray(forecast.mean).reshape(-1, 1) + np.outer(forecast.scale, reach)


def field_estimates(target: str, field: xr.DataArray, found: dict[str, np.ndarray]) -> xr.Dataset:
    """The statistics at each point of a series or map, on axes that carry the target's name.

    `found` holds them as [point, statistic], after a first axis of weightings for `estimate`.
    """
    stem, points = re.sub(r"\W", "_", target), field.isel(model=0, drop=True)
    if stem in ("linear", "best", "regression", "unconstrained"):
        raise InputError(f"{stem}_estimate is taken; give the target {stem} another name")
    coords = {name: values for name, values in points.coords.items() if values.ndim}
    attrs = {"target": target} | {k: v for k, v in field.attrs.items() if k == "units"}
    arrays = {
        f"{stem}_{name}": xr.DataArray(
            np.swapaxes(x, -1, -2).reshape(*x.shape[:-2], -1, *points.shape),
            coords,
            ("weighting", "statistic")[3 - x.ndim :] + points.dims,
            attrs=attrs,
        )
        for name, x in found.items()
    }
    return xr.Dataset(arrays).rename({name: f"{stem}_{name}" for name in (*points.dims, *coords)})
