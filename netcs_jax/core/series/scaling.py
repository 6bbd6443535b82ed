"""Series scaled so that their dot products are correlations."""

import jax.numpy as jnp
from jaxtyping import Array

from netcs_jax.core.arrays import inverse_root


def unit_columns(values: Array, rows: Array) -> tuple[Array, Array]:
    """Columns with zero mean and unit length over `rows`, and their lengths before scaling.

    Other rows become zero. So does a column that is incomplete or constant there; its length is 0.
    """
    rows = rows[:, None]
    finite = jnp.isfinite(values)
    complete = jnp.all(finite | ~rows, axis=0, keepdims=True)
    values = jnp.where(rows & finite, values, 0)
    count = jnp.maximum(rows.sum(dtype=values.dtype), 1)
    mean = values.sum(axis=0, keepdims=True) / count
    centred = jnp.where(rows, values - mean, 0)
    squares = jnp.sum(centred**2, axis=0, keepdims=True)
    # A constant column keeps the rounding error of its mean, which must not pass for variance.
    varies = squares > count * (64 * jnp.finfo(values.dtype).eps * mean) ** 2
    scale = inverse_root(squares, complete & varies)
    return centred * scale, (squares * scale)[0]
