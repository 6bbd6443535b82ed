"""netCS: the network of an observed field, and a member's distances to it (Ricard et al. 2024)."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real

from netcs_jax.core.arrays import ArrayLike, Scalar
from netcs_jax.core.causal.discovery import CausalGraph
from netcs_jax.core.causal.effects import CausalEffects, causal_effects
from netcs_jax.core.causal.pcmci import PCMCI
from netcs_jax.core.checks import checked, compiled
from netcs_jax.core.distances.maps import d_ace
from netcs_jax.core.distances.transport import wwd
from netcs_jax.core.loops import in_chunks
from netcs_jax.core.regions.cells import unit_cells
from netcs_jax.core.regions.dmaps import delta_maps
from netcs_jax.core.regions.network import region_network
from netcs_jax.core.regions.signals import region_coverage, region_signals
from netcs_jax.core.series.missing import complete
from netcs_jax.core.series.seasonal import anomalies
from netcs_jax.core.status import Result, Status, first_failure, nan_unless_ok, status_if

DEFAULT_NODES = 9
RUNS_AT_ONCE = 16
DEFAULT_DISCOVERY = PCMCI(tau_max=3)
# Of all strength. Lakes and inland seas, which most models lack, have far less.
_MINOR_SHARE = 0.005


class CausalNetwork(Result):
    """The nodes, their graph in the first reference, and their ACE in each."""

    mask: Bool[Array, "*batch node cell"]
    valid: Bool[Array, "*batch cell"]
    graph: CausalGraph
    ace: Float[Array, "*batch reference node"]
    """NaN for a node whose effects depend on an unoriented link. D_ACE leaves it out.
    If that leaves none, the status is `UNORIENTED` and D_ACE is NaN."""


class ReferenceNetwork(Result):
    """All that a member is measured against."""

    mask: Bool[Array, "*batch region cell"]
    area: Float[Array, "*batch cell"]
    strength: Float[Array, "*batch region"]
    signals: Float[Array, "*batch reference time region"]
    nodes: Int[Array, "*batch node"]
    """Where the nodes of `causal` are among the regions."""
    causal: CausalNetwork
    min_coverage: Float[Array, "*batch"]


class MemberDistances(Result):
    """A member's distances: their means over the references, and each."""

    wwd: Float[Array, "*batch"]
    d_ace: Float[Array, "*batch"]
    wwd_by_reference: Float[Array, "*batch reference"]
    d_ace_by_reference: Float[Array, "*batch reference"]
    effects: CausalEffects


@checked
def reference_network(
    field: Real[ArrayLike, "time cell"],
    area: Real[ArrayLike, " cell"],
    *,
    mask: Bool[ArrayLike, "region cell"] | None = None,
    nodes: Int[ArrayLike, "*node"] = DEFAULT_NODES,
    discovery: Any = DEFAULT_DISCOVERY,
    others: Real[ArrayLike, "other time cell"] | None = None,
    min_coverage: Scalar = 0.5,
    **search: Any,
) -> ReferenceNetwork:
    """Find the regions of a raw monthly field, and the causal graph of its nodes.

    Args:
        area: cos(latitude) of each cell.
        mask: your own regions, which are cut to the valid cells.
        nodes: how many of the strongest regions are nodes, at most (static); or their indices.
        discovery: a `Discovery`, such as `PCMCIPlus(tau_max=3)`.
        others: further references, on which the graph is refitted.
        min_coverage: the least share of each region's area that a field must have data for.
        search: without `mask`, the arguments of `delta_maps`: `neighbours`, `key`, and so on.
    """
    if (mask is None) != bool(search):
        raise TypeError("Pass either a mask, or neighbours and the other options of delta_maps")
    values = anomalies(field, detrend=True)
    if mask is None:
        found: Any = delta_maps(values, area=area, **search)
        mask, valid, linked = found.mask, found.valid, found.network
    else:
        mask, valid, _, linked = given_regions(values, mask, area)
    mask = jnp.asarray(mask)
    if not jnp.ndim(nodes):
        nodes = jnp.argsort(-linked.strength)[: int(nodes)]
    fields = field[None] if others is None else jnp.concatenate([field[None], others])
    signals, coverage = jax.vmap(partial(_member_signals, mask=mask, area=area))(fields)
    causal = causal_network(signals[:, :, nodes], mask[nodes], valid, discovery)
    lacking = jnp.any(coverage < min_coverage, axis=0)
    # The gather would clamp an index that is out of range.
    status = first_failure(
        linked.status,
        status_if(jnp.any((nodes < 0) | (nodes >= len(mask))), Status.FAILED_INPUT),
        status_if(jnp.any(lacking & ~minor_regions(linked.strength, nodes)), Status.LOW_COVERAGE),
        status_if(~linked.strength.any(), Status.NO_LINKS),
        causal.status,
    )
    strength = nan_unless_ok(_failure(status), jnp.where(lacking, 0, linked.strength))
    area, min_coverage = jnp.asarray(area, float), jnp.asarray(min_coverage, float)
    return ReferenceNetwork(
        status, mask, area, strength, signals, jnp.asarray(nodes), causal, min_coverage
    )


@compiled()
def member_distances(
    network: ReferenceNetwork, field: Real[ArrayLike, "time cell"]
) -> MemberDistances:
    """WWD and D_ACE of a raw monthly field on the network's grid (equations 3 and 4).

    Missing months enter no fit. Cells with other gaps, or that are constant, are left out and
    scaled for. A region with too few cells left gives `Status.LOW_COVERAGE`, unless it is no node
    and has under 0.5 % of the strength: then it is left out. Differentiable in `field`.
    """
    return signal_distances(network, *_member_signals(field, network.mask, network.area))


