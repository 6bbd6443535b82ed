"""The ways in which archives store one and the same monthly field of SST in °C."""

import numpy as np
import pandas as pd
import xarray as xr


def sheared(field):
    """The same cells on a curvilinear grid, whose rows each start one cell further east."""
    y, x = (
        xr.DataArray(np.arange(field.sizes[a]), dims=d) for a, d in (("lat", "y"), ("lon", "x"))
    )
    return field.isel(lat=y + 0 * x, lon=(x + y) % len(x)).rename(lat="nav_lat", lon="nav_lon")


def with_masked_halo(field):
    curved = sheared(field)
    return xr.concat([curved[..., -1:] * np.nan, curved, curved[..., :1] * np.nan], "x")


def with_fill_coordinates(field):
    """As CESM's: no position where a whole block of cells is land."""
    curved = sheared(field).pad(y=(2, 0))
    return curved.assign_coords(
        {name: curved[name].fillna(9.97e36) for name in ("nav_lat", "nav_lon")}
    )


def unstructured(field):
    cells = field.stack(cell=("lat", "lon")).reset_index("cell")
    cells = cells.isel(cell=np.random.default_rng(0).permutation(cells.sizes["cell"]))
    radians = {
        f"c{name}": np.deg2rad(cells[name]).assign_attrs(units="radian") for name in ("lat", "lon")
    }
    return cells.assign_coords(radians).drop_vars(["lat", "lon"])


GRIDS = {
    "plain": lambda f: f,
    "names": lambda f: f.rename(lat="Latitude", lon="Longitude"),
    "only attributes": lambda f: f.rename(lat="y", lon="x"),
    "north first": lambda f: f.isel(lat=slice(None, None, -1)),
    "signed longitudes": lambda f: f.assign_coords(lon=(f.lon + 180) % 360 - 180).sortby("lon"),
    "repeated end": lambda f: xr.concat([f, f.isel(lon=[0]).assign_coords(lon=[360.0])], "lon"),
    "2-D coordinates": lambda f: f.assign_coords(
        latitude=f.lat + 0 * f.lon, longitude=f.lon + 0 * f.lat
    ),
    "curvilinear": sheared,
    "halo": with_masked_halo,
    "fill coordinates": with_fill_coordinates,
    "unstructured": unstructured,
}

AXES = {
    "plain": lambda d: d,
    "reversed order": lambda d: d.transpose(*list(d["tos"].dims)[::-1], ...),
    "stray level": lambda d: d.assign(tos=d["tos"].expand_dims(zlev=[0.0], axis=1)),
    "backwards in time": lambda d: d.isel(time=slice(None, None, -1)),
}


def _encoded(field, **encoding):
    field = field.copy()
    field.encoding = encoding
    return field.to_dataset()


def _with_land_map(field):
    land = field.isel(time=0, drop=True).isnull()
    filled = field.fillna(np.sin(np.arange(field.sizes["time"])) + xr.zeros_like(field.time, float))
    return xr.Dataset({"tos": filled, "sftof": (100.0 * ~land).drop_attrs(deep=False)})


VALUES = {
    "plain": lambda f: f.to_dataset(),
    "kelvin": lambda f: (f + 273.15).assign_attrs(units="K").to_dataset(),
    "packed": lambda f: _encoded(f, dtype="int16", scale_factor=1 / 128, _FillValue=-32767),
    "sentinel": lambda f: f.fillna(-1000).to_dataset(),
    "high sentinel": lambda f: f.fillna(99.99).to_dataset(),
    "land as zeros": lambda f: f.fillna(0).to_dataset(),
    "land as 0 K": lambda f: (f + 273.15).fillna(0).assign_attrs(units="kelvin").to_dataset(),
    "land in a map": _with_land_map,
}


def _stamped(dataset, share):
    """At this share of the way through each month, with bounds."""
    starts = dataset.indexes["time"].to_period("M").to_timestamp()
    ends = starts + pd.offsets.MonthBegin()
    dataset = dataset.assign_coords(time=starts + (ends - starts) * share)
    dataset["time_bnds"] = ("time", "bnds"), np.stack([starts, ends], axis=1)
    dataset.time.attrs["bounds"] = "time_bnds"
    dataset.time.encoding = {"units": "days since 1850-01-01", "dtype": float}
    return dataset


def _in_months(dataset):
    months = 12 * (dataset.time.dt.year - 1960) + dataset.time.dt.month - 0.5
    attrs = {"units": "months since 1960-01-01", "calendar": "360"}
    return dataset.assign_coords(time=("time", months.values, attrs))


TIMES = {
    "start": lambda d: _stamped(d, 0),
    "middle": lambda d: _stamped(d, 0.5),
    "end": lambda d: _stamped(d, 1),
    "months since": _in_months,
} | {
    name: lambda d, name=name: d.convert_calendar(name, align_on="date", use_cftime=True)
    for name in ("360_day", "noleap", "all_leap", "julian", "proleptic_gregorian")
}


def _name(folder, experiment="historical", years="", suffix="nc"):
    return folder / f"tos_Omon_M_{experiment}_r1i1p1f1_gn{years}.{suffix}"


def _split(dataset, folder, second):
    dataset.isel(time=slice(None, 100)).to_netcdf(_name(folder, years="_a"))
    dataset.isel(time=slice(100, None)).to_netcdf(_name(folder, second, "_b"))


CONTAINERS = {
    "NetCDF 4": lambda d, folder: d.to_netcdf(_name(folder)),
    "NetCDF 3": lambda d, folder: d.to_netcdf(_name(folder), format="NETCDF3_64BIT"),
    "Zarr": lambda d, folder: d.to_zarr(_name(folder, suffix="zarr"), zarr_format=2),
    "split": lambda d, folder: _split(d, folder, "historical"),
    "scenario": lambda d, folder: _split(d, folder, "ssp245"),
}
