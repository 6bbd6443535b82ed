"""From a run's files to arrays on the analysis grid, a block of time at a time."""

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


def reduce_to_signals(
    run: Run, grid: Grid, mask: np.ndarray, period: Years
) -> tuple[np.ndarray, np.ndarray]:
    """The run's detrended region signals [time, region], and the share it covers of each region.

    Every step is linear, so interpolation and region sums fold into one matrix that meets the raw
    values, and only the few signals are deseasonalised.
    """
    rows, operator = bilinear(run.grid, grid)
    cells = CellRange()
    # The matrix depends on the valid cells. The first block all but always shows them; if a later
    # one differs, a second pass has them right.
    while True:
        assumed, weights, sums = None, None, []
        for block in run.blocks(period, rows, cells):
            if weights is None:
                assumed = cells.valid
                weights = np.asarray(signal_weights(mask, grid.area, reachable(operator, assumed)))
                weights = weights @ operator
            sums.append(np.asarray(weighted_sums(block, weights)))
        if assumed is not None and np.array_equal(assumed, cells.valid):
            break
    _require_valid(cells, run, period, rows)
    raw = np.concatenate(sums)
    signals = np.asarray(core.anomalies(raw, detrend=True))
    # What is left of a signal that only repeats its seasonal cycle is rounding error.
    signals = np.where(signals.std(axis=0) > 1e-11 * np.abs(raw).max(axis=0), signals, 0)
    return signals, np.asarray(core.region_coverage(mask, grid.area, reachable(operator, assumed)))
