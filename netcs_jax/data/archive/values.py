"""Values that cannot be data."""

import re
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax.data.units import ZERO_CELSIUS, anomaly_units, factor
from netcs_jax.errors import InputError

_TEMPERATURE_NAMES = {"sst", "tos", "ts", "tas"}
LAND_SHARES = {"sftlf": True, "lsm": True, "landfrac": True, "sftof": False}
"""The names of maps of land and sea, and whether they give the land's share."""
# The values tell the scale, so that a wrong label cannot hide real ones. Anomalies are as °C.
_CELSIUS, _KELVIN = (-95.0, 90.0), (150.0, 400.0)
_ANY_RANGE = (-1e19, 1e19)
_MOST_FILL_VALUES, _LEAST_FLAGS = 4, 8
_RANGE_ATTRIBUTES = "valid_range", "valid_min", "valid_max"
_WIDEST_KELVIN, _WIDEST_PASCALS = 150.0, 30_000.0
# Nines above these are data. A pressure can be 999 hPa, and a height anomaly −99 m.
_HIGHEST_NINES = {"tos": -9.99, "pr": -9.99}
_CMIP_NAMES = {"sst": "tos", "slp": "psl", "msl": "psl"} | dict.fromkeys(
    ("pre", "precip", "precipitation", "tp"), "pr"
)


def cmip_name(name: object) -> str:
    """What CMIP calls a variable that observations name differently."""
    return _CMIP_NAMES.get(str(name).lower(), str(name).lower())


def widest_swing(field: xr.DataArray) -> float:
    """More than any one cell of this field can vary by."""
    pascals = factor(anomaly_units(field) or "Pa" * (cmip_name(field.name) == "psl"), "Pa")
    return (
        _WIDEST_KELVIN
        if is_temperature(field)
        else _WIDEST_PASCALS / pascals
        if pascals
        else np.inf
    )


def is_temperature(field: xr.DataArray) -> bool:
    units = anomaly_units(field)
    return units == "K" or (not units and str(field.name).lower() in _TEMPERATURE_NAMES)


def is_zero(temperature: np.ndarray) -> np.ndarray:
    """Exactly 0 °C or 0 K, on either scale."""
    return (temperature == 0) | (np.abs(np.abs(temperature) - ZERO_CELSIUS) < 2e-5)


class CellRange:
    """The least and greatest value of each cell so far; NaN once it has been missing.

    A step with no value at all is a gap in time, and counts for no cell.
    """

    def __init__(self) -> None:
        self.low, self.high = np.array(np.inf), np.array(-np.inf)
        self.blank = np.zeros(0, bool)

    def include(self, block: np.ndarray, swing: float) -> None:
        low, blank = block.min(axis=0), np.zeros(len(block), bool)
        if np.isnan(low).all():
            block = block[~(blank := np.isnan(block).all(axis=1))]
            low = block.min(axis=0, initial=np.inf)
        self.blank = np.append(self.blank, blank)
        self.low = np.minimum(self.low, low)
        self.high = np.maximum(self.high, block.max(axis=0, initial=-np.inf))
        for cell in np.flatnonzero(self.high - self.low > swing)[:1]:
            raise InputError(
                f"it holds impossible values: one cell goes from {self.low[cell]:g} to "
                f"{self.high[cell]:g}. Is one of them a fill value, or do the units change?"
            )

    @property
    def valid(self) -> np.ndarray:
        """Cells that are complete and vary. Land stored as a constant does not."""
        return self.low < self.high


def is_sentinel(value: float, below: float, above: float = np.inf) -> bool:
    """Whether it marks a missing value: it is huge, the least short integer, or all nines.

    Nines count from `below` down and from `above` up.
    """
    nines = re.fullmatch(r"-?9+(\.9+)?|-9\.99e\+08", digits := f"{value:.7g}") is not None
    extreme = abs(value) >= _ANY_RANGE[1] or value in (-32767, -32768, -1e10)
    return extreme or (nines and not below < float(digits) < above)


def without_fill_values(values: np.ndarray, field: xr.DataArray) -> np.ndarray:
    """Values of `field`, with undeclared fill values such as HadISST's −1000 for ice as NaN."""
    least, most = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    low, high = _temperature_range(values, least, most) if is_temperature(field) else _ANY_RANGE
    floor, ceiling = _declared_range(field)
    low = max(low, floor) if least < floor and _is_flag(values[values < floor]) else low
    high = min(high, ceiling) if most > ceiling and _is_flag(values[values > ceiling]) else high
    lowest, nines = least, _HIGHEST_NINES.get(cmip_name(field.name), -999.0)
    while float(lowest) < low or (lowest < 0 and is_sentinel(float(lowest), nines)):
        low = max(low, float(np.nextafter(lowest, np.inf)))
        lowest = np.min(values, where=values >= np.float64(low), initial=np.inf)
    if not (float(least) < low or most > high):
        return values
    impossible = (values < np.float64(low)) | (values > high)
    found = values[impossible]
    if found.min() < found.max() and len(found := np.unique(found)) > _MOST_FILL_VALUES:
        raise InputError(
            f"it holds impossible values, from {found[0]:g} to {found[-1]:g}. Were fill values "
            "interpolated, do the units change, or is a scale factor missing?"
        )
    return np.where(impossible, np.nan, values)


def _declared_range(field: xr.DataArray) -> tuple[float, float]:
    """CF's valid range, unpacked, with room for rounding."""
    stated = [field.attrs.get("valid_min", -np.inf), field.attrs.get("valid_max", np.inf)]
    bounds = np.ravel(field.attrs.get("valid_range", stated))
    if len(bounds) != 2 or bounds.dtype.kind not in "iuf":
        return -np.inf, np.inf
    if any(np.asarray(field.attrs.get(name)).dtype.kind in "iu" for name in _RANGE_ATTRIBUTES):
        scale, offset = field.encoding.get("scale_factor", 1), field.encoding.get("add_offset", 0)
        bounds = bounds * float(scale) + float(offset)
    low, high = sorted(bounds.tolist())
    return low - 0.01 * abs(low), high + 0.01 * abs(high)


def _is_flag(outside: np.ndarray) -> bool:
    """One value, again and again. Varied ones are data: tools pass on ranges that are stale."""
    return len(outside) >= _LEAST_FLAGS and bool(outside.min() == outside.max())


def _temperature_range(values: np.ndarray, least: Any, most: Any) -> tuple[float, float]:
    """Where both scales occur, the one with fewer distinct values is that of the fill values."""
    if not least < _KELVIN[0] <= most:
        return _CELSIUS if most < _KELVIN[0] else _KELVIN

    def variety(scale: tuple[float, float]) -> int:
        inside = values[(values >= scale[0]) & (values <= scale[1])]
        return len(np.unique(inside[:: max(1, len(inside) // 1000)]))

    return max(_KELVIN, _CELSIUS, key=variety)


def without_zero_steps(values: np.ndarray) -> np.ndarray:
    """SST [step, cell], where a month that was written as zeros is missing."""
    (steps,) = np.nonzero(~(np.abs(values[:, :: max(1, values.shape[1] // 64)]) > 0).any(axis=1))
    steps = steps[~(np.abs(values[steps]) > 0).any(axis=1)]
    if values.shape[1] < 64 or not len(steps):
        return values
    return np.where(np.isin(np.arange(len(values)), steps)[:, None], np.nan, values)
