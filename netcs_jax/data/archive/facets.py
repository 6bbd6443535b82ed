"""What the name, the folders and the metadata of a file say about its run."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import xarray as xr

VARIANT = r"r\d+i\d+p(\d+)(?:f\d+)?"
SCENARIO = re.compile(r"(esm-)?(ssp|rcp)\d")
EXPERIMENT = re.compile(
    r"historical.*|hist-.+|esm-hist|(ssp|rcp)\d+|piControl|amip|1pctCO2|abrupt.*"
)
MEMBER_DIMS = ("member", "member_id", "realization", "variant_label", "model", "source_id")
ATTRIBUTES = {
    "variable": "variable_id",
    "table": "table_id",
    "model": "source_id",
    "experiment": "experiment_id",
    "variant": "variant_label",
    "grid": "grid_label",
}
_GRID = r"(?:_(?P<grid>g[nrm]\w*?))?(?:_|$)"
_CMIP_NAME = re.compile(
    r"(?P<variable>[^_]+)_(?P<table>[^_]+)_(?P<model>[^_]+)_(?P<experiment>[^_]+)_"
    rf"(?P<variant>(?:s\d+-)?{VARIANT}){_GRID}"
)
_ESMVALTOOL_NAME = re.compile(
    r"CMIP\d_(?P<model>[^_]+)_(?P<table>[^_]+)_(?P<experiment>[^_]+)_"
    rf"(?P<variant>{VARIANT})_"
)
_VERSION = re.compile(r"[vd](\d{8})")
_VARIANT_ENDING = re.compile(r"[_.\s/-]r\d+(i\d+p\d+(f\d+)?)?$")


@dataclass(frozen=True)
class Facets:
    """CMIP's labels; None where they are not known."""

    variable: str | None = None
    table: str | None = None
    model: str | None = None
    experiment: str | None = None
    variant: str | None = None
    grid: str | None = None
    version: str | None = None

    @classmethod
    def named(cls, path: Path | None) -> "Facets":
        """From a CMIP or ESMValTool file name, and the version folder above it."""
        if path is None:
            return cls()
        match = _ESMVALTOOL_NAME.match(path.stem) or _CMIP_NAME.match(path.stem)
        folders = (*path.resolve().parts[-3:], *path.parts[-3:])
        versions = [f"v{found[1]}" for found in map(_VERSION.fullmatch, folders) if found]
        variant = path.parent.name if re.fullmatch(VARIANT, path.parent.name) else None
        named = match.groupdict() if match else {"variant": variant}
        return cls(**named, version=max(versions, default=None))

    def refined(self, dataset: xr.Dataset, run: xr.DataArray | None = None) -> "Facets":
        """With what the metadata of a dataset, and of one run in it, says instead."""
        found = {each.name: getattr(self, each.name) for each in fields(self)}
        facts = {
            str(name).removeprefix("intake_esm_attrs:"): x for name, x in dataset.attrs.items()
        }
        facts |= {} if run is None else run.attrs
        found |= {
            facet: facts[name] for facet, name in ATTRIBUTES.items() if _text(facts.get(name))
        }
        # Coordinates come first: concatenation keeps the attributes of the first run alone.
        coords = {} if run is None else {n: x for n, x in run.coords.items() if not x.ndim}
        labels = [coords[x].item() for x in MEMBER_DIMS[:4] if x in coords]
        # A plain count says less than a variant label beside it.
        found["variant"] = min(labels, key=lambda x: isinstance(x, int), default=found["variant"])
        if labels and (whole := re.fullmatch(rf"(.+)_({VARIANT})", str(found["variant"]))):
            found["model"], found["variant"] = whole[1], whole[2]
        models = (coords[x].item() for x in ("source_id", "model", "member_model") if x in coords)
        found["model"] = next(models, found["model"])
        # CMIP5 writes "Table Amon (17 July 2013)" and a checksum.
        found["table"] = found["table"] and re.sub(r"^Table (\S+).*", r"\1", str(found["table"]))
        return Facets(**{facet: _text(value) for facet, value in found.items()})


def _text(value: Any) -> str | None:
    value = value.decode() if isinstance(value, bytes) else value
    return None if value is None else str(value).strip() or None


def split_members(data: xr.DataArray) -> Iterator[xr.DataArray]:
    dim = next((dim for dim in MEMBER_DIMS if dim in data.dims), None)
    if dim is None:
        yield data
        return
    labelled = data.assign_coords({dim: data[dim]})
    for index in range(data.sizes[dim]):
        yield from split_members(labelled.isel({dim: index}))


def folder_model(path: Path | None) -> str | None:
    """The nearest folder that is not named after a variant or an experiment."""
    names = [folder.name for folder in path.absolute().parents] if path else []
    return next(
        (x for x in names if not (re.fullmatch(VARIANT, x) or EXPERIMENT.fullmatch(x))), None
    )


def with_physics(model: str | None, variant: str | None) -> str | None:
    """The model's name with its physics variant, such as GISS-E2-1-G-p3."""
    match = re.search(rf"{VARIANT}$", variant or "")
    return f"{model}-p{match[1]}" if model and match else None


def without_variant(name: str) -> str:
    return _VARIANT_ENDING.sub("", name)


def member_name(model: str, label: str) -> str:
    return label if label.startswith(f"{model}_") or label == model else f"{model}_{label}"


def models_by_physics(names: Sequence[str], models: Sequence[str]) -> list[str]:
    """Each member's model, where physics variants are models of their own.

    The lowest variant of a model keeps its name, and the others end in such as "-p3".
    """
    found = [re.search(rf"{VARIANT}$", name) for name in names]
    physics = [int(match[1]) if match else None for match in found]
    bases = [model.removesuffix(f"-p{p}") for model, p in zip(models, physics, strict=True)]
    variants = defaultdict(set)
    for base, number in zip(bases, physics, strict=True):
        variants[base] |= {number} - {None}
    return [
        model if number is None or number == min(variants[base]) else f"{base}-p{number}"
        for model, base, number in zip(models, bases, physics, strict=True)
    ]
