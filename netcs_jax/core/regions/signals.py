"""A region's signal: the area-weighted sum of its cells."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from netcs_jax.core.arrays import compiled, divide, shaped


@compiled()
def region_coverage(
    mask: Bool[ArrayLike, "region cell"],
    area: Real[ArrayLike, " cell"],
    valid: Bool[ArrayLike, " cell"],
) -> Float[Array, " region"]:
    """The share of each region's area that lies in `valid` cells; 1 for an empty region."""
    holds = shaped("mask", mask, bool, region=None, cell=None)
    weight = jnp.where(holds, shaped("area", area, cell=holds.shape[1])[None, :], 0)
    lacking = ~shaped("valid", valid, bool, cell=holds.shape[1])
    return 1 - divide(jnp.where(lacking[None, :], weight, 0).sum(axis=1), weight.sum(axis=1))


@compiled()
def signal_weights(mask: ArrayLike, area: ArrayLike, valid: ArrayLike) -> Array:
    """The matrix [region, cell] that sums the valid cells and scales up for the rest."""
    coverage = region_coverage(mask, area, valid)
    counted = jnp.asarray(mask) & jnp.asarray(valid)[None, :]
    return divide(jnp.where(counted, jnp.asarray(area, float)[None, :], 0), coverage[:, None])


@compiled()
def region_signals(
    field: Real[ArrayLike, "time cell"],
    mask: Bool[ArrayLike, "region cell"],
    area: Real[ArrayLike, " cell"],
) -> Float[Array, "time region"]:
    """Σ field × area over each region, with area = cos(latitude) (Ricard et al. 2024).

    A cell that is ever NaN is left out at all times, and the sum is divided by the covered share of
    the region's area. A region with no valid cell is NaN; an empty one, as in padding, is zero.
    Linear in `field`, with zero gradient at missing cells.
    """
    holds = shaped("mask", mask, bool, region=None, cell=None)
    values = shaped("field", field, time=None, cell=holds.shape[1])
    valid = jnp.isfinite(values).all(axis=0)
    lost = holds.any(axis=1) & ~jnp.any(holds & valid[None, :], axis=1)
    sums = jnp.where(jnp.isfinite(values), values, 0) @ signal_weights(holds, area, valid).T
    return jnp.where(lost[None, :], jnp.nan, sums)
