"""Regions and land masks that the user brings."""

import os
from pathlib import Path

import numpy as np
import xarray as xr

from netcs_jax.data.grid import Grid
from netcs_jax.data.part import horizontal_axes
from netcs_jax.data.sources import describe, load_netcdf
from netcs_jax.errors import InputError, naming

MaskSource = str | os.PathLike | xr.Dataset | xr.DataArray


def read_masks(source: MaskSource) -> tuple[Grid, np.ndarray, np.ndarray]:
    """The grid, the boolean mask [region, cell] and the labels of `mask(region, lat, lon)`."""
    if not isinstance(source, xr.Dataset | xr.DataArray):
        path = Path(source, "result.nc") if Path(source).is_dir() else source
        dataset = load_netcdf(path)
        with naming(str(path)):
            return read_masks(dataset)
    with naming("regions"):
        if isinstance(source, xr.Dataset) and "mask" not in source:
            raise InputError("there is no variable mask(region, lat, lon)")
        mask = source["mask"] if isinstance(source, xr.Dataset) else source
        lat, lon = horizontal_axes(mask)
        if mask.ndim != 3 or not np.isin(mask.fillna(0), (0, 1)).all():
            raise InputError(
                "they must be a mask(region, lat, lon) of 0 and 1. From a map of labels, make one "
                "with labels == xr.DataArray([1, 2, ...], dims='region')"
            )
        mask = mask.transpose(..., *lat.dims, *lon.dims)
        labels = np.array(mask[mask.dims[0]].values.tolist())
        if len(set(labels)) < len(labels):
            raise InputError("two regions have the same label")
        grid, rows, columns = Grid.arrange(lat.values, lon.values)
    return grid, (mask.values[:, rows][:, :, columns] == 1).reshape(len(labels), -1), labels


def read_fraction(source: MaskSource) -> tuple[Grid, np.ndarray]:
    """The grid and the share [cell], from 0 to 1, of a map in percent or as a fraction."""
    with naming(str(describe(source))):
        data = source if isinstance(source, xr.Dataset | xr.DataArray) else load_netcdf(source)
        if isinstance(data, xr.Dataset):
            maps = [
                a
                for name, a in data.items()
                if a.ndim > 1 and not str(name).endswith(("bnds", "bounds"))
            ]
            if len(maps) != 1:
                raise InputError(f"it must hold one map of land, not {len(maps)}")
            data = maps[0]
        data = data.squeeze()
        lat, lon = horizontal_axes(data)
        values = np.nan_to_num(data.transpose(..., *lat.dims, *lon.dims).values.astype(float))
        if values.ndim != 2 or values.min() < 0 or not 0 < values.max() < 100.01:
            raise InputError("it must be one map of the land's share, from 0 to 1 or in percent")
        grid, rows, columns = Grid.arrange(lat.values, lon.values)
    return grid, values[rows][:, columns].ravel() / (100 if values.max() > 1.001 else 1)
