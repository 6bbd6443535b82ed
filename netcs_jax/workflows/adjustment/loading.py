"""From a run's three sources to its sample."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from netcs_jax import core
from netcs_jax.core.adjustment.sample import Past, Sample
from netcs_jax.data.archive.circulation import Kind, find_winds, kind_and_factor
from netcs_jax.data.archive.ensemble import open_run
from netcs_jax.data.archive.repairs import Repairs
from netcs_jax.data.archive.sampled import LEAST_SHARE, Sampled, monthly, open_sampled
from netcs_jax.data.archive.selection import Query, Selector
from netcs_jax.data.archive.sources import Source
from netcs_jax.data.tables.gmst import Gmst, read_gmst
from netcs_jax.data.tables.reading import TableSource
from netcs_jax.data.time.months import Years
from netcs_jax.errors import InputError, naming
from netcs_jax.workflows.adjustment.places import Domain, moved
from netcs_jax.workflows.adjustment.seasons import Season, whole_seasons
from netcs_jax.workflows.adjustment.streamfunction import from_winds

_LEAD_MONTHS = 6
# Real data has a trend this many standard errors from zero at one cell in a thousand.
_NO_TREND = 1e-3


class Inputs(NamedTuple):
    """One run's records, not yet read."""

    temperature: Sampled
    circulation: Sampled
    gmst: Gmst


@dataclass(frozen=True)
class Opener:
    """How the sources of every run are opened."""

    variable: str | None
    circulation_variable: str | None
    level: Any
    time_units: str | None
    select: Selector | None

    def __call__(self, temperature: Source, circulation: Source, gmst: TableSource) -> Inputs:
        table, query = read_gmst(gmst), Query(None, self.select, daily=True, mask_land=False)
        targets = open_sampled(
            temperature,
            replace(query, variable=self.variable, edit=Repairs(None, self.time_units, False)),
        )
        query = replace(query, edit=Repairs(self.level, self.time_units))
        if winds := self.circulation_variable is None and find_winds(circulation, alone=True):
            flow = from_winds(
                *(open_run(wind, replace(query, variable=name)) for wind, name in winds)
            )
        else:
            flow = open_sampled(circulation, replace(query, variable=self.circulation_variable))
        for record in (targets, flow):
            if record.field.attrs.get("detrended"):
                raise _detrended(record)
        return Inputs(targets, flow, table)


def _detrended(record: Sampled) -> InputError:
    return InputError(
        f"{record.label}: it is detrended, so it has no trend to split. Pass the raw field, or "
        "anomalies made with detrend=False"
    )


def at_time_step(inputs: Inputs, daily: bool) -> Inputs:
    """With monthly means of the daily records, unless all are daily."""
    records = (r if daily or not r.timeline.daily else monthly(r) for r in inputs[:2])
    return Inputs(*records, inputs.gmst)  # type: ignore[call-arg]


@dataclass(frozen=True, eq=False)
class Selection:
    """The whole seasons of one run, and its temperature in them."""

    inputs: Inputs
    season: Season
    steps: np.ndarray
    """Which of the temperature's steps."""
    incomplete: list[int]

    @classmethod
    def of(cls, inputs: Inputs, season: Season, period: Years | None) -> "Selection":
        selection = cls(inputs, season, *whole_seasons(*inputs[:2], season, period))
        gmst = inputs.gmst.of_years(np.unique(selection.year))
        if len(gmst) > 2 and not np.ptp(gmst):
            raise InputError(f"{inputs.gmst.origin}: GMST is constant, so it explains nothing")
        return selection

    @property
    def year(self) -> np.ndarray:
        return self.season.year(self.inputs.temperature.months[self.steps])

    @property
    def lead(self) -> np.ndarray:
        """Which steps of the circulation come shortly before a season."""
        months = self.inputs.circulation.months
        before = (self.season.months[0] - months) % 12 <= _LEAD_MONTHS
        return (
            before
            & ~np.isin(months % 12, self.season.months)
            & np.isin(self.season.year(months), self.year)
        )

    def temperature(self) -> np.ndarray:
        """[time, place]; a place that is constant, as land stored as zeros is, is missing."""
        record = self.inputs.temperature
        values = record.read(self.steps)
        values[:, ~(np.fmin.reduce(values) < np.fmax.reduce(values))] = np.nan
        if not (live := np.flatnonzero(np.isfinite(values).any(axis=0))).size:
            raise InputError(f"{record.label}: all of its values are missing or constant")
        _refuse_detrended(
            record.daily or record, None if record.daily or not self.steps.all() else values, live
        )
        return values


def _refuse_detrended(record: Sampled, values: np.ndarray | None, live: np.ndarray) -> None:
    """A line that was taken out leaves a slope of exactly zero over the whole record."""
    probes, count = live[np.linspace(0, len(live) - 1, 16).astype(int)], len(record.time)
    whole = record.read(np.ones(count, bool), probes) if values is None else values[:, probes]
    elapsed = (record.time - record.time[0]).astype("m8[s]")
    for axis in (record.timeline.step, np.arange(count), elapsed):
        line = core.fit_line(whole, axis.astype(float))
        if np.all(np.abs(line.slope) < _NO_TREND * np.asarray(line.error)):
            raise _detrended(record)


