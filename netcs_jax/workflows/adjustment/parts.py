"""From a method's dynamic part to the labelled split and its trends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.data.archive.sampled import LEAST_SHARE, Stations
from netcs_jax.data.grids.grid import Grid
from netcs_jax.workflows.adjustment.samples import Sample

PARTS = ("dynamic", "thermodynamic", "residual", "adjusted")
_COLUMNS = 1024


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the targets that have data lie among a grid's cells or the stations."""

    places: Grid | Stations
    live: np.ndarray

    @property
    def coords(self) -> dict[str, Any]:
        if isinstance(self.places, Grid):
            return self.places.coords
        lat, lon = self.places.points
        return {
            "station": self.places.names,
            "lat": ("station", lat, {"units": "degrees_north"}),
            "lon": ("station", lon, {"units": "degrees_east"}),
        }

    @property
    def area(self) -> np.ndarray:
        """Of each target. Stations count equally."""
        return (
            self.places.area[self.live]
            if isinstance(self.places, Grid)
            else np.ones(len(self.live))
        )

    def variable(self, dims: tuple[str, ...], values: Any, attrs: Any = None) -> xr.Variable:
        """With a last dimension "target" spread over all places."""
        values = np.asarray(values)
        if dims[-1:] != ("target",):
            return xr.Variable(dims, values, attrs)
        if len(self.live) < (size := len(self.places.points[0])):
            values, packed = np.full((*values.shape[:-1], size), np.nan), values
            values[..., self.live] = packed
        if isinstance(self.places, Stations):
            return xr.Variable((*dims[:-1], "station"), values, attrs)
        shape = *values.shape[:-1], *self.places.shape
        return xr.Variable((*dims[:-1], "lat", "lon"), values.reshape(shape), attrs)


def by_columns(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    """`function` of a few targets at a time, so that its intermediates stay small."""
    starts = range(0, arrays[0].shape[1], _COLUMNS)
    pieces = [np.asarray(function(*(a[:, at : at + _COLUMNS] for a in arrays))) for at in starts]
    return np.concatenate(pieces, axis=-1)


def seasonal(values: np.ndarray, year: np.ndarray) -> np.ndarray:
    labels, index = np.unique(year, return_inverse=True)
    return by_columns(
        lambda part: core.seasonal_means(
            part, index, n_seasons=len(labels), least_share=LEAST_SHARE
        ),
        values,
    )


def _area_mean(means: np.ndarray, area: np.ndarray) -> np.ndarray:
    """The year's term in a fit of one level a target and one a year, with a mean of zero.

    A plain mean would lose trend wherever targets cover different years.
    """
    present = np.isfinite(means)
    values, weights = np.where(present, means, 0), present * area
    shares = present / np.maximum(present.sum(axis=0), 1)
    system = np.diag(weights.sum(axis=1)) - weights @ shares.T
    right = np.sum(weights * (values - np.sum(shares * values, axis=0)), axis=1)
    return np.where(present.any(axis=1), np.linalg.lstsq(system, right, 1e-10)[0], np.nan)


def with_trend(
    name: str, values: np.ndarray, run: Sample, layout: Layout, units: str
) -> dict[str, xr.Variable]:
    """A part, the trend of its seasonal means, and their area mean."""
    means = seasonal(values, run.year)
    line = core.fit_line(means, np.unique(run.year) / 10)
    plain, per_decade = ({"units": text} if units else {} for text in (units, f"{units}/decade"))
    area_mean = _area_mean(means, layout.area)
    overall = core.fit_line(area_mean, np.unique(run.year) / 10)
    return {
        name: layout.variable(("time", "target"), values, plain),
        f"{name}_trend": layout.variable(("target",), line.slope, per_decade),
        f"{name}_trend_error": layout.variable(("target",), line.error, per_decade),
        f"{name}_area_mean": xr.Variable("year", area_mean, plain),
        f"{name}_area_trend": layout.variable((), overall.slope, per_decade),
        f"{name}_area_trend_error": layout.variable((), overall.error, per_decade),
    }


def split(dynamic: np.ndarray, run: Sample, layout: Layout, units: str) -> dict[str, xr.Variable]:
    """anomaly = dynamic + thermodynamic + residual, each missing where the anomaly is."""
    dynamic = np.where(np.isnan(run.temperature), np.nan, dynamic)
    adjusted = run.temperature - dynamic

    def on_gmst(part: np.ndarray) -> np.ndarray:
        line = core.fit_line(part, run.gmst)
        return np.stack([line.slope, line.intercept])

    slope, intercept = by_columns(on_gmst, adjusted)
    thermodynamic = np.outer(run.gmst, slope)
    thermodynamic += intercept
    thermodynamic[np.isnan(adjusted)] = np.nan
    variables = {"warming_pattern": layout.variable(("target",), slope)}
    for name, values in zip(
        PARTS, (dynamic, thermodynamic, adjusted - thermodynamic, adjusted), strict=True
    ):
        variables |= with_trend(name, values, run, layout, units)
    return variables


def skill(
    predicted: np.ndarray, scored: Sample, unseen: np.ndarray, layout: Layout
) -> dict[str, xr.Variable]:
    """R² of steps and of seasonal means, over the `unseen` steps."""
    truth = (
        scored.temperature
        if unseen.all()
        else np.where(unseen[:, None], scored.temperature, np.nan)
    )
    means = (
        seasonal(np.where(np.isnan(truth), np.nan, predicted), scored.year),
        seasonal(truth, scored.year),
    )
    return {
        "r2": layout.variable(("target",), by_columns(core.r_squared, predicted, truth)),
        "seasonal_r2": layout.variable(("target",), core.r_squared(*means)),
    }
