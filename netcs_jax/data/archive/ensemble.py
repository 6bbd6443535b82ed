"""Grouping of files into fields, members and references."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import xarray as xr
from beartype import beartype

from netcs_jax.data.archive.choices import Found
from netcs_jax.data.archive.facets import (
    Facets,
    folder_model,
    member_name,
    models_by_physics,
    with_physics,
    without_variant,
)
from netcs_jax.data.archive.joining import follows, join
from netcs_jax.data.archive.opening import Findings, parts_of
from netcs_jax.data.archive.run import Run
from netcs_jax.data.archive.selection import Query, Selector, wishes
from netcs_jax.data.archive.sources import Source, entries, header, named_items
from netcs_jax.data.grids.land import is_land_map
from netcs_jax.data.time.months import Years
from netcs_jax.errors import InputError, some


@dataclass(frozen=True, repr=False)
class Ensemble:
    """Members in order of name. Each has a `name`, a `model` and a `load(period)` method."""

    members: tuple[Run, ...]
    notes: tuple[str, ...] = ()
    """What was left out of the source, or done to it."""

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    @property
    def models(self) -> list[str]:
        """Each member's model."""
        return [str(member.model) for member in self.members]

    def named_like(self, other: "Ensemble") -> "Ensemble":
        """With each physics variant under the name it has in `other`, which may hold other ones."""

        def in_full(run: Run) -> str | None:
            ending = (with_physics("M", run.name) or "").removeprefix("M")
            return str(run.model).removesuffix(ending) + ending if ending else None

        names = {in_full(run): run.model for run in other if in_full(run)}
        taken = set(names.values())

        def model(run: Run) -> str | None:
            own = in_full(run)
            return names.get(own, own if own and run.model in taken else run.model)

        return replace(self, members=tuple(replace(run, model=model(run)) for run in self))

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Run]:
        return iter(self.members)

    def __getitem__(self, name: str) -> Run:
        return dict(zip(self.names, self.members, strict=True))[name]

    def __repr__(self) -> str:
        counts = Counter(self.models)
        listed = ", ".join(f"{model} ({count})" for model, count in counts.items())
        return "\n".join(
            [f"<Ensemble of {len(self)} members of {len(counts)} models: {listed}>", *self.notes]
        )


@beartype
def open_field(
    source: Source,
    variable: str | None = None,
    *,
    period: Years | None = None,
    select: Selector | None = None,
) -> xr.DataArray:
    """Read one field, which may be split over files. Fill values become NaN.

    A rectilinear grid comes back as (time, lat, lon) with each axis rising, and longitudes in
    [0, 360) or from below zero for a region across Greenwich. A curvilinear one stays (time, y, x)
    and an unstructured one (time, cell); see `regrid`. For the options, see `open_ensemble`.
    """
    found = _parts(source, Query(variable, select))
    field = _one_run(found).load(period)
    facts = {"source_id": found[0].facets.model, "variant_label": found[0].facets.variant}
    field.attrs |= {name: fact for name, fact in facts.items() if fact}
    return field


def open_run(source: Source, query: Query | None = None) -> Run:
    """The one lazy field in `source`."""
    return _one_run(_parts(source, query or Query()))


def _parts(source: Source, query: Query) -> list[Found]:
    found = parts_of(source, query, findings := Findings())
    findings.require_met(query.select)
    findings.problems.refuse()
    if not found:
        raise InputError("The source holds no field over time")
    return found


def _one_run(found: list[Found], name: str = "") -> Run:
    if len(runs := {(each.facets.model, each.facets.variant) for each in found}) > 1:
        listed = some({" ".join(filter(None, run)) or "unnamed" for run in runs})
        raise InputError(
            f"The source holds {len(runs)} different runs where one field is needed: {listed}"
        )
    name = name or found[0].part.origin
    return join(name, found[0].facets.model, [each.part for each in found])


@beartype
def open_ensemble(
    source: Source | Ensemble,
    variable: str | None = None,
    *,
    select: Selector | None = None,
    progress: bool = False,
) -> Ensemble:
    """Find an ensemble's members without reading their fields.

    A member's model is its `source_id`, else the one in its CMIP file name, else its key in a
    mapping (less an ending such as `_r1i1p1f1`), else its folder. Files with the same model and
    variant label are parts of one member. A key that stands for a single member becomes its name.

    Args:
        variable: needed where the source holds several.
        select: names or patterns of the `model`, `variant`, `experiment`, `table`, `grid` or
            `version` to take, and `without` those of models, members or files to leave out. By
            default a run is its historical part and its model's only scenario, monthly, on its
            native grid, in its latest version.
    """
    return find_ensemble(source, Query(variable, select), progress)


def find_ensemble(source: Source | Ensemble, query: Query, progress: bool = False) -> Ensemble:
    """The ensemble, or an error that lists every problem with it."""
    if isinstance(source, Ensemble) and not query.select:
        return source
    ensemble = search(source, query, findings := Findings(), progress)
    findings.problems.refuse()
    if not ensemble.members:
        raise InputError("The ensemble is empty")
    return ensemble


