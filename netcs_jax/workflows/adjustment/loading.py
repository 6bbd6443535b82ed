"""From a run's records to its sample."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from netcs_jax import core
from netcs_jax.core.adjustment.sample import Past, Sample
from netcs_jax.data.archive.circulation import Kind, kind_and_factor
from netcs_jax.data.archive.sampled import LEAST_SHARE, Sampled
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.tables.dated import at_steps
from netcs_jax.data.time.months import Years
from netcs_jax.data.units import is_precipitation
from netcs_jax.errors import InputError, naming
from netcs_jax.workflows.adjustment.opening import Inputs, detrended
from netcs_jax.workflows.adjustment.places import Domain, moved
from netcs_jax.workflows.adjustment.seasons import Season, whole_seasons

_LEAD_MONTHS = 6
# Real data has a trend this many standard errors from zero at one cell in a thousand.
_NO_TREND = 1e-3
# Of a standard atmosphere: K at the ground, K/m, and m at 500 hPa.
_GROUND, _LAPSE_RATE, _USUAL_HEIGHT, _LEAST_HEIGHT = 283.0, 6.5e-3, 5500.0, 40.0


@dataclass(frozen=True)
class Recipe:
    """How records become a sample."""

    kind: Kind | None = None
    height_warming: float | None = None
    smooth: bool = True
    covariates: Any = None
    field_scales: tuple[float, ...] | None = None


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
        selection = cls(
            inputs, season, *whole_seasons(inputs.temperature, inputs.circulation, season, period)
        )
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
            raise detrended(record)


class Flow(NamedTuple):
    """Circulation anomalies [step, lat, lon] in SI units, and what was done to them."""

    values: np.ndarray
    kind: Kind
    level: float
    """The mean before anomalies were taken."""
    warming: str
    hemispheric: bool
    rate: float
    """What was taken from heights for each kelvin of GMST."""


def circulation_anomalies(
    selection: Selection, record: Sampled, domain: Domain, dates: np.ndarray, recipe: Recipe
) -> Flow:
    """One field of the circulation at these dates, on the domain's grid."""
    if (wanted := np.isin(record.dates, dates)).sum() < len(dates):
        raise InputError(f"{record.label}: it lacks dates that the first field of circulation has")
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
    mean = float(values[np.flatnonzero(~lacking)[::7]][:, used].mean())
    with naming(record.label):
        kind, factor = kind_and_factor(record.field, mean, recipe.kind)
    values = _anomalies(values, record.timeline.phase[wanted], record.timeline.n_phases)
    values *= factor

    warming, rate, area = "none", 0.0, np.where(dropped, 0, domain.band.area)
    maps = values.reshape(len(values), *domain.band.shape)
    hemispheric = kind == "height" and recipe.height_warming is None and domain.circled_by(~dropped)
    if hemispheric:
        values -= _area_mean(values, area)[:, None]
        warming = "each step's area mean removed"
    if len(domain.columns) < maps.shape[2]:
        maps = maps[:, :, domain.columns]
    if kind == "height" and not hemispheric:
        gmst = selection.inputs.gmst.smoothed(selection.season.year(record.months[wanted]))
        rate = _expansion(mean * factor) if recipe.height_warming is None else recipe.height_warming
        maps -= rate * (gmst - gmst.mean())[:, None, None]
        warming = f"{rate:.1f} m per K of smoothed GMST removed"
    if not np.nanmax(np.abs(maps[np.flatnonzero(~lacking)[:50]])) > 0:
        raise InputError(f"{record.label}: it is constant")
    return Flow(maps, kind, mean * factor, warming, hemispheric, rate)


def _expansion(mean: float) -> float:
    """m/K by the hypsometric equation: the height over the mean temperature of the air below."""
    # Anomalies do not tell their level, and are taken to be at 500 hPa.
    mean = mean if mean > _LEAST_HEIGHT else _USUAL_HEIGHT
    return mean / (_GROUND - _LAPSE_RATE * min(mean, 11_000) / 2)


def _anomalies(values: np.ndarray, phase: np.ndarray, n_phases: int) -> np.ndarray:
    """`values` less each calendar day's or month's mean, in place."""
    for start in range(0, values.shape[1], 1024):
        part = values[:, start : start + 1024]
        part[:] = core.anomalies(part, detrend=False, cycle=n_phases, phase=phase)
    return values


