"""Dynamical adjustment: temperature anomalies split into circulation and thermodynamics."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from tqdm.auto import tqdm

from netcs_jax import core
from netcs_jax.data.archive.circulation import Kind
from netcs_jax.data.archive.selection import Selector, spelled
from netcs_jax.data.archive.sources import Source, describe
from netcs_jax.data.archive.values import anomaly_units
from netcs_jax.data.results import open_result, provenance
from netcs_jax.data.tables.reading import TableSource
from netcs_jax.data.time.months import Years
from netcs_jax.errors import InputError
from netcs_jax.workflows.adjustment import methods, unet
from netcs_jax.workflows.adjustment.loading import Inputs, Opener
from netcs_jax.workflows.adjustment.methods import Fit, Setup
from netcs_jax.workflows.adjustment.parts import PARTS, seasonal, skill, split, with_trend
from netcs_jax.workflows.adjustment.places import within_latitudes
from netcs_jax.workflows.adjustment.preparation import Needs, Study, prepare
from netcs_jax.workflows.adjustment.samples import Sample, Weather, seen_steps
from netcs_jax.workflows.edge import Number, Whole, workflow
from netcs_jax.workflows.methods import Methods, named

Fitter = Callable[[Sample, Sample, Setup], Fit]

METHODS: dict[str, Fitter] = {
    "ridge": methods.ridge,
    "analogues": partial(methods.refitted, methods.learn_analogues),
    "dea": methods.dea,
    "unet": partial(methods.refitted, unet.learn_unet),
    "memory": methods.memory,
}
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
    window: Number = 40,
    penalty: Number | Sequence[Number] | None = None,
    n_folds: Whole = 5,
    pretrained: unet.Stored | None = None,
    epochs: Whole = 40,
    select: Selector | None = None,
    progress: bool = False,
) -> xr.Dataset:
    """Split a season's anomalies into dynamic + thermodynamic + residual (Pfleiderer et al.).

    Args:
        temperature: daily or monthly, on a grid or at stations, with or without gaps.
        circulation: pressure, height or streamfunction on any grid, or global winds.
        gmst: a table with a `year` column, or a yearly, monthly or daily series.
        method: "ridge", "analogues", "dea", "unet", "memory", or a function `f(train, run)` of two
            `Sample`s that returns the run's dynamic part. A list or mapping of them adds the
            dimension `method_name`.
        season: such as "JJA" or "all"; by default the months that the temperature holds.
        period: the first and last year. December belongs to the next year's winter.
        train: what to fit on, in place of the data itself: another run's `(temperature,
            circulation, gmst)`, a list of those, or a first and last year of this run.
        seed: draws the analogues and the U-Net's start.
        variable, circulation_variable, level: where files hold several fields or levels (hPa).
        circulation_kind: needed where neither units, name nor values tell it.
        latitudes: the southern and northern limit of the targets.
        time_units: for a file whose time axis has none.
        window: the side in degrees of the circulation around a target. All methods see the
            circulation up to half of it beyond the outermost targets.
        penalty: the ridge's λ in RSS + λ·|β|² for standardised predictors, or several to try.
        n_folds: for cross-validation over whole years.
        pretrained: a result of the U-Net on the same places, whose network is fine-tuned.
        epochs: the most that the U-Net trains for; 0 applies `pretrained` as it is.
        select: the run to take from an archive, for all fields; see `open_ensemble`.
        progress: show a progress bar.

    Returns `anomaly`, `dynamic`, `thermodynamic`, `residual` and `adjusted`, each with its `_trend`
    per decade and `_trend_error`, and `r2`, scored on years that the fit never saw.
    """
    fitters = named(method, METHODS, methods.from_function)
    penalties = None if penalty is None else np.atleast_1d(np.array(penalty, float))
    _check_options(fitters, window, n_folds, epochs, penalties, pretrained)
    stored = xr.Dataset() if pretrained is None else open_result(pretrained)
    network = None if pretrained is None else unet.open_unet(stored)

    opener = Opener(
        variable, circulation_variable, None if level is None else float(level), time_units, select
    )
    inputs = opener(temperature, circulation, gmst)
    limits = None if latitudes is None else list(map(float, latitudes))
    inputs = inputs._replace(temperature=within_latitudes(inputs.temperature, limits))
    training = _training(train, inputs, opener)
    needs = Needs(
        int(n_folds),
        float(window),
        methods.memory in fitters.values(),
        1 + len(PARTS) * len(fitters),
        circulation_kind,
    )
    with tqdm(desc="Reading", total=1 + len(fitters), unit="step", disable=not progress) as bar:
        study = prepare(inputs, training, season, period, needs)
        if network is not None:
            unet.require_fitting(stored, network, study)
        unseen = ~seen_steps(study.run, study.train.weather)
        score = not training or len(np.unique(study.run.year[unseen])) < _LEAST_UNSEEN_YEARS
        folds = core.year_folds(study.train.year, int(n_folds))
        setup = Setup(folds, score, int(seed), float(window), penalties, network, int(epochs))
        units, known = (
            anomaly_units(inputs.temperature.field),
            [] if network is None else unet.stored_weather(stored),
        )
        splits: list[xr.Dataset] = []
        details = {}
        for name, fitter in fitters.items():
            bar.set_description(name)
            bar.update()
            variables, more = _apply(fitter, study, setup, units, known)
            splits.append(xr.Dataset(variables))
            details |= more
        bar.update()

    # Not "method": `sel(method=...)` is xarray's own option, and would select nothing.
    if isinstance(method, str) or callable(method):
        result = splits[0].assign_coords(method_name=next(iter(fitters)))
    else:
        result = xr.concat(splits, "method_name", data_vars="all")
        result.coords["method_name"] = list(fitters)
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
            window=window,
            penalty=penalties,
            n_folds=n_folds,
            pretrained=describe(pretrained),
            epochs=epochs if "unet_epochs" in result else None,
            notes="\n".join(study.notes),
        )
    )


def _check_options(
    fitters: dict[str, Fitter],
    window: Number,
    n_folds: Whole,
    epochs: Whole,
    penalties: np.ndarray | None,
    pretrained: unet.Stored | None,
) -> None:
    if not (window > 0 and n_folds >= 3 and epochs >= (pretrained is None)):
        raise InputError(
            "window must be positive, n_folds at least 3, and epochs at least 1 without pretrained"
        )
    if penalties is not None and not (
        penalties.size and 0 <= penalties.min() <= penalties.max() < np.inf
    ):
        raise InputError(f"penalty must be zero or more, not {penalties}")
    for option, value, name in (
        ("penalty", penalties, "ridge"),
        ("pretrained", pretrained, "unet"),
    ):
        if value is not None and METHODS[name] not in fitters.values():
            raise InputError(f"{option} is for method={name!r}")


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


def _apply(
    fitter: Fitter, study: Study, setup: Setup, units: str, pretraining: list[Weather] | None
) -> tuple[dict[str, xr.Variable], dict[str, Any]]:
    """One method's split and skill, and its own details."""
    dynamic, predicted, details = fitter(study.train, study.run, setup)
    details = {name: study.layout.variable(*detail) for name, detail in details.items()}
    scored, known = (study.train, []) if setup.score else (study.run, list(study.train.weather))
    unseen = ~seen_steps(scored, known)
    if fitter is METHODS["unet"]:
        if pretraining is not None:
            details |= unet.weather_variables([*pretraining, *study.train.weather])
        unseen &= pretraining is not None and ~seen_steps(scored, pretraining)
        if not unseen.any():
            study.notes.append(
                "The U-Net has no r2: its pretraining saw, or may have seen, every year."
            )
    variables = skill(predicted, scored, unseen, study.layout)
    del predicted
    if unseen.any() and np.isnan(variables["r2"].values).all():
        study.notes.append("A method has no r2: it gives only NaN where the temperature is hidden.")
    if np.isnan(dynamic).all():
        raise InputError("The method gives only NaN for the dynamic part; are there too few years?")
    return variables | split(dynamic, study.run, study.layout, units), details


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
