"""From archives of fields to the yearly means that are compared and projected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from netcs_jax.data.archive.ensemble import Ensemble, find_ensemble, open_run
from netcs_jax.data.archive.facets import SCENARIO, Facets
from netcs_jax.data.archive.run import Run, require_comparable
from netcs_jax.data.archive.selection import Query, matches, wishes
from netcs_jax.data.archive.sources import entries, header
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.masks import MaskSource, read_fraction
from netcs_jax.data.grids.regridding import blocks_on, values_on
from netcs_jax.data.time.months import month_numbers
from netcs_jax.data.time.yearly import LABELS, Yearly, yearly_means
from netcs_jax.errors import InputError, naming
from netcs_jax.execution.cache import Arrays
from netcs_jax.execution.jobs import Job, Runner

_RESOLUTION = 2.5
_LEAST_COVER = 0.5


@dataclass(frozen=True, eq=False)
class Area:
    """A box of south, north, west and east; or a map of each cell's share; or everything."""

    box: Sequence[float] | None = None
    shares: tuple[Grid, np.ndarray] | None = None

    @staticmethod
    def of(area: Sequence[Any] | MaskSource | None) -> "Area":
        if area is None:
            return Area()
        if isinstance(area, str) or not isinstance(area, Sequence):
            return Area(shares=read_fraction(area))
        if len(area) != 4 or not -90 <= area[0] < area[1] <= 90:
            raise InputError(f"area must be a map, or south, north, west and east, not {area}")
        return Area(list(map(float, area)))

    @property
    def key(self) -> Any:
        return self.box, self.shares and (self.shares[0].axes, self.shares[1])

    def weights(self, grid: Grid) -> np.ndarray:
        if self.shares is not None:
            return grid.area * np.nan_to_num(values_on(self.shares[1], self.shares[0], grid))
        return grid.area * (1 if self.box is None else grid.in_box(*self.box))


def observed_fields(
    sources: Sequence[Any], variable: str | None, years: tuple
) -> tuple[list[Yearly], Area]:
    """Each reference's mean over the cells that all have in all of `years`, and those cells."""
    runs = [open_run(source, Query(likely=variable)) for source in sources]
    grid, means = runs[0].grid.no_finer_than(_RESOLUTION), []
    for run in runs:
        with naming(run.label):
            values = np.vstack(list(blocks_on(run, grid, None)))
        means.append(
            yearly_means(values.T, month_numbers(run.time(None))).dropna(axis=1, how="all")
        )
    whole = np.all([each.loc[:, years[0] : years[1]].notna().all(axis=1) for each in means], axis=0)
    if not whole.any():
        raise InputError(f"No cell is observed in every month from {years[0]} on")
    weights = grid.area[whole] / grid.area[whole].sum()
    found = [
        Yearly(pd.DataFrame([weights @ each.to_numpy()[whole]], columns=each.columns), run.units)
        for each, run in zip(means, runs, strict=True)
    ]
    return found, Area(shares=(grid, whole * 1.0))


def field_runs(
    source: Any, query: Query, areas: list[Area], runner: Runner
) -> tuple[list[Yearly], list[str]]:
    """The runs' means over each of the areas, and notes. A history is read once."""
    ensembles = [find_ensemble(source, each, runner.progress) for each in _queries(source, query)]
    runs = [run for ensemble in ensembles for run in ensemble]
    units = require_comparable(runs, lambda _: None)
    pieces = {_key(run, part): replace(run, parts=(part,)) for run in runs for part in run.parts}
    recipe = "area means", [area.key for area in areas]
    jobs = [Job(run, run.label, partial(_means, run, areas), recipe) for run in pieces.values()]
    found, rows = dict(zip(pieces, runner.outcomes(jobs, "Runs"), strict=True)), {}
    for run in runs:
        parts = [found[_key(run, part)] for part in run.parts]
        means, months = (np.hstack([part[name] for part in parts]) for name in ("means", "months"))
        label = run.name.removeprefix(f"{run.model}_")
        rows[str(run.model), label, run.parts[-1].experiment or ""] = yearly_means(means, months)
    table = pd.concat(rows, names=[*LABELS, "area"])
    notes = [x for each in ensembles for x in each.notes if "of another experiment" not in x]
    return [Yearly(table.xs(at, level="area"), units) for at in range(len(areas))], list(
        dict.fromkeys(notes)
    )


def _key(run: Run, part: Any) -> tuple:
    return run.name, part.origin, part.experiment, part.months.min(), part.months.max()


def _queries(source: Any, query: Query) -> list[Query]:
    """One for each scenario, since an ensemble has one future."""
    if isinstance(source, Ensemble):
        return [query]

    def experiment(entry: Any) -> str:
        facets = Facets.named(entry if isinstance(entry, Path) else None)
        return facets.experiment or facets.refined(header(entry)).experiment or ""

    wanted, held = wishes(query.select), set(map(experiment, entries(source)))
    futures = [
        x for x in sorted(held) if SCENARIO.match(x) and matches(x, wanted.get("experiment", ["*"]))
    ]
    past = [x for x in held if x in ("historical", "esm-hist")]
    return [replace(query, select=wanted | {"experiment": [*past, x]}) for x in futures] or [query]


def _means(run: Run, areas: list[Area]) -> Arrays:
    """[area, step]. Cells that the run never has are left out; a gap in another is a gap."""
    grid = run.grid.no_finer_than(_RESOLUTION)
    weights, found = np.array([area.weights(grid) for area in areas]), []
    present = None
    for block in blocks_on(run, grid, None):
        if present is None and np.isfinite(block).any():
            present = np.isfinite(block).any(axis=0)
            if not np.all(weights @ present > _LEAST_COVER * weights.sum(axis=1)):
                raise InputError(
                    "it has no cell in the area, or lacks most; give a map as the area"
                )
            weights = weights * present / (weights @ present)[:, None]
        missing = np.isnan(block)
        gaps = missing.all(axis=1) | ((weights > 0).astype(block.dtype) @ missing.T > 0)
        found.append(np.where(gaps, np.nan, weights @ np.where(missing, 0, block).T))
    run.require_values(present is not None)
    return {"means": np.hstack(found), "months": month_numbers(run.time(None))}
