"""Curvilinear and unstructured grids, such as those of ocean models."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from scipy import sparse

from netcs_jax.data.grids.faces import faces_of, without_fill_positions
from netcs_jax.data.grids.grid import SAME_DEGREES, Grid
from netcs_jax.data.grids.location import corner_weights, face_areas
from netcs_jax.errors import InputError

_ROUND_DEGREES = 0.025, 0.05, 0.1, 0.125, 0.2, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 10, 15, 20, 30
_KNOWN: "WeakValueDictionary[bytes, Mesh]" = WeakValueDictionary()


@dataclass(frozen=True)
class Mesh:
    """Cell centres in degrees, [row, column] or [cell] as stored; NaN for a cell with no place."""

    digest: bytes = field(repr=False)
    lat: np.ndarray = field(compare=False)
    lon: np.ndarray = field(compare=False)

    @classmethod
    def at(cls, lat: np.ndarray, lon: np.ndarray) -> "Mesh":
        """Members on the same grid share one object, and so its memory and its geometry."""
        digest = hashlib.sha256(repr(lat.shape).encode() + lat.tobytes() + lon.tobytes()).digest()
        if (mesh := _KNOWN.get(digest)) is None:
            mesh = _KNOWN[digest] = cls(digest, *without_fill_positions(lat, lon))
        return mesh

    def __reduce__(self) -> tuple:
        return Mesh, (self.digest, self.lat, self.lon)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.lat.shape

    @property
    def size(self) -> int:
        return self.lat.size

    @property
    def dims(self) -> tuple[str, ...]:
        return ("y", "x") if self.lat.ndim == 2 else ("cell",)

    @property
    def coords(self) -> dict[str, Any]:
        """Labelled coordinates for xarray."""
        north, east = (attrs for _, _, attrs in Grid((), ()).coords.values())
        return {
            "lat": (self.dims, self.lat.copy(), north),
            "lon": (self.dims, self.lon.copy(), east),
        }

    @cached_property
    def faces(self) -> np.ndarray:
        """[face, 4]: the cells at the corners of each face between centres."""
        if not len(faces := faces_of(self.lat, self.lon)):
            raise InputError("its cells are too few, or too scattered, to interpolate between")
        return faces

    @cached_property
    def cell_size(self) -> float:
        """The usual cell's height times its width, in square degrees."""
        areas = face_areas(self.lat.ravel()[self.faces], self.lon.ravel()[self.faces])
        return float(np.median(areas)) * (1 if self.lat.ndim == 2 else 2)

    def matches(self, other: "Grid | Mesh") -> bool:
        """Whether `other` has the same cells, up to the rounding of its coordinates."""
        if other is self or not isinstance(other, Mesh) or other.shape != self.shape:
            return other is self
        gaps = np.abs([self.lat - other.lat, (self.lon - other.lon + 180) % 360 - 180])
        return not (gaps > SAME_DEGREES).any()

    def no_finer_than(self, degrees: float) -> Grid:
        """The part of a regular grid that this one covers, at `degrees` or its own spacing."""
        own = max((d for d in _ROUND_DEGREES if d * d < 1.1 * self.cell_size), default=0.01)
        degrees = float(max(degrees, own))
        lat, lon = Grid.regular(degrees).axes
        lat = lat[(lat > np.nanmin(self.lat) - degrees) & (lat < np.nanmax(self.lat) + degrees)]
        shares = corner_weights(self.lat.ravel(), self.lon.ravel(), self.faces, lat, lon)
        rows, columns = np.divmod(np.flatnonzero(np.diff(shares.indptr)), len(lon))
        if not rows.size:
            raise InputError(f"The field covers no cell of a {degrees}° grid")
        return Grid.arrange(lat[rows.min() : rows.max() + 1], lon[np.unique(columns)])[0]

    def weights_to(self, target: Grid) -> tuple[slice, sparse.csr_array]:
        """See `regridding.bilinear`."""
        weights = corner_weights(self.lat.ravel(), self.lon.ravel(), self.faces, *target.axes)
        if not weights.nnz:
            return slice(0, 0), weights
        width = self.size // self.shape[0]
        first, last = int(weights.indices.min()) // width, int(weights.indices.max()) // width
        return slice(first, last + 1), weights[:, first * width : (last + 1) * width]
