"""Anomalies of a labelled field, and the field on another grid."""

import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.data.archive.ensemble import open_run
from netcs_jax.data.archive.selection import Query, Selector
from netcs_jax.data.archive.sources import Source, entries, header
from netcs_jax.data.grids.axes import places_of
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.regridding import bilinear, rectilinear
from netcs_jax.data.time.months import Years, few_missing, month_numbers, span, within
from netcs_jax.data.time.timeline import Timeline
from netcs_jax.errors import InputError, naming
from netcs_jax.workflows.edge import Number, workflow
from netcs_jax.workflows.netcs.reduction import regridded
from netcs_jax.workflows.netcs.regions import RESOLUTION

_KEPT_ATTRIBUTES = ("source_id", "variant_label", "units")


@workflow
def anomalies(
    field: Source,
    *,
    detrend: bool,
    period: Years | None = None,
    baseline: Years | None = None,
    standardize: bool = False,
    variable: str | None = None,
    select: Selector | None = None,
) -> xr.DataArray:
    """Remove each calendar month's or day's mean and then, if asked, the linear trend.

    Args:
        field: monthly data with few months missing, or daily data with any gaps. With a
            baseline under 30 years, a day's statistics pool the 31 days around it.
        period: the first and last year to keep.
        baseline: the years of the means, by default `period`. They may lie outside it.
        standardize: divide by each month's or day's standard deviation over the baseline.
        variable, select: see `open_ensemble`.

    The attributes `detrended`, `standardized`, `period` and `baseline` record what was done.
    """
    run = open_run(field, Query(variable, select))
    daily = run.daily
    require = run.require_years if daily else run.require_monthly
    with naming(run.label):
        require(period)
        years = period
        if baseline is not None:
            require(baseline)
            years = period and (min(period[0], baseline[0]), max(period[1], baseline[1]))
            require(years)
        timeline = Timeline.of(run.time(years))
    loaded = run.load(years)
    months = month_numbers(loaded["time"].values)
    kept, base = within(months, period), within(months, baseline or period)
    with naming(run.label):
        if np.ptp(months[kept]) + 1 < 24:
            raise InputError(
                f"too few samples: anomalies need 24 months, not {np.ptp(months[kept]) + 1}"
            )
        if not daily:
            blank = loaded.isnull().all(run.grid.dims).values
            few_missing(span(months, years), months[~blank])

    values = core.anomalies(
        loaded.values,
        detrend=detrend,
        baseline=base,
        keep=kept,
        standardize=standardize,
        cycle=timeline.n_phases,
        phase=timeline.phase,
        time=timeline.step,
        smoothing=timeline.smoothing(int(base.sum())),
    )
    result = loaded.copy(deep=False, data=np.asarray(values)).isel(time=kept)
    result.attrs = {name: loaded.attrs[name] for name in _KEPT_ATTRIBUTES if name in loaded.attrs}
    result.attrs |= {
        "long_name": f"anomaly of {loaded.attrs.get('long_name', loaded.name)}",
        "detrended": int(detrend or loaded.attrs.get("detrended", 0)),
        "standardized": int(standardize or loaded.attrs.get("standardized", 0)),
        "period": (months[kept][[0, -1]] // 12).tolist(),
        "baseline": (months[base][[0, -1]] // 12).tolist(),
    }
    if standardize:
        result.attrs["units"] = "1"
    return result


@workflow
def regrid(
    field: Source,
    to: Number | Source = 2.0,
    *,
    variable: str | None = None,
    period: Years | None = None,
    select: Selector | None = None,
) -> xr.DataArray:
    """A field on any grid, interpolated bilinearly as by cdo's remapbil while it is read.

    `to` is the spacing in degrees of a global grid, or a field with the rectilinear grid wanted. A
    value is missing where a corner is, or outside the source's grid. Workflows need no such step.
    """
    run = open_run(field, Query(variable, select))
    if isinstance(to, Number):
        grid = Grid.regular(_positive(to))
    else:
        grid = places_of(header(entries(to)[0])).grid
        if not isinstance(grid, Grid):
            raise InputError("The grid to interpolate to must be rectilinear")
    with naming(run.label):
        return run.gather(bilinear(run.grid, grid).blocks(run, period), grid, run.time(period))


def coarsened(
    source: Source, query: Query, period: Years | None, degrees: Number | None
) -> xr.DataArray:
    """A monthly field on a rectilinear grid, with cells of `degrees` if its own are finer."""
    run = open_run(source, query)
    with naming(run.label):
        run.require_monthly(period)
        if degrees is None:
            return regridded(run, rectilinear(run.grid, RESOLUTION), period)
        return regridded(run, run.grid.no_finer_than(_positive(degrees)), period)


def _positive(degrees: Number) -> float:
    if not 0.01 <= degrees <= 90:
        raise InputError(f"The resolution must be positive, from 0.01 to 90 degrees, not {degrees}")
    return float(degrees)
