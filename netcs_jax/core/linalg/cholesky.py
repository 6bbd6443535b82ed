"""Least squares on a correlation matrix, with a padded set of predictors.

The factorisations here and in `mci` are plain loops and not LAPACK calls. jaxlib 0.10 deadlocks
when as many batched LAPACK calls run at once as there are cores, and a loop also skips the padding.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from netcs_jax.core.arrays import inverse_root
from netcs_jax.core.loops import ensemble_max


class Regression(NamedTuple):
    """One standardised column regressed on others. Padding holds zeros."""

    whitener: Array
    """Maps the predictors to orthonormal ones, in their order: the inverse Cholesky factor."""
    projection: Array
    """The target's correlation with each orthonormal predictor."""
    coefficients: Array
    unexplained: Array
    """Residual share of the target's variance."""
    sound: Array
    """False if the predictors are too near collinear."""


def least_pivot(dtype: jnp.dtype) -> float:
    """The smallest residual variance share that still leaves about three correct digits."""
    return max(1000 * float(jnp.finfo(dtype).eps), 1e-10)


@jax.custom_jvp
def _inverse_cholesky(matrix: Array, count: Array) -> Array:
    """L⁻¹ of the leading `count` rows and columns, by elimination in place; zero elsewhere."""
    slots = jnp.arange(len(matrix))
    rows, columns = slots[:, None], slots[None, :]

    def eliminate(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        # Carrying the pivot's row, which mirrors its column below, lets the update work in place.
        work, row = state
        multiple = jnp.where((slots > k) & (slots < count), row / row[k], 0)
        # Adding 1 to the pivot leaves −multiple in its column, where L⁻¹ builds up.
        work -= jnp.outer(multiple, row + (slots == k).astype(row.dtype))
        return work, work[k + 1]

    work, _ = jax.lax.fori_loop(0, ensemble_max(count) - 1, eliminate, (matrix, matrix[0]))
    unit = jnp.where(columns < rows, work, (columns == rows).astype(work.dtype))
    return unit * inverse_root(jnp.diagonal(work), slots < count)[:, None]


@_inverse_cholesky.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    inverse = _inverse_cholesky(*primals)
    change = inverse @ tangents[0] @ inverse.T
    return inverse, -(jnp.tril(change) - jnp.diag(jnp.diagonal(change)) / 2) @ inverse


def whiten(matrix: Array, count: Array) -> tuple[Array, Array]:
    """The inverse Cholesky factor of the leading `count` columns, and whether it is sound.

    Only for a diagonal of at most 1, as of correlations; `inverse_factor` takes any units.
    """
    whitener = _inverse_cholesky(matrix, count)
    return whitener, jnp.all(jnp.diagonal(whitener) ** 2 < 1 / least_pivot(matrix.dtype))


def regress(correlation: Array, target: Array, predictors: Array, count: Array) -> Regression:
    """Regress column `target` on the first `count` of `predictors`."""
    count = jnp.minimum(count, len(predictors))
    whitener, sound = whiten(correlation[predictors[:, None], predictors[None, :]], count)
    projection = whitener @ correlation[target, predictors]
    return Regression(
        whitener, projection, projection @ whitener, 1 - projection @ projection, sound
    )
