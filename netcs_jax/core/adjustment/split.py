"""Anomalies split into their parts, and the trends of those."""

from operator import itemgetter

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from netcs_jax.core.adjustment.trends import Line, fit_line, fit_plane
from netcs_jax.core.arrays import ArrayLike, divide, unitless
from netcs_jax.core.checks import compiled
from netcs_jax.core.linalg.cholesky import least_pivot
from netcs_jax.core.linalg.solve import leading_eigenpairs
from netcs_jax.core.series.missing import centred


class Split(eqx.Module):
    """anomaly = dynamic + thermodynamic + residual, each missing where either input is."""

    dynamic: Float[Array, "*batch time target"]
    thermodynamic: Float[Array, "*batch time target"]
    residual: Float[Array, "*batch time target"]
    adjusted: Float[Array, "*batch time target"]
    """The anomaly less its dynamic part."""
    warming_pattern: Float[Array, "*batch target"]
    """The slope of `adjusted` on GMST, which gives the thermodynamic part."""
    covariate_slope: Float[Array, "*batch covariate target"] | None = None
    """Its slopes on the covariates, whose effect stays in the residual."""


class SeasonalTrends(eqx.Module):
    """Per decade."""

    trend: Line
    area_mean: Float[Array, "*batch season"]
    """Each season's term in a fit of one level a target and one a season, with a mean of zero."""
    area_trend: Line


@compiled()
def split(
    temperature: Real[ArrayLike, "time target"],
    dynamic: Real[ArrayLike, "time target"],
    gmst: Real[ArrayLike, " time"],
    covariates: Real[ArrayLike, "time covariate"] | None = None,
) -> Split:
    """The parts of temperature anomalies, given a method's dynamic part (Pfleiderer et al.)."""
    dynamic = jnp.where(jnp.isnan(temperature), jnp.nan, dynamic)
    adjusted, slopes = temperature - dynamic, None
    if covariates is None:
        line = fit_line(adjusted, gmst)
    else:
        slopes = fit_plane(adjusted, jnp.column_stack([gmst, covariates]))[0][1:]
        line = fit_line(adjusted - centred(covariates, jnp.isfinite(covariates)) @ slopes, gmst)
    known = jnp.isfinite(adjusted) & jnp.isfinite(line.slope)[None, :] & jnp.isfinite(gmst)[:, None]
    warming = jnp.outer(jnp.nan_to_num(gmst), jnp.nan_to_num(line.slope)) + line.intercept[None, :]
    thermodynamic = jnp.where(known, warming, jnp.nan)
    return Split(dynamic, thermodynamic, adjusted - thermodynamic, adjusted, line.slope, slopes)


@compiled()
def seasonal_trends(
    means: Real[ArrayLike, "season target"],
    year: Real[ArrayLike, " season"],
    area: Real[ArrayLike, " target"],
) -> SeasonalTrends:
    """The trends of `seasonal_means`, and of their mean over the targets by `area`.

    A plain mean would lose trend wherever targets cover different years. `area` has no gradient.
    """
    level = area_level(means, area)
    lines = fit_line(jnp.column_stack([means, level]), year / 10)
    each, overall = (jax.tree.map(itemgetter(at), lines) for at in (slice(-1), -1))
    return SeasonalTrends(each, level, overall)


@compiled()
def area_level(means: ArrayLike, area: ArrayLike) -> Array:
    """Each season's term in a fit of one level a target and one a season."""
    present = jnp.isfinite(means)
    weights = jnp.where(present, unitless(jax.lax.stop_gradient(area))[None, :], 0)
    shares = divide(present.astype(float), present.sum(axis=0, keepdims=True, dtype=float))
    values, vectors = leading_eigenpairs(jnp.diag(weights.sum(1)) - weights @ shares.T, len(means))
    inverse = divide(
        jnp.ones(()), jnp.where(values > least_pivot(values.dtype) * values[0], values, 0)
    )
    filled = jnp.where(present, means, 0)
    anomalies = filled - jnp.sum(shares * filled, axis=0, keepdims=True)
    level = vectors @ (inverse * (jnp.sum(weights * anomalies, axis=1) @ vectors))
    return jnp.where(present.any(axis=1), level, jnp.nan)
