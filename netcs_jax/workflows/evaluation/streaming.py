"""Standardised anomalies of a long field, in two passes that never hold all of it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from netcs_jax import core
from netcs_jax.core.series.cycle import Cycle, CycleSums, cycle_sums, fit_cycle, remove_cycle
from netcs_jax.data.archive.run import Run
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.regridding import blocks_on
from netcs_jax.data.time.timeline import Timeline
from netcs_jax.errors import InputError

CHUNK_VALUES = 2**22
_FEW_STEPS = 0.01
# Steps count for all cells or none, so the sums over time alone are shared.
_BY_CELL = CycleSums(None, None, None, 1, 1, 1)  # pyright: ignore[reportArgumentType]


@dataclass(frozen=True, eq=False)
class Record:
    """The years of a run that give one network: all of a period, or one segment of it."""

    name: str
    run: Run
    years: tuple[int, int]

    @property
    def label(self) -> str:
        return self.run.label.replace(self.run.name, self.name, 1)

    @cached_property
    def timeline(self) -> Timeline:
        time = self.run.time(self.years)
        if not len(time):
            raise InputError(f"it has no data in {self.years[0]}–{self.years[1]}")
        return Timeline.of(time)

    def n_blocks(self, block: int) -> int:
        """The same on every calendar, so that all records share compiled code."""
        return -(
            -(self.years[1] - self.years[0] + 1) * (366 if self.timeline.daily else 12) // block
        )

    def block_months(self, block: int) -> np.ndarray:
        """The month, from 0, of the middle of each block; −1 where a date of it is absent."""
        months = np.full(self.n_blocks(block) * block, -1)
        months[self.timeline.step] = self.timeline.month
        months = months.reshape(-1, block)
        return np.where((months >= 0).all(axis=1), months[:, block // 2], -1)


def anomaly_blocks(record: Record, grid: Grid, block: int) -> Iterator[np.ndarray]:
    """Chunks [block, cell] of block means of detrended, standardised anomalies times √cos(lat).

    Together they are `record.n_blocks(block)` long or more. Where a few steps lack some cells,
    they become gaps. Any other cell with missing values, or that does not vary, is NaN throughout.
    """
    timeline, needed = record.timeline, np.zeros(len(grid.area), bool)
    level, sums, missing = _first_pass(record, grid, block, needed)
    few = _FEW_STEPS * float(sums.n.sum())
    if (seldom := (missing > 0) & (missing <= few)).any():
        with suppress(InputError):
            second = _first_pass(record, grid, block, seldom)
            if sums.n.sum() - second[1].n.sum() <= few:
                (level, sums, _), needed = second, seldom
    cycle = _fit(sums, timeline.smoothing(len(timeline.step)))
    if not cycle.scale.any():
        raise InputError("every cell is constant or has missing values")
    weight = np.sqrt(np.maximum(grid.area, 0))
    for values, time, phase in _chunks(record, grid, block, needed):
        yield np.asarray(_anomalies(cycle, values, level, time, phase, weight, block))


def _first_pass(
    record: Record, grid: Grid, block: int, needed: np.ndarray
) -> tuple[Any, CycleSums, np.ndarray]:
    """A level near each cell's values, the sums about it, and how many steps each cell misses."""
    level, sums, missing = None, None, np.zeros(len(grid.area), int)
    for values, time, phase in _chunks(record, grid, block, needed):
        absent = np.isnan(values)
        gaps = absent.all(axis=1)
        missing += np.count_nonzero(absent, axis=0) - gaps.sum()
        if level is None and not gaps.all():
            level = values[gaps.argmin()].copy()
        if level is not None:
            # Waiting for the last chunk keeps unread ones from piling up.
            sums = jax.block_until_ready(sums)
            sums = _add_sums(sums, values, level, time, phase, record.timeline.n_phases)
    if sums is None:
        raise InputError("all of its values are missing")
    return level, sums, missing


def _chunks(
    record: Record, grid: Grid, block: int, needed: np.ndarray
) -> Iterator[tuple[np.ndarray, ...]]:
    """Values, time and phase in equal chunks of the even time axis.

    Its gaps are NaN, and so are the steps that lack one of the `needed` cells.
    """
    timeline, n_cells, n_blocks = record.timeline, len(grid.area), record.n_blocks(block)
    n_chunks = -(-n_blocks * block * n_cells // CHUNK_VALUES)
    length = -(-n_blocks // n_chunks) * block
    phases = np.zeros(n_chunks * length, int)
    phases[timeline.step] = timeline.phase
    source, taken = blocks_on(record.run, grid, record.years), 0
    pending = next(source)
    for start in range(0, len(phases), length):
        values = np.full((length, n_cells), np.nan, pending.dtype)
        stop = np.searchsorted(timeline.step, start + length)
        while taken < stop:
            pending = pending if len(pending) else next(source)
            rows, pending = np.split(pending, [stop - taken])
            values = values.astype(np.promote_types(values.dtype, rows.dtype), copy=False)
            values[timeline.step[taken : taken + len(rows)] - start] = rows
            taken += len(rows)
        values[np.isnan(values[:, needed]).any(axis=1)] = np.nan
        yield (
            values,
            np.arange(start, start + length) - timeline.step[-1] / 2,
            phases[start : start + length],
        )
    # Lets the source close its file.
    next(source, None)


# Whole rows are added in place: `vmap` over cells would transpose every chunk, and twice the sums.
@partial(jax.jit, static_argnames="n_phases", donate_argnames="sums")
def _add_sums(
    sums: CycleSums | None, values: Any, level: Any, time: Any, phase: Any, n_phases: int
) -> CycleSums:
    counted = jnp.isfinite(values).any(axis=1, keepdims=True)
    return cycle_sums(_about(values, level), counted, time[:, None], phase, n_phases, sums)


def _about(values: Any, level: Any) -> jax.Array:
    return values.astype(float) - level.astype(float)[None, :]


@partial(jax.jit, static_argnames="smoothing")
def _fit(sums: CycleSums, smoothing: int) -> Cycle:
    def of_cell(sums: CycleSums) -> Cycle:
        cycle = fit_cycle(sums, sums, True, smoothing)
        complete = jnp.all((cycle.scale > 0) | (sums.n == 0))
        return cycle._replace(scale=jnp.where(complete, cycle.scale, 0))

    sums = sums._replace(n=sums.n[:, 0], t=sums.t[:, 0], tt=sums.tt[:, 0])
    cycle = jax.vmap(of_cell, in_axes=(_BY_CELL,), out_axes=-1)(sums)
    return cycle._replace(slope=cycle.slope[None, :])


@partial(jax.jit, static_argnames="block")
def _anomalies(
    cycle: Cycle, values: Any, level: Any, time: Any, phase: Any, weight: Any, block: int
) -> jax.Array:
    anomalies = remove_cycle(
        cycle, _about(values, level), jnp.isfinite(values), time[:, None], phase
    )
    return core.block_means(anomalies, block) * weight[None, :]
