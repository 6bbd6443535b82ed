"""What is to be constrained: a number, a series or a map for each model."""

import difflib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax.data.archive.facets import SCENARIO, with_physics
from netcs_jax.data.archive.files import as_dataset
from netcs_jax.data.archive.members import area_of
from netcs_jax.data.archive.values import without_fill_values
from netcs_jax.data.tables.reading import (
    MEMBER_HEADERS,
    SCENARIO_HEADERS,
    Table,
    TableSource,
    name_key,
    read_table,
)
from netcs_jax.errors import InputError, naming
from netcs_jax.workflows.edge import model_means

MAX_MODELS = 5000
MAX_TARGET_VALUES = 2**26
_LEAST_SHARED = 0.75
# The columns of a long table that tell one target from another.
_NAMING = "target", "quantity", "variable", "metric", *SCENARIO_HEADERS, "period"


@dataclass(frozen=True, eq=False)
class Targets:
    origin: str
    table: pd.DataFrame
    """One row a model and one column a target, NaN where unknown. See `matched` for fields."""
    families: dict[str, str] = field(default_factory=dict)
    """Those that the user names, by the `name_key` of the model."""
    fields: dict[str, xr.DataArray] = field(default_factory=dict)
    """Series and maps as (model, ...), with NaN for missing."""

    def matched(self, models: Sequence[str], least: int) -> pd.DataFrame:
        """The targets of `models`, found by name; refuses a target that too few of them have."""
        if len(models) > MAX_MODELS:
            raise InputError(f"{len(models)} models are past the limit of {MAX_MODELS}")
        keys = pd.Index(map(name_key, models))
        if twins := np.array(models)[keys.duplicated(keep=False)].tolist():
            raise InputError(f"The models {' and '.join(twins)} differ only in letter case")
        matched = self.table.rename(index=name_key).reindex(keys).set_axis(pd.Index(models))
        for target in self.fields:
            values = self.field_of(target, models)
            flat, area = values.values.reshape(len(values), -1), area_of(values[0])
            shared = np.isfinite(flat).any(axis=0)
            matched[target] = (
                flat[:, shared] @ area[shared] / area[shared].sum() if shared.any() else np.nan
            )
        for target, count in matched.count().items():
            if count < least:
                raise InputError(
                    f"Too few models: {count} of the {len(models)} models have {target} in "
                    f"{self.origin}, and at least {least} are needed. "
                    + " ".join(self.notes_on_lacking(matched.loc[:, [target]]))
                )
        return matched

    def of_variants(self, members: Iterable[str], models: Iterable[str]) -> "Targets":
        """A model that is there in just one physics variant takes that variant's row, if any."""
        variants = defaultdict(set)
        for member, model in zip(members, models, strict=True):
            variants[name_key(model)].add(name_key(with_physics(model, str(member))))
        rows = {name_key(name) for name in self.table.index} - set(variants)
        plain = {x.pop(): model for model, x in variants.items() if len(x) == 1 and x <= rows}

        def renamed(names: Iterable[str]) -> dict[str, str]:
            kept = (name for name in names if name_key(name) not in plain.values())
            return {name: plain.get(name_key(name), name) for name in kept}

        def of_field(values: xr.DataArray) -> xr.DataArray:
            names = renamed(values["model"].values)
            return values.sel(model=list(names)).assign_coords(model=list(names.values()))

        names = renamed(self.table.index)
        return replace(
            self,
            table=self.table.loc[list(names)].rename(index=names),
            families={new: self.families[old] for old, new in renamed(self.families).items()},
            fields={name: of_field(values) for name, values in self.fields.items()},
        )

    def _of_models(self, target: str, models: Sequence[str]) -> xr.DataArray:
        values = self.fields[target]
        values = values.assign_coords(model=list(map(name_key, values["model"].values)))
        return values.reindex(model=list(map(name_key, models))).assign_coords(model=list(models))

    def field_of(self, target: str, models: Sequence[str]) -> xr.DataArray:
        """A series or map of `models`, at the points that all of them have."""
        values = self._of_models(target, models)
        present = np.isfinite(values.values).reshape(len(values), -1)
        counts = present.sum(axis=1)
        shared = present[counts > 0].all(axis=0)
        if counts.any() and shared.sum() < _LEAST_SHARED * np.median(counts[counts > 0]):
            fewest = int(np.where(counts > 0, counts, np.inf).argmin())
            raise InputError(
                f"The models share only {shared.sum()} of the {present.shape[1]} points of "
                f"{target}; "
                f"{models[fewest]} has {counts[fewest]}. Leave it out, or select those points"
            )
        return values.where(shared.reshape(1, *values.shape[1:]))

    def notes_on_lacking(self, matched: pd.DataFrame) -> list[str]:
        """Which models lack each target, with the unused names that they nearly match."""
        used, listed = set(map(name_key, matched.index)), set(map(name_key, self.table.index))
        unused = {name_key(name): name for name in self.table.index if name_key(name) not in used}

        def described(model: str) -> str:
            near = difflib.get_close_matches(name_key(model), unused, n=1, cutoff=0.85)
            unlisted = near and name_key(model) not in listed
            return f"{model} (the table has {unused[near[0]]})" if unlisted else model

        models, lost = matched.index.tolist(), {}
        for target in self.fields:
            before, after = (
                f(target, models).notnull().any("model") for f in (self._of_models, self.field_of)
            )
            lost[target] = (before & ~after).sum()
        cut = [
            f"{int(n)} points of {x} are left out, since some model lacks them."
            for x, n in lost.items()
            if n
        ]
        return cut + [
            f"Without {target}, and so with no part in its estimate: "
            f"{', '.join(map(described, matched.index[matched[target].isna()]))}."
            for target in matched
            if matched[target].isna().to_numpy().any()
        ]

    def updated(self, new: "Targets") -> "Targets":
        """With the values of `new` added, or in the place of these."""
        spelling = {name_key(name): name for name in (*self.table.index, *self.table.columns)}

        def respell(name: str) -> str:
            return spelling.get(name_key(name), name)

        added = new.table.rename(index=respell, columns=respell)
        table = added.combine_first(self.table).loc[:, list(dict.fromkeys([*self.table, *added]))]
        return Targets(
            f"{self.origin}, {new.origin}",
            table,
            self.families | new.families,
            {name: values for name, values in self.fields.items() if name not in added}
            | {respell(name): values for name, values in new.fields.items()},
        )


