"""Distances between the distributions of signals."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from netcs_jax.core.arrays import ArrayLike, divide, unitless
from netcs_jax.core.checks import compiled


@compiled()
def wasserstein(a: Real[ArrayLike, " n"], b: Real[ArrayLike, " m"]) -> Float[Array, ""]:
    """W₁ = ∫ |F_a⁻¹(u) − F_b⁻¹(u)| du between two samples, in their units.

    The lengths may differ. NaN is left out, and an empty sample gives NaN.
    """
    samples = a, b
    length = max(1, *map(len, samples))
    first, second = (order_statistics(sample, length) for sample in samples)
    return between_sorted(*first, *second)


def between_sorted(first: Array, n: Array, second: Array, m: Array) -> Array:
    """W₁ from the order statistics of two samples."""
    longer, shorter = jnp.where(n >= m, first, second), jnp.where(n >= m, second, first)
    n, m = jnp.maximum(n, m), jnp.minimum(n, m)

    # Each step of the longer sample's quantile function overlaps at most two of the shorter's.
    rank = jnp.arange(len(first), dtype=first.dtype)
    start = rank * divide(m, n)
    below = jnp.floor(start)
    share = jnp.minimum((below + 1 - start) * divide(n, m), 1)

    def gap(step: Array) -> Array:
        return jnp.abs(longer - shorter[jnp.clip(step, 0, m - 1).astype(int)])

    cost = jnp.where(rank < n, share * gap(below) + (1 - share) * gap(below + 1), 0)
    return jnp.where(m > 0, divide(cost.sum(), n), jnp.nan)


def order_statistics(sample: Array, length: int) -> tuple[Array, Array]:
    """The values present, sorted and padded with zeros to `length`, and their number."""
    present = jnp.isfinite(sample)
    last = jnp.where(present, sample, jnp.inf)
    ordered = jnp.sort(
        jnp.pad(last, (0, length - len(sample)), constant_values=jnp.inf), stable=False
    )
    return jnp.where(jnp.isfinite(ordered), ordered, 0), present.sum(dtype=sample.dtype)


@compiled()
def wwd(
    signals: Real[ArrayLike, "time region"],
    reference: Real[ArrayLike, "reference_time region"],
    strength: Real[ArrayLike, " region"],
) -> Float[Array, ""]:
    """Weighted Wasserstein distance Σ pᵢ W₁(signalᵢ, referenceᵢ), p = strength / Σ strength.

    Ricard et al. (2024), equation 3, in the signals' units. Regions of zero strength, such as
    padding, do not count. NaN if no region has strength or one that has is wholly missing.
    """
    distance = jax.vmap(wasserstein, in_axes=1)(signals, reference)
    strength = unitless(strength)
    mean = divide(strength @ jnp.where(strength == 0, 0, distance), strength.sum())
    return jnp.where((strength.sum() > 0) & jnp.all(strength >= 0), mean, jnp.nan)
