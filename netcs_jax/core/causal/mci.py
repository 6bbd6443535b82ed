"""The momentary conditional independence test of every possible link (Runge et al. 2019)."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array

from netcs_jax.core.arrays import inverse_root, round_up
from netcs_jax.core.linalg.cholesky import least_pivot, regress
from netcs_jax.core.loops import batch_size, padded_loop

MciTest = Callable[[Array, Array, Array, Array], tuple[Array, Array, Array]]


def mci_test(correlation: Array, parents: Array, count: Array) -> MciTest:
    """The test of X(t − τ) and Y(t) given the parents of both, as a function.

    It takes X's column, Y, padded lag-0 series to condition on too, and their number. It returns r,
    the number of conditions and its soundness. Y's parents are partialled out here, once per
    target, so a test has only the rest left to eliminate.
    """
    n_series, capacity = parents.shape
    targets, slots = jnp.arange(n_series), jnp.arange(capacity)
    count = jnp.minimum(count, capacity)
    used = slots[None, :] < count[:, None]
    fit = jax.vmap(partial(regress, correlation))(targets, parents, count)
    # [target, column]: coordinates in the orthonormal span of the target's parents, what is left
    # of the column's covariance with the target, and its slot among those parents.
    loadings = jnp.einsum("tpc,tqp->tcq", correlation[parents], fit.whitener)
    with_target = correlation[:n_series] - jnp.einsum("tcq,tq->tc", loadings, fit.projection)
    slot = jnp.full(with_target.shape, capacity)
    slot = slot.at[targets[:, None], parents].min(jnp.where(used, slots[None, :], capacity))
    # [target, slot]: the unit direction that this parent alone adds to the span; zero for none.
    own = fit.whitener * inverse_root(jnp.sum(fit.whitener**2, axis=1), used)[:, None, :]
    own = jnp.pad(own.swapaxes(1, 2), ((0, 0), (0, 1), (0, 0)))

    def test(
        link: Array, target: Array, others: Array, n_others: Array
    ) -> tuple[Array, Array, Array]:
        source = link % n_series
        columns, steps = parents[source] + (link - source), count[source]
        if len(others):
            place = jnp.arange(capacity + len(others))
            packed = jnp.where(place < steps, place, capacity + place - steps)
            columns, steps = jnp.concatenate([columns, others])[packed], steps + n_others
        extra = (jnp.arange(len(columns)) < steps) & (slot[target, columns] == capacity)
        columns = jnp.append(columns, link)
        span = loadings[target, columns]
        # A link that is itself a parent is no condition: give its own direction back.
        direction = own[target, slot[target, link]]
        back, back_y = span @ direction, fit.projection[target] @ direction
        among = correlation[columns[:, None], columns[None, :]] - span @ span.T
        among += jnp.outer(back, back)
        xy, yy = with_target[target, columns] + back * back_y, fit.unexplained[target] + back_y**2
        among, xy, yy, pivot = _partial_out(among, xy, yy, extra, steps)
        xx, tested = among[-1, -1], link != target
        r = xy[-1] * inverse_root(xx * yy, tested)
        pivot = jnp.where(tested, jnp.array([pivot, xx, yy * (1 - r**2)]).min(), 1)
        conditions = count[target] - (slot[target, link] < capacity).astype(int) + extra.sum()
        return r, conditions, (pivot > least_pivot(r.dtype)) & fit.sound[target]

    return test


def mci_correlations(
    correlation: Array, parents: Array, count: Array, lags: range
) -> tuple[Array, Array, Array]:
    """What `mci_test` returns for every possible link, each as [lag, source, target]."""
    n_series, capacity = parents.shape
    with_parents = mci_test(correlation, parents, count)
    targets = jnp.arange(n_series)

    def test(link: Array, target: Array) -> tuple[Array, Array, Array]:
        return with_parents(link, target, targets[:0], targets[0])

    # Sources with like numbers of parents share a batch, whose loop ends with the longest.
    order = jnp.argsort(count)
    links = (order[:, None] + n_series * jnp.array(lags)[None, :]).ravel()
    results = jax.lax.map(
        lambda link: jax.vmap(partial(test, link))(targets),
        links,
        batch_size=batch_size(len(links), n_series * (capacity + 1) ** 2),
    )
    rank = jnp.argsort(order)
    r, conditions, sound = (x.reshape(n_series, -1, n_series)[rank].swapaxes(0, 1) for x in results)
    return r, conditions, sound


def _partial_out(
    among: Array, xy: Array, yy: Array, extra: Array, steps: Array
) -> tuple[Array, ...]:
    """The covariances given the `extra` among the first `steps` columns, and the least pivot."""
    pivot = jnp.ones_like(yy)
    # A step costs the square of the width, so the columns that are done are cut off now and then.
    while len(extra):
        done = len(extra) if len(extra) < 24 else round_up(len(extra) // 4, 8)
        state = among, among[0], xy, yy, pivot
        among, _, xy, yy, pivot = padded_loop(
            _eliminate, done, jnp.minimum(steps, done), state, extra
        )
        among, xy, extra, steps = among[done:, done:], xy[done:], extra[done:], steps - done
    return among, xy, yy, pivot


def _eliminate(k: Array, state: tuple[Array, ...], extra: Array) -> tuple[Array, ...]:
    """Partial column k out of the covariances. Carrying its row lets the update work in place."""
    among, row, xy, yy, pivot = state
    variance = jnp.where(extra[k], row[k], 1)
    multiple = jnp.where(extra[k], row / variance, 0)
    among -= jnp.outer(multiple, row)
    yy -= jnp.where(extra[k], xy[k] ** 2 / variance, 0)
    return among, among[k + 1], xy - multiple * xy[k], yy, jnp.minimum(pivot, variance)
