"""Dates from the numbers in a file, on every CF calendar."""

import re
from functools import lru_cache

import cftime
import numpy as np
import xarray as xr

from netcs_jax.errors import InputError

_SPELLINGS = {"360": "360_day", "365": "365_day", "366": "366_day", "no_leap": "noleap"}
_IN_MONTHS = re.compile(r"months? since (\d+)-(\d+)(?:-(\d+))?", re.IGNORECASE)


def with_dates(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset with its time axes and their bounds decoded."""
    decoded = {}
    for name, axis in dataset.variables.items():
        if " since " not in (units := str(axis.attrs.get("units"))) or axis.dtype.kind not in "iuf":
            continue
        for each in (name, axis.attrs.get("bounds")):
            if each in dataset.variables and (numbers := dataset.variables[each]).ndim <= 2:
                attrs = {**axis.attrs, **numbers.attrs}
                units, calendar = attrs["units"], str(attrs.get("calendar", "standard")).lower()
                kept = {k: v for k, v in numbers.attrs.items() if k not in ("units", "calendar")}
                try:
                    values = numbers.values
                    dates = _dates(values.tobytes(), values.dtype, units, calendar)
                except (ValueError, OverflowError) as error:
                    if name not in dataset.dims or each != name:
                        continue
                    raise InputError(
                        f"its {name} cannot be dated in {units!r} on the {calendar} calendar"
                    ) from error
                decoded[each] = xr.Variable(numbers.dims, dates.reshape(numbers.shape), kept)
    return dataset.assign(decoded)


@lru_cache(maxsize=256)
def _dates(numbers: bytes, dtype: np.dtype, units: str, calendar: str) -> np.ndarray:
    """An ensemble has few distinct axes, and decoding one takes longer than opening its file."""
    values, calendar = np.frombuffer(numbers, dtype), _SPELLINGS.get(calendar, calendar)
    if values.dtype.kind == "f":
        if not np.isfinite(values).all():
            raise ValueError("some dates are missing")
        values = values.astype(float)
    if (start := _IN_MONTHS.match(units)) and calendar != "360_day":
        # Months of unequal length are no unit, so dates are only as exact as those of 30 days.
        days = 30 * (12 * int(start[1]) + int(start[2]) - 1 + values) + int(start[3] or 1) - 1
        months, day = np.divmod(np.floor(days + 1e-4).astype(int), 30)
        first = (months - 12 * 1970).astype("M8[M]").astype("M8[s]")
        return first + day.clip(max=27).astype("m8[D]")
    axis = xr.Variable("time", values, {"units": units, "calendar": calendar})
    try:
        return xr.coders.CFDatetimeCoder(use_cftime=False).decode(axis).values
    except (ValueError, OverflowError):
        return xr.coders.CFDatetimeCoder(use_cftime=True).decode(axis).values


def mid_month(months: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The 15th of each month, counted as 12 × year + month − 1, as dates of the kind of `like`."""
    if like.dtype.kind == "M":
        return ((months - 12 * 1970).astype("M8[M]") + np.timedelta64(14, "D")).astype(like.dtype)
    dates = [like[0].replace(year=m // 12, month=m % 12 + 1, day=15) for m in months.tolist()]
    return np.array(dates, object)


def calendar_of(time: np.ndarray) -> str:
    return "standard" if time.dtype.kind == "M" else time[0].calendar


def on_calendar(time: np.ndarray, calendar: str) -> np.ndarray:
    """The same days as cftime dates of `calendar`."""
    days = xr.DataArray(time).dt
    try:
        dates = zip(days.year.values, days.month.values, days.day.values, strict=True)
        return np.array([cftime.datetime(*date, calendar=calendar) for date in dates])
    except ValueError as error:
        raise InputError(f"its parts are on different calendars: {error}") from None
