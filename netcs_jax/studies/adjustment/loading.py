"""From a run's three sources to its sample."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from netcs_jax import core
from netcs_jax.data.circulation import Kind, find_winds, kind_and_factor
from netcs_jax.data.ensemble import open_run
from netcs_jax.data.gmst import Gmst, read_gmst
from netcs_jax.data.grid import Grid
from netcs_jax.data.months import Years
from netcs_jax.data.repairs import Repairs
from netcs_jax.data.sampled import LEAST_SHARE, Sampled, monthly, open_sampled
from netcs_jax.data.sources import Source
from netcs_jax.data.tables import TableSource
from netcs_jax.errors import InputError, naming
from netcs_jax.studies.adjustment.places import Domain, moved
from netcs_jax.studies.adjustment.samples import Past, Sample, weather_of
from netcs_jax.studies.adjustment.seasons import Season, whole_seasons
from netcs_jax.studies.adjustment.winds import from_winds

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
    level: float | None
    time_units: str | None

    def __call__(self, temperature: Source, circulation: Source, gmst: TableSource) -> Inputs:
        table, repairs = read_gmst(gmst), Repairs(self.level, self.time_units)
        targets = open_sampled(temperature, self.variable, Repairs(None, self.time_units, False))
        if winds := self.circulation_variable is None and find_winds(circulation):
            flow = from_winds(*(open_run(*wind, edit=repairs) for wind in winds))
        else:
            flow = open_sampled(circulation, self.circulation_variable, repairs)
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
        inputs.gmst.of_years(selection.year)
        return selection

    @property
    def year(self) -> np.ndarray:
        return self.season.year(self.inputs.temperature.months[self.steps])

    def temperature(self) -> np.ndarray:
        """[time, place]; a place that is constant, as land stored as zeros is, is missing."""
        record = self.inputs.temperature
        values = record.read(self.steps)
        values[:, ~(np.fmin.reduce(values) < np.fmax.reduce(values))] = np.nan
        if not (live := np.flatnonzero(np.isfinite(values).any(axis=0))).size:
            raise InputError(f"{record.label}: all of its values are missing or constant")
        _refuse_detrended(record, self.steps, values, live)
        return values


def _refuse_detrended(
    record: Sampled, steps: np.ndarray, values: np.ndarray, live: np.ndarray
) -> None:
    """A line that was taken out leaves a slope of exactly zero over the whole record."""
    probes = live[np.linspace(0, len(live) - 1, 16).astype(int)]
    whole = values[:, probes] if steps.all() else record.read(np.ones(len(steps), bool), probes)
    for axis in (record.timeline.step, np.arange(len(steps))):
        line = core.fit_line(whole, axis)
        if np.all(np.abs(line.slope) < _NO_TREND * line.error):
            raise _detrended(record)


class Flow(NamedTuple):
    """Circulation anomalies [step, lat, lon] in SI units, and what was done to them."""

    values: np.ndarray
    kind: Kind
    level: float
    """The mean before anomalies were taken."""
    warming: str


def circulation_anomalies(
    selection: Selection, domain: Domain, wanted: np.ndarray, given: Kind | None
) -> Flow:
    """The circulation at its `wanted` steps, on the domain's grid."""
    record = selection.inputs.circulation
    values = moved(record, domain.band).read(wanted)
    missing = np.isnan(values)
    # A cell that often lacks data is dropped; a rare gap costs its step.
    dropped = (
        missing[~missing.all(axis=1)].sum(axis=0) > (1 - LEAST_SHARE) * (~missing.all(axis=1)).sum()
    )
    lacking = missing[:, ~dropped].any(axis=1)
    if dropped.all() or lacking.mean() > 0.5:
        raise InputError(f"{record.label}: it has too few values where and when the targets are")
    values[:, dropped], values[lacking] = np.nan, np.nan
    mean = float(values[~lacking][0, ~dropped].mean())
    with naming(record.label):
        kind, factor = kind_and_factor(record.field, mean, given)
    values = anomalies(values, record, wanted)
    values *= factor

    warming, area = "none", np.where(dropped, 0, domain.band.area)
    maps = values.reshape(len(values), *domain.band.shape)
    if kind == "height" and domain.hemispheric:
        values -= _area_mean(values, area)[:, None]
        warming = "each step's area mean removed"
    if len(domain.columns) < maps.shape[2]:
        maps, area = maps[:, :, domain.columns], area.reshape(domain.band.shape)[:, domain.columns]
    if kind == "height" and not domain.hemispheric:
        gmst = selection.inputs.gmst.smoothed(selection.season.year(record.months[wanted]))
        line = core.fit_line(_area_mean(maps.reshape(len(maps), -1), area.ravel()), gmst)
        maps -= (float(line.slope) * gmst + float(line.intercept))[:, None, None]
        warming = f"{float(line.slope):.1f} m per K of smoothed GMST removed"
    if not np.nanmax(np.abs(maps[~lacking][:50])) > 0:
        raise InputError(f"{record.label}: it is constant")
    return Flow(maps, kind, mean * factor, warming)


def _area_mean(values: np.ndarray, area: np.ndarray) -> np.ndarray:
    return values[:, area > 0] @ area[area > 0] / area.sum()


def anomalies(values: np.ndarray, record: Sampled, steps: np.ndarray) -> np.ndarray:
    """`values` less each calendar day's or month's mean, in place."""
    timeline = record.timeline
    for start in range(0, values.shape[1], 1024):
        part = values[:, start : start + 1024]
        part[:] = core.anomalies(
            part, detrend=False, cycle=timeline.n_phases, phase=timeline.phase[steps]
        )
    return values


def load_sample(
    selection: Selection,
    temperature: np.ndarray,
    targets: tuple[np.ndarray, np.ndarray],
    domains: tuple[Domain, Domain | None],
    kind: Kind | None,
) -> tuple[Sample, Flow]:
    """The sample of a selection, with the circulation's past if it has a domain for that."""
    (record, circulation, gmst), steps, year = selection.inputs, selection.steps, selection.year
    dates = record.dates[steps]
    flow = circulation_anomalies(selection, domains[0], np.isin(circulation.dates, dates), kind)
    temperature[np.isnan(flow.values).all(axis=(1, 2))] = np.nan

    def about_mean(values: np.ndarray) -> np.ndarray:
        return values - values.mean()

    sample = Sample(
        temperature=anomalies(temperature, record, steps),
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
        weather=(weather_of(flow.values, dates),),
    )
    return replace(sample, past=domains[1] and _past(selection, domains[1], dates, kind)), flow


def _past(selection: Selection, domain: Domain, dates: np.ndarray, kind: Kind | None) -> Past:
    record, season = selection.inputs.circulation, selection.season
    lead = (season.months[0] - record.months) % 12 <= _LEAD_MONTHS
    wanted = np.isin(season.year(record.months), selection.year)
    wanted &= lead | np.isin(record.months % 12, season.months)
    values = circulation_anomalies(selection, domain, wanted, kind).values
    grid: Grid = domain.grid
    at = np.flatnonzero(np.isin(record.dates[wanted], dates))
    return Past(grid, values.reshape(len(values), -1), record.timeline.step[wanted], at)
