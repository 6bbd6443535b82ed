"""A dynamical adjustment in words and tables."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax.report.adjustment.views import as_one_run, selected, units_of
from netcs_jax.report.spelling import aligned, season_name
from netcs_jax.report.views import by_method
from netcs_jax.workflows.results import require_whole_period


def facts(result: xr.Dataset) -> list[str]:
    require_whole_period(result)
    settings, count = result.attrs, int(result["valid"].sum())
    places = "station" if "station" in result.coords else "cell"
    where = f" at {count:,} {places}{'s' * (count != 1)}" * settings.get("located", 1)
    steps = "Daily" if settings["time_step"] == "day" else "Monthly"
    kind = settings["circulation_kind"].replace("other", "circulation")
    lines = [
        f"{steps} {settings['variable']}{where}, "
        f"{season_name(settings['season'])}, {result.sizes['year']} seasons from "
        f"{settings['period'][0]} to {settings['period'][1]}, against the {kind} of "
        f"{settings['circulation']}."
    ]
    if "member" in result.dims:
        how = {"pooled": ", in one fit", "apart": ", each with its own fit"}.get(
            settings.get("members", ""), ""
        )
        lines.append(f"{result.sizes['member']} members{how}. The figures show their mean.")
    return lines + ([f"Fitted on {settings['train']}."] if "train" in settings else [])


def _scale(result: xr.Dataset) -> tuple[str, str]:
    """The ending of the trends that are shown, and their units."""
    if "anomaly_area_trend_percent" in result:
        return "_area_trend_percent", " % per decade"
    return "_area_trend", f" {units_of(result)} per decade".replace("  ", " ")


def headline(result: xr.Dataset) -> list[str]:
    """The first method's answer. Results from before whole errors have none."""
    if "dynamic_share" not in result:
        return []
    name, one = next(iter(by_method(as_one_run(result)).items()))
    end, units = _scale(one)
    total, dynamic, error = (
        float(one[x]) for x in (f"anomaly{end}", f"dynamic{end}", f"dynamic{end}_error")
    )
    low, high = dynamic - 1.96 * error, dynamic + 1.96 * error
    members = " in the members' mean, with the range of one member" * ("member" in result.dims)
    line = (
        f"Of a trend of {total:+.3g}{units}, the circulation gives {dynamic:+.2g} "
        f"(95 % range {low:+.2g} to {high:+.2g}) by {name}{members}."
    )
    if abs(total) > 1.96 * float(one[f"anomaly{end}_error"]):
        shares = (
            round(100 * x / total) for x in (dynamic, *sorted((low, high), reverse=total < 0))
        )
        line += " That is {} % of it ({} to {} %).".format(*shares) if np.isfinite(error) else ""
    return [line]


def caption(result: xr.Dataset) -> str:
    mean = "the stations' mean" if "station" in result.coords else "the area mean"
    error = (
        "one whole standard error"
        if "dynamic_share" in result
        else "one standard error that leaves out the method's own"
    )
    units, scored = _scale(result)[1], result.attrs["r2_from"]
    units = " in" * (units != " per decade") + units
    return f"Trends of {mean}{units}, ± {error}; median R² from {scored}."


def table(result: xr.Dataset) -> dict[str, list[str]]:
    """One row a method and member."""
    rows, end = by_method(selected(result)), _scale(result)[0]
    if "member" in result.dims:
        rows = {
            f"{name}, {at}": one.sel(member=at)
            for name, one in rows.items()
            for at in one["member"].values
        }
    columns: dict[str, Any] = {"Method": list(rows)}
    for part in ("anomaly", "dynamic", "thermodynamic", "residual"):
        columns["Total" if part == "anomaly" else part.capitalize()] = [
            "{:+.3f} ± {:.3f}".format(*(one[f"{part}{end}{x}"].item() for x in ("", "_error")))
            for one in rows.values()
        ]
    for title, score in (("R²", "r2"), ("Seasonal R²", "seasonal_r2")):
        medians = (pd.Series(one[score].values.ravel()).median() for one in rows.values())
        columns[title] = ["–" if np.isnan(median) else f"{median:.2f}" for median in medians]
    return columns


def agreement(result: xr.Dataset) -> list[str]:
    if len(by_method(result)) < 2:
        return []
    signs = xr.apply_ufunc(np.sign, result["dynamic_trend"])
    same = (signs == signs.isel(method_name=0)).all("method_name").sum() / signs.notnull().all(
        "method_name"
    ).sum()
    return [
        f"All methods give the dynamic trend the same sign at {float(same):.0%} of the targets."
    ]


def summary(result: xr.Dataset) -> list[str]:
    return ["", caption(result), *aligned(table(result)), *agreement(result)]
