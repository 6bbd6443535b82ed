"""Runs that hold the same data, whatever their files are called."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from netcs_jax.errors import InputError

# Allows for the rounding of fields that were stored in float32, in kelvin.
_SAME_SIGNAL = 1e-4
# Another missing month moves the calendar means and the trend. Unrelated runs differ by 1.4.
_SAME_BUT_FOR_GAPS = 0.15


def require_distinct(
    names: Sequence[str], signals: Sequence[np.ndarray], n_references: int
) -> None:
    """Refuse two runs with equal signals [time, series]. The references come first."""
    for first, second in _equal_pairs(signals):
        if second < n_references:
            fault = "The same reference is given twice"
        elif first < n_references:
            fault = "The reference is among the members"
        else:
            fault = "The same member is given twice"
        raise InputError(f"{fault}: {names[first]} and {names[second]} hold the same data")


def require_apart(distances: Sequence[xr.DataArray]) -> None:
    """Refuse a member that all of these distances [member, reference] put on a reference."""
    same = np.all([each < _SAME_SIGNAL * each.median() for each in distances], axis=0)
    for member, reference in np.argwhere(same)[:1]:
        pair = distances[0][member, reference]
        raise InputError(
            f"The reference is among the members: {pair['reference'].item()} and "
            f"{pair['member'].item()} hold the same data"
        )


def _equal_pairs(signals: Sequence[np.ndarray]) -> Iterator[tuple[int, int]]:
    spread = np.nanstd(signals[0], axis=0)
    glimpses = np.array([signal[:: max(1, len(signal) // 16), 0] for signal in signals])
    pairs = KDTree(np.nan_to_num(glimpses)).query_pairs(10 * _SAME_SIGNAL * spread[0])
    reach = 4 * _SAME_BUT_FOR_GAPS * spread[0]
    for one in (at for at, signal in enumerate(signals) if np.isnan(signal[:, 0]).any()):
        near = np.flatnonzero(~(np.abs(glimpses - glimpses[one]) > reach).any(axis=1)).tolist()
        pairs |= {(min(one, other), max(one, other)) for other in near if other != one}
    for first, second in sorted(pairs):
        a, b = signals[first], signals[second]
        share = _SAME_SIGNAL if np.array_equal(np.isnan(a), np.isnan(b)) else _SAME_BUT_FOR_GAPS
        if np.all(np.nanstd(a - b, axis=0) < share * spread):
            yield first, second
