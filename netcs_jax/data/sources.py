"""From whatever the user passes as a source to its parts, and the run that each belongs to."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import xarray as xr
from tqdm.auto import tqdm
from xarray.backends import NetCDF4DataStore

from netcs_jax.data.part import Part, choose_variable, recognise
from netcs_jax.data.values import cmip_name
from netcs_jax.errors import InputError, naming

Source = str | os.PathLike | xr.Dataset | xr.DataArray | Sequence[Any] | Mapping[str, Any]
"""A path, glob, folder or xarray object, or a list or mapping of them."""

Edit = Callable[[xr.Dataset], xr.Dataset]
"""A lazy change to each dataset as it is opened, such as the choice of a level."""

IN_MEMORY = "a field in memory"
NETCDF_SUFFIXES = {".nc", ".nc4", ".cdf", ".netcdf"}
_VARIANT = r"r\d+i\d+p\d+(?:f\d+)?"
_CMIP_NAME = re.compile(
    r"(?P<variable>[^_]+)_[^_]+_(?P<model>[^_]+)_(?P<experiment>[^_]+)_"
    rf"(?P<variant>(?:s\d+-)?{_VARIANT})(_|$)"
)
_ESMVALTOOL_NAME = re.compile(
    rf"CMIP\d_(?P<model>[^_]+)_[^_]+_(?P<experiment>[^_]+)_(?P<variant>{_VARIANT})_"
)
_MEMBER_DIMS = ("member", "member_id", "realization", "variant_label", "model", "source_id")


@dataclass(frozen=True, eq=False)
class Labelled:
    """A part, with what its metadata and file name say about its run."""

    part: Part
    path: Path | None
    model: str | None
    variant: str | None


def entries(source: Source) -> list[Path | xr.Dataset | xr.DataArray]:
    """Every file and xarray object in `source`; folders are searched in depth."""
    if isinstance(source, xr.Dataset | xr.DataArray):
        return [source]
    if isinstance(source, str | os.PathLike):
        return list(_files(Path(source).expanduser()))
    items = source.values() if isinstance(source, Mapping) else source
    if not (found := [entry for item in items for entry in entries(item)]):
        raise InputError("The source is empty")
    return found


def describe(source: Any) -> str | None:
    """Where an input came from, for a result's attributes."""
    if isinstance(source, list | tuple):
        return ", ".join(dict.fromkeys(str(describe(item)) for item in source))
    if source is None or isinstance(source, str | os.PathLike):
        return None if source is None else str(source)
    return getattr(source, "encoding", {}).get("source", "in memory")


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    pattern = glob.escape(str(path)) + "/**" if path.is_dir() else str(path)
    matches = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
    if path.is_dir():
        # A broken link stays in, so that it is reported and its member is not silently lost.
        files = [m for m in matches if m.suffix.lower() in NETCDF_SUFFIXES and not m.is_dir()]
    else:
        files = [file for m in matches for file in (_files(m) if m.is_dir() else [m])]
    if not files:
        raise FileNotFoundError(f"No NetCDF file found at {path}")
    return list(dict.fromkeys(files))


def parts_of(
    source: Source,
    variable: str | None,
    *,
    or_only_field: bool = False,
    progress: bool = False,
    edit: Edit | None = None,
) -> list[Labelled]:
    """Open each entry of `source`, leaving out CMIP files that hold another variable.

    With `or_only_field`, an entry without `variable` gives its one field: observations name SST
    differently from models.
    """
    found = entries(source)
    if variable is not None and not or_only_field:
        found = [entry for entry in found if not _holds_other(entry, variable)] or found
    with tqdm(found, desc="Opening", unit="file", disable=not progress) as bar:
        return [
            labelled for entry in bar for labelled in _open(entry, variable, or_only_field, edit)
        ]


