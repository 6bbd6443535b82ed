"""Whole standard errors of the trends of a split."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc
from jaxtyping import Array, Bool, Float, Real

from netcs_jax.core.adjustment.sample import RUN_STRIDE, Sample
from netcs_jax.core.adjustment.split import area_level
from netcs_jax.core.adjustment.trends import fit_line, fit_plane, seasonal_means
from netcs_jax.core.arrays import ArrayLike, Scalar, divide, root, unitless
from netcs_jax.core.causal.multiple_tests import benjamini_hochberg
from netcs_jax.core.checks import compiled
from netcs_jax.core.series.missing import centred

# Of the variance that a fit leaves in seasonal means, the share that follows the circulation.
_SYSTEMATIC = 0.5
# Of the variance that this adds to the targets' trends, the share that they have in common.
_COMMON = 0.1
_MOST_MEMORY, _LEAST_FOR_CONTROLS = 0.9, 8


class TrendErrors(eqx.Module):
    """Per decade, for each target and last for the area mean. ±1.96 of one is a 95 % interval."""

    anomaly: Float[Array, "*batch place"]
    dynamic: Float[Array, "*batch place"]
    """That of the adjusted and of the dynamic trend, whose sum is known."""
    residual: Float[Array, "*batch place"]


def circulation_drift(sample: Sample) -> Array:
    """The usual t² of the circulation's trend: about 1 where chance alone makes it."""
    years, index = np.unique(sample.year, return_inverse=True)
    return _drift(sample.flat_circulation, index, years % RUN_STRIDE / 10, sample.grid.area)


@compiled()
def _drift(field: Array, index: ArrayLike, decades: ArrayLike, area: ArrayLike) -> Array:
    means = seasonal_means(field, index, n_seasons=len(decades), least_share=0.5)
    line = fit_line(jax.lax.stop_gradient(means), decades)
    area = jnp.where(line.error > 0, area, 0)
    t = jnp.where(area > 0, line.slope / line.error, 0)
    # From |t|, so that a few quiet cells do not set it.
    return jnp.pi / 2 * divide(area @ jnp.abs(t), area.sum()) ** 2


def _widening(freedom: Array) -> Array:
    """The 97.5 % point of t over that of the normal, by the series of Cornish and Fisher."""
    freedom = jnp.maximum(freedom, 1.5)
    return 1 + 1.2104 / freedom + 1.4401 / freedom**2 + 1.3036 / freedom**3


def sampling_variance(
    residuals: Array, present: Array, decades: Array, fitted: int, pooled: Array
) -> tuple[Array, Array]:
    """Of each trend, widened to Student's t; and its factor for autocorrelation.

    The residuals are those of `fitted` coefficients. `pooled` targets share their autocorrelation.
    """
    count = present.sum(axis=0, dtype=float)
    squares = jnp.sum(residuals**2, axis=0)
    lagged = divide(jnp.sum(residuals[1:] * residuals[:-1], axis=0), squares)
    # A regression's residuals have too little autocorrelation, by about (k + 4r)/n.
    lagged = (count * lagged + fitted) / jnp.maximum(count - 4, 4)
    # Each target keeps as much of its own value as the targets differ beyond chance.
    usable = (count > fitted) & (squares > 0) & pooled
    mean = divide(jnp.sum(jnp.where(usable, lagged, 0)), usable.sum(dtype=float))
    spread = divide(jnp.sum(centred(lagged, usable) ** 2), usable.sum(dtype=float))
    chance = count / jnp.maximum(count - 4, 4) ** 2
    own = jnp.where(pooled, divide(jnp.maximum(spread - chance, 0), spread), 1)
    memory = jnp.clip(mean + own * (lagged - mean), 0, _MOST_MEMORY)
    inflation = (1 + memory) / (1 - memory)
    widening = _widening((count - fitted) / inflation)
    leverage = jnp.sum(centred(decades[:, None], present) ** 2, axis=0)
    variance = divide(squares, leverage * (count - fitted)) * inflation * widening**2
    return jnp.where(count > fitted, variance, jnp.nan), inflation


class Unexplained(NamedTuple):
    sampling: Array
    """The variance of the dynamic trend from the sampling of years."""
    carried: Array
    """That from the circulation's drift."""
    residuals: Array
    swings: Array
    """[season, target]: the anomaly less the dynamic part, and that part, without their trends."""


def unexplained(
    anomaly: Array, dynamic: Array, decades: Array, controls: Array, drift: Array, pooled: Array
) -> Unexplained:
    controls = controls[:, : controls.shape[1] * (len(decades) >= _LEAST_FOR_CONTROLS)]
    columns, present = jnp.column_stack([decades, controls]), jnp.isfinite(anomaly - dynamic)
    both = jnp.hstack([anomaly - dynamic, jnp.where(present, dynamic, jnp.nan)])
    residuals, swings = jnp.split(fit_plane(both, columns)[1], 2, axis=1)
    sampling, inflation = sampling_variance(
        residuals, present, decades, columns.shape[1] + 1, pooled
    )
    carried = _SYSTEMATIC * jnp.maximum(drift - 1, 0) * jnp.nan_to_num(sampling) / inflation
    return Unexplained(sampling, carried, residuals, swings)


