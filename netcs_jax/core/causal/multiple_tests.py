"""Control of the false discovery rate."""

import jax
import jax.numpy as jnp
from jaxtyping import Array


def benjamini_hochberg(p: Array, tested: Array) -> Array:
    """The least false discovery rate at which each tested p-value passes; others are unchanged."""
    values = jnp.where(tested, p, jnp.inf).ravel()
    order = jnp.argsort(values)
    scaled = (
        jnp.minimum(values[order], 1)
        * tested.sum(dtype=p.dtype)
        / jnp.arange(1, p.size + 1, dtype=p.dtype)
    )
    scaled = jnp.where(jnp.isinf(values[order]), 1, jnp.minimum(scaled, 1))
    adjusted = jnp.zeros_like(values).at[order].set(jax.lax.cummin(scaled, reverse=True))
    return jnp.where(tested, adjusted.reshape(p.shape), p)
