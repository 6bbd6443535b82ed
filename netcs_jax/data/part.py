"""One file's or one xarray object's field, recognised but not yet read."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import cftime
import numpy as np
import xarray as xr

from netcs_jax.data.grid import Grid
from netcs_jax.data.months import month_numbers
from netcs_jax.data.values import cmip_name, plausible_range, without_fill_values
from netcs_jax.errors import InputError

_AXIS_NAMES = {"latitude": {"lat", "latitude", "lats"}, "longitude": {"lon", "longitude", "lons"}}
_AXIS_UNITS = {
    axis: {f"degree{s}{end}" for s in ("", "s") for end in (f"_{way}", f"_{way[0]}", way[0])}
    for axis, way in (("latitude", "north"), ("longitude", "east"))
}


@dataclass(frozen=True, eq=False)
class Part:
    """A lazy field, with the way from its own layout to rising (time, lat, lon)."""

    origin: str
    data: xr.DataArray
    dims: tuple[Hashable, Hashable, Hashable]
    grid: Grid
    rows: np.ndarray
    columns: np.ndarray
    time: np.ndarray
    months: np.ndarray
    close: Callable[[], None]
    experiment: str | None = None

    def read(self, steps: np.ndarray, rows: slice) -> np.ndarray:
        """The values [time, lat, lon] at these steps and grid rows, with NaN for missing."""
        wanted = steps, self.rows[rows], self.columns
        # One box reads much faster than scattered indices do.
        box = {d: slice(i.min(), i.max() + 1) for d, i in zip(self.dims, wanted, strict=True)}
        try:
            values = self.data.variable.isel(box).load().transpose(*self.dims).values
        except (OSError, RuntimeError) as error:
            raise InputError(f"{self.origin} cannot be read: {error}") from error
        for axis, index in enumerate(wanted):
            if np.any(np.diff(index) != 1):
                values = values.take(index - index.min(), axis=axis)
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
        return without_fill_values(values, plausible_range(self.data))


def choose_variable(dataset: xr.Dataset, variable: str | None, least_dims: int = 3) -> xr.DataArray:
    """The named variable in any letter case, or else the one that is a field."""
    if variable is not None:
        if variable in dataset.data_vars:
            return dataset[variable]
        found = [name for name in dataset.data_vars if cmip_name(name) == cmip_name(variable)]
    else:
        found = [
            name
            for name, array in dataset.data_vars.items()
            if array.ndim >= least_dims
            and not str(name).lower().endswith(("bnds", "bounds", "vertices"))
            if not str(name).startswith(("vertices", "bounds"))
        ]
        if dataset.attrs.get("variable_id") in found:
            return dataset[dataset.attrs["variable_id"]]
    if len(found) == 1:
        return dataset[found[0]]
    held = ", ".join(map(str, dataset.data_vars))
    if variable is not None:
        raise InputError(f"it has no variable {variable!r}, only {held}")
    if found:
        raise InputError(
            f"it holds several fields ({', '.join(map(str, found))}); name the variable"
        )
    raise InputError(f"it holds no field over time, latitude and longitude, only {held}")


def horizontal_axes(data: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """The latitude and longitude coordinates of a rectilinear grid."""
    lat, lon = (coordinate(data, axis) for axis in ("latitude", "longitude"))
    if lat.ndim != 1 or lon.ndim != 1 or lat.dims == lon.dims:
        raise InputError(
            "its grid is not rectilinear. Interpolate it first, for example with "
            "`cdo remapbil,r360x180`"
        )
    return lat, lon


def coordinate(data: xr.DataArray, axis: str) -> xr.DataArray:
    """The "latitude" or "longitude" of `data`, by name or by attributes."""
    found = [values for name, values in data.coords.items() if is_axis(name, values, axis)]
    if not found:
        raise InputError(f"it has no {axis} coordinate; its dimensions are {data.dims}")
    # Where a 2-D latitude stands beside a 1-D one, the 1-D one only labels the rows.
    return max(found, key=lambda values: values.ndim)


def is_axis(name: Hashable, values: xr.DataArray, axis: str) -> bool:
    return (
        str(name).lower() in _AXIS_NAMES[axis]
        or values.attrs.get("standard_name") == axis
        or str(values.attrs.get("units")).lower() in _AXIS_UNITS[axis]
    )


def recognise(
    origin: str, dataset: xr.Dataset, data: xr.DataArray, close: Callable[[], None]
) -> Part:
    """Find the axes of `data`, a field of `dataset`."""
    lat, lon = horizontal_axes(data)
    time = time_axis(data)
    dims = time.dims[0], lat.dims[0], lon.dims[0]
    others = [dim for dim in data.dims if dim not in dims]
    if extra := [str(dim) for dim in others if data.sizes[dim] != 1]:
        raise InputError(f"it has the extra dimension {extra[0]!r}; select one level of it")
    dates = dates_of(dataset, time)
    grid, rows, columns = Grid.arrange(lat.values, lon.values)
    field = data.isel(dict.fromkeys(others, 0))
    return Part(origin, field, dims, grid, rows, columns, dates, month_numbers(dates), close)


def time_axis(data: xr.DataArray) -> xr.DataArray:
    found = [
        axis
        for axis in data.coords.values()
        if axis.ndim == 1 and axis.size
        if axis.dtype.kind == "M" or isinstance(axis.values[0], cftime.datetime)
    ]
    if not found:
        raise InputError("it has no time axis with dates; is it empty, or are its units missing?")
    time = max(found, key=lambda axis: (axis.size, axis.name in data.dims))
    if time.isnull().any():
        raise InputError("some of its dates are missing")
    return time


def dates_of(dataset: xr.Dataset, time: xr.DataArray) -> np.ndarray:
    """The stamps, moved to mid-interval if they mark the end, which lies in the next month."""
    name = time.attrs.get("bounds", time.encoding.get("bounds"))
    if name not in dataset.variables or dataset[name].dtype != time.dtype:
        return time.values
    bounds = dataset[name].transpose(time.dims[0], ...).values.reshape(time.size, -1)
    start, end = bounds[:, 0], bounds[:, -1]
    return start + (end - start) / 2 if np.any(time.values >= end) else time.values
