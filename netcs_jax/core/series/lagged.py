"""The one correlation matrix of lagged series that answers every linear test."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from netcs_jax.core.arrays import ArrayLike, inverse_root, round_up
from netcs_jax.core.loops import padded_loop

_EDGES_AT_ONCE = 16


def counted_steps(
    series: Array, window: int, keep: ArrayLike | None, segment: ArrayLike | None
) -> Array:
    """True where a step is kept, and the `window` steps up to it are present and in one segment."""
    steps = len(series)

    def lags(values: Array) -> Array:
        return jnp.stack([values[window - lag : steps - lag] for lag in range(window + 1)])

    rows = lags(jnp.isfinite(series).all(axis=1)).all(axis=0)
    if keep is not None:
        rows &= jnp.asarray(keep)[window:]
    if segment is not None:
        labels = lags(jnp.asarray(segment))
        rows &= jnp.all(labels == labels[:1], axis=0)
    return jnp.pad(rows, (window, 0))


def lagged_correlation(series: Array, counted: Array, window: int) -> tuple[Array, Array]:
    """Correlations of all series at lags 0…`window` over the counted steps, and their number.

    Column `lag * n + i` is series i at that lag. A constant column has zeros, on the diagonal too.
    """
    n_series = series.shape[1]
    weight = counted.astype(series.dtype)
    samples = weight.sum()
    values = jnp.where(jnp.isfinite(series), series, 0)
    level = (weight @ values / jnp.maximum(samples, 1))[None, :]
    sums, products = _lagged_moments(values - level, weight, window)

    covariance = products - jnp.outer(sums, sums) / jnp.maximum(samples, 1)
    variance = jnp.diagonal(covariance)
    # A constant column is left with rounding error, from its level or from cancellation.
    error = 64 * jnp.finfo(series.dtype).eps
    largest = jnp.diagonal(products).reshape(-1, n_series).max(axis=0)
    noise = jnp.tile(error * largest + samples * (error * level[0]) ** 2, window + 1)
    scale = inverse_root(variance, variance > noise)
    return covariance * jnp.outer(scale, scale), samples


def _lagged_moments(values: Array, weight: Array, window: int) -> tuple[Array, Array]:
    """Σ w v and Σ w v vᵀ over time, where v stacks the values at lags 0…`window`.

    Adding one to both lags is the same as shifting w, which changes the sum only at the edges
    where w changes. So just the first block row needs a pass over the data.
    """
    steps, n_series = values.shape
    padded = jnp.pad(values, ((window, 0), (0, 0)))
    weighted = jnp.concatenate([values, jnp.ones_like(values[:, :1])], axis=1).T * weight[None, :]
    against_lag_zero = jax.lax.map(
        lambda lag: weighted @ jax.lax.dynamic_slice_in_dim(padded, window - lag, steps),
        jnp.arange(window + 1),
    )
    first = against_lag_zero[:, :-1].swapaxes(0, 1).reshape(n_series, -1)

    change = jnp.diff(weight, append=jnp.zeros_like(weight[:1]))
    (edges,) = jnp.nonzero(change, size=round_up(steps, _EDGES_AT_ONCE), fill_value=steps)
    edges = edges.reshape(-1, _EDGES_AT_ONCE)
    chunks = -(-jnp.count_nonzero(change) // _EDGES_AT_ONCE)
    zero = jnp.zeros((window * n_series, window * n_series), values.dtype)
    correction = padded_loop(_add_edges, len(edges), chunks, zero, (padded, change, edges))

    def next_row(row: Array, blocks: tuple[Array, Array]) -> tuple[Array, Array]:
        lag_zero, shift = blocks
        row = jnp.concatenate([lag_zero, row[:, :-n_series] + shift], axis=1)
        return row, row

    blocks = against_lag_zero[1:, :-1].swapaxes(1, 2), correction.reshape(window, n_series, -1)
    _, later = jax.lax.scan(next_row, first, blocks)
    products = jnp.concatenate([first, later.reshape(window * n_series, -1)])
    return against_lag_zero[:, -1].ravel(), products


def _add_edges(chunk: Array, total: Array, fixed: tuple[Array, Array, Array]) -> Array:
    padded, change, edges = fixed
    window = len(padded) - len(change)
    stacked = padded[edges[chunk][:, None] + window - jnp.arange(window)[None, :]]
    stacked = stacked.reshape(_EDGES_AT_ONCE, -1)
    sign = change.at[edges[chunk]].get(mode="fill", fill_value=0)
    return total + (stacked.T * sign[None, :]) @ stacked
