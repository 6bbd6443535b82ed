"""Seasonal means, their trends, and how well estimated trends match true ones."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Real

from netcs_jax.core.arrays import (
    ArrayLike,
    Scalar,
    check_count,
    divide,
    inverse_root,
    root,
    unitless,
)
from netcs_jax.core.checks import compiled
from netcs_jax.core.linalg.solve import solve_guarded
from netcs_jax.core.series.missing import centred, inverse_spread


class Line(eqx.Module):
    """A least-squares line; NaN for a series with fewer than three values."""

    slope: Float[Array, "..."]
    intercept: Float[Array, "..."]
    error: Float[Array, "..."]
    """The slope's standard error, for independent residuals."""


class TrendSkill(eqx.Module):
    """The four scores of Pfleiderer et al., over the cells that have both trends."""

    sign: Float[Array, "*batch"]
    """The share of cells with the right sign."""
    correlation: Float[Array, "*batch"]
    r2: Float[Array, "*batch"]
    slope: Float[Array, "*batch"]
    """Of the estimate on the truth: below 1, trends are underestimated."""


@compiled("n_seasons")
def seasonal_means(
    series: Real[ArrayLike, "time *space"],
    season: Int[ArrayLike, " time"],
    *,
    n_seasons: int,
    least_share: Scalar = 0.9,
) -> Float[Array, "season *space"]:
    """Means by each step's `season` index; NaN where under `least_share` of it is present.

    Static: `n_seasons`.
    """
    check_count("n_seasons", n_seasons, 1)
    values = jnp.atleast_1d(series)
    present = jnp.isfinite(values)
    total, count, length = (
        jax.ops.segment_sum(terms, season, n_seasons)
        for terms in (jnp.where(present, values, 0), present.astype(float), jnp.ones_like(values))
    )
    return jnp.where((count > 0) & (count >= least_share * length), divide(total, count), jnp.nan)


@compiled()
def fit_line(series: Real[ArrayLike, "time *space"], x: Real[ArrayLike, " time"]) -> Line:
    """Regress each series on `x` over the steps where both are present.

    For a trend per decade, pass seasonal means and the years over ten. A constant `x` has slope 0.
    """
    values = jnp.atleast_1d(series)
    x = x.reshape(-1, *[1] * (values.ndim - 1))
    used = jnp.isfinite(values) & jnp.isfinite(x)
    count = used.sum(axis=0, dtype=float)
    dx, dy = centred(x, used), centred(values, used)
    squares = jnp.sum(dx**2, axis=0)
    slope = divide(jnp.sum(dx * dy, axis=0), squares)
    spread = root(divide(jnp.sum((dy - slope[None] * dx) ** 2, axis=0), count - 2))
    level = jnp.where(used, values, 0).sum(axis=0) - slope * jnp.where(used, x, 0).sum(axis=0)
    parts = slope, divide(level, count), spread * inverse_root(squares, squares > 0)
    return Line(*(jnp.where(count >= 3, part, jnp.nan) for part in parts))


def fit_plane(series: Array, columns: Array) -> tuple[Array, Array]:
    """Regress each of `series[time, target]` on ones and `columns[time, k]`, over its own steps.

    Gives the slopes [k, target], and the residuals with zeros in the gaps.
    """
    known = jnp.isfinite(columns).all(axis=1, keepdims=True)
    used, x = jnp.isfinite(series) & known, centred(columns, known)
    scale = inverse_spread(x, known)
    x, y = jnp.column_stack([jnp.ones(len(x)), x * scale[None, :]]), centred(series, used)
    grams = jnp.tensordot(used.astype(float), x[:, :, None] * x[:, None, :], (0, 0))

    # Guarded, since GMST may be a straight line in time.
    beta = jax.vmap(solve_guarded)(grams, y.T @ x).T
    return beta[1:] * scale[:, None], jnp.where(used, y - x @ beta, 0)


@compiled()
def r_squared(
    prediction: Real[ArrayLike, "time *space"], truth: Real[ArrayLike, "time *space"]
) -> Float[Array, "*space"]:
    """1 − Σ(truth − prediction)² / Σ(truth − its mean)², where both are present."""
    used = jnp.isfinite(prediction) & jnp.isfinite(truth)
    total = jnp.sum(centred(truth, used) ** 2, axis=0)
    misses = jnp.where(used, truth, 0) - jnp.where(used, prediction, 0)
    return jnp.where(total > 0, 1 - divide(jnp.sum(misses**2, axis=0), total), jnp.nan)


@compiled()
def trend_skill(estimate: Real[ArrayLike, " cell"], truth: Real[ArrayLike, " cell"]) -> TrendSkill:
    """Score estimated trends against true ones, unweighted. Make cells NaN to leave them out."""
    used = jnp.isfinite(estimate) & jnp.isfinite(truth)
    a, b = unitless(centred(estimate, used)), unitless(centred(truth, used))
    right = jnp.sum(used & (jnp.sign(estimate) == jnp.sign(truth)), dtype=float)
    norms = (a @ a) * (b @ b)
    return TrendSkill(
        sign=right / used.sum(dtype=float),
        correlation=jnp.where(norms > 0, (a @ b) * inverse_root(norms, norms > 0), jnp.nan),
        r2=r_squared(estimate, truth),
        slope=fit_line(estimate, truth).slope,
    )
