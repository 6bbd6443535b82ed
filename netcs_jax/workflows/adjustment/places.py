"""Where the targets and the circulation are, and other runs moved there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import sparse

from netcs_jax.data.archive.sampled import Sampled, Stations
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.regridding import apply_map, area_means, is_finer
from netcs_jax.data.time.months import Years
from netcs_jax.errors import InputError
from netcs_jax.workflows.adjustment.streamfunction import about_one_degree

_HEMISPHERIC_DEGREES = 30


@dataclass(frozen=True, eq=False)
class Domain:
    """The circulation that is read, a band of latitudes, and the part of it that is used."""

    band: Grid
    columns: np.ndarray

    @classmethod
    def around(cls, grid: Grid, lat: np.ndarray, lon: np.ndarray, margin: float) -> "Domain":
        """All within `margin` degrees of the targets' rows and columns."""
        south, north = lat.min() - margin, lat.max() + margin
        if grid.wraps:
            # A narrow window must not change how the warming of heights is removed.
            south = min(south, max(min(north, grid.lat[-1]) - _HEMISPHERIC_DEGREES, grid.lat[0]))
            north = max(north, max(south, grid.lat[0]) + _HEMISPHERIC_DEGREES)
        rows = grid.rows_within((south, north))
        band = grid.band(slice(max(rows.start - 1, 0), rows.stop + 1))
        east = np.unique(lon % 360)
        gaps = np.diff(east, append=east[0] + 360)
        west, width = east[(gaps.argmax() + 1) % len(east)], 360 - gaps.max()
        reach = margin + np.median(np.diff(grid.lon))
        (columns,) = np.nonzero((np.array(grid.lon) - west + reach) % 360 <= width + 2 * reach)
        order = Grid.arrange(np.array(band.lat), np.array(grid.lon)[columns])[2]
        return cls(band, columns[order] if grid.wraps else np.arange(columns[0], columns[-1] + 1))

    @property
    def grid(self) -> Grid:
        return Grid.arrange(np.array(self.band.lat), np.array(self.band.lon)[self.columns])[0]

    def circled_by(self, valid: np.ndarray) -> bool:
        """Whether these cells of the band go round the globe over a wide belt."""
        rows = np.array(self.band.lat)[valid.reshape(self.band.shape).mean(axis=1) > 0.75]
        return self.band.wraps and len(rows) > 1 and float(np.ptp(rows)) >= _HEMISPHERIC_DEGREES


def circulation_grid(circulation: Sampled) -> Grid:
    if not isinstance(circulation.places, Grid) or min(circulation.places.shape) < 2:
        raise InputError(
            f"{circulation.label}: the circulation must be a map of 2 × 2 cells or more"
        )
    return about_one_degree(circulation.places)


def require_inside(targets: Sampled, live: np.ndarray, circulation: Sampled) -> None:
    """Refuse a target more than one cell beyond the circulation's outer centres."""
    grid, (lat, lon) = circulation_grid(circulation), targets.places.points
    at = grid.positions(lat, lon)
    for index in live[np.any((at < -1) | (at > grid.shape), axis=1)[live]][:1]:
        name = (
            f"station {targets.places.names[index]}"
            if isinstance(targets.places, Stations)
            else "the target"
        )
        raise InputError(
            f"{targets.label}: {name} at latitude {lat[index]:g}, longitude {lon[index]:g} lies "
            f"outside the circulation's domain (latitudes {grid.lat[0]:g} to {grid.lat[-1]:g}, "
            f"longitudes {grid.lon[0]:g} to {grid.lon[-1]:g}). Select the targets inside it, for "
            "example with latitudes (--latitudes)"
        )


def within_latitudes(targets: Sampled, latitudes: Sequence[float] | None) -> Sampled:
    if latitudes is None:
        return targets
    if not getattr(targets.places, "located", True):
        raise InputError(
            f"{targets.label}: it has no positions, so latitudes cannot select from it"
        )
    south, north = sorted(latitudes)
    if isinstance(places := targets.places, Grid):
        return moved(targets, places.band(places.rows_within((south, north))))
    if not (kept := (places.points[0] >= south) & (places.points[0] <= north)).any():
        raise InputError(f"{targets.label}: no station lies between {south} and {north}")
    return moved(
        targets, Stations(places.names[kept], (places.points[0][kept], places.points[1][kept]))
    )


def moved(record: Sampled, places: Grid | Stations) -> Sampled:
    """The record at other places: stations by name, grids by area means or interpolation."""
    source = record.places
    if places is source or places == source:
        return record
    if isinstance(source, Grid) and isinstance(places, Grid) and record.run:
        return Sampled.of(record.run, places)
    if isinstance(source, Stations):
        if isinstance(places, Grid):
            raise InputError(f"{record.label}: stations cannot stand for a grid")
        operator = _matched(source, places)
    elif isinstance(places, Grid) and is_finer(source, places):
        operator = area_means(source, places, np.ones(len(source.area), bool))
    else:
        operator = _interpolation(source, *places.points)

    def blocks(years: Years) -> Iterator[np.ndarray]:
        return (apply_map(operator, block) for block in record.blocks(years))

    return replace(record, places=places, blocks=blocks, run=None)


def _matched(source: Stations, wanted: Stations) -> sparse.csr_array:
    def keys(stations: Stations) -> list[tuple]:
        lat, lon = stations.points
        return list(zip(stations.names, lat.round(2), (lon % 360).round(2), strict=True))

    index = {key: at for at, key in enumerate(keys(source))}
    pairs = np.array([(at, index[key]) for at, key in enumerate(keys(wanted)) if key in index], int)
    shape = len(wanted.names), len(source.names)
    return sparse.csr_array((np.ones(len(pairs)), tuple(pairs.reshape(-1, 2).T)), shape)


def _interpolation(grid: Grid, lat: np.ndarray, lon: np.ndarray) -> sparse.csr_array:
    """[point, cell], bilinear; empty for a point outside the grid."""
    at, (rows, columns) = grid.positions(lat, lon).round(4), grid.shape
    (inside,) = np.nonzero(np.all((at >= 0) & (at <= [rows - 1, columns - 1 + grid.wraps]), axis=1))
    operator = sparse.csr_array((len(at), rows * columns))
    for corner in product((0, 1), repeat=2):
        place = np.floor(at[inside]).astype(int) + corner
        cells = np.minimum(place[:, 0], rows - 1) * columns + place[:, 1] % columns
        shares = np.prod(1 - np.abs(at[inside] - place), axis=1)
        operator += sparse.csr_array((shares, (inside, cells)), operator.shape)
    operator.eliminate_zeros()
    return operator
