"""What PCMCI, PCMCI+ and the bootstrap share: checked input, the parent search, and its verdict."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from netcs_jax.core.arrays import (
    ArrayLike,
    Levels,
    check_count,
    check_probability,
    is_traced,
    round_up,
)
from netcs_jax.core.causal.selection import Parents, select_eagerly, select_with_room
from netcs_jax.core.checks import compiled
from netcs_jax.core.linalg.cholesky import whiten
from netcs_jax.core.series.lagged import counted_steps, lagged_correlation
from netcs_jax.core.status import Status, first_failure, status_if

MAX_TRACED_CANDIDATES = 128
MAX_LAGGED_COLUMNS = 16_000


class Problem(NamedTuple):
    series: Array
    counted: Array
    """How often each time step counts as a target sample."""
    levels: ArrayLike


class Conditions(NamedTuple):
    """All that the tests of links need."""

    correlation: Array
    samples: Array
    parents: Array
    """[target, slot]: columns of the correlation matrix."""
    n_parents: Array
    status: Array


def checked_problem(
    series: ArrayLike,
    tau_min: int,
    tau_max: int,
    pc_alpha: Levels,
    keep: ArrayLike | None,
    segment: ArrayLike | None,
) -> tuple[Problem, range]:
    """The problem and its lags."""
    values = jnp.asarray(series, float)
    steps, n_series = values.shape
    check_count("tau_min", tau_min, 0)
    check_count("tau_max", tau_max, max(1, tau_min))
    check_count("the number of series", n_series, 1)
    if steps < 2 * tau_max + 3:
        raise ValueError(
            f"Too few samples: tau_max={tau_max} needs at least {2 * tau_max + 3} time steps, "
            f"but series has {steps}. Time is the first axis."
        )
    if (columns := n_series * (2 * tau_max + 1)) > MAX_LAGGED_COLUMNS:
        raise ValueError(
            f"{n_series} series at tau_max={tau_max} make {columns} lagged columns, past the limit "
            f"of {MAX_LAGGED_COLUMNS}, and would need {24 * columns**2 / 1e9:.0f} GB. Time is the "
            "first axis."
        )
    check_probability("pc_alpha", pc_alpha)
    # Known levels stay on the host, where an eager search reads them.
    numpy = jnp if any(map(is_traced, jax.tree.leaves(pc_alpha))) else np
    levels = numpy.asarray(pc_alpha, values.dtype).ravel()
    if not levels.size:
        raise ValueError("pc_alpha needs at least one level")
    counted = _counted_steps(values, 2 * tau_max, keep, segment)
    return Problem(values, counted, levels), range(tau_min, tau_max + 1)


def parent_capacity(problem: Problem, lags: range, max_parents: int | None) -> int | None:
    """The static room for parents, or None where an eager call can find it."""
    candidates = problem.series.shape[1] * (lags.stop - max(1, lags.start))
    if max_parents is not None:
        check_count("max_parents", max_parents, 1)
        return min(max_parents, candidates)
    if not any(map(is_traced, problem)):
        return None
    if candidates > MAX_TRACED_CANDIDATES:
        raise ValueError(
            f"Room for all {candidates} candidate parents is too large under a JAX transform: "
            "pass max_parents. An eager call shows the need as .parents.sum((0, 2)).max()"
        )
    return candidates


def find_conditions(problem: Problem, lags: range, capacity: int | None) -> Conditions:
    """Correlate the lagged series and select each one's parents."""
    correlation, samples, status = _correlate(problem.series, problem.counted, 2 * lags[-1])
    if capacity is None:
        parents = select_eagerly(correlation, samples, problem.levels, lags)
        # With the link itself a test is then a multiple of four columns wide, and vectorises well.
        most = max(parents.number.tolist())
        capacity = round_up(most + 1, 4 if most < 24 else 8) - 1
    else:
        parents = select_with_room(correlation, samples, problem.levels, lags, capacity)
    columns, status = _verdict(status, parents, capacity)
    return Conditions(correlation, samples, columns, parents.number, status)


_counted_steps = compiled("window")(counted_steps)


@compiled("window")
def _correlate(series: Array, counted: Array, window: int) -> tuple[Array, Array, Array]:
    """The lagged correlations, their samples, and whether anything can be tested on them."""
    correlation, samples = lagged_correlation(series, counted, window)
    n_series = series.shape[1]
    # More series than samples are always collinear, yet their small conditioning sets need not be.
    everyone = jnp.where(samples > n_series + 1, n_series, 0)
    _, independent = whiten(correlation[:n_series, :n_series], everyone)
    independent &= jnp.all(jnp.diagonal(correlation) > 0)
    status = first_failure(
        status_if(samples < 3, Status.TOO_FEW_SAMPLES),
        status_if(~independent, Status.ILL_CONDITIONED),
    )
    return correlation, samples, status


@compiled("capacity")
def _verdict(earlier: Array, parents: Parents, capacity: int) -> tuple[Array, Array]:
    crowded = status_if(parents.number.max() > capacity, Status.OVERFLOW)
    return parents.columns[:, :capacity], first_failure(earlier, parents.status, crowded)


def parent_links(conditions: Conditions, n_lags: int) -> Array:
    """The parents as a boolean [source, target, lag]."""
    columns = conditions.parents
    n_series, capacity = columns.shape
    chosen = jnp.arange(capacity)[None, :] < conditions.n_parents[:, None]
    index = columns % n_series, jnp.arange(n_series)[:, None], columns // n_series
    return jnp.zeros((n_series, n_series, n_lags), bool).at[index].max(chosen)
