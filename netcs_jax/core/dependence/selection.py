"""PC1: the search for each series' likely parents (Runge et al. 2019)."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from netcs_jax.core.arrays import compiled
from netcs_jax.core.dependence.regression import least_pivot, regress
from netcs_jax.core.dependence.student import critical_correlation
from netcs_jax.core.loops import ensemble_max
from netcs_jax.core.status import Status, first_failure, status_if

_DROPPED = -1.0


class Parents(NamedTuple):
    """Each target's parents, strongest first, as padded columns of the lagged matrix."""

    columns: Array
    number: Array
    status: Array


@compiled("lags", "capacity")
def select_parents(
    correlation: Array,
    samples: Array,
    pc_alphas: Array,
    lags: range,
    capacity: int,
) -> Parents:
    """Run PC1 at each level, and keep for each target the parents of least AIC."""
    correlation, samples, pc_alphas = jax.lax.stop_gradient((correlation, samples, pc_alphas))
    n_series = len(correlation) // (2 * lags[-1] + 1)
    candidates = slice(max(1, lags.start) * n_series, lags.stop * n_series)
    search = partial(_search, correlation, samples, candidates, n_series, capacity)
    parents, aic = jax.vmap(search)(pc_alphas)
    best, targets = jnp.argmin(aic, axis=0), jnp.arange(n_series)
    return Parents(
        parents.columns[best, targets],
        parents.number[best, targets],
        first_failure(*parents.status),
    )


def _search(
    correlation: Array,
    samples: Array,
    candidates: slice,
    n_series: int,
    capacity: int,
    pc_alpha: Array,
) -> tuple[Parents, Array]:
    targets, slots = jnp.arange(n_series), jnp.arange(capacity)
    df = samples - 2 - slots.astype(samples.dtype)
    critical = critical_correlation(pc_alpha, jnp.maximum(df, 1))

    def remaining(strength: Array) -> Array:
        return jnp.sum(strength > _DROPPED, axis=-1)

    def unfinished(state: tuple[Array, Array, Array]) -> Array:
        q, strength, status = state
        most = jnp.where(status == Status.OK.value, remaining(strength).max(), 0)
        return (ensemble_max(most) > q) & (q < capacity)

    def sweep(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        q, strength, status = state
        top = _strongest(strength, q + 1, capacity)
        test = partial(_partial_correlations, correlation, candidates, q)
        r, sound = jax.vmap(test)(targets, top)
        tested = (remaining(strength) > q)[:, None] & (strength > _DROPPED)
        updated = jnp.where(r >= critical[q], jnp.minimum(strength, r), _DROPPED)
        status = first_failure(
            status,
            status_if(tested.any() & (df[q] < 1), Status.TOO_FEW_SAMPLES),
            status_if(jnp.any(tested & ~sound), Status.ILL_CONDITIONED),
        )
        return q + 1, jnp.where(tested, updated, strength), status

    untested = jnp.full((n_series, candidates.stop - candidates.start), 2, correlation.dtype)
    start = jnp.zeros((), int), untested, jnp.zeros((), jnp.int32)
    _, strength, status = jax.lax.while_loop(unfinished, sweep, start)

    count = remaining(strength)
    most = jnp.minimum(ensemble_max(count), capacity)
    columns = candidates.start + _strongest(strength, most, capacity)
    fit = jax.vmap(partial(regress, correlation))(targets, columns, count)
    aic = samples * jnp.log(fit.unexplained) + 2 * count.astype(samples.dtype)
    status = first_failure(status, status_if(count.max() > capacity, Status.OVERFLOW))
    return Parents(columns, count, status), aic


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
