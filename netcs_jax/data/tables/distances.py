"""Distances of members, from tables and results, and from several of them joined."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax.data.tables.predictors import Signed, has_observations, split_predictors
from netcs_jax.data.tables.reading import MEMBER_HEADERS, Table, TableSource, name_key, read_table
from netcs_jax.errors import InputError, naming, require_within

NETCS_DIAGNOSTICS = ("wwd", "d_ace")
TREND_DIAGNOSTICS = ("mean_trend", "trend_pattern")
CHANCE_LEVEL = 0.01
MAX_PAIRED_MEMBERS = 5000
_MOST_REGIONS = 100


class Diagnostic(NamedTuple):
    by_reference: np.ndarray
    """[member, reference]"""
    pairwise: np.ndarray | None = None
    """[member, other], with `other` in the place of the reference."""
    varied: pd.DataFrame | None = None
    """One row a member, and one column a variation of the method, named by its kind."""
    signed: Signed | None = None
    """The numbers that the distance compares, where a regression can take them."""
    by_chance: bool = False
    """Whether it rests on a causal graph that is no denser than chance."""

    @property
    def known(self) -> bool:
        """False for one that a result could not give, as its notes then say."""
        return not np.isnan(self.by_reference).all()

    def take(self, rows: np.ndarray) -> "Diagnostic":
        return Diagnostic(
            self.by_reference[rows],
            None if self.pairwise is None else self.pairwise[np.ix_(rows, rows)],
            None if self.varied is None else self.varied.iloc[rows],
            self.signed and self.signed.take(rows),
            self.by_chance,
        )


@dataclass(frozen=True, eq=False)
class Distances:
    origin: str
    model: np.ndarray
    member: np.ndarray | None
    """Each member's label within its model; None for a table that has none."""
    diagnostics: dict[str, Diagnostic]
    usual: list[str]
    """The diagnostics to use where none are named."""
    notes: list[str] = field(default_factory=list)
    references: list[str] = field(default_factory=list)
    """Their names, where every diagnostic has a distance to each."""

    def take(self, rows: np.ndarray) -> "Distances":
        return replace(
            self,
            model=self.model[rows],
            member=None if self.member is None else self.member[rows],
            diagnostics={name: each.take(rows) for name, each in self.diagnostics.items()},
        )

    @property
    def keys(self) -> pd.MultiIndex:
        labels = np.arange(len(self.model)) if self.member is None else self.member
        return pd.MultiIndex.from_arrays([list(map(name_key, self.model)), labels])


def read_distances(source: TableSource, wanted: Collection[str] | None = None) -> Distances:
    """The members in order of model and label. Of a table only the `wanted` columns are read."""
    if isinstance(source, xr.Dataset) and ("member_model" in source or "workflow" in source.attrs):
        origin = source.encoding.get("source", "a result in memory")
        with naming(origin):
            found = _from_dataset(origin, source)
    else:
        found = _from_table(source, wanted)
    return found.take(found.keys.argsort())


def _label(model: str, member: object) -> str:
    return name_key(member).removeprefix(f"{name_key(model)}_")


def _from_dataset(origin: str, source: xr.Dataset) -> Distances:
    if "f1_by_season" in source:
        by_season = source["f1_by_season"]
        by_reference = 1 - by_season.mean({"season"} & set(by_season.dims))
        source = xr.Dataset(
            {
                "d_f1": 1 - source["f1"],
                "d_f1_by_reference": by_reference,
                "pairwise_d_f1": 1 - source["pairwise_f1"],
            }
        )
    names = [
        str(name)
        for name, values in source.items()
        if values.dims == ("member",)
        and values.dtype.kind == "f"
        and not str(name).endswith(("_value", "_by_reference"))
    ]
    if not names or "member_model" not in source:
        raise InputError("it holds no distances of members to a reference")
    models, members = source["member_model"].values.astype(str), source["member"].values
    if "other" in source.dims and "member" in source.coords:
        for name in sorted(set(members) - set(source["other"].values))[:1]:
            raise InputError(f"the member {name} is not among the labels of its dimension other")
        source = source.sel(other=members)

    def values(name: str, other: str) -> np.ndarray | None:
        return (
            source[name].transpose("member", other).values
            if name in source and other in source[name].dims
            else None
        )

    def diagnostic(name: str) -> Diagnostic:
        mean = source[name].values
        each = source.get(f"{name}_by_reference", source[name]).transpose("member", ...).values
        each = each.reshape(len(mean), -1)
        if not np.allclose(each.mean(axis=1), mean, equal_nan=True):
            whole, parts = (
                ("f1", "f1_by_season") if name == "d_f1" else (name, f"{name}_by_reference")
            )
            raise InputError(
                f"{whole} is not the mean of {parts}, as after a selection or a change of one of "
                "them. Set both so that they agree"
            )
        varied, pairwise = (
            values(f"varied_{name}", "variation"),
            values(f"pairwise_{name}", "other"),
        )
        if pairwise is not None and pairwise.shape != (len(members),) * 2:
            raise InputError(f"pairwise_{name} must have a row and a column for each member")
        return Diagnostic(
            each,
            pairwise,
            None
            if varied is None
            else pd.DataFrame(varied, columns=source["variation_kind"].values),
            _signed(source, name),
            name in ("d_ace", "d_f1") and float(source.get("graph_chance", 0)) > CHANCE_LEVEL,
        )

    labels = np.array([_label(*each) for each in zip(models, members, strict=True)])
    diagnostics = {name_key(name): diagnostic(name) for name in names}
    usual = [name for name in NETCS_DIAGNOSTICS if name in diagnostics and diagnostics[name].known]
    usual = usual or list(diagnostics)
    references = source["reference"].values.tolist() if "reference" in source.dims else []
    each = all(x.by_reference.shape[1] == len(references) for x in diagnostics.values())
    found = Distances(origin, models, labels, diagnostics, usual, [], references * each)
    for name in members[found.keys.duplicated()][:1]:
        raise InputError(f"it gives the same member twice: {name}")
    return found


