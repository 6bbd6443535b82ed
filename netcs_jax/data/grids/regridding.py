"""Fields moved to another grid: by area means where it is coarser, else by interpolation."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from netcs_jax.data.archive.run import Run
from netcs_jax.data.archive.values import CellRange
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.mesh import Mesh
from netcs_jax.data.time.months import Years
from netcs_jax.errors import InputError

_LEAST_COVER = 0.5


class Interpolation(NamedTuple):
    """A sparse linear map from the few source cells that a target grid needs."""

    rows: slice
    used: np.ndarray
    """Among the cells of those rows."""
    operator: sparse.csr_array
    """[target cell, used cell]. A target outside the source has an empty row."""

    def reaches(self, valid: np.ndarray | None = None) -> np.ndarray:
        """The target cells that lie within the source grid and have no invalid corner."""
        inside = np.diff(self.operator.indptr) > 0
        return inside if valid is None else inside & (self.operator @ (~valid).astype(float) == 0)

    def source_blocks(
        self, run: Run, period: Years | None, cells: CellRange | None = None
    ) -> Iterator[np.ndarray]:
        """The run's blocks [time, used cell]."""
        width = run.grid.size // run.grid.shape[0]
        whole = len(self.used) == (self.rows.stop - self.rows.start) * width
        return run.blocks(period, self.rows, cells, None if whole else self.used)

    def blocks(
        self, run: Run, period: Years | None, cells: CellRange | None = None
    ) -> Iterator[np.ndarray]:
        """The run's blocks [time, target cell]; NaN where a corner is."""
        reached = self.reaches()
        same = reached.all() and np.array_equal(self.operator.indices, np.arange(len(reached)))
        for block in self.source_blocks(run, period, cells):
            yield block if same else apply_map(self.operator, block)


@lru_cache(maxsize=64)
def bilinear(source: Grid | Mesh, target: Grid) -> Interpolation:
    """Bilinear interpolation as cdo's remapbil, found once for all members on a grid."""
    rows, operator = source.weights_to(target)
    if not operator.nnz:
        raise InputError("its grid does not overlap the reference's")
    used = np.unique(operator.indices)
    return Interpolation(rows, used, operator[:, used])


def rectilinear(grid: Grid | Mesh, degrees: float = 0.0) -> Grid:
    """A rectilinear grid as it is, and for a mesh a regular one no finer than `degrees`."""
    return grid if isinstance(grid, Grid) else grid.no_finer_than(degrees)


def blocks_on(run: Run, grid: Grid, period: Years | None) -> Iterator[np.ndarray]:
    """The run's blocks [time, cell] on `grid`."""
    if not is_finer(run.grid, grid) or _is_band(grid, run.grid):
        yield from bilinear(run.grid, grid).blocks(run, period)
        return
    operator = None
    for block in run.blocks(period):
        # Land is what is never present in the first block with data. A gap in any other cell makes
        # its mean missing: a mean over a changing set of cells would jump.
        if operator is None and (seen := np.isfinite(block).any(axis=0)).any():
            operator = area_means(run.grid, grid, np.asarray(seen))
        yield (
            np.full((len(block), grid.size), np.nan)
            if operator is None
            else apply_map(operator, block)
        )


def _is_band(part: Grid, whole: Grid | Mesh) -> bool:
    return isinstance(whole, Grid) and part.lon == whole.lon and {*part.lat} <= {*whole.lat}


def values_on(values: np.ndarray, source: Grid | Mesh, target: Grid) -> np.ndarray:
    """One map [cell] on the target grid."""
    if is_finer(source, target):
        return apply_map(area_means(source, target, np.isfinite(values)), values[None])[0]
    rows, used, operator = bilinear(source, target)
    return apply_map(operator, values.reshape(source.shape)[rows].ravel()[None, used])[0]


def apply_map(operator: sparse.csr_array, block: np.ndarray) -> np.ndarray:
    mapped = block @ operator.T
    mapped[:, np.diff(operator.indptr) == 0] = np.nan
    return mapped


def is_finer(source: Grid | Mesh, target: Grid) -> bool:
    return source.cell_size < 0.9 * target.cell_size


def area_means(source: Grid | Mesh, target: Grid, valid: np.ndarray) -> sparse.csr_array:
    """[target cell, source cell]: means over the valid area; empty where that is under half."""
    if isinstance(source, Mesh):
        fine = _as_fine_as(source)
        rows, used, operator = step = bilinear(source, fine)
        cells = np.arange(source.size).reshape(source.shape)[rows].ravel()[used]
        means = sparse.csr_array(area_means(fine, target, step.reaches(valid[cells])) @ operator)
        return sparse.csr_array(
            (means.data, cells[means.indices], means.indptr), (target.size, source.size)
        )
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


@lru_cache(maxsize=8)
def _as_fine_as(mesh: Mesh) -> Grid:
    return mesh.no_finer_than(0.0)


def _edges(centres: tuple[float, ...]) -> np.ndarray:
    extended = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return (extended[1:] + extended[:-1]) / 2


def _overlaps(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """[target, source]: the share of each target interval that lies in each source interval."""
    lengths = np.minimum(target[1:, None], source[1:]) - np.maximum(target[:-1, None], source[:-1])
    shares = lengths / np.diff(target)[:, None]
    return np.where(shares > 1e-4, shares, 0)
