"""One file's or one xarray object's field, recognised but not yet read."""

import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from netcs_jax.data.archive.files import Stamp, reading, stamp
from netcs_jax.data.archive.values import (
    LAND_SHARES,
    cmip_name,
    without_fill_values,
    without_zero_steps,
)
from netcs_jax.data.grids.axes import Places, dates_of, places_of, time_axis
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.mesh import Mesh
from netcs_jax.data.time.months import month_numbers
from netcs_jax.data.time.timeline import is_daily
from netcs_jax.errors import InputError


class Stored(NamedTuple):
    """The file that a part is read from, as it was when it was opened."""

    path: Path
    stamp: Stamp | None


@dataclass(frozen=True, eq=False)
class Part:
    """A lazy field, with the way from its own layout to (time, cell)."""

    origin: str
    data: xr.DataArray
    """With no coordinates but scalar ones: those of a mesh would add up over an ensemble."""
    time_dim: Hashable
    places: Places
    time: np.ndarray
    months: np.ndarray
    close: Callable[[], None]
    stored: Stored | None = None
    experiment: str | None = None
    offset: float = 0.0
    """Added to the values, to give them the units of the run's first part."""
    land: np.ndarray | None = None
    """The cells that a second file marks as land."""

    @property
    def grid(self) -> Grid | Mesh:
        return self.places.grid

    @property
    def portable(self) -> bool:
        """Whether another process can read it for itself."""
        return self.stored is not None or (self.data.chunks is not None and not self._on_cluster)

    @property
    def _on_cluster(self) -> bool:
        distributed = sys.modules.get("distributed")
        return bool(self.data.chunks and distributed and distributed.futures_of(self.data.data))

    def require_unchanged(self) -> None:
        """New values would be read with the old dates and packing."""
        if self.stored and self.stored.stamp and (now := stamp(self.stored.path)):
            # Only sizes and times of modification look the same from every machine.
            before, after = ([file[1:3] for file in each] for each in (self.stored.stamp, now))
            if before != after:
                raise InputError(f"{self.origin} has changed since it was opened; open it again")

    def after(self, earlier: "Part") -> "Part":
        """Without the months, or for daily data the days, that `earlier` reaches to."""

        def days(part: "Part") -> np.ndarray:
            return 32 * part.months + (xr.DataArray(part.time).dt.day.values if daily else 0)

        daily = is_daily(self.time)
        (kept,) = np.nonzero(days(self) > days(earlier).max())
        data = self.data.isel({self.time_dim: kept})
        return replace(self, data=data, time=self.time[kept], months=self.months[kept])

    def read(self, steps: np.ndarray, rows: slice, used: np.ndarray | None = None) -> np.ndarray:
        """The values [step, cell] of these grid rows or their `used` cells; NaN for missing."""
        order = self.places.order or tuple(map(np.arange, self.grid.shape))
        wanted, dims = (steps, order[0][rows], *order[1:]), (self.time_dim, *self.places.dims)
        # One box reads much faster than scattered indices do.
        box = {d: slice(i.min(), i.max() + 1) for d, i in zip(dims, wanted, strict=True)}
        # Members are already spread over the workers, which must not wait for each other.
        options = {} if self._on_cluster else {"scheduler": "synchronous"}
        with reading(self.origin):
            values = self.data.variable.isel(box).load(**options).transpose(*dims).values
        for axis, index in enumerate(wanted):
            if np.any(np.diff(index) != 1):
                values = values.take(index - index.min(), axis=axis)
        values = values.reshape(len(steps), -1)
        values = values if used is None else values.take(used, axis=1)
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
        if self.land is not None:
            land = self.land.reshape(self.grid.shape)[rows].ravel()
            values = np.where(land if used is None else land[used], np.nan, values)
        values = without_fill_values(values, self.data)
        values = without_zero_steps(values) if cmip_name(self.data.name) == "tos" else values
        return values + np.float64(self.offset) if self.offset else values


def choose_variable(dataset: xr.Dataset, variable: str | None, least_dims: int = 3) -> xr.DataArray:
    """The named variable in any letter case, or else the one that is a field."""
    if variable is not None:
        if variable in dataset.data_vars:
            return dataset[variable]
        found = [name for name in dataset.data_vars if cmip_name(name) == cmip_name(variable)]
    else:
        found = fields_in(dataset, least_dims)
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


def fields_in(dataset: xr.Dataset, least_dims: int = 3) -> list[Hashable]:
    """The variables that could be the field. On an unstructured grid one has a dimension less."""
    for least in (least_dims, min(least_dims, 2)):
        found = [
            name
            for name, array in dataset.data_vars.items()
            if array.ndim >= least and array.dtype.kind in "biuf"
            if not str(name).lower().endswith(("bnds", "bounds", "vertices"))
            if not str(name).startswith(("vertices", "bounds"))
        ]
        if fields := [name for name in found if cmip_name(name) not in LAND_SHARES]:
            return fields
    return [name for name in dataset.data_vars if cmip_name(name) in LAND_SHARES]


def recognise(
    origin: str, dataset: xr.Dataset, data: xr.DataArray, close: Callable[[], None]
) -> Part:
    """Find the axes of `data`, a field of `dataset`."""
    places, time = places_of(data), time_axis(data)
    others = [dim for dim in data.dims if dim not in (*time.dims, *places.dims)]
    if extra := [str(dim) for dim in others if data.sizes[dim] != 1]:
        raise InputError(
            f"it has the extra dimension {extra[0]!r}; select one level of it, or rename it to "
            "'member'"
        )
    dates, field = dates_of(dataset, time), data.isel(dict.fromkeys(others, 0))
    field = field.drop_vars([name for name, values in field.coords.items() if values.ndim])
    return Part(origin, field, time.dims[0], places, dates, month_numbers(dates), close)
