"""What a workflow, and its user by `select`, ask of a source."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import xarray as xr

from netcs_jax.data.archive.facets import ATTRIBUTES, Facets, with_physics
from netcs_jax.data.time.months import Years
from netcs_jax.errors import InputError, some

Selector = Mapping[str, str | Sequence[str]]
"""Names or patterns by facet, such as {"experiment": ["historical", "ssp585"], "grid": "gr*"}."""

Edit = Callable[[xr.Dataset], xr.Dataset]
"""A lazy change to each dataset as it is opened, such as the choice of a level."""

_KEYS = "model", "variant", "experiment", "table", "grid", "version", "without"
_SPELLINGS = {name: facet for facet, name in ATTRIBUTES.items()} | {"member_id": "variant"}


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
    default_model: Callable[[Path | None], str | None] | None = None
    """Names the model of a file that does not say it itself."""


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


def matches(name: str | None, patterns: list[str]) -> bool:
    return name is not None and any(
        name.lower() == pattern or fnmatchcase(name.lower(), pattern) for pattern in patterns
    )


def names_for(key: str, facets: Facets, path: Path | None) -> list[str]:
    """What a file answers to under one key of a selector."""
    models = [facets.model, with_physics(facets.model, facets.variant)]
    member = facets.model and facets.variant and f"{facets.model}_{facets.variant}"
    everything = [*models, facets.variant, member, facets.variable, path and path.name]
    names = {"model": models, "without": everything}.get(key) or [getattr(facets, key)]
    return [name for name in names if name]


def excluded(facets: Facets, path: Path | None, wanted: dict[str, list[str]]) -> bool:
    """Whether the user ruled it out. A facet that is not known rules nothing out."""
    for key, patterns in wanted.items():
        names = names_for(key, facets, path)
        if names and any(matches(name, patterns) for name in names) == (key == "without"):
            return True
    return False


def unmet(select: Selector | None, seen: Mapping[str, set[str]]) -> Iterator[tuple[str, str]]:
    """The key and a sentence for each pattern that none of the names `seen` under it matches."""
    for key, patterns in wishes(select).items():
        held = seen.get(key, set())
        idle = [x for x in patterns if not any(matches(name, [x]) for name in held)]
        if idle and key == "without":
            yield key, f"Nothing is left out by without={','.join(idle)}."
        # One choice of experiments serves several variables, of which some may end with history.
        elif idle and (key != "experiment" or idle == patterns):
            yield key, f"No file has the {key} {idle[0]}; there are: {some(held, 12)}"
