"""Anomalies of a labelled field."""

import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.data.ensemble import open_run
from netcs_jax.data.months import Years, month_numbers, within
from netcs_jax.data.sources import Source
from netcs_jax.data.timeline import Timeline, is_daily
from netcs_jax.errors import InputError, naming
from netcs_jax.studies.edge import workflow
from netcs_jax.studies.reduction import regridded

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
) -> xr.DataArray:
    """Remove each calendar month's or day's mean and then, if asked, the linear trend.

    Args:
        field: monthly data with no month missing, or daily data, which may have gaps. With a
            baseline under 30 years, a day's statistics pool the 31 days around it.
        period: the first and last year to keep.
        baseline: the years of the means, by default `period`. They may lie outside it.
        standardize: divide by each month's or day's standard deviation over the baseline.
        variable: needed where a file holds several fields.

    The attributes `detrended`, `standardized`, `period` and `baseline` record what was done.
    """
    run = open_run(field, variable)
    daily = is_daily(run.time(None))
    require = run.require_years if daily else run.require_monthly
    with naming(run.label):
        require(period)
        span = period
        if baseline is not None:
            require(baseline)
            span = period and (min(period[0], baseline[0]), max(period[1], baseline[1]))
            require(span)
        timeline = Timeline.of(run.time(span))
    loaded = run.load(span)
    months = month_numbers(loaded["time"].values)
    kept, base = within(months, period), within(months, baseline or period)
    with naming(run.label):
        if np.ptp(months[kept]) + 1 < 24:
            raise InputError(
                f"too few samples: anomalies need 24 months, not {np.ptp(months[kept]) + 1}"
            )
        if not daily and np.isnan(loaded.values).all(axis=(1, 2)).any():
            run.require_no_empty_step(span)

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


def coarsened(
    source: Source, variable: str | None, period: Years | None, degrees: float | None
) -> xr.DataArray:
    """A monthly field, interpolated while it is read to cells of `degrees` if its own are finer."""
    if degrees is not None and not degrees > 0:
        raise InputError(f"The resolution must be positive, not {degrees}")
    run = open_run(source, variable)
    with naming(run.label):
        run.require_monthly(period)
        return regridded(run, run.grid.no_finer_than(degrees or 0.0), period)
