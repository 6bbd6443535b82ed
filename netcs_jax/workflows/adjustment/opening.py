"""From the user's sources to the records of each run, which are not yet read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from netcs_jax.data.archive.circulation import find_winds
from netcs_jax.data.archive.ensemble import open_run
from netcs_jax.data.archive.files import as_dataset
from netcs_jax.data.archive.repairs import LEVEL_NAMES, Repairs
from netcs_jax.data.archive.sampled import Sampled, monthly, open_sampled
from netcs_jax.data.archive.selection import Query, Selector
from netcs_jax.data.archive.sources import entries, header, named_items
from netcs_jax.data.archive.values import cmip_name
from netcs_jax.data.grids.axes import dates_of, time_axis
from netcs_jax.data.tables.dated import is_table, read_stations
from netcs_jax.data.tables.gmst import Gmst, read_gmst, read_member_gmst
from netcs_jax.data.time.months import month_numbers
from netcs_jax.errors import InputError, some
from netcs_jax.workflows.adjustment.places import circulation_grid, within_latitudes
from netcs_jax.workflows.adjustment.streamfunction import from_winds

_MEMBER_DIMS = "member", "member_id", "realization", "number", "ensemble_member"


class Inputs(NamedTuple):
    """One run's records."""

    temperature: Sampled
    fields: tuple[Sampled, ...]
    """Of the circulation. The first sets the grid."""
    gmst: Gmst

    @property
    def circulation(self) -> Sampled:
        return self.fields[0]

    @property
    def daily(self) -> bool:
        return all(record.timeline.daily for record in (self.temperature, *self.fields))

    def at_time_step(self, daily: bool) -> "Inputs":
        """With monthly means of the daily records, unless `daily`."""
        first, *rest = (
            record if daily or not record.timeline.daily else monthly(record)
            for record in (self.temperature, *self.fields)
        )
        return Inputs(first, tuple(rest), self.gmst)


@dataclass(frozen=True)
class Opener:
    """How the sources of every run are opened."""

    variable: str | None = None
    circulation_variable: str | Sequence[str] | None = None
    level: Any = None
    time_units: str | None = None
    select: Selector | None = None
    stations: Any = None
    latitudes: Sequence[float] | None = None

    def members(self, temperature: Any, circulation: Any, gmst: Any) -> dict[Any, Inputs]:
        """Each member of the temperature by its label; a single run has the label None."""
        if is_table(temperature):
            temperature = read_stations(temperature, self.stations, self.variable)
        elif self.stations is not None:
            raise InputError("stations is for a temperature that is a table")
        first = header(entries(temperature)[0])
        # `select` picks one run out of many.
        if self.select or (dim := _member_dim(first)) is None or first.sizes[dim] == 1:
            return {None: self._run(temperature, circulation, read_gmst(gmst))}
        labels = first[dim].values.tolist()
        if len(set(labels)) < len(labels):
            raise InputError(f"The members need distinct labels, not {some(labels)}")
        gmst_of = _member_gmst(as_dataset(gmst), labels)
        return {
            label: self._run(
                _member(temperature, label), _member(circulation, label), gmst_of[label]
            )
            for label in labels
        }

    def _run(self, temperature: Any, circulation: Any, gmst: Gmst) -> Inputs:
        query = Query(None, self.select, daily=True, mask_land=False)
        fields = self._fields(
            circulation, replace(query, edit=Repairs(self.level, self.time_units))
        )
        query = replace(query, variable=self.variable, edit=Repairs(None, self.time_units, False))
        centre = tuple(float(np.median(x)) for x in circulation_grid(fields[0]).axes)
        targets = open_sampled(temperature, query, centre)
        for record in (targets, *fields):
            if record.field.attrs.get("detrended"):
                raise detrended(record)
        return Inputs(within_latitudes(targets, self.latitudes), fields, gmst)

    def _fields(self, source: Any, query: Query) -> tuple[Sampled, ...]:
        names = self.circulation_variable
        if names is None and (winds := find_winds(source, alone=True)):
            runs = (open_run(wind, replace(query, variable=name)) for wind, name in winds)
            return (from_winds(*runs),)
        if names is not None:
            names = [names] if isinstance(names, str) else names
            return tuple(open_sampled(source, replace(query, variable=x)) for x in names)
        fields = ((name, open_sampled(each, query)) for name, each in _apart(source).items())
        return tuple(replace(x, label=name) if isinstance(name, str) else x for name, x in fields)


def _apart(source: Any) -> dict[Any, Any]:
    """The fields in a source: items of other variables or levels, and named ones that overlap."""
    named = named_items(source)
    if named is None and (isinstance(source, str) or not isinstance(source, Sequence)):
        return {None: source}
    groups: dict[Any, list] = {}
    months = []
    for item in named.values() if named else source:
        dataset = header(entries(item)[0])
        if maps := {cmip_name(name): x for name, x in dataset.items() if x.ndim > 2}:
            levels = [
                x.item()
                for name, x in dataset.coords.items()
                if str(name).lower() in LEVEL_NAMES and x.size == 1
            ]
            groups.setdefault((frozenset(maps), *levels), []).append(item)
            if named:
                months.append(
                    set(month_numbers(dates_of(dataset, time_axis(next(iter(maps.values()))))))
                )
    if (
        named
        and len(months) == len(named) > 1
        and 2 * len(set.intersection(*months)) > min(map(len, months))
    ):
        return named
    return dict(enumerate(groups.values())) if len(groups) > 1 else {None: source}


def _member_dim(labelled: Any) -> str | None:
    return next((dim for dim in _MEMBER_DIMS if dim in labelled.dims), None)


def _member(source: Any, label: Any) -> Any:
    if (named := named_items(source)) is not None:
        return {name: _member(item, label) for name, item in named.items()}
    return [_selected(header(entry), label) for entry in entries(source)]


def _selected(labelled: Any, label: Any) -> Any:
    dim = _member_dim(labelled)
    if dim is None or label not in (labels := labelled[dim].values.tolist()):
        origin = labelled.encoding.get("source", "The circulation or GMST")
        raise InputError(f"{origin} lacks the temperature's member {label}")
    return labelled.isel({dim: labels.index(label)}, drop=True)


def _member_gmst(gmst: Any, labels: list) -> dict[Any, Gmst]:
    """Each member's own, where there is one for each."""
    if isinstance(gmst, xr.Dataset | xr.DataArray) and _member_dim(gmst):
        return {label: read_gmst(_selected(gmst, label)) for label in labels}
    return read_member_gmst(gmst, labels)


def detrended(record: Sampled) -> InputError:
    return InputError(
        f"{record.label}: it is detrended, so it has no trend to split. Pass the raw field, or "
        "anomalies made with detrend=False"
    )
