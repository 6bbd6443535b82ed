"""From a run's files to arrays on the analysis grid, a block of time at a time."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.regions.signals import signal_weights, weighted_sums
from netcs_jax.data.grid import Grid, bilinear, reachable
from netcs_jax.data.months import Years
from netcs_jax.data.run import Run
from netcs_jax.data.values import CellRange
from netcs_jax.errors import InputError


def _require_valid(cells: CellRange, run: Run, period: Years | None, rows: slice) -> None:
    if not cells.valid.any():
        run.require_no_empty_step(period, rows)
        raise InputError("every cell is constant or has missing values")


def regridded(run: Run, grid: Grid, period: Years | None) -> xr.DataArray:
    """The field interpolated bilinearly to `grid`. A cell with an invalid corner is missing."""
    rows, operator = bilinear(run.grid, grid)
    cells, same_cells = CellRange(), run.grid.band(rows) == grid

    blocks = (b if same_cells else b @ operator.T for b in run.blocks(period, rows, cells))
    field = run.gather(blocks, grid, period)
    _require_valid(cells, run, period, rows)
    field.values[:, ~reachable(operator, cells.valid).reshape(grid.shape)] = np.nan
    return field


class Reduced(NamedTuple):
    signals: np.ndarray
    """[time, region], detrended."""
    coverage: np.ndarray
    """The share of each region that the run covers."""
    trend: np.ndarray
    """[lat, lon]: of yearly means, per decade; NaN where the run has no valid cell."""


def reduce_to_signals(run: Run, grid: Grid, mask: np.ndarray, period: Years) -> Reduced:
    """All that netCS needs of a run, in one pass over it.

    Every step is linear, so interpolation and region sums fold into one matrix that meets the raw
    values, and only the few signals are deseasonalised.
    """
    rows, operator = bilinear(run.grid, grid)
    cells, decades = CellRange(), np.arange(period[0], period[1] + 1).repeat(12) / 10
    decades -= decades.mean()
    slope: np.ndarray = decades / max(decades @ decades, 1e-9)
    # The matrix depends on the valid cells. The first block all but always shows them; if a later
    # one differs, a second pass has them right.
    while True:
        assumed, weights, sums, trend, done = None, None, [], np.zeros(1), 0
        for block in run.blocks(period, rows, cells):
            if weights is None:
                assumed = cells.valid
                weights = np.asarray(signal_weights(mask, grid.area, reachable(operator, assumed)))
                weights = weights @ operator
            in_space, in_time = jax.device_get(
                _sums(block, weights, slope[done : done + len(block)])
            )
            sums.append(in_space)
            trend, done = trend + in_time, done + len(block)
        if assumed is not None and np.array_equal(assumed, cells.valid):
            break
    _require_valid(cells, run, period, rows)
    raw = np.concatenate(sums)
    signals = np.asarray(core.anomalies(raw, detrend=True))
    # What is left of a signal that only repeats its seasonal cycle is rounding error.
    signals = np.where(signals.std(axis=0) > 1e-11 * np.abs(raw).max(axis=0), signals, 0)
    valid = reachable(operator, assumed)
    coverage = np.asarray(core.region_coverage(mask, grid.area, valid))
    return Reduced(signals, coverage, np.where(valid, operator @ trend, np.nan).reshape(grid.shape))


@jax.jit
def _sums(block: Any, over_cells: Any, over_time: Any) -> tuple[jax.Array, jax.Array]:
    return weighted_sums(block, over_cells), over_time @ jnp.where(
        jnp.isfinite(block), block, 0
    ).astype(float)