def _holds_other(entry: Path | xr.Dataset | xr.DataArray, variable: str) -> bool:
    match = _CMIP_NAME.match(entry.stem) if isinstance(entry, Path) else None
    return match is not None and cmip_name(match["variable"]) != cmip_name(variable)


def open_netcdf(path: str | os.PathLike) -> tuple[xr.Dataset, Callable[[], None]]:
    """Open a file lazily, with an error that names it, and give the means to close it.

    Reading reopens a closed file, and `Dataset.close` works only once.
    """
    try:
        store = NetCDF4DataStore.open(os.fspath(path))
        with closing(store):
            dataset = xr.open_dataset(store, cache=False, decode_timedelta=False)
    except FileNotFoundError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as NetCDF: {error}") from error
    dataset.encoding["source"] = str(path)
    return dataset, store.close


def load_netcdf(path: str | os.PathLike) -> xr.Dataset:
    """Read a whole file and close it."""
    dataset, close = open_netcdf(path)
    try:
        return dataset.load()
    finally:
        close()


def header(entry: Path | xr.Dataset | xr.DataArray) -> xr.Dataset:
    """An entry as a lazy dataset, to see what it holds."""
    if isinstance(entry, Path):
        return open_netcdf(entry)[0]
    return (
        entry.to_dataset(name=entry.name or "field") if isinstance(entry, xr.DataArray) else entry
    )


def _open(
    entry: Path | xr.Dataset | xr.DataArray,
    variable: str | None,
    or_only_field: bool,
    edit: Edit | None,
) -> Iterator[Labelled]:
    if isinstance(entry, Path):
        path, (dataset, close) = entry, open_netcdf(entry)
    else:
        path = Path(entry.encoding["source"]) if "source" in entry.encoding else None
        if isinstance(entry, xr.DataArray):
            variable = str(entry.name or "field")
            entry = entry.to_dataset(name=variable)
        dataset, close = entry, _leave_open
    origin = str(path or IN_MEMORY)
    with naming(origin):
        dataset = edit(dataset) if edit else dataset
        held = set(map(cmip_name, dataset.data_vars))
        lacking = or_only_field and cmip_name(variable) not in held
        data = choose_variable(dataset, None if lacking else variable)
        for run in split_members(data):
            model, variant, experiment = identity(dataset, run, path)
            part = replace(recognise(origin, dataset, run, close), experiment=experiment)
            yield Labelled(part, path, model, variant)
    close()


def identity(dataset: xr.Dataset, run: xr.DataArray, path: Path | None) -> tuple[str | None, ...]:
    """The model, variant and experiment, as far as the metadata or the file's name tell them."""
    named = path and (_ESMVALTOOL_NAME.match(path.stem) or _CMIP_NAME.match(path.stem))
    scalars = {name: value.item() for name, value in run.coords.items() if not value.ndim}
    # Coordinates come first: concatenation keeps the attributes of the first run alone.
    facts = {**dataset.attrs, **run.attrs}
    models = [scalars[name] for name in ("source_id", "model", "member_model") if name in scalars]
    model = models[0] if models else facts.get("source_id")
    model = (named and named["model"]) if model is None else model
    labels = [scalars[dim] for dim in _MEMBER_DIMS[:4] if dim in scalars]
    variant = labels[0] if labels else facts.get("variant_label")
    variant = (named and named["variant"]) if variant is None else variant
    experiment = facts.get("experiment_id") or (named and named["experiment"])
    return _text(model), _text(variant), _text(experiment)


def _leave_open() -> None:
    """A file that the user opened is theirs to close."""


def split_members(data: xr.DataArray) -> Iterator[xr.DataArray]:
    dim = next((dim for dim in _MEMBER_DIMS if dim in data.dims), None)
    if dim is None:
        yield data
        return
    labelled = data.assign_coords({dim: data[dim]})
    for index in range(data.sizes[dim]):
        yield from split_members(labelled.isel({dim: index}))


def _text(value: Any) -> str | None:
    return None if value is None else str(value).strip() or None
