"""Finished work on disk, under a key of all that it depends on."""

import os
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import xarray as xr
from dask.tokenize import tokenize

from netcs_jax.data.archive.files import load_netcdf
from netcs_jax.data.archive.run import Run
from netcs_jax.data.results import write_netcdf
from netcs_jax.errors import InputError
from netcs_jax.execution.folders import CacheOption, cache_folder
from netcs_jax.writing import replacing

Arrays = dict[str, Any]

MAX_BYTES = 5 * 10**9
# Not ".nc", or a cache inside an archive would be searched for runs.
_ENTRY = re.compile(r"[0-9a-f]{32}\.(npz|h5|nc)")


def digest(*settings: Any) -> str:
    """A key for plain values and arrays."""
    return tokenize(_ordered(settings), ensure_deterministic=True)


def _ordered(value: Any) -> Any:
    """Dask ignores the order of a dictionary, but that of seasons, say, changes the outcome."""
    items = list(value.items()) if isinstance(value, dict) else value
    return list(map(_ordered, items)) if isinstance(items, list | tuple) else value


# Any change to the code may change a number. It is read on import, when it is the code that runs.
CODE = digest(
    [
        path.read_bytes()
        for layer in ("core", "data", "workflows", "synthetic")
        for path in sorted(Path(__file__).parent.with_name(layer).rglob("*.py"))
    ]
)
_VERSIONS = [version(name) for name in ("jax", "numpy", "scipy", "xarray")]


@dataclass(frozen=True)
class Cache:
    folder: Path | None

    @classmethod
    def at(cls, option: CacheOption) -> "Cache":
        return cls((folder := cache_folder(option)) and folder / "runs")

    def key(self, runs: Sequence[Run], settings: Any) -> str | None:
        """None for what cannot be kept: a run in memory, or one whose files have changed."""
        if self.folder is None or settings is None:
            return None
        prints = [run.fingerprint() for run in runs]
        return None if None in prints else digest(CODE, _VERSIONS, prints, settings)

    def load(self, key: str | None) -> Arrays | None:
        """None also for a damaged entry, which its checksum gives away."""
        if key and self.folder:
            with suppress(OSError, ValueError, EOFError, BadZipFile):
                with (path := self.folder / f"{key}.npz").open("rb") as file:
                    arrays = dict(np.load(file, allow_pickle=False))
                return _used(path, arrays)
        return None

    def store(self, key: str | None, arrays: Arrays) -> None:
        self._write(key and f"{key}.npz", lambda path: np.savez(path, allow_pickle=False, **arrays))

    def arrays(self, settings: Any, compute: Callable[[], Arrays]) -> Arrays:
        """The outcome of work that depends on its settings alone."""
        if (found := self.load(key := self.key([], settings))) is None:
            self.store(key, found := compute())
        return found

    def dataset(
        self, runs: Sequence[Run], settings: Any, compute: Callable[[], xr.Dataset]
    ) -> xr.Dataset:
        """The labelled outcome of work on these runs."""
        if (key := self.key(runs, settings)) and self.folder:
            with suppress(OSError, InputError):
                return _used(path := self.folder / f"{key}.h5", load_netcdf(path).drop_encoding())
        found = compute()
        if key and key == self.key(runs, settings):
            self._write(f"{key}.h5", lambda path: write_netcdf(found, path, checksums=True))
        return found

    def _write(self, name: str | None, write: Callable[[Path], None]) -> None:
        if name and self.folder:
            try:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                with replacing(self.folder / name) as scratch:
                    write(scratch)
            except OSError:
                warnings.warn(
                    f"Nothing can be cached in {self.folder}, so a second run starts over. Name "
                    "another folder in NETCS_CACHE",
                    stacklevel=1,
                )

    def prune(self) -> None:
        """Remove the entries that were used longest ago, down to the size limit."""
        with suppress(OSError):
            paths = self.folder.iterdir() if self.folder else ()
            found = {path: path.stat() for path in paths if _ENTRY.fullmatch(path.name)}
            excess = sum(stat.st_size for stat in found.values()) - MAX_BYTES
            for path in sorted(found, key=lambda path: found[path].st_mtime):
                if excess > 0:
                    path.unlink()
                    excess -= found[path].st_size


def _used(path: Path, entry: Any) -> Any:
    with suppress(OSError):
        os.utime(path)
    return entry
