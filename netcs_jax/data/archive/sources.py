"""From whatever the user passes as a source to the files and xarray objects in it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from netcs_jax.data.archive.facets import ATTRIBUTES, EXPERIMENT, VARIANT, without_variant
from netcs_jax.data.archive.files import find_files, open_lazily
from netcs_jax.data.grids.axes import with_places
from netcs_jax.errors import InputError

Source = (
    str | os.PathLike | xr.Dataset | xr.DataArray | xr.DataTree | Sequence[Any] | Mapping[str, Any]
)
"""A path, glob, folder, Zarr store or xarray object, or a list or mapping of them."""

Entry = Path | xr.Dataset | xr.DataArray

IN_MEMORY = "a field in memory"
# intake-esm's keys for CMIP6.
_CATALOGUE_KEY = re.compile(
    r"[^.]+\.[^.]+\.(?P<model>[^.]+)\.(?P<experiment>[^.]+)\.(?P<table>[^.]+)\.(?P<grid>g[^.]+)"
)


def entries(source: Source) -> list[Entry]:
    """Every file, store and xarray object in `source`."""
    if isinstance(source, xr.Dataset | xr.DataArray):
        return [source]
    if isinstance(source, str | os.PathLike):
        # Archives show a file once in its version's folder, and again under `latest`.
        files = find_files(Path(source).expanduser())
        return list({(file.name, file.resolve()): file for file in files}.values())
    found: list[Entry]
    if isinstance(source, xr.DataTree):
        found = list(_leaves(source))
    elif isinstance(source, Mapping):
        found = [x for key, item in source.items() for x in entries(_catalogued(str(key), item))]
    elif not isinstance(source, Iterable):
        raise InputError(f"A source is a path, an xarray object or a list of them, not {source!r}")
    else:
        found = [entry for item in source for entry in entries(item)]
    if not found:
        raise InputError("The source is empty")
    return found


def named_items(source: Source) -> dict[str, Any] | None:
    """The items of a mapping whose keys are the user's names; None for any other source."""
    if not isinstance(source, Mapping) or isinstance(source, xr.Dataset | xr.DataTree):
        return None
    catalogue = all(
        isinstance(item, xr.Dataset)
        and (_CATALOGUE_KEY.match(str(key)) or "intake_esm_dataset_key" in item.attrs)
        for key, item in source.items()
    )
    return None if source and catalogue else {str(key): item for key, item in source.items()}


def _catalogued(key: str, item: Any) -> Any:
    match = _CATALOGUE_KEY.match(key)
    return (
        _with_defaults(item, match.groupdict()) if match and isinstance(item, xr.Dataset) else item
    )


def _leaves(tree: xr.DataTree) -> Iterator[xr.Dataset]:
    """The nodes that hold data. A path such as /model/experiment/member stands in for metadata."""
    for node in (node for node in tree.subtree if node.data_vars):
        dataset = node.to_dataset().assign_attrs(
            {name: x for each in (*node.parents[::-1], node) for name, x in each.attrs.items()}
        )
        words = [word for word in node.path.split("/") if word]
        if words and _CATALOGUE_KEY.match(key := ".".join(words)):
            yield _catalogued(key, dataset)
            continue
        words = [word for word in words if word not in node.data_vars]
        marks = [
            at
            for at, x in enumerate(words)
            if EXPERIMENT.fullmatch(x) or re.search(rf"{VARIANT}$", x)
        ]
        experiment = next(filter(EXPERIMENT.fullmatch, words), None)
        variant = next(filter(None, (re.search(rf"{VARIANT}$", word) for word in words)), None)
        # The model stands before the first experiment or variant, or else before the member.
        others = [x for x in words if x != experiment and not re.fullmatch(VARIANT, x)]
        before = [x for x in words[: marks[0] + 1] if x in others] if marks else others[:-1]
        model = without_variant(before[-1] if before else others[0]) if others else None
        facets = {
            "model": model,
            "experiment": experiment,
            "variant": variant[0] if variant else others and others[-1],
        }
        yield _with_defaults(dataset, facets)


def _with_defaults(dataset: xr.Dataset, facets: dict[str, Any]) -> xr.Dataset:
    known = {ATTRIBUTES[facet]: value for facet, value in facets.items() if value}
    return dataset.assign_attrs(known | dataset.attrs)


def describe(source: Any) -> str | None:
    """Where an input came from, for a result's attributes."""
    if isinstance(source, list | tuple):
        return ", ".join(dict.fromkeys(str(describe(item)) for item in source))
    if source is None or isinstance(source, str | os.PathLike):
        return None if source is None else str(source)
    return getattr(source, "encoding", {}).get("source", "in memory")


def header(entry: Entry) -> xr.Dataset:
    """An entry as a lazy dataset, to see what it holds."""
    if isinstance(entry, xr.DataArray):
        return entry.to_dataset(name=entry.name or "field")
    if isinstance(entry, Path):
        entry, close = open_lazily(entry)
        close()
    return with_places(entry)
