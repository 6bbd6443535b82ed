"""Which files of an archive make up the ensemble, where it holds more than one of each."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax.data.facets import ATTRIBUTES, Facets
from netcs_jax.data.months import Years, within
from netcs_jax.data.part import Part
from netcs_jax.data.values import cmip_name
from netcs_jax.errors import InputError, some

Selector = Mapping[str, str | Sequence[str]]
"""Names or patterns by facet, such as {"experiment": ["historical", "ssp585"], "grid": "gr*"}."""

Edit = Callable[[xr.Dataset], xr.Dataset]
"""A lazy change to each dataset as it is opened, such as the choice of a level."""

_KEYS = "model", "variant", "experiment", "table", "grid", "version", "without"
_SPELLINGS = {name: facet for facet, name in ATTRIBUTES.items()} | {"member_id": "variant"}
_HISTORY = re.compile(r"historical(?!Nat|GHG|Misc|Ext|-ext)|esm-hist$|hist-1950")
_SCENARIO = re.compile(r"(esm-)?(ssp|rcp)\d")
_IDEALISED = re.compile(
    r"[cC]ontrol|hist-|historical(Nat|GHG|Misc)|abrupt|1pct|[ao]mip|dcpp|piClim|-(nat|GHG|aer|cov)"
)


@dataclass(frozen=True)
class Query:
    """What to take from a source."""

    variable: str | None = None
    select: Selector | None = None
    likely: str | None = None
    """The variable to take where none is named and there are several."""
    daily: bool = False
    """Which to take of a run that is there in daily and in monthly steps."""
    period: Years | None = None
    """The years that will be used: a model with just a scenario after them is left out."""
    mask_land: bool = True
    edit: Edit | None = None


@dataclass(frozen=True, eq=False)
class Found:
    """A part, or why a file gave none. That only matters if the file is chosen."""

    facets: Facets
    path: Path | None
    part: Part | None
    problem: str = ""


def wishes(select: Selector | None) -> dict[str, list[str]]:
    """The selector under our names for the facets."""
    wanted = {}
    for key, patterns in (select or {}).items():
        if (facet := _SPELLINGS.get(key.lower(), key.lower())) not in _KEYS:
            raise InputError(f"select takes {', '.join(_KEYS)}, not {key!r}")
        listed = [patterns] if isinstance(patterns, str) else patterns
        wanted[facet] = [pattern.strip().lower() for pattern in listed]
    return wanted


def spelled(select: Selector | None) -> str | None:
    """As on the command line, for a result's attributes."""
    return " ".join(f"{key}={','.join(names)}" for key, names in wishes(select).items()) or None


def _matches(name: str | None, patterns: list[str]) -> bool:
    return name is not None and any(
        name.lower() == pattern or fnmatchcase(name.lower(), pattern) for pattern in patterns
    )


def _names(facets: Facets, path: Path | None) -> list[str | None]:
    member = f"{facets.model}_{facets.variant}"
    return [facets.model, facets.variant, member, facets.variable, path and path.name]


def excluded(facets: Facets, path: Path | None, wanted: dict[str, list[str]]) -> bool:
    """Whether the user ruled it out. A facet that is not known rules nothing out."""
    return any(
        any(_matches(name, patterns) for name in _names(facets, path))
        if key == "without"
        else getattr(facets, key) is not None and not _matches(getattr(facets, key), patterns)
        for key, patterns in wanted.items()
    )


