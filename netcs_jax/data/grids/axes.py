"""Which coordinates of a field are its latitude, longitude and time."""

from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple

import cftime
import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax.data.archive.files import open_lazily
from netcs_jax.data.grids.grid import SAME_DEGREES, Grid
from netcs_jax.data.grids.mesh import Mesh
from netcs_jax.data.time.months import month_numbers
from netcs_jax.errors import InputError

AXES = "latitude", "longitude"
_NAMES = {
    axis: {
        axis,
        *(form.format(axis[:3]) for form in ("{}", "{}s", "nav_{}", "t{}", "geo{}", "c{}")),
    }
    for axis in AXES
}
_NAMES["longitude"] |= {"tlong", "long"}
_UNITS = {
    axis: {f"degree{s}{end}" for s in ("", "s") for end in (f"_{way}", f"_{way[0]}", way[0])}
    for axis, way in zip(AXES, ("north", "east"), strict=True)
}


class Places(NamedTuple):
    """Where a field's cells are."""

    dims: tuple[Hashable, ...]
    grid: Grid | Mesh
    order: tuple[np.ndarray, np.ndarray] | None
    """The stored rows and columns in the grid's order; a mesh keeps its own."""

    def cells(self, data: xr.DataArray) -> np.ndarray:
        """The values [..., cell] of `data`."""
        values = data.transpose(..., *self.dims).values
        if self.order is not None:
            values = values[..., self.order[0], :][..., self.order[1]]
        return values.reshape(*values.shape[: -len(self.dims)], -1)


def is_axis(name: Hashable, values: xr.DataArray, axis: str) -> bool:
    return (
        str(name).lower() in _NAMES[axis]
        or values.attrs.get("standard_name") == axis
        or str(values.attrs.get("units")).lower() in _UNITS[axis]
    )


def with_places(dataset: xr.Dataset) -> xr.Dataset:
    """With latitudes and longitudes as coordinates, though the file does not declare them so."""
    placed = [n for n, a in dataset.items() if any(is_axis(n, a, axis) for axis in AXES)]
    return dataset.set_coords(placed) if placed else dataset


def coordinate(data: xr.DataArray | xr.Dataset, axis: str) -> xr.DataArray:
    """The "latitude" or "longitude" of `data`, by name or by attributes."""
    found = [values for name, values in data.coords.items() if is_axis(name, values, axis)]
    if not found:
        raise InputError(f"it has no {axis} coordinate; its dimensions are {tuple(data.dims)}")
    declared = str(data.encoding.get("coordinates", data.attrs.get("coordinates"))).split()
    # A 1-D latitude beside a 2-D one only labels the rows. Of staggered ones, T holds the tracers.
    return max(
        found, key=lambda x: (x.ndim, x.name in declared, str(x.name).lower() in _NAMES[axis])
    )


def places_of(data: xr.DataArray | xr.Dataset) -> Places:
    """Recognise a rectilinear, curvilinear or unstructured grid."""
    lat, lon = (coordinate(data, axis) for axis in AXES)
    if not (lat.ndim and lon.ndim):
        raise InputError("it is a single row, column or point, and no map")
    if lat.ndim == lon.ndim == 1 and lat.dims != lon.dims:
        grid, *order = Grid.arrange(_degrees(lat), _degrees(lon))
        return Places((*lat.dims, *lon.dims), grid, (order[0], order[1]))
    lat, lon = (x.reset_coords(drop=True) for x in (lat, lon))
    dims = tuple(dim for dim in data.dims if dim in {*lat.dims, *lon.dims} and data.sizes[dim] > 1)
    if len(dims) not in (1, 2):
        raise InputError(f"its latitude and longitude have the dimensions {lat.dims}")
    north, east = (_degrees(x.squeeze().transpose(*dims)) for x in xr.broadcast(lat, lon))
    for axes, y, x in (
        ((dims, north, east), (dims[::-1], north.T, east.T)) if north.ndim > 1 else ()
    ):
        if max(np.ptp(y, axis=1).max(), np.ptp(x, axis=0).max()) < SAME_DEGREES:
            with suppress(InputError):
                grid, *order = Grid.arrange(y[:, 0], x[0])
                return Places(axes, grid, (order[0], order[1]))
    return Places(dims, Mesh.at(north, east), None)


def _degrees(angles: xr.DataArray) -> np.ndarray:
    values = angles.values.astype(float)
    return np.rad2deg(values) if str(angles.attrs.get("units")).startswith("rad") else values


def time_axis(data: xr.DataArray | xr.Dataset) -> xr.DataArray:
    found = [
        axis
        for axis in data.coords.values()
        if axis.ndim == 1 and axis.size
        if axis.dtype.kind == "M"
        or (axis.dtype.kind == "O" and isinstance(axis.values[0], cftime.datetime))
    ]
    if not found:
        raise InputError("it has no time axis with dates; is it empty, or are its units missing?")
    time = max(found, key=lambda axis: (axis.size, axis.name in data.dims))
    if time.dtype.kind == "M" and np.isnat(time.values).any():
        raise InputError("some of its dates are missing")
    return time


def dates_of(dataset: xr.Dataset, time: xr.DataArray) -> np.ndarray:
    """The stamps, moved to mid-interval if they mark the end, which lies in the next month."""
    name = time.attrs.get("bounds", time.encoding.get("bounds"))
    if name not in dataset.variables:
        return _by_stored_bounds(dataset, time, name) if name else time.values
    if dataset[name].dtype.kind != time.dtype.kind or time.dims[0] not in dataset[name].dims:
        return time.values
    bounds = dataset[name].variable.transpose(time.dims[0], ...).values.reshape(time.size, -1)
    start, end = bounds[:, 0], bounds[:, -1]
    return start + (end - start) / 2 if np.any(time.values >= end) else time.values


def _by_stored_bounds(dataset: xr.Dataset, time: xr.DataArray, name: str) -> np.ndarray:
    """A DataArray has lost its bounds, but may remember the file that has them."""
    for source in {x.encoding.get("source") for x in (time, *dataset.values())} - {None}:
        with suppress(OSError, InputError, KeyError):
            stored, close = open_lazily(str(source))
            close()
            if name in stored.variables:
                axis = stored[time.name]
                shift = pd.Timedelta(dates_of(stored, axis)[0] - axis.values[0])
                return time.values + (
                    shift.to_numpy() if time.dtype.kind == "M" else shift.to_pytimedelta()
                )
    months = month_numbers(time.values)
    if (months.min() % 12, months.max() % 12) == (1, 0) and (time.dt.day == 1).all():
        raise InputError(
            "its dates run from 1 February to 1 January, and may mark the end of each month. Pass "
            f"the Dataset with its {name}"
        )
    return time.values
