"""The self-contained HTML report."""

import base64
import io
import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from netcs_jax.report import (
    charts,
    fingerprints,
    maps,
    modes,
    text,
    trend_text,
    trends,
    trust,
    trust_text,
)
from netcs_jax.report.style import by_target, diagnostic_name, figures, season_name

_TITLES = {
    "regions": "δ-MAPS regions and their network",
    "constrain": "netCS: models judged by their networks",
    "evaluate": "Causal model evaluation",
    "weigh": "Weights and estimates",
    "distances": "Distances",
    "adjust": "Dynamical adjustment",
}


def write_report(result: xr.Dataset, path: str | os.PathLike) -> None:
    """Write a result as one HTML file that needs nothing beside it."""
    environment = Environment(
        loader=PackageLoader("netcs_jax.report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"embedded": _embedded, "cell": _cell, "season_name": season_name}
    page = environment.get_template("page.html").render(
        result=result,
        title=_TITLES[result.attrs["workflow"]],
        text=text,
        charts=charts,
        maps=maps,
        modes=modes,
        trends=trends,
        trend_text=trend_text,
        fingerprints=fingerprints,
        ranking=_ranking_table(result),
        by_target=by_target(result),
        trust=trust,
        trust_text=trust_text,
        models=_model_table(result),
        regions=_region_table(result),
        inputs=_input_table(result),
        settings={
            name: ", ".join(map(str, np.atleast_1d(value)))
            for name, value in result.attrs.items()
            if name not in ("notes", "synthetic")
        },
    )
    Path(path).write_text(page, encoding="utf-8")


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=220, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return "–" if np.isnan(value) else figures(value)


def _model_table(result: xr.Dataset) -> dict[str, Any]:
    if "distance" not in result and "wwd" not in result:
        return {}
    distance = charts.model_distances(result)
    table: dict[str, Any] = {"Model": distance["model"].values}
    if "member_model" in result:
        table["Members"] = np.unique(result["member_model"], return_counts=True)[1]
    else:
        table["Members"] = result["model_members"].values
    if "model_family" in result:
        table["Family"] = result["model_family"].values
    table |= {diagnostic_name(row["diagnostic"].item()): row.values for row in distance}
    for target in result["target"].values if "weight" in result else ():
        weights = result["weight"].sel(target=target).values
        table[str(target)] = result["target_value"].sel(target=target).values
        table[f"{target} weight"] = [f"{weight:.4f}" if weight else "–" for weight in weights]
    return table


def _region_table(result: xr.Dataset) -> dict[str, Any]:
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


def _input_table(result: xr.Dataset) -> dict[str, Any]:
    if "member_source" not in result:
        return {}
    kinds = [kind for kind in ("reference", "member") if kind in result.dims]
    return {
        "Run": [name for kind in kinds for name in result[kind].values],
        "Source": [source for kind in kinds for source in result[f"{kind}_source"].values],
    }


def _ranking_table(result: xr.Dataset) -> dict[str, Any]:
    if "model_f1" not in result:
        return {}
    ranked = result.sortby("model_f1", ascending=False)
    table = {"Model": ranked["model"].values, "F1": ranked["model_f1"].values}
    if "family" in ranked:
        table["Family"] = ranked["family"].values
    for name, dim in (("precipitation_skill", "area"), ("target_value", "target")):
        for label in ranked[dim].values if name in ranked else ():
            table[f"S, {label}" if dim == "area" else str(label)] = (
                ranked[name].sel({dim: label}).values
            )
    return table
