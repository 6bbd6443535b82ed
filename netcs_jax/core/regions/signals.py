"""A region's signal: the area-weighted sum of its cells."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Real

from netcs_jax.core.arrays import ArrayLike, divide
from netcs_jax.core.checks import compiled
from netcs_jax.core.series.missing import complete


@compiled()
def region_coverage(
    mask: Bool[ArrayLike, "region cell"],
    area: Real[ArrayLike, " cell"],
    valid: Bool[ArrayLike, " cell"],
) -> Float[Array, " region"]:
    """The share of each region's area that lies in `valid` cells; 1 for an empty region."""
    weight = jnp.where(mask, area[None, :], 0)
    lacking = ~valid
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

    A step that is wholly missing is NaN. A cell with any other gap is left out at all times, and
    the sum is divided by the covered share of the region's area. A region with no valid cell is
    NaN; an empty one, as in padding, is zero. Linear in `field`, with zero gradient where missing.
    """
    steps, valid = complete(field)
    lost = mask.any(axis=1) & ~jnp.any(mask & valid[None, :], axis=1)
    sums = jnp.where(jnp.isfinite(field), field, 0) @ signal_weights(mask, area, valid).T
    return jnp.where(lost[None, :] | ~steps[:, None], jnp.nan, sums)
