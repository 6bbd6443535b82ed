"""Yearly series of runs and of observations, from arrays, files and tables."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax.data.archive.facets import Facets
from netcs_jax.data.archive.files import load_netcdf
from netcs_jax.data.archive.part import choose_variable
from netcs_jax.data.archive.sources import Entry, describe, entries, header
from netcs_jax.data.archive.values import without_fill_values
from netcs_jax.data.grids.axes import dates_of, is_axis, time_axis
from netcs_jax.data.tables.dated import is_table
from netcs_jax.data.tables.gmst import read_gmst, yearly_columns
from netcs_jax.data.tables.reading import (
    MEMBER_HEADERS,
    MODEL_HEADERS,
    SCENARIO_HEADERS,
    name_key,
    read_table,
)
from netcs_jax.data.time.months import month_numbers
from netcs_jax.data.units import anomaly_units
from netcs_jax.errors import InputError, naming, require_within, some

LABELS = {
    "model": (*MODEL_HEADERS, "member_model"),
    "member": MEMBER_HEADERS,
    "scenario": SCENARIO_HEADERS,
}
HISTORY = re.compile(r"hist(orical)?|esm-hist")
MAX_RUNS = 20_000
_ERRORS = re.compile(r"(.*_)?(sd|error)")


class Yearly(NamedTuple):
    values: pd.DataFrame
    """One column a year. Runs have a row for each model, member and scenario."""
    units: str = ""
    error: Any = 0.0
    """Of observations: the standard deviation of each year's own error, as a number or by year."""


def holds_fields(source: Any) -> bool:
    if is_table(source):
        return False
    coords = header(entries(source)[0]).coords
    return any(
        is_axis(name, x, "latitude") and x.size > 1 and x.dims != ("region",)
        for name, x in coords.items()
    )


