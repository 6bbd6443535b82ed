"""Distances of runs to a reference network."""

from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr
from tqdm.auto import tqdm

from netcs_jax import core
from netcs_jax.data.ensemble import Ensemble
from netcs_jax.data.grid import Grid
from netcs_jax.data.run import Run
from netcs_jax.errors import InputError, naming
from netcs_jax.studies.edge import require_ok
from netcs_jax.studies.reduction import reduce_to_signals

# Allows for the rounding of fields that were stored in float32, in kelvin.
_LEAST_EIGENVALUE = 1e-7


def node_index(network: xr.Dataset) -> np.ndarray:
    """Where the nodes are among the regions."""
    return network.indexes["region"].get_indexer(network.indexes["node"])


def reduced(run: Run, network: xr.Dataset) -> dict[str, tuple]:
    """The run's signals in the network's regions and in the varied ones, its coverage and trend."""
    grid = Grid(tuple(network["lat"].values.tolist()), tuple(network["lon"].values.tolist()))
    labels = network["region"].values
    mask = network["mask"].values.reshape(len(labels), -1)
    varied = network.get("varied_mask", network["mask"][:0]).values.reshape(-1, mask.shape[1])
    with naming(run.label):
        found = reduce_to_signals(
            run, grid, np.vstack([mask, varied]), network.attrs["period"].tolist()
        )
        signals, coverage = found.signals[:, : len(mask)], found.coverage[: len(mask)]
        if (lacking := np.flatnonzero(coverage < network.attrs["min_coverage"])).size:
            listed = " and of ".join(
                f"region {labels[at]} near {_place(mask[at], grid)} ({coverage[at]:.0%} covered)"
                for at in lacking
            )
            raise InputError(
                f"it lacks most of {listed}: its cells there are missing or constant. Leave out "
                "the "
                "run, or the regions with drop_regions (--drop-regions)"
            )
        for label in labels[~signals.any(axis=0)][:1]:
            raise InputError(f"its signal in region {label} is constant")
        eigenvalues, vectors = np.linalg.eigh(np.corrcoef(signals[:, node_index(network)].T))
        if eigenvalues[0] < _LEAST_EIGENVALUE:
            involved = network["node"].values[np.abs(vectors[:, 0]) > 0.05]
            raise InputError(
                f"its signals in regions {', '.join(map(str, involved))} are collinear"
            )
    variables = {
        "signal": (("time", "region"), signals),
        "coverage": (("region",), coverage),
        "trend": (("lat", "lon"), found.trend),
    }
    if len(varied):
        usable = (found.coverage >= network.attrs["min_coverage"]) & found.signals.any(axis=0)
        others = np.where(usable, found.signals, np.nan)[:, len(mask) :]
        variables["varied_signal"] = ("time", "varied_region"), others
    return variables


def _place(cells: np.ndarray, grid: Grid) -> str:
    row, column = np.divmod(np.flatnonzero(cells)[cells.sum() // 2], len(grid.lon))
    return f"latitude {grid.lat[row]:g}, longitude {grid.lon[column]:g}"


def score_members(members: Ensemble, network: xr.Dataset, progress: bool) -> xr.Dataset:
    """Reduce one member at a time to its signals, and measure it against every reference."""
    nodes, units = node_index(network), network["signal"].attrs
    links = network["causal_link"].values
    measure = partial(
        _distances,
        reference_signals=network["reference_signal"].values,
        reference_ace=network["reference_ace"].values,
        strength=network["strength"].values,
        node_mask=network["mask"].values[nodes].reshape(len(nodes), -1),
        valid=network["valid"].values.ravel(),
    )
    scores: dict[str, xr.Variable] = {}
    with tqdm(members, desc="Members", unit="member", disable=not progress) as bar:
        for index, member in enumerate(bar):
            found = reduced(member, network)
            signals = found["signal"][1]
            effects = core.causal_effects(signals[:, nodes], links)
            with naming(member.label):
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
    wwd = jax.vmap(partial(core.wwd, signals, strength=strength))(reference_signals)
    return wwd, jax.vmap(partial(core.d_ace, effects, mask=node_mask, valid=valid))(reference_ace)
