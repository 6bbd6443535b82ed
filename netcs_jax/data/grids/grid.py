"""Rectilinear grids and their geometry, computed once on the host."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.interpolate import make_interp_spline
from scipy.spatial import KDTree

from netcs_jax.errors import InputError

# Degrees. Coordinates stored in float32 are off by up to 3e-5.
SAME_DEGREES = 1e-4


@dataclass(frozen=True)
class Grid:
    """Cell centres in degrees, both rising. Cells are numbered row by row from the south.

    Longitudes lie in [0, 360), but a regional grid across Greenwich starts below zero.
    """

    lat: tuple[float, ...]
    lon: tuple[float, ...]

    @classmethod
    def arrange(cls, lat: np.ndarray, lon: np.ndarray) -> tuple["Grid", np.ndarray, np.ndarray]:
        """The grid of these coordinates, and where its rows and columns are among them."""
        lat, lon = lat.astype(float), lon.astype(float)
        if not (np.all(np.abs(lat) <= 90 + SAME_DEGREES) and np.all(np.abs(lon) <= 720)):
            raise InputError("its coordinates are not latitudes and longitudes in degrees")
        rows = np.argsort(lat)
        if np.any(np.diff(lat[rows]) < SAME_DEGREES):
            raise InputError("a latitude is repeated")
        east = lon - 360 * np.floor((lon + SAME_DEGREES) / 360)
        columns = np.argsort(east, kind="stable")
        # Of a repeated longitude the inner column counts, since a halo may be masked.
        place = np.cumsum(np.diff(east[columns], prepend=-np.inf) > SAME_DEGREES)
        order = np.lexsort((-np.minimum(columns, len(lon) - 1 - columns), place))
        columns = columns[order][np.unique(place[order], return_index=True)[1]]
        east = east[columns]
        if not _closes(east):
            start = (np.argmax(_gaps(east)) + 1) % len(east)
            if start:
                east[start:] -= 360
            east, columns = np.roll(east, -start), np.roll(columns, -start)
        return cls(tuple(lat[rows].tolist()), tuple(east.tolist())), rows, columns

    @classmethod
    def regular(cls, degrees: float) -> "Grid":
        """A global grid. At 2° it is that of Ricard et al.: odd latitudes and even longitudes."""
        lat, lon = (
            np.arange(degrees / 2 - 90, 90, degrees),
            np.arange(0, 360 - SAME_DEGREES, degrees),
        )
        return cls(tuple(lat.tolist()), tuple(lon.astype(float).tolist()))

    @classmethod
    def of(cls, labelled: Any) -> "Grid":
        """The grid of a field or result that is already arranged."""
        return cls(*(tuple(labelled[axis].values.tolist()) for axis in ("lat", "lon")))

    @property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.lat), np.array(self.lon)

    @property
    def dims(self) -> tuple[str, str]:
        return "lat", "lon"

    @property
    def size(self) -> int:
        return len(self.lat) * len(self.lon)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.lat), len(self.lon)

    @property
    def coords(self) -> dict[str, Any]:
        """Labelled coordinates for xarray."""
        north = {"standard_name": "latitude", "units": "degrees_north"}
        east = {"standard_name": "longitude", "units": "degrees_east"}
        return {"lat": ("lat", list(self.lat), north), "lon": ("lon", list(self.lon), east)}

    @property
    def area(self) -> np.ndarray:
        """cos(latitude) of each cell."""
        return np.cos(np.deg2rad(self.lat)).repeat(len(self.lon))

    @property
    def cell_size(self) -> float:
        """The usual cell's height times its width, in square degrees; NaN for a single line."""
        if min(self.shape) < 2:
            return np.nan
        return float(np.median(np.diff(self.lat)) * np.median(np.diff(self.lon)))

    @property
    def wraps(self) -> bool:
        """Whether the longitudes go all the way round."""
        return _closes(np.array(self.lon))

    @property
    def points(self) -> tuple[np.ndarray, np.ndarray]:
        """The latitude and the longitude of each cell."""
        return np.repeat(self.lat, len(self.lon)), np.tile(self.lon, len(self.lat))

    def in_box(self, south: float, north: float, west: float, east: float) -> np.ndarray:
        """The cells whose centres lie inside, going east from `west`."""
        lat, lon = self.points
        return (
            (lat >= south) & (lat <= north) & ((lon - west) % 360 <= ((east - west) % 360 or 360))
        )

    def positions(self, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
        """[point, 2]: fractional rows and columns, which go on evenly beyond the edges."""
        knots = np.array(self.lon + ((self.lon[0] + 360,) if self.wraps else ()))
        middle = (knots[0] + knots[-1]) / 2
        axes = (np.array(self.lat), lat), (knots, (lon - middle + 180) % 360 + middle - 180)
        return np.stack([make_interp_spline(k, np.arange(len(k)), 1)(x) for k, x in axes], axis=1)

    def rows_within(self, latitudes: Sequence[Any]) -> slice:
        """The rows between two latitudes, both included."""
        south, north = sorted(latitudes)
        start, stop = np.searchsorted(
            self.lat, [south - SAME_DEGREES, north + SAME_DEGREES]
        ).tolist()
        if start == stop:
            raise InputError(f"The grid has no row between latitudes {south} and {north}")
        return slice(start, stop)

    def band(self, rows: slice) -> "Grid":
        return Grid(self.lat[rows], self.lon)

    def no_finer_than(self, degrees: float) -> "Grid":
        """This grid or, if its cells are smaller, the part of a regular one that it covers."""
        if not self.cell_size < 0.99 * degrees**2:
            return self
        lat, lon = (whole := Grid.regular(degrees)).axes
        rows, columns = _axis_weights(self, whole)
        lat, lon = lat[rows.sum(axis=1) > 0], lon[columns.sum(axis=1) > 0]
        if not (lat.size and lon.size):
            raise InputError(f"The field covers no cell of a {degrees}° grid")
        return Grid.arrange(lat, lon)[0]

    def matches(self, other: object) -> bool:
        """Whether `other` has the same cells, up to the rounding of its coordinates."""
        return (
            isinstance(other, Grid)
            and other.shape == self.shape
            and np.allclose(self.lat + self.lon, other.lat + other.lon, 0, SAME_DEGREES)
        )

    def weights_to(self, target: "Grid") -> tuple[slice, sparse.csr_array]:
        """See `regridding.bilinear`."""
        rows, columns = _axis_weights(self, target)
        needed = (
            slice(int(rows.indices.min()), int(rows.indices.max()) + 1) if rows.nnz else slice(0, 1)
        )
        return needed, sparse.csr_array(sparse.kron(rows[:, needed], columns, format="csr"))


def unit_vectors(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """[point, 3] on the sphere, from degrees."""
    phi, lam = np.deg2rad(lat), np.deg2rad(lon)
    return np.stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)], axis=1)


