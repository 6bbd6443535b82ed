"""A number, series or map for each member, as other tools leave them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from beartype import beartype

from netcs_jax.data.archive.facets import (
    Facets,
    member_name,
    models_by_physics,
    split_members,
    without_variant,
)
from netcs_jax.data.archive.files import load_netcdf
from netcs_jax.data.archive.part import choose_variable
from netcs_jax.data.archive.sources import Entry, Source, entries, named_items
from netcs_jax.data.archive.values import without_fill_values
from netcs_jax.data.grids.axes import dates_of, is_axis, places_of, with_places
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.regridding import rectilinear, values_on
from netcs_jax.data.time.months import month_numbers
from netcs_jax.data.units import stated_units
from netcs_jax.errors import InputError, naming


def _is_curvilinear(values: xr.DataArray) -> bool:
    return any(x.ndim > 1 and is_axis(name, x, "latitude") for name, x in values.coords.items())


def require_rectilinear(values: xr.DataArray) -> None:
    if _is_curvilinear(values):
        raise InputError(
            f"{values.name or 'A map'} is not on a rectilinear grid; interpolate it first"
        )


def area_of(values: xr.DataArray) -> np.ndarray:
    """Of each point, flattened: cos(latitude) along a latitude axis, else 1."""
    require_rectilinear(values)
    area = xr.ones_like(values, float).reset_coords(drop=True)
    for dim in values.dims:
        if is_axis(dim, values[dim], "latitude"):
            area = area * np.cos(np.deg2rad(values[dim].astype(float)))
    return area.values.ravel()


@beartype
def open_members(source: Source, variable: str | None = None) -> xr.DataArray:
    """One small array a member, such as a map or a yearly series, as (member, ...) in memory.

    Members and their `member_model` are named as in `open_ensemble`. Maps are moved to the first
    member's grid. Other axes must agree; times by year, or by month where a year has several.
    """
    found = labelled_arrays(source, variable)
    for name, model, _ in found:
        if model is None:
            raise InputError(f"{name} does not say which model it is from; pass a mapping")
    names = [name for name, _, _ in found]
    for name in sorted({name for name in names if names.count(name) > 1})[:1]:
        raise InputError(f"The same member is given twice: {name}")
    stacked = stack_like(found, found[0].values, "member")
    models = models_by_physics(names, [str(model) for _, model, _ in found])
    return stacked.assign_coords(member_model=("member", models)).sortby("member")


class MemberArray(NamedTuple):
    name: str
    model: str | None
    values: xr.DataArray


def labelled_arrays(source: Source, variable: str | None) -> list[MemberArray]:
    """Each run in `source`. Unlike those of an ensemble, these have no time to be split over."""
    keyed, found = named_items(source), []
    for key, item in keyed.items() if keyed else [(None, source)]:
        runs = [run for entry in entries(item) for run in _arrays_of(entry, variable)]
        for at, (model, variant, stem, values) in enumerate(runs):
            model = model or (None if key is None else without_variant(str(key)))
            label = variant or stem or str(at + 1)
            name = member_name(model, label) if model else label
            found.append(MemberArray(str(key) if keyed and len(runs) == 1 else name, model, values))
    return found


def _arrays_of(entry: Entry, variable: str | None) -> list[tuple]:
    path = entry if isinstance(entry, Path) else None
    with naming(str(path or "An array in memory")):
        if isinstance(entry, xr.DataArray):
            dataset = entry.to_dataset(name=(variable := str(entry.name or "value")))
        else:
            dataset = load_netcdf(entry) if isinstance(entry, Path) else entry
        runs = split_members(choose_variable(with_places(dataset), variable, 0))
        labelled = [(Facets.named(path).refined(dataset, run), run) for run in runs]
        return [
            (x.model, x.variant, path and path.stem, _in_order(dataset, run)) for x, run in labelled
        ]


def _in_order(dataset: xr.Dataset, values: xr.DataArray) -> xr.DataArray:
    """With rising axes under fixed names, and no other coordinates."""
    values = values.squeeze().astype(float)
    values = values.drop_vars("year", errors="ignore") if "time" in values.dims else values
    values = values.copy(data=without_fill_values(values.values, values))
    if _is_curvilinear(values) and values.ndim == 2:
        places = places_of(values)
        grid = rectilinear(places.grid)
        moved = values_on(places.cells(values), places.grid, grid).reshape(grid.shape)
        values = xr.DataArray(moved, grid.coords, grid.dims, values.name, values.attrs)
    require_rectilinear(values)
    for dim in values.dims:
        for axis, name in (("latitude", "lat"), ("longitude", "lon")):
            if is_axis(dim, values[dim], axis):
                values = values.rename({dim: name})
                break
        else:
            if str(dim).lower() == "time" and values[dim].dtype.kind in "MO":
                months = month_numbers(dates_of(dataset, values[dim]))
                yearly = len(set(months // 12)) == len(months)
                labels = months // 12 if yearly else (months + 0.5) / 12
                values = values.assign_coords({dim: labels}).rename({dim: "year"})
    values = values.reset_coords(drop=True)
    values = values.sortby([dim for dim in values.dims if dim in values.coords])
    if {"lat", "lon"} <= set(values.dims):
        grid, rows, columns = Grid.arrange(values["lat"].values, values["lon"].values)
        values = values.isel(lat=rows, lon=columns).assign_coords(grid.coords)
    return values.transpose(*sorted(values.dims, key=lambda d: (d in ("lat", "lon"), str(d))))


def stack_like(found: list[MemberArray], like: xr.DataArray, dim: str) -> xr.DataArray:
    """The arrays along a new `dim`, on the axes and in the units of `like`."""
    rows, units = [], {stated_units(like)} - {""}
    for name, _, values in found:
        with naming(name):
            if len(units := units | {stated_units(values)} - {""}) > 1:
                raise InputError(f"the units differ: {' and '.join(sorted(units))}")
            if values.dims == like.dims == ("lat", "lon"):
                grids = [Grid.of(values), Grid.of(like)]
                if grids[0] != grids[1]:
                    values = like.copy(
                        data=values_on(values.values.ravel(), *grids).reshape(like.shape)
                    )
            if values.dims != like.dims:
                raise InputError(f"its dimensions are {values.dims}, not {like.dims}")
            for axis in (a for a in like.dims if not values[a].equals(like[a])):
                raise InputError(f"its {axis} differs from that of the others; select the same")
        rows.append(values.values)
    counts = np.isfinite(rows).reshape(len(rows), -1).sum(axis=1)
    usual = max(np.median(counts), 1)
    for at in np.flatnonzero(counts < usual / 2)[:1]:
        raise InputError(
            f"{found[at].name}: it has values at only {counts[at]} points, "
            f"and the others at {usual:.0f}"
        )
    coords = {**like.coords, dim: [name for name, _, _ in found]}
    return xr.DataArray(np.array(rows), coords, (dim, *like.dims), like.name, like.attrs)