def search(source: Source | Ensemble, query: Query, findings: Findings, progress: bool) -> Ensemble:
    """The members that can be opened."""
    keyed = None if isinstance(source, Ensemble) else named_items(source)
    members = _runs(source, folder_model, query, findings, progress) if keyed is None else []
    wanted = wishes(query.select)
    for key, item in (keyed or {}).items():
        if not findings.rules_out(
            Facets(variable=key), None, {"without": wanted.get("without", [])}
        ):
            model = without_variant(key)
            runs = _runs(item, lambda _, model=model: model, query, findings, False)
            members += [replace(runs[0], name=key)] if len(runs) == 1 else runs
    findings.require_met(query.select)
    members.sort(key=lambda member: member.name)
    held = {member.variable: member for member in members if member.variable}
    if len(held) > 1:
        examples = " and ".join(f"{name} in {member.label}" for name, member in held.items())
        findings.problems.add(
            f"The members hold different variables; name the one to use: {examples}"
        )
    for first, second in pairwise(members):
        if first.name == second.name:
            findings.problems.add(
                f"The same member is given twice: {first.label} and {second.label}"
            )
    given = [str(member.model) for member in members]
    models = models_by_physics([member.name for member in members], given)
    for at, member in enumerate(members):
        # A variant that was asked for by its own name keeps that, though it is there alone.
        own = with_physics(member.model, member.name)
        models[at] = own if own and own.lower() in wanted.get("model", []) else models[at]
    if split := set(models) - set(given):
        findings.notes.append(f"Physics variants count as models of their own: {some(split, 12)}.")
    runs = (replace(run, model=model) for run, model in zip(members, models, strict=True))
    return Ensemble(tuple(runs), tuple(dict.fromkeys(findings.notes)))


def _runs(
    source: Any, default_model: Callable, query: Query, findings: Findings, progress: bool
) -> list[Run]:
    """The members that are open already, and those in the rest of the source."""
    items = source if isinstance(source, list | tuple) else [source]
    runs = [item for item in items if isinstance(item, Run)]
    for ensemble in (item for item in items if isinstance(item, Ensemble)):
        runs += ensemble.members
        findings.notes += ensemble.notes
    if runs and query.select:
        raise InputError("select is for sources, and these members are already open")
    if unopened := [item for item in items if not isinstance(item, Run | Ensemble)]:
        query = replace(query, default_model=default_model)
        runs += _members(parts_of(unopened, query, findings, progress), findings)
    return runs


def _members(found: list[Found], findings: Findings) -> list[Run]:
    groups, unnamed = defaultdict(list), Counter()
    for each in found:
        model = each.facets.model
        if not model:
            raise InputError(
                "A field in memory does not say which model it is from: set its source_id "
                "attribute, or pass a mapping from model to fields"
            )
        label = each.facets.variant or (each.path and each.path.stem)
        if not label:
            unnamed[model] += 1
            label = str(unnamed[model])
        groups[member_name(model, label), model].append(each.part)
    runs, starts = [], {}
    for (name, model), parts in groups.items():
        with findings.problems:
            runs.append(join(name, model, parts))
            start = runs[-1].parts[0]
            if start.experiment and starts.setdefault(model, start).experiment != start.experiment:
                both = " and ".join(f"{x.experiment} in {x.origin}" for x in (starts[model], start))
                raise InputError(
                    f"The members of {model} are from different experiments: {both}. Choose with "
                    "select (--select)"
                )
    return runs


def open_references(source: Source, variable: str | None, daily: bool = False) -> list[Run]:
    """The references in the order given. Files named alike that follow one another are one.

    One that lacks `variable` gives its only field: observations name SST differently from models.
    """
    query = Query(likely=variable, daily=daily)
    if (keyed := named_items(source)) is not None:
        names, groups = list(keyed), [_parts(item, query) for item in keyed.values()]
    else:
        items = source if isinstance(source, Sequence) and not isinstance(source, str) else [source]
        maps = [item for item in items if len(items) > 1 and _is_land_map(item)]
        fields = [item for item in items if not any(item is each for each in maps)]
        groups = [x for item in fields for x in _split_overlapping(_parts([item, *maps], query))]
        if _consecutive(everything := [each for group in groups for each in group]):
            groups = [everything]
        stems = [group[0].path.stem if group[0].path else "reference" for group in groups]
        names = [s if stems.count(s) == 1 else f"{s}_{at + 1}" for at, s in enumerate(stems)]
    if not groups:
        raise InputError("No reference is given")
    return list(map(_one_run, groups, names))


def _is_land_map(item: Source) -> bool:
    return all(is_land_map(header(entry)) for entry in entries(item))


def _split_overlapping(found: list[Found]) -> list[list[Found]]:
    """Files are one reference where their labels say so, and otherwise one each."""
    groups: dict[Facets | int, list[Found]] = defaultdict(list)
    for at, each in enumerate(found):
        facets = each.facets
        run = Facets(facets.variable, model=facets.model, variant=facets.variant)
        groups[run if facets.variant else at].append(each)
    return [found] if _consecutive(found) else list(groups.values())


def _consecutive(found: list[Found]) -> bool:
    parts = sorted((each.part for each in found), key=lambda part: part.months.min())
    kinds = {
        (e.facets.model, e.facets.variant) if e.facets.variant else re.sub(r"\d", "", str(e.path))
        for e in found
    }
    return len(kinds) == 1 and all(follows(*pair) for pair in pairwise(parts))
