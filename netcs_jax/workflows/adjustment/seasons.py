"""Which steps of two records make up whole seasons."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from netcs_jax.data.archive.sampled import LEAST_SHARE, Sampled
from netcs_jax.data.time.months import Years, month_name, within
from netcs_jax.data.time.timeline import MONTH_INITIALS, season_months
from netcs_jax.errors import InputError


class Season(NamedTuple):
    name: str
    months: list[int]
    """From 0, in the season's order."""

    @classmethod
    def of(cls, name: str | None, temperature: Sampled) -> "Season":
        """The named season, or else the one run of months that the record holds."""
        if name is not None:
            return cls(*next(iter(season_months(name).items())))
        held = set((temperature.months % 12).tolist())
        if len(held) == 12:
            return cls("all", list(range(12)))
        if len(starts := [month for month in held if (month - 1) % 12 not in held]) > 1:
            raise InputError(f"{temperature.label}: it holds several seasons; name one")
        months = [(starts[0] + offset) % 12 for offset in range(len(held))]
        return cls("".join(MONTH_INITIALS[month] for month in months), months)

    def year(self, months: np.ndarray) -> np.ndarray:
        """The year in which the season ends that a month is in, or comes before."""
        return months // 12 + (months % 12 > self.months[-1])


def whole_seasons(
    temperature: Sampled, circulation: Sampled, season: Season, period: Years | None
) -> tuple[np.ndarray, list[int]]:
    """The temperature's steps that both hold in complete seasons, and the years left out."""
    both = f"{temperature.label} and {circulation.label}"
    calendars = {xr.DataArray(each.time).dt.calendar for each in (temperature, circulation)}
    if temperature.timeline.daily and "360_day" in calendars and len(calendars) > 1:
        raise InputError(f"{both} have calendars whose days cannot be matched: {calendars}")
    months = temperature.months
    wanted = np.isin(temperature.dates, circulation.dates)
    if not wanted.any():
        spans = (
            f"{month_name(x.months[0])} to {month_name(x.months[-1])}"
            for x in (temperature, circulation)
        )
        raise InputError(f"The times of {both} do not overlap: {', and '.join(spans)}")
    years = season.year(months)
    # A period's first winter may be cut short, but data that starts later does not cover it.
    first, last = months[wanted][[0, -1]] // 12
    wanted &= within(12 * years, period) & np.isin(months % 12, season.months)
    if period is not None and not first <= period[0] <= period[1] <= last:
        raise InputError(
            f"{both} share the years {first}–{last}, which do not cover the period "
            f"{period[0]}–{period[1]}"
        )
    found, index, counts = np.unique(months[wanted], return_index=True, return_counts=True)
    steps = np.bincount(at := np.unique(season.year(found), return_inverse=True)[1], counts)
    full = np.bincount(at, temperature.month_lengths[wanted][index])
    complete = (np.bincount(at) == len(season.months)) & (steps >= LEAST_SHARE * full)
    labels = np.unique(years[wanted])
    if not complete.any():
        raise InputError(f"{both} share no complete season {season.name}")
    return wanted & np.isin(years, labels[complete]), labels[~complete].tolist()
