"""Distances between all members of an ensemble at once."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Real

from netcs_jax.core.arrays import ArrayLike, divide, root, unitless
from netcs_jax.core.checks import compiled
from netcs_jax.core.distances.maps import painted_distance
from netcs_jax.core.distances.transport import between_sorted, order_statistics
from netcs_jax.core.loops import map_rows


@compiled()
def pairwise_wwd(
    signals: Real[ArrayLike, "member time region"],
    others: Real[ArrayLike, "other time region"] | None,
    strength: Real[ArrayLike, " region"],
) -> Float[Array, "member other"]:
    """`wwd` of every pair; without `others`, among `signals`."""
    shares = jnp.where(strength >= 0, strength / strength.sum(), jnp.nan)

    steps = signals.shape[1]
    sort = jax.vmap(partial(order_statistics, length=steps))

    # One region at a time stays in cache, and each of its signals is sorted once.
    def add(region: Array, total: Array) -> Array:
        mine, n = sort(signals[:, :, region])
        theirs, m = (mine, n) if others is None else sort(others[:, :, region])
        whole = m == steps

        def row(one: tuple[Array, Array]) -> Array:
            # Complete samples meet rank by rank, which is many times faster. Among one set, the
            # row of a sample with gaps also gives its column.
            return jax.lax.cond(
                (one[1] == steps) & (others is None or whole.all()),
                lambda: jnp.abs(theirs - one[0][None, :]).mean(axis=1),
                lambda: jax.vmap(partial(between_sorted, *one))(theirs, m),
            )

        gaps = jax.lax.map(row, (mine, n))
        gaps = jnp.where(whole[None, :], gaps, gaps.T) if others is None else gaps
        return total + shares[region] * gaps

    def add_if_it_counts(region: Array, total: Array) -> Array:
        return jax.lax.cond(shares[region] == 0, lambda _, same: same, add, region, total)

    return jax.lax.fori_loop(
        0,
        len(strength),
        add_if_it_counts,
        jnp.zeros((len(signals), len(signals if others is None else others))),
    )


@compiled()
def pairwise_d_ace(
    ace: Real[ArrayLike, "member node"],
    others: Real[ArrayLike, "other node"],
    mask: Bool[ArrayLike, "node cell"],
    counts: Real[ArrayLike, " cell"],
) -> Float[Array, "member other"]:
    """`d_ace` of every pair. Cells that lie in the same nodes can be one, with their `counts`."""
    against = jax.vmap(painted_distance, in_axes=(None, 0, None, None))
    return jax.lax.map(lambda one: against(one, others, mask, counts), ace)


@compiled()
def pairwise_rms(
    maps: Real[ArrayLike, "member cell"],
    others: Real[ArrayLike, "other cell"],
    area: Real[ArrayLike, " cell"],
) -> Float[Array, "member other"]:
    """The area-weighted RMS difference over the cells that both have; NaN if they share none."""
    area = unitless(area)

    def squares(other: Array) -> Array:
        def against(one: Array) -> Array:
            gap = other - one
            return jnp.sum(jnp.where(jnp.isfinite(gap), gap, 0) ** 2 * area)

        return jax.lax.map(against, maps)

    # A few of the others stay in cache while all maps pass by.
    sums = map_rows(squares, others, 2 * len(area)).T
    total = jnp.where(jnp.isfinite(maps), area[None, :], 0) @ jnp.isfinite(others).astype(float).T
    return jnp.where(total > 0, root(divide(sums, total)), jnp.nan)
