"""What a yearly series of temperature gives a constraint: its recent trends, and its change."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from netcs_jax.core.arrays import ArrayLike, Scalar, divide
from netcs_jax.core.checks import compiled

# Since about 1981 aerosols have changed little, and since 1995 no large volcano has erupted.
_STARTS, _LEAST_UNTIL = (1981, 1995), 2014


def trend_starts(until: int) -> list[int]:
    """The first years of `recent_trends`, which move back for observations that end before 2014."""
    return [start + min(until - _LEAST_UNTIL, 0) for start in _STARTS]


@compiled("until")
def recent_trends(
    series: Real[ArrayLike, "year *run"], years: Real[ArrayLike, " year"], *, until: int
) -> Float[Array, "2 *run"]:
    """The least-squares trends per decade from 1981 and from 1995 to `until` (static).

    They are linear in `series`. A NaN year is left out, and a NaN value in the others gives NaN.
    """
    inside = (years[None] >= np.array(trend_starts(until), float)[:, None]) & (years[None] <= until)
    x = jnp.where(inside, years[None] - until, 0)
    x = jnp.where(inside, x - jnp.mean(x, 1, keepdims=True, where=inside), 0)
    return _weighted(10 * divide(x, jnp.sum(x**2, 1, keepdims=True)), inside, series)


@compiled()
def period_mean(
    series: Real[ArrayLike, "year *run"],
    years: Real[ArrayLike, " year"],
    first: Scalar,
    last: Scalar,
) -> Float[Array, "*run"]:
    """The mean from the `first` year to the `last`; NaN unless all of them have a value."""
    inside = (years >= first) & (years <= last)
    mean = _weighted(inside[None].astype(float) / (last - first + 1), inside[None], series)[0]
    return jnp.where(inside.sum(dtype=float) == last - first + 1, mean, jnp.nan)


def _weighted(weights: Array, inside: Array, series: Array) -> Array:
    known = jnp.isfinite(series)
    gaps = jnp.tensordot(inside.astype(float), (~known).astype(float), 1)
    return jnp.where(gaps > 0, jnp.nan, jnp.tensordot(weights, jnp.where(known, series, 0), 1))
