"""Global mean surface temperature, from a yearly table or a series."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax.data.archive.files import as_dataset
from netcs_jax.data.archive.part import choose_variable
from netcs_jax.data.grids.axes import dates_of, time_axis
from netcs_jax.data.tables.reading import Table, TableSource, name_key, read_table
from netcs_jax.data.time.months import month_numbers
from netcs_jax.errors import InputError, naming, some

_KEYS = ("year", "years", "yr", "time", "date")
_SURE_NAMES = "gmst", "gsat", "j-d", "no_smoothing"
_LIKELY_NAMES = re.compile(r"gmst|gsat|temp|anom|mean|annual")
_DERIVED = re.compile(r"unc|err|sigma|std|\bsd|low|upp|conf|bound|smooth|running|five|\d[ _-]?y")
_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_SMOOTHING_YEARS = 5.0
_WIDEST_RANGE, _WIDEST_JUMP = 30.0, 3.0


@dataclass(frozen=True, eq=False)
class Gmst:
    origin: str
    yearly: pd.Series
    monthly: pd.Series | None = None
    """Without its seasonal cycle, by 12 × year + month − 1."""

    def of_years(self, years: np.ndarray) -> np.ndarray:
        if (missing := np.setdiff1d(years, self.yearly.index)).size:
            more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
            raise InputError(
                f"{self.origin}: GMST is missing for {', '.join(map(str, missing[:5]))}{more}"
            )
        return self.yearly.loc[years].to_numpy()

    def of_months(self, months: np.ndarray, years: np.ndarray) -> np.ndarray:
        """The months' own values if all are known, else those of `years`."""
        if self.monthly is None or not np.isin(months, self.monthly.index).all():
            return self.of_years(years)
        return self.monthly.loc[months].to_numpy()

    def smoothed(self, years: np.ndarray) -> np.ndarray:
        """Local lines with Gaussian weights five years wide, which keep a trend to its ends."""
        known, values = self.yearly.index.to_numpy(float), self.yearly.to_numpy()
        wanted, index = np.unique(years, return_inverse=True)
        roots = np.exp(-(((known - wanted[:, None]) / _SMOOTHING_YEARS) ** 2) / 4)
        lines = [np.polyfit(known - y, values, 1, w=w) for y, w in zip(wanted, roots, strict=True)]
        return np.array(lines)[index, 1]


def read_gmst(source: TableSource) -> Gmst:
    """One value a year, or a monthly or daily series, whose seasonal cycle is removed."""
    origin = str(source) if isinstance(source, str | os.PathLike) else "GMST"
    source = as_dataset(source)
    if isinstance(source, Mapping) and all(map(pd.api.types.is_scalar, source.values())):
        source = pd.Series(source)
    if isinstance(source, pd.Series):
        labels = [_joined(at) if isinstance(at, tuple) else str(at) for at in source.index]
        values = source.to_numpy(float, na_value=np.nan)
    elif isinstance(source, xr.Dataset | xr.DataArray):
        with naming(origin):
            labels, values = _from_xarray(source)
    else:
        labels, values, column = _from_table(source)
        origin += f" ({column})"
    with naming(origin):
        return Gmst(origin, *_by_year_and_month(list(labels), values))


def read_member_gmst(source: TableSource, members: list) -> dict[Any, Gmst]:
    """The column of each member where a table names them, and otherwise one series for all."""
    if isinstance(source, Mapping) and not isinstance(source, xr.Dataset):
        source = (
            source if all(map(pd.api.types.is_scalar, source.values())) else pd.DataFrame(source)
        )
    if isinstance(source, str | os.PathLike | pd.DataFrame):
        table = _table(source)
        columns = {name_key(column): column for column in table.numbers}
        lacking = [member for member in members if name_key(member) not in columns]
        with naming(table.origin):
            if not lacking:
                dates, own = (
                    _dates(table),
                    {x: table.numbers[columns[name_key(x)]] for x in members},
                )
                return {
                    x: Gmst(table.origin, *_by_year_and_month(dates, own[x].to_numpy()))
                    for x in own
                }
            if len(lacking) < len(members):
                raise InputError(f"it has columns for some members, but not for {some(lacking)}")
    return dict.fromkeys(members, read_gmst(source))


def yearly_columns(source: TableSource, names: re.Pattern) -> pd.DataFrame:
    """A table's columns of such names, as means by year."""
    if isinstance(source, pd.Series):
        return pd.DataFrame()
    table = _table(source)
    chosen = table.numbers[[x for x in table.numbers if names.fullmatch(name_key(x))]]
    return chosen.groupby(np.array([_date(x)[0] for x in _dates(table)])).mean()


def _table(source: Any) -> Table:
    if isinstance(source, pd.DataFrame) and not set(map(name_key, source)) & set(_KEYS):
        source = source.rename_axis(_KEYS[0])
    return read_table(source, ("month", "day"), _KEYS)


