"""Dynamical adjustment: temperature anomalies split into circulation and thermodynamics."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from tqdm.auto import tqdm

from netcs_jax import core
from netcs_jax.data.archive.circulation import Kind
from netcs_jax.data.archive.selection import Selector, spelled
from netcs_jax.data.archive.sources import Source, describe
from netcs_jax.data.results import provenance
from netcs_jax.data.tables.dated import is_table
from netcs_jax.data.tables.reading import TableSource
from netcs_jax.data.time.months import Years
from netcs_jax.data.units import is_precipitation
from netcs_jax.errors import InputError
from netcs_jax.workflows import methods
from netcs_jax.workflows.adjustment import labelling, unet
from netcs_jax.workflows.adjustment.fits import FromFunction, fit_key, fit_variable
from netcs_jax.workflows.adjustment.fitting import Fitter, Outcome
from netcs_jax.workflows.adjustment.loading import Recipe
from netcs_jax.workflows.adjustment.members import pool, prepare_members
from netcs_jax.workflows.adjustment.opening import Inputs, Opener
from netcs_jax.workflows.adjustment.parts import PARTS
from netcs_jax.workflows.adjustment.preparation import Needs, Study, prepare
from netcs_jax.workflows.edge import Number, Whole, workflow
from netcs_jax.workflows.methods import ADJUSTMENTS, Methods
from netcs_jax.workflows.results import open_result

Targets = Source | pd.Series | pd.DataFrame


@workflow
def adjust(
    temperature: Targets,
    circulation: Source,
    gmst: TableSource,
    *,
    method: Methods | None = None,
    season: str | None = None,
    period: Years | None = None,
    train: Sequence[Any] | None = None,
    members: Literal["pooled", "apart"] | None = None,
    covariates: TableSource | None = None,
    fdr: Number = 0.05,
    seed: Whole = 0,
    variable: str | None = None,
    stations: TableSource | None = None,
    circulation_variable: str | Sequence[str] | None = None,
    circulation_kind: Kind | None = None,
    level: Number | None = None,
    height_warming: Number | None = None,
    latitudes: Sequence[Number] | None = None,
    time_units: str | None = None,
    annual_gmst: bool = False,
    in_sample: bool = False,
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
        temperature: or precipitation, daily or monthly: a grid, stations, an index or a table of
            them. It may have gaps, and the dimension `member`.
        circulation: pressure, height or streamfunction on any grid, or global winds. A list or
            mapping may hold several fields.
        gmst: a table with a `year` column, or a yearly, monthly or daily series.
        method: blend (the default, unless a penalty is given), ridge, memory, analogues, dea or
            unet, or several. Or a `core.Adjustment`, or a function `f(train, run)` of two `Sample`s
            that returns the run's dynamic part. A list or mapping adds the dimension `method_name`.
        season: such as JJA or all; by default the months that the temperature holds. Over six
            months get a fit for each season.
        period: the first and last year, by default all. December belongs to the next year's winter.
        train: another run's temperature, circulation and GMST to fit on, or a first and last year
            of this run. A list of runs is pooled.
        members: one fit for an ensemble (pooled, the default), or one for each member (apart).
        covariates: a yearly, monthly or daily table of further series to hold fixed, such as ENSO.
        fdr: the false discovery rate of the significant trends on a map.
        seed: draws the analogues and the U-Net's start.
        variable: the temperature's, where files hold several fields.
        stations: a table of each station's lat and lon, for a temperature that is a table.
        circulation_variable: the same for the circulation, one or several.
        circulation_kind: needed where neither units, name nor values tell it.
        level: in hPa, where there are several.
        height_warming: the metres that heights rise for each kelvin of GMST. By default their
            thermal expansion is removed or, where they circle the globe, each step's area mean.
        latitudes: the southern and northern limit of the targets.
        time_units: for a file whose time axis has none, such as "hours since 1-1-1".
        annual_gmst: regress on GMST as it is, as the paper does, and not on its smoothed course.
        in_sample: take the dynamic part from one fit on all years, as the paper does.
        window: the side in degrees of the circulation around a target (40; all of it for an
            index). All methods see the circulation up to half of it beyond the outermost targets.
        penalty: the ridge's λ, or several to try. It is that of RSS + λ·|β|² for standardised
            predictors, and is cross-validated by default.
        n_folds: for cross-validation over whole years (5).
        pretrained: a result of the U-Net on the same places, whose network is fine-tuned.
        epochs: the most that the U-Net trains for (40); 0 applies `pretrained` as it is.
        select: see `open_ensemble`. It must leave one run, and holds for all fields.
        progress: show a progress bar.

    Returns `anomaly`, `dynamic`, `thermodynamic`, `residual` and `adjusted`, each with its `_trend`
    per decade and whole `_trend_error`; `dynamic_share` with its range; and `r2`. Each season's
    dynamic part and `r2` come from a fit that never saw it.
    """
    if not (0 < fdr < 1 and 0 <= (height_warming or 0) < np.inf):
        raise InputError("fdr must lie between 0 and 1, and height_warming be zero or more")
    if method is None:
        method = "blend" if penalty is None else "ridge"
    penalties = None if penalty is None else np.atleast_1d(np.array(penalty, float))
    stored = None if pretrained is None else open_result(pretrained)
    limits = None if latitudes is None else list(map(float, latitudes))
    opener = Opener(variable, circulation_variable, level, time_units, select, stations, limits)
    runs = opener.members(temperature, circulation, gmst)
    inputs = next(iter(runs.values()))
    training = _training(train, runs, replace(opener, latitudes=None), covariates)
    if members is not None and (None in runs or train is not None):
        raise InputError("members is for a temperature with the dimension member, without train")
    pooling = None not in runs and train is None and members != "apart"
    located = getattr(inputs.temperature.places, "located", True)
    if window is None and not located:
        window = 720.0
    options = {"window": window, "n_folds": n_folds, "epochs": epochs, "seed": seed or None}
    options = {name: np.array(x).item() for name, x in options.items()}
    options["smooth_warming"] = False if is_precipitation(inputs.temperature.field) else None
    chosen = _chosen(method, penalties, stored, covariates, options)
    rate = None if height_warming is None else float(height_warming)
    recipe = Recipe(circulation_kind, rate, not annual_gmst, covariates)
    needs = _needs(list(chosen.values()), recipe, len(runs), pooling)

    steps = 1 + len(chosen) * len(runs)
    with tqdm(desc="Reading", total=steps, unit="step", disable=not progress) as bar:
        studies = prepare_members(runs, training, season, period, needs)
        study = next(iter(studies.values()))
        if stored is not None:
            unet.require_fitting(stored, unet.open_unet(stored), study)
        if rate is not None and all(flow.kind != "height" for flow in study.loaded.flows):
            raise InputError("height_warming is for a circulation that is a height")
        if seed and not any("seed" in each.options for each in chosen.values()):
            study.notes.append("seed has no effect: these methods draw nothing.")
        bar.update()
        found, fits = {label: dict.fromkeys(chosen) for label in runs}, {}
        # A method that may refuse runs first, so that no finished work is lost.
        for name, each in sorted(chosen.items(), key=lambda item: not item[1].may_refuse):
            bar.set_description(name)
            shared = None if train is None or _are_years(train) else {}
            for label, outcome in _outcomes(
                Fitter(name, each, in_sample, shared), studies, pooling
            ):
                fits[fit_key(name, None if pooling else label)] = outcome.fitted
                found[label][name] = labelling.of_method(
                    name, each, outcome, studies[label], float(fdr)
                )
                bar.update()

    one = methods.is_one(method)
    result = labelling.of_members({x: labelling.of_run(found[x], studies[x], one) for x in runs})  # pyright: ignore[reportArgumentType]
    result["fit_values"] = fit_variable(fits)
    others = {_described(*each): 0 for some in training.values() for each in some}
    return result.assign_attrs(
        provenance(
            "adjust",
            season=study.selection.season.name,
            period=result["year"].values[[0, -1]],
            steps=result.sizes["time"],
            time_step="day" if study.run.n_phases > 12 else "month",
            temperature=inputs.temperature.label,
            variable=str(inputs.temperature.field.name),
            circulation=", ".join(dict.fromkeys(field.label for field in inputs.fields)),
            circulation_kind=" and ".join(flow.kind for flow in study.loaded.flows),
            circulation_mean=study.flow.level,
            field_scales=study.loaded.field_scales if len(inputs.fields) > 1 else None,
            height_warming="; ".join(dict.fromkeys(flow.warming for flow in study.loaded.flows)),
            height_rate=rate,
            gmst=inputs.gmst.origin,
            annual_gmst=int(annual_gmst),
            in_sample=int(in_sample),
            covariates=describe(covariates),
            train="; ".join(others) or None,
            members=None if None in runs or train else "pooled" if pooling else "apart",
            places=int(result["valid"].sum()),
            r2_from="cross-validation"
            if labelling.outside_training(study) is None
            else "years outside the training",
            located=None if located else 0,
            fdr=fdr,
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
            notes="\n".join(dict.fromkeys(note for x in studies.values() for note in x.notes)),
        )
    )


