"""Grouping of files into fields, members and references."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import xarray as xr
from beartype import beartype

from netcs_jax.data.months import Years
from netcs_jax.data.run import Run, follows
from netcs_jax.data.sources import Edit, Labelled, Source, parts_of
from netcs_jax.errors import InputError

_VARIANT_ENDING = re.compile(r"[_.\s/-]r\d+(i\d+p\d+(f\d+)?)?$")


@dataclass(frozen=True, repr=False)
class Ensemble:
    """Members in order of name. Each has a `name`, a `model` and a `load(period)` method."""

    members: tuple[Run, ...]

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    @property
    def models(self) -> list[str]:
        """Each member's model."""
        return [str(member.model) for member in self.members]

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Run]:
        return iter(self.members)

    def __getitem__(self, name: str) -> Run:
        return dict(zip(self.names, self.members, strict=True))[name]

    def __repr__(self) -> str:
        counts = Counter(self.models)
        listed = ", ".join(f"{model} ({count})" for model, count in counts.items())
        return f"<Ensemble of {len(self)} members of {len(counts)} models: {listed}>"


@beartype
def open_field(
    source: Source, variable: str | None = None, *, period: Years | None = None
) -> xr.DataArray:
    """Read one field, which may be split over files, as (time, lat, lon) with each axis rising.

    Longitudes come back in [0, 360), or from below zero for a region across Greenwich. Fill values
    become NaN. `variable` is needed only where a file holds several fields.
    """
    found = parts_of(source, variable)
    field = _one_run(found).load(period)
    facts = {"source_id": found[0].model, "variant_label": found[0].variant}
    field.attrs |= {name: fact for name, fact in facts.items() if fact}
    return field


def open_run(
    source: Source,
    variable: str | None = None,
    *,
    or_only_field: bool = False,
    edit: Edit | None = None,
) -> Run:
    """The one lazy field in `source`; see `parts_of`."""
    return _one_run(parts_of(source, variable, or_only_field=or_only_field, edit=edit))


def _one_run(found: list[Labelled], name: str = "") -> Run:
    if len(runs := {(each.model, each.variant) for each in found}) > 1:
        raise InputError(f"The source holds {len(runs)} different runs where one field is needed")
    name = name or found[0].part.origin
    return Run.join(name, found[0].model, [each.part for each in found])


@beartype
def open_ensemble(
    source: Source | Ensemble, variable: str | None = None, *, progress: bool = False
) -> Ensemble:
    """Find an ensemble's members without reading their fields.

    A member's model is its `source_id`, else the one in its CMIP file name, else its key in a
    mapping (less an ending such as `_r1i1p1f1`), else its folder. Files with the same model and
    variant label are parts of one member. A key that stands for a single member becomes its name.
    """
    if isinstance(source, Ensemble):
        return source
    if isinstance(source, Mapping) and not isinstance(source, xr.Dataset):
        members = []
        for key, item in source.items():
            runs = _members(parts_of(item, variable), without_variant(str(key)))
            members += [replace(runs[0], name=str(key))] if len(runs) == 1 else runs
    else:
        items = source if isinstance(source, list | tuple) else [source]
        members = [item for item in items if isinstance(item, Run)]
        members += [run for item in items if isinstance(item, Ensemble) for run in item]
        if unopened := [item for item in items if not isinstance(item, Run | Ensemble)]:
            members += _members(parts_of(unopened, variable, progress=progress), None)
    if not members:
        raise InputError("The ensemble is empty")
    members.sort(key=lambda member: member.name)
    held = {member.variable: member for member in members if member.variable}
    if len(held) > 1:
        examples = " and ".join(f"{name} in {member.label}" for name, member in held.items())
        raise InputError(f"The members hold different variables; name the one to use: {examples}")
    for first, second in pairwise(members):
        if first.name == second.name:
            raise InputError(f"The same member is given twice: {first.label} and {second.label}")
    return Ensemble(tuple(members))


def without_variant(name: str) -> str:
    return _VARIANT_ENDING.sub("", name)


def member_name(model: str, label: str) -> str:
    return label if label.startswith(f"{model}_") or label == model else f"{model}_{label}"


def _members(found: list[Labelled], key: str | None) -> list[Run]:
    groups, unnamed = defaultdict(list), Counter()
    for each in found:
        model = each.model or key or (each.path and each.path.absolute().parent.name)
        if not model:
            raise InputError(
                "A field in memory does not say which model it is from: set its source_id "
                "attribute, or pass a mapping from model to fields"
            )
        label = each.variant or (each.path and each.path.stem)
        if not label:
            unnamed[model] += 1
            label = str(unnamed[model])
        groups[member_name(model, label), model].append(each)
    starts = {}
    for (_, model), group in groups.items():
        start = min((each.part for each in group), key=lambda part: part.months.min())
        if start.experiment and starts.setdefault(model, start).experiment != start.experiment:
            both = " and ".join(f"{x.experiment} in {x.origin}" for x in (starts[model], start))
            raise InputError(f"The members of {model} are from different experiments: {both}")
    return [
        Run.join(name, model, [x.part for x in group]) for (name, model), group in groups.items()
    ]


def open_references(source: Source, variable: str | None) -> list[Run]:
    """The references in the order given. Files named alike that follow one another are one."""
    find = partial(parts_of, variable=variable, or_only_field=True)
    if isinstance(source, Mapping) and not isinstance(source, xr.Dataset):
        names, groups = list(map(str, source)), list(map(find, source.values()))
    else:
        items = source if isinstance(source, Sequence) and not isinstance(source, str) else [source]
        groups = [group for item in items for group in _split_overlapping(find(item))]
        if _consecutive(everything := [each for group in groups for each in group]):
            groups = [everything]
        stems = [group[0].path.stem if group[0].path else "reference" for group in groups]
        names = [s if stems.count(s) == 1 else f"{s}_{at + 1}" for at, s in enumerate(stems)]
    if not groups:
        raise InputError("No reference is given")
    return list(map(_one_run, groups, names))


def _split_overlapping(found: list[Labelled]) -> list[list[Labelled]]:
    return [found] if _consecutive(found) else [[each] for each in found]


def _consecutive(found: list[Labelled]) -> bool:
    parts = sorted((each.part for each in found), key=lambda part: part.months.min())
    kinds = {(e.model, e.variant) if e.variant else re.sub(r"\d", "", str(e.path)) for e in found}
    return len(kinds) == 1 and all(follows(*pair) for pair in pairwise(parts))
