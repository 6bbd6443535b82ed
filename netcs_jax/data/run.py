"""One run or observational record, which may be split over files, read in blocks of time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import xarray as xr

from netcs_jax.data.grid import Grid
from netcs_jax.data.months import Years, month_name, not_covering, require_monthly, within
from netcs_jax.data.part import Part
from netcs_jax.data.sources import IN_MEMORY
from netcs_jax.data.timeline import Timeline, is_daily
from netcs_jax.data.values import CellRange, anomaly_units, cmip_name, widest_swing
from netcs_jax.errors import InputError, naming

BLOCK_VALUES = 2**21
MAX_BLOCK_VALUES = 2**25
MAX_LOADED_VALUES = 2**30
CMIP_VARIABLES = ("tos", "tas", "ts", "psl", "pr", "zg")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A member of an ensemble, or a reference. Nothing is read until asked for."""

    name: str
    model: str | None
    parts: tuple[Part, ...]
    """In order of time."""

    @classmethod
    def join(cls, name: str, model: str | None, parts: list[Part]) -> "Run":
        """The run whose time is split over `parts`."""
        ordered = sorted(parts, key=lambda part: part.months.min())
        for earlier, later in pairwise(ordered):
            both = f"{earlier.origin} and {later.origin}"
            if str(earlier.data.name).lower() != str(later.data.name).lower():
                raise InputError(f"{both} hold different variables; name the one to use")
            if not follows(earlier, later):
                raise InputError(f"{name} is given twice: {both} overlap in time")
            if earlier.grid != later.grid:
                raise InputError(f"{name}: {both} are on different grids")
            if earlier.data.attrs.get("units") != later.data.attrs.get("units"):
                raise InputError(f"{name}: {both} have different units")
        return cls(name, model, tuple(ordered))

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
    def grid(self) -> Grid:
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

    def require_monthly(self, period: Years | None) -> None:
        require_monthly(self.months, period)

    def require_years(self, period: Years | None) -> None:
        """Refuse unless the run has dates in the first and last year of `period`."""
        months = self.months[within(self.months, period)]
        if period is not None and not {*period} <= {*(months // 12)}:
            raise not_covering(self.months, period)

    def require_complete(self, period: Years | None) -> None:
        """Refuse unless the run is daily or monthly, with no month missing and no date repeated."""
        require_monthly(
            np.unique(self.months) if is_daily(self.time(None)) else self.months, period
        )
        Timeline.of(self.time(period))

    def time(self, period: Years | None) -> np.ndarray:
        return np.concatenate([part.time[_steps(part, period)] for part in self.parts])

    def blocks(
        self, period: Years | None, rows: slice = slice(None), cells: CellRange | None = None
    ) -> Iterator[np.ndarray]:
        """The values [time, cell] of these grid rows in blocks of time, earliest first."""
        n_cells = len(self.grid.lat[rows]) * len(self.grid.lon)
        cells = cells or CellRange()
        for part in self.parts:
            # A block shorter than the file's chunks would unpack each of them several times.
            chunk = part.data.encoding.get("preferred_chunks", {}).get(part.dims[0], 1)
            most = max(1, BLOCK_VALUES // n_cells, min(chunk, MAX_BLOCK_VALUES // n_cells))
            steps = _steps(part, period)
            try:
                for start in range(0, len(steps), most):
                    block = part.read(steps[start : start + most], rows).reshape(-1, n_cells)
                    cells.include(block, widest_swing(part.data))
                    yield block
            finally:
                # An open file keeps its chunk cache, which would add up over an ensemble.
                part.close()

    def require_no_empty_step(self, period: Years | None, rows: slice = slice(None)) -> None:
        """Name the cause when no cell is complete: no data at all, or a month without any."""
        empty = np.concatenate([np.isnan(block).all(axis=1) for block in self.blocks(period, rows)])
        if empty.all():
            raise InputError("all of its values are missing")
        if empty.any():
            months = np.concatenate([part.months[_steps(part, period)] for part in self.parts])
            raise InputError(
                f"it has missing months: {empty.sum()} hold no value, "
                f"the first being {month_name(months[empty][0])}"
            )

    def load(self, period: Years | None = None) -> xr.DataArray:
        """The field in memory as (time, lat, lon), each rising, with NaN for missing."""
        with naming(self.label):
            field = self.gather(self.blocks(period), self.grid, period)
            if np.isnan(field.values).all():
                raise InputError("all of its values are missing")
        return field

    def gather(
        self, blocks: Iterable[np.ndarray], grid: Grid, period: Years | None
    ) -> xr.DataArray:
        """The labelled field on `grid` that these blocks of time make up, with no second copy."""
        time = self.time(period)
        if not len(time):
            raise InputError(f"it has no data in the period {period}")
        if (size := len(time) * np.prod(grid.shape)) > MAX_LOADED_VALUES:
            raise InputError(
                f"its {size:,} values are past the limit of {MAX_LOADED_VALUES:,} for one field in "
                "memory; choose a shorter period"
            )
        values, filled = np.zeros((len(time), *grid.shape), np.float32), 0
        for block in blocks:
            values = values.astype(np.promote_types(values.dtype, block.dtype), copy=False)
            values[filled : filled + len(block)] = block.reshape(-1, *grid.shape)
            filled += len(block)
        first, coords = self.parts[0].data, {"time": time, **grid.coords}
        field = xr.DataArray(values, coords, ("time", "lat", "lon"), first.name, dict(first.attrs))
        if self.parts[0].origin != IN_MEMORY:
            field.encoding["source"] = self.origin
        return field


def follows(earlier: Part, later: Part) -> bool:
    """Whether `later` starts after `earlier` ends."""
    if earlier.months.max() != later.months.min():
        return bool(earlier.months.max() < later.months.min())
    return earlier.time.dtype == later.time.dtype and bool(earlier.time.max() < later.time.min())


def _steps(part: Part, period: Years | None) -> np.ndarray:
    (steps,) = np.nonzero(within(part.months, period))
    return steps[np.argsort(part.time[steps], kind="stable")]
