"""Skill of a spatial pattern."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Real

from netcs_jax.core.arrays import Scalar, compiled, divide, inverse_root, shaped, unitless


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
    weight = shaped("area", area, cell=None)
    both = jnp.stack(
        [shaped("field", field, cell=len(weight)), shaped("reference", reference, cell=len(weight))]
    )
    valid = jnp.isfinite(both).all(axis=0)
    weight = jnp.where(valid, weight, 0)
    weight, both = divide(weight, weight.sum()), unitless(jnp.where(valid[None, :], both, 0))
    mean = both @ weight
    both -= mean[:, None]
    variance = both**2 @ weight
    varies = jnp.all(variance > (64 * jnp.finfo(mean.dtype).eps * mean) ** 2)
    r = both.prod(axis=0) @ weight * inverse_root(variance.prod(), varies)
    amplitude = divide(4 * variance.prod(), variance.sum() ** 2)
    return jnp.where(
        varies, amplitude * jnp.maximum((1 + r) / 2, 0) ** jnp.asarray(k, float), jnp.nan
    )
