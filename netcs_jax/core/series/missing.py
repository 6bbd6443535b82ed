"""Statistics of series with gaps: missing steps, missing cells, and gaps of their own."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from netcs_jax.core.arrays import divide, inverse_root
from netcs_jax.core.loops import ensemble_max


def complete(field: Array) -> tuple[Array, Array]:
    """The steps of `field[time, cell]` that hold any value, and the cells complete over them."""
    present = jnp.isfinite(field)
    steps = present.any(axis=1)
    return steps, jnp.all(present | ~steps[:, None], axis=0)


def centred(values: Array, used: Array) -> Array:
    """`values` less their mean over time where `used`, and zero elsewhere."""
    values = jnp.where(used, values, 0)
    count = jnp.broadcast_to(used, values.shape).sum(axis=0, keepdims=True, dtype=values.dtype)
    mean = divide(values.sum(axis=0, keepdims=True), count)
    anomaly = jnp.where(used, values - mean, 0)
    # A constant keeps the rounding error of its mean, which must not pass for variance.
    rounding = count * (64 * jnp.finfo(values.dtype).eps * mean) ** 2
    return jnp.where(jnp.sum(anomaly**2, axis=0, keepdims=True) > rounding, anomaly, 0)


def inverse_spread(anomaly: Array, steps: Array) -> Array:
    """One over each column's standard deviation across `steps`; zero for a constant."""
    variance = jnp.sum(anomaly**2, axis=0) / jnp.maximum(steps.sum(dtype=anomaly.dtype), 1)
    return inverse_root(variance, variance > 0)


def unit_series(values: Array, steps: Array) -> tuple[Array, Array]:
    """One series with zero mean and unit length over its `steps`, and its length before scaling.

    The other steps take the mean, which changes no correlation. A series that is incomplete or
    constant becomes zero, and its length is 0.
    """
    anomaly = centred(values, steps & jnp.isfinite(values))
    squares = jnp.sum(anomaly**2)
    scale = inverse_root(squares, jnp.all(jnp.isfinite(values) | ~steps) & (squares > 0))
    return anomaly * scale, squares * scale


def shared_steps(present: Array) -> tuple[Array, Array]:
    """The steps at which any target is present, and whether all that have data share them."""
    steps, live = present.any(axis=1), present.any(axis=0)
    return steps, jnp.all((present == steps[:, None]) | ~live[None, :])


def by_gaps(
    fit: Callable[[Array, Array], Any], targets: Array, present: Array, summed: bool = False
) -> Any:
    """`fit(steps, targets)`, whose outputs end in the target axis, with each target's own steps.

    Targets that share their gaps share one call. `fit` gets zeros in the gaps, and a target
    without data borrows the others' steps. With `summed`, `fit` gives one sum over its targets.
    """
    values = jnp.where(present, targets, 0)
    steps, shared = shared_steps(present)

    def apart() -> Any:
        own = jnp.where(present.any(axis=0, keepdims=True), present, steps[:, None])
        each = jax.lax.map(lambda one: fit(one[0], one[1][:, None]), (own.T, values.T))
        if summed:
            return each.sum(axis=0)
        return jax.tree.map(lambda output: jnp.moveaxis(output[..., 0], 0, -1), each)

    if targets.shape[1] == 1:
        return fit(steps, values)
    # One answer for a whole ensemble keeps this a true branch under vmap.
    return jax.lax.cond(ensemble_max((~shared).astype(int)) > 0, apart, lambda: fit(steps, values))
