"""The reference network: regions, nodes and causal graph, found once in the first reference."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.netcs import DEFAULT_NODES, causal_network, refitted
from netcs_jax.data.archive.run import Run
from netcs_jax.data.grids.regridding import bilinear
from netcs_jax.errors import InputError, naming
from netcs_jax.execution.cache import Cache
from netcs_jax.workflows.causal import discovery
from netcs_jax.workflows.edge import require_ok
from netcs_jax.workflows.fields import anomalies
from netcs_jax.workflows.netcs.members import EFFECTS, checker, masks_of, node_index, reductions
from netcs_jax.workflows.netcs.reduction import regridded
from netcs_jax.workflows.netcs.regions import NO_LINKS, RESOLUTION, find_regions, own_regions
from netcs_jax.workflows.netcs.settings import Measuring, Nodes, Search

_DELTA_FACTORS = 0.9, 1.1


def reference_network(
    references: list[Run], search: Search, settings: Measuring, cache: Cache
) -> xr.Dataset:
    """All that is needed to score a member."""
    labels, method = [(run.name, run.origin) for run in references], settings.discovery
    key = "network", search.key, vars(settings) | {"discovery": discovery.recorded(method)}, labels
    find = partial(_network, references, search, settings)
    return cache.dataset(references, key if discovery.is_ours(method) else None, find)


def _network(references: list[Run], search: Search, settings: Measuring) -> xr.Dataset:
    network, others = _regions(references[0], search, settings)
    gone = _labelled(network["region"].values, search.dropped, "Region")
    network = network.assign(_varied_regions(others, network["mask"].sel(region=gone).values))
    network = network.drop_sel(region=gone, other_region=gone)
    if not network["strength"].any():
        raise InputError(f"{references[0].label}: {NO_LINKS} and WWD is undefined")
    network.coords["node"] = labels = _choose_nodes(network["strength"], search.nodes)

    found, check = [], checker(network, settings)
    for job in reductions(references, network, settings):
        with naming(job.label):
            found.append(check(job.work()))
    for name, (dims, _) in found[0].items():
        network[f"reference_{name}"] = ("reference", *dims), np.stack([x[name][1] for x in found])
    network["reference_source"] = "reference", [run.origin for run in references]
    network.coords["reference"] = [run.name for run in references]

    nodes = node_index(network)
    signals = network["reference_signal"].values[..., nodes]
    causal = causal_network(signals, *masks_of(network, "mask", nodes), settings.discovery)
    if causal.status != core.Status.UNORIENTED:
        require_ok(causal.status, f"{references[0].label}: finding the causal graph")
    effects = refitted(causal.graph, signals)
    for name in EFFECTS:
        network[f"reference_{name}"] = ("reference", "node"), getattr(effects, name)
    network["path_coefficient"] = ("cause", "effect", "lag"), effects.coefficients[0]
    network = network.assign(discovery.label_graphs(causal.graph, "causal"))
    lags = np.arange(network.sizes["lag"])
    return network.assign_coords(cause=labels, effect=labels, lag=lags)


def _regions(
    reference: Run, search: Search, settings: Measuring
) -> tuple[xr.Dataset, list[xr.Dataset]]:
    """The regions, and those found with other values of δ."""

    def anomalies_on(grid: Any) -> xr.DataArray:
        with naming(reference.label):
            field = regridded(reference, grid, settings.period)
        return anomalies(field, detrend=True)

    if search.masks is not None:
        grid, mask, labels = search.masks
        field = anomalies_on(grid)
        with naming(reference.label):
            within_grid = bilinear(reference.grid, grid).reaches()
            cover = np.asarray(core.region_coverage(mask, grid.area, within_grid))
            for label in labels[cover < settings.min_coverage][:1]:
                raise InputError(f"it lacks most of region {label}, which lies outside its grid")
            return own_regions(field, mask, labels), []
    grid, latitudes = reference.grid.no_finer_than(RESOLUTION), search.latitudes
    field = anomalies_on(grid.band(grid.rows_within(latitudes)))
    find = partial(find_regions, field, k=search.k, latitudes=latitudes, seed=search.seed)
    found, others = find(delta=search.delta), []
    for factor in _DELTA_FACTORS if settings.varied else ():
        with suppress(InputError):
            others.append(find(delta=factor * float(found["delta"])))
    return found, others


def _varied_regions(others: list[xr.Dataset], dropped: np.ndarray) -> dict[str, tuple]:
    """All their regions in one list, but for those that lie mostly in `dropped` ones."""
    if not others:
        return {}
    mask, strength = (
        np.concatenate([x[name].values for x in others]) for name in ("mask", "strength")
    )
    delta = np.concatenate([np.full(x.sizes["region"], x["delta"].item()) for x in others])
    kept = 2 * (mask & dropped.any(axis=0)).sum(axis=(1, 2)) <= mask.sum(axis=(1, 2))
    return {
        "varied_mask": (("varied_region", "lat", "lon"), mask[kept]),
        "varied_strength": ("varied_region", strength[kept]),
        "varied_delta": ("varied_region", delta[kept]),
    }


def _choose_nodes(strength: xr.DataArray, nodes: Nodes | None) -> np.ndarray:
    labels = strength["region"].values
    if nodes is None or isinstance(nodes, int | np.integer):
        count = min(DEFAULT_NODES, len(labels)) if nodes is None else nodes
        if not 2 <= count <= len(labels):
            raise InputError(f"nodes must lie between 2 and the {len(labels)} regions, not {count}")
        return labels[np.argsort(-strength.values, kind="stable")[:count]]
    chosen = _labelled(labels, nodes, "Node")
    if len(chosen) < 2 or len(set(chosen)) < len(chosen):
        raise InputError(f"nodes must be two or more different regions, not {chosen.tolist()}")
    return chosen


def _labelled(labels: np.ndarray, wanted: Any, kind: str) -> np.ndarray:
    """The labels that are spelled like those wanted; the command line gives numbers as text."""
    position = {str(label): at for at, label in enumerate(labels)}
    spelled = [str(label) for label in np.atleast_1d(wanted).tolist()]
    if unknown := [label for label in spelled if label not in position]:
        raise InputError(f"{kind} {unknown[0]} is not one of the regions: {', '.join(position)}")
    return labels[[position[label] for label in spelled]]
