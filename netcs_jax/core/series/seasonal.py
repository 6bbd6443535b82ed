"""Removal of the seasonal cycle and the linear trend."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from netcs_jax.core.arrays import check_count, compiled, divide, inverse_root, shaped
from netcs_jax.core.loops import map_rows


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
    field = jnp.asarray(series)
    if field.ndim == 0 or len(field) < cycle or not field.size:
        raise ValueError(f"series needs at least {cycle} time steps, but has shape {field.shape}")
    steps = len(field)
    month = jnp.arange(steps) % cycle
    in_baseline = True if baseline is None else shaped("baseline", baseline, bool, time=steps)
    kept = True if keep is None else shaped("keep", keep, bool, time=steps)

    def of_cell(cell: Array) -> Array:
        present = jnp.isfinite(cell)
        values, counted = jnp.where(present, cell, 0).astype(float), present & in_baseline

        def monthly_sum(x: Array) -> Array:
            years = jnp.pad(jnp.where(counted, x, 0), (0, -steps % cycle))
            return years.reshape(-1, cycle).sum(axis=0)

        count = monthly_sum(jnp.ones_like(values))
        present &= (count > 0)[month]
        climatology = divide(monthly_sum(values), count)
        values = jnp.where(present, values - climatology[month], 0)
        if detrend:
            values = _without_line(values, present & kept)
        if standardize:
            centred = values - divide(monthly_sum(values), count)[month]
            variance = divide(monthly_sum(centred**2), count)
            varies = variance > (16 * jnp.finfo(values.dtype).eps * climatology) ** 2
            values *= inverse_root(variance, varies)[month]
            present &= varies[month]
        return jnp.where(present, values, jnp.nan)

    return map_rows(of_cell, field.reshape(steps, -1).T, steps).T.reshape(field.shape)


def _without_line(values: Array, fitted: Array) -> Array:
    weight = fitted.astype(values.dtype)
    time = jnp.arange(len(values), dtype=values.dtype)
    time -= divide(weight @ time, weight.sum())
    slope = divide((weight * time) @ values, weight @ time**2)
    return values - divide(weight @ values, weight.sum()) - slope * time
