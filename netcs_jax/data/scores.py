"""The two tables that weighting needs: targets by model and distances by member."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax.data.results import open_result
from netcs_jax.data.tables import TableSource, name_key, read_table
from netcs_jax.errors import InputError, naming

DIAGNOSTICS = ("wwd", "d_ace")
_MEMBER_COLUMNS = ("member", "member_id", "variant", "variant_label", "run", "realization")


def read_targets(source: TableSource) -> pd.DataFrame:
    """One row a model and one column a target, NaN where unknown. `attrs["origin"]` is its file."""
    table = read_table(source)
    models = table.labels["model"]
    if len(twice := models[models.map(name_key).duplicated(keep=False)]):
        raise InputError(
            f"{table.origin}: duplicate targets: {twice.iloc[0]} is listed more than once, "
            f"first on line {twice.index[0]}"
        )
    targets = table.numbers.set_axis(pd.Index(models, name="model"))
    targets.columns = [c.upper() if c.upper() in ("ECS", "TCR") else c for c in targets.columns]
    for target in {"ECS", "TCR"} & set(targets.columns):
        for model, value in targets[target][
            (targets[target] <= 0) | (targets[target] > 30)
        ].items():
            raise InputError(
                f"{table.origin}: the {target} of {model} is {value:g}, which is impossible in K. "
                "If it is a sentinel for missing, leave it empty"
            )
    targets.attrs["origin"] = table.origin
    return targets


def read_distances(source: TableSource, diagnostics: Sequence[str] | None = None) -> pd.DataFrame:
    """One row a member, indexed by model, and one column a diagnostic, averaged over references."""
    if isinstance(source, str | os.PathLike) and (
        Path(source).suffix.lower() == ".nc" or Path(source).is_dir()
    ):
        source = open_result(source)
    if isinstance(source, xr.Dataset) and ("member_model" in source or "workflow" in source.attrs):
        origin = source.encoding.get("source", "a result in memory")
        columns = {name: source[name].values for name in DIAGNOSTICS if name in source}
        if not columns:
            raise InputError(f"{origin} holds no distances of members; pass a result of constrain")
        frame = read_distances(
            pd.DataFrame({"model": source["member_model"].values, **columns}), diagnostics
        )
        frame.attrs["origin"] = origin
        return frame

    table = read_table(source, (*_MEMBER_COLUMNS, "reference"))
    numbers = table.numbers.rename(columns=name_key)
    keys = table.labels.map(name_key)
    with naming(table.origin):
        numbers = numbers[_chosen_diagnostics(numbers, diagnostics)]
        for row, column in np.argwhere(~(numbers.to_numpy() >= 0))[:1]:
            raise InputError(
                f"the {numbers.columns[column]} of {table.labels['model'].iloc[row]} on line "
                f"{numbers.index[row]} is missing or negative"
            )
        if not set(_MEMBER_COLUMNS) & set(keys):
            keys["member"] = keys.groupby(list(keys)).cumcount()
        member = [keys[column] for column in keys if column != "reference"]
        for line in keys.index[keys.duplicated()][:1]:
            raise InputError(f"line {line} gives the same member twice: {_who(table.labels, line)}")
        if "reference" in keys:
            counts = keys["reference"].groupby(member).transform("size")
            for line in keys.index[counts < keys["reference"].nunique()][:1]:
                raise InputError(
                    f"{_who(table.labels, line)} lacks a distance to another reference"
                )
    members = numbers.groupby(member).mean()
    spelling = table.labels["model"].groupby(keys["model"]).min()
    members.index = pd.Index(
        members.index.get_level_values("model").map(dict(spelling.items())), name="model"
    )
    members.attrs["origin"] = table.origin
    return members


def _chosen_diagnostics(numbers: pd.DataFrame, wanted: Sequence[str] | None) -> list[str]:
    """The columns asked for, or all if none of them could be something other than a distance."""
    columns = list(numbers.columns)
    if wanted is not None:
        chosen = list(dict.fromkeys(map(name_key, wanted)))
        if not chosen or not set(chosen) <= set(columns):
            raise InputError(f"diagnostics must be among {', '.join(columns)}, not {wanted}")
        return chosen
    others = [column for column in columns if column not in DIAGNOSTICS]
    counters = [column for column in others if (numbers[column] % 1 == 0).all()]
    for column in (others if others != columns else counters if len(columns) > 1 else [])[:1]:
        raise InputError(
            f"is the column {column!r} a distance? Name the diagnostics to use, out of "
            f"{', '.join(columns)}"
        )
    return columns


def _who(labels: pd.DataFrame, line: int) -> str:
    return ", ".join(map(str, labels.loc[line]))
