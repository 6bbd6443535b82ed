"""Methods of causal discovery scored on processes with a known graph."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax import core, synthetic
from netcs_jax.errors import InputError
from netcs_jax.workflows.edge import require_ok, workflow
from netcs_jax.workflows.methods import DISCOVERY, Methods, named
from netcs_jax.workflows.scoring.sweep import Difficulty, Seeds, along_methods, recorded, sweep

# Ours all test at one level, so that they differ in their algorithm alone.
_LEVEL = 0.05


@workflow
def score_discovery(
    method: Methods = tuple(DISCOVERY),
    *,
    seeds: Seeds = tuple(range(10)),
    difficulty: Difficulty | None = None,
    show: bool = True,
    progress: bool = False,
    **world: Any,
) -> xr.Dataset:
    """Score methods of causal discovery on series drawn from `synthetic.stable_var`.

    Args:
        method: "pcmci", "pcmci_plus", a `core.Discovery`, or a function `f(series, tau_max)` that
            returns a graph of the core, or boolean links [source, target, lag] for lags 0…tau_max.
        difficulty: one argument of the world and its values, such as {"steps": [100, 500]}.
        show: print the means and standard deviations over the seeds.
        world: `n_series` (8), `tau_max` (3), `steps` (500), and the options of `stable_var`.

    Returns `precision`, `recall`, `f1` and `false_positive_rate` of the lagged links between
    different series, each at its exact lag, by (method_name, [difficulty,] seed).
    """

    def score(
        seed: int, n_series: int = 8, tau_max: int = 3, steps: int = 500, **options: Any
    ) -> xr.Dataset:
        process = synthetic.stable_var(n_series, tau_max, seed=[seed, 0], **options)
        ours = {name: partial(kind, tau_max, pc_alpha=_LEVEL) for name, kind in DISCOVERY.items()}
        series, scores = process.simulate(steps, [seed, 1]), {}
        across = ~np.eye(n_series, dtype=bool)[:, :, None] & (np.arange(tau_max + 1) > 0)
        for name, find in named(method, ours).items():
            found = _links(_call(find, series.copy(), tau_max), across, name)[across]
            true = process.links[across]
            hits, ratio = np.sum(found & true), lambda x, y: x / y if y else np.nan
            scores[name] = {
                "precision": ratio(hits, found.sum()),
                "recall": ratio(hits, true.sum()),
                "f1": ratio(2 * hits, found.sum() + true.sum()),
                "false_positive_rate": ratio(found.sum() - hits, np.sum(~true)),
            }
        return along_methods(scores)

    scores = sweep(score, seeds, difficulty, world, progress, score, synthetic.stable_var)
    return recorded(scores, "stable_var", world, show)


def _call(find: Callable, series: np.ndarray, tau_max: int) -> Any:
    if isinstance(find, core.Discovery):
        return find(series)
    by_name = "tau_max" in signature(find).parameters
    return find(series, tau_max=tau_max) if by_name else find(series, tau_max)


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
