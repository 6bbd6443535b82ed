"""Weighted quantiles with the midpoint rule."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Real

from netcs_jax.core.arrays import check_probability, compiled, divide, shaped


class Ranking(NamedTuple):
    """Values in rising order, with those left out at the end. One serves many sets of weights."""

    order: Array
    values: Array
    included: Array
    tie_start: Array
    tie_stop: Array


def rank(values: Array, included: Array) -> Ranking:
    """Sort the `included` values and find the run of equal values that each belongs to."""
    keys = jnp.where(included, values, jnp.inf)
    order = jnp.argsort(keys)
    keys = keys[order]
    start, stop = (
        jnp.searchsorted(keys, keys, side=side).astype(int) for side in ("left", "right")
    )
    return Ranking(order, jnp.where(included, values, 0)[order], included.sum(), start, stop)


def ranked_quantile(ranking: Ranking, weights: Array, q: Array) -> Array:
    """Quantiles at the 1-D `q` of ranked values; `weights` are in the values' first order."""
    slots = jnp.arange(len(weights))
    included = slots < ranking.included
    cumulative = jnp.cumulative_sum(
        jnp.where(included, weights[ranking.order], 0), include_initial=True
    )
    before, after = cumulative[ranking.tie_start], cumulative[ranking.tie_stop]
    place, ties = slots - ranking.tie_start, ranking.tie_stop - ranking.tie_start
    share = (place.astype(float) + 0.5) / ties.astype(float)
    position = divide(before + share * (after - before), cumulative[-1])

    passed = jnp.sum(included[None, :] & (position[None, :] <= q[:, None]), axis=1)
    low, high = jnp.maximum(passed - 1, 0), jnp.minimum(passed, ranking.included - 1)
    fraction = jnp.clip(divide(q - position[low], position[high] - position[low]), 0, 1)
    return ranking.values[low] + fraction * (ranking.values[high] - ranking.values[low])


def weighted_quantile(
    values: Real[ArrayLike, " model"],
    weights: Real[ArrayLike, " model"],
    q: Real[ArrayLike, "..."] | float | Sequence[float],
) -> Float[Array, "..."]:
    """Quantiles at `q` in [0, 1]: sorted value k sits at (Σ_{j≤k} w_j − w_k/2) / Σw.

    Interpolates linearly and clamps at the ends. Values that are NaN or have weight exactly zero
    are left out, and tied values share their weight, so row order cannot matter. A NaN or negative
    weight, or no value left, gives NaN. Differentiable in all three arguments.
    """
    check_probability("q", q)
    numbers = shaped("values", values, model=None)
    return _quantile(numbers, shaped("weights", weights, model=len(numbers)), jnp.asarray(q, float))


@compiled()
def _quantile(values: Array, weights: Array, q: Array) -> Array:
    included = jnp.isfinite(values) & (weights > 0)
    result = ranked_quantile(rank(values, included), weights, q.ravel()).reshape(q.shape)
    sound = jnp.all(jnp.isfinite(weights) & (weights >= 0)) & included.any()
    return jnp.where(sound & (q >= 0) & (q <= 1), result, jnp.nan)
