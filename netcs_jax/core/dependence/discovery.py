"""PCMCI: from series to a graph of lagged links."""

from collections.abc import Sequence
from functools import partial

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Real, Shaped

from netcs_jax.core.arrays import (
    Scalar,
    check_count,
    check_probability,
    compiled,
    is_traced,
    round_up,
    shaped,
)
from netcs_jax.core.dependence.mci import mci_correlations
from netcs_jax.core.dependence.regression import whiten
from netcs_jax.core.dependence.selection import Parents, select_parents
from netcs_jax.core.dependence.student import correlation_p_value
from netcs_jax.core.loops import in_small_batches
from netcs_jax.core.series.lagged import counted_steps, lagged_correlation
from netcs_jax.core.status import Result, Status, first_failure, nan_unless_ok, status_if

MAX_TRACED_CANDIDATES = 128
MAX_LAGGED_COLUMNS = 16_000


class CausalGraph(Result):
    """Links found by PCMCI, indexed [source, target, lag]. A failed graph has no links."""

    val_matrix: Float[Array, "*batch series series lag"]
    """MCI partial correlations; 0 where no test is made."""
    p_matrix: Float[Array, "*batch series series lag"]
    """Their two-sided p-values; 1 where no test is made."""
    links: Bool[Array, "*batch series series lag"]
    """p ≤ alpha. Links at lag 0 are symmetric and unoriented."""
    parents: Bool[Array, "*batch series series lag"]
    """The conditions that the selection step chose."""


def pcmci(
    series: Real[ArrayLike, "time series"],
    *,
    tau_max: int,
    tau_min: int = 0,
    pc_alpha: Scalar | Sequence[Scalar] = 0.05,
    alpha: Scalar = 0.05,
    keep: Bool[ArrayLike, " time"] | None = None,
    segment: Shaped[ArrayLike, " time"] | None = None,
    max_parents: int | None = None,
) -> CausalGraph:
    """Find lagged links by PCMCI with partial correlation (Runge et al. 2019).

    Tests X(t − τ) ⫫ Y(t) | parents(Y) ∖ X(t − τ), parents(X(t − τ)) for τ = tau_min…tau_max.

    Args:
        series: evenly spaced in time. A sample is dropped if any series is NaN within the
            2·tau_max steps up to it.
        pc_alpha: level of the parent search; given several, each target takes that of least AIC.
        alpha: level at which a test gives a link.
        keep: True where a target sample counts. Its drivers may lie in steps that do not.
        segment: labels of runs; no lag reaches across a change of label.
        max_parents: room for each target's parents; exceeding it gives `Status.OVERFLOW`. With
            None an eager call finds the size, and a traced call makes room for all candidates,
            which is slow and is refused past 128 of them.

    Static: `tau_max`, `tau_min`, `max_parents`. The statistics are differentiable in `series`.
    """
    values = shaped("series", series, time=None, series=None)
    steps, n_series = values.shape
    _check_sizes(steps, n_series, tau_min, tau_max)
    check_probability("pc_alpha", pc_alpha)
    check_probability("alpha", alpha)
    levels = shaped("pc_alpha", jnp.atleast_1d(jnp.asarray(pc_alpha)), level=None)
    if not levels.size:
        raise ValueError("pc_alpha needs at least one level")

    lags, alpha = range(tau_min, tau_max + 1), shaped("alpha", alpha)
    counted = _counted_steps(values, 2 * tau_max, keep, segment)
    candidates = n_series * len(range(max(1, tau_min), tau_max + 1))

    if max_parents is not None:
        check_count("max_parents", max_parents, 1)
        return _at_capacity(values, counted, levels, alpha, lags, min(max_parents, candidates))
    if any(map(is_traced, (values, counted, levels))):
        if candidates > MAX_TRACED_CANDIDATES:
            raise ValueError(
                f"Room for all {candidates} candidate parents is too large under a JAX transform: "
                "pass max_parents. An eager call shows the need as .parents.sum((0, 2)).max()"
            )
        return _at_capacity(values, counted, levels, alpha, lags, candidates)

    correlation, samples = _correlate(values, counted, 2 * tau_max)
    select = partial(select_parents, correlation, samples, levels, lags)
    capacity = min(24, candidates)
    while (parents := select(capacity)).status.item() == Status.OVERFLOW:
        capacity = min(2 * capacity, candidates)
    # With the link itself a test is then a multiple of four columns wide, which vectorises well.
    capacity = min(round_up(max(parents.number.tolist()) + 1, 4) - 1, capacity)
    return _test_links(correlation, samples, parents, alpha, lags, capacity)


