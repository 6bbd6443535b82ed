"""PC1: the search for each series' likely parents (Runge et al. 2019)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from netcs_jax.core.arrays import ArrayLike, round_up
from netcs_jax.core.causal.student import critical_correlation
from netcs_jax.core.checks import compiled
from netcs_jax.core.linalg.cholesky import least_pivot, regress
from netcs_jax.core.loops import ensemble_max
from netcs_jax.core.status import Status, first_failure, status_if

_DROPPED = -1.0
_State = tuple[Array, Array, Array]
"""The number of conditions q, each candidate's least |r| so far, and the status."""


class Parents(NamedTuple):
    """Each target's parents, strongest first, as padded columns of the lagged matrix."""

    columns: Array
    number: Array
    aic: Array
    status: Array


def candidate_columns(n_series: int, lags: range) -> slice:
    return slice(max(1, lags.start) * n_series, lags.stop * n_series)


@compiled("lags", "capacity")
def select_with_room(
    correlation: Array, samples: Array, levels: ArrayLike, lags: range, capacity: int
) -> Parents:
    """The parents of least AIC over the levels, where a target may have `capacity` of them."""
    candidates = candidate_columns(_n_series(correlation, lags), lags)
    # The search can hold a few more conditions than it ends up keeping.
    room = min(capacity + max(3, capacity // 4), candidates.stop - candidates.start)
    search = partial(_search, correlation, samples, lags=lags, capacity=room)
    return _least_aic(jax.lax.map(search, levels))


def select_eagerly(correlation: Array, samples: Array, levels: ArrayLike, lags: range) -> Parents:
    """The same for known values, with the room that each level turns out to need."""
    candidates = candidate_columns(_n_series(correlation, lags), lags)
    most, found = candidates.stop - candidates.start, []
    listed, per_level = levels.tolist(), 0.0
    for level in listed:
        # Roughly this many pass by chance, or more where the last level showed that samples are
        # few. A wrong guess costs a second search. Several levels share code by coarser sizes.
        need = int(12 + level * max(most / 4, per_level))
        room = min(16 if need <= 16 and len(listed) == 1 else round_up(need, 24), most)
        search = partial(_search, correlation, samples, level, lags)
        while (parents := search(room)).status.item() == Status.OVERFLOW:
            room = min(round_up(3 * room // 2, 24), most)
        if len(listed) == 1:
            return parents
        found.append(jax.device_get(parents))
        per_level = (found[-1].number.max() - 12) / max(level, 0.05)
    width = max(each.columns.shape[1] for each in found)
    padded = [
        p._replace(columns=np.pad(p.columns, ((0, 0), (0, width - p.columns.shape[1]))))
        for p in found
    ]
    return _least_aic(jax.tree.map(lambda *fields: jnp.asarray(np.stack(fields)), *padded))


def _n_series(correlation: Array, lags: range) -> int:
    return len(correlation) // (2 * lags[-1] + 1)


@jax.jit
def _least_aic(found: Parents) -> Parents:
    best = jnp.argmin(found.aic, axis=0), jnp.arange(found.aic.shape[1])
    return Parents(
        found.columns[best], found.number[best], found.aic[best], first_failure(*found.status)
    )


@compiled("lags", "capacity")
def _search(
    correlation: Array, samples: Array, pc_alpha: ArrayLike, lags: range, capacity: int
) -> Parents:
    correlation, samples, level = jax.lax.stop_gradient(
        (correlation, samples, jnp.asarray(pc_alpha, float))
    )
    n_series = _n_series(correlation, lags)
    candidates, targets = candidate_columns(n_series, lags), jnp.arange(n_series)
    df = samples - 2 - jnp.arange(capacity, dtype=samples.dtype)
    critical = critical_correlation(level, jnp.maximum(df, 1))
    sweeps = partial(_sweeps, critical, df)

    def test_all(q: Array, top: Array) -> tuple[Array, Array]:
        return jax.vmap(partial(_partial_correlations, correlation, candidates, q))(targets, top)

    columns = jnp.tile(jnp.arange(candidates.start, candidates.stop), (n_series, 1))
    state = jnp.zeros((), int), jnp.full(columns.shape, 2, df.dtype), jnp.zeros((), jnp.int32)
    few = 3 * capacity // 2
    if columns.shape[1] <= 3 * few:
        _, strength, status = sweeps(test_all, 0, state)
    else:
        # Most candidates drop out early. The long rest of the search needs only the few left.
        q, strength, status = sweeps(test_all, few, state)
        crowded = status_if(_remaining(strength).max() > few, Status.OVERFLOW)
        left = jnp.argsort(-strength, axis=1)[:, :few]
        strength, columns = (jnp.take_along_axis(x, left, axis=1) for x in (strength, columns))
        own = jnp.concatenate([columns, targets[:, None]], axis=1)
        local = correlation[own[:, :, None], own[:, None, :]]

        def test_few(q: Array, top: Array) -> tuple[Array, Array]:
            test = jax.vmap(_partial_correlations, in_axes=(0, None, None, None, 0))
            return test(local, slice(0, few), q, jnp.array(few), top)

        _, strength, status = sweeps(test_few, 0, (q, strength, first_failure(status, crowded)))

    count = _remaining(strength)
    top = _strongest(strength, jnp.minimum(ensemble_max(count), capacity), capacity)
    columns = jnp.take_along_axis(columns, top, axis=1)
    fit = jax.vmap(partial(regress, correlation))(targets, columns, count)
    aic = samples * jnp.log(fit.unexplained) + 2 * count.astype(samples.dtype)
    status = first_failure(status, status_if(count.max() > capacity, Status.OVERFLOW))
    return Parents(columns, count, aic, status)


def _remaining(strength: Array) -> Array:
    return jnp.sum(strength > _DROPPED, axis=-1)


def _sweeps(critical: Array, df: Array, test: Callable, until: int, state: _State) -> _State:
    """Test with q = 0, 1, … conditions until no target has more than q, or `until`, candidates."""

    def unfinished(room: int, state: _State) -> Array:
        q, strength, status = state
        most = jnp.where(status == Status.OK.value, _remaining(strength).max(), 0)
        return (ensemble_max(most) > jnp.maximum(q, until)) & (q < room)

    def sweep(room: int, state: _State) -> _State:
        q, strength, status = state
        r, sound = test(q, _strongest(strength, q + 1, room))
        tested = (_remaining(strength) > q)[:, None] & (strength > _DROPPED)
        updated = jnp.where(r >= critical[q], jnp.minimum(strength, r), _DROPPED)
        status = first_failure(
            status,
            status_if(tested.any() & (df[q] < 1), Status.TOO_FEW_SAMPLES),
            status_if(jnp.any(tested & ~sound), Status.ILL_CONDITIONED),
        )
        return q + 1, jnp.where(tested, updated, strength), status

    # A sweep costs the square of its room, so the early ones of a long search take less.
    early = len(df) // (3 if until else 2)
    for room in (early, len(df)) if len(df) > 40 else (len(df),):
        state = jax.lax.while_loop(partial(unfinished, room), partial(sweep, room), state)
    return state


def _strongest(strength: Array, count: Array, capacity: int) -> Array:
    """Positions of the `count` largest values of each row. On a CPU this beats sorting."""
    positions = jnp.arange(strength.shape[1])[None, :]

    def take(slot: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        left, top = state
        best = jnp.argmax(left, axis=1)
        return jnp.where(positions == best[:, None], -jnp.inf, left), top.at[:, slot].set(best)

    return jax.lax.fori_loop(0, count, take, (strength, jnp.zeros((len(strength), capacity), int)))[
        1
    ]


def _partial_correlations(
    correlation: Array, candidates: slice, q: Array, target: Array, top: Array
) -> tuple[Array, Array]:
    """|r| of every candidate with the target given the q strongest others, and its soundness."""
    slots = jnp.arange(len(top))
    predictors = candidates.start + top
    fit = regress(correlation, target, predictors, q + 1)
    tiny = least_pivot(correlation.dtype)

    # Most candidates are conditioned on the same q strongest.
    leading = slots < q
    loadings = jnp.where(leading[:, None], fit.whitener, 0) @ correlation[:, candidates][predictors]
    projection = jnp.where(leading, fit.projection, 0)
    variance = 1 - jnp.sum(loadings**2, axis=0)
    covariance = correlation[target, candidates] - projection @ loadings
    squared = covariance**2 / (variance * (1 - projection @ projection))

    # Each of those q is conditioned on the rest of the q + 1 strongest: a leave-one-out fit.
    gain = fit.coefficients**2 / jnp.sum(fit.whitener**2, axis=0)
    among = jnp.where(leading, top, len(squared))
    squared = squared.at[among].set(gain / (gain + fit.unexplained), mode="drop")
    variance = variance.at[among].set(1, mode="drop")
    return jnp.sqrt(squared), fit.sound & (fit.unexplained > tiny) & (variance > tiny)
