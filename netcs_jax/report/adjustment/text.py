"""A dynamical adjustment in words and tables."""

from typing import Any

import numpy as np
import xarray as xr

from netcs_jax.report.spelling import aligned, season_name
from netcs_jax.report.views import by_method


def facts(result: xr.Dataset) -> list[str]:
    settings, count = result.attrs, int(result["valid"].sum())
    places = "station" if "station" in result.dims else "cell"
    steps = "Daily" if settings["time_step"] == "day" else "Monthly"
    kind = settings["circulation_kind"].replace("other", "circulation")
    lines = [
        f"{steps} {settings['variable']} at {count:,} {places}{'s' * (count != 1)}, "
        f"{season_name(settings['season'])}, {result.sizes['year']} seasons from "
        f"{settings['period'][0]} to {settings['period'][1]}, against the {kind} of "
        f"{settings['circulation']}."
    ]
    return lines + ([f"Fitted on {settings['train']}."] if "train" in settings else [])


def caption(result: xr.Dataset) -> str:
    units = result["anomaly"].attrs.get("units")
    mean = "the stations' mean" if "station" in result.dims else "the area mean"
    if (places := result.attrs["places"]) != int(result["valid"].sum()):
        mean += f" (of all {places:,} places, not just the selected)"
    return (
        f"Trends of {mean}{f' in {units}' if units else ''} per decade, ± one standard error; "
        f"median R² from {result.attrs['r2_from']}."
    )


def table(result: xr.Dataset) -> dict[str, list[str]]:
    """One row a method."""
    methods = by_method(result)
    columns: dict[str, Any] = {"Method": list(methods)}
    for part in ("anomaly", "dynamic", "thermodynamic", "residual"):
        columns["Total" if part == "anomaly" else part.capitalize()] = [
            "{:+.3f} ± {:.3f}".format(
                *(one[f"{part}_area_trend{x}"].item() for x in ("", "_error"))
            )
            for one in methods.values()
        ]
    for title, score in (("R²", "r2"), ("Seasonal R²", "seasonal_r2")):
        medians = (one[score].to_series().median() for one in methods.values())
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
