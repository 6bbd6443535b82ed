"""Linear causal effects along a given graph (Runge et al. 2015)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Real, Shaped

from netcs_jax.core.arrays import ArrayLike, is_traced, round_up, shaped
from netcs_jax.core.causal.pcmci import CausalGraph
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
    """Effects over all paths: Ψ(0) = I, Ψ(τ) = Σ_s Φ(s) Ψ(τ − s)."""
    ace: Float[Array, "*batch series"]
    """Average causal effect: the mean over other targets of max_τ |Ψ|."""
    acs: Float[Array, "*batch series"]
    """Average causal susceptibility: the mean over other sources of max_τ |Ψ|."""
    amce: Float[Array, "*batch series"]
    """Average mediated effect: the mean over pairs of others of max_τ |Ψ − Ψ without the node|."""


@checked
def causal_effects(
    series: Real[ArrayLike, "time series"],
    links: Bool[ArrayLike, "series series lag"] | CausalGraph,
    *,
    keep: Bool[ArrayLike, " time"] | None = None,
    segment: Shaped[ArrayLike, " time"] | None = None,
) -> CausalEffects:
    """Fit the lagged `links[source, target, lag]` to `series` and sum their paths.

    Lag-0 links are ignored. Pass the result of `pcmci` itself, not its `.links`, to carry a failure
    on. `keep`, `segment` and NaN act as in `pcmci`, over a window of tau_max steps.
    Differentiable in `series`.
    """
    values = shaped("series", series, time=None, series=None)
    steps, n_series = values.shape
    status = links.status if isinstance(links, CausalGraph) else jnp.zeros((), jnp.int32)
    given = links.links if isinstance(links, CausalGraph) else links
    graph = shaped("links", given, bool, source=n_series, target=n_series, lag=None)
    tau_max = graph.shape[2] - 1
    if tau_max < 1:
        raise ValueError("links must reach at least lag 1")
    if steps < tau_max + 3:
        raise ValueError(f"Too few samples: {steps} time steps for lags up to {tau_max}")
    capacity = n_series * tau_max
    if not is_traced(given):
        most = int(np.asarray(given)[:, :, 1:].sum(axis=(0, 2)).max())
        capacity = min(capacity, round_up(most, 8))
    return _fit(values, graph, status, keep, segment, capacity)


@compiled("capacity")
def _fit(
    series: Array,
    links: Array,
    status: Array,
    keep: ArrayLike | None,
    segment: ArrayLike | None,
    capacity: int,
) -> CausalEffects:
    n_series, _, n_lags = links.shape
    counted = counted_steps(series, n_lags - 1, keep, segment)
    correlation, samples = lagged_correlation(series, counted, n_lags - 1)
    is_parent = links.at[:, :, 0].set(False).transpose(1, 2, 0).reshape(n_series, -1)
    nodes = jnp.arange(n_series)

    def fit_target(target: Array) -> tuple[Array, Array]:
        (columns,) = jnp.nonzero(is_parent[target], size=capacity)
        fit = regress(correlation, target, columns, is_parent[target].sum())
        return jnp.zeros_like(correlation[0]).at[columns].add(fit.coefficients), fit.sound

    by_target, sound = jax.lax.map(fit_target, nodes, batch_size=batch_size(n_series, capacity**2))
    phi = by_target.reshape(n_series, n_lags, n_series).transpose(2, 0, 1)
    psi = _total_effects(phi)
    distinct = nodes[:, None] != nodes[None, :]
    peak = jnp.where(distinct, jnp.abs(psi).max(axis=2), 0)

    def mediated(node: Array) -> Array:
        other = nodes != node
        without = _total_effects(jnp.where(other[None, :, None], phi, 0))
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
    effects = {
        "coefficients": phi,
        "total": psi,
        "ace": peak.sum(axis=1) / others,
        "acs": peak.sum(axis=0) / others,
        "amce": through / (others * max(n_series - 2, 1)),
    }
    return CausalEffects(
        status=status, **{name: nan_unless_ok(status, x + tie) for name, x in effects.items()}
    )


def _total_effects(phi: Array) -> Array:
    def step(recent: Array, _: None) -> tuple[Array, Array]:
        psi = jnp.einsum("iks,kjs->ij", recent, phi[:, :, 1:])
        return jnp.concatenate([psi[:, :, None], recent[:, :, :-1]], axis=2), psi

    identity = jnp.eye(len(phi), dtype=phi.dtype)
    start = jnp.zeros_like(phi[:, :, 1:]).at[:, :, 0].set(identity)
    _, later = jax.lax.scan(step, start, length=phi.shape[2] - 1)
    return jnp.concatenate([identity[None], later]).transpose(1, 2, 0)
