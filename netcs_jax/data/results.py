"""Results on disk."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr
from beartype import beartype

from netcs_jax.errors import InputError
from netcs_jax.writing import replacing, require_free

FORMAT_VERSION = 2


def provenance(workflow: str, **settings: Any) -> dict[str, Any]:
    """A result's attributes: its format, what made it, and each setting that is not None."""
    known = {name: value for name, value in settings.items() if value is not None}
    made = {"format_version": FORMAT_VERSION, "netcs_jax_version": version("netcs-jax")}
    return {**made, "workflow": workflow, **known}


def require_whole_period(result: xr.Dataset) -> None:
    """Refuse a result of `adjust` that was cut in time, since its trends were not."""
    steps = result.attrs.get("steps", result.sizes.get("time"))
    same = list(result["year"].values.ravel()[[0, -1]]) == list(result.attrs["period"])
    if not same or result.sizes.get("time", steps) != steps:
        raise InputError(
            "Times were selected, but the trends are of all; run adjust with that period or season"
        )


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
