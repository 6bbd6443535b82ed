"""PCMCI+: lagged links, and lag-0 links with their direction (Runge 2020)."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Bool, Real, Shaped

from netcs_jax.core.arrays import ArrayLike, Scalar, check_count, is_traced
from netcs_jax.core.causal.discovery import Discovery, OrientedGraph
from netcs_jax.core.causal.mci import mci_test
from netcs_jax.core.causal.orientation import orient, unshielded_triples
from netcs_jax.core.causal.problem import (
    Conditions,
    checked_problem,
    find_conditions,
    parent_capacity,
    parent_links,
)
from netcs_jax.core.causal.subsets import Evidence, pool_sizes, run_subset_tests
from netcs_jax.core.checks import checked, compiled
from netcs_jax.core.status import Status, nan_unless_ok

# Subsets of 27 neighbours are past the limit on tests already.
_MOST_NEIGHBOURS = 32


class PCMCIPlus(Discovery):
    """`pcmci_plus` with these options."""

    _: KW_ONLY
    pc_alpha: Scalar = 0.01
    max_parents: int | None = eqx.field(static=True, default=None)
    max_neighbours: int | None = eqx.field(static=True, default=None)
    f1_rule: ClassVar[str] = "symmetric"

    def __call__(self, series: ArrayLike, **samples: Any) -> OrientedGraph:
        return pcmci_plus(series, **self.options, **samples)


@checked
def pcmci_plus(
    series: Real[ArrayLike, "time series"],
    *,
    tau_max: int,
    pc_alpha: Scalar = 0.01,
    keep: Bool[ArrayLike, " time"] | None = None,
    segment: Shaped[ArrayLike, " time"] | None = None,
    max_parents: int | None = None,
    max_neighbours: int | None = None,
) -> OrientedGraph:
    """Find lagged and contemporaneous links by PCMCI+ with partial correlation (Runge 2020).

    A link stays if its MCI test passes at `pc_alpha` given every subset of the target's lag-0
    neighbours. Colliders are then found by majority vote, and Meek's rules orient what follows.
    `p_matrix` holds a link's largest p-value and `val_matrix` that test's r; they are 1 and 0 for
    lagged links that the parent search dropped.

    `max_neighbours` is room for the lag-0 conditions of one test, and acts like `max_parents`.
    Other arguments are as in `pcmci`. Static: `tau_max`, `max_parents`, `max_neighbours`.
    The result is that of a discrete search, and carries no gradient.
    """
    values, alpha = jax.lax.stop_gradient((series, pc_alpha))
    problem, lags = checked_problem(values, 0, tau_max, alpha, keep, segment)
    conditions = find_conditions(problem, lags, parent_capacity(problem, lags, max_parents))
    search = partial(_search, conditions, alpha, len(lags))
    most = max(1, min(values.shape[1] - 1, _MOST_NEIGHBOURS))
    if max_neighbours is not None:
        check_count("max_neighbours", max_neighbours, 1)
        return search(min(max_neighbours, most))
    if is_traced(conditions.status):
        return search(most)
    room = min(8, most)
    while (graph := search(room)).status.item() == Status.OVERFLOW and room < most:
        room = min(2 * room, most)
    return graph


@compiled("n_lags", "capacity")
def _search(conditions: Conditions, alpha: Scalar, n_lags: int, capacity: int) -> OrientedGraph:
    # Members have queues of their own lengths, so they take turns.
    return sequential_vmap(lambda c, a: _search_one(c, a, n_lags, capacity))(conditions, alpha)


def _search_one(conditions: Conditions, alpha: Array, n_lags: int, capacity: int) -> OrientedGraph:
    n_series = len(conditions.parents)
    test = mci_test(conditions.correlation, conditions.parents, conditions.n_parents)
    run = partial(run_subset_tests, test, conditions.samples, alpha, capacity)
    parents = parent_links(conditions, n_lags)
    start = (
        parents.at[:, :, 0]
        .set(~jnp.eye(n_series, dtype=bool))
        .transpose(2, 0, 1)
        .reshape(-1, n_series)
    )
    votes = jnp.zeros((*start.shape, n_series), int)
    blank = Evidence(
        jnp.full(start.shape, -1.0),
        jnp.zeros(start.shape),
        votes[:, :, 0],
        votes,
        conditions.status,
    )

    def either_way(values: Array, combine: Callable) -> Array:
        return values.at[:n_series].set(
            combine(values[:n_series], values[:n_series].swapaxes(0, 1))
        )

    def unfinished(links: Array, pairs: Array, size: Array, seen: Evidence) -> Array:
        return jnp.any(pairs & (pool_sizes(links) >= size)) & (seen.status == Status.OK.value)

    def prune(state: tuple[Array, Array, Evidence]) -> tuple[Array, Array, Evidence]:
        links, size, seen = state
        seen = run(links, links, size, seen)
        return links & (either_way(seen.p, jnp.maximum) <= alpha), size + 1, seen

    zero = jnp.zeros((), int)
    links, _, skeleton = jax.lax.while_loop(
        lambda s: unfinished(s[0], *s), prune, (start, zero, blank)
    )

    triples = unshielded_triples(links)
    ends = triples.any(axis=1)
    _, poll = jax.lax.while_loop(
        lambda s: unfinished(links, ends, *s),
        lambda s: (s[0] + 1, run(links, ends, *s)),
        (zero, blank._replace(status=skeleton.status)),
    )
    separating = either_way(poll.separating, jnp.add)[:, None, :]
    with_middle = either_way(poll.containing, jnp.add).swapaxes(1, 2)
    collider, ambiguous = triples & (2 * with_middle < separating), 2 * with_middle == separating
    oriented, conflicting = orient(links, collider, ambiguous)

    p, r = skeleton.p[:n_series], skeleton.r[:n_series]
    decides = (p > p.T) | ((p == p.T) & jnp.tri(n_series, dtype=bool))
    r = skeleton.r.at[:n_series].set(jnp.where(decides, r, r.T))
    p = jnp.where(start, either_way(skeleton.p, jnp.maximum), 1)

    def by_link(values: Array) -> Array:
        return values.reshape(n_lags, n_series, n_series).transpose(1, 2, 0)

    ok = poll.status == Status.OK.value
    return OrientedGraph(
        status=poll.status,
        val_matrix=nan_unless_ok(poll.status, by_link(r)),
        p_matrix=nan_unless_ok(poll.status, by_link(p)),
        links=by_link(links) & ok,
        parents=parents & ok,
        oriented=oriented & ok,
        conflicting=conflicting & ok,
    )
