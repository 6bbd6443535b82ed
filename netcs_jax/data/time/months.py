"""Monthly time axes on any calendar."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from netcs_jax.errors import InputError, some

Years = Sequence[int | np.integer]
"""A first and a last year, both included."""

MOST_MISSING = 0.05


def month_numbers(time: np.ndarray) -> np.ndarray:
    """12 × year + month − 1 of each date."""
    if time.dtype.kind == "M":
        return time.astype("M8[M]").astype(int) + 12 * 1970
    return np.array([12 * date.year + date.month - 1 for date in time], int)


def month_name(number: int | np.integer) -> str:
    return f"{number // 12:04d}-{number % 12 + 1:02d}"


def within(months: np.ndarray, period: Years | None) -> np.ndarray:
    """Which months lie in `period`; all of them for None."""
    if period is None:
        return np.ones(len(months), bool)
    if len(period) != 2 or np.array(period).dtype.kind not in "iu" or period[0] > period[1]:
        raise InputError(f"a period is a first and a last year, not {period}")
    return (months >= 12 * period[0]) & (months < 12 * (period[1] + 1))


def span(months: np.ndarray, period: Years | None) -> np.ndarray:
    """Every month of `period`, or else from the first of `months` to the last."""
    if period is None:
        return np.arange(months.min(), months.max() + 1)
    return np.arange(12 * period[0], 12 * (period[1] + 1))


def require_monthly(months: np.ndarray, period: Years | None) -> None:
    """Refuse unless nearly all months of `period`, or else of the record, are there, each once."""
    if len(months) > 3 * len(np.unique(months)):
        raise InputError("it holds daily or other sub-monthly data; take monthly means first")
    found, counts = np.unique(months[within(months, period)], return_counts=True)
    wanted = span(months, period)
    # Some models' years run from December to November.
    if months.min() > wanted[0] + 1 or months.max() < wanted[-1] - 1:
        raise not_covering(months, wanted[[0, -1]] // 12)
    if (repeated := found[counts > 1]).size:
        raise InputError(f"it has repeated months: {some(map(month_name, repeated))}")
    few_missing(wanted, found)


def few_missing(wanted: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The `wanted` months that are not `present`; refused if they are more than a few."""
    missing, n_months = np.setdiff1d(wanted, present), len(wanted)
    if len(missing) == n_months:
        raise InputError("all of its values are missing")
    if len(missing) > MOST_MISSING * n_months:
        raise InputError(
            f"it has missing months: {some(map(month_name, missing))}. That is over "
            f"{MOST_MISSING:.0%} of the period"
        )
    return missing


def gaps_note(missing: Mapping[str, Any]) -> str:
    """Which runs lack how many months; empty if none does."""
    listed = [f"{name} ({count})" for name, count in missing.items() if count]
    return f"Missing months are left out of {some(listed, 12)}." if listed else ""


def not_covering(months: np.ndarray, period: Years | np.ndarray) -> InputError:
    return InputError(
        f"it runs from {month_name(months.min())} to {month_name(months.max())} and does not cover "
        f"the period {period[0]}–{period[1]}"
    )
