"""Dense factorisations that are safe under `vmap` and `grad`.

jaxlib 0.10 deadlocks when as many batched LAPACK calls run at once as there are cores, and LAPACK's
threads compete with XLA's. So Cholesky is made of matrix products, and eigenproblems take turns.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array

from netcs_jax.core.arrays import divide, inverse_root
from netcs_jax.core.linalg.cholesky import least_pivot, whiten

_LARGEST_BLOCK = 96


def inverse_factor(matrix: Array, leading: bool = False) -> Array:
    """L⁻¹, where LLᵀ is the matrix; NaN if that is too near singular for the dtype.

    With `leading`, the rows before the first bad pivot are kept.
    """
    # The elimination loses digits on pivots above 1, so it gets a unit diagonal in any units.
    scale = inverse_root(jnp.diagonal(matrix), jnp.diagonal(matrix) > 0)
    matrix = matrix * scale[:, None] * scale[None, :]
    size = len(matrix)
    count = -(-size // _LARGEST_BLOCK)
    width = -(-size // count)
    block_of = jnp.arange(count * width)[None, :] // width

    def eliminate(k: Array, work: Array) -> Array:
        # As in `whiten`, L⁻¹ builds up in the columns that are done.
        rows = jax.lax.dynamic_slice_in_dim(work, k * width, width)
        pivot = whiten(jax.lax.dynamic_slice_in_dim(rows, k * width, width, 1), jnp.array(width))[0]
        pivot = jnp.where(jnp.isfinite(pivot), pivot, 0)
        rows = jax.lax.dynamic_update_slice_in_dim(pivot @ rows, pivot, k * width, 1)
        work = jnp.where(block_of == k, jnp.where(k < block_of.T, 0, work), work)
        work -= jnp.where(block_of > k, rows, 0).T @ rows
        done = jnp.where(block_of > k, 0, rows)
        return jax.lax.dynamic_update_slice_in_dim(work, done, k * width, 0)

    if count == 1:
        inverse = whiten(matrix, jnp.array(size))[0]
    else:
        padded = jnp.eye(count * width, dtype=matrix.dtype).at[:size, :size].set(matrix)
        inverse = jax.lax.fori_loop(0, count, eliminate, padded)[:size, :size]
    pivots = jnp.diagonal(inverse) ** 2
    bad = ~((pivots > 0) & (pivots < 1 / least_pivot(matrix.dtype)))
    inverse *= scale[None, :]
    return jnp.where((jnp.cumsum(bad) > 0)[:, None] if leading else bad.any(), jnp.nan, inverse)


def with_penalty(gram: Array, penalty: Array) -> Array:
    """The ridge system. A column of zeros gets a unit pivot, and so a coefficient of zero."""
    return gram + jnp.diag(jnp.where(jnp.diagonal(gram) > 0, penalty, 1))


def solve_positive(matrix: Array, right: Array) -> Array:
    """Solve a positive definite system; NaN if it is too near singular."""
    inverse = inverse_factor(jax.lax.stop_gradient(matrix))
    return jax.lax.custom_linear_solve(
        lambda x: matrix @ x, right, lambda _, b: inverse.T @ (inverse @ b), symmetric=True
    )


def solve_guarded(gram: Array, right: Array) -> Array:
    """`solve_positive` with the least ridge that the dtype bears, for columns that may be alike."""
    guard = 4 * least_pivot(gram.dtype) * jnp.diagonal(gram)
    return solve_positive(with_penalty(gram, guard), right)


@jax.custom_jvp
def _spectrum(matrix: Array) -> tuple[Array, Array]:
    values, vectors = sequential_vmap(lambda square: tuple(jnp.linalg.eigh(square)))(matrix)
    return values[::-1], vectors[:, ::-1]


@_spectrum.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    values, vectors = _spectrum(*primals)
    change = vectors.T @ tangents[0] @ vectors
    turn = change * divide(jnp.ones_like(change), values[None, :] - values[:, None])
    return (values, vectors), (jnp.diagonal(change), vectors @ turn)


def leading_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues of a symmetric matrix, falling, and their vectors as columns.

    Ties, as among the zeros past the rank, leave derivatives finite.
    """
    values, vectors = _spectrum(matrix)
    return values[:count], vectors[:, :count]
