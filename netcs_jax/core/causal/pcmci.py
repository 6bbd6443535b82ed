"""PCMCI: from series to a graph of lagged links."""

from dataclasses import KW_ONLY
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Real, Shaped

from netcs_jax.core.arrays import ArrayLike, Levels, Scalar, check_probability
from netcs_jax.core.causal.discovery import CausalGraph, Discovery
from netcs_jax.core.causal.mci import mci_correlations
from netcs_jax.core.causal.multiple_tests import benjamini_hochberg
from netcs_jax.core.causal.problem import (
    Conditions,
    Problem,
    checked_problem,
    find_conditions,
    parent_capacity,
    parent_links,
)
from netcs_jax.core.causal.student import correlation_p_value
from netcs_jax.core.checks import checked, compiled
from netcs_jax.core.loops import in_small_batches
from netcs_jax.core.status import Status, first_failure, nan_unless_ok, status_if


class PCMCI(Discovery):
    """`pcmci` with these options."""

    _: KW_ONLY
    tau_min: int = eqx.field(static=True, default=0)
    pc_alpha: Levels = 0.05
    alpha: Scalar = 0.05
    max_parents: int | None = eqx.field(static=True, default=None)
    fdr: bool = eqx.field(static=True, default=False)

    def __call__(self, series: ArrayLike, **samples: Any) -> CausalGraph:
        return pcmci(series, **self.options, **samples)


@checked
def pcmci(
    series: Real[ArrayLike, "time series"],
    *,
    tau_max: int,
    tau_min: int = 0,
    pc_alpha: Levels = 0.05,
    alpha: Scalar = 0.05,
    keep: Bool[ArrayLike, " time"] | None = None,
    segment: Shaped[ArrayLike, " time"] | None = None,
    max_parents: int | None = None,
    fdr: bool = False,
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
        fdr: adjust `p_matrix` by Benjamini–Hochberg, so that alpha is a false discovery rate.
            Lagged links are one family of tests, and lag-0 pairs another.

    Static: `tau_max`, `tau_min`, `max_parents`, `fdr`. Differentiable in `series`.
    """
    problem, lags = checked_problem(series, tau_min, tau_max, pc_alpha, keep, segment)
    check_probability("alpha", alpha)
    capacity = parent_capacity(problem, lags, max_parents)
    return discover(problem, alpha, lags, capacity, fdr)


def discover(
    problem: Problem, alpha: Scalar, lags: range, capacity: int | None, fdr: bool
) -> CausalGraph:
    """PCMCI on a checked problem."""
    if capacity is None:
        return _test_links(find_conditions(problem, lags, None), alpha, lags, fdr)
    return _at_capacity(problem, alpha, lags, capacity, fdr)


@compiled("lags", "capacity", "fdr")
def _at_capacity(
    problem: Problem, alpha: Scalar, lags: range, capacity: int, fdr: bool
) -> CausalGraph:
    def one(problem: Problem, alpha: Array) -> CausalGraph:
        return _test_links(find_conditions(problem, lags, capacity), alpha, lags, fdr)

    member_elements = len(lags) * (problem.series.shape[1] * (capacity + 1)) ** 2
    return in_small_batches(one, member_elements)(problem, alpha)


@compiled("lags", "fdr")
def _test_links(given: Conditions, alpha: Scalar, lags: range, fdr: bool) -> CausalGraph:
    n_series, samples = len(given.parents), given.samples
    r, conditions, sound = mci_correlations(given.correlation, given.parents, given.n_parents, lags)
    df = samples - 2 - conditions.astype(samples.dtype)
    p = correlation_p_value(r, jnp.maximum(df, 1))
    tested = jnp.ones(r.shape, bool)
    if fdr:
        p = benjamini_hochberg(p, tested.at[0].set(lags.start > 0))
    if lags.start == 0:
        # Both directions have the same conditions, so they differ by rounding alone.
        upper = ~jnp.tri(n_series, dtype=bool)
        p = p.at[0].set(benjamini_hochberg(p[0], upper)) if fdr else p
        r, p = (x.at[0].set(jnp.where(upper, x[0], x[0].T)) for x in (r, p))
        tested = tested.at[0].set(upper | upper.T)

    status = first_failure(
        given.status,
        status_if(jnp.any(tested & (df < 1)), Status.TOO_FEW_SAMPLES),
        status_if(~sound.all(), Status.ILL_CONDITIONED),
    )

    def by_link(values: Array, untested: float) -> Array:
        values = jnp.where(tested, values, untested).transpose(1, 2, 0)
        padded = jnp.pad(values, ((0, 0), (0, 0), (lags.start, 0)), constant_values=untested)
        return nan_unless_ok(status, padded)

    return CausalGraph(
        status=status,
        val_matrix=by_link(r, 0.0),
        p_matrix=by_link(p, 1.0),
        links=by_link(p, jnp.inf) <= alpha,
        parents=parent_links(given, lags.stop) & (status == Status.OK.value),
    )
