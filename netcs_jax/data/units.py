"""Units as files spell them."""

import re
from collections import Counter

import xarray as xr

ZERO_CELSIUS = 273.15

_LENGTH, _TIME, _MASS = {"m": 1}, {"s": 1}, {"kg": 1}
_PRESSURE = {"kg": 1, "m": -1, "s": -2}
_SYMBOLS = {
    symbol: (size, powers)
    for symbols, size, powers in (
        ("m gpm meter meters metre metres", 1, _LENGTH),
        ("mm", 1e-3, _LENGTH),
        ("cm", 1e-2, _LENGTH),
        ("dam gpdm gpdam", 10, _LENGTH),
        ("km", 1e3, _LENGTH),
        ("s sec second", 1, _TIME),
        ("h hr hour", 3600, _TIME),
        ("d day", 86400, _TIME),
        # Months differ in length, so they convert to nothing else.
        ("mon month", 1, {"month": 1}),
        ("kg", 1, _MASS),
        ("j", 1, {"kg": 1, "m": 2, "s": -2}),
        ("pa pascal pascals", 1, _PRESSURE),
        ("hpa mb mbar millibar millibars", 100, _PRESSURE),
        ("kpa", 1000, _PRESSURE),
    )
    for symbol in symbols.split()
}
_TERM = re.compile(rf"[ .]*(/?) *({'|'.join(sorted(_SYMBOLS, key=len, reverse=True))})(-?\d)?")
_WATER = re.compile(r"kg[ .*/]*m(\*\*|\^)?-?[2²]")
_PRECIPITATION = re.compile(r"pr|prc|prate|prcp|prect?|precip\w*|rain\w*|rr|tp|ppt")


def factor(units: str, wanted: str) -> float | None:
    """What turns values in `units` into `wanted` ones; None if they are of another kind."""
    size, powers = 1.0, Counter()
    for text, side in ((units, 1), (wanted, -1)):
        text = re.sub(r"\*\*|\^", "", text.strip().lower().replace("²", "2")).replace("*", " ")
        if not text or _TERM.sub("", text):
            return None
        for over, symbol, digits in _TERM.findall(text):
            power = side * int(digits or 1) * (-1 if over else 1)
            size *= _SYMBOLS[symbol][0] ** power
            powers.update({base: power * each for base, each in _SYMBOLS[symbol][1].items()})
    return None if any(powers.values()) else size


def water_factor(units: str, wanted: str) -> float | None:
    """`factor`, where a kilogram on a square metre is a millimetre."""
    return factor(*(_WATER.sub("mm", text.lower()) for text in (units, wanted)))


def is_precipitation(field: xr.DataArray) -> bool:
    units = stated_units(field)
    rate = units.lower().startswith(("mm", "kg")) and water_factor(units, "mm/s")
    rate = rate or units.lower() == "mm"
    return bool(rate or _PRECIPITATION.fullmatch(str(field.name).lower()))


def stated_units(field: xr.DataArray) -> str:
    """The field's units, with one spelling each for °C and K; "" if unknown."""
    units = str(field.attrs.get("units", "")).strip()
    bare = re.sub(r"degrees?|deg|[°º\s_.]", "", units.lower())
    celsius, kelvin = bare in {"c", "celsius", "centigrade"}, bare in {"k", "kelvin", "kelvins"}
    return "°C" if celsius else "K" if kelvin else units


def anomaly_units(field: xr.DataArray) -> str:
    """Those of its anomalies, for which °C is K."""
    return "K" if (units := stated_units(field)) == "°C" else units