def read_targets(source: TableSource) -> Targets:
    """A table with an optional `family` column, or arrays by model or by member."""
    origin = str(source) if isinstance(source, str | os.PathLike) else "The table"
    source = as_dataset(source)
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or "target")
    if isinstance(source, Mapping) and any(map(_is_field_or_by_member, source.values())):
        return replace(_from_arrays(source), origin=origin)
    return replace(_from_table(source), origin=origin)


def _is_field_or_by_member(values: Any) -> bool:
    return isinstance(values, xr.DataArray) and (
        "member_model" in values.coords or ("model" in values.dims and values.ndim > 1)
    )


def _from_table(source: TableSource) -> Targets:
    table = read_table(source, ("family", *SCENARIO_HEADERS))
    models = table.labels["model"]
    scenarios = table.labels.filter(SCENARIO_HEADERS).map(name_key).to_numpy().ravel()
    if models.map(name_key).duplicated().any() or len(set(filter(SCENARIO.match, scenarios))) > 1:
        return _from_long(read_table(source, ("family", "year", *MEMBER_HEADERS, *_NAMING)))
    targets = table.numbers.set_axis(pd.Index(models, name="model"))
    targets.columns = [c.upper() if c.upper() in ("ECS", "TCR") else c for c in targets.columns]
    for target in targets:
        _require_possible(table.origin, str(target), targets[target])
    named = zip(models, table.labels.get("family", []), strict=False)
    return Targets(table.origin, targets, {name_key(m): family.upper() for m, family in named})


def _require_possible(origin: str, target: str, values: pd.Series) -> None:
    impossible = values[(values <= 0) | (values > 30)]
    for model, value in impossible.items() if target.upper() in ("ECS", "TCR") else ():
        raise InputError(
            f"{origin}: the {target} of {model} is {value:g}, which is impossible in K. "
            "If it is a sentinel for missing, leave it empty"
        )


def _from_long(table: Table) -> Targets:
    """With a row for each member, scenario, target or year. Members are averaged."""
    keys = table.labels.drop(columns="family", errors="ignore").map(name_key)
    if len(twice := table.labels["model"][keys.duplicated(keep=False)]):
        raise InputError(
            f"{table.origin}: duplicate targets: {twice.iloc[0]} is listed more than once, "
            f"first on line {twice.index[0]}"
        )
    spelled = {x: table.labels[x].groupby(keys[x]).transform("first") for x in keys}
    labels = [x for x in keys if x in _NAMING and keys[x].nunique() > 1]
    index = [spelled["model"]]
    if "year" in keys and keys["year"].nunique() > 1:
        index.append(pd.to_numeric(keys["year"], errors="coerce"))
        for line in keys.index[index[1].isna()][:1]:
            raise InputError(f"{table.origin}: the year on line {line} is no number")
    arrays = {}
    for words, rows in keys.groupby([spelled[x] for x in labels] or [keys.index * 0], sort=False):
        for column, values in table.numbers.loc[rows.index].items():
            words_of = [
                *words[: len(labels)],
                *[column] * (table.numbers.shape[1] > 1 or not labels),
            ]
            name = " ".join(map(str, words_of))
            _require_possible(table.origin, name, values.set_axis(index[0][rows.index]))
            arrays[name] = values.groupby(index).mean().to_xarray()
    if "family" in table.labels:
        arrays["family"] = table.labels["family"].groupby(index[0]).max().to_xarray()
    return replace(_from_arrays(arrays), origin=table.origin)


def _from_arrays(arrays: Mapping) -> Targets:
    columns, fields = {}, {}
    for name, values in arrays.items():
        if not isinstance(values, xr.DataArray):
            raise InputError(f"Beside a series or map, the target {name} must be a DataArray too")
        numeric = values.dtype.kind in "iuf" and name != "family"
        if numeric and values.ndim > 1:
            with naming(str(name)):
                values = values.copy(data=without_fill_values(values.values, values))
        models = values.coords.get("member_model", values.coords.get("model"))
        if models is not None and ("family" in values.coords or name == "family"):
            labels = values.coords.get("family", values)
            columns["family"] = pd.Series(labels.values, models.values).groupby(level=0).first()
        if numeric and "member_model" in values.coords:
            values = model_means(values)
        if not numeric or "model" not in values.dims:
            continue
        if values.size > MAX_TARGET_VALUES:
            raise InputError(f"{name} has {values.size:,} values, past {MAX_TARGET_VALUES:,}")
        values = values.transpose("model", ...).astype(float)
        if values.ndim > 1:
            fields[str(name)] = values.rename(name)
        columns[str(name)] = values.mean(values.dims[1:]).to_series()
    table = _from_table(pd.DataFrame(columns).rename_axis("model"))
    return replace(
        table,
        fields={x: fields[y] for x in table.table for y in fields if name_key(x) == name_key(y)},
    )
