"""From a monthly run's files to arrays on the analysis grid."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.regions.signals import signal_weights, weighted_sums
from netcs_jax.data.calendars import mid_month
from netcs_jax.data.grid import Grid
from netcs_jax.data.months import Years, few_missing, month_numbers, span
from netcs_jax.data.regridding import bilinear
from netcs_jax.data.run import Run
from netcs_jax.data.values import CellRange
from netcs_jax.errors import InputError


def regridded(run: Run, grid: Grid, period: Years | None) -> xr.DataArray:
    """Every month of the field, interpolated bilinearly to `grid`.

    A cell with an invalid corner is missing throughout, and so is a month that the run lacks.
    """
    field, valid, _ = _interpolated(run, grid, period)
    field.values[:, ~valid.reshape(grid.shape)] = np.nan
    return field


def _interpolated(
    run: Run, grid: Grid, period: Years | None
) -> tuple[xr.DataArray, np.ndarray, np.ndarray]:
    """The field, its valid cells, and the months that have data."""
    interpolation, cells = bilinear(run.grid, grid), CellRange()
    dates, months = run.time(period), span(run.months, period)
    at, present = month_numbers(dates) - months[0], np.zeros(len(months), bool)
    time = dates if len(dates) == len(months) else mid_month(months, dates)
    time[at] = dates
    field = run.gather(interpolation.blocks(run, period, cells), grid, time, at)
    present[at] = ~cells.blank
    run.require_values(bool(present.any()))
    few_missing(months, months[present])
    if not cells.valid.any():
        raise InputError("every cell is constant or has missing values")
    return field, interpolation.reaches(cells.valid), present


def reduce_to_signals(run: Run, grid: Grid, mask: np.ndarray, period: Years) -> dict[str, Any]:
    """All that netCS needs of a run. Only its few signals are deseasonalised, as sums are linear.

    Returns the detrended `signal` [time, region], the `coverage` of each region, and the `trend`
    [lat, lon] of yearly means per decade, which is NaN where the run has no valid cell.
    """
    field, valid, present = _interpolated(run, grid, period)
    values = field.values.reshape(len(field), -1)
    signal, coverage, trend = jax.device_get(_reduce(values, valid, present, mask, grid.area))
    return {"signal": signal, "coverage": coverage, "trend": trend.reshape(grid.shape)}


@jax.jit
def _reduce(values: Any, valid: Any, present: Any, mask: Any, area: Any) -> tuple[Any, ...]:
    raw = weighted_sums(values, signal_weights(mask, area, valid))
    signal = core.anomalies(jnp.where(present[:, None], raw, jnp.nan), detrend=True)
    # What is left of a signal that only repeats its seasonal cycle is rounding error.
    signal *= (jnp.nanstd(signal, axis=0) > 1e-11 * jnp.abs(raw).max(axis=0)).astype(float)[None, :]
    # Each calendar month has its own mean, so that a missing one cannot pass for a trend.
    decades = jnp.where(present, (jnp.arange(len(values)) // 12).astype(float) / 10, jnp.nan)
    decades = jnp.nan_to_num(core.anomalies(decades, detrend=False))
    slope = decades @ jnp.where(jnp.isfinite(values), values, 0).astype(float)
    trend = jnp.where(valid, slope / jnp.maximum(decades @ decades, 1e-9), jnp.nan)
    return signal, core.region_coverage(mask, area, valid), trend
