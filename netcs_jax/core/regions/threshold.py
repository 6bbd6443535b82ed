"""δ: the correlation that a region's cells must exceed on average."""

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, PRNGKeyArray, Real

from netcs_jax.core.arrays import ArrayLike, Scalar, check_count
from netcs_jax.core.checks import compiled
from netcs_jax.core.loops import map_rows
from netcs_jax.core.regions.cells import unit_cells
from netcs_jax.core.series.bartlett import bartlett_spectrum


@compiled("pairs")
def estimate_delta(
    anomalies: Real[ArrayLike, "time cell"],
    key: PRNGKeyArray,
    *,
    alpha: Scalar = 0.01,
    pairs: int = 10_000,
) -> Float[Array, ""]:
    """The mean of the significant correlations among random pairs of distinct valid cells.

    The test is one-sided at level `alpha`, with Bartlett's variance Σ_τ ρ_x(τ)ρ_y(τ) / T
    (Fountalis et al. 2018). NaN if no pair is significant. Static: `pairs`.
    """
    check_count("pairs", pairs, 1)
    z, valid = unit_cells(anomalies)
    steps, n_valid = z.shape[1], valid.sum(dtype=jnp.int32)
    first_key, second_key = jax.random.split(key)
    first = jax.random.randint(first_key, (pairs,), 0, n_valid, jnp.int32)
    offset = jax.random.randint(second_key, (pairs,), 1, n_valid, jnp.int32)
    (cells,) = jnp.nonzero(valid, size=len(valid))
    drawn = cells[jnp.stack([first, (first + offset) % jnp.maximum(n_valid, 1)], axis=1)]

    def correlate(pair: Array) -> tuple[Array, Array]:
        both = z[pair]
        return both.prod(axis=0).sum(), bartlett_spectrum(both).prod(axis=0).sum() / steps

    r, variance = map_rows(correlate, drawn, 4 * steps)
    significant = (r > -ndtri(alpha) * jnp.sqrt(variance)) & (n_valid > 1)
    return jnp.mean(r, where=significant)
