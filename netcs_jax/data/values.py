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
_WIDEST_SWING = 150.0


def anomaly_units(field: xr.DataArray) -> str:
    """The units of the field's anomalies, with every spelling of °C and K as "K"; "" if unknown."""
    units = str(field.attrs.get("units", "")).strip()
    bare = re.sub(r"degrees?|deg|[°º\s_.]", "", units.lower())
    return "K" if bare in {"c", "celsius", "centigrade", "k", "kelvin", "kelvins"} else units


def is_temperature(field: xr.DataArray) -> bool:
    units = anomaly_units(field)
    return units == "K" or (not units and str(field.name).lower() in _TEMPERATURE_NAMES)


def plausible_range(field: xr.DataArray) -> tuple[float, float]:
    return _TEMPERATURE_RANGE if is_temperature(field) else _ANY_RANGE


class CellRange:
    """The least and greatest value of each cell so far; NaN once it has been missing."""

    def __init__(self) -> None:
        self.low, self.high = np.array(np.inf), np.array(-np.inf)

    def include(self, block: np.ndarray, temperature: bool) -> None:
        self.low = np.minimum(self.low, block.min(axis=0))
        self.high = np.maximum(self.high, block.max(axis=0))
        for cell in np.flatnonzero(self.high - self.low > _WIDEST_SWING)[: int(temperature)]:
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
    if not (np.fmin.reduce(values, axis=None) < low or np.fmax.reduce(values, axis=None) > high):
        return values
    impossible = (values < low) | (values > high)
    if len(found := np.unique(values[impossible])) > _MOST_FILL_VALUES:
        raise InputError(
            f"it holds impossible values, from {found[0]:g} to {found[-1]:g}. Were fill values "
            "interpolated, or is a scale factor missing?"
        )
    return np.where(impossible, np.nan, values)
