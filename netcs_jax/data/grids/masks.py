"""Regions and land masks that the user brings."""

import os

import numpy as np
import xarray as xr

from netcs_jax.data.archive.files import as_dataset
from netcs_jax.data.archive.part import fields_in
from netcs_jax.data.archive.sources import describe
from netcs_jax.data.archive.values import LAND_SHARES, cmip_name
from netcs_jax.data.grids.axes import places_of, with_places
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.land import share_of
from netcs_jax.data.grids.regridding import rectilinear, values_on
from netcs_jax.errors import InputError, naming

MaskSource = str | os.PathLike | xr.Dataset | xr.DataArray


def read_masks(source: MaskSource) -> tuple[Grid, np.ndarray, np.ndarray]:
    """The grid, the boolean mask [region, cell] and the labels of `mask(region, lat, lon)`."""
    with naming(
        "regions" if isinstance(source, xr.Dataset | xr.DataArray) else f"{source}: regions"
    ):
        found = as_dataset(source, any_suffix=True)
        if isinstance(found, xr.Dataset) and "mask" not in found:
            raise InputError("there is no variable mask(region, lat, lon)")
        mask = found["mask"] if isinstance(found, xr.Dataset) else found
        places = places_of(mask)
        if not isinstance(places.grid, Grid):
            raise InputError("they must be on a rectilinear grid, which serves for the analysis")
        if mask.ndim != 3 or not np.isin(mask.fillna(0), (0, 1)).all():
            raise InputError(
                "they must be a mask(region, lat, lon) of 0 and 1. From a map of labels, make one "
                "with labels == xr.DataArray([1, 2, ...], dims='region')"
            )
        mask = mask.transpose(..., *places.dims)
        labels = np.array(mask[mask.dims[0]].values.tolist())
        if len(set(labels)) < len(labels):
            raise InputError("two regions have the same label")
    return places.grid, places.cells(mask) == 1, labels


def read_fraction(source: MaskSource) -> tuple[Grid, np.ndarray]:
    """The grid and the share [cell], from 0 to 1, of a map in percent or as a fraction."""
    with naming(str(describe(source))):
        data = as_dataset(source, any_suffix=True)
        if isinstance(data, xr.Dataset):
            if len(maps := fields_in(data := with_places(data), 1)) != 1:
                raise InputError(f"it must hold one map of land, not {len(maps)}")
            data = data[maps[0]]
        grid, share = share_of(data)
        share = share if LAND_SHARES.get(cmip_name(data.name), True) else 1 - share
        regular = rectilinear(grid)
        return regular, share if regular is grid else np.nan_to_num(values_on(share, grid, regular))
