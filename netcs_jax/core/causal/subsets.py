"""MCI tests given every subset of a target's lag-0 neighbours, as one queue of work."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from netcs_jax.core.causal.mci import MciTest
from netcs_jax.core.causal.student import correlation_p_value
from netcs_jax.core.status import Status, first_failure, status_if

MAX_TESTS = 10**8
_AT_ONCE = 128


class Evidence(NamedTuple):
    """What the tests of each [column, target] have shown."""

    p: Array
    """The largest p-value."""
    r: Array
    """That test's partial correlation."""
    separating: Array
    """Twice the number of subsets with p > alpha. One that both ends offer counts half at each."""
    containing: Array
    """[column, target, series]: the same, for subsets that hold the series."""
    status: Array


def pool_sizes(links: Array) -> Array:
    """[column, target]: the target's lag-0 neighbours other than that column."""
    adjacent = links[: links.shape[1]].astype(int)
    return adjacent.sum(axis=0)[None, :] - jnp.zeros(links.shape, int).at[: len(adjacent)].set(
        adjacent
    )


def run_subset_tests(
    test: MciTest,
    samples: Array,
    alpha: Array,
    capacity: int,
    links: Array,
    pairs: Array,
    size: Array,
    evidence: Evidence,
) -> Evidence:
    """Add the tests of these [column, target] `pairs` given each subset of this `size`."""
    n_series = links.shape[1]
    series, adjacent = jnp.arange(n_series), links[:n_series]
    binomial = jnp.array(
        np.array(
            [
                [min(math.comb(n, k), 2 * MAX_TESTS) for n in range(n_series + 1)]
                for k in range(capacity + 1)
            ]
        ),
        int,
    )
    counts = jnp.where(pairs, binomial[size, pool_sizes(links)], 0).ravel()
    status = first_failure(
        evidence.status,
        status_if(size > capacity, Status.OVERFLOW),
        status_if(counts.sum(dtype=float) > MAX_TESTS, Status.TOO_MANY_TESTS),
    )
    ends = jnp.cumsum(jnp.where(status == Status.OK.value, counts, 0))

    def one(ticket: Array) -> tuple[Array, ...]:
        pair = jnp.searchsorted(ends, ticket, side="right", method="scan_unrolled").astype(int)
        column, target = pair // n_series, pair % n_series
        # The combinatorial number system turns the ticket's rank into places in the pool.
        rank, places = ends[pair] - 1 - ticket, []
        for slot in range(capacity):
            row = binomial[jnp.maximum(size - slot, 0)]
            places.append(jnp.sum(row <= rank) - 1)
            rank -= row[places[-1]]
        pool = adjacent[target] & (series != column)
        chosen = (jnp.cumsum(pool)[None, :] - 1 == jnp.stack(places)[:, None]) & pool[None, :]
        chosen &= (jnp.arange(capacity) < size)[:, None]
        r, conditions, sound = test(
            column, target, jnp.where(chosen, series[None, :], 0).sum(axis=1), size
        )
        subset = chosen.any(axis=0)
        shared = (column < n_series) & jnp.all(adjacent[column % n_series] | ~subset)
        return (
            column,
            target,
            r,
            samples - 2 - conditions.astype(float),
            sound,
            subset,
            jnp.where(shared, 1, 2),
        )

    def run_batch(batch: Array, seen: Evidence) -> Evidence:
        tickets = batch * _AT_ONCE + jnp.arange(_AT_ONCE)
        real = tickets < ends[-1]
        column, target, r, df, sound, subset, votes = jax.vmap(one)(
            jnp.minimum(tickets, ends[-1] - 1)
        )
        p = correlation_p_value(r, jnp.maximum(df, 1))
        largest = seen.p.at[column, target].max(p)
        leader = jnp.where(p == largest[column, target], column, len(links))
        votes = jnp.where(real & (p > alpha), votes, 0)
        return Evidence(
            largest,
            seen.r.at[leader, target].set(r, mode="drop"),
            seen.separating.at[column, target].add(votes),
            seen.containing.at[column, target].add(jnp.where(subset, votes[:, None], 0)),
            first_failure(
                seen.status,
                status_if(jnp.any(df < 1), Status.TOO_FEW_SAMPLES),
                status_if(~sound.all(), Status.ILL_CONDITIONED),
            ),
        )

    return jax.lax.fori_loop(
        0, -(-ends[-1] // _AT_ONCE), run_batch, evidence._replace(status=status)
    )
