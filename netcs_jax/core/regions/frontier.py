"""The best cell that a region could take next, without trying its whole frontier each time.

A cell's score is z·u, where u is the direction of the region's Σz. When u moves by d, no score
rises by more than d. So a shortlist of the best cells, with a ceiling for all the others, mostly
settles which is best, and the frontier is gone through again only when it does not.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from netcs_jax.core.arrays import inverse_root
from netcs_jax.core.regions.partition import CHUNK, Partition, fold_cells


class Shortlist(NamedTuple):
    """Of one region, or of all along a leading axis."""

    cells: Array
    ceiling: Array
    """No other cell that has been seen scores more."""
    seen: Array
    """The position in the region's list from which cells are new."""
    direction: Array


def empty_shortlists(n_regions: int, z: Array) -> Shortlist:
    return Shortlist(
        cells=jnp.full((n_regions, CHUNK), len(z) - 1, jnp.int32),
        ceiling=jnp.full(n_regions, -jnp.inf, z.dtype),
        seen=jnp.zeros(n_regions, jnp.int32),
        direction=jnp.zeros((n_regions, z.shape[1]), z.dtype),
    )


def best_frontier_cell(
    sets: Partition, z: Array, region: Array, earlier: Shortlist
) -> tuple[Array, Array, Shortlist]:
    """The highest mean correlation of a frontier cell with the region, that cell, and the list."""
    size, reach, total = sets.size[region], sets.reach[region], sets.total[region]
    squared = total @ total
    direction = total * inverse_root(squared, squared > 0)

    def admit(best: tuple[Array, ...], cells: Array, in_range: Array) -> tuple[Array, ...]:
        scores = jnp.append(best[0], jnp.where(in_range, z[cells] @ direction, -jnp.inf))
        # Only float32 has a fast top_k. Its order need not be exact, since the ceiling is.
        kept, dropped = jnp.split(jax.lax.top_k(scores.astype(jnp.float32), 2 * CHUNK)[1], 2)
        ceiling = jnp.maximum(best[2], scores[dropped].max())
        return scores[kept], jnp.append(best[1], cells)[kept], ceiling

    outside = (earlier.cells < len(z) - 1) & ~sets.holds(earlier.cells, region)
    scores = jnp.where(outside, z[earlier.cells] @ direction, -jnp.inf)
    moved = jnp.linalg.norm(direction - earlier.direction) + 64 * jnp.finfo(z.dtype).eps
    ceiling = earlier.ceiling + moved
    settled = scores.max() >= ceiling
    start = jnp.where(settled, jnp.maximum(size, earlier.seen), size)
    best = (
        jnp.where(settled, scores, -jnp.inf),
        earlier.cells,
        jnp.where(settled, ceiling, -jnp.inf),
    )
    scores, cells, ceiling = fold_cells(sets, region, start, reach, admit, best)
    at = jnp.argmax(scores)
    correlation = scores[at] * jnp.sqrt(squared) / size.astype(z.dtype)
    cells = jnp.where(scores > -jnp.inf, cells, len(z) - 1)
    return correlation, cells[at], Shortlist(cells, ceiling, reach, direction)
