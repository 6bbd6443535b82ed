"""NetCDF files and Zarr stores: finding them, opening them, and telling whether they changed."""

import glob
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from xarray.backends import NetCDF4DataStore

from netcs_jax.data.time.calendars import with_dates
from netcs_jax.errors import InputError, naming
from netcs_jax.writing import require_no_output

NETCDF_SUFFIXES = {".nc", ".nc4", ".cdf", ".netcdf"}
_UNFINISHED = ".gz", ".bz2", ".part", ".crdownload"
_ZARR_MARKS = ".zgroup", ".zmetadata", "zarr.json"
_UNDECODED = {"cache": False, "decode_times": False, "decode_timedelta": False}
_SECOND = 10**9

Stamp = tuple[tuple[str | int, ...], ...]
"""The path, size, times and inode of each file that makes up a dataset."""


def is_zarr(path: Path) -> bool:
    return any((path / mark).is_file() for mark in _ZARR_MARKS)


def find_files(path: Path) -> list[Path]:
    """The NetCDF files and Zarr stores at a path or glob; folders are searched in depth.

    What a command has left among other files is no input.
    """
    matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    stores = {match for match in matches if match.is_dir() and is_zarr(match)}
    files = [
        file
        for match in matches
        if stores.isdisjoint(match.parents)
        for file in (_search(match) if match.is_dir() else [match])
    ]
    if not files:
        raise FileNotFoundError(f"No NetCDF file or Zarr store found at {path}")
    return list(dict.fromkeys([file for file in files if not _is_output(file)] or files))


def _is_output(path: Path) -> bool:
    with suppress(OSError):
        if re.fullmatch(r"result(-\d+)?\.nc", path.name):
            with closing(NetCDF4DataStore.open(path)) as store:
                return "netcs_jax_version" in store.get_attrs()
    return False


def _search(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if is_zarr(folder):
        yield folder
    elif (real := folder.resolve()) not in above:
        for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
            if path.is_dir():
                yield from _search(path, (*above, real))
            # A broken link or download stays in, so that it is reported and no member is lost.
            elif path.suffix.lower() in NETCDF_SUFFIXES or _is_unfinished(path):
                yield path


def _is_unfinished(path: Path) -> bool:
    """Packed or partly downloaded, with no finished file beside it."""
    whole = path.with_suffix("")
    return path.suffix in _UNFINISHED and whole.suffix in NETCDF_SUFFIXES and not whole.exists()


def open_lazily(path: str | os.PathLike) -> tuple[xr.Dataset, Callable[[], None]]:
    """Open a file or store, with an error that names it, and give the means to close it.

    Reading reopens a closed file, and `Dataset.close` works only once.
    """
    require_no_output(path)
    stored = Path(path).is_dir()
    try:
        dataset, close = _open_zarr(Path(path)) if stored else _open_netcdf(path)
    except FileNotFoundError:
        raise
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        kind = "Zarr" if stored else "NetCDF; is it truncated or packed?"
        raise InputError(f"{path} cannot be read as {kind} ({error})") from error
    with naming(str(path)):
        dataset = with_dates(dataset)
    dataset.encoding["source"] = str(path)
    return dataset, close


def _open_zarr(path: Path) -> tuple[xr.Dataset, Callable[[], None]]:
    # Consolidated metadata saves nothing on a disk, and can be stale.
    return xr.open_dataset(path, engine="zarr", consolidated=False, **_UNDECODED), leave_open  # pyright: ignore[reportArgumentType]


def _open_netcdf(path: str | os.PathLike) -> tuple[xr.Dataset, Callable[[], None]]:
    with closing(NetCDF4DataStore.open(os.path.abspath(path))) as store:  # noqa: PTH100
        if store.ds.file_format.startswith("NETCDF3"):
            _require_whole(path)
        return xr.open_dataset(store, **_UNDECODED), store.close  # pyright: ignore[reportArgumentType]


def _require_whole(path: str | os.PathLike) -> None:
    """Past the end of a NetCDF 3 file the library reads zeros; past that of a buffer it raises."""
    with netCDF4.Dataset("whole", memory=np.memmap(path, mode="r")) as dataset:  # pyright: ignore
        dataset.set_auto_maskandscale(False)
        for variable in dataset.variables.values():
            if variable.size:
                variable[(-1,) * variable.ndim]


def leave_open() -> None:
    """For what needs no closing, or is the user's to close."""


@contextmanager
def reading(origin: str) -> Iterator[None]:
    """Name the file whose values cannot be read. Each of Zarr's codecs has its own errors."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{origin} cannot be read; is it damaged? ({error})") from error


def load_netcdf(path: str | os.PathLike) -> xr.Dataset:
    """Read a whole file and close it."""
    dataset, close = open_lazily(path)
    try:
        with reading(str(path)):
            return dataset.load()
    finally:
        close()


def stamp(path: Path) -> Stamp | None:
    """What changes whenever the data does; None where a change could still go unnoticed."""
    files = sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]
    try:
        found = [(str(file.resolve()), file.stat()) for file in files]
    except OSError:
        return None
    # Some file systems count whole seconds, so a second write in the same one leaves no trace.
    if any(
        s.st_ctime_ns % _SECOND == 0 and time.time_ns() - s.st_ctime_ns < 2 * _SECOND
        for _, s in found
    ):
        return None
    return tuple((name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for name, s in found)


def as_dataset(source: Any, any_suffix: bool = False) -> Any:
    """A NetCDF file or a result's folder in memory, and anything else as it is."""
    if not isinstance(source, str | os.PathLike):
        return source
    path = Path(source).expanduser()
    path = path / "result.nc" if path.is_dir() and not is_zarr(path) else path
    return load_netcdf(path) if any_suffix or path.suffix.lower() in NETCDF_SUFFIXES else source