def _dates(table: Table) -> list[str]:
    dates = table.labels[[key for key in ("year", "month", "day") if key in table.labels]]
    return list(map(_joined, dates.to_numpy()))


def _from_xarray(source: xr.Dataset | xr.DataArray) -> tuple[list[str], np.ndarray]:
    dataset = source if isinstance(source, xr.Dataset) else source.to_dataset(name="gmst")
    series = choose_variable(dataset, "gmst" if "gmst" in dataset else None, 1).squeeze()
    if series.ndim != 1:
        raise InputError(f"it must be one series, but has the dimensions {series.dims}")
    labels = series.coords.get(series.dims[0], series.coords.get("year"))
    if labels is not None and labels.dtype.kind in "iuf":
        return list(map(str, labels.values)), series.values.astype(float)
    months = month_numbers(dates := dates_of(dataset, time_axis(series)))
    days = xr.DataArray(dates).dt.day.values
    texts = [f"{m // 12:04d}-{m % 12 + 1:02d}-{d:02d}" for m, d in zip(months, days, strict=True)]
    return texts, series.values.astype(float)


def _from_table(source: Any) -> tuple[list[str], np.ndarray, str]:
    table = _table(source)
    columns = list(map(str, table.numbers))
    plain = [column for column in columns if not _DERIVED.search(name_key(column))]
    choices = (
        columns,
        [column for column in columns if name_key(column) in _SURE_NAMES],
        plain,
        [column for column in plain if _LIKELY_NAMES.search(name_key(column))],
    )
    if (column := next((each[0] for each in choices if len(each) == 1), None)) is None:
        raise InputError(f"{table.origin}: which of {', '.join(columns)} is GMST? Name it 'gmst'")
    return _dates(table), table.numbers[column].to_numpy(), column


def _joined(parts: Any) -> str:
    """A year, month and day as one date; the month may be a name."""
    texts = (str(part).removesuffix(".0") for part in parts)
    numbers = {name: str(month) for month, name in enumerate(_MONTHS, 1)}
    return "-".join(numbers.get(text[:3].lower(), text) for text in texts)


def _date(text: str) -> tuple[int, int, str]:
    """The year, the month or else −1, and whatever tells the steps of a month apart."""
    if found := re.fullmatch(r"(\d{1,4})(?:[.,](\d*))?", text):
        fraction = float(f"0.{found[2] or 0}")
        return int(found[1]), min(int(12 * fraction + 0.1), 11), ""
    if found := re.fullmatch(r"(\d{4})[-/.]?(0?[1-9]|1[0-2])(?:[-/.](.*))?", text):
        return int(found[1]), int(found[2]) - 1, found[3] or ""
    if len(years := re.findall(r"(?<!\d)\d{4}(?!\d)", text)) == 1:
        return int(years[0]), -1, ""
    raise InputError(f"{text!r} is neither a year nor a date such as 1979-01")


def _by_year_and_month(labels: list[str], values: np.ndarray) -> tuple[pd.Series, pd.Series | None]:
    rows = pd.DataFrame(map(_date, labels), columns=pd.Index(["year", "month", "rest"]))
    for at in np.flatnonzero(rows.duplicated())[:1]:
        raise InputError(
            f"it has several values for {rows['year'][at]}; give one a year, "
            "or dates such as 1979-01"
        )
    rows = rows.assign(value=values)[np.isfinite(values)]
    if rows["year"].nunique() < 2:
        raise InputError("it holds values for fewer than two years")
    if np.ptp(rows["value"]) > _WIDEST_RANGE:
        raise InputError(
            f"it runs from {rows['value'].min():g} to {rows['value'].max():g}, which is impossible "
            "in K. Is it in hundredths, or is one of these a fill value?"
        )
    ordered = rows.sort_values(["year", "month"])["value"]
    jumps = (ordered - ordered.rolling(5, min_periods=1, center=True).median()).abs()
    for at in jumps.index[jumps > _WIDEST_JUMP][:1]:
        raise InputError(
            f"its {rows['value'][at]:g} in {rows['year'][at]} is impossible "
            "beside its neighbours. Is it a fill value?"
        )
    if rows["year"].is_unique:
        return rows.set_index("year")["value"].sort_index(), None
    table = rows.pivot_table("value", "year", "month")
    # The cycle comes from whole years, or a record that starts in December would have a false one.
    cycle = (table.dropna() if len(table.dropna()) else table).mean()
    table -= cycle - cycle.mean()
    months = (12 * table.index.to_numpy()[:, None] + table.columns.to_numpy()).ravel()
    yearly = table.mean(axis=1)[2 * table.count(axis=1) > table.shape[1]]
    return yearly, pd.Series(table.to_numpy().ravel(), months).dropna()