def _signed(source: xr.Dataset, name: str) -> Signed | None:
    if f"reference_{name}_value" in source:
        names, both = [name], [source[f"{x}{name}_value"] for x in ("", "reference_")]
    elif name == "d_ace" and "reference_ace" in source and "ace" in source:
        names = [f"ACE of {node}" for node in source["node"].values]
        both = [source[x].transpose(..., "node") for x in ("ace", "reference_ace")]
    elif name == "wwd" and "member_signal" in source:
        strongest = np.argsort(-source["strength"].values, kind="stable")[:_MOST_REGIONS]
        names = [f"log variance of {region}" for region in source["region"].values[strongest]]
        signals = (source[f"{x}_signal"].isel(region=strongest) for x in ("member", "reference"))
        variances = (x.var("time").transpose(..., "region") for x in signals)
        both = [xr.DataArray(np.log(x.where(x > 0))) for x in variances]
    else:
        return None
    found = Signed.of(names, both[0].values, both[1].values)
    return found if np.isfinite(found.values).any() else None


def read_predictors(source: TableSource) -> Distances:
    """A table of predictors, with rows for what is observed."""
    return _from_predictors(read_table(source, (*MEMBER_HEADERS, "reference")))


def _from_predictors(table: Table) -> Distances:
    """Their distances are the gaps between them. A model that lacks one has the mean gap."""
    with naming(table.origin):
        labels, kinds = split_predictors(table)
        keys = labels.drop(columns="reference", errors="ignore").map(name_key)
        for line in keys.index[keys.duplicated()][:1]:
            raise InputError(f"line {line} gives the same member twice: {_who(labels, line)}")

    def diagnostic(signed: Signed) -> Diagnostic:
        gaps = (np.abs(signed.values - x) for x in (signed.observed, signed.values.T))
        each, pairwise = (np.nan_to_num(x, nan=float(np.nanmean(x))) for x in gaps)
        return Diagnostic(each, pairwise, signed=signed)

    require_within(len(keys), MAX_PAIRED_MEMBERS, "rows", 100 * len(keys), "take fewer")
    member = keys.drop(columns="model")
    names = [_label(row[0], " ".join(row[1:])) for row in keys[["model", *member]].to_numpy()]
    return Distances(
        table.origin,
        labels["model"].groupby(keys["model"]).transform("min").to_numpy(str),
        np.array(names) if member.shape[1] else None,
        {name: diagnostic(signed) for name, signed in kinds.items()},
        list(kinds),
    )


def _from_table(source: TableSource, wanted: Collection[str] | None) -> Distances:
    table = read_table(source, (*MEMBER_HEADERS, "reference"))
    if has_observations(table):
        return _from_predictors(table)
    numbers = table.numbers.rename(columns=name_key)
    keys = table.labels.map(name_key)
    labelled = bool(set(MEMBER_HEADERS) & set(keys))
    with naming(table.origin):
        numbers = numbers[_chosen_columns(numbers, wanted)]
        for row, column in np.argwhere(~(numbers.to_numpy() >= 0))[:1]:
            raise InputError(
                f"the {numbers.columns[column]} of {table.labels['model'].iloc[row]} on line "
                f"{numbers.index[row]} is missing or negative"
            )
        if not labelled:
            keys["member"] = keys.groupby(list(keys)).cumcount()
        member = [str(column) for column in keys if column not in ("model", "reference")]
        for line in keys.index[keys.duplicated()][:1]:
            raise InputError(f"line {line} gives the same member twice: {_who(table.labels, line)}")
        keys["reference"] = keys.get("reference", "")
        counts = keys.groupby(["model", *member])["reference"].transform("size")
        for line in keys.index[counts < keys["reference"].nunique()][:1]:
            raise InputError(f"{_who(table.labels, line)} lacks a distance to another reference")
    order = keys.sort_values(["model", *member, "reference"]).index.to_numpy()
    lines = order.reshape(-1, keys["reference"].nunique())
    first = keys.loc[lines[:, 0]]
    spelling = table.labels["model"].groupby(keys["model"]).min()
    labels = [
        _label(row[0], " ".join(map(str, row[1:]))) for row in first[["model", *member]].to_numpy()
    ]
    return Distances(
        table.origin,
        spelling[first["model"]].to_numpy(str),
        np.array(labels) if labelled else None,
        {
            str(name): Diagnostic(numbers[name][order].to_numpy().reshape(lines.shape))
            for name in numbers
        },
        list(map(str, numbers)),
        references=table.labels["reference"][lines[0]].tolist()
        if "reference" in table.labels
        else [],
    )


def _chosen_columns(numbers: pd.DataFrame, wanted: Collection[str] | None) -> list[str]:
    """The columns asked for, or all if none of them could be something other than a distance."""
    columns = list(numbers.columns)
    if wanted is not None:
        if not (chosen := [column for column in columns if column in wanted]):
            raise InputError(f"diagnostics must be among {', '.join(columns)}, not {list(wanted)}")
        return chosen
    others = [column for column in columns if column not in NETCS_DIAGNOSTICS]
    counters = [column for column in others if (numbers[column] % 1 == 0).all()]
    for column in (others if others != columns else counters if len(columns) > 1 else [])[:1]:
        raise InputError(
            f"is the column {column!r} a distance? Name the diagnostics to use, out of "
            f"{', '.join(columns)}"
        )
    return columns


def _who(labels: pd.DataFrame, line: int) -> str:
    return ", ".join(map(str, labels.loc[line]))
