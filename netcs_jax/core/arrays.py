"""Array conventions shared by the whole core: dtype, checks of options, capacities."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Real

if TYPE_CHECKING:
    # Callers pass any kind of array, and `checks` hands the function a JAX array.
    ArrayLike: TypeAlias = Array | Any
else:
    from jaxtyping import ArrayLike

Scalar = Real[ArrayLike, ""]
"""A number that may be traced."""

Levels = Real[ArrayLike, "..."] | Sequence[float]
"""One such number, or several."""


def shaped(name: str, value: Any, dtype: Any = float, **axes: int | None) -> Array:
    """`value` in the canonical `dtype`, with exactly the named axes; None allows any length.

    For lengths that no annotation can give, such as those that a fitted model fixes.
    """
    array = jnp.asarray(value)
    if dtype is int and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be whole, not {array.dtype}")
    if array.ndim != len(axes) or any(
        length not in (None, found)
        for length, found in zip(axes.values(), array.shape, strict=True)
    ):
        wanted = ", ".join(axis if n is None else f"{axis}={n}" for axis, n in axes.items())
        raise ValueError(f"{name} must have shape ({wanted}), not {array.shape}")
    return jnp.asarray(array, dtype)


def is_traced(value: Any) -> bool:
    """Whether `value` is unknown until run time, as inside `jit` or `vmap`."""
    return isinstance(value, jax.core.Tracer)


def check_probability(name: str, value: Any) -> None:
    """Refuse a known value outside [0, 1]."""
    if any(map(is_traced, jax.tree.leaves(value))):
        return
    if not np.all((np.asarray(value) >= 0) & (np.asarray(value) <= 1)):
        raise ValueError(f"{name} must lie between 0 and 1, not {value}")


def check_count(name: str, value: Any, least: int) -> None:
    """Refuse a static option that is not a whole number of at least `least`."""
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a static integer of at least {least}, not {value!r}")


def round_up(size: int, step: int) -> int:
    """The least positive multiple of `step` that holds `size`, so that near sizes share code."""
    return max(1, -(-size // step)) * step


def divide(numerator: Array, denominator: Array) -> Array:
    """The quotient, or zero with a zero gradient where the denominator is zero."""
    zero = denominator == 0
    return jnp.where(zero, 0, numerator / jnp.where(zero, 1, denominator))


def inverse_root(squares: Array, usable: Array) -> Array:
    """1/√squares where `usable`, else zero with a zero gradient."""
    return jnp.where(usable, 1 / jnp.sqrt(jnp.where(usable, squares, 1)), 0)


def root(squares: Array) -> Array:
    """√squares, with a zero gradient at zero."""
    return squares * inverse_root(squares, squares > 0)


def unitless(values: Array) -> Array:
    """`values` over the largest, so that their powers stay in range whatever their units."""
    return divide(values, jax.lax.stop_gradient(jnp.abs(values).max(initial=0)))
