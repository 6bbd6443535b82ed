"""Distances of runs to a reference network."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.loops import in_chunks
from netcs_jax.core.netcs import RUNS_AT_ONCE, minor_regions, signal_distances
from netcs_jax.data.archive.ensemble import Ensemble
from netcs_jax.data.archive.run import Run
from netcs_jax.data.grids.grid import Grid
from netcs_jax.errors import InputError
from netcs_jax.execution.cache import Arrays, digest
from netcs_jax.execution.jobs import Job, Runner
from netcs_jax.workflows.causal.discovery import stored_graph
from netcs_jax.workflows.edge import require_ok
from netcs_jax.workflows.netcs.reduction import reduce_to_signals
from netcs_jax.workflows.netcs.settings import Measuring

# Allows for the rounding of fields that were stored in float32, in kelvin.
_LEAST_EIGENVALUE = 1e-7
EFFECTS = "ace", "acs", "amce"


def node_index(network: xr.Dataset) -> np.ndarray:
    """Where the nodes are among the regions."""
    return network.indexes["region"].get_indexer(network.indexes["node"])


def masks_of(network: xr.Dataset, name: str, regions: Any) -> tuple[np.ndarray, np.ndarray]:
    """The mask [region, cell] of some regions, and the valid cells."""
    valid = network["valid"].values.ravel()
    return network[name].values[regions].reshape(-1, len(valid)), valid


def core_network(result: xr.Dataset, min_coverage: Any) -> core.ReferenceNetwork:
    """The network of a result, as the core takes it."""
    nodes, (mask, valid) = node_index(result), masks_of(result, "mask", slice(None))
    ace, strength, signals = (
        result[x].values for x in ("reference_ace", "strength", "reference_signal")
    )
    status = np.int32(core.Status.OK if (ace[0] > 0).any() else core.Status.UNORIENTED)
    put, area = jnp.asarray, Grid.of(result).area
    causal = core.CausalNetwork(
        put(status), put(mask[nodes]), put(valid), stored_graph(result), put(ace)
    )
    regions = map(put, (status, mask, area, strength, signals, nodes))
    return core.ReferenceNetwork(*regions, causal=causal, min_coverage=put(min_coverage, float))


def reductions(runs: Sequence[Run], network: xr.Dataset, settings: Measuring) -> list[Job]:
    """The jobs that find each run's signals in the network's regions, and in the varied ones."""
    masks = [network[name].values for name in ("mask", "varied_mask") if name in network]
    grid, period = Grid.of(network), np.array(settings.period).tolist()
    mask = np.concatenate(masks).reshape(-1, grid.size)
    key = digest("signals", grid.axes, mask, period)
    return [
        Job(run, run.label, partial(reduce_to_signals, run, grid, mask, period), key)
        for run in runs
    ]


def checker(network: xr.Dataset, settings: Measuring) -> Callable[[Arrays], dict[str, tuple]]:
    """From a reduction to labelled variables; refused if its signals cannot be compared."""
    minor = np.asarray(minor_regions(network["strength"].values, node_index(network)))
    return partial(_checked, network, minor, settings.min_coverage)


def _checked(network: xr.Dataset, minor: Any, least: Any, found: Arrays) -> dict[str, tuple]:
    labels, coverage = network["region"].values, found["coverage"]
    signals, others = np.hsplit(found["signal"], [len(labels)])
    covered = coverage[: len(labels)] >= least
    if (lacking := np.flatnonzero(~covered & ~minor)).size:
        listed = " and of ".join(
            f"region {labels[at]} near {_place(network['mask'][at])} ({coverage[at]:.0%} covered)"
            for at in lacking
        )
        raise InputError(
            f"it lacks most of {listed}: its cells there are missing or constant. Leave out the "
            "run, or the regions with drop_regions (--drop-regions)"
        )
    present = np.isfinite(signals[:, 0])
    for label in labels[covered & ~signals[present].any(axis=0)][:1]:
        raise InputError(f"its signal in region {label} is constant")
    eigenvalues, vectors = np.linalg.eigh(np.corrcoef(signals[present][:, node_index(network)].T))
    if eigenvalues[0] < _LEAST_EIGENVALUE:
        involved = network["node"].values[np.abs(vectors[:, 0]) > 0.05]
        raise InputError(f"its signals in regions {', '.join(map(str, involved))} are collinear")
    variables = {
        "signal": (("time", "region"), signals),
        "coverage": (("region",), coverage[: len(labels)]),
        "trend": (("lat", "lon"), found["trend"]),
    }
    if others.size:
        usable = (coverage[len(labels) :] >= least) & others[present].any(axis=0)
        variables["varied_signal"] = ("time", "varied_region"), np.where(usable, others, np.nan)
    return variables


def without_lacking_regions(result: xr.Dataset, settings: Measuring) -> xr.Dataset:
    """Without the minor regions that any run lacks, so that all are measured on the same ones."""
    coverage = np.vstack([result[f"{kind}_coverage"] for kind in ("reference", "member")])
    if not (lacking := (coverage < settings.min_coverage).any(axis=0)).any():
        return result
    places = [f"{x['region'].item()} near {_place(x)}" for x in result["mask"][lacking]]
    share = float(result["strength"][lacking].sum() / result["strength"].sum())
    note = (
        f"Some runs lack these regions, which hold {share:.2%} of the strength and are left out "
        f"for all: {'; '.join(places)}."
    )
    result = result.isel(region=~lacking, other_region=~lacking)
    result = result.assign(_distances(result, result, settings))
    return result.assign_attrs(
        region_notes=f"{result.attrs.get('region_notes', '')}\n{note}".strip()
    )


def _place(region: xr.DataArray) -> str:
    row, column = np.argwhere(region.values)[int(region.sum()) // 2]
    return f"latitude {float(region['lat'][row]):g}, longitude {float(region['lon'][column]):g}"


def score_members(
    members: Ensemble, network: xr.Dataset, settings: Measuring, runner: Runner
) -> xr.Dataset:
    """Reduce each member to its signals, and measure it against every reference."""
    check, scores = checker(network, settings), {}

    def take(index: int, reduction: Arrays) -> None:
        # Filled in place: small arrays kept from each member would pin its freed blocks.
        for name, (dims, values) in check(reduction).items():
            if (name := f"member_{name}") not in scores:
                scores[name] = ("member", *dims), np.empty((len(members), *values.shape))
            scores[name][1][index] = values

    runner.complete(reductions(members.members, network, settings), "Members", take)
    coords = {"member": members.names, "member_model": ("member", members.models)}
    result = xr.Dataset(scores, coords)
    result["member_source"] = "member", [member.origin for member in members]
    result["member_signal"].attrs |= network["signal"].attrs
    return result.assign(_distances(network, result, settings))


def _distances(network: xr.Dataset, runs: xr.Dataset, settings: Measuring) -> dict[str, tuple]:
    measure = jax.vmap(partial(signal_distances, core_network(network, settings.min_coverage)))
    found = in_chunks(
        measure, RUNS_AT_ONCE, runs["member_signal"].values, runs["member_coverage"].values
    )
    for at in np.flatnonzero(np.isnan(found.wwd))[:1]:
        label = f"{runs['member'].values[at]} ({runs['member_source'].values[at]})"
        require_ok(found.status[at], f"{label}: fitting its causal effects")
    variables: dict[str, tuple] = {
        name: (("member", "node"), getattr(found.effects, name)) for name in EFFECTS
    }
    for name, units in (("wwd", network["signal"].attrs), ("d_ace", {})):
        each = getattr(found, f"{name}_by_reference")
        variables[f"{name}_by_reference"] = ("member", "reference"), each, units
        variables[name] = "member", each.mean(axis=1), units
    return variables
