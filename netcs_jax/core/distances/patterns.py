"""Skill of a spatial pattern."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from netcs_jax.core.arrays import ArrayLike, Scalar, divide, inverse_root, unitless
from netcs_jax.core.checks import compiled


@compiled()
def taylor_skill(
    field: Real[ArrayLike, " cell"],
    reference: Real[ArrayLike, " cell"],
    area: Real[ArrayLike, " cell"],
    *,
    k: Scalar = 4,
) -> Float[Array, ""]:
    """Taylor's S = 4(1 + R)^k / ((s + 1/s)² 2^k), from 0 to 1, over the cells that both have.

    R is the area-weighted pattern correlation and s the ratio of spatial standard deviations. The
    mean bias does not enter. NaN if either pattern is flat or they share no cell.
    """
    both = jnp.stack([field, reference])
    valid = jnp.isfinite(both).all(axis=0)
    area = jnp.where(valid, area, 0)
    area, both = divide(area, area.sum()), unitless(jnp.where(valid[None, :], both, 0))
    mean = both @ area
    both -= mean[:, None]
    variance = both**2 @ area
    varies = jnp.all(variance > (64 * jnp.finfo(mean.dtype).eps * mean) ** 2)
    r = both.prod(axis=0) @ area * inverse_root(variance.prod(), varies)
    amplitude = divide(4 * variance.prod(), variance.sum() ** 2)
    return jnp.where(varies, amplitude * jnp.maximum((1 + r) / 2, 0) ** k, jnp.nan)
