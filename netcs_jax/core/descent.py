"""Gradient descent on a few positive settings."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

_LEARNING_RATE = 0.4


def descend(
    error: Callable[[Any], Array], start: Any, reaches: tuple[float, ...], n_iterations: int
) -> Any:
    """Adam on the logarithms of `start`'s arrays, each kept within its reach of where it starts."""
    import optax

    ranges = jax.tree.unflatten(jax.tree.structure(start), reaches)
    optimiser = optax.adam(
        optax.cosine_decay_schedule(_LEARNING_RATE, max(n_iterations, 1), 0.1), 0.7, 0.9
    )

    def moved(shifts: Any) -> Any:
        return jax.tree.map(lambda value, shift: value * jnp.exp(shift), start, shifts)

    def improve(_: Array, state: tuple) -> tuple:
        shifts, memory = state
        slope = jax.grad(lambda shifts: error(moved(shifts)))(shifts)
        # Optax mixes its step count with floats.
        with jax.numpy_dtype_promotion("standard"):
            change, memory = optimiser.update(jax.tree.map(jnp.nan_to_num, slope), memory)
        shifts = jax.tree.map(
            lambda x, dx, most: jnp.clip(x + dx, -most, most), shifts, change, ranges
        )
        return shifts, memory

    still = jax.tree.map(jnp.zeros_like, start)
    return moved(jax.lax.fori_loop(0, n_iterations, improve, (still, optimiser.init(still)))[0])
