"""Which files make up the ensemble by default, where an archive holds more than one of each."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from netcs_jax.data.archive.facets import SCENARIO, Facets
from netcs_jax.data.archive.selection import Query, wishes
from netcs_jax.data.archive.values import LAND_SHARES, cmip_name
from netcs_jax.data.time.months import within
from netcs_jax.errors import some

_HISTORY = re.compile(r"historical(?!Nat|GHG|Misc|Ext|-ext)|esm-hist$|hist-1950")
_FUTURES = {
    "historical": r"(ssp|rcp)\d+(-over)?|historicalExt|historical-ext",
    "esm-hist": r"esm-(ssp|rcp)\d+(-over)?",
    "hist-1950": "highres-future",
}
_IDEALISED = re.compile(
    r"[cC]ontrol|hist-|historical(Nat|GHG|Misc)|abrupt|1pct|[ao]mip|dcpp|piClim|-(nat|GHG|aer|cov)"
    r"|^(lgm|lig|mid[HP]|past\d|G\d|aqua|faf-)"
)


@dataclass(frozen=True, eq=False)
class Found:
    """A part, or why a file gave none. That only matters if the file is chosen."""

    facets: Facets
    path: Path | None
    part: Any
    """A `Part`, or None."""
    problem: str = ""


def choose(found: list[Found], query: Query, notes: list[str]) -> list[Found]:
    """One variable, and of each run one experiment, time step, grid and version."""
    steps = {
        "variable": _one_variable,
        "experiment": _one_experiment,
        "table": _one_table,
        "grid": _one_grid,
        "version": _latest,
    }
    for facet, keep in steps.items():
        kept = keep(found, query)
        dropped = set(found) - set(kept)
        # That files of another variable do not hold the one that was named is no news.
        if dropped := {x for x in dropped if facet != "variable" or x.part}:
            names = some({getattr(each.facets, facet) for each in dropped}, 8)
            notes.append(
                f"Left out {len(dropped)} {'file' if len(dropped) == 1 else 'files'} of another "
                f"{facet} ({names}). Choose with {facet if facet == 'variable' else 'select'}."
            )
        if facet == "experiment" and (lost := {*map(_member, dropped)} - {*map(_member, kept)}):
            notes.append(f"Left out for want of a historical run: {some(lost, 12)}.")
        found = kept
    return found


def _member(found: Found) -> str:
    return "_".join(filter(None, (found.facets.model, found.facets.variant)))


def _one_variable(found: list[Found], query: Query) -> list[Found]:
    """Only CMIP's own metadata tells that another variable is no mistake."""
    name = cmip_name(query.variable or query.likely)
    if not any(each.part and cmip_name(each.facets.variable) == name for each in found):
        return found
    needed = {name, *(LAND_SHARES if query.mask_land and name in ("ts", "tos") else ())}
    return [
        x for x in found if not x.facets.table or cmip_name(x.facets.variable or name) in needed
    ]


def _one_experiment(found: list[Found], query: Query) -> list[Found]:
    """Where there are historical runs: those, continued by a model's only scenario."""
    experiments, variants = defaultdict(set), defaultdict(set)
    for facets in (each.facets for each in found if each.facets.experiment):
        experiments[facets.model].add(facets.experiment)
        variants[facets.model, facets.experiment].add(facets.variant)
    if not any(_HISTORY.match(name) for names in experiments.values() for name in names):
        return found
    chosen = "experiment" in wishes(query.select)
    useful = {
        x.facets.model for x in found if not x.part or within(x.part.months, query.period).any()
    }

    def kept(facets: Facets) -> bool:
        name, names = str(facets.experiment), experiments[facets.model]
        past = min(filter(_HISTORY.match, names), key=lambda x: (x != "historical", x), default="")
        if facets.experiment in (None, past) or cmip_name(facets.variable) in LAND_SHARES:
            return True
        if chosen and not SCENARIO.match(name):
            return True
        if not past:
            return not _IDEALISED.search(name) and (
                facets.model in useful or not SCENARIO.match(name)
            )
        futures = {x for x in names if re.fullmatch(_FUTURES.get(past, ""), x)}
        return (chosen or futures == {name}) and facets.variant in variants[facets.model, past]

    return [each for each in found if kept(each.facets)]


def _one_table(found: list[Found], query: Query) -> list[Found]:
    def merit(table: str, _: list[Found]) -> tuple:
        return (
            ("day" if query.daily else "mon") in table,
            "mon" in table or "day" in table,
            -len(table),
        )

    return _best(found, "table", merit)


def _one_grid(found: list[Found], query: Query) -> list[Found]:
    def merit(grid: str, files: list[Found]) -> tuple:
        months = [x.part.months[within(x.part.months, query.period)] for x in files if x.part]
        # A broken file must be told of, and not cost its grid the choice.
        years = len(np.unique(np.concatenate(months) // 12)) if len(months) == len(files) else None
        return (
            (np.inf * (1 if grid == "gn" else -1) if years is None else years),
            grid == "gn",
            -len(grid),
        )

    return _best(found, "grid", merit)


def _best(found: list[Found], facet: str, merit: Callable[[str, list[Found]], Any]) -> list[Found]:
    """Of each run, the files whose `facet` has the most merit."""
    worse = set()
    for options in _by_run(
        found, facet, lambda x: Facets(x.variable, None, x.model, None, x.variant)
    ):
        best = max(sorted(options), key=lambda name: merit(name, options[name]))
        worse |= {each for name, files in options.items() if name != best for each in files}
    return [each for each in found if each not in worse]


def _latest(found: list[Found], _: Query) -> list[Found]:
    """A newer version replaces an older one, unless it only extends it."""

    def extends(newer: Found, older: Found) -> bool:
        return bool(newer.part and older.part and newer.part.months.min() > older.part.months.max())

    older = set()
    for versions in _by_run(found, "version", lambda facets: replace(facets, version=None)):
        for name, files in versions.items():
            later = [each for other in versions if other > name for each in versions[other]]
            if not all(extends(new, old) for new in later for old in files):
                older.update(files)
    return [each for each in found if each not in older]


def _by_run(
    found: list[Found], facet: str, run: Callable[[Facets], Facets]
) -> Iterator[dict[str, list[Found]]]:
    """The files of each run that is there in several forms of `facet`, by that."""
    groups: dict[Facets, dict[str, list[Found]]] = defaultdict(lambda: defaultdict(list))
    for each in (x for x in found if x.facets.variant and getattr(x.facets, facet)):
        groups[run(each.facets)][getattr(each.facets, facet)].append(each)
    return (options for options in groups.values() if len(options) > 1)
