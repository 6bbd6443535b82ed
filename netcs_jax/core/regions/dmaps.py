"""δ-MAPS from end to end."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Real

from netcs_jax.core.arrays import ArrayLike, Scalar, check_count, is_traced, round_up
from netcs_jax.core.checks import checked, compiled
from netcs_jax.core.regions.growth import GrownRegions, grow_regions
from netcs_jax.core.regions.network import NETWORK_FDR, NETWORK_LAGS, RegionNetwork, region_network
from netcs_jax.core.regions.seeds import Seeds, find_seeds
from netcs_jax.core.regions.signals import region_signals
from netcs_jax.core.regions.threshold import estimate_delta
from netcs_jax.core.status import Result, Status, first_failure, nan_unless_ok, status_if

MAX_REGIONS = 2048


class Regions(Result):
    """Regions by falling strength. Rows past `count` are padding: empty, with zero strength."""

    mask: Bool[Array, "*batch region cell"]
    signal: Float[Array, "*batch time region"]
    strength: Float[Array, "*batch region"]
    homogeneity: Float[Array, "*batch region"]
    network: RegionNetwork
    count: Int[Array, "*batch"]
    delta: Float[Array, "*batch"]
    seed: Bool[Array, "*batch cell"]
    valid: Bool[Array, "*batch cell"]
    """Cells that are never missing and not constant."""


@checked
def delta_maps(
    anomalies: Real[ArrayLike, "time cell"],
    neighbours: Int[ArrayLike, "cell k"],
    area: Real[ArrayLike, " cell"],
    *,
    key: PRNGKeyArray | None = None,
    delta: Scalar | None = None,
    tau_max: int = NETWORK_LAGS,
    fdr: Scalar = NETWORK_FDR,
    max_seeds: int | None = None,
    max_regions: int | None = None,
) -> Regions:
    """Find homogeneous regions, their signals and their network (Fountalis et al. 2018).

    Args:
        anomalies: without seasonal cycle. A step that is wholly missing takes each cell's mean. A
            cell with any other gap, or that is constant, takes no part.
        neighbours: each cell's nearest cells, from `netcs_jax.nearest_neighbours`.
        area: cos(latitude) of each cell.
        key: draws the pairs of `estimate_delta`; needed unless `delta` is given.
        delta: the mean pairwise correlation that a region must exceed.
        tau_max, fdr: see `region_network`.
        max_seeds: see `grow_regions`.
        max_regions: rows of the result; more regions give `Status.OVERFLOW`. With None an eager
            call returns just the regions found, and a traced call has a row for every seed.

    Static: `tau_max`, `max_seeds`, `max_regions`. Signals and strengths are differentiable.
    """
    field = jnp.asarray(anomalies, float)
    if delta is None:
        if key is None:
            raise ValueError("Pass delta, or a key with which to estimate it")
        delta = estimate_delta(field, key)
    elif not is_traced(delta) and not 0 < float(delta) < 1:  # pyright: ignore[reportArgumentType]
        raise ValueError(f"delta must lie between 0 and 1, not {delta}")
    seeds = find_seeds(field, neighbours, delta)
    grown = grow_regions(field, neighbours, seeds.seed, delta, max_seeds=max_seeds)

    capacity, count = len(grown.mask), None
    if max_regions is not None:
        check_count("max_regions", max_regions, 1)
        capacity = max_regions
    elif not is_traced(grown.count) and int(grown.status) == Status.OK:
        # Fields with like numbers of regions share their compiled code.
        count = int(grown.count)
        capacity = round_up(count, 64)
    if capacity > MAX_REGIONS:
        raise ValueError(
            f"A network of {capacity} regions is past the limit of {MAX_REGIONS}. "
            "Pass max_regions under a JAX transform; otherwise lower delta or raise k."
        )
    found = _describe(field, area, delta, seeds, grown, fdr, tau_max, capacity)
    return found if count is None else _without_padding(found, count)


@compiled("count")
def _without_padding(found: Regions, count: int) -> Regions:
    network = jax.tree.map(lambda x: x[(slice(count),) * x.ndim], found.network)
    rows = {name: getattr(found, name)[:count] for name in ("mask", "strength", "homogeneity")}
    return replace(found, signal=found.signal[:, :count], network=network, **rows)


@compiled("tau_max", "capacity")
def _describe(
    field: Array,
    area: ArrayLike,
    delta: Scalar,
    seeds: Seeds,
    grown: GrownRegions,
    fdr: Scalar,
    tau_max: int,
    capacity: int,
) -> Regions:
    slots = jnp.arange(capacity)
    mask = grown.mask.at[slots].get(mode="fill", fill_value=False)
    homogeneity = grown.homogeneity.at[slots].get(mode="fill", fill_value=0)
    signal = region_signals(field, mask, area)
    network = region_network(signal, tau_max=tau_max, fdr=fdr)
    status = first_failure(
        grown.status, status_if(grown.count > capacity, Status.OVERFLOW), network.status
    )
    ok = status == Status.OK.value
    order = jnp.argsort(-network.strength)
    pairs = order[:, None], order[None, :]
    strength = nan_unless_ok(status, network.strength[order])
    return Regions(
        status=status,
        mask=mask[order] & ok,
        signal=nan_unless_ok(status, signal[:, order]),
        strength=strength,
        homogeneity=nan_unless_ok(status, homogeneity[order]),
        network=RegionNetwork(
            status=status,
            links=network.links[pairs] & ok,
            lag=network.lag[pairs],
            weight=nan_unless_ok(status, network.weight[pairs]),
            strength=strength,
        ),
        count=grown.count,
        delta=jnp.asarray(delta),
        seed=seeds.seed,
        valid=seeds.valid,
    )
