"""From runs and the observed warming to constrained projections."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax import core
from netcs_jax.core.constraints.netcs import MIN_MODELS
from netcs_jax.data.archive.ensemble import Ensemble
from netcs_jax.data.archive.selection import Query, Selector, spelled
from netcs_jax.data.archive.sources import Source, describe
from netcs_jax.data.grids.masks import MaskSource
from netcs_jax.data.results import provenance
from netcs_jax.data.tables.distances import Distances
from netcs_jax.data.tables.families import families_of
from netcs_jax.data.tables.predictors import Signed
from netcs_jax.data.tables.reading import TableSource, name_key
from netcs_jax.data.time.months import Years
from netcs_jax.errors import InputError, some
from netcs_jax.execution.cache import Cache
from netcs_jax.execution.folders import CacheOption
from netcs_jax.execution.jobs import Runner
from netcs_jax.workflows.constraints.estimates import (
    Points,
    field_estimates,
    statistics,
    student_statistics,
)
from netcs_jax.workflows.constraints.headline import HEADLINE_AXES, TREND, Regressors, headline
from netcs_jax.workflows.constraints.sources import predictors_for
from netcs_jax.workflows.constraints.targets import MAX_MODELS, Targets, read_targets
from netcs_jax.workflows.edge import Number, Whole, workflow
from netcs_jax.workflows.projection.inputs import LAST_YEAR, Inputs

_KINDS = "best", "unconstrained"
# Of a member's futures, this one is nearest to what has happened since 2014.
_AS_OBSERVED = "ssp245", "rcp45"


@workflow
def project(
    runs: Source | Ensemble | pd.DataFrame,
    observations: Source | pd.DataFrame | pd.Series,
    targets: TableSource | None = None,
    *,
    period: Years = (2081, 2100),
    baseline: Years = (1995, 2014),
    until: Whole | None = None,
    seed: Whole = 0,
    area: Sequence[Number] | MaskSource | None = None,
    error: Number = 0,
    predictors: TableSource | None = None,
    variable: str | None = None,
    select: Selector | None = None,
    cache: CacheOption = True,
    progress: bool = False,
) -> xr.Dataset:
    """Constrain each scenario's warming, and any other target, by the observed trends.

    Args:
        runs: yearly or monthly series by `model`, `member` and `scenario`, as NetCDF or a table. Or
            an archive of fields with their historical and scenario runs; see `open_ensemble`.
        observations: a series, its realisations, a field, or a list of such references. Their
            spread is their error, with that of a variable such as `coverage_sd`. A series is
            compared with the mean of the runs' whole fields.
        targets: a table by model, such as of ECS and TCR, or series and maps; see `weigh`.
        period: the first and last year of the warming.
        baseline: the years from which it is counted.
        until: the last observed year to use, by default the last that there is.
        seed: has no effect, since nothing is drawn.
        area: where the fields' warming is taken, as south, north, west and east, or a map of
            shares. By default it is the whole field.
        error: a further standard deviation of each observed year, independent between years.
        predictors: see `weigh`.
        variable, select: see `open_ensemble`.
        cache: where each file's means are kept, or False for nowhere.
        progress: show progress bars.

    Returns `best_estimate(target, statistic)` with its `best_skill` and `best_coverage`, and
    `best_series(target, statistic, year)` beside `unconstrained_series`.
    """
    if period[0] > period[1] or baseline[0] > baseline[1] or baseline[1] >= period[1]:
        raise InputError(f"baseline and then period must each run forward: {baseline}, {period}")
    if not 0 <= error < np.inf:
        raise InputError(f"error is a standard deviation, and cannot be {error}")
    table = Targets("", pd.DataFrame()) if targets is None else read_targets(targets)
    query, runner = Query(variable, select, "tas"), Runner(Cache.at(cache), progress)
    inputs = Inputs.of(runs, observations, area, until, period, query, runner)
    members = _Members.of(inputs, table, inputs.trends(float(error)), predictors, describe(runs))
    years = np.arange(min(inputs.until + 1, period[0]), max(LAST_YEAR, period[1]) + 1)

    found, fields, notes = {}, xr.Dataset(), [*inputs.notes, *members.notes]
    for name, rows, values in _scenarios(inputs, members, period, baseline, years, notes):
        best, found[name] = members.constrained(rows, np.nan_to_num(values[:, 1:]), values[:, 0])
        reached = np.isfinite(values[np.isfinite(values[:, 0]), 1:]).all(axis=0)
        for kind in _KINDS:
            series = student_statistics(getattr(best, kind))[1:].T
            found[name][f"{kind}_series"] = ("statistic", "year"), np.where(reached, series, np.nan)
        found[name]["target_units"] = inputs.units
    listed = table.matched(members.models, MIN_MODELS)
    for name in map(str, listed):
        if name_key(name) in map(name_key, found):
            raise InputError(f"{name} is both a scenario and a column of {table.origin}")
        field = table.field_of(name, members.models) if name in table.fields else None
        points = Points.of(listed[name].to_numpy(), field)
        # Numbers take the shape of the series, so that all share one compilation.
        values = points.values if field is not None else np.zeros((len(listed), len(years)))
        own = None if field is None else points.area
        level = points.level[members.model]
        best, found[name] = members.constrained(members.usual, values[members.model], level, own)
        found[name]["target_units"] = ""
        if field is not None:
            each = {f"{x}_estimate": student_statistics(getattr(best, x))[1:] for x in _KINDS}
            each = {kind: points.placed(values) for kind, values in each.items()}
            fields.update(field_estimates(name, field, each))
    if not found:
        raise InputError(
            " ".join(["There is nothing to project: no scenario, and no targets.", *notes])
        )
    notes += table.notes_on_lacking(listed)

    result = xr.concat(found.values(), "target", data_vars="all")
    result = result.assign(fields).assign_coords(HEADLINE_AXES).assign_coords(weighting=["equal"])
    result = result.assign_coords(target=list(found), model=members.models, year=years)
    result["model_members"] = "model", np.bincount(members.model)
    result["model_family"] = "model", members.families
    result = result.merge(
        members.regressors(members.usual).variables(members.model), combine_attrs="drop_conflicts"
    )
    seen = pd.concat([each.values.mean() for each in inputs.records], axis=1).sort_index()
    before = seen.reindex(range(baseline[0], baseline[1] + 1))
    if area is None and before.notna().to_numpy().mean() > 0.9:
        seen = (seen - before.mean()).mean(axis=1).loc[: inputs.until]
        result["observed_series"] = xr.DataArray(
            seen.to_numpy(), {"observed_year": seen.index.to_numpy(int)}
        )
    return result.assign_attrs(
        provenance(
            "project",
            runs=describe(runs),
            observations=describe(observations),
            targets=table.origin or None,
            predictors=describe(predictors),
            period=np.array(period),
            baseline=np.array(baseline),
            until=inputs.until,
            area=np.array(box)
            if (box := isinstance(area, list | tuple) and area)
            else describe(area),
            error=error,
            seed=seed,
            select=spelled(select),
            linear_predictor=members.trends.names[0],
            notes="\n".join(notes),
        )
    )


@dataclass(frozen=True, eq=False)
class _Members:
    """Each member once, however many scenarios continue it."""

    models: list[str]
    model: np.ndarray
    families: np.ndarray
    rows: pd.DataFrame
    """For each scenario, its run among those of `trends`, or −1."""
    trends: Signed
    own: dict[str, Signed]
    notes: list[str]

    @staticmethod
    def of(
        inputs: Inputs, table: Targets, trends: Signed, predictors: Any, origin: Any
    ) -> "_Members":
        runs, sound = inputs.compared.index, np.asarray(np.isfinite(trends.values).all(axis=1))
        if not sound.any():
            raise InputError(f"No run has all the years of the {trends.names[0]} to {inputs.until}")
        rows = pd.Series(np.flatnonzero(sound), runs[sound]).unstack(fill_value=-1)
        lost = [
            " ".join(run).strip()
            for run in runs[~sound]
            if run[2] != "historical" or run[:2] not in rows.index
        ]
        notes = [
            f"These lack years of the trends to {inputs.until}, and are left out: {some(lost)}."
        ] * bool(lost)
        names, labels = (rows.index.get_level_values(at).to_numpy(str) for at in range(2))
        models, model = np.unique(names, return_inverse=True)
        if len(models) > MAX_MODELS:
            raise InputError(f"{len(models)} models are past the limit of {MAX_MODELS}")
        families, guessed = families_of(models.tolist(), table.families)
        members = Distances(origin, names, np.array(list(map(name_key, labels))), {}, [])
        own, lacking = ({}, []) if predictors is None else predictors_for(members, predictors)
        notes += [guessed] * bool(guessed) + lacking
        return _Members(models.tolist(), model, families, rows, trends, own, notes)

    @property
    def usual(self) -> np.ndarray:
        """One run of each member."""
        order = sorted(self.rows, key=lambda scenario: name_key(scenario) not in _AS_OBSERVED)
        rows = self.rows[order].to_numpy()
        return rows[np.arange(len(rows)), (rows >= 0).argmax(axis=1)]

    def regressors(self, rows: np.ndarray) -> Regressors:
        return Regressors({TREND: self.trends.take(rows)} | self.own, [TREND, *self.own])

    def constrained(
        self,
        rows: np.ndarray,
        values: np.ndarray,
        level: np.ndarray,
        area: np.ndarray | None = None,
    ) -> tuple[core.BestEstimate, xr.Dataset]:
        """Of `level` and then `values[member, point]`. Without an `area`, `level` is scored."""
        regressors, family = self.regressors(rows), np.unique(self.families, return_inverse=True)[1]
        best = core.best_estimate(
            core.Evidence(self.model, predictors=regressors.predictors, family=family),
            np.column_stack([level, values]),
            core.Observation(None, regressors.observed),
            area=np.append(1, np.zeros(values.shape[1])) if area is None else np.append(0, area),
            by_member=True,
        )
        means = pd.Series(level).groupby(self.model).mean().to_numpy()
        found = headline(
            best, regressors.outside(self.model, np.isfinite(level)), adds=bool(self.own)
        )
        found["target_value"] = "model", means
        found["estimate"] = (
            ("weighting", "statistic"),
            statistics(means[None], np.isfinite(means) * 1.0),
        )
        return best, xr.Dataset(found)


def _scenarios(
    inputs: Inputs,
    members: _Members,
    period: Years,
    baseline: Years,
    years: np.ndarray,
    notes: list,
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each one's name, runs, and [member, point]: the change of the period, then of each year."""
    series, held = inputs.projected.to_numpy().T, inputs.projected.columns.to_numpy(float)
    before, after = (np.asarray(core.period_mean(series, held, *x)) for x in (baseline, period))
    changes = np.column_stack([after, inputs.projected.reindex(columns=years)]) - before[:, None]
    for scenario, column in members.rows.items():
        rows, name = column.to_numpy(), str(scenario) or "warming"
        values = np.where(rows[:, None] >= 0, changes[rows], np.nan)
        known = np.isfinite(values[:, 0])
        lacking = f"lack years of {baseline[0]}–{baseline[1]} or {period[0]}–{period[1]}"
        if (count := len(set(members.model[known]))) < MIN_MODELS:
            why = f"{count} models have it, and {MIN_MODELS} are needed. Any others {lacking}"
            notes += [f"{name} is left out: {why}."] * (name != "historical")
            continue
        if lost := [" ".join(member).strip() for member in column.index[(rows >= 0) & ~known]]:
            notes.append(f"These runs of {name} {lacking}, and are left out: {some(lost, 12)}.")
        yield name, rows, values
