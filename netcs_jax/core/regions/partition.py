"""Overlapping sets of cells that change in place, at a cost set by the change and not the grid."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

Carry = TypeVar("Carry")
CHUNK = 32
_UNSEEN = 2**30


class Partition(NamedTuple):
    """Each region lists its members and then its frontier, the cells that it could take next.

    The cell one past the grid stands for "none": its z is zero and no region holds it.
    """

    cells: Array
    """[region, position]: members below `size`, the frontier from there to `reach`."""
    position: Array
    """[cell, region]: the inverse of `cells`."""
    size: Array
    reach: Array
    total: Array
    """[region, time]: the members' Σz."""
    shared: Array
    """[region, region]: the number of cells in both."""

    def holds(self, cell: Array, region: Array) -> Array:
        return self.position[cell, region] < self.size[region]


def empty_partition(n_regions: int, z: Array) -> Partition:
    """Regions without cells, for unit series `z` whose last row is the zero of "none"."""
    return Partition(
        cells=jnp.full((n_regions, len(z) + CHUNK), len(z) - 1, jnp.int32),
        position=jnp.full((len(z), n_regions), _UNSEEN, jnp.int32),
        size=jnp.zeros(n_regions, jnp.int32),
        reach=jnp.zeros(n_regions, jnp.int32),
        total=jnp.zeros((n_regions, z.shape[1]), z.dtype),
        shared=jnp.zeros((n_regions, n_regions), jnp.int32),
    )


def add_cell(sets: Partition, z: Array, table: Array, region: Array, cell: Array) -> Partition:
    """Make `cell` a member of `region`. Does nothing if it is one already, or is "none"."""
    none = len(z) - 1
    size, reach = sets.size[region], sets.reach[region]
    around = table[cell]
    adding = (cell != none) & ~sets.holds(cell, region)

    # The cell and its neighbours join the frontier; then the cell swaps to the frontier's head.
    known = sets.position[around, region]
    fresh = (around != none) & (known == _UNSEEN)
    place = jnp.where(fresh, reach + jnp.cumsum(fresh, dtype=jnp.int32) - 1, known)
    head = jnp.where(size < reach, sets.cells[region, size], cell)
    moved = jnp.append(around, head)
    moved_to = jnp.append(jnp.where(around == head, place[0], place), place[0])
    moved_to = jnp.where(moved == cell, size, moved_to)
    moved_to = jnp.where(moved == none, _UNSEEN, moved_to)
    overlap = (sets.position[cell] < sets.size).astype(jnp.int32)
    shared, total = sets.shared[region] + overlap, sets.total[region] + z[cell]
    reach += fresh.sum(dtype=jnp.int32)

    def move(at: Array, tables: tuple[Array, Array]) -> tuple[Array, Array]:
        """One cell at a time: XLA shares a scatter out among threads, which costs far more."""
        cell, to = moved[at], moved_to[at]
        # "None" is clamped to the last position, which is padding.
        return (
            jax.lax.dynamic_update_slice(tables[0], cell[None, None], (region, to)),
            jax.lax.dynamic_update_slice(tables[1], to[None, None], (cell, region)),
        )

    def write(sets: Partition) -> Partition:
        cells, position = jax.lax.fori_loop(0, len(moved), move, (sets.cells, sets.position))
        return Partition(
            cells=cells,
            position=position,
            size=sets.size.at[region].set(size + 1),
            reach=sets.reach.at[region].set(reach),
            total=sets.total.at[region].set(total),
            shared=set_pairs(sets.shared, region, shared),
        )

    return write_if(adding, write, sets)


def write_if(enabled: Array, write: Callable[[Carry], Carry], tables: Carry) -> Carry:
    """Update large tables in place, from values that were read beforehand.

    A loop of at most one step keeps XLA from mixing those reads with the writes, which would make
    it copy every table.
    """
    return jax.lax.while_loop(
        lambda state: state[0], lambda state: (jnp.array(False), write(state[1])), (enabled, tables)
    )[1]


def set_pairs(matrix: Array, region: Array, values: Array) -> Array:
    """Set one row and column of a symmetric matrix."""
    with_row = jax.lax.dynamic_update_index_in_dim(matrix, values, region, 0)
    return jax.lax.dynamic_update_index_in_dim(with_row, values, region, 1)


def fold_cells(
    sets: Partition,
    region: Array,
    start: Array,
    stop: Array,
    step: Callable[[Carry, Array, Array], Carry],
    initial: Carry,
) -> Carry:
    """Run `step(carry, cells, in_range)` over a stretch of a region's list, a chunk at a time."""

    def body(state: tuple[Array, Carry]) -> tuple[Array, Carry]:
        at, carry = state
        cells = jax.lax.dynamic_slice(sets.cells, (region, at), (1, CHUNK))[0]
        return at + CHUNK, step(carry, cells, at + jnp.arange(CHUNK, dtype=jnp.int32) < stop)

    return jax.lax.while_loop(lambda state: state[0] < stop, body, (start, initial))[1]
