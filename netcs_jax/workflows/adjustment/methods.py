"""The methods of adjustment behind one interface: fit on one sample, apply to another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from netcs_jax import core
from netcs_jax.errors import InputError
from netcs_jax.workflows.adjustment.samples import Sample
from netcs_jax.workflows.edge import require_ok

MOST_DEA_OVERLAP = 0.25
_PATCH_DEGREES = 10
_TIME_SCALES = {"day": (2.0, 10.0, 50.0), "month": (0.5, 3.0)}

UserMethod = Callable[[Sample, Sample], Any]
"""`method(train, run)` gives the dynamic part of `run`, as [time, target]."""


@dataclass(frozen=True)
class Setup:
    folds: core.Folds
    """Of the training sample."""
    score: bool
    """Whether to predict the training sample's left-out years."""
    seed: int
    window: float
    penalty: Any = None
    network: core.UNet | None = None
    epochs: int = 40


class Fit(NamedTuple):
    dynamic: np.ndarray
    """Of the run that the method is applied to."""
    predicted: np.ndarray
    """From circulation and GMST alone: of left-out training years with `score`, else of the run."""
    details: dict[str, Any]
    """Further variables of the result, as (dimensions, values); "target" stands for the places."""


def _predicted(setup: Setup, left_out: Any, term: Any, warming: Any, run: Sample) -> np.ndarray:
    if setup.score:
        return np.asarray(left_out)
    return np.asarray(term) + np.outer(run.gmst, warming)


def _gap_groups(train: Sample) -> Iterator[tuple[np.ndarray | slice, np.ndarray | None]]:
    """The targets with the commonest gaps, which can share large tiles, and then the others."""
    packed = np.packbits(np.isnan(train.temperature), axis=0).T.copy()
    _, labels, counts = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True, return_counts=True
    )
    if counts.max() < len(labels) / 2 or len(counts) == 1:
        yield slice(None), labels
        return
    common = labels == counts.argmax()
    yield np.flatnonzero(common), None
    yield np.flatnonzero(~common), labels[~common]


def ridge(train: Sample, run: Sample, setup: Setup) -> Fit:
    flat = jax.device_put(train.circulation.reshape(len(train.year), -1))
    applied = flat if run is train else run.circulation.reshape(len(run.year), -1)
    parts, order = [], []
    for targets, gaps in _gap_groups(train):
        places = train.target_lat[targets], train.target_lon[targets]
        windows = core.windows(
            train.grid.lat, train.grid.lon, *places, degrees=setup.window, gaps=gaps
        )
        fit = core.windowed_ridge(
            flat,
            train.temperature[:, targets],
            train.gmst,
            windows,
            penalty=setup.penalty,
            folds=setup.folds,
            score=setup.score,
        )
        require_ok(fit.status, "Ridge regression")
        dynamic = np.asarray(fit.dynamic(applied))
        parts.append(
            (dynamic, _predicted(setup, fit.left_out, dynamic, fit.warming, run), fit.penalty)
        )
        order.append(targets)
    dynamic, predicted, penalty = (
        parts[0]
        if len(parts) == 1
        else (
            np.concatenate(each, axis=-1)[..., np.argsort(np.concatenate(order))]
            for each in zip(*parts, strict=True)
        )
    )
    return Fit(dynamic, predicted, {"ridge_penalty": (("target",), np.asarray(penalty))})


def memory(train: Sample, run: Sample, setup: Setup) -> Fit:
    assert train.past and run.past
    past, unit = train.past, "day" if train.n_phases > 12 else "month"
    gaps = np.unique(np.packbits(np.isnan(train.temperature), axis=0), axis=1, return_inverse=True)
    windows = core.windows(
        past.grid.lat,
        past.grid.lon,
        train.target_lat,
        train.target_lon,
        degrees=setup.window,
        gaps=gaps[1],
        patch=_PATCH_DEGREES,
    )
    fit = core.memory_ridge(
        past.values,
        train.temperature,
        train.gmst,
        windows,
        setup.folds,
        time=past.step,
        at=past.at,
        time_scales=np.array(_TIME_SCALES[unit]),
        score=setup.score,
    )
    require_ok(fit.status, "The memory method")
    dynamic = np.asarray(fit.dynamic(run.past.values, time=run.past.step, at=run.past.at))
    details = {
        "memory_time_scale": (("memory_scale",), fit.settings.time_scales, {"units": f"{unit}s"}),
        "memory_penalty": (("memory_block",), fit.settings.penalties),
        "memory_slow_weight": ((), fit.settings.slow_weight),
    }
    return Fit(dynamic, _predicted(setup, fit.left_out, dynamic, fit.warming, run), details)


