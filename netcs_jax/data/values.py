"""Units, and values that cannot be data."""

import re

import numpy as np
import xarray as xr

from netcs_jax.errors import InputError

_TEMPERATURE_NAMES = {"sst", "tos", "ts", "tas"}
# Wide enough for °C, K and anomalies alike, so that a wrong label cannot hide real values.
_TEMPERATURE_RANGE = (-95.0, 400.0)
_ANY_RANGE = (-1e19, 1e19)
_MOST_FILL_VALUES = 4
_WIDEST_SWING = {"k": 150.0, "pa": 30_000.0, "hpa": 300.0, "mb": 300.0, "mbar": 300.0}
_SENTINELS = (-999, -9999, -99999, -32767, -32768)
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


def plausible_range(field: xr.DataArray) -> tuple[float, float]:
    return _TEMPERATURE_RANGE if is_temperature(field) else _ANY_RANGE


class CellRange:
    """The least and greatest value of each cell so far; NaN once it has been missing."""

    def __init__(self) -> None:
        self.low, self.high = np.array(np.inf), np.array(-np.inf)

    def include(self, block: np.ndarray, swing: float) -> None:
        self.low = np.minimum(self.low, block.min(axis=0))
        self.high = np.maximum(self.high, block.max(axis=0))
        for cell in np.flatnonzero(self.high - self.low > swing)[:1]:
            raise InputError(
                f"it holds impossible values: one cell goes from {self.low[cell]:g} to "
                f"{self.high[cell]:g}. Is one of them a fill value, or do the units change?"
            )

    @property
    def valid(self) -> np.ndarray:
        """Cells that are complete and vary. Land stored as zeros does not."""
        return self.low < self.high


def without_fill_values(values: np.ndarray, plausible: tuple[float, float]) -> np.ndarray:
    """`values` with undeclared fill values, such as HadISST's −1000 for sea ice, as NaN."""
    low, high = plausible
    if (least := np.fmin.reduce(values, axis=None)) in _SENTINELS:
        low = max(low, least + 0.5)
    if not (least < low or np.fmax.reduce(values, axis=None) > high):
        return values
    impossible = (values < low) | (values > high)
    if len(found := np.unique(values[impossible])) > _MOST_FILL_VALUES:
        raise InputError(
            f"it holds impossible values, from {found[0]:g} to {found[-1]:g}. Were fill values "
            "interpolated, or is a scale factor missing?"
        )
    return np.where(impossible, np.nan, values)
