"""A grid's or stations' record, of which only the wanted steps are read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax.data.archive.ensemble import open_run
from netcs_jax.data.archive.part import choose_variable
from netcs_jax.data.archive.run import MAX_LOADED_VALUES, Run
from netcs_jax.data.archive.selection import Query
from netcs_jax.data.archive.sources import IN_MEMORY, Source, entries, header
from netcs_jax.data.archive.values import CellRange, widest_swing, without_fill_values
from netcs_jax.data.grids.axes import AXES, coordinate, dates_of, is_axis, time_axis
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.regridding import blocks_on, rectilinear
from netcs_jax.data.time.months import Years, month_numbers, within
from netcs_jax.data.time.timeline import Timeline
from netcs_jax.errors import InputError, naming, require_within

LEAST_SHARE = 0.9
"""Of a month's or season's steps, for its mean to count."""


@dataclass(frozen=True, eq=False)
class Stations:
    names: np.ndarray
    points: tuple[np.ndarray, np.ndarray]
    located: bool = True
    """False for indices, whose points only stand in for a position."""


@dataclass(frozen=True, eq=False)
class Sampled:
    label: str
    time: np.ndarray
    """Rising dates."""
    places: Grid | Stations
    field: xr.DataArray
    """For its name and attributes."""
    blocks: Callable[[Years], Iterator[np.ndarray]]
    """The values [time, place] of these calendar years."""
    run: Run | None = None
    daily: "Sampled | None" = None
    """The record that these are the monthly means of."""

    @classmethod
    def of(cls, run: Run, grid: Grid | None = None) -> "Sampled":
        """A run on `grid`, or else on its own or a regular one as fine."""
        grid, field = grid or rectilinear(run.grid), run.parts[0].data
        return cls(run.label, run.time(None), grid, field, lambda y: blocks_on(run, grid, y), run)

    @cached_property
    def timeline(self) -> Timeline:
        with naming(self.label):
            return Timeline.of(self.time)

    @cached_property
    def months(self) -> np.ndarray:
        return month_numbers(self.time)

    @cached_property
    def dates(self) -> np.ndarray:
        """A whole number for each day or month, the same on every calendar."""
        return 32 * self.months + (
            xr.DataArray(self.time).dt.day.values if self.timeline.daily else 0
        )

    @cached_property
    def month_lengths(self) -> np.ndarray:
        """How many steps each step's month has when it is complete."""
        days = xr.DataArray(self.time).dt.days_in_month.values
        return days if self.timeline.daily else np.ones_like(days)

    def read(self, wanted: np.ndarray, places: np.ndarray | None = None) -> np.ndarray:
        """The values [wanted step, place] in float64."""
        size = len(self.places.points[0] if places is None else places)
        with naming(self.label):
            remedy = "choose a season or fewer years"
            require_within(int(wanted.sum()) * size, MAX_LOADED_VALUES, "values", 8, remedy)
        years = (self.months[wanted][[0, -1]] // 12).tolist()
        wanted, values, filled = (
            wanted[within(self.months, years)],
            np.empty((wanted.sum(), size)),
            0,
        )
        with naming(self.label):
            for block in self.blocks(years):
                kept, wanted = block[wanted[: len(block)]], wanted[len(block) :]
                values[filled : filled + len(kept)] = kept if places is None else kept[:, places]
                filled += len(kept)
        return values


def open_sampled(source: Source, query: Query, centre: tuple | None = None) -> Sampled:
    """A field, or the stations in one file or xarray object. Series with no place get `centre`."""
    found = entries(source)
    dataset = header(found[0])
    axes = [[a for n, a in dataset.coords.items() if is_axis(n, a, axis)] for axis in AXES]
    listed = [a for a in axes[0] if a.ndim < 2 and any(a.dims == b.dims for b in axes[1])]
    index = (
        centre is not None and not any(map(len, axes)) and all(x.ndim < 3 for x in dataset.values())
    )
    # Cells of an unstructured grid have corners, and stations have none.
    if not index and (not listed or "bounds" in listed[0].attrs or "grid_label" in dataset.attrs):
        return Sampled.of(open_run(found, query))
    label = dataset.encoding.get("source", IN_MEMORY)
    with naming(label):
        if len(found) > 1:
            raise InputError("stations must come in one file; join them with xarray")
        dataset = query.edit(dataset) if query.edit else dataset
        return _stations(label, dataset, query.variable, centre if index else None)


def _stations(label: str, dataset: xr.Dataset, variable: str | None, centre: Any) -> Sampled:
    fixed = [name for name, array in dataset.items() if array.ndim < 2]
    data = choose_variable(
        dataset.drop_vars(fixed) if len(fixed) < len(dataset) and not variable else dataset,
        variable,
        1,
    )
    time = time_axis(data)
    if centre is None:
        lat, lon = (coordinate(data, axis) for axis in AXES)
    else:
        lat, lon = (xr.full_like(data.isel({time.dims[0]: 0}), x, float) for x in centre)
    dims = time.dims[0], *lat.dims
    if extra := [str(dim) for dim in data.dims if dim not in dims and data.sizes[dim] != 1]:
        raise InputError(f"it has the extra dimension {extra[0]!r}; select one level of it")
    names = (
        data[lat.dims[0]].values if lat.dims else np.array(["index" if centre else "station"])
    ).astype(str)
    points = np.atleast_1d(lat.values).astype(float), np.atleast_1d(lon.values).astype(float)
    for name in names[~((np.abs(points[0]) <= 90) & (np.abs(points[1]) <= 720))][:1]:
        raise InputError(f"station {name} has no latitude and longitude in degrees")
    dates = dates_of(dataset, time)
    order = np.argsort(dates, kind="stable")
    values = data.transpose(*dims, ...).values.reshape(len(dates), -1)[order].astype(float)
    # R writes missing values as signalling NaN, on which NumPy warns.
    values = without_fill_values(np.where(np.isnan(values), np.nan, values), data)
    CellRange().include(
        np.stack([np.fmin.reduce(values), np.fmax.reduce(values)]), widest_swing(data)
    )
    months = month_numbers(dates[order])
    return Sampled(
        label,
        dates[order],
        Stations(names, points, centre is None),
        data,
        lambda y: iter([values[within(months, y)]]),
    )


def monthly(daily: Sampled) -> Sampled:
    """Means of the months that are nearly complete, stamped with their first day."""
    _, first, counts = np.unique(daily.months, return_index=True, return_counts=True)
    lengths = daily.month_lengths[first]
    whole = counts >= LEAST_SHARE * lengths

    def blocks(years: Years) -> Iterator[np.ndarray]:
        inside, waiting = np.flatnonzero(within(daily.months[first], years)).tolist(), []
        for block in daily.blocks(years):
            waiting = np.concatenate([waiting, block]) if len(waiting) else block
            while inside and len(waiting) >= counts[inside[0]]:
                month = inside.pop(0)
                days, waiting = waiting[: counts[month]], waiting[counts[month] :]
                present = np.isfinite(days).sum(axis=0)
                if whole[month]:
                    mean = np.nansum(days, axis=0, dtype=float) / np.maximum(present, 1)
                    yield np.where(present >= LEAST_SHARE * lengths[month], mean, np.nan)[None]

    return replace(daily, time=daily.time[first[whole]], blocks=blocks, run=None, daily=daily)
