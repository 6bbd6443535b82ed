"""A netCS result's distances under other values of δ, and with other nodes."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import jax
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.loops import in_chunks
from netcs_jax.core.netcs import RUNS_AT_ONCE, causal_distances, causal_network
from netcs_jax.workflows.netcs.members import masks_of, node_index

_MOST_SWAPS = 9
_MEMBERS_AT_ONCE = 300


def with_variations(result: xr.Dataset, discovery: core.Discovery) -> xr.Dataset:
    """With the members' WWD and D_ACE under other values of δ, and with other nodes."""
    rows = []
    for kind, label, wwd, prefix, nodes in chain(_other_deltas(result), _other_nodes(result)):
        if len(nodes) < 2:
            continue
        signals = [
            result[f"{x}_{prefix}signal"].values[..., nodes] for x in ("reference", "member")
        ]
        causal = causal_network(signals[0], *masks_of(result, f"{prefix}mask", nodes), discovery)
        measure = jax.vmap(partial(causal_distances, causal))
        d_ace = in_chunks(measure, RUNS_AT_ONCE, signals[1])[1].mean(axis=1)
        rows += [(kind, label, wwd, d_ace)] * bool(np.isfinite(wwd + d_ace).all())
    if not rows:
        return result
    (kinds, labels, wwd, d_ace), dims = (
        map(np.array, zip(*rows, strict=True)),
        ("variation", "member"),
    )
    result = result.assign(varied_wwd=(dims, wwd), varied_d_ace=(dims, d_ace))
    return result.assign_coords(variation=labels, variation_kind=("variation", kinds))


Variation = tuple[str, str, np.ndarray, str, np.ndarray]
"""Its kind and label, WWD, the prefix of its regions' variables, and its nodes among them."""


def _other_deltas(result: xr.Dataset) -> Iterator[Variation]:
    if "varied_mask" not in result:
        return
    masks, nodes = result["varied_mask"].values, node_index(result)
    observed, members = (result[f"{x}_varied_signal"].values for x in ("reference", "member"))
    covered = np.all([np.isfinite(run).any(axis=0) for run in (*observed, *members)], axis=0)
    strongest = set(nodes) == set(
        np.argsort(-result["strength"].values, kind="stable")[: len(nodes)]
    )
    for delta in np.unique(result["varied_delta"]):
        own = covered & (result["varied_delta"].values == delta)
        strength, (regions,) = np.where(own, result["varied_strength"], 0), np.nonzero(own)
        if len(regions) < 2:
            continue
        if strongest:
            chosen = regions[np.argsort(-strength[regions], kind="stable")[: len(nodes)]]
        else:
            overlap = np.tensordot(
                result["mask"].values[nodes], masks[regions].astype(float), ([1, 2], [1, 2])
            )
            chosen = np.unique(regions[overlap.argmax(axis=1)])
        some = np.array_split(members, -(-len(members) // _MEMBERS_AT_ONCE))
        wwd = np.concatenate([core.pairwise_wwd(x, observed, strength) for x in some]).mean(axis=1)
        yield "delta", f"δ = {delta:.3f}", wwd, "varied_", chosen


def _other_nodes(result: xr.Dataset) -> Iterator[Variation]:
    """Each node in turn gives way to the strongest other region, or is dropped if there is none."""
    nodes, labels = node_index(result), result["region"].values
    ranked = np.argsort(-result["strength"].values, kind="stable")
    spare = ranked[~np.isin(ranked, nodes)][:1]
    for node in ranked[np.isin(ranked, nodes)][:_MOST_SWAPS]:
        chosen = np.append(nodes[nodes != node], spare)
        label = (
            f"{labels[spare[0]]} for {labels[node]}" if len(spare) else f"without {labels[node]}"
        )
        yield "nodes", label, result["wwd"].values, "", chosen
