"""Units, and values that cannot be data."""

import re
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax.errors import InputError

_TEMPERATURE_NAMES = {"sst", "tos", "ts", "tas"}
ZERO_CELSIUS = 273.15
LAND_SHARES = {"sftlf": True, "lsm": True, "landfrac": True, "sftof": False}
"""The names of maps of land and sea, and whether they give the land's share."""
# The values tell the scale, so that a wrong label cannot hide real ones. Anomalies are as °C.
_CELSIUS, _KELVIN = (-95.0, 90.0), (150.0, 400.0)
_ANY_RANGE = (-1e19, 1e19)
_MOST_FILL_VALUES, _LEAST_FLAGS = 4, 8
_RANGE_ATTRIBUTES = "valid_range", "valid_min", "valid_max"
_WIDEST_SWING = {"k": 150.0, "pa": 30_000.0, "hpa": 300.0, "mb": 300.0, "mbar": 300.0}
_SENTINELS = (
    -999,
    -999.9,
    -999.99,
    -9999,
    -9999.9,
    -99999,
    -99999.99,
    -32767,
    -32768,
    -9.99e8,
    -1e10,
)
_OWN_SENTINELS = {"tos": (-9.99, -9.999), "pr": (-9.99, -99, -99.9, -99.99)}
_CMIP_NAMES = {"sst": "tos", "slp": "psl", "msl": "psl"} | dict.fromkeys(
    ("pre", "precip", "precipitation", "tp"), "pr"
)


def anomaly_units(field: xr.DataArray) -> str:
    """The units of the field's anomalies, with every spelling of °C and K as "K"; "" if unknown."""
    units = str(field.attrs.get("units", "")).strip()
    bare = re.sub(r"degrees?|deg|[°º\s_.]", "", units.lower())
    return "K" if bare in {"c", "celsius", "centigrade", "k", "kelvin", "kelvins"} else units


def cmip_name(name: object) -> str:
    """What CMIP calls a variable that observations name differently."""
    return _CMIP_NAMES.get(str(name).lower(), str(name).lower())


def widest_swing(field: xr.DataArray) -> float:
    """More than any one cell of this field can vary by."""
    units = "k" if is_temperature(field) else anomaly_units(field).lower()
    return _WIDEST_SWING.get(units or ("pa" if cmip_name(field.name) == "psl" else ""), np.inf)


def is_temperature(field: xr.DataArray) -> bool:
    units = anomaly_units(field)
    return units == "K" or (not units and str(field.name).lower() in _TEMPERATURE_NAMES)


def stated_units(values: xr.DataArray) -> str:
    """As `anomaly_units`, but with °C and K apart."""
    units = anomaly_units(values)
    return "°C" if units == "K" and "c" in str(values.attrs["units"]).lower() else units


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


def without_fill_values(values: np.ndarray, field: xr.DataArray) -> np.ndarray:
    """Values of `field`, with undeclared fill values such as HadISST's −1000 for ice as NaN."""
    least, most = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    low, high = _temperature_range(values, least, most) if is_temperature(field) else _ANY_RANGE
    floor, ceiling = _declared_range(field)
    low = max(low, floor) if least < floor and _is_flag(values[values < floor]) else low
    high = min(high, ceiling) if most > ceiling and _is_flag(values[values > ceiling]) else high
    sentinels = _SENTINELS + _OWN_SENTINELS.get(cmip_name(field.name), ())
    lowest = least
    while float(lowest) < low or np.isclose(lowest, sentinels, rtol=1e-7).any():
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
