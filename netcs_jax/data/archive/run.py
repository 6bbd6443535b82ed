"""One run or observational record, which may be split over files, read in blocks of time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax.data.archive.files import stamp
from netcs_jax.data.archive.part import Part
from netcs_jax.data.archive.sources import IN_MEMORY
from netcs_jax.data.archive.values import (
    CellRange,
    cmip_name,
    is_temperature,
    is_zero,
    widest_swing,
)
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.mesh import Mesh
from netcs_jax.data.time.months import Years, not_covering, require_monthly, within
from netcs_jax.data.time.timeline import Timeline, is_daily
from netcs_jax.data.units import anomaly_units
from netcs_jax.errors import InputError, Problems, naming, require_within

BLOCK_VALUES = 2**21
MAX_BLOCK_VALUES = 2**25
MAX_LOADED_VALUES = 2**30
CMIP_VARIABLES = ("tos", "tas", "ts", "psl", "pr", "zg")
_PROBES = 6


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A member of an ensemble, or a reference. Nothing is read until asked for."""

    name: str
    model: str | None
    parts: tuple[Part, ...]
    """In order of time."""

    def __repr__(self) -> str:
        return f"<Run {self.label}>"

    @property
    def origin(self) -> str:
        return ", ".join(part.origin for part in self.parts)

    @property
    def label(self) -> str:
        """The name and the file, for messages."""
        origin = self.parts[0].origin + (" and others" if len(self.parts) > 1 else "")
        return origin if self.name in ("", origin) else f"{self.name} ({origin})"

    @property
    def grid(self) -> Grid | Mesh:
        return self.parts[0].grid

    @property
    def variable(self) -> str | None:
        """The field's CMIP name; None for an array in memory with a name of the user's own."""
        name = cmip_name(self.parts[0].data.name)
        return name if self.parts[0].origin != IN_MEMORY or name in CMIP_VARIABLES else None

    @property
    def units(self) -> str:
        return anomaly_units(self.parts[0].data)

    @property
    def months(self) -> np.ndarray:
        """12 × year + month − 1 of every date."""
        return np.concatenate([part.months for part in self.parts])

    @property
    def years(self) -> tuple[int, int]:
        """The first and last year with a date."""
        return int(self.months.min()) // 12, int(self.months.max()) // 12

    @property
    def daily(self) -> bool:
        return is_daily(self.time(None))

    @property
    def portable(self) -> bool:
        return all(part.portable for part in self.parts)

    def fingerprint(self) -> list[Any] | None:
        """All that its values depend on; None unless it is in files that are as when opened."""
        found = []
        for part in self.parts:
            if not (
                part.stored and part.stored.stamp and stamp(part.stored.path) == part.stored.stamp
            ):
                return None
            which = {name: str(value.values) for name, value in part.data.coords.items()}
            # HDF5 serves old attributes while the user still has a rewritten file open.
            packing = [
                str(part.data.encoding.get(x)) for x in ("scale_factor", "add_offset", "_FillValue")
            ]
            which |= {"units": self.units, "packing": str(packing)}
            found.append(
                [part.stored.stamp, part.data.name, which, part.months, part.offset, part.land]
            )
        return found

    def require_monthly(self, period: Years | None) -> None:
        require_monthly(self.months, period)

    def require_years(self, period: Years | None) -> None:
        """Refuse unless the run has dates in the first and last year of `period`."""
        months = self.months[within(self.months, period)]
        if period is not None and not {*period} <= {*(months // 12)}:
            raise not_covering(self.months, period)

    def require_complete(self, period: Years | None) -> None:
        """Refuse unless the run is daily or monthly, with few months missing and no date twice."""
        require_monthly(np.unique(self.months) if self.daily else self.months, period)
        Timeline.of(self.time(period))

    def time(self, period: Years | None) -> np.ndarray:
        return np.concatenate([part.time[_steps(part, period)] for part in self.parts])

    def blocks(
        self,
        period: Years | None,
        rows: slice = slice(None),
        cells: CellRange | None = None,
        used: np.ndarray | None = None,
    ) -> Iterator[np.ndarray]:
        """The values [time, cell] of these grid rows, or their `used` cells, earliest first."""
        n_cells = len(range(self.grid.shape[0])[rows]) * prod(self.grid.shape[1:])
        cells, land, swing = cells or CellRange(), None, widest_swing(self.parts[0].data)
        for part in self.parts:
            part.require_unchanged()
            try:
                for steps in _in_blocks(part, _steps(part, period), n_cells):
                    block = part.read(steps, rows, used)
                    if land is None and not np.isnan(block).all():
                        land = self._zero_land(block, rows, used)
                    if land is not None and land.any():
                        block = np.where(land, np.nan, block)
                    cells.include(block, swing)
                    yield block
                part.require_unchanged()
            finally:
                # An open file keeps its chunk cache, which would add up over an ensemble.
                part.close()

    def _zero_land(self, block: np.ndarray, rows: slice, used: np.ndarray | None) -> np.ndarray:
        """The cells whose temperature is exactly 0 °C or 0 K here, and at steps all over the run.

        They must be known before cells are averaged. In other fields, such as ice, zero is data.
        """
        steps = [(part, step) for part in self.parts for step in range(len(part.time))]
        land = is_zero(np.fmin.reduce(block)) & is_zero(np.fmax.reduce(block))
        land &= is_temperature(self.parts[0].data) and len(steps) >= _PROBES
        for part, step in steps[:: -max(1, len(steps) // _PROBES) | 1]:
            if land.any():
                probe = part.read(np.array([step]), rows, used)[0]
                land &= is_zero(probe) | np.isnan(probe)
                part.close()
        return land & (land.any() and np.isfinite(block[:, ~land]).any())

    def load(self, period: Years | None = None) -> xr.DataArray:
        """The field in memory, with NaN for missing; see `open_field`."""
        with naming(self.label):
            field = self.gather(self.blocks(period), self.grid, self.time(period))
            self.require_values(not np.isnan(field.values).all())
        return field

    def require_values(self, found_any: bool) -> None:
        if not found_any:
            zeros = ", or every cell is constant at zero" * (self.variable == "tos")
            raise InputError(f"all of its values are missing{zeros}")

    def gather(
        self,
        blocks: Iterable[np.ndarray],
        grid: Grid | Mesh,
        time: np.ndarray,
        at: np.ndarray | None = None,
    ) -> xr.DataArray:
        """The labelled field that these blocks make up, with no second copy.

        With `at`, their steps take these places in `time`, and the others are missing.
        """
        if not len(time):
            raise InputError("it has no data in the period")
        require_within(
            len(time) * grid.size, MAX_LOADED_VALUES, "values", 8, "choose a shorter period"
        )
        at = np.arange(len(time)) if at is None else at
        values = np.zeros((len(time), grid.size), np.float32)
        values[np.setdiff1d(np.arange(len(time)), at)] = np.nan
        for index, block in enumerate(blocks):
            if index == 0 and len(at) == len(time):
                values = np.zeros(values.shape, block.dtype)
            values = values.astype(np.promote_types(values.dtype, block.dtype), copy=False)
            values[at[: len(block)]], at = block, at[len(block) :]
        first, coords = self.parts[0].data, {"time": time, **grid.coords}
        values = values.reshape(-1, *grid.shape)
        field = xr.DataArray(values, coords, ("time", *grid.dims), first.name, dict(first.attrs))
        if self.parts[0].origin != IN_MEMORY:
            field.encoding["source"] = self.origin
        return field


def require_comparable(
    runs: Sequence[Run], covers: Callable[[Run], None], units: str | None = None
) -> str:
    """Check every run's dates and units before any long work. Gives the units."""
    units = next((run.units for run in runs if run.units), "") if units is None else units
    problems = Problems()
    for run in runs:
        with problems, naming(run.label):
            covers(run)
            if units and run.units not in ("", units):
                raise InputError(f"its units are {run.units}, but the reference's are {units}")
    problems.refuse()
    return units


def _steps(part: Part, period: Years | None) -> np.ndarray:
    (steps,) = np.nonzero(within(part.months, period))
    distinct = len(np.unique(part.months)) == len(part.months)
    return steps[np.argsort((part.months if distinct else part.time)[steps], kind="stable")]


def _in_blocks(part: Part, steps: np.ndarray, n_cells: int) -> list[np.ndarray]:
    """Cut where the file's chunks end, so that none of them is unpacked twice."""
    chunk = part.data.encoding.get("preferred_chunks", {}).get(part.time_dim, 1)
    chunk = max(part.data.chunksizes.get(part.time_dim, [chunk]))
    length = min(
        max(1, BLOCK_VALUES // n_cells // chunk) * chunk, max(1, MAX_BLOCK_VALUES // n_cells)
    )
    return np.split(steps, np.flatnonzero(np.diff(steps // length)) + 1) if len(steps) else []
