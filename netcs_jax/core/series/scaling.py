"""Series scaled so that their dot products are correlations."""

import jax.numpy as jnp
from jaxtyping import Array

from netcs_jax.core.arrays import inverse_root


def unit_series(values: Array) -> tuple[Array, Array]:
    """One series with zero mean and unit length, and its length before scaling.

    A series that is incomplete or constant becomes zero, and its length is 0.
    """
    finite = jnp.isfinite(values)
    values = jnp.where(finite, values, 0)
    mean = values.mean()
    squares = jnp.sum((values - mean) ** 2)
    # A constant keeps the rounding error of its mean, which must not pass for variance.
    varies = squares > len(values) * (64 * jnp.finfo(values.dtype).eps * mean) ** 2
    scale = inverse_root(squares, finite.all() & varies)
    return (values - mean) * scale, squares * scale
