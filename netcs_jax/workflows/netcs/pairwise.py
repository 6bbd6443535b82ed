"""The distances that follow from a netCS result's signals and trends, with no field read again."""

from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.arrays import round_up
from netcs_jax.core.loops import in_chunks
from netcs_jax.core.netcs import RUNS_AT_ONCE
from netcs_jax.data.archive.members import area_of
from netcs_jax.data.tables.distances import TREND_DIAGNOSTICS
from netcs_jax.workflows.causal.discovery import stored_graph
from netcs_jax.workflows.constraints.diagnostics import DIAGNOSTICS, rms_distances
from netcs_jax.workflows.netcs.members import masks_of, node_index


def with_pairwise(result: xr.Dataset) -> xr.Dataset:
    """With WWD and D_ACE between all members, and the distances of trends."""
    signals, ace, pairs = result["member_signal"].values, result["ace"].values, ("member", "other")
    # As in `core.member_distances`, a node of unknown ACE is left out.
    known = np.isfinite(result["reference_ace"].values[0])
    mask, valid = masks_of(result, "mask", node_index(result))
    nodes = _cell_classes(mask & known[:, None], valid)
    ace = np.where(known, ace, 0 if result["d_ace"].notnull().any() else np.nan)
    result = result.assign_coords(other=result["member"].values).assign(
        pairwise_wwd=(
            pairs,
            np.array(core.pairwise_wwd(signals, None, result["strength"].values)),
        ),
        pairwise_d_ace=(pairs, np.array(core.pairwise_d_ace(ace, ace, *nodes))),
    )
    for name in TREND_DIAGNOSTICS:
        members, references = (
            result[f"{kind}_trend"].values.reshape(result.sizes[kind], -1)
            for kind in ("member", "reference")
        )
        area = area_of(result["valid"])
        result = result.assign(rms_distances(name, members, references, area, DIAGNOSTICS[name][1]))
    return result


def with_details(result: xr.Dataset) -> xr.Dataset:
    """With WWD by region, and the chance of a graph as dense as the reference's."""
    each = partial(_by_region, result["reference_signal"].values)
    by_region = in_chunks(each, RUNS_AT_ONCE, result["member_signal"].values)
    chance = float(core.graph_chance(stored_graph(result)))
    return result.assign(wwd_by_region=(("member", "region"), by_region), graph_chance=chance)


@jax.jit
def _by_region(references: Any, members: Any) -> jax.Array:
    """[member, region]: the Wasserstein distances that WWD averages, as means over references."""
    between = jax.vmap(jax.vmap(core.wasserstein, in_axes=1), in_axes=(None, 0))
    return jax.lax.map(lambda member: between(member, references).mean(axis=0), members)


def _cell_classes(mask: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The valid cells, merged where they lie in the same nodes, and how many each stands for."""
    classes, counts = np.unique(mask[:, valid], axis=1, return_counts=True)
    padding = round_up(len(counts), 32) - len(counts)
    return np.pad(classes, ((0, 0), (0, padding))), np.pad(counts, (0, padding))
