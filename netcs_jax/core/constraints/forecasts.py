"""A weighted ensemble as a forecast: its CRPS, and whether its range holds the truth."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from netcs_jax.core.arrays import ArrayLike, Scalar, divide
from netcs_jax.core.checks import compiled

TAIL = 0.1
"""Coverage is that of the range between this quantile and one less it."""


@compiled()
def crps(
    values: Real[ArrayLike, " model"], weights: Real[ArrayLike, " model"], truth: Scalar
) -> Float[Array, ""]:
    """Σ wᵢ|xᵢ − y| − ½ ΣΣ wᵢwⱼ|xᵢ − xⱼ|, in the values' units, with the weights scaled to sum to 1.

    NaN values are left out. A NaN or negative weight, or no value left, gives NaN.
    """
    known = jnp.isfinite(values)
    errors = jnp.where(known, values, 0) - truth
    used = jnp.where(known, weights, 0)
    score = crps_from_gaps(used, jnp.abs(errors), jnp.abs(errors[:, None] - errors[None, :]))
    return jnp.where(jnp.all(weights >= 0) & (used.sum() > 0), score, jnp.nan)


def crps_from_gaps(weights: Array, to_truth: Array, between: Array) -> Array:
    """The CRPS of `weights[..., model]`, from the models' gaps to the truth and to each other."""
    weights = divide(weights, weights.sum(axis=-1, keepdims=True))
    return jnp.sum(weights * (to_truth - weights @ between / 2), axis=-1)


def range_tests(values: Array, included: Array, truth: Array) -> Array:
    """[side, model]: the truth is strictly inside the weighted range if both products are positive.

    By the midpoint rule the truth's rank is linear in the weights, so one pair of vectors tests any
    number of weights without finding a quantile.
    """

    def above_tail(values: Array, truth: Array) -> Array:
        below, rest = included & (values < truth), included & (values >= truth)
        low, high = (
            jnp.max(values, where=below, initial=-jnp.inf),
            jnp.min(values, where=rest, initial=jnp.inf),
        )
        lower, upper = ((included & (values == x)).astype(float) for x in (low, high))
        between = below.any() & rest.any()
        way = jnp.where(between, (truth - low) / (high - low), 0)
        rank = (
            below.astype(float)
            + (way * divide(upper, upper.sum()) - (1 - way) * divide(lower, lower.sum())) / 2
        )
        # The margin keeps a truth that lies on the quantile outside, whatever the rounding.
        tail = TAIL + 16 * jnp.finfo(values.dtype).eps
        return jnp.where(between, rank - tail, -1) * included.astype(float)

    return jax.vmap(above_tail)(jnp.stack([values, -values]), jnp.stack([truth, -truth]))
