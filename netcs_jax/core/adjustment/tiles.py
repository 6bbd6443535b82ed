"""Windows of circulation around targets, gathered into tiles that share their columns."""

from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Real

from netcs_jax.core.adjustment.elimination import cell_order, work
from netcs_jax.core.arrays import ArrayLike
from netcs_jax.core.checks import checked

Size = tuple[int, int]
_MOST_SLOTS, _LARGEST_SIDE = 256, 16


class Windows(eqx.Module):
    """Each target's box of grid cells. A tile holds the targets of a block of cells."""

    columns: Int[ArrayLike, "tile column"]
    """The grid cells under any window of the tile, row by row; `n_cells` outside the grid."""
    targets: Int[ArrayLike, "tile slot"]
    """The tile's targets, cell by cell in `cell_order`; `n_targets` for an empty slot."""
    block: Size = eqx.field(static=True)
    box: Size = eqx.field(static=True)
    """Rows and columns of one window."""
    n_cells: int = eqx.field(static=True)
    n_targets: int = eqx.field(static=True)

    def place(self, values: Array) -> Array:
        """[tile, ..., slot] as [..., target]."""
        slots = jnp.argsort(jnp.ravel(self.targets))[: self.n_targets]
        tile, slot = jnp.divmod(slots, values.shape[-1])
        return jnp.moveaxis(values[tile, ..., slot], 0, -1)

    def maps(self, weights: Array, row: ArrayLike, weight: ArrayLike, n_rows: int) -> Array:
        """[row, cell]: the targets' `weights[tile, column, slot]` by `weight`, summed by `row`."""
        row, weight = (take(jnp.asarray(x), self.targets)[:, None, :] for x in (row, weight))
        at = row, jnp.asarray(self.columns)[:, :, None]
        empty = jnp.zeros((n_rows, self.n_cells), weights.dtype)
        return empty.at[at].add(jnp.nan_to_num(weights) * weight, mode="drop")


def take(values: Array, columns: ArrayLike, fill: float | bool = 0.0) -> Array:
    """The columns of `values[..., column]`, with `fill` for those out of range."""
    return values.at[..., columns].get(mode="fill", fill_value=values.dtype.type(fill))


@checked
def windows(
    lat: Real[ArrayLike, " lat"] | Sequence[float],
    lon: Real[ArrayLike, " lon"] | Sequence[float],
    target_lat: Real[ArrayLike, " target"],
    target_lon: Real[ArrayLike, " target"],
    *,
    degrees: float | int = 40,
    gaps: Int[ArrayLike, " target"] | None = None,
    patch: float | int | None = None,
) -> Windows:
    """The square of `degrees` around the grid cell nearest each target, on the host.

    Windows wrap where longitude does and are cut at other edges.

    Args:
        lat, lon: the circulation's axes in degrees, each evenly spaced or nearly so.
        gaps: a label for each target's pattern of missing steps, where those differ.
        patch: the side of a tile in degrees. By default the one that makes ridge fastest.
    """
    if not degrees > 0:
        raise ValueError(f"degrees must be positive, not {degrees}")
    axes = _Axis(lat, target_lat, degrees, False), _Axis(lon, target_lon, degrees, True)
    box = axes[0].width, axes[1].width
    labels = np.zeros(np.shape(target_lat), int) if gaps is None else np.asarray(gaps)
    _, cell, counts = np.unique(
        [labels, axes[0].start, axes[1].start], axis=1, return_inverse=True, return_counts=True
    )
    order = np.argsort(cell, kind="stable")
    rank = np.empty_like(cell)
    rank[order] = np.arange(len(cell)) - (np.cumsum(counts) - counts)[cell[order]]
    slots = int(min(counts.max(), _MOST_SLOTS))

    def tiling(block: Size) -> tuple[np.ndarray, np.ndarray]:
        corner = [(a.start - a.start.min()) // side for a, side in zip(axes, block, strict=True)]
        return np.unique([*corner, labels, rank // slots], axis=1, return_inverse=True)

    if patch is None:
        sides = [[s for s in (1, 2, 4, 8, _LARGEST_SIDE) if s <= width] for width in box]
        blocks = [(rows, columns) for rows in sides[0] for columns in sides[1]]
        block = min(blocks, key=lambda b: tiling(b)[0].shape[1] * work(b, box, slots))
    else:
        block = axes[0].side(patch), axes[1].side(patch)
    keys, tile = tiling(block)

    inside = [(a.start - a.start.min()) % side for a, side in zip(axes, block, strict=True)]
    place = np.argsort(cell_order(block) @ [block[1], 1])[inside[0] * block[1] + inside[1]]
    targets = np.full((keys.shape[1], block[0] * block[1] * slots), len(tile))
    targets[tile, place * slots + rank % slots] = np.arange(len(tile))
    rows, columns = (a.covered(k, side) for a, k, side in zip(axes, keys, block, strict=False))
    n_cells = axes[0].length * axes[1].length
    cells = rows[:, :, None] * axes[1].length + columns[:, None, :]
    cells[(rows[:, :, None] < 0) | (columns[:, None, :] < 0)] = n_cells
    return Windows(cells.reshape(len(cells), -1), targets, block, box, n_cells, len(tile))


class _Axis:
    """Where each target's window starts along one axis of the grid."""

    def __init__(self, grid: object, wanted: object, degrees: float | int, turns: bool) -> None:
        def apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return np.abs((a - b + 180) % 360 - 180 if turns else a - b)

        centres = np.asarray(grid, float)
        places, index = np.unique(np.asarray(wanted, float), return_inverse=True)
        if not np.isfinite(places).all():
            raise ValueError("A target has no position")
        self.length = len(centres)
        self.step = float(np.median(apart(centres[1:], centres[:-1]))) if self.length > 1 else 1.0
        self.wraps = turns and self.step * (self.length + 0.5) > 360
        reach = int(degrees / 2 / self.step + 1e-3)
        nearest = apart(places[:, None], centres).round(6).argmin(axis=1)[index]
        self.start, self.width = nearest - reach, 2 * reach + 1
        ends = self.start.max() <= 0 and self.start.min() + self.width >= self.length
        self.whole = self.width >= self.length if self.wraps else ends
        if self.whole:
            self.start, self.width = 0 * nearest, self.length

    def side(self, degrees: float | int) -> int:
        """The power of two nearest to so many degrees, in cells."""
        return 1 if self.whole else 2 ** max(0, round(float(np.log2(degrees / self.step))))

    def covered(self, tile: np.ndarray, side: int) -> np.ndarray:
        """[tile, position]: the grid's indices under each tile's windows, or −1."""
        index = self.start.min() + side * tile[:, None] + np.arange(side + self.width - 1)
        if self.wraps:
            return index % self.length
        return np.where((index >= 0) & (index < self.length), index, -1)