def choose(found: list[Found], query: Query, notes: list[str]) -> list[Found]:
    """One variable, and of each run one experiment, time step, grid and version."""
    wanted = wishes(query.select)
    for key in wanted.keys() - {"without"}:
        held = {getattr(each.facets, key) for each in found} - {None}
        unmet = [x for x in wanted[key] if not any(_matches(name, [x]) for name in held)]
        # One choice of experiments serves several variables, of which some may end with history.
        if unmet and (key != "experiment" or unmet == wanted[key]):
            raise InputError(f"No file has the {key} {unmet[0]}; there are: {some(held, 12)}")
    found = [each for each in found if not excluded(each.facets, each.path, wanted)]
    name = cmip_name(query.variable or query.likely)
    if any(each.part and cmip_name(each.facets.variable) == name for each in found):
        # Only CMIP's own metadata tells that another variable is no mistake.
        kept = [
            x for x in found if not x.facets.table or cmip_name(x.facets.variable or name) == name
        ]
        if query.variable is None:
            _note(found, kept, "variable", "other variables", notes)
        found = kept

    kept = _one_experiment(found, "experiment" in wanted, query.period)
    _note(found, kept, "experiment", "other experiments", notes)
    if lost := set(map(_member, found)) - set(map(_member, kept)):
        notes.append(f"Left out for want of a historical run: {some(lost, 12)}.")
    step = "day" if query.daily else "mon"
    preferences: dict[str, Callable[[str, int], Any]] = {
        "table": lambda table, _: (step in table, "mon" in table or "day" in table, -len(table)),
        "grid": lambda grid, years: (years, grid == "gn", -len(grid)),
        "version": lambda version, _: version,
    }
    for facet, merit in preferences.items():
        found, kept = kept, _best(kept, facet, merit)
        _note(found, kept, facet, f"runs that are also there in another {facet}", notes)
    return kept


def _member(found: Found) -> str:
    return "_".join(filter(None, (found.facets.model, found.facets.variant)))


def _one_experiment(found: list[Found], chosen: bool, period: Years | None) -> list[Found]:
    """Where there are historical runs: those, continued by a model's only scenario."""
    experiments, variants = defaultdict(set), defaultdict(set)
    for facets in (each.facets for each in found if each.facets.experiment):
        experiments[facets.model].add(facets.experiment)
        variants[facets.model, facets.experiment].add(facets.variant)
    if not any(_HISTORY.match(name) for names in experiments.values() for name in names):
        return found
    useful = {
        x.facets.model for x in found if x.part is None or within(x.part.months, period).any()
    }

    def kept(facets: Facets) -> bool:
        name, names = str(facets.experiment), experiments[facets.model]
        history = min(
            filter(_HISTORY.match, names), key=lambda x: (x != "historical", x), default=""
        )
        if facets.experiment is None or name == history or (chosen and not _SCENARIO.match(name)):
            return True
        if not history:
            return not _IDEALISED.search(name) and (
                facets.model in useful or not _SCENARIO.match(name)
            )
        futures = {x for x in names if not (_HISTORY.match(x) or _IDEALISED.search(x))}
        return (chosen or futures == {name}) and facets.variant in variants[facets.model, history]

    return [each for each in found if kept(each.facets)]


def _best(found: list[Found], facet: str, merit: Callable[[str, int], Any]) -> list[Found]:
    """Of each run, the files whose `facet` has the most merit, given their number of years."""

    def run(facets: Facets) -> Facets:
        if facet == "version":
            return replace(facets, version=None)
        return Facets(facets.variable, None, facets.model, None, facets.variant)

    years: dict[Facets, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    labelled = [each for each in found if each.facets.variant and getattr(each.facets, facet)]
    for each in labelled:
        covered = years[run(each.facets)][getattr(each.facets, facet)]
        covered.update(np.unique(each.part.months // 12) if each.part else ())
    best = {
        key: max(sorted(options), key=lambda name: merit(name, len(options[name])))
        for key, options in years.items()
    }
    worse = {each for each in labelled if getattr(each.facets, facet) != best[run(each.facets)]}
    return [each for each in found if each not in worse]


def _note(found: list[Found], kept: list[Found], facet: str, reason: str, notes: list[str]) -> None:
    if dropped := set(found) - set(kept):
        names = some({getattr(each.facets, facet) for each in dropped}, 8)
        notes.append(
            f"Left out {len(dropped)} {'file' if len(dropped) == 1 else 'files'} of {reason} "
            f"({names}). Choose with {'variable' if facet == 'variable' else 'select'}."
        )
