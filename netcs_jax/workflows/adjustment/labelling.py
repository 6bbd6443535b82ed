"""Each method's outcome for each run, as one labelled result."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax import core
from netcs_jax.data.units import anomaly_units
from netcs_jax.workflows.adjustment.fitting import Outcome, circulation_coords
from netcs_jax.workflows.adjustment.parts import PARTS, seasonal, skill, split
from netcs_jax.workflows.adjustment.pooling import seen_steps
from netcs_jax.workflows.adjustment.preparation import Study
from netcs_jax.workflows.adjustment.trends import BOUNDS, Seasonal, trend_details

_LEAST_UNSEEN_YEARS, _SHORT_RECORD = 3, 0.75
_OF_EVERY_METHOD = "sensitivity", "area_sensitivity"


def outside_training(study: Study) -> np.ndarray | None:
    """The steps whose weather `train` lacks, if they are enough to score on."""
    unseen = ~seen_steps(study.run, study.train.weather)
    return unseen if len(np.unique(study.run.year[unseen])) >= _LEAST_UNSEEN_YEARS else None


def of_method(
    name: str, method: core.Adjustment, found: Outcome, study: Study, fdr: float
) -> tuple[xr.Dataset, dict[str, xr.Variable]]:
    """The split, trends and skill of one method on one run; and its own details."""
    run, layout, field = study.run, study.layout, study.selection.inputs.temperature.field
    unseen = outside_training(study)
    unseen = ~seen_steps(run, method.already_seen or ()) & (True if unseen is None else unseen)
    if not (unseen := unseen & (method.already_seen is not None)).any():
        study.notes.append(f"{name} has no r2: its pretraining saw, or may have seen, every year.")
    variables = skill(found.predicted, run, unseen, layout)
    if unseen.any() and np.isnan(variables["r2"].values).all():
        study.notes.append(f"{name} has no r2: it gives only NaN where the temperature is hidden.")

    parts, details, years = split(found.dynamic, run), dict(found.details), np.unique(run.year)
    series = {"anomaly": run.temperature} | {part: getattr(parts, part) for part in PARTS}
    drift, doubt = (
        np.atleast_2d(details.pop(x, ((), np.full(len(layout.area), usual)))[1]).mean(axis=0)
        for x, usual in (("trend_drift", float(core.circulation_drift(run))), ("trend_doubt", 0.0))
    )
    if found.warmed is not None:
        rise = np.nan_to_num(core.fit_line(seasonal(found.warmed, run.year), years / 10).slope)
        # The two are independent, and must not cancel. The sign serves the area mean.
        doubt = np.copysign(np.hypot(doubt, rise), doubt + rise)
    data = Seasonal(
        {part: seasonal(values, run.year) for part, values in series.items()},
        years,
        seasonal(np.asarray(run.controls(run.annual_gmst)), run.year),
        layout.area,
        drift,
        doubt,
        study.loaded.climatology,
    )
    attrs = {"units": units} if (units := anomaly_units(field)) else {}
    own: dict[str, tuple] = {
        part: (("time", "target"), values, attrs) for part, values in series.items()
    }
    own |= trend_details(data, units, fdr)
    own |= {
        "warming_pattern": (("target",), parts.warming_pattern),
        "trend_drift": (("target",), drift),
        "trend_doubt": (("target",), doubt),
    }
    if parts.covariate_slope is not None:
        own["covariate_slope"] = ("covariate", "target"), parts.covariate_slope
    own |= {x: details.pop(x) for x in _OF_EVERY_METHOD if x in details}
    variables |= {x: layout.variable(*detail) for x, detail in own.items()}
    for x in (x for x in variables if x.endswith("_significant")):
        variables[x] = variables[x] == 1
    return xr.Dataset(variables), {x: layout.variable(*detail) for x, detail in details.items()}


def of_run(each: dict[str, tuple[xr.Dataset, dict]], study: Study, one: bool) -> xr.Dataset:
    """The methods side by side. A detail that several of them have is given for each."""
    counts = Counter(
        name for _, details in each.values() for name in details if name != "fit_season"
    )
    splits = [
        x.assign({k: v for k, v in details.items() if counts[k] > 1})
        for x, details in each.values()
    ]
    alone = {k: v for _, details in each.values() for k, v in details.items() if counts[k] < 2}
    # Not "method": `sel(method=...)` is xarray's own option, and would select nothing.
    if one:
        result = splits[0].assign_coords(method_name=next(iter(each)))
    else:
        shared = [name for name in splits[0] if str(name).startswith("anomaly")]
        result = xr.concat([x.drop_vars(shared) for x in splits], "method_name", data_vars="all")
        result = result.assign(splits[0][shared]).assign_coords(method_name=list(each))
    result = labelled(result.assign(alone), study).assign_coords(BOUNDS)
    if names := study.loaded.covariates:
        result["covariate_mean"] = (
            ("year", "covariate"),
            seasonal(study.run.covariates, study.run.year),
        )
        result.coords["covariate"] = names
    if study.loaded.climatology is not None:
        result["climatology"] = study.layout.variable(
            ("target",), study.loaded.climatology, result["anomaly"].attrs
        )
    return result


def of_members(each: dict[Any, xr.Dataset]) -> xr.Dataset:
    if None in each:
        return each[None]
    first = next(iter(each.values()))
    varying = [name for name in first if name != "valid"]
    members = pd.Index(list(each), name="member")
    return xr.concat(list(each.values()), members, varying, "minimal", "override", join="outer")


def labelled(result: xr.Dataset, study: Study) -> xr.Dataset:
    inputs, years = study.selection.inputs, np.unique(study.run.year)
    result["gmst"] = "year", inputs.gmst.of_years(years)
    counts = np.isfinite(seasonal(study.run.temperature, study.run.year)).sum(axis=0, dtype=float)
    result["n_seasons"] = study.layout.variable(("target",), counts)
    if short := int(np.sum(counts < _SHORT_RECORD * len(years))):
        study.notes.append(
            f"{short} targets have under {_SHORT_RECORD:.0%} of the seasons, so their trends are "
            "those of their own years; see n_seasons."
        )
    result["valid"] = study.layout.variable(("target",), np.ones(len(study.layout.live))) == 1
    return result.assign_coords(
        time=inputs.temperature.time[study.selection.steps],
        season_year=("time", study.run.year),
        year=years,
        **study.layout.coords,
        **circulation_coords(study),
    )
