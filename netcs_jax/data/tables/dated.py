"""Tables with one row a date: stations' records, indices and covariates."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax.data.archive.files import as_dataset
from netcs_jax.data.tables.reading import Table, TableSource, name_key, read_table
from netcs_jax.errors import InputError, naming, some

_KEYS = "date", "time", "datetime", "year"
_STATION = "station", "station_id", "station_name", "site", "name", "id"
_AXES = {"lat": ("lat", "latitude"), "lon": ("lon", "long", "longitude")}
_HEIGHTS = "elevation", "altitude", "alt", "elev", "height"
_SUFFIXES = ".csv", ".tsv", ".txt", ".xlsx", ".xlsm"
_UNITS = re.compile(r"(.*?)\s*[(\[](.*)[)\]]")
_DAYS = (
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d/%b/%Y",
    "%b/%d/%Y",
    "%d/%B/%Y",
    "%B/%d/%Y",
    "%Y/%b/%d",
)
_MONTHS = "%Y/%m", "%m/%Y", "%b/%Y", "%B/%Y", "%Y/%b", "%Y/%B"


def is_table(source: Any) -> bool:
    named = isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in _SUFFIXES
    return named or isinstance(source, pd.Series | pd.DataFrame)


def read_dated(source: TableSource) -> tuple[pd.DatetimeIndex, Table]:
    """Each row's date, which for a year or a month is its first day."""
    source = as_dataset(source)
    if isinstance(source, Mapping) and all(isinstance(x, pd.Series) for x in source.values()):
        source = pd.DataFrame(source)
    if isinstance(source, pd.Series | pd.DataFrame):
        columns = source.columns if isinstance(source, pd.DataFrame) else []
        if not set(map(name_key, columns)) & set(_KEYS) and source.index.nlevels == 1:
            source = source.rename_axis(_KEYS[0])
    table = read_table(source, ("month", "day", *_STATION), _KEYS)
    texts = table.labels["date"].str.removesuffix(".0")
    if texts.str.fullmatch(r"\d{4}").all():
        for part in (table.labels[x] for x in ("month", "day") if x in table.labels):
            texts += "/" + part.str.removesuffix(".0")
    with naming(table.origin):
        return _dates(texts), table


def _dates(texts: pd.Series) -> pd.DatetimeIndex:
    plain = texts.str.replace(r"[T ]\d{1,2}:\d\d.*", "", regex=True)
    plain = plain.str.replace(r"^(\d{4})(\d\d)(\d\d)?$", r"\1/\2/\3", regex=True)
    plain = plain.str.replace(r"[-./, ]+", "/", regex=True).str.strip("/")
    index, distinct = pd.factorize(plain)
    readings = [
        pd.to_datetime(distinct, format=x, errors="coerce") for x in (*_DAYS, *_MONTHS, "%Y")
    ]
    whole = [dates for dates in readings if dates.notna().all()]
    # 01/02/2000 is the first of February where every day is a first.
    whole = [dates for dates in whole if (dates.day == 1).all()] or whole
    if not whole:
        first = int(
            min((np.isnat(dates.to_numpy()) for dates in readings), key=sum)[index].argmax()
        )
        raise InputError(
            f"line {texts.index[first]} has {texts.iloc[first]!r}, and no date like 1979-01-31"
        )
    if not all(dates.equals(whole[0]) for dates in whole):
        raise InputError("its dates could be day first or month first; write them as 1979-01-31")
    return whole[0][index]