@compiled()
def trend_errors(
    anomaly: Real[ArrayLike, "season target"],
    dynamic: Real[ArrayLike, "season target"],
    year: Real[ArrayLike, " season"],
    controls: Real[ArrayLike, "season column"],
    area: Real[ArrayLike, " target"],
    drift: Real[ArrayLike, "*each"],
    doubt: Real[ArrayLike, " target"] | None = None,
) -> TrendErrors:
    """The errors of the trends of `seasonal_means`, of which `dynamic` never saw its own season.

    The dynamic trend D has the variance s²(φ + (Q − 1)/2) + (gD)² + doubt². s² is that of the trend
    of anomaly − dynamic for independent seasons, and holds the refit's noise; φ = (1 + r)/(1 − r)
    allows for their autocorrelation. A circulation whose trend has t² = Q carries the fit's errors
    that much further. g is the slope of the residuals on `dynamic`: what the method misses of each
    season, it misses of the trend too.

    Args:
        controls: annual GMST and any covariates, whose effects are no error of the dynamic part.
        drift: Q, from `circulation_drift`; one number, or one a target.
        doubt: by how much the trend would move under an assumption that is as good.
    """
    # Squares of a variance stay in range in any units.
    size = jax.lax.stop_gradient(jnp.abs(jnp.nan_to_num(anomaly)).max())
    means = jnp.stack([anomaly, dynamic])
    means = jnp.where(jnp.isfinite(means), divide(jnp.nan_to_num(means), size), jnp.nan)
    # A short record has little say in the trend of the area mean.
    shares = unitless(area) * jnp.isfinite(means).all(axis=0).mean(axis=0, dtype=float) ** 3
    shares = jax.lax.stop_gradient(divide(shares, shares.sum()))
    doubt = jnp.zeros(len(area)) if doubt is None else divide(jnp.nan_to_num(doubt), size)
    drift, doubt = (jnp.append(x, shares @ x) for x in (jnp.broadcast_to(drift, len(area)), doubt))
    levels = jax.lax.map(lambda x: area_level(x, area), means)
    anomaly, dynamic = means = jnp.concatenate([means, levels[:, :, None]], axis=2)
    decades, pooled = year / 10, jnp.arange(len(area) + 1) < len(area)

    found = unexplained(anomaly, dynamic, decades, controls, drift, pooled)
    gain = divide(jnp.sum(found.residuals * found.swings, axis=0), jnp.sum(found.swings**2, axis=0))
    trends = jnp.nan_to_num(fit_line(means.swapaxes(0, 1), decades).slope)
    whole = found.sampling + found.carried + (gain * trends[1]) ** 2 + doubt**2
    common = _COMMON * (shares @ root(found.carried[:-1])) ** 2 * (1 - shares @ shares)
    present = jnp.isfinite(anomaly)
    rest = centred(anomaly, present) - centred(decades[:, None], present) * trends[:1]
    total = sampling_variance(rest, present, decades, 2, pooled)[0]
    both = jnp.stack([total, whole.at[-1].add(common), found.sampling])
    return TrendErrors(*jnp.where(jnp.isnan(both), jnp.nan, size * root(jnp.nan_to_num(both))))


@compiled()
def event_errors(
    residual: Real[ArrayLike, "season target"],
    year: Real[ArrayLike, " season"],
    own: Bool[ArrayLike, " season"],
    trend_error: Real[ArrayLike, " target"],
) -> Float[Array, " target"]:
    """The whole error of an event's dynamic part.

    Args:
        residual: means over the event's calendar days in each season, whose spread the fit misses.
        own: the event's season, which is left out.
        trend_error: of the dynamic trend, per decade. It counts far from the record's middle.
    """
    used = jnp.isfinite(residual) & ~own[:, None]
    count = used.sum(axis=0, dtype=float)
    variance = divide(jnp.sum(centred(residual, used) ** 2, axis=0), count - 2)
    decades = (jnp.mean(year, where=own) - year.mean()) / 10
    variance = variance * _widening(count - 2) ** 2 + (decades * trend_error) ** 2
    return jnp.where((count > 2) & ~jnp.isnan(variance), root(variance), jnp.nan)


@compiled()
def significant_trends(
    trend: Real[ArrayLike, " target"], error: Real[ArrayLike, " target"], rate: Scalar = 0.05
) -> Bool[Array, " target"]:
    """Where a map's trend differs from zero, at the false discovery `rate` (Wilks 2016)."""
    tested = jnp.isfinite(trend) & (error > 0)
    return tested & (benjamini_hochberg(erfc(jnp.abs(trend / error) / 2**0.5), tested) <= rate)
