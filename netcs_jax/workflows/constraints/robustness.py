"""How far a weighted median moves when what it rests on is resampled or varied."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from netcs_jax.workflows.constraints.estimates import quantiles
from netcs_jax.workflows.constraints.rules import Problem, Rule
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
    rule: Rule, settings: Any, target: np.ndarray, weights: np.ndarray, resamples: int, seed: int
) -> np.ndarray:
    """[varied, low or high]: 5–95 % over resamples, the extremes over variations, or NaN.

    `settings` stay fixed, since they come from the distances between members alone.
    """
    problem, ranges = rule.problem, np.full((len(VARIED), 2), np.nan)
    if not resamples or len(target) > MAX_TESTED_MODELS:
        return ranges
    known = np.isfinite(target)
    counts = np.random.default_rng([seed, 0]).multinomial(
        known.sum(), known / known.sum(), resamples
    )

    def weighed(changed: Iterator[np.ndarray]) -> np.ndarray:
        # Draws of few references repeat, and are weighed once.
        keys, found = [], {}
        for distances in changed:
            keys.append(key := hash(distances.tobytes()))
            if key not in found:
                found[key] = np.asarray(rule.weights(settings, distances, target))
        return np.array([found[key] for key in keys])

    draws = {
        "members": weighed(_other_members(problem, known, resamples, seed)),
        "models": counts * weights,
        "references": weighed(_other_references(problem, resamples, seed)),
        **{kind: weighed(_variations(problem, kind)) for kind in VARIED[3:]},
    }
    for row, (kind, each) in zip(ranges, draws.items(), strict=True):
        medians = quantiles(target, each)[:, 0] if len(each) else np.zeros(0)
        if (medians := medians[np.isfinite(medians)]).size:
            row[:] = np.quantile(medians, [0.05, 0.95] if kind in VARIED[:3] else [0, 1])
    return ranges


def _other_members(
    problem: Problem, known: np.ndarray, resamples: int, seed: int
) -> Iterator[np.ndarray]:
    """Each model's members drawn with replacement."""
    sizes, by_model = np.bincount(problem.model), np.argsort(problem.model, kind="stable")
    random, starts = np.random.default_rng([seed, 1]), np.cumsum(sizes) - sizes
    for _ in range(resamples if sizes[known].max() > 1 else 0):
        yield problem.distances[
            :, by_model[starts[problem.model] + random.integers(sizes[problem.model])]
        ]


def _other_references(problem: Problem, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """The references drawn with replacement, alike for diagnostics that have as many."""
    columns = [problem.source.diagnostics[name].by_reference for name in problem.shares]
    random, sizes = np.random.default_rng([seed, 2]), sorted({each.shape[1] for each in columns})
    for _ in range(resamples if sizes[-1] > 1 else 0):
        shares = {size: random.multinomial(size, np.full(size, 1 / size)) / size for size in sizes}
        yield np.array([each @ shares[each.shape[1]] for each in columns])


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
    medians = quantiles(target, weights * (1 - np.eye(len(target))))[:, 0]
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