def _area_mean(values: np.ndarray, area: np.ndarray) -> np.ndarray:
    total = np.isfinite(values) @ area
    return np.nan_to_num(values) @ area / np.where(total > 0, total, np.nan)


class Loaded(NamedTuple):
    sample: Sample
    flows: list[Flow]
    field_scales: tuple[float, ...]
    climatology: np.ndarray | None
    """Of precipitation, unless it is given as anomalies."""
    covariates: list[str]


def load_sample(
    selection: Selection,
    temperature: np.ndarray,
    targets: tuple[np.ndarray, np.ndarray],
    domains: tuple[Domain, Domain | None],
    recipe: Recipe,
    lead: bool,
) -> Loaded:
    """The sample of a selection, with the circulation's past if it has a domain for that."""
    (record, fields, gmst), steps, year = selection.inputs, selection.steps, selection.year
    dates, phase = record.dates[steps], record.timeline.phase[steps]
    flows = [circulation_anomalies(selection, x, domains[0], dates, recipe) for x in fields]
    spreads = [float(np.nanstd(flow.values[::7])) for flow in flows]
    scales = recipe.field_scales or tuple(spreads[0] / spread for spread in spreads)
    circulation, grid = _side_by_side(flows, scales, domains[0].grid)
    temperature[np.isnan(circulation).all(axis=(1, 2))] = np.nan
    climatology = None
    # Models round some dry days to just below zero.
    if is_precipitation(record.field) and np.nanmin(temperature) > -1e-3 * np.nanmax(temperature):
        present = np.isfinite(temperature)
        climatology = temperature.sum(axis=0, where=present) / np.maximum(present.sum(axis=0), 1)
    covariates, names = np.zeros((len(year), 0)), []
    if recipe.covariates is not None:
        table = at_steps(recipe.covariates, dates, year)
        covariates = _anomalies(np.array(table, float), phase, record.timeline.n_phases)
        names = list(map(str, table))
    annual, smooth, by_month = (
        values - values.mean()
        for values in (
            gmst.of_years(year),
            gmst.smoothed(year),
            gmst.of_months(record.months[steps], year),
        )
    )
    sample = Sample(
        temperature=_anomalies(temperature, phase, record.timeline.n_phases),
        circulation=circulation,
        gmst=smooth if recipe.smooth else annual,
        year=year,
        grid=grid,
        target_lat=targets[0],
        target_lon=targets[1],
        date=dates,
        phase=phase,
        n_phases=record.timeline.n_phases,
        smooth_gmst=smooth,
        monthly_gmst=smooth if recipe.smooth else by_month,
        annual_gmst=annual,
        covariates=covariates,
    )
    if domains[1]:
        sample = _with_past(
            sample, selection, domains[1], replace(recipe, field_scales=scales), lead
        )
    return Loaded(sample, flows, scales, climatology, names)


def _side_by_side(flows: list[Flow], scales: Any, grid: Grid) -> tuple[np.ndarray, Grid]:
    """Several fields as one that is finer in longitude, so that a window holds them all."""
    if len(flows) == 1:
        return flows[0].values, grid
    maps = np.stack([flow.values * scale for flow, scale in zip(flows, scales, strict=True)], -1)
    maps[np.any(np.isnan(maps).all(axis=(1, 2)), -1)] = np.nan
    lon = np.add.outer(grid.lon, np.arange(len(flows)) * np.median(np.diff(grid.lon)) / len(flows))
    return maps.reshape(*maps.shape[:2], -1), Grid(grid.lat, tuple(lon.ravel().tolist()))


def _with_past(
    sample: Sample, selection: Selection, domain: Domain, recipe: Recipe, lead: bool
) -> Sample:
    (record, *others), season = selection.inputs.fields, selection.season
    wanted = np.isin(season.year(record.months), selection.year)
    wanted &= np.isin(record.months % 12, season.months) | (lead & selection.lead)
    for other in others:
        wanted &= np.isin(record.dates, other.dates)
    dates = record.dates[wanted]
    flows = [circulation_anomalies(selection, x, domain, dates, recipe) for x in (record, *others)]
    values, grid = _side_by_side(flows, recipe.field_scales, domain.grid)
    past = Past(grid, record.timeline.step[wanted], np.flatnonzero(np.isin(dates, sample.date)))
    return replace(sample, past=past, past_circulation=values.reshape(len(values), -1))