def _gaps(lon: np.ndarray) -> np.ndarray:
    return np.diff(lon, append=lon[0] + 360)


def _closes(lon: np.ndarray) -> bool:
    """Whether rising longitudes go all the way round."""
    gaps = np.sort(_gaps(lon))
    return len(gaps) > 2 and bool(gaps[-1] < 1.5 * gaps[-2])


def nearest_neighbours(lat: Any, lon: Any, k: int = 8) -> np.ndarray:
    """[cell, k] indices of each cell's nearest cells on the sphere, for `core.delta_maps`.

    `lat` and `lon` are the axes in degrees, and cells are numbered as in `field.reshape(time, -1)`.
    Land counts like any cell. Of cells equally far (1 − cos distance rounded to 1e-10) the more
    southern is nearer, then the more western.
    """
    north, east = (x.ravel().astype(float) for x in np.meshgrid(lat, lon, indexing="ij"))
    if not 1 <= k < len(north):
        raise InputError(f"k must lie between 1 and {len(north) - 1} on this grid, not {k}")
    points = unit_vectors(north, east)
    # Twice the need, so that all cells tied for the last place are among them.
    chord, near = map(np.asarray, KDTree(points).query(points, min(2 * k + 9, len(north))))
    distance = np.where(near == np.arange(len(near))[:, None], np.inf, np.round(chord**2 / 2, 10))
    offset = (east[near] - east[:, None] + 180) % 360 - 180
    order = np.lexsort((offset, north[near], distance), axis=1)
    return np.take_along_axis(near, order[:, :k], axis=1)


def _axis_weights(source: Grid, target: Grid) -> tuple[sparse.csr_array, sparse.csr_array]:
    lon = np.array(source.lon)
    wanted = (np.array(target.lon) - lon[0] + SAME_DEGREES) % 360 + lon[0] - SAME_DEGREES
    knots = np.append(lon, lon[0] + 360) if _closes(lon) else lon
    rows = _linear_weights(np.array(source.lat), np.array(target.lat), len(source.lat))
    return rows, _linear_weights(knots, wanted, len(lon))


def _linear_weights(knots: np.ndarray, wanted: np.ndarray, size: int) -> sparse.csr_array:
    (inside,) = np.nonzero((wanted > knots[0] - SAME_DEGREES) & (wanted < knots[-1] + SAME_DEGREES))
    position = np.interp(wanted[inside], knots, np.arange(len(knots)))
    nearest = np.round(position).astype(int)
    position = np.where(np.abs(knots[nearest] - wanted[inside]) < SAME_DEGREES, nearest, position)
    below = np.floor(position).astype(int)
    shares = np.concatenate([below + 1 - position, position - below])
    index = np.tile(inside, 2), np.concatenate([below, below + 1]) % size
    weights = sparse.csr_array((shares, index), shape=(len(wanted), size))
    weights.eliminate_zeros()
    return weights
