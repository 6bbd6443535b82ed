"""Merging and growth of δ-MAPS regions (Fountalis et al. 2018).

The search is greedy and sequential, so its speed comes from keeping each step small. The costly
question is how homogeneous the union of two regions is. Adding a unit vector lengthens a sum by at
most 1, so a union's deficit n − |Σz| never falls. An old deficit therefore bounds the homogeneity
from above, and a union is summed again only when its bound says that it could be the next merger.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Bool, Float, Int, Real

from netcs_jax.core.arrays import ArrayLike, Scalar, check_count, is_traced, round_up
from netcs_jax.core.checks import checked, compiled
from netcs_jax.core.regions.cells import homogeneity, neighbourhoods, unit_cells
from netcs_jax.core.regions.frontier import best_frontier_cell, empty_shortlists
from netcs_jax.core.regions.partition import (
    Partition,
    add_cell,
    empty_partition,
    fold_cells,
    set_pairs,
    write_if,
)
from netcs_jax.core.status import Result, Status, first_failure, nan_unless_ok, status_if

MAX_TRACED_CELLS = 2048
MAX_SEARCH_BYTES = 8e9


class GrownRegions(Result):
    """Regions by falling size, which may overlap. Rows past `count` are empty padding."""

    mask: Bool[Array, "*batch region cell"]
    homogeneity: Float[Array, "*batch region"]
    count: Int[Array, "*batch"]


class _Search(NamedTuple):
    sets: Partition
    deficit: Array
    """[region, region]: n − |Σz| of the union when it was last summed."""
    summed_size: Array
    """[region, region]: n at that time. The deficit is exact while n has not changed."""
    promise: Array
    """Bounds such that no union is more homogeneous than the larger of its two regions' values."""


@checked
def grow_regions(
    anomalies: Real[ArrayLike, "time cell"],
    neighbours: Int[ArrayLike, "cell k"],
    seeds: Bool[ArrayLike, " cell"],
    delta: Scalar,
    *,
    max_seeds: int | None = None,
) -> GrownRegions:
    """Start a region from each seed's neighbourhood, then merge and grow until nothing changes.

    Overlapping regions merge, the most homogeneous union first, while that exceeds δ. Then, in
    rounds and by falling homogeneity, each region takes the neighbouring cell of highest mean
    correlation if that exceeds δ, and merging resumes as soon as it can.

    `max_seeds` (static) is the number of rows; more seeds give `Status.OVERFLOW`. With None, known
    seeds are counted; traced ones get a row for every cell, which is refused past 2,048 cells.
    """
    field = jnp.asarray(anomalies, float)
    n_cells = field.shape[1]
    is_seed = jnp.asarray(seeds)
    if max_seeds is None and is_traced(is_seed):
        if n_cells > MAX_TRACED_CELLS:
            raise ValueError(
                f"Room for {n_cells} seeds is too large under a JAX transform: pass max_seeds. "
                "An eager call shows the need as .seed.sum()"
            )
        max_seeds = n_cells
    elif max_seeds is None:
        max_seeds = round_up(int(is_seed.sum()), 128)
    check_count("max_seeds", max_seeds, 1)
    if (needed := max_seeds * (9 * n_cells + 16 * max_seeds)) > MAX_SEARCH_BYTES:
        raise ValueError(
            f"{max_seeds} seeds on {n_cells} cells would need {needed / 1e9:.0f} GB, past the "
            f"limit of {MAX_SEARCH_BYTES / 1e9:.0f} GB. Use a coarser grid or a larger k."
        )
    return _grow(
        field, neighbours, is_seed, jax.lax.stop_gradient(jnp.asarray(delta, float)), max_seeds
    )


@compiled("capacity")
def _grow(
    field: Array, neighbours: ArrayLike, is_seed: Array, delta: Array, capacity: int
) -> GrownRegions:
    z, valid = unit_cells(field)
    none = len(valid)
    is_seed &= valid
    status = first_failure(
        status_if(jnp.isnan(delta), Status.NO_THRESHOLD),
        status_if(is_seed.sum() > capacity, Status.OVERFLOW),
    )
    (seeds,) = jnp.nonzero(is_seed & (status == Status.OK.value), size=capacity, fill_value=none)
    table = jnp.pad(neighbourhoods(neighbours, valid), ((0, 1), (0, 0)), constant_values=none)
    mask, size, coherence = _search(jnp.pad(z, ((0, 1), (0, 0))), table, table[seeds], delta)
    order = jnp.argsort(-size)
    return GrownRegions(
        status=status,
        mask=mask[order, :none],
        homogeneity=nan_unless_ok(status, jnp.where(size > 1, coherence, 0)[order]),
        count=jnp.sum(size > 0),
    )


