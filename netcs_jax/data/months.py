"""Monthly time axes on any calendar."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from netcs_jax.errors import InputError

Years = Sequence[int | np.integer]
"""A first and a last year, both included."""


def month_numbers(time: np.ndarray) -> np.ndarray:
    """12 × year + month − 1 of each date."""
    dates = xr.DataArray(time).dt
    return 12 * dates.year.values.astype(int) + dates.month.values - 1


def month_name(number: int | np.integer) -> str:
    return f"{number // 12:04d}-{number % 12 + 1:02d}"


def within(months: np.ndarray, period: Years | None) -> np.ndarray:
    """Which months lie in `period`; all of them for None."""
    if period is None:
        return np.ones(len(months), bool)
    if len(period) != 2 or period[0] > period[1]:
        raise InputError(f"a period is a first and a last year, not {period}")
    return (months >= 12 * period[0]) & (months < 12 * (period[1] + 1))


def require_monthly(months: np.ndarray, period: Years | None) -> None:
    """Refuse unless each month of `period`, or else of the whole record, is there exactly once."""
    first, last = months.min(), months.max()
    if len(months) > 3 * len(np.unique(months)):
        raise InputError("it holds daily or other sub-monthly data; take monthly means first")
    found, counts = np.unique(months[within(months, period)], return_counts=True)
    start, stop = (first, last + 1) if period is None else (12 * period[0], 12 * (period[1] + 1))
    if first > start or last < stop - 1:
        raise not_covering(months, (start // 12, stop // 12 - 1))
    if (repeated := found[counts > 1]).size:
        raise InputError(f"it has repeated months: {_some(repeated)}")
    if (missing := np.setdiff1d(np.arange(start, stop), found)).size:
        raise InputError(f"it has missing months: {_some(missing)}")


def not_covering(months: np.ndarray, period: Years) -> InputError:
    return InputError(
        f"it runs from {month_name(months.min())} to {month_name(months.max())} and does not cover "
        f"the period {period[0]}–{period[1]}"
    )


def _some(months: np.ndarray) -> str:
    more = f" and {len(months) - 4} more" if len(months) > 4 else ""
    return ", ".join(map(month_name, months[:4])) + more
