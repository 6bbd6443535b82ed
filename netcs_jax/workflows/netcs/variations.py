"""A netCS result's distances under other values of δ, and with other nodes."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import jax
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.workflows.netcs.members import links_nodes, node_index
from netcs_jax.workflows.netcs.pairwise import cell_classes

_MOST_SWAPS = 9
_MEMBERS_AT_ONCE = 300


def with_variations(result: xr.Dataset) -> xr.Dataset:
    """With the members' WWD and D_ACE under other values of δ, and with other nodes."""
    kinds, labels, wwd, d_ace = [], [], [], []
    for kind, label, distance, signals, mask in chain(_other_deltas(result), _other_nodes(result)):
        effects = _d_ace(signals, mask, result)
        if np.isfinite(distance + effects).all():
            for column, value in zip(
                (kinds, labels, wwd, d_ace), (kind, label, distance, effects), strict=True
            ):
                column.append(value)
    if not kinds:
        return result
    dims = "variation", "member"
    result = result.assign(varied_wwd=(dims, np.array(wwd)), varied_d_ace=(dims, np.array(d_ace)))
    return result.assign_coords(variation=labels, variation_kind=("variation", kinds))


Variation = tuple[str, str, np.ndarray, np.ndarray, np.ndarray]
"""Its kind and label, WWD, and the nodes' signals [run, time, node] and mask."""


def _runs(result: xr.Dataset, name: str, regions: np.ndarray) -> np.ndarray:
    """The signals of references and members in some regions; all of them can take gigabytes."""
    kinds = "reference", "member"
    return np.concatenate([result[f"{kind}_{name}"].values[..., regions] for kind in kinds])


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
        signals = _runs(result, "varied_signal", chosen)
        yield "delta", f"δ = {delta:.3f}", wwd, signals, masks[chosen]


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
        yield (
            "nodes",
            label,
            result["wwd"].values,
            _runs(result, "signal", chosen),
            result["mask"].values[chosen],
        )


def _d_ace(signals: np.ndarray, mask: np.ndarray, result: xr.Dataset) -> np.ndarray:
    """From a graph found anew in the first reference; NaN if that has no link between nodes."""
    options = {name: result.attrs[name] for name in ("pc_alpha", "alpha")}
    count, failed = result.sizes["reference"], np.full(result.sizes["member"], np.nan)
    if len(mask) < 2:
        return failed
    links = np.asarray(
        core.pcmci(signals[0], tau_max=int(result.attrs["tau_max"]), **options).links
    )
    if not links_nodes(links):
        return failed
    ace = np.array([fit.ace for fit in map(partial(core.causal_effects, links=links), signals)])
    classes: Any = cell_classes(mask, result["valid"].values)
    return np.mean(jax.device_get(core.pairwise_d_ace(ace[count:], ace[:count], *classes)), axis=1)