# A batched loop would rewrite every table at every step, so members take turns.
@sequential_vmap
def _search(z: Array, table: Array, starts: Array, delta: Array) -> tuple[Array, Array, Array]:
    n_regions, width = starts.shape

    def plant(i: Array, sets: Partition) -> Partition:
        return add_cell(sets, z, table, i // width, starts.ravel()[i])

    planted = jnp.sum(starts[:, 0] < len(z) - 1, dtype=jnp.int32) * width
    sets = jax.lax.fori_loop(jnp.int32(0), planted, plant, empty_partition(n_regions, z))
    promise = jnp.where(sets.size > 0, jnp.inf, -jnp.inf).astype(z.dtype)
    search = _Search(
        sets, jnp.zeros_like(sets.shared, z.dtype), jnp.zeros_like(sets.shared), promise
    )

    def step(state: tuple) -> tuple:
        """Merge all that can, then give the next region of the round its turn to grow."""
        search, coherence, turn, stuck, shortlists = state
        size = search.sets.size
        search = jax.lax.while_loop(
            lambda search: search.promise.max() > delta,
            partial(_examine_best_pair, z, table, delta),
            search,
        )
        sets = search.sets
        merged = sets.size != size
        stuck = (stuck & ~merged) | (sets.size == 0)
        coherence = jax.lax.cond(
            merged.any(), _coherence, lambda *_: coherence, sets.total, sets.size
        )
        new_round = merged.any() | jnp.all(turn == -jnp.inf)
        turn = jnp.where(new_round, jnp.where(stuck, -jnp.inf, jnp.maximum(coherence, -1)), turn)

        region = _argmax(turn)
        earlier = jax.tree.map(lambda rows: rows[region], shortlists)
        correlation, cell, shortlist = best_frontier_cell(sets, z, region, earlier)
        grows = (correlation > delta) & ~stuck[region]
        sets = add_cell(sets, z, table, region, jnp.where(grows, cell, len(z) - 1))
        search = search._replace(sets=sets)
        promise = search.promise.at[region].set(_union_bounds(search, region)[0].max())
        return (
            search._replace(promise=promise),
            coherence.at[region].set(_coherence(sets.total[region], sets.size[region])),
            turn.at[region].set(-jnp.inf),
            stuck.at[region].set(~grows),
            write_if(
                grows,
                lambda lists: jax.tree.map(
                    lambda rows, row: rows.at[region].set(row), lists, shortlist
                ),
                shortlists,
            ),
        )

    turn = jnp.full(n_regions, -jnp.inf, z.dtype)
    start = (
        search,
        _coherence(sets.total, sets.size),
        turn,
        sets.size == 0,
        empty_shortlists(n_regions, z),
    )
    search, coherence, *_ = jax.lax.while_loop(lambda state: ~state[3].all(), step, start)
    return search.sets.size[:, None] > search.sets.position.T, search.sets.size, coherence


def _argmax(values: Array) -> Array:
    return jax.lax.argmax(values, 0, jnp.int32)


def _coherence(total: Array, size: Array) -> Array:
    return homogeneity(jnp.sum(total**2, axis=-1), size)


def _union_bounds(search: _Search, region: Array) -> tuple[Array, Array]:
    """Upper bounds on the homogeneity of the region's union with each other, and their sizes."""
    size, shared = search.sets.size, search.sets.shared[region]
    union = size[region] + size - shared
    deficit = search.deficit[region]
    bound = homogeneity((union.astype(deficit.dtype) - deficit) ** 2, union)
    return jnp.where((shared > 0) & (size > 0) & (size[region] > 0), bound, -jnp.inf), union


def _examine_best_pair(z: Array, table: Array, delta: Array, search: _Search) -> _Search:
    """Tighten the most promising bound or, if it is exact and the highest, merge that pair."""
    sets, zero = search.sets, jnp.int32(0)
    region = _argmax(search.promise)
    bounds, unions = _union_bounds(search, region)
    partner = _argmax(bounds)
    bound, union = bounds[partner], unions[partner]
    promise = search.promise.at[region].set(bound)
    stale = (bound > delta) & (search.summed_size[region, partner] != union)
    merging = (bound > delta) & ~stale & (bound >= promise.max())
    larger = sets.size[region] >= sets.size[partner]
    large, small = jnp.where(larger, region, partner), jnp.where(larger, partner, region)

    def add_missing(total: Array, cells: Array, in_range: Array) -> Array:
        return total + (in_range & ~sets.holds(cells, large)).astype(z.dtype) @ z[cells]

    stop = jnp.where(stale, sets.size[small], 0)
    total = fold_cells(sets, small, zero, stop, add_missing, sets.total[large])
    exact = union.astype(z.dtype) - jnp.linalg.norm(total)
    row = search.deficit[large]
    row = jnp.where(merging, jnp.maximum(row, search.deficit[small]), row)
    row = row.at[small].set(jnp.where(stale, exact, row[small]))
    sizes = search.summed_size[large]
    sizes = sizes.at[small].set(jnp.where(stale, union, sizes[small]))

    stop = jnp.where(merging, sets.size[small], 0)

    def absorb(at: Array, sets: Partition) -> Partition:
        return add_cell(sets, z, table, large, sets.cells[small, at])

    def write(search: _Search) -> _Search:
        return search._replace(
            sets=jax.lax.fori_loop(zero, stop, absorb, search.sets),
            deficit=set_pairs(search.deficit, large, row),
            summed_size=set_pairs(search.summed_size, large, sizes),
        )

    search = write_if(stale | merging, write, search)
    emptied = search.sets.size.at[small].add(-stop)
    promise = jnp.where(merging, promise.at[large].set(jnp.inf).at[small].set(-jnp.inf), promise)
    return search._replace(sets=search.sets._replace(size=emptied), promise=promise)
