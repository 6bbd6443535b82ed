"""Daily or monthly time axes with gaps, on any calendar, and the seasons on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from netcs_jax.data.time.months import month_numbers
from netcs_jax.errors import InputError

MONTH_INITIALS = "JFMAMJJASOND"
_SHORT_RECORD_YEARS, _SMOOTHING_DAYS = 30, 31


@dataclass(frozen=True, eq=False)
class Timeline:
    """Where each of some rising dates lies on an even axis, and in the year."""

    daily: bool
    step: np.ndarray
    """Days or months since the first date."""
    phase: np.ndarray
    """The calendar day or month, from 0. A leap day shares that of 28 February."""
    n_phases: int
    month: np.ndarray
    """From 0."""

    @classmethod
    def of(cls, time: np.ndarray) -> "Timeline":
        months, dates = month_numbers(time), xr.DataArray(time).dt
        if is_daily(time):
            step, phase, n_phases = _day_numbers(time), dates.dayofyear.values - 1, 360
            if dates.calendar != "360_day":
                leap = dates.days_in_year.values == 366
                phase, n_phases = phase - (leap & (phase >= 59)), 365
        else:
            step, phase, n_phases = months, months % 12, 12
        gaps = np.diff(step)
        if not gaps.size:
            raise InputError("too few samples: it has one time step")
        if np.median(gaps) != 1:
            raise InputError("its time step is neither one day nor one month")
        for date in time[1:][gaps == 0][:1]:
            raise InputError(f"it has repeated dates, the first being {str(date)[:10]}")
        return cls(n_phases > 12, step - step[0], phase.astype(int), n_phases, months % 12)

    def smoothing(self, samples: int) -> int:
        """How many calendar days share their statistics: one day's are noisy in a short record."""
        short = samples < _SHORT_RECORD_YEARS * len(np.unique(self.phase))
        return _SMOOTHING_DAYS if self.daily and short else 1


def is_daily(time: np.ndarray) -> bool:
    """Whether there are several dates a month."""
    return len(time) > 3 * len(np.unique(month_numbers(time)))


def _day_numbers(time: np.ndarray) -> np.ndarray:
    if time.dtype.kind == "M":
        return time.astype("datetime64[D]").astype(int)
    return np.array([date.toordinal() for date in time])


def season_months(seasons: str | Sequence[str]) -> dict[str, list[int]]:
    """The months, from 0, of each season named by its initials, such as DJF, or "all"."""
    found = {}
    for season in [seasons] if isinstance(seasons, str) else seasons:
        name = season.strip().upper()
        if name in ("ALL", "ANNUAL"):
            found["all"] = list(range(12))
            continue
        starts = [at for at in range(12) if (2 * MONTH_INITIALS).startswith(name, at)]
        if len(starts) != 1 or len(name) > 12:
            raise InputError(
                f"A season is 'all' or the initials of consecutive months, not {season!r}"
            )
        found[name] = [(starts[0] + offset) % 12 for offset in range(len(name))]
    if not found:
        raise InputError("No season is given")
    return found