def yearly_means(values: np.ndarray, months: np.ndarray) -> pd.DataFrame:
    """Of `values[row, step]`. Unless steps are years, a year that lacks a month has no mean."""
    if len(np.unique(months // 12)) == len(months):
        return pd.DataFrame(values, columns=months // 12)
    monthly = pd.DataFrame(values.T).groupby(months).mean()
    years = monthly.groupby(monthly.index // 12)
    return years.mean().where(years.count() == 12).T


def read_runs(source: Any, variable: str | None) -> Yearly:
    if is_table(source):
        return Yearly(_from_table(source, variable))
    found = [_from_array(entry, variable) for entry in entries(source)]
    if len(units := {each.units for each in found} - {""}) > 1:
        raise InputError(f"The runs differ in their units: {some(units)}")
    return Yearly(pd.concat([each.values for each in found]), "".join(units))


def read_observed(source: Any, variable: str | None) -> Yearly:
    """One record, with a row for each realisation."""
    if is_table(source):
        values, errors = read_gmst(source).yearly.to_frame().T, yearly_columns(source, _ERRORS)
        return Yearly(values, "", (errors**2).sum(axis=1) ** 0.5 if errors.size else 0.0)
    with naming(str(describe(source))):
        if len(found := entries(source)) > 1:
            raise InputError("it is several files; pass a list, whose items count as references")
        dataset = _loaded(found[0])
        stated = [x for x in map(str, dataset) if _ERRORS.fullmatch(x) and len(dataset) > 1]
        others = dataset.drop_vars(stated)
        data = _series_in(others, variable if variable in others else None)
        errors = [
            _by_year(dataset, dataset[x]).mean() if dataset[x].ndim else dataset[x].item()
            for x in stated
        ]
        if len(axes := data.squeeze().dims) > 2 or "region" in axes:
            raise InputError(
                f"it has the dimensions {axes}; select one series, or its realisations"
            )
        return Yearly(
            _by_year(dataset, data), anomaly_units(data), sum(x**2 for x in errors) ** 0.5
        )


def _loaded(entry: Entry) -> xr.Dataset:
    return load_netcdf(entry) if isinstance(entry, Path) else header(entry)


def _series_in(dataset: xr.Dataset, variable: str | None) -> xr.DataArray:
    """The named variable, or else the only one over time."""
    dim = _time(dataset, dataset)[0]
    return choose_variable(dataset[[x for x in dataset if dim in dataset[x].dims]], variable, 1)


def _time(dataset: xr.Dataset, data: Any) -> tuple[Any, np.ndarray]:
    """Its dimension, and each step's 12 × year + month − 1."""
    for name, axis in data.coords.items():
        plain = (
            axis.dtype.kind in "iuf"
            and name in data.dims
            and "since" not in axis.attrs.get("units", "")
        )
        if name_key(name) in ("year", "years", "time") and plain:
            return name, np.floor(12 * axis.values.astype(float) + 0.1).astype(int)
    axis = time_axis(data)
    return axis.dims[0], month_numbers(dates_of(dataset, axis))


def _by_year(dataset: xr.Dataset, data: xr.DataArray) -> pd.DataFrame:
    dim, months = _time(dataset, data)
    if not data.indexes.get(dim, pd.Index([])).is_unique:
        raise InputError(f"its {dim} holds the same date twice")
    require_within(data.size // len(months), 10 * MAX_RUNS, "series", 8 * len(months), "take fewer")
    values = without_fill_values(data.transpose(..., dim).values.astype(float), data)
    return yearly_means(values.reshape(-1, len(months)), months)


def _from_array(entry: Entry, variable: str | None) -> Yearly:
    path = entry if isinstance(entry, Path) else None
    with naming(str(path or "The runs")):
        dataset = _loaded(entry)
        names = {name_key(name): name for name in dataset.variables}
        dataset = dataset.set_coords(
            [names[x] for each in LABELS.values() for x in each if x in names]
        )
        data = _series_in(dataset, variable)
        rows = data.isel({_time(dataset, data)[0]: 0}, drop=True)
        facets, labels = Facets.named(path).refined(dataset, data), {}
        defaults = facets.model, facets.variant, facets.experiment
        for (label, spellings), default in zip(LABELS.items(), defaults, strict=True):
            found = [
                names.get(x, x) for x in spellings if names.get(x, x) in (*rows.coords, *rows.dims)
            ]
            # A dimension that only counts the runs says less than any label.
            found = sorted(found, key=lambda x: x not in rows.coords)
            own = (
                rows[found[0]].broadcast_like(rows).transpose(*rows.dims).values
                if found
                else default
            )
            labels[label] = np.broadcast_to(
                np.array("" if own is None else own).astype(str), rows.shape
            ).ravel()
        if not np.all(labels["model"] != ""):
            raise InputError("it does not say which model a run is from; add a coordinate `model`")
        index = pd.MultiIndex.from_frame(pd.DataFrame(labels))
        if extra := [x for x in rows.dims if rows.sizes[x] > 1] * index.has_duplicates:
            run = " ".join(map(str, index[index.duplicated()][0])).strip()
            raise InputError(
                f"{run} has several series along "
                f"{some(extra)}. Select one, or label them by model, member and scenario"
            )
        return Yearly(_by_year(dataset, data).set_axis(index), anomaly_units(data))


def _from_table(source: Any, variable: str | None) -> pd.DataFrame:
    """With a row for each run and year, or a column for each year."""
    table = read_table(source, (*LABELS["member"], *LABELS["scenario"]))
    labels = {
        label: next((table.labels[x] for x in spellings if x in table.labels), "")
        for label, spellings in LABELS.items()
    }
    index = pd.MultiIndex.from_frame(pd.DataFrame(labels))
    numbers = table.numbers.rename(columns=name_key).set_axis(index)
    with naming(table.origin):
        if years := [x for x in numbers if re.fullmatch(r"\d{4}(\.0)?", str(x))]:
            return numbers[years].rename(columns=lambda x: int(float(x)))
        if "year" not in numbers or (numbers["year"] % 1 != 0).any():
            raise InputError(
                "it needs a column of whole years named year, or a column for each year"
            )
        numbers = numbers.set_index(numbers.pop("year").astype(int), append=True)
        named = [x for x in numbers if variable is None or x == name_key(variable)]
        if len(named) != 1:
            raise InputError(f"name one of its columns {some(numbers)} as the variable")
        for twice in numbers.index[numbers.index.duplicated()][:1]:
            raise InputError(f"it has several values for {' '.join(map(str, twice))}")
        return numbers[named[0]].unstack()


def joined(values: pd.DataFrame) -> pd.DataFrame:
    """The runs in order, each whole: its parts in one row, and its history before its scenario."""
    values = values.dropna(how="all").dropna(axis=1, how="all")
    if values.empty:
        raise InputError("The runs hold no whole year")
    require_within(len(values), MAX_RUNS, "runs", 10**4, "take fewer")
    labels = values.index.to_frame(index=False).map(str.strip)
    keys = labels.map(name_key)
    keys["scenario"] = keys["scenario"].str.replace(r"(?<=\w)[ .-](?=\d)", "", regex=True)
    labels = labels.apply(lambda column: column.groupby(keys[column.name]).transform("min"))
    labels["scenario"] = labels["scenario"].mask(
        keys["scenario"].str.fullmatch(HISTORY.pattern), "historical"
    )
    runs = values.set_axis(pd.MultiIndex.from_frame(labels)).groupby(level=[0, 1, 2])
    for run in (twice := runs.count().max(axis=1) > 1).index[twice][:1]:
        raise InputError(f"The same run is given twice: {' '.join(run).strip()}")
    years = values.columns.to_numpy(int)
    whole: Any = runs.first().reindex(columns=range(years.min(), years.max() + 1))
    past = whole[whole.index.get_level_values("scenario") == "historical"].droplevel("scenario")
    before = past.reindex(whole.index.droplevel("scenario")).to_numpy()
    return whole.where(whole.notna(), before)
