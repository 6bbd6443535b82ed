"""From a monthly run's files to arrays on the analysis grid."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from scipy import sparse

from netcs_jax import core
from netcs_jax.core.netcs import signal_anomalies
from netcs_jax.core.regions.signals import signal_weights
from netcs_jax.data.archive.run import MAX_LOADED_VALUES, Run
from netcs_jax.data.archive.values import CellRange
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.regridding import bilinear
from netcs_jax.data.time.calendars import mid_month
from netcs_jax.data.time.months import Years, few_missing, month_numbers, span
from netcs_jax.errors import InputError, require_within


def regridded(run: Run, grid: Grid, period: Years | None) -> xr.DataArray:
    """Every month of the field, interpolated bilinearly to `grid`.

    A cell with an invalid corner is missing throughout, and so is a month that the run lacks.
    """
    interpolation, cells = bilinear(run.grid, grid), CellRange()
    dates, months = run.time(period), span(run.months, period)
    at = month_numbers(dates) - months[0]
    time = dates if len(dates) == len(months) else mid_month(months, dates)
    time[at] = dates
    field = run.gather(interpolation.blocks(run, period, cells), grid, time, at)
    _months_with_data(run, period, cells)
    field.values[:, ~interpolation.reaches(cells.valid).reshape(grid.shape)] = np.nan
    return field


def _months_with_data(run: Run, period: Years | None, cells: CellRange) -> np.ndarray:
    """Of the period's months, once all blocks are read. Refuses a run with too little."""
    months = span(run.months, period)
    present = np.isin(months, month_numbers(run.time(period))[~cells.blank])
    run.require_values(bool(present.any()))
    few_missing(months, months[present])
    if not cells.valid.any():
        raise InputError("every cell is constant or has missing values")
    return present


def reduce_to_signals(run: Run, grid: Grid, mask: np.ndarray, period: Years) -> dict[str, Any]:
    """All that netCS needs of a run.

    Returns the detrended `signal` [time, region], the `coverage` of each region, and the `trend`
    [lat, lon] of yearly means per decade, which is NaN where the run has no valid cell. Sums are
    linear, so the weights move to the run's grid, and only the few signals are deseasonalised.
    """
    interpolation, cells = bilinear(run.grid, grid), CellRange()
    size = len(run.time(period)) * len(interpolation.used)
    require_within(size, MAX_LOADED_VALUES, "values", 8, "choose a shorter period")
    blocks = list(interpolation.source_blocks(run, period, cells))
    present, valid = _months_with_data(run, period, cells), interpolation.reaches(cells.valid)

    weights, coverage, decades = jax.device_get(_weights(mask, grid.area, valid, present))
    inside = np.divmod(np.flatnonzero(mask & valid), grid.size)
    summing = sparse.csr_array((weights[inside], inside), mask.shape) @ interpolation.operator
    raw, slope = np.full((len(present), len(mask)), np.nan), np.zeros(len(interpolation.used))
    months, blank = np.flatnonzero(present), cells.blank
    for block in blocks:
        gaps, blank = np.split(blank, [len(block)])
        values = block[~gaps] if gaps.any() else block
        at, months = np.split(months, [len(values)])
        raw[at] = values @ summing.T
        slope += np.einsum("t,tc->c", decades[at], values)
    trend = np.where(valid, interpolation.operator @ np.nan_to_num(slope), np.nan)
    return {
        "signal": np.asarray(signal_anomalies(raw)),
        "coverage": coverage,
        "trend": trend.reshape(grid.shape),
    }


@jax.jit
def _weights(mask: Any, area: Any, valid: Any, present: Any) -> tuple[Any, ...]:
    """Of the cells in each signal, the regions' coverage, and those of the months in a trend."""
    in_trend = core.trend_weights(jnp.arange(len(present)), present)
    return signal_weights(mask, area, valid), core.region_coverage(mask, area, valid), in_trend
