"""Linear causal effects along a given graph (Runge et al. 2015)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Real, Shaped

from netcs_jax.core.arrays import ArrayLike, is_traced, round_up
from netcs_jax.core.causal.discovery import CausalGraph, OrientedGraph
from netcs_jax.core.checks import checked, compiled
from netcs_jax.core.linalg.cholesky import regress
from netcs_jax.core.loops import batch_size
from netcs_jax.core.series.lagged import counted_steps, lagged_correlation
from netcs_jax.core.status import Result, Status, first_failure, nan_unless_ok, status_if


class CausalEffects(Result):
    """Effects in standard deviations of the target per standard deviation of the source."""

    coefficients: Float[Array, "*batch series series lag"]
    """Path coefficients Φ[source, target, lag]."""
    total: Float[Array, "*batch series series lag"]
    """Effects over all paths: Ψ(0) = (I − Φ(0))⁻¹, Ψ(τ) = Σ_{s≥1} Ψ(τ − s) Φ(s) Ψ(0)."""
    ace: Float[Array, "*batch series"]
    """Average causal effect: the mean over other targets of max_τ |Ψ|."""
    acs: Float[Array, "*batch series"]
    """Average causal susceptibility: the mean over other sources of max_τ |Ψ|."""
    amce: Float[Array, "*batch series"]
    """Average mediated effect: the mean over pairs of others of max_τ |Ψ − Ψ without the node|."""
    unoriented: Bool[Array, "*batch series series"]
    """The lag-0 links that have no direction or lie on a cycle, and give `Status.UNORIENTED`."""


@checked
def causal_effects(
    series: Real[ArrayLike, "time series"],
    links: Bool[ArrayLike, "series series lag"] | CausalGraph,
    *,
    keep: Bool[ArrayLike, " time"] | None = None,
    segment: Shaped[ArrayLike, " time"] | None = None,
) -> CausalEffects:
    """Fit `links[source, target, lag]` to `series` and sum their paths.

    Lag-0 links count where they have a direction: those that `pcmci_plus` orients, and those that
    an array sets one way only. `pcmci` orients none, and its lagged links alone are fitted. Where
    `pcmci_plus` leaves a link unoriented, the parents of both ends are unknown, and so every effect
    along a link into either is NaN.

    Pass a graph itself, not its `.links`, to carry its directions and its failure on. `keep`,
    `segment` and NaN act as in `pcmci`, over a window of tau_max steps. Differentiable in `series`.
    """
    given = links.links if isinstance(links, CausalGraph) else links
    steps, n_series = series.shape
    if given.ndim != 3 or given.shape[:2] != (n_series, n_series) or given.shape[2] < 2:
        raise ValueError(f"links must join {n_series} series and reach lag 1, not {given.shape}")
    if steps < given.shape[2] + 2:
        raise ValueError(f"Too few samples: {steps} time steps for {given.shape[2] - 1} lags")
    known = not is_traced(given)
    given, directed, unoriented = np.asarray(given) if known else given, None, None
    if isinstance(links, OrientedGraph):
        directed, unoriented = links.oriented, given[:, :, 0] & ~links.oriented & ~links.oriented.T
    elif not isinstance(links, CausalGraph):
        one_way = given[:, :, 0] & ~given[:, :, 0].T
        directed = None if known and not one_way.any() else one_way
    candidates = given[:, :, directed is None :]
    capacity = candidates[:, 0].size
    if known:
        capacity = min(capacity, round_up(int(candidates.sum(axis=(0, 2)).max()), 8))
    status = links.status if isinstance(links, CausalGraph) else np.zeros((), np.int32)
    values = jnp.asarray(series, float)
    return _fit(values, given, directed, unoriented, status, keep, segment, capacity)


@compiled("capacity")
def _fit(
    series: Array,
    links: Any,
    directed: Any,
    unoriented: Any,
    status: Any,
    keep: ArrayLike | None,
    segment: ArrayLike | None,
    capacity: int,
) -> CausalEffects:
    n_series, _, n_lags = links.shape
    counted = counted_steps(series, n_lags - 1, keep, segment)
    correlation, samples = lagged_correlation(series, counted, n_lags - 1)
    links, unsure = links.at[:, :, 0].set(False), jnp.zeros((n_series, n_series), bool)
    if directed is not None:
        cyclic = directed & _instant_paths(directed, unsure)[0].T
        unsure = cyclic | cyclic.T | (False if unoriented is None else unoriented)
        links = links.at[:, :, 0].set(directed & ~cyclic)
    is_parent = links.transpose(1, 2, 0).reshape(n_series, -1)
    nodes = jnp.arange(n_series)

    def fit_target(target: Array) -> tuple[Array, Array]:
        (columns,) = jnp.nonzero(is_parent[target], size=capacity)
        fit = regress(correlation, target, columns, is_parent[target].sum())
        return jnp.zeros_like(correlation[0]).at[columns].add(fit.coefficients), fit.sound

    by_target, sound = jax.lax.map(fit_target, nodes, batch_size=batch_size(n_series, capacity**2))
    phi = by_target.reshape(n_series, n_lags, n_series).transpose(2, 0, 1)

    def total(phi: Array) -> Array:
        return _total_effects(phi, None if directed is None else _instant_effects(phi[:, :, 0]))

    psi = total(phi)
    distinct = nodes[:, None] != nodes[None, :]
    peak = jnp.where(distinct, jnp.abs(psi).max(axis=2), 0)

    def mediated(node: Array) -> Array:
        other = nodes != node
        without = total(jnp.where(other[None, :, None], phi, 0))
        pairs = distinct & other[:, None] & other[None, :]
        return jnp.where(pairs, jnp.abs(psi - without).max(axis=2), 0).sum()

    through = jax.lax.map(mediated, nodes, batch_size=batch_size(n_series, phi.size))
    most_parents = is_parent.sum(axis=1).max().astype(samples.dtype)
    varies = jnp.all(jnp.diagonal(correlation) > 0)
    status = first_failure(
        status,
        status_if(samples < most_parents + 2, Status.TOO_FEW_SAMPLES),
        status_if(~(sound.all() & varies), Status.ILL_CONDITIONED),
    )
    others = max(n_series - 1, 1)
    # A failed graph has no links, and so no other way for its NaN to reach the gradient.
    tie = 0 * jnp.trace(correlation)
    effects = (
        phi,
        psi,
        peak.sum(axis=1) / others,
        peak.sum(axis=0) / others,
        through / (others * max(n_series - 2, 1)),
    )
    if directed is not None:
        unknown = _unknown_effects(links, unsure)
        effects = (jnp.where(u, jnp.nan, x) for u, x in zip(unknown, effects, strict=True))
    numbers = [nan_unless_ok(status, x + tie) for x in effects]
    return CausalEffects(
        first_failure(status, status_if(unsure.any(), Status.UNORIENTED)),
        *numbers,
        unoriented=unsure,
    )


def _instant_effects(phi: Array) -> Array:
    """(I − Φ)⁻¹ = (I + Φ)(I + Φ²)(I + Φ⁴)…, which ends since the links form no cycle."""
    psi = jnp.eye(len(phi), dtype=phi.dtype)
    for _ in range((len(phi) - 1).bit_length()):
        psi, phi = psi + psi @ phi, phi @ phi
    return psi


def _total_effects(phi: Array, instant: Array | None) -> Array:
    def step(recent: Array, _: None) -> tuple[Array, Array]:
        psi = jnp.einsum("iks,kjs->ij", recent, phi[:, :, 1:])
        psi = psi if instant is None else psi @ instant
        return jnp.concatenate([psi[:, :, None], recent[:, :, :-1]], axis=2), psi

    first = jnp.eye(len(phi), dtype=phi.dtype) if instant is None else instant
    start = jnp.zeros_like(phi[:, :, 1:]).at[:, :, 0].set(first)
    _, later = jax.lax.scan(step, start, length=phi.shape[2] - 1)
    return jnp.concatenate([first[None], later]).transpose(1, 2, 0)


def _instant_paths(links: Array, marked: Array) -> tuple[Array, Array]:
    """[source, target]: whether any path joins them, and whether one takes a marked link."""
    itself = jnp.eye(len(links), dtype=bool)

    def extend(_: Array, paths: tuple[Array, Array]) -> tuple[Array, Array]:
        return itself | paths[0] @ links, (paths[1] @ links | paths[0] @ marked) & ~itself

    return jax.lax.fori_loop(0, len(links), extend, (itself, jnp.zeros_like(itself)))


def _unknown_effects(links: Array, unoriented: Array) -> tuple[Array, ...]:
    """For each field of `CausalEffects`, where a path enters an end of an unoriented link."""
    links = links.at[:, :, 0].max(unoriented)
    marked = links & unoriented.any(axis=0)[None, :, None]
    instant = _instant_paths(links[:, :, 0], marked[:, :, 0])
    # The derivative of the number of paths along the marked links counts those that take one.
    counts = jax.jvp(
        _total_effects,
        (links.astype(float), instant[0].astype(float)),
        (marked.astype(float), instant[1].astype(float)),
    )
    joined, unknown = ((x != 0).any(axis=2) & ~jnp.eye(len(links), dtype=bool) for x in counts)
    mediated = (unknown.any(0) & joined.any(1)) | (joined.any(0) & unknown.any(1))
    return marked, counts[1] != 0, unknown.any(axis=1), unknown.any(axis=0), mediated
