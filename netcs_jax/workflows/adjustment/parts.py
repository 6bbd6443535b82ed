"""From a method's dynamic part to the labelled split."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.adjustment.sample import Sample
from netcs_jax.data.archive.sampled import LEAST_SHARE, Stations
from netcs_jax.data.grids.grid import Grid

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
        values = np.require(values, requirements="W")
        if dims[-1:] != ("target",):
            return xr.Variable(dims, values, attrs)
        if len(self.live) < (size := len(self.places.points[0])):
            values, packed = np.full((*values.shape[:-1], size), np.nan), values
            values[..., self.live] = packed
        if isinstance(self.places, Stations):
            return xr.Variable((*dims[:-1], "station"), values, attrs)
        shape = *values.shape[:-1], *self.places.shape
        return xr.Variable((*dims[:-1], "lat", "lon"), values.reshape(shape), attrs)


def by_columns(function: Callable[..., Any], *arrays: Any) -> Any:
    """`function` of a few targets at a time, so that its intermediates stay small."""
    width, found = arrays[0].shape[1], None
    for columns in (np.s_[..., at : at + _COLUMNS] for at in range(0, width, _COLUMNS)):
        part = function(*(array[columns] for array in arrays))
        if found is None:
            found = jax.tree.map(lambda x: np.empty((*x.shape[:-1], width)), part)
        for whole, piece in zip(*map(jax.tree.leaves, (found, part)), strict=True):
            whole[columns] = piece
    return found


def seasonal(values: np.ndarray, year: np.ndarray) -> np.ndarray:
    labels, index = np.unique(year, return_inverse=True)
    return by_columns(
        lambda part: core.seasonal_means(
            part, index, n_seasons=len(labels), least_share=LEAST_SHARE
        ),
        values,
    )


def split(dynamic: np.ndarray, run: Sample) -> core.Split:
    covariates = run.covariates if run.covariates.size else None
    return by_columns(
        partial(core.split, gmst=run.gmst, covariates=covariates), run.temperature, dynamic
    )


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
