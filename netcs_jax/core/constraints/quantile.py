"""Weighted quantiles with the midpoint rule."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from netcs_jax.core.arrays import ArrayLike, check_probability, divide
from netcs_jax.core.checks import checked, compiled
from netcs_jax.core.loops import in_chunks


@checked
def weighted_quantile(
    values: Real[ArrayLike, " model"],
    weights: Real[ArrayLike, " model"],
    q: Real[ArrayLike, "..."] | float | Sequence[float],
) -> Float[Array, "..."]:
    """Quantiles at `q` in [0, 1]: sorted value k sits at (Σ_{j≤k} w_j − w_k/2) / Σw.

    Interpolates linearly and clamps at the ends. Values that are NaN or have weight exactly zero
    are left out, and tied values share their weight, so row order cannot matter. A NaN or negative
    weight, or no value left, gives NaN. Differentiable in all three arguments.
    """
    check_probability("q", q)
    return _quantile(*(jnp.asarray(x, float) for x in (values, weights, q)))


@compiled()
def _quantile(values: Array, weights: Array, q: Array) -> Array:
    included, slots = jnp.isfinite(values) & (weights > 0), jnp.arange(len(weights))
    keys = jnp.where(included, values, jnp.inf)
    order, count = jnp.argsort(keys), included.sum()
    keys, ranked = keys[order], jnp.where(included, values, 0)[order]
    # Each value's run of equal values, which share their weight.
    start, stop = (
        jnp.searchsorted(keys, keys, side=side).astype(int) for side in ("left", "right")
    )
    cumulative = jnp.cumulative_sum(
        jnp.where(slots < count, weights[order], 0), include_initial=True
    )
    before, after = cumulative[start], cumulative[stop]
    share = ((slots - start).astype(float) + 0.5) / (stop - start).astype(float)
    position = divide(before + share * (after - before), cumulative[-1])

    passed = jnp.sum((slots < count)[None, :] & (position[None, :] <= q.reshape(-1, 1)), axis=1)
    low, high = jnp.maximum(passed - 1, 0), jnp.minimum(passed, count - 1)
    fraction = jnp.clip(divide(q.ravel() - position[low], position[high] - position[low]), 0, 1)
    result = (ranked[low] + fraction * (ranked[high] - ranked[low])).reshape(q.shape)
    sound = jnp.all(jnp.isfinite(weights) & (weights >= 0)) & included.any()
    return jnp.where(sound & (q >= 0) & (q <= 1), result, jnp.nan)


def row_quantiles(values: Any, weights: Any, q: Sequence[float]) -> Any:
    """[row, quantile] for up to five `q`. Values or weights are [row, model], or [model]."""
    rows = len(values if values.ndim > 1 else weights)
    both = (x[None].repeat(rows, 0) if x.ndim < 2 else x for x in (values, weights))
    # One shape serves every call, so that it compiles once.
    return in_chunks(partial(_of_rows, q=np.resize(q, 5)), 128, *both)[:, : len(q)]


@compiled()
def _of_rows(values: Array, weights: Array, q: Any) -> Array:
    return jax.vmap(_quantile, in_axes=(0, 0, None))(values, weights, q)


def median(values: Array, included: Array) -> Array:
    """`weighted_quantile` at 0.5 with equal weights, which compiles and runs much faster."""
    ranked, count = jnp.sort(jnp.where(included, values, jnp.inf), stable=False), included.sum()
    return jnp.where(count > 0, (ranked[(count - 1) // 2] + ranked[count // 2]) / 2, jnp.nan)
