"""Results on disk."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr
from beartype import beartype

from netcs_jax.data.archive.files import load_netcdf
from netcs_jax.errors import InputError
from netcs_jax.writing import replacing, require_free

FORMAT_VERSION = 1


def provenance(workflow: str, **settings: Any) -> dict[str, Any]:
    """A result's attributes: its format, what made it, and each setting that is not None."""
    known = {name: value for name, value in settings.items() if value is not None}
    made = {"format_version": FORMAT_VERSION, "netcs_jax_version": version("netcs-jax")}
    return {**made, "workflow": workflow, **known}


@beartype
def save_result(result: xr.Dataset, path: str | os.PathLike, *, overwrite: bool = False) -> None:
    """Write a result as NetCDF, all or nothing. An existing file is kept unless `overwrite`."""
    require_free([Path(path)], overwrite)
    with replacing(path) as scratch:
        write_netcdf(result, scratch)


def write_netcdf(result: xr.Dataset, path: Path, checksums: bool = False) -> None:
    encoding = {
        name: {"zlib": array.dtype == bool, "fletcher32": checksums}
        for name, array in result.items()
        if array.dtype.kind in "biuf" and array.ndim
    }
    result.drop_encoding().to_netcdf(path, engine="netcdf4", encoding=encoding)


@beartype
def open_result(source: str | os.PathLike | xr.Dataset) -> xr.Dataset:
    """Read a saved result, given its file or the folder that holds `result.nc`."""
    if isinstance(source, xr.Dataset):
        result, origin = source, "The dataset"
    else:
        origin = Path(source, "result.nc") if Path(source).is_dir() else source
        result = load_netcdf(origin)
    if not {"format_version", "workflow"} <= set(result.attrs):
        raise InputError(f"{origin} is not a result of netcs_jax")
    if result.attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{origin} has format {result.attrs['format_version']}, from a newer netcs_jax; "
            f"this one reads up to {FORMAT_VERSION}"
        )
    return result
