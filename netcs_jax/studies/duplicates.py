"""Runs that hold the same data, whatever their files are called."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from netcs_jax.errors import InputError

# Allows for the rounding of fields that were stored in float32, in kelvin.
_SAME_SIGNAL = 1e-4


def require_distinct(
    names: Sequence[str], signals: Sequence[np.ndarray], n_references: int
) -> None:
    """Refuse two runs with equal signals [time, series]. The references come first."""
    tolerance = _SAME_SIGNAL * np.nanstd(signals[0], axis=0)
    glimpses = np.array([signal[:: max(1, len(signal) // 8), 0] for signal in signals])
    for first, second in sorted(KDTree(np.nan_to_num(glimpses)).query_pairs(10 * tolerance[0])):
        if np.any(np.nanstd(signals[first] - signals[second], axis=0) >= tolerance):
            continue
        if second < n_references:
            fault = "The same reference is given twice"
        elif first < n_references:
            fault = "The reference is among the members"
        else:
            fault = "The same member is given twice"
        raise InputError(f"{fault}: {names[first]} and {names[second]} hold the same data")