def dea(train: Sample, run: Sample, setup: Setup) -> Fit:
    fit = core.dea(
        train.weighted_circulation, train.temperature, train.monthly_gmst, folds=setup.folds
    )
    require_ok(fit.status, "DEA")
    if fit.overlap > MOST_DEA_OVERLAP:
        raise InputError(
            f"The domain is too small for DEA: {float(fit.overlap):.0%} of the variance that "
            f"circulation explains lies along the warming pattern, and would be removed with it "
            f"(the limit is {MOST_DEA_OVERLAP:.0%}). Use method='ridge'"
        )
    predicted = fit.left_out
    if not setup.score:
        used = np.any(np.asarray(fit.patterns) != 0, axis=1)
        series = run.weighted_circulation[:, used] @ np.asarray(fit.patterns)[used]
        predicted = series @ np.asarray(fit.coefficients) + np.outer(run.monthly_gmst, fit.warming)
    details = {"dea_modes": ((), fit.n_modes), "dea_overlap": ((), fit.overlap)}
    return Fit(np.asarray(fit.dynamic(run.temperature)), np.asarray(predicted), details)


Model = Callable[[Sample], tuple[np.ndarray, dict[str, Any]]]
"""Gives a sample's dynamic part, and details."""


def refitted(
    learn: Callable[[Sample, Setup], Model], train: Sample, run: Sample, setup: Setup
) -> Fit:
    """A method with no cross-validation of its own, which is scored by fitting it anew."""

    def warming_term(shown: Sample, dynamic: np.ndarray, gmst: np.ndarray) -> np.ndarray:
        line = core.fit_line(shown.temperature - dynamic, shown.gmst)
        return np.asarray(line.intercept) + np.outer(gmst, line.slope)

    model = learn(train, setup)
    dynamic, details = model(run)
    if not setup.score:
        unseen = model(run.hiding(np.ones(len(run.year), bool)))[0]
        return Fit(dynamic, unseen + warming_term(train, model(train)[0], run.gmst), details)
    predicted = np.empty_like(train.temperature)
    for fold in range(setup.folds.count):
        hidden = np.asarray(setup.folds.year) % setup.folds.count == fold
        shown = train.hiding(hidden)
        term = learn(shown, setup)(shown)[0]
        predicted[hidden] = term[hidden] + warming_term(shown, term, train.gmst[hidden])
    return Fit(dynamic, predicted, details)


def from_function(function: UserMethod) -> Callable[[Sample, Sample, Setup], Fit]:
    def learn(train: Sample, _: Setup) -> Model:
        shown = train.rows(np.isfinite(train.temperature).sum(axis=1) > 0)

        def model(run: Sample) -> tuple[np.ndarray, dict[str, Any]]:
            dynamic = np.array(function(shown.read_only(), run.read_only()), float)
            if dynamic.shape != run.temperature.shape:
                raise InputError(
                    f"The method must return the dynamic part as [time, target], of shape "
                    f"{run.temperature.shape}, not {dynamic.shape}"
                )
            if np.isinf(dynamic).any():
                raise InputError("The method returns infinite values; NaN marks a missing one")
            return dynamic, {}

        return model

    return partial(refitted, learn)


def learn_analogues(train: Sample, setup: Setup) -> Model:
    library = _Monthly.of(train)

    def model(run: Sample) -> tuple[np.ndarray, dict[str, Any]]:
        wanted = _Monthly.of(run, with_temperature=False)
        outputs = np.empty((2, len(wanted.year), train.temperature.shape[1]))
        for month in np.unique(wanted.month % 12):
            mine, stock = wanted.month % 12 == month, library.month % 12 == month
            found = core.analogues(
                jax.random.fold_in(jax.random.key(setup.seed), month),
                wanted.circulation[mine],
                library.circulation[stock],
                library.temperature[stock],
                allowed=wanted.year[mine, None] != library.year[stock],
                library_time=library.month[stock],
            )
            outputs[:, mine] = found.dynamic, found.spread
        dynamic, spread = outputs[:, wanted.of_step]
        return dynamic, {"analogue_spread": (("time", "target"), spread)}

    return model


class _Monthly(NamedTuple):
    """A sample's monthly means, and the month that each of its steps is in."""

    year: np.ndarray
    month: np.ndarray
    circulation: np.ndarray
    temperature: np.ndarray
    of_step: np.ndarray

    @classmethod
    def of(cls, sample: Sample, with_temperature: bool = True) -> "_Monthly":
        (year, month), index = np.unique(
            [sample.year, sample.date // 32], axis=1, return_inverse=True
        )
        means = partial(core.seasonal_means, season=index, n_seasons=len(year), least_share=0.75)
        temperature = sample.temperature if with_temperature else sample.temperature[:, :1]
        flow, warmth = (np.asarray(means(x)) for x in (sample.weighted_circulation, temperature))
        return cls(year, month, flow, warmth, index)
