"""The normal equations of all windows in a block of cells, solved together.

The columns that every window of a block holds are eliminated once. The block is then halved, and
each half eliminates the further columns that its own windows share, down to single cells. Every
answer is exact, and a cell's work grows as p^1.5 and not p³ in its p predictors.
"""

from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from netcs_jax.core.linalg.solve import inverse_factor

Size = tuple[int, int]


class _Level(NamedTuple):
    """For each part of a block, which of the block's remaining columns it takes."""

    shared: np.ndarray
    rest: np.ndarray


def _halvings(block: Size) -> list[tuple[Size, np.ndarray]]:
    """Each level's size of a part, and its parts' offsets within the level above."""
    levels, size = [(block, np.zeros((1, 2), int))], np.array(block)
    while size.max() > 1:
        step = np.where(np.arange(2) == size.argmax(), size // 2, 0)
        size = size - step
        levels.append(((int(size[0]), int(size[1])), np.stack([0 * step, step])))
    return levels


def cell_order(block: Size) -> np.ndarray:
    """[cell, 2]: the rows and columns of a block's cells, such that every half is contiguous."""
    cells = np.zeros((1, 2), int)
    for _, offsets in _halvings(block):
        cells = (cells[:, None] + offsets).reshape(-1, 2)
    return cells


def _under(size: Size, box: Size) -> np.ndarray:
    """[column, 2]: the places under any window of a block, row by row."""
    return np.indices((size[0] + box[0] - 1, size[1] + box[1] - 1)).reshape(2, -1).T


def window_mask(block: Size, box: Size) -> np.ndarray:
    """[column, cell]: whether the column is in that cell's window."""
    offset = _under(block, box)[:, None] - cell_order(block)
    return np.all((offset >= 0) & (offset < box), axis=2)


@lru_cache(maxsize=16)
def _plan(block: Size, box: Size, n_common: int) -> list[_Level]:
    remaining, levels = _under(block, box), []
    for size, offsets in _halvings(block):
        shared, rest = [], []
        for offset in offsets:
            place = remaining - offset
            mine = np.all((place >= 0) & (place < np.add(size, box) - 1), axis=1)
            common = np.all((place >= np.subtract(size, 1)) & (place < box), axis=1)
            shared.append(np.flatnonzero(common))
            rest.append(np.flatnonzero(mine & ~common))
        remaining, first = remaining[rest[0]], 0 if levels else n_common
        shared = [np.concatenate([np.arange(first), columns + first]) for columns in shared]
        # JAX remembers a constant's dtype, and these serve calls with and without x64.
        levels.append(_Level(np.array(shared, np.int32), np.array(rest, np.int32) + first))
    return levels


def work(block: Size, box: Size, slots: int) -> float:
    """Rough cost of one tile, in floating-point operations."""
    columns, total = len(_under(block, box)), 0.0
    for depth, (shared, rest) in enumerate(_plan(block, box, 0)):
        k, r = shared.shape[1], rest.shape[1]
        # Gathering an element, and starting a factorisation, in the time of so many operations.
        total += 2**depth * (k**3 + 2 * k * r * (k + r) + 100 * (k + r) ** 2 + 2e6)
    return total + 5e4 * columns + 200 * columns**2 + 2000 * columns * block[0] * block[1] * slots


def solve_windows(matrix: Array, right: Array, block: Size, box: Size, n_common: int) -> Array:
    """Solve each cell's system, which is `matrix` cut to the cell's window.

    The first `n_common` columns belong to every window. `right` is [column, slot], with the same
    number of slots for each cell in `cell_order`. The answer is zero outside a slot's window.
    """
    plan = _plan(block, box, n_common)

    def solve(depth: int, system: Array, known: Array) -> Array:
        shared, rest = plan[depth]
        # For each part and each column here, its place in the part's answer, or one past the end.
        back = np.full((len(shared), len(system)), shared.shape[1] + rest.shape[1])
        np.put_along_axis(back, np.hstack([shared, rest]), np.arange(back[0, 0])[None], axis=1)

        def part(chosen: tuple[Array, Array, Array, Array]) -> Array:
            now, later, places, sides = chosen
            inverse = inverse_factor(_cut(system, now, now))
            answer = inverse @ sides[now]
            others = sides[later]
            if len(later):
                coupling = inverse @ _cut(system, now, later)
                schur = _cut(system, later, later) - coupling.T @ coupling
                others = solve(depth + 1, schur, others - coupling.T @ answer)
                answer -= coupling @ others
            return jnp.vstack([inverse.T @ answer, others, jnp.zeros_like(sides[:1])])[places]

        halves = known.reshape(len(known), len(shared), -1).swapaxes(0, 1)
        answers = jax.lax.map(part, (shared, rest, back, halves))
        return answers.swapaxes(0, 1).reshape(known.shape)

    return solve(0, matrix, right)


def _cut(matrix: Array, rows: Array, columns: Array) -> Array:
    return matrix.at[rows[:, None], columns[None, :]].get(
        mode="promise_in_bounds", wrap_negative_indices=False
    )
