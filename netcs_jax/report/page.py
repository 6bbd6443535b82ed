"""The self-contained HTML report."""

import base64
import io
import os
from typing import Any

import numpy as np
import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from netcs_jax.report import netcs as maps, projection, scoring as scores, tables, text, views
from netcs_jax.report.adjustment import charts as trends, text as trend_text
from netcs_jax.report.constraints import charts, ensemble, text as trust_text, trust
from netcs_jax.report.evaluation import charts as fingerprints, modes
from netcs_jax.report.spelling import figures, season_name
from netcs_jax.report.views import by_target
from netcs_jax.workflows.results import upgraded
from netcs_jax.writing import replacing

_SHOWN_ABOVE = "notes", "distance_notes", "synthetic"
_TITLES = {
    "regions": "δ-MAPS regions and their network",
    "constrain": "netCS: models judged by their networks",
    "evaluate": "Causal model evaluation",
    "weigh": "Weights and estimates",
    "project": "Constrained projections",
    "distances": "Distances",
    "scores": "Methods side by side",
    "adjust": "Dynamical adjustment",
}


def write_report(result: xr.Dataset, path: str | os.PathLike) -> None:
    """Write a result as one HTML file that needs nothing beside it."""
    result = upgraded(result)
    environment = Environment(
        loader=PackageLoader("netcs_jax.report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"embedded": _embedded, "cell": _cell, "season_name": season_name}
    page = environment.get_template("page.html").render(
        result=result,
        title=_TITLES[result.attrs["workflow"]],
        text=text,
        views=views,
        charts=charts,
        maps=maps,
        ensemble=ensemble,
        projection=projection,
        modes=modes,
        scores=scores,
        trends=trends,
        trend_text=trend_text,
        fingerprints=fingerprints,
        ranking=tables.ranking_table(result),
        by_target=by_target(result),
        trust=trust,
        trust_text=trust_text,
        models=tables.model_table(result),
        regions=tables.region_table(result),
        inputs=tables.input_table(result),
        settings={
            name: x for name, x in views.settings(result).items() if name not in _SHOWN_ABOVE
        },
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=220, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return "–" if np.isnan(value) else figures(value)
