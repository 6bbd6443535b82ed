"""Results on disk."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr
from beartype import beartype

from netcs_jax.writing import replacing, require_free

FORMAT_VERSION = 2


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
