"""How far a weighted median moves when what it rests on is resampled or varied."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from netcs_jax import core
from netcs_jax.core.constraints.quantile import row_quantiles
from netcs_jax.workflows.constraints.problem import Problem
from netcs_jax.workflows.constraints.skill import MAX_TESTED_MODELS

VARIED = ["members", "models", "references", "delta", "nodes"]
MAX_RESAMPLES = 100_000
_LACKING = {
    "members": "members (each model has one)",
    "models": "models",
    "references": "references (there is one)",
    "delta": "δ",
    "nodes": "the nodes",
}


def median_ranges(
    method: core.Constraint,
    evidence: core.Evidence,
    forecast: Any,
    problem: Problem,
    resamples: int,
    seed: int,
) -> np.ndarray:
    """[varied, low or high]: 5–95 % over resamples, the extremes over variations, or NaN."""
    ranges = np.full((len(VARIED), 2), np.nan)
    if not resamples or len(target := forecast.values) > MAX_TESTED_MODELS:
        return ranges
    columns = [problem.source.diagnostics[name].by_reference for name in problem.shares]
    sizes = [each.shape[1] for each in columns]
    draws = core.draw_resamples(seed, resamples, problem.model, np.isfinite(target), sizes)
    found = dict(vars(core.resampled_medians(method, evidence, forecast, columns, draws)))
    for kind in VARIED[3:]:
        if varied := list(_variations(problem, kind)):
            weights = core.forecasts(method, evidence, target, np.array(varied)).weights
            found[kind] = row_quantiles(target, weights, [0.5])
    for kind, medians in found.items():
        if (medians := medians[np.isfinite(medians)]).size:
            levels = [0.05, 0.95] if kind in VARIED[:3] else [0, 1]
            ranges[VARIED.index(kind)] = np.quantile(medians, levels)
    return ranges


def _variations(problem: Problem, kind: str) -> Iterator[np.ndarray]:
    """The distances as they are, and with each variation of this kind, if there is any."""
    tables = [problem.source.diagnostics[name].varied for name in problem.shares]
    first = next((table for table in tables if table is not None), None)
    columns = () if first is None else np.flatnonzero(first.columns == kind)
    if len(columns):
        yield problem.distances
    for at in columns:
        yield np.array(
            [
                usual if t is None else t.to_numpy()[:, at]
                for t, usual in zip(tables, problem.distances, strict=True)
            ]
        )


def medians_without(target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The median when each model alone loses its weight."""
    if len(target) > MAX_TESTED_MODELS:
        return np.full(len(target), np.nan)
    medians = row_quantiles(target, weights * (1 - np.eye(len(target))), [0.5])[:, 0]
    return np.where(np.isfinite(target), medians, np.nan)


def note_on_unvaried(problem: Problem, ranges: np.ndarray, resamples: int) -> list[str]:
    """What no target's median could be varied by."""
    if len(problem.models) > MAX_TESTED_MODELS:
        return [f"Nothing is resampled for more than {MAX_TESTED_MODELS} models."]
    of_networks = {"wwd", "d_ace"} & set(problem.shares)
    kinds = zip(
        VARIED[: None if of_networks else 3], np.isnan(ranges).mean(axis=(0, 2)) == 1, strict=False
    )
    lacking = [_LACKING[kind] for kind, absent in kinds if absent and resamples]
    return [f"These could not be varied: {', '.join(lacking)}."] if lacking else []
