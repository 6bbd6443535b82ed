"""Anomalies of series in memory, and means over blocks of time."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real

from netcs_jax.core.arrays import ArrayLike, check_count, divide
from netcs_jax.core.checks import compiled
from netcs_jax.core.loops import map_rows
from netcs_jax.core.series.cycle import cycle_sums, fit_cycle, remove_cycle


@compiled("detrend", "cycle", "standardize", "smoothing")
def anomalies(
    series: Real[ArrayLike, "time *space"],
    *,
    detrend: bool,
    cycle: int = 12,
    baseline: Bool[ArrayLike, " time"] | None = None,
    keep: Bool[ArrayLike, " time"] | None = None,
    standardize: bool = False,
    phase: Int[ArrayLike, " time"] | None = None,
    time: Real[ArrayLike, " time"] | None = None,
    smoothing: int = 1,
) -> Float[Array, "time *space"]:
    """Subtract each calendar month's or day's mean, then the least-squares line.

    This is cdo's ymonsub and detrend. Missing values stay missing and enter no fit. A phase with no
    baseline value, or with no variance to standardise by, is missing too.

    Args:
        cycle: the number of phases in a year.
        baseline, keep: the steps that the cycle and that the line are fitted to; by default all.
        standardize: divide by each phase's standard deviation last, so the result has no units.
        phase, time: each step's place in the year, from 0, and on the time axis. By default steps
            are evenly spaced and go round the cycle. A phase out of range gives NaN.
        smoothing: an odd number of neighbouring phases that share their statistics.

    Static: `detrend`, `cycle`, `standardize`, `smoothing`.
    """
    check_count("cycle", cycle, 1)
    if smoothing not in range(1, cycle + 1, 2):
        raise ValueError(f"smoothing must be odd and at most the cycle, not {smoothing}")
    field = jnp.asarray(series)
    if field.ndim == 0 or not field.size or (phase is None and len(field) < cycle):
        raise ValueError(f"series needs at least {cycle} time steps, but has shape {field.shape}")
    steps = len(field)
    phases = jnp.arange(steps) % cycle if phase is None else phase
    times = jnp.arange(steps, dtype=float) if time is None else time
    times -= times.mean()
    in_baseline = True if baseline is None else baseline
    kept = True if keep is None else keep

    def of_cell(cell: Array) -> Array:
        present = jnp.isfinite(cell) & (phases >= 0) & (phases < cycle)
        values = jnp.where(present, cell, 0).astype(float)
        values -= divide(values.sum(), present.sum(dtype=float))
        base = cycle_sums(values, present & in_baseline, times, phases, cycle)
        trend = cycle_sums(values, present & kept, times, phases, cycle) if detrend else None
        return remove_cycle(
            fit_cycle(base, trend, standardize, smoothing), values, present, times, phases
        )

    return map_rows(of_cell, field.reshape(steps, -1).T, steps).T.reshape(field.shape)


@compiled("length")
def block_means(
    series: Real[ArrayLike, "time *space"], length: int
) -> Float[Array, "block *space"]:
    """Means over consecutive blocks of `length` (static) steps.

    A block with a missing value is missing, and steps after the last whole block are dropped.
    """
    check_count("length", length, 1)
    values = jnp.atleast_1d(series)
    if len(values) < length:
        raise ValueError(f"series has {len(values)} steps, fewer than one block of {length}")
    blocks = values[: len(values) // length * length].reshape(-1, length, *values.shape[1:])
    present = jnp.isfinite(blocks)
    return jnp.where(present.all(axis=1), jnp.where(present, blocks, 0).mean(axis=1), jnp.nan)


@compiled()
def trend_weights(
    month: Int[ArrayLike, " time"], present: Bool[ArrayLike, " time"]
) -> Float[Array, " time"]:
    """The weights whose product with a series is the trend of its yearly means, per decade.

    `month` is each step's 12 × year + month − 1. Each calendar month has its own mean, so a step
    that is not `present`, and has weight zero, cannot pass for a trend.
    """
    decades = jnp.where(present, (month // 12).astype(float) / 10, jnp.nan)
    decades = jnp.nan_to_num(anomalies(decades, detrend=False, phase=month % 12))
    return divide(decades, decades @ decades)
