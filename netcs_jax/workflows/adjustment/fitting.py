"""One method on one run or a pool of them, season by season."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from netcs_jax import core
from netcs_jax.core.adjustment.by_season import SeasonalFits, rejoined, season_samples, seasons_of
from netcs_jax.core.adjustment.method import Details, dynamic_part
from netcs_jax.core.adjustment.sample import Sample
from netcs_jax.core.adjustment.transfer import transferred
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.time.timeline import MONTH_INITIALS
from netcs_jax.errors import InputError
from netcs_jax.workflows.adjustment.fits import read_only
from netcs_jax.workflows.adjustment.preparation import Study
from netcs_jax.workflows.edge import require_ok

# The standard error of the heights' rate of warming, as a share of it.
_RATE_ERROR = 0.3
_MOST_SENSITIVITIES = 2**23


class Outcome(NamedTuple):
    fitted: Any
    predicted: np.ndarray
    dynamic: np.ndarray
    details: Details
    warmed: np.ndarray | None = None
    """What the dynamic part would gain if heights warmed more slowly by one standard error."""


@dataclass(frozen=True, eq=False)
class Fitter:
    name: str
    method: core.Adjustment
    in_sample: bool
    fits: dict | None
    """Those on other runs, which the members of an ensemble share."""

    def __call__(self, study: Study) -> Outcome:
        seasons = seasons_of(study.train) if self.method.by_season else ()
        if len(seasons) < 2:
            found = self._season(study, study.train, study.run, None)
        else:
            found = self._year_round(study, seasons)
        if np.isinf(found.dynamic).any():
            raise InputError(f"{self.name} returns infinite values; NaN marks a missing one")
        if np.isnan(found.dynamic).all():
            raise InputError(
                f"{self.name} gives only NaN for the dynamic part; are there too few years?"
            )
        if not any(rates := [flow.rate for flow in study.loaded.flows]):
            return found
        rates = _RATE_ERROR * np.multiply(rates, study.loaded.field_scales)
        runs = read_only(_warmed(study.run, rates)), read_only(study.run)
        warmer, usual = (np.asarray(dynamic_part(found.fitted, run)) for run in runs)
        return found._replace(warmed=warmer - usual)

    def _season(self, study: Study, train: Sample, run: Sample, season: Any) -> Outcome:
        alone, train, run = train is run, read_only(train), read_only(run)
        if alone:
            crossed = self.method.cross_validate(run)
        else:
            fits = {} if self.fits is None else self.fits.setdefault(season, {})
            crossed = transferred(self.method, train, run, fits)
        status = crossed.fitted.status if isinstance(crossed.fitted, core.Result) else 0
        require_ok(status, f"The method {self.name}")
        dynamic, details = self.method.apply(crossed.fitted, train, run)
        if not (self.in_sample or crossed.dynamic is None):
            dynamic, details = crossed.dynamic, details | (crossed.details or {})
        details |= _sensitivities(crossed.fitted, study)
        return Outcome(crossed.fitted, np.asarray(crossed.predicted), np.asarray(dynamic), details)

    def _year_round(self, study: Study, seasons: Any) -> Outcome:
        trains = season_samples(study.train, seasons)
        each = [
            self._season(study, run if study.train is study.run else next(trains), run, season)
            for run, season in zip(season_samples(study.run, seasons), seasons, strict=True)
        ]

        def whole(parts: list) -> np.ndarray:
            return np.asarray(rejoined(parts, study.run, seasons))

        names = ["".join(MONTH_INITIALS[month] for month in season) for season in seasons]
        details: Details = {"fit_season": (("fit_season",), np.array(names))}
        for name, (dims, _, *attrs) in each[0].details.items():
            parts = [found.details[name][1] for found in each]
            timed = dims[:1] == ("time",)
            details[name] = (
                (dims, whole(parts), *attrs)
                if timed
                else (("fit_season", *dims), np.stack(parts), *attrs)
            )
        fitted = SeasonalFits([found.fitted for found in each], seasons)
        return Outcome(
            fitted, whole([x.predicted for x in each]), whole([x.dynamic for x in each]), details
        )


def _warmed(run: Sample, rates: np.ndarray) -> Sample:
    """With each field raised by its rate for each kelvin of GMST."""

    def raised(values: np.ndarray, gmst: np.ndarray) -> np.ndarray:
        by_field = values.reshape(len(values), -1, len(rates))
        return (by_field + gmst[:, None, None] * rates).reshape(values.shape)

    if (past := run.past) is not None:
        gmst = np.interp(past.step, past.step[past.at], run.smooth_gmst)
        run = replace(run, past_circulation=raised(run.past_circulation, gmst))
    return replace(run, circulation=raised(run.circulation, run.smooth_gmst))


def circulation_coords(study: Study) -> dict[str, Any]:
    grid, fields = study.run.grid, study.selection.inputs.fields
    coords = {"circulation_lat": list(grid.lat), "circulation_lon": list(grid.lon[:: len(fields)])}
    names = [str(record.field.name) for record in fields]
    if len({record.label for record in fields}) > len(set(names)):
        names = [record.label for record in fields]
    names = (
        names if len(set(names)) == len(names) else [f"{x} {at + 1}" for at, x in enumerate(names)]
    )
    return coords | ({"circulation_field": names} if len(fields) > 1 else {})


def _sensitivities(fitted: Any, study: Study) -> Details:
    """Of a linear fit, per unit of each field in each of the run's cells."""
    if not hasattr(fitted, "sensitivity"):
        return {}
    run, area, scales = study.run, study.layout.area, np.array(study.loaded.field_scales)
    dims = "circulation_lat", "circulation_lon", *["circulation_field"] * (len(scales) > 1)

    def maps(row: np.ndarray, weight: np.ndarray) -> np.ndarray:
        values = np.asarray(fitted.sensitivity(row, weight, int(row.max()) + 1)).T
        if run.past is not None and len(values) != run.grid.size:
            values = _spread_over(values, run.past.grid, run.grid, len(scales))
        values = values.reshape(len(run.grid.lat), -1, len(scales), values.shape[1])
        return values * scales[:, None] if len(scales) > 1 else values[:, :, 0]

    found = {"area_sensitivity": (dims, maps(np.zeros(len(area), int), area / area.sum())[..., 0])}
    if run.grid.size * len(study.layout.places.points[0]) <= _MOST_SENSITIVITIES:
        found["sensitivity"] = (*dims, "target"), maps(np.arange(len(area)), np.ones(len(area)))
    return found


def _spread_over(values: np.ndarray, coarse: Grid, fine: Grid, n_fields: int) -> np.ndarray:
    """Each coarse cell's [cell, row] shared among the fine cells that are nearest to it."""
    rows, columns = (
        np.abs((np.subtract.outer(a, b) + 180) % 360 - 180).argmin(axis=1)
        for a, b in ((fine.lat, coarse.lat), (fine.lon[::n_fields], coarse.lon[::n_fields]))
    )
    columns = np.add.outer(n_fields * columns, np.arange(n_fields)).ravel()
    cell = np.add.outer(len(coarse.lon) * rows, columns).ravel()
    return values[cell] / np.bincount(cell)[cell, None]