@workflow
def open_sample(
    result: unet.Stored,
    temperature: Targets,
    circulation: Source,
    gmst: TableSource,
    *,
    period: Years | None = None,
    stations: TableSource | None = None,
    circulation_variable: str | Sequence[str] | None = None,
    select: Selector | None = None,
) -> core.Sample:
    """A run's anomalies as a result of `adjust` prepared its own, for the fit that `to_core` gives.

    The run must have the result's grids, time step and units. See `adjust` for the arguments.
    """
    stored = open_result(result)
    used = {name: np.array(value).tolist() for name, value in stored.attrs.items()}
    settings = used.get("level"), used.get("time_units"), select, stations, used.get("latitudes")
    runs = Opener(used["variable"], circulation_variable, *settings).members(
        temperature, circulation, gmst
    )
    if None not in runs:
        raise InputError("A sample is of one run; select a member")
    scales = tuple(used["field_scales"]) if "field_scales" in used else None
    kind = None if scales else used["circulation_kind"]
    recipe = Recipe(kind, used.get("height_rate"), not used.get("annual_gmst"), None, scales)
    study = prepare(
        runs[None],
        [],
        used["season"],
        period,
        Needs(used["n_folds"], used["window"], True, 1, recipe),
    )
    found = labelling.labelled(xr.Dataset(), study)
    places = "lat", "lon", "valid", "circulation_lat", "circulation_lon"
    same = all(np.array_equal(found[name], stored[name]) for name in places if name in stored)
    if not same or (study.run.n_phases > 12) != (used["time_step"] == "day"):
        raise InputError("The run's places or time step differ from those of the result")
    return study.run


