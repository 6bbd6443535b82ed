"""Distances between maps painted region by region."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Real

from netcs_jax.core.arrays import ArrayLike, divide
from netcs_jax.core.causal.effects import CausalEffects
from netcs_jax.core.checks import compiled
from netcs_jax.core.regions.dmaps import Regions
from netcs_jax.core.status import first_failure, nan_unless_ok


@compiled()
def d_ace(
    ace: Real[ArrayLike, " node"] | CausalEffects,
    reference: Real[ArrayLike, " node"] | CausalEffects,
    mask: Bool[ArrayLike, "node cell"],
    *,
    valid: Bool[ArrayLike, " cell"],
) -> Float[Array, ""]:
    """Σ|a − b| between two ACE maps, over its expectation when the cells are shuffled.

    Ricard et al. (2024), equation 4: 0 for equal maps and about 1 for unrelated ones. Each `valid`
    (ocean) cell takes the largest ACE of the nodes that hold it, 0 if none. A failed fit gives NaN.
    """

    first, second = (x.ace if isinstance(x, CausalEffects) else x for x in (ace, reference))
    return painted_distance(first, second, mask, valid.astype(float))


def painted_distance(first: Array, second: Array, holds: Array, counts: Array) -> Array:
    """`d_ace`, with each cell counted so many times."""
    a, b = (jnp.append(jnp.nan_to_num(values, nan=0), 0) for values in (first, second))
    joint = _joint_shares(_labels(holds, first), _labels(holds, second), len(a), len(b), counts)
    gap = jnp.abs(a[:, None] - b[None, :])
    ratio = divide(jnp.sum(joint * gap), joint.sum(axis=1) @ gap @ joint.sum(axis=0))
    return jnp.where(jnp.isfinite(first + second).all() & (counts.sum() > 0), ratio, jnp.nan)


@compiled()
def d_nmi(
    a: Bool[ArrayLike, "region_a cell"] | Regions,
    b: Bool[ArrayLike, "region_b cell"] | Regions,
    *,
    valid: Bool[ArrayLike, " cell"],
) -> Float[Array, ""]:
    """1 − 2 I(A; B) / (H(A) + H(B)) of two region maps over the `valid` cells.

    Masks are ordered by falling strength, and a shared cell goes to the stronger region. Cells in
    no region form one more class. A failed `Regions` gives NaN.
    """
    first, second = (x.mask if isinstance(x, Regions) else x for x in (a, b))
    labels = [_labels(mask, -jnp.arange(len(mask), dtype=float)) for mask in (first, second)]
    joint = _joint_shares(labels[0], labels[1], len(first) + 1, len(second) + 1, valid)
    distance = _unshared(joint)
    codes = [x.status for x in (a, b) if isinstance(x, Regions)]
    status = first_failure(jnp.zeros((), jnp.int32), *codes)
    return nan_unless_ok(status, jnp.where(valid.any(), distance, jnp.nan))


@compiled("n_labels")
def pairwise_nmi(labels: Any, *, n_labels: int) -> Array:
    """`d_nmi` between all maps `labels[map, cell]`, whose classes are counted from 0."""

    def row(a: Array) -> Array:
        shares = partial(_joint_shares, a, n_a=n_labels, n_b=n_labels, valid=jnp.ones(len(a)))
        return jax.lax.map(lambda b: _unshared(shares(b)), labels)

    return jax.lax.map(row, labels)


def _unshared(joint: Array) -> Array:
    def entropy(shares: Array) -> Array:
        return -jnp.sum(shares * jnp.log(jnp.where(shares > 0, shares, 1)))

    apart = entropy(joint.sum(axis=0)) + entropy(joint.sum(axis=1))
    return jnp.clip(divide(2 * entropy(joint) - apart, apart), 0, 1)


def _labels(mask: Array, priority: Array) -> Array:
    """For each cell, its region of highest priority; one past the last region if it has none."""
    scores = jnp.where(mask, priority[:, None], -jnp.inf)
    outside = jnp.full((1, mask.shape[1]), jnp.finfo(scores.dtype).min)
    return jnp.argmax(jnp.concatenate([scores, outside]), axis=0)


def _joint_shares(a: Array, b: Array, n_a: int, n_b: int, valid: Array) -> Array:
    counts = jnp.zeros((n_a, n_b)).at[a, b].add(valid.astype(float))
    return divide(counts, counts.sum())
