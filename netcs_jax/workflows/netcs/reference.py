"""The reference network: regions, nodes and causal graph, found once in the first reference."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.data.archive.run import Run
from netcs_jax.data.grids.masks import MaskSource, read_masks
from netcs_jax.data.grids.regridding import bilinear
from netcs_jax.errors import InputError, naming
from netcs_jax.execution.cache import Cache
from netcs_jax.workflows.edge import Whole, require_ok
from netcs_jax.workflows.fields import anomalies
from netcs_jax.workflows.netcs.members import checked, links_nodes, node_index, reductions
from netcs_jax.workflows.netcs.reduction import regridded
from netcs_jax.workflows.netcs.regions import NO_LINKS, RESOLUTION, find_regions, given_regions

DEFAULT_NODES = 9
_DELTA_FACTORS = 0.9, 1.1
Nodes = Whole | Sequence[Any] | np.ndarray | xr.DataArray


def reference_network(
    references: list[Run],
    regions: MaskSource | None,
    dropped: Sequence[Any],
    nodes: Nodes | None,
    settings: dict[str, Any],
    cache: Cache,
) -> xr.Dataset:
    """All that is needed to score a member, with `settings` as its attributes."""
    masks = None if regions is None else read_masks(regions)
    choices = [np.asarray(x).tolist() for x in (dropped, nodes)]
    labels = [(run.name, run.origin) for run in references]
    key = "network", masks and (masks[0].axes, *masks[1:]), choices, settings, labels
    find = partial(_network, references, masks, dropped, nodes, settings)
    return cache.dataset(references, key, find).assign_attrs(settings)


def _network(
    references: list[Run],
    masks: tuple | None,
    dropped: Sequence[Any],
    nodes: Nodes | None,
    settings: dict[str, Any],
) -> xr.Dataset:
    network, others = _regions(references[0], masks, settings)
    gone = _labelled(network["region"].values, dropped, "Region")
    network = network.assign(_varied_regions(others, network["mask"].sel(region=gone).values))
    network = network.drop_sel(region=gone, other_region=gone).assign_attrs(settings)
    with naming(references[0].label):
        if not network["strength"].any():
            raise InputError(f"{NO_LINKS} and WWD is undefined")
    network.coords["node"] = _choose_nodes(network["strength"], nodes)

    found = []
    for job in reductions(references, network):
        with naming(job.label):
            found.append(checked(job.work(), network))
    series = [each["signal"][1][:, node_index(network)] for each in found]
    options = {name: settings[name] for name in ("tau_max", "pc_alpha", "alpha")}
    graph = jax.device_get(core.pcmci(series[0], **options))
    with naming(references[0].label):
        require_ok(graph.status, "PCMCI")
        if not links_nodes(graph.links):
            raise InputError("PCMCI finds no lagged link between two nodes, so D_ACE is undefined")
    effects = [jax.device_get(core.causal_effects(each, graph.links)) for each in series]
    for run, fit in zip(references, effects, strict=True):
        with naming(run.label):
            require_ok(fit.status, "fitting its causal effects")

    by_link, labels = ("cause", "effect", "lag"), network["node"].values
    return network.assign(
        {
            "causal_link": (by_link, np.array(graph.links)),
            "causal_value": (by_link, np.array(graph.val_matrix)),
            "causal_p": (by_link, np.array(graph.p_matrix)),
            "path_coefficient": (by_link, np.array(effects[0].coefficients)),
            "reference_source": ("reference", [run.origin for run in references]),
        }
        | {
            f"reference_{name}": (("reference", *dims), np.stack([each[name][1] for each in found]))
            for name, (dims, _) in found[0].items()
        }
        | {
            f"reference_{name}": (("reference", "node"), [getattr(fit, name) for fit in effects])
            for name in ("ace", "acs", "amce")
        }
    ).assign_coords(
        cause=labels,
        effect=labels,
        lag=np.arange(settings["tau_max"] + 1),
        reference=[run.name for run in references],
    )


def _regions(
    reference: Run, masks: tuple | None, settings: dict[str, Any]
) -> tuple[xr.Dataset, list[xr.Dataset]]:
    """The regions, and those found with other values of δ."""

    def anomalies_on(grid: Any) -> xr.DataArray:
        with naming(reference.label):
            field = regridded(reference, grid, settings["period"].tolist())
        return anomalies(field, detrend=True)

    if masks is not None:
        grid, mask, labels = masks
        field = anomalies_on(grid)
        with naming(reference.label):
            within_grid = bilinear(reference.grid, grid).reaches()
            cover = np.asarray(core.region_coverage(mask, grid.area, within_grid))
            for label in labels[cover < settings["min_coverage"]][:1]:
                raise InputError(f"it lacks most of region {label}, which lies outside its grid")
            return given_regions(field, mask, labels), []
    grid, latitudes = reference.grid.no_finer_than(RESOLUTION), settings["latitudes"]
    field = anomalies_on(grid.band(grid.rows_within(tuple(latitudes))))
    find = partial(find_regions, field, k=settings["k"], latitudes=latitudes, seed=settings["seed"])
    found, others = find(delta=settings.get("delta_given")), []
    for factor in _DELTA_FACTORS if settings["resamples"] else ():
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
