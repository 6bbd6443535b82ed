"""Removal of the seasonal cycle and the linear trend."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from netcs_jax.core.arrays import check_count, compiled, divide, inverse_root, shaped


@compiled("detrend", "cycle", "standardize")
def anomalies(
    series: Real[ArrayLike, "time *space"],
    *,
    detrend: bool,
    cycle: int = 12,
    baseline: Bool[ArrayLike, " time"] | None = None,
    keep: Bool[ArrayLike, " time"] | None = None,
    standardize: bool = False,
) -> Float[Array, "time *space"]:
    """Subtract each calendar month's mean, then the least-squares line (cdo ymonsub, detrend).

    Steps must be evenly spaced, `cycle` to a year. `baseline` marks the steps that the monthly
    statistics come from, and `keep` those that the line is fitted to; both default to all.
    `standardize` divides by each month's standard deviation last, so the result has no units.
    Missing values stay missing and enter no fit; a month with no baseline
    value, or with no variance to standardise by, is missing too.

    Static: `detrend`, `cycle`, `standardize`.
    """
    check_count("cycle", cycle, 1)
    field = jnp.asarray(series, float)
    if field.ndim == 0 or len(field) < cycle:
        raise ValueError(f"series needs at least {cycle} time steps, but has shape {field.shape}")
    steps = len(field)
    values = field.reshape(steps, -1)
    present = jnp.isfinite(values)
    values = jnp.where(present, values, 0)
    counted = present
    if baseline is not None:
        counted &= shaped("baseline", baseline, bool, time=steps)[:, None]

    def monthly_sum(x: Array) -> Array:
        years = jnp.pad(jnp.where(counted, x, 0), ((0, -steps % cycle), (0, 0)))
        return years.reshape(-1, cycle, values.shape[1]).sum(axis=0)

    month = jnp.arange(steps) % cycle
    count = monthly_sum(jnp.ones_like(values))
    present &= (count > 0)[month]
    climatology = divide(monthly_sum(values), count)
    values = jnp.where(present, values - climatology[month], 0)
    if detrend:
        kept = True if keep is None else shaped("keep", keep, bool, time=steps)[:, None]
        values = _without_line(values, present & kept)
    if standardize:
        variance = divide(monthly_sum(values**2), count) - divide(monthly_sum(values), count) ** 2
        varies = variance > (16 * jnp.finfo(values.dtype).eps * climatology) ** 2
        values *= inverse_root(variance, varies)[month]
        present &= varies[month]
    return jnp.where(present, values, jnp.nan).reshape(field.shape)


def _without_line(values: Array, present: Array) -> Array:
    def total(x: Array) -> Array:
        return jnp.where(present, x, 0).sum(axis=0, keepdims=True)

    count = total(jnp.ones_like(values))
    time = jnp.arange(len(values), dtype=values.dtype)[:, None]
    time -= divide(total(time), count)
    slope = divide(total(time * values), total(time**2))
    return values - divide(total(values), count) - slope * time
