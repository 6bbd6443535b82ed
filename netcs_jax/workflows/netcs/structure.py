"""D_NMI and D_F1, for which each run's own regions and graph are found."""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.distances.maps import pairwise_nmi
from netcs_jax.data.archive.run import Run
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.time.months import Years
from netcs_jax.execution.cache import Arrays
from netcs_jax.execution.jobs import Job, Runner
from netcs_jax.workflows.edge import require_ok
from netcs_jax.workflows.fields import anomalies
from netcs_jax.workflows.netcs.members import node_index
from netcs_jax.workflows.netcs.reduction import regridded
from netcs_jax.workflows.netcs.regions import find_regions

STRUCTURE_DIAGNOSTICS = "d_nmi", "d_f1"


def own_labels(runs: Sequence[Run], network: xr.Dataset, runner: Runner, kind: str) -> dict:
    """Each cell's strongest δ-MAPS region in each run, counted from 1; 0 where it is in none."""
    grid, settings = Grid.of(network), network.attrs
    period = settings["period"].tolist()
    search = {"delta": settings.get("delta_given"), "k": int(settings.get("k", 8))}
    search["seed"] = int(settings["seed"])
    recipe = "own regions", grid.axes, period, search
    jobs = [Job(x, x.label, partial(_labels, x, grid, period, search), recipe) for x in runs]
    found = [each["labels"] for each in runner.outcomes(jobs, "Own regions")]
    return {f"{kind}_own_region": ((kind, "lat", "lon"), np.array(found))}


def _labels(run: Run, grid: Grid, period: Years, search: dict) -> Arrays:
    field = anomalies(regridded(run, grid, period), detrend=True)
    mask = find_regions(field, latitudes=(-90, 90), **search)["mask"].values
    return {"labels": (mask.any(axis=0) * (1 + mask.argmax(axis=0))).astype(np.int16)}


def with_d_nmi(result: xr.Dataset) -> xr.Dataset:
    valid = result["valid"].values
    labels = [result[f"{kind}_own_region"].values[:, valid] for kind in ("member", "reference")]
    both = np.vstack(labels).astype(int)
    return _with_distances(result, "d_nmi", pairwise_nmi(both, n_labels=int(both.max()) + 1))


def with_d_f1(result: xr.Dataset, discovery: core.Discovery) -> xr.Dataset:
    graphs, nodes = [], node_index(result)
    for kind in ("member", "reference"):
        for name, signals in zip(result[kind].values, result[f"{kind}_signal"].values, strict=True):
            graphs.append(discovery(signals[:, nodes]))
            require_ok(graphs[-1].status, f"{name}: finding its own causal graph")
    stacked = jax.tree.map(lambda *each: np.stack(each), *graphs)
    return _with_distances(
        result, "d_f1", 1 - core.pairwise_f1(stacked, stacked, rule=discovery.f1_rule)
    )


def _with_distances(result: xr.Dataset, name: str, matrix: jax.Array) -> xr.Dataset:
    """From that of the members, and then the references, to each of them."""
    count = result.sizes["member"]
    pairwise, each = np.hsplit(np.array(matrix)[:count], [count])
    return result.assign(
        {
            name: ("member", each.mean(axis=1)),
            f"{name}_by_reference": (("member", "reference"), each),
            f"pairwise_{name}": (("member", "other"), pairwise),
        }
    )
