"""Graphs to and from the form that tigramite returns and plots. tigramite itself is not needed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from netcs_jax import core


def to_tigramite(graph: core.CausalGraph) -> dict[str, np.ndarray]:
    """The `graph`, `val_matrix` and `p_matrix` of one result of `pcmci` or `pcmci_plus`."""
    if np.ndim(graph.status):
        raise ValueError("Convert one member at a time: jax.tree.map(lambda x: x[0], graphs)")
    if not graph.ok:
        raise ValueError(f"The graph failed: {core.Status(int(graph.status)).cause}")
    marks = np.where(graph.links, "-->", "")
    now = marks[:, :, 0]
    now[now != ""] = "o-o"
    if isinstance(graph, core.OrientedGraph):
        oriented = np.asarray(graph.oriented)
        now[oriented], now[oriented.T], now[np.asarray(graph.conflicting)] = "-->", "<--", "x-x"
    return {
        "graph": marks,
        "val_matrix": np.array(graph.val_matrix),
        "p_matrix": np.array(graph.p_matrix),
    }


def from_tigramite(results: Mapping[str, Any]) -> core.CausalGraph:
    """An `OrientedGraph` from the results of tigramite's `run_pcmci` or `run_pcmciplus`.

    They do not hold the parent search, so `parents` is set to the lagged links.
    """
    marks = np.asarray(results["graph"])
    values, p = (np.asarray(results[name], float) for name in ("val_matrix", "p_matrix"))
    if marks.ndim != 3 or not marks.shape == values.shape == p.shape:
        raise ValueError(
            "graph, val_matrix and p_matrix must share the shape (source, target, lag)"
        )
    unknown = set(marks[:, :, 0].flat) - {"", "-->", "<--", "o-o", "x-x"}
    if unknown := unknown | set(marks[:, :, 1:].flat) - {"", "-->"}:
        raise ValueError(f"PCMCI and PCMCI+ have no link of the kind {unknown.pop()!s}")
    now = marks[:, :, 0]
    return core.CausalGraph.of(marks != "", values, p, now == "-->", now == "x-x")
