"""Every field in a source, opened but not read, with all that is wrong on the way."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import xarray as xr
from tqdm.auto import tqdm

from netcs_jax.data.archive.choices import Found, choose
from netcs_jax.data.archive.facets import Facets, split_members
from netcs_jax.data.archive.files import leave_open, open_lazily, stamp
from netcs_jax.data.archive.part import Stored, choose_variable, recognise
from netcs_jax.data.archive.selection import Query, Selector, excluded, names_for, unmet, wishes
from netcs_jax.data.archive.sources import IN_MEMORY, Entry, Source, entries, header
from netcs_jax.data.archive.values import LAND_SHARES, cmip_name
from netcs_jax.data.grids.axes import with_places
from netcs_jax.data.grids.land import LandMap, is_land_map, land_maps, with_land
from netcs_jax.errors import InputError, Problems, naming, some

_FIXED_TABLES = "fx", "ofx", "efx"


@dataclass
class Findings:
    """What a search met besides the fields."""

    problems: Problems = field(default_factory=Problems)
    notes: list[str] = field(default_factory=list)
    seen: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The names that were met under each key of the selector."""

    def rules_out(self, facets: Facets, path: Path | None, wanted: dict[str, list[str]]) -> bool:
        for key in wanted:
            self.seen[key].update(names_for(key, facets, path))
        return excluded(facets, path, wanted)

    def require_met(self, select: Selector | None) -> None:
        """A name that matches nothing is most likely mistyped."""
        for key, sentence in unmet(select, self.seen):
            (self.notes.append if key == "without" else self.problems.add)(sentence)


def parts_of(
    source: Source, query: Query, findings: Findings, progress: bool = False
) -> list[Found]:
    """The parts that `query` asks for. A file that cannot be opened is one of the problems."""
    wanted = wishes(query.select)
    named = [(entry, _named(entry)) for entry in entries(source)]
    variables = _variables([facets for _, facets in named])
    if query.variable is None and len(variables) > 1:
        if cmip_name(query.likely) not in variables:
            listed = some(variables, 12)
            raise InputError(f"The files hold different variables ({listed}); name the one to use")
        query = replace(query, variable=query.likely)
    found, masks = [], []
    if query.variable is not None and cmip_name(query.variable) not in variables:
        # The names of the files do not tell what they hold.
        named = [(entry, x if _is_fixed(x) else replace(x, variable=None)) for entry, x in named]
    listed = [(entry, facets) for entry, facets in named if _may_hold(facets, query.variable)]
    for entry, facets in tqdm(listed, desc="Opening", unit="file", disable=not progress):
        if not findings.rules_out(facets, _path(entry), {"without": wanted.get("without", [])}):
            found += _open(entry, facets, query, masks)
    for at, each in enumerate(found):
        if each.facets.model is None and query.default_model:
            found[at] = replace(
                each, facets=replace(each.facets, model=query.default_model(each.path))
            )
    found = [each for each in found if not findings.rules_out(each.facets, each.path, wanted)]
    found = choose(found, query, findings.notes)
    findings.problems.messages += [each.problem for each in found if each.problem]
    parts = [each for each in found if each.part]
    if not query.mask_land or not masks:
        return parts
    masked = with_land(
        [(x.part, x.facets.model) for x in parts], masks, findings.problems, findings.notes
    )
    return [replace(each, part=part) for each, part in zip(parts, masked, strict=True)]


def variables_in(source: Source) -> list[str]:
    """Those that the names of its files, or the metadata of its stores and datasets, declare."""
    found = []
    for entry in entries(source):
        facets = _named(entry)
        with suppress(InputError):
            undeclared = not isinstance(entry, Path) or entry.is_dir()
            found.append(facets.refined(header(entry)) if undeclared else facets)
    return _variables(found)


def _variables(found: list[Facets]) -> list[str]:
    return sorted({cmip_name(x.variable) for x in found if x.variable and not _is_fixed(x)})


def _named(entry: Entry) -> Facets:
    """An object that was opened from a file may since have been given another variable."""
    facets = Facets.named(_path(entry))
    return facets if isinstance(entry, Path) else replace(facets, variable=None)


def _path(entry: Entry) -> Path | None:
    if isinstance(entry, Path):
        return entry
    return Path(entry.encoding["source"]) if "source" in entry.encoding else None


def _is_fixed(facets: Facets) -> bool:
    return str(facets.table).lower() in _FIXED_TABLES


def _may_hold(facets: Facets, variable: str | None) -> bool:
    if facets.variable is None or cmip_name(facets.variable) in (cmip_name(variable), *LAND_SHARES):
        return True
    return variable is None and not _is_fixed(facets)


def _open(entry: Entry, facets: Facets, query: Query, masks: list[LandMap]) -> list[Found]:
    path, close, stored = _path(entry), leave_open, None
    origin = str(path or IN_MEMORY)
    try:
        if isinstance(entry, Path):
            stored = Stored(entry.absolute(), stamp(entry))
            dataset, close = open_lazily(entry)
        elif isinstance(entry, xr.DataArray):
            query = replace(query, variable=str(entry.name or "field"))
            dataset = entry.to_dataset(name=query.variable)
        else:
            dataset = entry
        facets, dataset = facets.refined(dataset), with_places(dataset)
        if cmip_name(query.variable) in map(cmip_name, dataset.data_vars):
            facets = replace(facets, variable=query.variable)
        with naming(origin):
            masks += land_maps(dataset, facets.model, origin)
            if _is_fixed(facets) or is_land_map(dataset):
                return []
            dataset, found = query.edit(dataset) if query.edit else dataset, []
            likely = cmip_name(query.likely) in map(cmip_name, dataset.data_vars)
            data = choose_variable(dataset, query.variable or (query.likely if likely else None))
            for run in split_members(data):
                labels = replace(facets.refined(dataset, run), variable=str(data.name))
                part = recognise(origin, dataset, run, close)
                found.append(
                    Found(labels, path, replace(part, stored=stored, experiment=labels.experiment))
                )
            return found
    except (InputError, FileNotFoundError) as error:
        cause = str(error) if isinstance(error, InputError) else f"{origin} is a broken link"
        return [Found(facets, path, None, cause)]
    finally:
        close()
