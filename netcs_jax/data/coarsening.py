"""Fields moved to another grid: by area means where it is coarser, else by interpolation."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from netcs_jax.data.grid import Grid, bilinear
from netcs_jax.data.months import Years
from netcs_jax.data.run import Run

_LEAST_COVER = 0.5


def blocks_on(run: Run, grid: Grid, period: Years | None) -> Iterator[np.ndarray]:
    """The run's blocks [time, cell] on `grid`."""
    if run.grid == grid:
        yield from run.blocks(period)
        return
    operator, rows = None, slice(None)
    if grid.lon == run.grid.lon and grid == run.grid.band(band := _rows_of(grid, run.grid)):
        yield from run.blocks(period, band)
        return
    if not is_finer(run.grid, grid):
        rows, operator = bilinear(run.grid, grid)
    for block in run.blocks(period, rows):
        # Land is what is never present in the first block with data. A gap in any other cell makes
        # its mean missing: a mean over a changing set of cells would jump.
        if operator is None and (seen := np.isfinite(block).any(axis=0)).any():
            operator = area_means(run.grid, grid, np.asarray(seen))
        yield (
            np.full((len(block), len(grid.area)), np.nan)
            if operator is None
            else apply_map(operator, block)
        )


def _rows_of(part: Grid, whole: Grid) -> slice:
    start = int(np.searchsorted(whole.lat, part.lat[0]))
    return slice(start, start + len(part.lat))


def values_on(values: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """One map [cell] on the target grid."""
    if is_finer(source, target):
        return apply_map(area_means(source, target, np.isfinite(values)), values[None])[0]
    rows, operator = bilinear(source, target)
    return apply_map(operator, values.reshape(source.shape)[rows].reshape(1, -1))[0]


def apply_map(operator: sparse.csr_array, block: np.ndarray) -> np.ndarray:
    return np.where(np.diff(operator.indptr) > 0, block @ operator.T, np.nan)


def is_finer(source: Grid, target: Grid) -> bool:
    return source.cell_size < 0.9 * target.cell_size


def area_means(source: Grid, target: Grid, valid: np.ndarray) -> sparse.csr_array:
    """[target cell, source cell]: means over the valid area; empty where that is under half."""
    south_north = [
        np.sin(np.deg2rad(np.clip(_edges(grid.lat), -90, 90))) for grid in (source, target)
    ]
    west, east = _edges(source.lon), _edges(target.lon)
    columns = np.sum([_overlaps(west + turn, east) for turn in (-360, 0, 360)], axis=0)
    shares = sparse.csr_array(
        sparse.kron(sparse.csr_array(_overlaps(*south_north)), sparse.csr_array(columns))
    )
    cover = shares @ valid.astype(float)
    scale = np.where(cover >= _LEAST_COVER, 1 / np.maximum(cover, _LEAST_COVER), 0)
    means = sparse.csr_array(
        sparse.diags_array(scale) @ shares @ sparse.diags_array(valid.astype(float))
    )
    means.eliminate_zeros()
    return means


def _edges(centres: tuple[float, ...]) -> np.ndarray:
    extended = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return (extended[1:] + extended[:-1]) / 2


def _overlaps(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """[target, source]: the share of each target interval that lies in each source interval."""
    lengths = np.minimum(target[1:, None], source[1:]) - np.maximum(target[:-1, None], source[:-1])
    shares = lengths / np.diff(target)[:, None]
    return np.where(shares > 1e-4, shares, 0)
