"""A result's tables, for the page and as a workbook."""

import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax.report.adjustment.views import selected
from netcs_jax.report.spelling import spelled
from netcs_jax.report.views import is_scores, model_distances, settings
from netcs_jax.workflows.results import upgraded
from netcs_jax.writing import replacing

_SHEETS = {
    "estimates": ("target", "weighting", "statistic"),
    "targets": ("target",),
    "perfect-model test": ("target", "forecast", "left_out", "score"),
    "widths": ("target", "diagnostic"),
    "ranges": ("target", "statistic"),
    "series": ("target", "statistic", "year"),
    "predictors": ("predictor",),
    "weights": ("target", "model"),
    "distances": ("diagnostic", "model"),
    "models": ("model",),
    "members": ("member",),
    "regions": ("region",),
    "stations": ("station",),
    "years": ("year",),
    "overall": (),
}


def write_tables(result: xr.Dataset, path: str | os.PathLike) -> None:
    """Write an xlsx workbook with a sheet for each kind of row: models, members, estimates, …

    Names are stored as text, so that none is taken for a formula.
    """
    if "dynamic_trend" in result:
        result = selected(upgraded(result))
    sheets = {"scores": result.to_dataframe().reset_index()} if is_scores(result) else {}
    for title, dims in () if sheets else _SHEETS.items():
        rows = {"method_name", *["member"] * ("dynamic_trend" in result and title != "members")}
        held = [name for name, x in result.items() if set(x.dims) - rows == set(dims)]
        if held:
            table = result[held] if result[held].dims else result[held].expand_dims(row=[1])
            sheets[title] = table.to_dataframe().reset_index()
    sheets["settings"] = pd.DataFrame(settings(result).items(), columns=["setting", "value"])
    with replacing(path) as scratch, pd.ExcelWriter(scratch, engine="openpyxl") as workbook:
        for title, table in sheets.items():
            table.to_excel(workbook, sheet_name=title, index=False)
            for row in workbook.sheets[title].iter_rows():
                for cell in (cell for cell in row if isinstance(cell.value, str)):
                    cell.data_type, cell.quotePrefix = "s", True


def model_table(result: xr.Dataset) -> dict[str, Any]:
    if "distance" in result or "wwd" in result:
        distance = model_distances(result)
    elif "predictor_value" in result:
        distance = result["predictor_value"].rename(predictor="diagnostic")
    else:
        return {}
    table: dict[str, Any] = {"Model": distance["model"].values}
    if "member_model" in result:
        table["Members"] = np.unique(result["member_model"], return_counts=True)[1]
    else:
        table["Members"] = result["model_members"].values
    if "model_family" in result:
        table["Family in the test"] = result["model_family"].values
    table |= {spelled(row["diagnostic"].item()): row.values for row in distance}
    for target in result["target"].values if "estimate" in result else ():
        table[str(target)] = result["target_value"].sel(target=target).values
        if "weight" in result:
            weights = result["weight"].sel(target=target).values
            table[f"{target} weight"] = [f"{weight:.4f}" if weight else "–" for weight in weights]
    return table


def region_table(result: xr.Dataset) -> dict[str, Any]:
    if "mask" not in result:
        return {}
    strength = result["strength"].values
    table = {
        "Region": result["region"].values,
        "Cells": result["mask"].sum(("lat", "lon")).values,
        "Links": (result["network_weight"] != 0).sum("other_region").values,
        "Strength": strength,
        "Share": [f"{share:.1%}" for share in strength / (strength.sum() or 1)],
    }
    if "homogeneity" in result:
        table["Homogeneity"] = [f"{value:.2f}" for value in result["homogeneity"].values]
    if "node" in result.dims:
        ace = result["reference_ace"][0].reindex(node=result["region"].values).values
        table["ACE"] = ["–" if np.isnan(value) else f"{value:.3f}" for value in ace]
        table["Least cover"] = [f"{c:.0%}" for c in result["member_coverage"].min("member").values]
    return table


def input_table(result: xr.Dataset) -> dict[str, Any]:
    if "member_source" not in result:
        return {}
    kinds = [kind for kind in ("reference", "member") if kind in result.dims]
    return {
        "Run": [name for kind in kinds for name in result[kind].values],
        "Source": [source for kind in kinds for source in result[f"{kind}_source"].values],
    }


def ranking_table(result: xr.Dataset) -> dict[str, Any]:
    if "model_f1" not in result:
        return {}
    ranked = result.sortby("model_f1", ascending=False)
    table = {"Model": ranked["model"].values, "F1": ranked["model_f1"].values}
    if "family" in ranked:
        table["Family by F1"] = ranked["family"].values
    for name, dim in (("precipitation_skill", "area"), ("target_value", "target")):
        for label in ranked[dim].values if name in ranked else ():
            table[f"S, {label}" if dim == "area" else str(label)] = (
                ranked[name].sel({dim: label}).values
            )
    return table
