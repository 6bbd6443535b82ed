"""Loops that skip padding and stay cheap under `vmap` and `grad`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap
from jaxtyping import Array

from netcs_jax.core.arrays import is_traced


def batch_size(length: int, item_elements: int, budget: int = 2**17) -> int:
    """The largest divisor of `length` whose batch stays within `budget` array elements.

    A divisor leaves `lax.map` no remainder to compile, and the budget keeps a batch in cache.
    """
    most = max(1, min(length, budget // item_elements))
    return next(size for size in range(most, 0, -1) if length % size == 0)


def map_rows(function: Callable[[Array], Any], rows: Array, row_elements: int) -> Any:
    """`vmap(function)(rows)` in batches, so that its intermediates never span a whole field."""
    n_batches = max(1, -(-len(rows) * row_elements // 2**17))
    size = -(-len(rows) // n_batches)
    padding = ((0, -len(rows) % size), *[(0, 0)] * (rows.ndim - 1))
    results = jax.lax.map(function, jnp.pad(rows, padding), batch_size=size)
    return jax.tree.map(lambda result: result[: len(rows)], results)


@custom_vmap
def ensemble_max(count: Array) -> Array:
    """The largest count, over `vmap`'s members too.

    As a loop's bound it keeps one plain loop for all members. With a bound each, JAX would pass
    over the whole state again at every step, to freeze the members that have finished.
    """
    return count.max()


@ensemble_max.def_vmap
def _(_size: int, _batched: Any, count: Array) -> tuple[Array, bool]:
    return ensemble_max(count), False


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def padded_loop(step: Callable[..., Any], limit: int, count: Array, state: Any, fixed: Any) -> Any:
    """Run `state = step(k, state, fixed)` for k below `count`, which is at most `limit`.

    Steps past `count` must change nothing: reverse mode needs a loop of known length, so
    derivatives run all the way to `limit`. `step` must not close over arrays.
    """
    return jax.lax.fori_loop(0, ensemble_max(count), partial(_call, step, fixed), state)


def _call(step: Callable[..., Any], fixed: Any, k: Array, state: Any) -> Any:
    return step(k, state, fixed)


@padded_loop.defjvp
def _(step: Callable[..., Any], limit: int, primals: tuple, tangents: tuple) -> Any:
    def run(state: Any, fixed: Any) -> Any:
        return jax.lax.fori_loop(0, limit, partial(_call, step, fixed), state)

    return jax.jvp(run, primals[1:], tangents[1:])


def in_small_batches(
    function: Callable[..., Any], member_elements: int | None = None
) -> Callable[..., Any]:
    """`function` of arrays, such that `vmap` takes only as many members at once as fit in cache.

    That bounds the memory of a large ensemble, and on a CPU it is faster too. Without
    `member_elements` members take turns, which keeps LAPACK calls unbatched.
    """
    batched = custom_vmap(function)

    @batched.def_vmap
    def _(size: int, is_batched: Any, *args: Any) -> tuple[Any, Any]:
        def member(index: Array) -> Any:
            return function(
                *jax.tree.map(lambda x, b: x[index] if b else x, args, tuple(is_batched))
            )

        budget = 2**18 if jax.default_backend() == "cpu" else 2**26
        batch = member_elements and batch_size(size, member_elements, budget)
        result = jax.lax.map(member, jnp.arange(size), batch_size=batch)
        return result, jax.tree.map(lambda _: True, result)

    # custom_vmap has no reverse mode, so derivatives take the plain function.
    differentiable = jax.custom_jvp(lambda *args: batched(*args))
    differentiable.defjvp(partial(jax.jvp, function))
    return differentiable


def in_chunks(function: Callable[..., Any], size: int, *rows: Any, pad: bool = True) -> Any:
    """`function` of arrays' rows, `size` of them at a time unless they are traced.

    That bounds its memory, and with zeros as padding it compiles once for any number of rows.
    """
    if any(map(is_traced, rows)) or not (length := len(rows[0])):
        return function(*rows)

    def chunk(start: int) -> Any:
        parts = [np.asarray(each)[start : start + size] for each in rows]
        more = (size - len(parts[0])) * pad
        return function(*(np.pad(x, [(0, more)] + [(0, 0)] * (x.ndim - 1)) for x in parts))

    def joined(*parts: Any) -> Any:
        return (jnp if is_traced(parts[0]) else np).concatenate(parts)[:length]

    return jax.tree.map(joined, *map(chunk, range(0, length, size)))