class Flow(NamedTuple):
    """Circulation anomalies [step, lat, lon] in SI units, and what was done to them."""

    values: np.ndarray
    kind: Kind
    level: float
    """The mean before anomalies were taken."""
    warming: str
    hemispheric: bool


def circulation_anomalies(
    selection: Selection, domain: Domain, wanted: np.ndarray, given: Kind | None
) -> Flow:
    """The circulation at its `wanted` steps, on the domain's grid."""
    record = selection.inputs.circulation
    values = moved(record, domain.band).read(wanted)
    blank = np.isnan(values).all(axis=1)
    # A cell that often lacks data is dropped; a rare gap inside the domain costs its step.
    dropped = np.isnan(values).sum(axis=0) - blank.sum() > (1 - LEAST_SHARE) * (~blank).sum()
    used = np.flatnonzero(
        ~dropped & np.isin(np.arange(len(dropped)) % len(domain.band.lon), domain.columns)
    )
    lacking = np.isnan(values)[:, used].sum(axis=1) > 0
    if (
        not len(used)
        or lacking[np.isin(record.months[wanted] % 12, selection.season.months)].mean() > 0.5
    ):
        raise InputError(f"{record.label}: it has too few values where and when the targets are")
    values[:, dropped], values[lacking] = np.nan, np.nan
    mean = float(values[lacking.argmin(), used].mean())
    with naming(record.label):
        kind, factor = kind_and_factor(record.field, mean, given)
    values = _anomalies(values, record.timeline.phase[wanted], record.timeline.n_phases)
    values *= factor

    warming, area = "none", np.where(dropped, 0, domain.band.area)
    maps = values.reshape(len(values), *domain.band.shape)
    hemispheric = kind == "height" and domain.circled_by(~dropped)
    if hemispheric:
        values -= _area_mean(values, area)[:, None]
        warming = "each step's area mean removed"
    if len(domain.columns) < maps.shape[2]:
        maps, area = maps[:, :, domain.columns], area.reshape(domain.band.shape)[:, domain.columns]
    if kind == "height" and not hemispheric:
        gmst = selection.inputs.gmst.smoothed(selection.season.year(record.months[wanted]))
        line = core.fit_line(_area_mean(maps.reshape(len(maps), -1), area.ravel()), gmst)
        maps -= (float(line.slope) * gmst + float(line.intercept))[:, None, None]
        warming = f"{float(line.slope):.1f} m per K of smoothed GMST removed"
    if not np.nanmax(np.abs(maps[np.flatnonzero(~lacking)[:50]])) > 0:
        raise InputError(f"{record.label}: it is constant")
    return Flow(maps, kind, mean * factor, warming, hemispheric)


def _anomalies(values: np.ndarray, phase: np.ndarray, n_phases: int) -> np.ndarray:
    """`values` less each calendar day's or month's mean, in place."""
    for start in range(0, values.shape[1], 1024):
        part = values[:, start : start + 1024]
        part[:] = core.anomalies(part, detrend=False, cycle=n_phases, phase=phase)
    return values


def _area_mean(values: np.ndarray, area: np.ndarray) -> np.ndarray:
    total = np.isfinite(values) @ area
    return np.nan_to_num(values) @ area / np.where(total > 0, total, np.nan)


def load_sample(
    selection: Selection,
    temperature: np.ndarray,
    targets: tuple[np.ndarray, np.ndarray],
    domains: tuple[Domain, Domain | None],
    kind: Kind | None,
    lead: bool,
) -> tuple[Sample, Flow]:
    """The sample of a selection, with the circulation's past if it has a domain for that."""
    (record, circulation, gmst), steps, year = selection.inputs, selection.steps, selection.year
    dates = record.dates[steps]
    flow = circulation_anomalies(selection, domains[0], np.isin(circulation.dates, dates), kind)
    temperature[np.isnan(flow.values).all(axis=(1, 2))] = np.nan

    def about_mean(values: np.ndarray) -> np.ndarray:
        return values - values.mean()

    sample = Sample(
        temperature=_anomalies(temperature, record.timeline.phase[steps], record.timeline.n_phases),
        circulation=flow.values,
        gmst=about_mean(gmst.of_years(year)),
        year=year,
        grid=domains[0].grid,
        target_lat=targets[0],
        target_lon=targets[1],
        date=dates,
        phase=record.timeline.phase[steps],
        n_phases=record.timeline.n_phases,
        smooth_gmst=about_mean(gmst.smoothed(year)),
        monthly_gmst=about_mean(gmst.of_months(record.months[steps], year)),
    )
    return replace(
        sample, **_past(selection, domains[1], dates, kind, lead) if domains[1] else {}
    ), flow


def _past(
    selection: Selection, domain: Domain, dates: np.ndarray, kind: Kind | None, lead: bool
) -> dict[str, Any]:
    record, season = selection.inputs.circulation, selection.season
    wanted = np.isin(season.year(record.months), selection.year)
    wanted &= np.isin(record.months % 12, season.months) | (lead & selection.lead)
    values = circulation_anomalies(selection, domain, wanted, kind).values
    at = np.flatnonzero(np.isin(record.dates[wanted], dates))
    past = Past(domain.grid, record.timeline.step[wanted], at)
    return {"past": past, "past_circulation": values.reshape(len(values), -1)}
