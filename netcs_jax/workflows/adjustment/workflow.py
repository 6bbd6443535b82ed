"""Dynamical adjustment: temperature anomalies split into circulation and thermodynamics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from tqdm.auto import tqdm

from netcs_jax import core
from netcs_jax.data.archive.circulation import Kind
from netcs_jax.data.archive.selection import Selector, spelled
from netcs_jax.data.archive.sources import Source, describe
from netcs_jax.data.results import provenance
from netcs_jax.data.tables.reading import TableSource
from netcs_jax.data.time.months import Years
from netcs_jax.data.units import anomaly_units
from netcs_jax.errors import InputError
from netcs_jax.workflows import methods
from netcs_jax.workflows.adjustment import unet
from netcs_jax.workflows.adjustment.fits import FromFunction, fit_variable, read_only
from netcs_jax.workflows.adjustment.loading import Inputs, Opener
from netcs_jax.workflows.adjustment.parts import PARTS, seasonal, skill, split, with_trend
from netcs_jax.workflows.adjustment.places import within_latitudes
from netcs_jax.workflows.adjustment.pooling import seen_steps
from netcs_jax.workflows.adjustment.preparation import Needs, Study, prepare
from netcs_jax.workflows.edge import Number, Whole, require_ok, workflow
from netcs_jax.workflows.methods import ADJUSTMENTS, Methods
from netcs_jax.workflows.results import open_result

_LEAST_UNSEEN_YEARS, _SHORT_RECORD = 3, 0.75


@workflow
def adjust(
    temperature: Source,
    circulation: Source,
    gmst: TableSource,
    *,
    method: Methods = "ridge",
    season: str | None = None,
    period: Years | None = None,
    train: Sequence[Any] | None = None,
    seed: Whole = 0,
    variable: str | None = None,
    circulation_variable: str | None = None,
    circulation_kind: Kind | None = None,
    level: Number | None = None,
    latitudes: Sequence[Number] | None = None,
    time_units: str | None = None,
    window: Number | None = None,
    penalty: Number | Sequence[Number] | None = None,
    n_folds: Whole | None = None,
    pretrained: unet.Stored | None = None,
    epochs: Whole | None = None,
    select: Selector | None = None,
    progress: bool = False,
) -> xr.Dataset:
    """Split a season's anomalies into dynamic + thermodynamic + residual (Pfleiderer et al.).

    Args:
        temperature: daily or monthly, on a grid or at stations, with or without gaps.
        circulation: pressure, height or streamfunction on any grid, or global winds.
        gmst: a table with a `year` column, or a yearly, monthly or daily series.
        method: ridge, memory, analogues, dea or unet, or several. Or a `core.Adjustment`, or a
            function `f(train, run)` of two `Sample`s that returns the run's dynamic part. A list or
            mapping of them adds the dimension `method_name`.
        season: such as JJA or all; by default the months that the temperature holds.
        period: the first and last year, by default all. December belongs to the next year's winter.
        train: another run's temperature, circulation and GMST to fit on, or a first and last year
            of this run. A list of runs is pooled.
        seed: draws the analogues and the U-Net's start.
        variable: the temperature's, where files hold several fields.
        circulation_variable: the same for the circulation.
        level: in hPa, where there are several.
        circulation_kind: needed where neither units, name nor values tell it.
        latitudes: the southern and northern limit of the targets.
        time_units: for a file whose time axis has none, such as "hours since 1-1-1".
        window: the side in degrees of the circulation around a target (40). All methods see the
            circulation up to half of it beyond the outermost targets.
        penalty: the ridge's λ, or several to try. It is that of RSS + λ·|β|² for standardised
            predictors, and is cross-validated by default.
        n_folds: for cross-validation over whole years (5).
        pretrained: a result of the U-Net on the same places, whose network is fine-tuned.
        epochs: the most that the U-Net trains for (40); 0 applies `pretrained` as it is.
        select: see `open_ensemble`. It must leave one run, and holds for all fields.
        progress: show a progress bar.

    Returns `anomaly`, `dynamic`, `thermodynamic`, `residual` and `adjusted`, each with its `_trend`
    per decade and `_trend_error`, and `r2`, scored on years that the fit never saw.
    """
    penalties = None if penalty is None else np.atleast_1d(np.array(penalty, float))
    stored = None if pretrained is None else open_result(pretrained)
    options = {"window": window, "n_folds": n_folds, "epochs": epochs, "seed": seed or None}
    chosen = _chosen(method, penalties, stored, {k: np.array(x).item() for k, x in options.items()})
    opener = Opener(variable, circulation_variable, level, time_units, select)
    inputs = opener(temperature, circulation, gmst)
    limits = None if latitudes is None else list(map(float, latitudes))
    inputs = inputs._replace(temperature=within_latitudes(inputs.temperature, limits))
    training, units = _training(train, inputs, opener), anomaly_units(inputs.temperature.field)
    most = (
        max(getattr(x, name) for x in chosen.values())
        for name in ("n_folds", "window", "needs_past")
    )
    needs = Needs(*most, 1 + len(PARTS) * len(chosen), circulation_kind)  # pyright: ignore

    with tqdm(desc="Reading", total=1 + len(chosen), unit="step", disable=not progress) as bar:
        study = prepare(inputs, training, season, period, needs)
        if stored is not None:
            unet.require_fitting(stored, unet.open_unet(stored), study)
        unseen = ~seen_steps(study.run, study.train.weather)
        score = not training or len(np.unique(study.run.year[unseen])) < _LEAST_UNSEEN_YEARS
        splits: list[xr.Dataset] = []
        details, fits = {}, {}
        for name, each in chosen.items():
            bar.set_description(name)
            bar.update()
            fits[name], variables, more = _apply(name, each, study, score, units)
            splits.append(xr.Dataset(variables))
            details |= more
        details["fit_values"] = fit_variable(fits)
        bar.update()

    # Not "method": `sel(method=...)` is xarray's own option, and would select nothing.
    if methods.is_one(method):
        result = splits[0].assign_coords(method_name=next(iter(chosen)))
    else:
        result = xr.concat(splits, "method_name", data_vars="all")
        result.coords["method_name"] = list(chosen)
    result = result.assign(
        with_trend("anomaly", study.run.temperature, study.run, study.layout, units) | details
    )
    result = _labelled(result, study)
    years = np.unique(study.run.year)
    return result.assign_attrs(
        provenance(
            "adjust",
            season=study.selection.season.name,
            period=years[[0, -1]],
            time_step="day" if study.run.n_phases > 12 else "month",
            temperature=inputs.temperature.label,
            variable=str(inputs.temperature.field.name),
            circulation=inputs.circulation.label,
            circulation_kind=study.flow.kind,
            circulation_mean=study.flow.level,
            height_warming=study.flow.warming,
            gmst=inputs.gmst.origin,
            train="; ".join(_described(*each) for each in training) or None,
            places=int(result["valid"].sum()),
            r2_from="cross-validation" if score else "years outside the training",
            seed=seed,
            level=level,
            latitudes=limits,
            time_units=time_units,
            select=spelled(select),
            window=needs.window,
            penalty=penalties,
            n_folds=needs.n_folds,
            pretrained=describe(pretrained),
            epochs=next(
                (x.options["epochs"] for x in chosen.values() if "epochs" in x.options), None
            ),
            notes="\n".join(study.notes),
        )
    )


@workflow
def open_sample(
    result: unet.Stored,
    temperature: Source,
    circulation: Source,
    gmst: TableSource,
    *,
    period: Years | None = None,
    circulation_variable: str | None = None,
    select: Selector | None = None,
) -> core.Sample:
    """A run's anomalies as a result of `adjust` prepared its own, for the fit that `to_core` gives.

    The run must have the result's grids, time step and units. See `adjust` for the arguments.
    """
    stored = open_result(result)
    used = {name: np.array(value).tolist() for name, value in stored.attrs.items()}
    opener = Opener(
        used["variable"], circulation_variable, used.get("level"), used.get("time_units"), select
    )
    inputs = opener(temperature, circulation, gmst)
    inputs = inputs._replace(
        temperature=within_latitudes(inputs.temperature, used.get("latitudes"))
    )
    needs = Needs(used["n_folds"], used["window"], True, 1, used["circulation_kind"])
    study = prepare(inputs, [], used["season"], period, needs)
    found = _labelled(xr.Dataset(), study)
    same = all(np.array_equal(found[name], stored[name]) for name in ("lat", "lon", "valid"))
    if not same or (study.run.n_phases > 12) != (used["time_step"] == "day"):
        raise InputError("The run's places or time step differ from those of the result")
    return study.run


def _chosen(
    method: Methods, penalty: Any, stored: xr.Dataset | None, options: dict[str, Any]
) -> dict[str, core.Adjustment]:
    """Each method by name, with those of the options that it has."""
    found = {
        name: each if isinstance(each, core.Adjustment) else FromFunction(each)
        for name, each in methods.named(method, ADJUSTMENTS).items()
    }
    methods.require_takers(
        [*found.values()], "method", ADJUSTMENTS, penalty=penalty, pretrained=stored
    )
    if stored is not None:
        options |= {
            "pretrained": unet.open_unet(stored),
            "pretrained_on": unet.stored_weather(stored),
        }
    return {name: methods.with_options(x, penalty=penalty, **options) for name, x in found.items()}


def _training(
    train: Sequence[Any] | None, inputs: Inputs, opener: Opener
) -> list[tuple[Inputs, Years | None]]:
    if train is None:
        return []
    if len(train) == 2 and all(isinstance(year, Whole) for year in train):
        return [(inputs, train)]
    runs = (
        train if all(isinstance(run, tuple | list) and len(run) == 3 for run in train) else [train]
    )
    if not len(train) or isinstance(train, str) or len(runs[0]) != 3:
        raise InputError(
            "train must be a run's (temperature, circulation, gmst), a list of those, or two years"
        )
    return [(opener(*run), None) for run in runs]


def _described(inputs: Inputs, years: Years | None) -> str:
    if years is not None:
        return f"{years[0]}–{years[1]}"
    return f"{inputs.temperature.label}, {inputs.circulation.label}, {inputs.gmst.origin}"


def _apply(name: str, method: core.Adjustment, study: Study, score: bool, units: str) -> tuple:
    """One method's fit, its split and skill, and its own details."""
    train, run = read_only(study.train), read_only(study.run)
    fitted, predicted = method.cross_validate(train) if score else (method.fit(train), None)
    require_ok(fitted.status if isinstance(fitted, core.Result) else 0, f"The method {name}")
    predicted = np.asarray(method.predict(fitted, train, run) if predicted is None else predicted)
    scored, known = (train, []) if score else (run, train.weather)
    unseen = ~seen_steps(scored, [*known, *(method.already_seen or ())])
    if not (unseen := unseen & (method.already_seen is not None)).any():
        study.notes.append(f"{name} has no r2: its pretraining saw, or may have seen, every year.")
    variables = skill(predicted, scored, unseen, study.layout)
    del predicted
    if unseen.any() and np.isnan(variables["r2"].values).all():
        study.notes.append(f"{name} has no r2: it gives only NaN where the temperature is hidden.")
    dynamic, details = method.apply(fitted, train, run)
    if np.isinf(dynamic := np.asarray(dynamic)).any():
        raise InputError(f"{name} returns infinite values; NaN marks a missing one")
    if np.isnan(dynamic).all():
        raise InputError(f"{name} gives only NaN for the dynamic part; are there too few years?")
    details = {name: study.layout.variable(*detail) for name, detail in details.items()}
    return fitted, variables | split(dynamic, run, study.layout, units), details


def _labelled(result: xr.Dataset, study: Study) -> xr.Dataset:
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
    )
