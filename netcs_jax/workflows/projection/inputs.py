"""The runs and the observations of a projection, as yearly series that can be compared."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from netcs_jax import core
from netcs_jax.core.constraints.warming import trend_starts
from netcs_jax.data.archive.ensemble import Ensemble
from netcs_jax.data.archive.selection import Query
from netcs_jax.data.tables.gmst import read_gmst
from netcs_jax.data.tables.predictors import Signed
from netcs_jax.data.time.months import Years
from netcs_jax.data.time.yearly import Yearly, holds_fields, joined, read_observed, read_runs
from netcs_jax.errors import InputError, some
from netcs_jax.execution.jobs import Runner
from netcs_jax.workflows.projection.fields import Area, field_runs, observed_fields

_LONGEST_GAP, _LINE_YEARS = 2, 20
# A step between years is impossible if it passes both this in K and so many usual steps.
_WIDEST_JUMP, _USUAL_STEPS = 1.0, 10
LAST_YEAR = 2100


@dataclass(frozen=True, eq=False)
class Inputs:
    compared: pd.DataFrame
    """The runs' series of what is observed: a row for each model, member and scenario."""
    projected: pd.DataFrame
    records: list[Yearly]
    until: int
    units: str
    notes: list[str]

    @staticmethod
    def of(
        runs: Any,
        observations: Any,
        area: Any,
        until: Any,
        period: Years,
        query: Query,
        runner: Runner,
    ) -> "Inputs":
        listed = list(observations) if isinstance(observations, list | tuple) else [observations]
        if len(kinds := set(map(holds_fields, listed))) != 1:
            raise InputError("The observations must be one or more series, or else all fields")
        of_fields = isinstance(runs, Ensemble) or holds_fields(runs)
        if not of_fields and (area is not None or query.select):
            raise InputError("area and select are for fields, and these runs are series")
        seen, notes = Area(), []
        if kinds.pop():
            window = trend_starts(until or 2014)[0], until
            records, seen = observed_fields(listed, query.variable, window)
        else:
            records = [read_observed(source, query.variable) for source in listed]
        if of_fields:
            found, notes = field_runs(runs, query, [seen, Area.of(area)], runner)
            whole = "the cells that are observed" if seen.shares else "their whole fields"
            notes.append(f"The observations are compared with the runs' means over {whole}.")
        else:
            found = [read_runs(runs, query.variable)]
        if len(units := {each.units for each in (*found, *records)} - {""}) > 1:
            raise InputError(f"The runs and the observations differ in their units: {some(units)}")
        tables, temperature = [joined(each.values) for each in found], units <= {"K"}
        records = [_checked(record, temperature) for record in records]
        until = _last_year(tables[0], records, until, notes)
        if until >= period[0]:
            notes.append(f"The observations to {until} reach into the period that is projected.")
        tables = [_filled(table, int(period[1]), temperature) for table in tables]
        compared = tables[0]
        projected = tables[-1].reindex(compared.index, columns=compared.columns)
        return Inputs(compared, projected, records, until, "".join(units), notes)

    def trends(self, error: float) -> Signed:
        """Of each run and of the observations, over the years that all records have."""
        starts, years = trend_starts(self.until), self.compared.columns.to_numpy(float)
        window = np.arange(starts[0], self.until + 1)
        records = [each.values.reindex(columns=self.compared.columns) for each in self.records]
        seen = np.all([each.notna().all() for each in records], axis=0)
        if len(lacking := np.setdiff1d(window, years[seen])) > len(window) / 10:
            raise InputError(
                f"The trends are of {window[0]}–{self.until}, but the runs or observations lack "
                f"{some(lacking)}"
            )
        if len(lacking):
            self.notes.append(f"The trends leave out {some(lacking)}, which are not observed.")
        # The trends are linear, so those of single years carry each year's error.
        rows = [self.compared, *records, np.eye(len(years))]
        found = core.recent_trends(
            np.vstack(rows).T, np.where(seen, years, np.nan), until=self.until
        )
        values, *observed, weights = np.split(
            np.asarray(found).T, np.cumsum([len(x) for x in rows[:-1]])
        )
        names, each = [f"trend from {start}" for start in starts], []
        for record, trends in zip(self.records, observed, strict=True):
            own = pd.Series(record.error, self.compared.columns)
            variance = own.fillna(own.mean()).to_numpy() ** 2 + error**2
            one = Signed.of(names, values, trends)
            each.append(one._replace(error=one.error + weights.T * variance @ weights))
        pooled = Signed.of(names, values, np.array([one.observed for one in each]))
        return pooled._replace(error=pooled.error + np.mean([one.error for one in each], axis=0))


def _checked(record: Yearly, temperature: bool) -> Yearly:
    values = record.values.dropna(how="all").dropna(axis=1, how="all").sort_index(axis=1)
    if values.empty:
        raise InputError("The observations hold no whole year")
    # It refuses fill values and hundredths of a degree.
    for extreme in (values.min(), values.max()) if temperature else ():
        read_gmst(extreme)
    return record._replace(values=values)


def _last_year(runs: pd.DataFrame, records: list[Yearly], until: Any, notes: list[str]) -> int:
    """That of the observations, unless most runs, or most scenario runs, end before it."""
    reach = runs.iloc[:, ::-1].notna().idxmax(axis=1)
    futures = reach[reach.index.get_level_values("scenario") != "historical"]
    reach = int((futures if len(futures) else reach).groupby(level=0).max().median())
    observed = int(min(each.values.columns[-1] for each in records))
    if until is not None and until > (last := min(reach, observed)):
        raise InputError(f"until is {until}, but runs and observations share no year past {last}")
    if until is None and reach < observed:
        notes.append(f"The observations after {reach} are not used, since the runs end there.")
    return int(min(reach, observed) if until is None else until)


def _filled(table: pd.DataFrame, end: int, temperature: bool) -> pd.DataFrame:
    """With gaps of up to two years bridged, and a run that falls so short of an end carried on."""
    first, last = table.columns.to_numpy(int)[[0, -1]]
    years = np.arange(first, max(end, LAST_YEAR, last) + 1)
    values = table.reindex(columns=years).to_numpy(float, copy=True)
    for row in np.flatnonzero(np.isnan(values).any(axis=1) & np.isfinite(values).any(axis=1)):
        (at,) = np.nonzero(np.isfinite(one := values[row]))
        for gap in np.flatnonzero((np.diff(at) > 1) & (np.diff(at) <= _LONGEST_GAP + 1)):
            one[at[gap] : at[gap + 1]] = np.interp(range(at[gap], at[gap + 1]), at, one[at])
        for short in (int(x - years[at[-1]]) for x in (end, LAST_YEAR)):
            if 0 < short <= _LONGEST_GAP and len(at) >= _LINE_YEARS:
                later = at[-1] + 1 + np.arange(short)
                one[later] = np.polyval(
                    np.polyfit(at[-_LINE_YEARS:], one[at[-_LINE_YEARS:]], 1), later
                )
    steps = pd.DataFrame(np.abs(np.diff(values)))
    limit = np.fmax(_WIDEST_JUMP, _USUAL_STEPS * steps.median(axis=1).to_numpy())[:, None]
    for row, year in np.argwhere(steps.to_numpy() > limit)[: int(temperature)]:
        raise InputError(
            f"{' '.join(table.index[row]).strip()} jumps from {values[row, year]:g} to "
            f"{values[row, year + 1]:g} in {years[year + 1]}. Is one a fill value, or from "
            "another baseline?"
        )
    return pd.DataFrame(values, table.index, pd.Index(years))
