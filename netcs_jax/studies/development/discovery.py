"""Methods of causal discovery scored on processes with a known graph."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax import core, synthetic
from netcs_jax.errors import InputError
from netcs_jax.studies.development.sweep import (
    Difficulty,
    Methods,
    as_text,
    by_method,
    named,
    sweep,
)
from netcs_jax.studies.edge import Whole, require_ok, workflow

_OURS = {
    name: partial(lambda find, series, tau_max: find(series, tau_max=tau_max), getattr(core, name))
    for name in ("pcmci", "pcmci_plus")
}


@workflow
def score_discovery(
    method: Methods = tuple(_OURS),
    *,
    seeds: Sequence[Whole] = tuple(range(10)),
    difficulty: Difficulty | None = None,
    show: bool = True,
    progress: bool = False,
    **world: Any,
) -> xr.Dataset:
    """Score methods of causal discovery on series drawn from `synthetic.stable_var`.

    Args:
        method: "pcmci", "pcmci_plus", or a function `f(series, tau_max)` of [time, series] that
            returns boolean links [source, target, lag] for lags 0…tau_max, or a graph of the core.
        difficulty: one argument of the world and its values, such as {"steps": [100, 500]}.
        show: print the means and standard deviations over the seeds.
        world: `n_series` (8), `tau_max` (3), `steps` (500), and the options of `stable_var`.

    Returns `precision`, `recall`, `f1` and `false_positive_rate` of the lagged links between
    different series, each at its exact lag, by (method_name, [difficulty,] seed).
    """
    methods = named(method, _OURS)

    def score(
        seed: int, n_series: int = 8, tau_max: int = 3, steps: int = 500, **options: Any
    ) -> xr.Dataset:
        process = synthetic.stable_var(n_series, tau_max, seed=[seed, 0], **options)
        series, scores = process.simulate(steps, [seed, 1]), {}
        across = ~np.eye(n_series, dtype=bool)[:, :, None] & (np.arange(tau_max + 1) > 0)
        for name, find in methods.items():
            found, true = (
                _links(find(series.copy(), tau_max), across, name)[across],
                process.links[across],
            )
            hits, ratio = np.sum(found & true), lambda x, y: x / y if y else np.nan
            scores[name] = {
                "precision": ratio(hits, found.sum()),
                "recall": ratio(hits, true.sum()),
                "f1": ratio(2 * hits, found.sum() + true.sum()),
                "false_positive_rate": ratio(found.sum() - hits, np.sum(~true)),
            }
        return by_method(scores)

    scores = sweep(score, seeds, difficulty, world, progress, score, synthetic.stable_var)
    if show:
        print(as_text(scores))
    return scores


def _links(graph: Any, like: np.ndarray, name: str) -> np.ndarray:
    if isinstance(graph, core.Result):
        require_ok(graph.status, name)
    links = np.asarray(getattr(graph, "links", graph))
    if links.dtype != bool or links.shape != like.shape:
        raise InputError(
            f"{name} must return boolean links [source, target, lag] of shape {like.shape}, not "
            f"{links.dtype} of shape {links.shape}"
        )
    return links
