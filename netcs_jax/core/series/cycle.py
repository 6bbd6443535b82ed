"""The seasonal cycle and trend of series, from sums that can be gathered a block at a time."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from netcs_jax.core.arrays import divide, inverse_root


class CycleSums(NamedTuple):
    """Sums over the samples of one series at each phase of the year. Those of blocks add up."""

    n: Array
    t: Array
    tt: Array
    x: Array
    tx: Array
    xx: Array


class Cycle(NamedTuple):
    """The anomaly is (x − mean[phase] − slope · t) · scale[phase]; a zero scale marks no fit."""

    mean: Array
    slope: Array
    scale: Array


def cycle_sums(
    values: Array,
    counted: Array,
    time: Array,
    phase: Array,
    n_phases: int,
    earlier: CycleSums | None = None,
) -> CycleSums:
    """The sums of a series, which should be near zero in level to keep their precision.

    For many series, `counted` and `time` are columns. The sums are added to `earlier` ones.
    """
    x, t = jnp.where(counted, values, 0), jnp.where(counted, time, 0)
    terms = counted.astype(t.dtype), t, t * t, x, t * x, x * x
    starts = earlier or [jnp.zeros((n_phases, *term.shape[1:]), term.dtype) for term in terms]
    return CycleSums(
        *(start.at[phase].add(term) for start, term in zip(starts, terms, strict=True))
    )


def fit_cycle(
    baseline: CycleSums, trend: CycleSums | None, standardize: bool, smoothing: int
) -> Cycle:
    """Each phase's mean, then the least-squares line of what is left, then each phase's spread.

    Means and spreads pool the `smoothing` phases around each one. Without `trend` there is no line.
    """

    def pooled(sums: Array) -> Array:
        reach = smoothing // 2
        return (
            jnp.convolve(jnp.pad(sums, reach, mode="wrap"), jnp.ones(smoothing), "valid")
            if reach
            else sums
        )

    count = pooled(baseline.n)
    mean, slope = divide(pooled(baseline.x), count), jnp.zeros(())
    fitted = count > 0
    if trend is not None:
        n, t, tt, x, tx, _ = (jnp.where(fitted, sums, 0) for sums in trend)
        centre, left = divide(t.sum(), n.sum()), jnp.sum(x - n * mean)
        slope = divide(jnp.sum(tx - t * mean) - centre * left, tt.sum() - centre * t.sum())
        mean += divide(left, n.sum()) - slope * centre
    if not standardize:
        return Cycle(mean, slope, fitted.astype(mean.dtype))

    n, t, tt, x, tx, xx = baseline
    total = x - n * mean - slope * t
    squares = xx - 2 * slope * tx + slope**2 * tt - mean * (2 * total + n * mean)
    variance = divide(pooled(squares), count) - divide(pooled(total), count) ** 2
    rounding = 64 * jnp.finfo(mean.dtype).eps * divide(pooled(xx), count)
    return Cycle(mean, slope, inverse_root(variance, fitted & (variance > rounding)))


def remove_cycle(cycle: Cycle, values: Array, present: Array, time: Array, phase: Array) -> Array:
    """The anomalies of one series; NaN where it is not present or has no fit."""
    scale = cycle.scale[phase]
    anomaly = (jnp.where(present, values, 0) - cycle.mean[phase] - cycle.slope * time) * scale
    return jnp.where(present & (scale > 0), anomaly, jnp.nan)
