"""Skill of mean precipitation, and its change over land."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.data import units
from netcs_jax.data.archive.ensemble import Ensemble, find_ensemble, open_ensemble, open_run
from netcs_jax.data.archive.run import Run
from netcs_jax.data.archive.selection import Query, Selector, wishes
from netcs_jax.data.archive.sources import Source
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.masks import MaskSource, read_fraction
from netcs_jax.data.grids.regridding import values_on
from netcs_jax.data.time.months import Years, few_missing, month_numbers, span, within
from netcs_jax.errors import InputError
from netcs_jax.execution.cache import Arrays, Cache
from netcs_jax.execution.folders import CacheOption
from netcs_jax.execution.jobs import Job, Runner
from netcs_jax.workflows.edge import Number, workflow

RESOLUTION = 2.5
REGIONS = {
    "global": (-90, 90, 0, 360),
    "North America": (15, 70, -170, -50),
    "South America": (-56, 13, -82, -34),
    "Europe": (35, 70, -10, 45),
    "Africa": (-35, 35, -18, 52),
    "South Asia": (5, 32, 62, 98),
    "East Asia": (20, 50, 100, 146),
    "Australia": (-44, -11, 112, 154),
}
"""South, north, west and east in degrees."""
_MIN_CELLS = 10
# mm/day. Models leave small negative rates; larger ones are fill values.
_FILL_BELOW = -0.25


@dataclass(frozen=True)
class Precipitation:
    """What `evaluate` is given of it."""

    ensemble: Source | Ensemble | None
    reference: Source | None
    land: MaskSource | None
    change: Sequence[Years]

    def __post_init__(self) -> None:
        if (self.ensemble is None) != (self.reference is None and self.land is None):
            raise InputError(
                "precipitation goes with a precipitation_reference, a land map or both"
            )
        if np.shape(np.array(self.change, object)) != (2, 2):
            raise InputError(
                f"change must be two periods of a first and a last year: {self.change}"
            )

    def measured(self, members: Ensemble, period: Years, select: Any, **running: Any) -> tuple:
        """The skill and the change by member, each None without its input."""
        if self.ensemble is None:
            return None, None
        shared = {k: v for k, v in wishes(select).items() if k not in ("table", "grid", "version")}
        query = Query("pr", None if isinstance(self.ensemble, Ensemble) else shared)
        runs, skill, (before, after) = (
            find_ensemble(self.ensemble, query).named_like(members),
            None,
            self.change,
        )
        if self.reference is not None:
            skill = precipitation_skill(runs, self.reference, period=period, **running)
        if self.land is None:
            return skill, None
        return skill, precipitation_change(runs, self.land, before=before, after=after, **running)


@workflow
def precipitation_skill(
    ensemble: Source | Ensemble,
    reference: Source,
    *,
    period: Years,
    regions: Mapping[str, Sequence[Number]] | None = None,
    k: Number = 4,
    select: Selector | None = None,
    cache: CacheOption = True,
    progress: bool = False,
) -> xr.DataArray:
    """Taylor's S(member, area) of mean precipitation, over the cells that the reference has.

    `regions` maps names to (south, north, west, east). By default they are the globe and those
    continents that the reference covers. Fields are compared on its grid, or at 2.5° if finer.
    """
    members, observed = (
        open_ensemble(ensemble, "pr", select=select),
        open_run(reference, Query(likely="pr")),
    )
    grid = observed.grid.no_finer_than(RESOLUTION)
    truth, *fields = _means([observed, *members], grid, period, Runner(Cache.at(cache), progress))
    areas = {}
    for name, box in (REGIONS if regions is None else regions).items():
        inside = grid.in_box(*map(float, box)) & np.isfinite(truth)
        if inside.sum() >= _MIN_CELLS:
            areas[name] = grid.area * inside
        elif regions is not None or name == "global":
            raise InputError(f"{observed.label} has fewer than {_MIN_CELLS} cells in {name}")
    scores = []
    for member, field in zip(members, fields, strict=True):
        scores.append(
            [float(core.taylor_skill(field, truth, area, k=k)) for area in areas.values()]
        )
        for (name, area), score in zip(areas.items(), scores[-1], strict=True):
            if np.isnan(score) or area @ np.isfinite(field) < area.sum() / 2:
                raise InputError(
                    f"{member.label}: its precipitation in {name} is mostly missing, or flat"
                )
    return xr.DataArray(
        scores, {**_coords(members), "area": list(areas)}, ("member", "area"), "skill"
    )


@workflow
def precipitation_change(
    ensemble: Source | Ensemble,
    land: MaskSource,
    *,
    before: Years,
    after: Years,
    select: Selector | None = None,
    cache: CacheOption = True,
    progress: bool = False,
) -> xr.DataArray:
    """Each member's change in land-mean precipitation from one period to another, in mm/day.

    `land` is a map of the land's share of each cell, in percent like CMIP's `sftlf` or from 0 to 1.
    """
    members, (grid, fraction) = open_ensemble(ensemble, "pr", select=select), read_fraction(land)
    parts = [
        part for member in members for part in member.parts if within(part.months, after).any()
    ]
    scenarios = {
        part.experiment: part.origin
        for part in parts
        if part.experiment not in (None, "historical")
    }
    if len(scenarios) > 1:
        listed = " and ".join(f"{name} in {origin}" for name, origin in scenarios.items())
        raise InputError(f"Changes under different scenarios cannot be compared: {listed}")
    weight, changes = grid.area * fraction, []
    runner = Runner(Cache.at(cache), progress)
    early, late = (_means(members.members, grid, years, runner) for years in (before, after))
    for member, change in zip(members, late - early, strict=True):
        covered = weight * np.isfinite(change)
        if covered.sum() < 0.9 * weight.sum():
            raise InputError(f"{member.label}: it has precipitation on less than 90 % of the land")
        changes.append(covered @ np.nan_to_num(change) / covered.sum())
    return xr.DataArray(changes, _coords(members), "member", "pr_change", {"units": "mm/day"})


def _coords(members: Ensemble) -> dict:
    return {"member": members.names, "member_model": ("member", members.models)}


def _means(runs: Sequence[Run], grid: Grid, period: Years, runner: Runner) -> np.ndarray:
    settings = "precipitation", grid.axes, list(period)
    jobs = [Job(run, run.label, partial(_mean_on, run, grid, period), settings) for run in runs]
    return np.array([x["mean"] for x in runner.outcomes(jobs, "Precipitation")])


def _mean_on(run: Run, grid: Grid, period: Years) -> Arrays:
    """The mean rate [cell] in mm/day. A calendar month counts by its length, gaps or not."""
    run.require_complete(period)
    time = run.time(period)
    month_days, months = xr.DataArray(time).dt.days_in_month.values, month_numbers(time)
    _, month, dates = np.unique(months, return_inverse=True, return_counts=True)
    days, scale = month_days / dates[month], _to_mm_a_day(run, month_days)
    weights = (months % 12 == np.arange(12)[:, None]) * days
    totals, present, done = np.zeros((12, run.grid.size)), np.zeros(len(time), bool), 0
    for block in run.blocks(period):
        steps = slice(done, done := done + len(block))
        rates = block * scale[steps, None]
        rates = np.where(rates > _FILL_BELOW, rates, np.nan)
        present[steps] = here = ~np.isnan(rates).all(axis=1)
        totals += weights[:, steps][:, here] @ rates[here]
    few_missing(span(months, period), months[present])
    if not (counted := weights @ present).all():
        raise InputError("it has missing months: one calendar month has no data in the period")
    lengths = weights.sum(axis=1) / np.bincount(np.unique(months) % 12)
    return {"mean": values_on(lengths / counted @ totals / lengths.sum(), run.grid, grid)}


def _to_mm_a_day(run: Run, month_days: np.ndarray) -> np.ndarray:
    # A kilogram of water on a square metre is a millimetre deep.
    for depth, (time, days) in product(("mm", "kg m-2"), (("day", 1), ("month", month_days))):
        if factor := units.factor(run.units, f"{depth}/{time}"):
            return np.full(len(month_days), factor) / days
    raise InputError(f"its units {run.units!r} are no rate such as kg m-2 s-1, mm/day or mm/month")