@compiled()
def given_regions(anomalies: Any, mask: Any, area: Any) -> tuple:
    """The regions cut to the valid cells, those cells, and the regions' signals and network."""
    valid = unit_cells(anomalies)[1]
    signals = region_signals(anomalies, mask := mask & valid[None, :], area)
    return mask, valid, signals, region_network(signals)


@compiled()
def _member_signals(field: Array, mask: Array, area: Array) -> tuple[Array, Array]:
    valid = complete(field)[1] & (jnp.nanmin(field, axis=0) < jnp.nanmax(field, axis=0))
    sums = region_signals(jnp.where(valid[None, :], field, jnp.nan), mask, area)
    return signal_anomalies(sums), region_coverage(mask, area, valid)


@compiled()
def signal_anomalies(sums: Any) -> Array:
    """Sums are linear, so only they need to lose their seasonal cycle and trend."""
    signals = anomalies(sums, detrend=True)
    # What is left of a signal that only repeats its seasonal cycle is rounding error.
    rounding = max(1e-11, 4 * float(jnp.finfo(sums.dtype).eps)) * jnp.nanmax(jnp.abs(sums), axis=0)
    return signals * (jnp.nanstd(signals, axis=0) > rounding).astype(float)[None, :]


@compiled()
def minor_regions(strength: Any, nodes: Any) -> Array:
    """Those that a run may lack."""
    return (strength < _MINOR_SHARE * strength.sum()).at[nodes].set(False)


def causal_network(signals: Any, mask: Any, valid: Any, discovery: Any) -> CausalNetwork:
    """Find the graph in the first of `signals[reference, time, node]`, and refit it to all."""
    if not isinstance(graph := discovery(signals[0]), CausalGraph):
        raise TypeError(f"A method of discovery must return a CausalGraph, not {type(graph)}")
    return _causal_network(mask, valid, graph, refitted(graph, signals))


def refitted(graph: CausalGraph, signals: Any) -> CausalEffects:
    """The graph's effects in each of `signals[run, time, node]`."""
    return in_chunks(jax.vmap(partial(_effects, graph)), RUNS_AT_ONCE, signals)


@compiled()
def _effects(graph: CausalGraph, signals: Array) -> CausalEffects:
    """With the graph traced, references, members and variations all share one compilation."""
    return causal_effects(signals, graph)


@compiled()
def _causal_network(
    mask: Array, valid: Array, graph: CausalGraph, effects: CausalEffects
) -> CausalNetwork:
    # With no node of known, positive ACE, the map to compare with is empty.
    empty, unoriented = ~jnp.any(effects.ace[0] > 0), effects.unoriented.any()
    status = first_failure(
        *_failure(effects.status),
        status_if(empty & unoriented, Status.UNORIENTED),
        status_if(empty, Status.NO_LINKS),
    )
    return CausalNetwork(status, mask, valid, graph, nan_unless_ok(status, effects.ace))


def _failure(status: Array) -> Array:
    """The status, if it is one that spoils all numbers."""
    return jnp.where(status == Status.UNORIENTED.value, Status.OK.value, status)


def signal_distances(network: ReferenceNetwork, signals: Any, coverage: Any) -> MemberDistances:
    """`member_distances`, from the signals [time, region] and each region's covered share."""
    status, each, of_nodes = _transport(network, signals, coverage)
    return _together(status, each, *causal_distances(network.causal, of_nodes))


@compiled()
def _transport(network: ReferenceNetwork, signals: Array, coverage: Array) -> tuple:
    lacking = coverage < network.min_coverage
    strength = jnp.where(lacking, 0, network.strength)
    constant = (strength > 0) & ~jnp.any(jnp.abs(signals) > 0, axis=0)
    essential = ~minor_regions(network.strength, network.nodes)
    status = first_failure(
        _failure(network.status),
        status_if(jnp.any(lacking & essential), Status.LOW_COVERAGE),
        status_if(constant.any(), Status.ILL_CONDITIONED),
    )
    each = jax.vmap(partial(wwd, signals, strength=strength))(network.signals)
    return status, each, signals[:, network.nodes]


def causal_distances(network: CausalNetwork, signals: Any) -> tuple[CausalEffects, Array]:
    """The graph refitted to the nodes' signals, and D_ACE to each reference."""
    effects = _effects(network.graph, signals)
    return effects, _ace_distances(network, effects.ace)


@compiled()
def _ace_distances(network: CausalNetwork, ace: Array) -> Array:
    known = jnp.isfinite(network.ace[0])
    distance = partial(d_ace, mask=network.mask & known[:, None], valid=network.valid)
    ace, theirs = jnp.where(known, ace, 0), jnp.where(known[None, :], network.ace, 0)
    return nan_unless_ok(network.status, jax.vmap(partial(distance, ace))(theirs))


@compiled()
def _together(status: Array, wwds: Array, effects: CausalEffects, d_aces: Array) -> MemberDistances:
    status = first_failure(status, _failure(effects.status))
    wwds, d_aces = nan_unless_ok(status, wwds), nan_unless_ok(status, d_aces)
    status = first_failure(status, status_if(jnp.isnan(d_aces).any(), Status.UNORIENTED))
    return MemberDistances(status, wwds.mean(), d_aces.mean(), wwds, d_aces, effects)