def _check_sizes(steps: int, n_series: int, tau_min: int, tau_max: int) -> None:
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
            f"of {MAX_LAGGED_COLUMNS}. Time is the first axis."
        )


_counted_steps = compiled("window")(counted_steps)
_correlate = compiled("window")(lagged_correlation)


@compiled("lags", "capacity")
def _at_capacity(
    series: Array, counted: Array, levels: Array, alpha: Array, lags: range, capacity: int
) -> CausalGraph:
    n_series = series.shape[1]
    # The search can hold a few more conditions than it ends up keeping.
    room = min(capacity + max(3, capacity // 4), n_series * (lags.stop - max(1, lags.start)))

    def discover(series: Array, counted: Array, levels: Array, alpha: Array) -> CausalGraph:
        correlation, samples = lagged_correlation(series, counted, 2 * lags[-1])
        parents = select_parents(correlation, samples, levels, lags, room)
        return _test_links(correlation, samples, parents, alpha, lags, capacity)

    member_elements = len(lags) * (n_series * (capacity + 1)) ** 2
    return in_small_batches(discover, member_elements)(series, counted, levels, alpha)


@compiled("lags", "capacity")
def _test_links(
    correlation: Array,
    samples: Array,
    parents: Parents,
    alpha: Array,
    lags: range,
    capacity: int,
) -> CausalGraph:
    n_series = len(parents.number)
    columns = parents.columns[:, :capacity]
    r, conditions, sound = mci_correlations(correlation, columns, parents.number, lags)
    df = samples - 2 - conditions.astype(samples.dtype)
    p = correlation_p_value(r, jnp.maximum(df, 1))
    tested = jnp.ones(r.shape, bool)
    if lags.start == 0:
        # Both directions have the same conditions, so they differ by rounding alone.
        upper = ~jnp.tri(n_series, dtype=bool)
        r, p = (x.at[0].set(jnp.where(upper, x[0], x[0].T)) for x in (r, p))
        tested = tested.at[0].set(upper | upper.T)

    # More series than samples are always collinear, yet their small conditioning sets need not be.
    everyone = jnp.where(samples > n_series + 1, n_series, 0)
    _, independent = whiten(correlation[:n_series, :n_series], everyone)
    independent &= jnp.all(jnp.diagonal(correlation) > 0)
    status = first_failure(
        status_if(samples < 3, Status.TOO_FEW_SAMPLES),
        status_if(~independent, Status.ILL_CONDITIONED),
        parents.status,
        status_if(parents.number.max() > capacity, Status.OVERFLOW),
        status_if(jnp.any(tested & (df < 1)), Status.TOO_FEW_SAMPLES),
        status_if(~sound.all(), Status.ILL_CONDITIONED),
    )

    def by_link(values: Array, untested: float) -> Array:
        values = jnp.where(tested, values, untested).transpose(1, 2, 0)
        padded = jnp.pad(values, ((0, 0), (0, 0), (lags.start, 0)), constant_values=untested)
        return nan_unless_ok(status, padded)

    ok = status == Status.OK.value
    chosen = (jnp.arange(capacity)[None, :] < parents.number[:, None]) & ok
    is_parent = jnp.zeros((n_series, n_series, lags.stop), bool)
    index = columns % n_series, jnp.arange(n_series)[:, None], columns // n_series
    return CausalGraph(
        status=status,
        val_matrix=by_link(r, 0.0),
        p_matrix=by_link(p, 1.0),
        links=by_link(p, jnp.inf) <= alpha,
        parents=is_parent.at[index].max(chosen),
    )
