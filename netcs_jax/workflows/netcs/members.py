"""Distances of runs to a reference network."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.data.archive.ensemble import Ensemble
from netcs_jax.data.archive.run import Run
from netcs_jax.data.grids.grid import Grid
from netcs_jax.errors import InputError
from netcs_jax.execution.cache import Arrays, digest
from netcs_jax.execution.jobs import Job, Runner
from netcs_jax.workflows.edge import require_ok
from netcs_jax.workflows.netcs.reduction import reduce_to_signals

# Allows for the rounding of fields that were stored in float32, in kelvin.
_LEAST_EIGENVALUE = 1e-7
# Of all strength. Lakes and inland seas, which most models lack, have far less.
_MINOR_SHARE = 0.005


def node_index(network: xr.Dataset) -> np.ndarray:
    """Where the nodes are among the regions."""
    return network.indexes["region"].get_indexer(network.indexes["node"])


def links_nodes(links: Any) -> bool:
    """Whether a graph has a lagged link between two nodes, without which D_ACE is undefined."""
    return bool((links[:, :, 1:].any(axis=2) & ~np.eye(len(links), dtype=bool)).any())


def reductions(runs: Sequence[Run], network: xr.Dataset) -> list[Job]:
    """The jobs that find each run's signals in the network's regions, and in the varied ones."""
    masks = [network[name].values for name in ("mask", "varied_mask") if name in network]
    grid, period = Grid.of(network), network.attrs["period"].tolist()
    mask = np.concatenate(masks).reshape(-1, grid.size)
    settings = digest("signals", grid.axes, mask, period)
    return [
        Job(run, run.label, partial(reduce_to_signals, run, grid, mask, period), settings)
        for run in runs
    ]


def checked(found: Arrays, network: xr.Dataset) -> dict[str, tuple]:
    """One reduction as labelled variables; refused if its signals cannot be compared."""
    labels, least = network["region"].values, network.attrs["min_coverage"]
    (signals, others), coverage = np.hsplit(found["signal"], [len(labels)]), found["coverage"]
    strength, covered = network["strength"].values, coverage[: len(labels)] >= least
    minor = (strength < _MINOR_SHARE * strength.sum()) & ~np.isin(labels, network["node"])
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


def without_lacking_regions(result: xr.Dataset) -> xr.Dataset:
    """Without the minor regions that any run lacks, so that all are measured on the same ones."""
    coverage = np.vstack([result[f"{kind}_coverage"] for kind in ("reference", "member")])
    if not (lacking := (coverage < result.attrs["min_coverage"]).any(axis=0)).any():
        return result
    places = [f"{x['region'].item()} near {_place(x)}" for x in result["mask"][lacking]]
    share = float(result["strength"][lacking].sum() / result["strength"].sum())
    note = (
        f"Some runs lack these regions, which hold {share:.2%} of the strength and are left out "
        f"for all: {'; '.join(places)}."
    )
    result = result.isel(region=~lacking, other_region=~lacking)
    references, strength = result["reference_signal"].values, result["strength"].values
    wwd = np.array([_wwd_to_each(x, references, strength) for x in result["member_signal"].values])
    result["wwd_by_reference"].values, result["wwd"].values = wwd, wwd.mean(axis=1)
    return result.assign_attrs(
        region_notes=f"{result.attrs.get('region_notes', '')}\n{note}".strip()
    )


@jax.jit
def _wwd_to_each(signals: Any, references: Any, strength: Any) -> jax.Array:
    return jax.vmap(partial(core.wwd, signals, strength=strength))(references)


def _place(region: xr.DataArray) -> str:
    row, column = np.argwhere(region.values)[int(region.sum()) // 2]
    return f"latitude {float(region['lat'][row]):g}, longitude {float(region['lon'][column]):g}"


def score_members(members: Ensemble, network: xr.Dataset, runner: Runner) -> xr.Dataset:
    """Reduce each member to its signals, and measure it against every reference."""
    nodes, units = node_index(network), network["signal"].attrs
    links = network["causal_link"].values
    against = {
        "reference_signals": network["reference_signal"].values,
        "reference_ace": network["reference_ace"].values,
        "strength": network["strength"].values,
        "node_mask": network["mask"].values[nodes].reshape(len(nodes), -1),
        "valid": network["valid"].values.ravel(),
    }
    measure = partial(_distances, **jax.device_put(against))
    scores: dict[str, xr.Variable] = {}

    def take(index: int, reduction: Arrays) -> None:
        found = checked(reduction, network)
        signals = found["signal"][1]
        effects = core.causal_effects(signals[:, nodes], links)
        require_ok(effects.status, "fitting its causal effects")
        # A result that was stored without trends stays without.
        row = {f"member_{x}": found[x] for x in found if f"reference_{x}" in network}
        for name, values in zip(("wwd", "d_ace"), measure(signals, effects), strict=True):
            row[f"{name}_by_reference"] = ("reference",), values
        row |= {name: (("node",), getattr(effects, name)) for name in ("ace", "acs", "amce")}
        # Filled in place: small arrays kept from each member would pin its freed blocks.
        for name, (dims, values) in row.items():
            if name not in scores:
                scores[name] = xr.Variable(
                    ("member", *dims), np.empty((len(members), *values.shape))
                )
            scores[name].values[index] = values

    runner.complete(reductions(members.members, network), "Members", take)
    result = xr.Dataset(
        scores, {"member": members.names, "member_model": ("member", members.models)}
    )
    result["member_source"] = "member", [member.origin for member in members]
    for name in ("wwd", "d_ace"):
        result[name] = result[f"{name}_by_reference"].mean("reference", skipna=False)
    for name in ("wwd", "wwd_by_reference", "member_signal"):
        result[name].attrs |= units
    return result


@jax.jit
def _distances(
    signals: Any,
    effects: core.CausalEffects,
    *,
    reference_signals: Any,
    reference_ace: Any,
    strength: Any,
    node_mask: Any,
    valid: Any,
) -> tuple[jax.Array, jax.Array]:
    wwd = _wwd_to_each(signals, reference_signals, strength)
    return wwd, jax.vmap(partial(core.d_ace, effects, mask=node_mask, valid=valid))(reference_ace)
