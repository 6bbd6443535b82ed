"""What an archive holds, and all that is wrong with it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from typing import cast

import numpy as np
import pandas as pd
from beartype import beartype
from tqdm.auto import tqdm

from netcs_jax.data.archive.ensemble import Ensemble, search
from netcs_jax.data.archive.opening import Findings, variables_in
from netcs_jax.data.archive.run import Run
from netcs_jax.data.archive.selection import Query, Selector
from netcs_jax.data.archive.sources import Source
from netcs_jax.data.archive.values import CellRange
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.time.calendars import calendar_of
from netcs_jax.data.time.months import Years, few_missing, gaps_note, month_name, span
from netcs_jax.data.time.timeline import Timeline
from netcs_jax.data.units import stated_units
from netcs_jax.errors import InputError, naming

_COLUMNS = "member model variable units experiment step first last calendar grid files".split()  # noqa: SIM905


@dataclass(frozen=True, repr=False, eq=False)
class Inventory:
    """The runs that were found, a row each in `table`. Any of the `problems` stops a workflow."""

    table: pd.DataFrame
    problems: list[str]
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        lines = []
        for variable, runs in self.table.groupby("variable"):
            alike = runs.groupby(_COLUMNS[1:-1], sort=False)["files"].agg(
                members="size", files="sum"
            )
            shown = alike.reset_index().drop(columns="variable").to_string(index=False)
            lines += [
                f"{variable}: {len(runs)} members of {runs['model'].nunique()} models",
                shown,
                "",
            ]
        count = len(self.problems)
        verdict = f"{count} {'problem' if count == 1 else 'problems'}:" if count else "No problems."
        return "\n".join([*lines, *self.notes, verdict, *(f"- {each}" for each in self.problems)])


@beartype
def inspect(
    source: Source | Ensemble,
    variable: str | None = None,
    *,
    period: Years | None = None,
    select: Selector | None = None,
    thorough: bool = False,
    progress: bool = False,
) -> Inventory:
    """List the runs in a source, and every problem with them, before any long work.

    Args:
        source: NetCDF files, Zarr stores, folders or quoted globs.
        variable, select: see `open_ensemble`. By default each variable is listed.
        period: the first and last year, which every run must then cover.
        thorough: read all values. Otherwise only the first and last year of each run are read.
    """
    findings, rows = Findings(), []
    named = [] if variable or _holds_open_runs(source) else variables_in(cast(Source, source))
    for name in named if len(named) > 1 else [variable]:
        with findings.problems:
            runs = search(source, Query(name, select, period=period), findings, progress).members
            rows += map(_row, runs)
            _check(runs, period, thorough, findings, progress)
    if not (rows or findings.problems.messages):
        findings.problems.add("The source holds no field over time")
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return Inventory(
        table, *(list(dict.fromkeys(x)) for x in (findings.problems.messages, findings.notes))
    )


def _holds_open_runs(source: object) -> bool:
    if isinstance(source, dict):
        source = list(source.values())
    if isinstance(source, list | tuple):
        return any(map(_holds_open_runs, source))
    return isinstance(source, Run | Ensemble)


def _row(run: Run) -> tuple:
    first, months, grid = run.parts[0], run.months, run.grid
    kind = (
        "" if isinstance(grid, Grid) else " curvilinear" if len(grid.shape) > 1 else " unstructured"
    )
    return (
        run.name,
        run.model,
        run.variable or str(first.data.name),
        stated_units(first.data),
        "+".join(dict.fromkeys(part.experiment for part in run.parts if part.experiment)),
        "day" if run.daily else "month",
        month_name(months.min()),
        month_name(months.max()),
        calendar_of(first.time),
        "×".join(map(str, grid.shape)) + kind,
        len(run.parts),
    )


def _check(
    runs: tuple[Run, ...], period: Years | None, thorough: bool, findings: Findings, progress: bool
) -> None:
    units = Counter(run.units for run in runs if run.units).most_common(1)
    seen, missing = {}, {}
    for run in tqdm(runs, desc="Checking", unit="run", disable=not progress):
        with findings.problems, naming(run.label):
            if run.units and run.units != units[0][0]:
                raise InputError(f"its units are {run.units}, but most runs' are {units[0][0]}")
        with findings.problems, naming(run.label):
            if run.daily:
                run.require_years(period)
                Timeline.of(run.time(period))
            else:
                run.require_monthly(period)
                missing[run.name] = len(np.setdiff1d(span(run.months, period), run.months))
        with findings.problems, naming(run.label):
            content, blank = _read(run, period, thorough)
            if thorough and not run.daily and run.name in missing:
                wanted = span(run.months, period)
                months = np.sort(run.months[np.isin(run.months, wanted)])
                missing[run.name] = len(few_missing(wanted, months[~blank]))
            if blank.size and seen.setdefault(content, run) is not run:
                raise InputError(f"it holds the same data as {seen[content].label}")
    findings.notes += filter(None, [gaps_note(missing)])


def _read(run: Run, period: Years | None, thorough: bool) -> tuple[bytes, np.ndarray]:
    """A digest of the values that were read, and which of those steps hold none."""
    cells, content = CellRange(), sha256()
    for years in [period] if thorough else _outer_years(run, period):
        for block in run.blocks(years, cells=cells):
            content.update(block[-1].tobytes())
    if cells.blank.size and cells.blank.all():
        raise InputError(
            "all of its values are missing" + " in its first and last year" * (not thorough)
        )
    if np.count_nonzero(~cells.blank) > 1 and not cells.valid.any():
        raise InputError("every cell is constant or has missing values")
    return content.digest(), cells.blank


def _outer_years(run: Run, period: Years | None) -> Iterator[Years]:
    years = np.intersect1d(run.months // 12, span(run.months, period) // 12).tolist()
    return ((year, year) for year in sorted({*years[:1], *years[-1:]}))
