"""What kind of field stands for the circulation, and its units."""

import re
from typing import Literal

import xarray as xr

from netcs_jax.data import units
from netcs_jax.data.archive.sources import Source, entries, header
from netcs_jax.data.archive.values import cmip_name, is_temperature
from netcs_jax.errors import InputError

Kind = Literal["pressure", "height", "streamfunction", "other"]

_GRAVITY = 9.80665
_UNITS: dict[str, tuple[Kind, float]] = {
    "Pa": ("pressure", 1.0),
    "m": ("height", 1.0),
    "m2 s-2": ("height", 1 / _GRAVITY),
    "m2 s-1": ("streamfunction", 1.0),
}
_HEIGHT_NAMES = re.compile(r"(zg|z|gh|gph|hgt|geopotential|geopotential_height|height)_?\d*")
# No pressure level lies higher, so a larger value is a geopotential.
_HIGHEST = 20_000
_WINDS = {
    "eastward_wind": re.compile(r"(u|ua|uwnd)\d*"),
    "northward_wind": re.compile(r"(v|va|vwnd)\d*"),
}


def kind_and_factor(field: xr.DataArray, mean: float, given: Kind | None) -> tuple[Kind, float]:
    """The kind, and the factor to Pa, m or m²/s: by units, else by name, else by the mean value."""
    if is_temperature(field):
        raise InputError("it is a temperature. Are the temperature and the circulation swapped?")
    name, stated = cmip_name(field.name), units.stated_units(field)
    if matching := [each for each in _UNITS if units.factor(stated, each)]:
        kind, factor = _UNITS[matching[0]]
        factor *= units.factor(stated, matching[0]) or 1
    elif given == "height" or _HEIGHT_NAMES.fullmatch(name) or 1100 < mean < 85_000:
        kind, factor = "height", 1 / _GRAVITY if mean > _HIGHEST else 1.0
    elif 900 < mean <= 1100 or 90_000 < mean < 110_000:
        kind, factor = "pressure", 100.0 if mean <= 1100 else 1.0
    else:
        kind, factor = "pressure" if name == "psl" else "other", 1.0
    return given or kind, factor


def find_winds(source: Source, alone: bool = False) -> list[tuple[list, str]] | None:
    """The entries and variable of the eastward and of the northward wind, if both are there.

    With `alone`, only if there is no other field.
    """
    headers = [(entry, header(entry)) for entry in entries(source)]
    found = []
    for standard, pattern in _WINDS.items():
        holding = [
            (entry, str(name))
            for entry, dataset in headers
            for name, array in dataset.items()
            if array.attrs.get("standard_name") == standard or pattern.fullmatch(str(name).lower())
        ]
        if len(names := {name for _, name in holding}) != 1:
            return None
        found.append(([entry for entry, _ in holding], names.pop()))
    fields = {name for _, dataset in headers for name, array in dataset.items() if array.ndim > 2}
    return None if alone and len(fields) > 2 else found