def read_stations(
    source: TableSource, places: TableSource | None, variable: str | None
) -> xr.Dataset:
    """A column for each station, or a row for each station and date.

    Positions come from the columns `lat` and `lon` of the latter, or from the table of `places`.
    """
    dates, table = read_dated(source)
    numbers = table.numbers.set_axis(dates)
    with naming(table.origin):
        if (names := _station_names(table)) is not None:
            positions = _positions(numbers).groupby(names).first()
            others = {*_AXES["lat"], *_AXES["lon"], *_HEIGHTS}
            name = _column([x for x in numbers if _split(x)[0].lower() not in others], variable)
            values = numbers[name].set_axis(pd.MultiIndex.from_arrays([dates, names]))
        else:
            named = [
                x for x in numbers if variable and name_key(_split(x)[0]) == name_key(variable)
            ]
            numbers = numbers[named or list(numbers)]
            titles, ends = zip(*map(_split, numbers), strict=True)
            # Brackets that differ, as in "Trento (Laste)", belong to the names.
            if units := ends[0] * (len(set(ends)) == 1):
                numbers = numbers.set_axis(list(titles), axis=1)
            name = f"{variable or (titles[0] if len(titles) == 1 else 'value')} ({units})"
            positions, values = pd.DataFrame(), numbers.stack(future_stack=True)
        for date, station in values.index[values.index.duplicated()][:1]:
            raise InputError(f"it has several values for {station} on {date:%Y-%m-%d}")
        wide = values.unstack()[values.index.unique(1)]
    if places is not None:
        listed = read_table(places, (), _STATION)
        positions = (
            _positions(listed.numbers).groupby(listed.labels["station"].map(name_key)).first()
        )
        if lacking := [x for x in wide if name_key(x) not in positions.index]:
            raise InputError(f"{listed.origin}: it lacks the stations {some(lacking)}")
        if positions.shape[1] < 2:
            raise InputError(f"{listed.origin}: it needs the columns lat and lon")
        positions = positions.loc[list(map(name_key, wide))].set_axis(wide.columns)
    name, units = _split(name)
    coords = {axis: ("station", positions[axis][wide.columns].to_numpy()) for axis in positions}
    coords |= {"time": wide.index.to_numpy(), "station": wide.columns.to_numpy(str)}
    dataset = xr.Dataset(
        {name: (("time", "station"), wide.to_numpy(float), {"units": units})}, coords
    )
    dataset.encoding["source"] = table.origin
    return dataset


def _station_names(table: Table) -> np.ndarray | None:
    """Each row's station in its first spelling, or else its position; None for a wide table."""
    if key := next((x for x in _STATION if x in table.labels), None):
        names = table.labels[key]
        keys = names.str.normalize("NFKC").str.casefold().str.rstrip(".")
        return names.groupby(keys).transform("first").to_numpy()
    if (positions := _positions(table.numbers)).shape[1] < 2:
        return None
    return (positions["lat"].astype(str) + ", " + positions["lon"].astype(str)).to_numpy()


def _split(header: Any) -> tuple[str, str]:
    """A name, and the units in brackets after it."""
    found = _UNITS.fullmatch(str(header))
    return (found[1], found[2]) if found else (str(header), "")


def _positions(numbers: pd.DataFrame) -> pd.DataFrame:
    found = {
        axis: numbers[x]
        for x in numbers
        for axis, names in _AXES.items()
        if _split(x)[0].lower() in names
    }
    return pd.DataFrame(found, numbers.index)


def _column(columns: list, variable: str | None) -> Any:
    named = [x for x in columns if variable is None or name_key(_split(x)[0]) == name_key(variable)]
    if len(named) != 1:
        raise InputError(f"name one of its columns {some(columns)} as the variable")
    return named[0]


def at_steps(source: TableSource, date: np.ndarray, year: np.ndarray) -> pd.DataFrame:
    """A yearly, monthly or daily table's values at the steps of a `Sample`, in these seasons."""
    dates, table = read_dated(source)
    month = 12 * dates.year.to_numpy() + dates.month.to_numpy() - 1
    if len(np.unique(month // 12)) == len(dates):
        # A winter's mean may bear the date of its December, and a year's that of its last day.
        seasons = dict(zip(date // 32 % 12, year - date // 384, strict=True))
        ahead = np.array([seasons.get(x, 0) for x in month % 12]) * ~dates.is_year_end
        own, wanted = month // 12 + ahead, year
    elif len(np.unique(month)) == len(dates) or not (date % 32).any():
        own, wanted = month, date // 32
    else:
        own, wanted = 32 * month + dates.day.to_numpy(), date
    found = table.numbers.groupby(own).mean().reindex(wanted)
    for step, column in np.argwhere(found.isna().to_numpy())[:1]:
        raise InputError(
            f"{table.origin}: {found.columns[column]} is missing in the season of {year[step]}"
        )
    return found
