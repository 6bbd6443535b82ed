"""How sure each link is, by a block bootstrap of PCMCI."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Real, Shaped

from netcs_jax.core.arrays import ArrayLike, Levels, Scalar, check_count, check_probability
from netcs_jax.core.causal.discovery import CausalGraph
from netcs_jax.core.causal.pcmci import discover
from netcs_jax.core.causal.problem import checked_problem, parent_capacity
from netcs_jax.core.checks import checked, compiled
from netcs_jax.core.status import Result, Status, nan_unless_ok


class LinkConfidence(Result):
    """The spread of PCMCI over resamples, indexed [source, target, lag]."""

    frequency: Float[Array, "*batch series series lag"]
    """The share of resamples with the link. Resampling adds noise, so an absent link's is above
    alpha: about 0.17 at alpha 0.05."""
    low: Float[Array, "*batch series series lag"]
    high: Float[Array, "*batch series series lag"]
    """The central interval of the MCI partial correlation."""


@checked
def bootstrap_links(
    series: Real[ArrayLike, "time series"],
    key: PRNGKeyArray,
    *,
    tau_max: int,
    resamples: int = 100,
    block_length: int | None = None,
    confidence: Scalar = 0.9,
    tau_min: int = 0,
    pc_alpha: Levels = 0.05,
    alpha: Scalar = 0.05,
    fdr: bool = False,
    keep: Bool[ArrayLike, " time"] | None = None,
    segment: Shaped[ArrayLike, " time"] | None = None,
    max_parents: int | None = None,
) -> LinkConfidence:
    """Run all of PCMCI on resamples of the target samples, drawn in circular blocks.

    A drawn sample brings its own past along, so no false lag arises where blocks meet.
    `block_length` counts samples; by default it is the cube root of the number of steps.
    Other arguments are as in `pcmci`. Static: those of `pcmci`, `resamples` and `block_length`.
    """
    problem, lags = checked_problem(series, tau_min, tau_max, pc_alpha, keep, segment)
    length = round(len(problem.series) ** (1 / 3)) if block_length is None else block_length
    check_count("block_length", length, 1)
    check_count("resamples", resamples, 2)
    check_probability("alpha", alpha)
    check_probability("confidence", confidence)
    counts = _multiplicities(problem.counted, key, resamples, length)
    capacity = parent_capacity(problem._replace(counted=counts), lags, max_parents)

    def one(counted: Array) -> CausalGraph:
        return discover(problem._replace(counted=counted), alpha, lags, capacity, fdr)

    if capacity is None:
        graphs = jax.tree.map(lambda *fields: jnp.stack(fields), *map(one, counts))
    else:
        graphs = jax.vmap(one)(counts)
    return _summarise(graphs, confidence)


@compiled("resamples", "length")
def _multiplicities(counted: Array, key: PRNGKeyArray, resamples: int, length: int) -> Array:
    """[resample, time]: how often each step is drawn."""
    steps, samples = len(counted), counted.sum(dtype=jnp.int32)
    (usable,) = jnp.nonzero(counted, size=steps)
    draws = jnp.arange(steps, dtype=jnp.int32)

    def draw(key: PRNGKeyArray) -> Array:
        starts = jax.random.randint(key, (-(-steps // length),), 0, samples, jnp.int32)
        picked = usable[(starts[draws // length] + draws % length) % jnp.maximum(samples, 1)]
        return jnp.zeros(steps).at[picked].add((draws < samples).astype(float))

    return jax.vmap(draw)(jax.random.split(key, resamples))


@compiled()
def _summarise(graphs: CausalGraph, confidence: Scalar) -> LinkConfidence:
    status = graphs.status[jnp.argmax(graphs.status != Status.OK.value)]
    low, high = jnp.quantile(
        graphs.val_matrix, jnp.stack([1 - confidence, 1 + confidence]) / 2, axis=0
    )
    return LinkConfidence(
        status=status,
        frequency=nan_unless_ok(status, graphs.links.astype(float).mean(axis=0)),
        low=nan_unless_ok(status, low),
        high=nan_unless_ok(status, high),
    )
