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


def anomaly_units(field: xr.DataArray) -> str:
    """The units of the field's anomalies, with every spelling of °C and K as "K"; "" if unknown."""
    units = str(field.attrs.get("units", "")).strip()
    bare = re.sub(r"degrees?|deg|[°º\s_.]", "", units.lower())
    return "K" if bare in {"c", "celsius", "centigrade", "k", "kelvin", "kelvins"} else units


def plausible_range(field: xr.DataArray) -> tuple[float, float]:
    units = anomaly_units(field)
    named = not units and str(field.name).lower() in _TEMPERATURE_NAMES
    return _TEMPERATURE_RANGE if units == "K" or named else _ANY_RANGE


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