def _chosen(
    method: Methods,
    penalty: Any,
    stored: xr.Dataset | None,
    covariates: Any,
    options: dict[str, Any],
) -> dict[str, core.Adjustment]:
    """Each method by name, with those of the options that it has."""
    found = {
        name: each if isinstance(each, core.Adjustment) else FromFunction(each)
        for name, each in methods.named(method, ADJUSTMENTS).items()
    }
    given = {"penalty": penalty, "pretrained": stored, "epochs": options["epochs"]}
    methods.require_takers([*found.values()], "method", ADJUSTMENTS, **given)
    for name in (
        name for name, x in found.items() if covariates is not None and not x.takes_covariates
    ):
        raise InputError(f"{name} cannot hold covariates fixed; use blend, ridge, memory or dea")
    if stored is not None:
        options |= {
            "pretrained": unet.open_unet(stored),
            "pretrained_on": unet.stored_weather(stored),
        }
    return {name: methods.with_options(x, penalty=penalty, **options) for name, x in found.items()}


def _needs(chosen: list[core.Adjustment], recipe: Recipe, n_runs: int, pooling: bool) -> Needs:
    n_folds, window, past, library = (
        max(getattr(x, name, 0) for x in chosen)
        for name in ("n_folds", "window", "needs_past", "least_years")
    )
    library = -(-library // n_runs) if pooling else library
    return Needs(
        n_folds, window, bool(past), n_runs * (1 + len(PARTS) * len(chosen)), recipe, library
    )


def _outcomes(
    fitter: Fitter, studies: dict[Any, Study], pooling: bool
) -> Iterator[tuple[Any, Outcome]]:
    if pooling:
        return zip(studies, pool(fitter, list(studies.values())), strict=True)
    return ((label, fitter(study)) for label, study in studies.items())


def _are_years(train: Sequence[Any]) -> bool:
    return len(train) == 2 and all(isinstance(year, Whole) for year in train)


def _training(
    train: Sequence[Any] | None, runs: dict[Any, Inputs], opener: Opener, covariates: Any
) -> dict[Any, list[tuple[Inputs, Years | None]]]:
    """For each member, the runs and years to fit on."""
    if train is None or _are_years(train):
        return {label: [(run, train)] if train else [] for label, run in runs.items()}
    others = train if all(isinstance(x, tuple | list) and len(x) == 3 for x in train) else [train]
    if not len(train) or isinstance(train, str) or len(others[0]) != 3:
        raise InputError(
            "train must be a run's (temperature, circulation, gmst), a list of those, or two years"
        )
    if covariates is not None:
        raise InputError("The covariates are of this run, so train can only be years of it")
    opened = [
        (x, None)
        for run in others
        for x in replace(opener, stations=opener.stations if is_table(run[0]) else None)
        .members(*run)
        .values()
    ]
    return dict.fromkeys(runs, opened)  # pyright: ignore[reportReturnType]


def _described(inputs: Inputs, years: Years | None) -> str:
    if years is not None:
        return f"{years[0]}–{years[1]}"
    return f"{inputs.temperature.label}, {inputs.circulation.label}, {inputs.gmst.origin}"
