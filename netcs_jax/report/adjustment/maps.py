"""Panels of fields over one colour bar, for grids and for stations."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from netcs_jax.report.adjustment.views import units_of
from netcs_jax.report.map_view import LAND, cut_longitudes, label_degrees
from netcs_jax.report.style import WIDTH, plain

_FLAT = 0.45


def trend_label(result: xr.Dataset) -> str:
    units = units_of(result)
    return f"Trend ({plain(units)} per decade)" if units else "Trend per decade"


def about_zero(*fields: xr.DataArray) -> Normalize:
    limit = np.nanquantile(np.abs([field.values for field in fields]), 0.99) or 1.0
    return Normalize(-limit, limit)


def in_one_piece(lon: np.ndarray) -> np.ndarray:
    """The longitudes, cut at their widest gap."""
    east = np.unique(lon % 360)
    west = east[(np.diff(east, append=east[0] + 360).argmax() + 1) % len(east)]
    return (lon - west) % 360 + west


def _points(result: xr.Dataset, field: xr.DataArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Longitudes as shown, latitudes and values, all of one shape."""
    if "station" in result.dims:
        return in_one_piece(result["lon"].values), result["lat"].values, field.values
    lon, order = cut_longitudes(result)
    across, up = np.meshgrid(lon, result["lat"].values)
    return across, up, field.values[:, order]


def panel_maps(
    result: xr.Dataset,
    panels: list[Any],
    colours: str,
    scale: Normalize,
    label: str,
    extend: Any = "both",
) -> Figure:
    """Titled fields over one colour bar. None leaves a place empty.

    A panel's third item, if any, is where to put dots, and its fourth where to hatch.
    """
    lon, lat, _ = _points(result, result["valid"])
    stretch = 1 / max(np.cos(np.deg2rad(lat.mean())), 0.5)
    shape = float(np.clip(stretch * np.ptp(lat) / max(np.ptp(lon), 1e-3), 0.24, 1.1))
    columns = (1 if shape < _FLAT else len(panels)) if len(panels) <= 3 else 2
    if len(panels) > 4 and shape > 0.7:
        shape = 0.7
    rows = -(-len(panels) // columns)
    figure = Figure((WIDTH, rows * ((WIDTH - 0.5) / columns * shape + 0.27) + 0.8))
    style = {"cmap": colormaps[colours].with_extremes(bad=LAND), "norm": scale}
    drawn = None
    for index, panel in enumerate(panels):
        if panel is not None:
            ax = figure.add_subplot(rows, columns, index + 1, title=panel[0])
            drawn = _draw(ax, result, panel[1], style)
            for mark, marked in zip((_dot, _hatch), panel[2:], strict=False):
                if marked is not None:
                    mark(ax, *_points(result, marked == 1))
            label_degrees(ax, 7 if columns == 1 else 4, 4)
            ax.tick_params(labelleft=index % columns == 0, labelbottom=index // columns == rows - 1)
    assert drawn is not None
    bar = {"location": "bottom", "shrink": 0.45, "aspect": 35, "pad": 0.03 / rows}
    figure.colorbar(drawn, ax=figure.axes, label=label, extend=extend, **bar)
    return figure


def _draw(ax: Axes, result: xr.Dataset, field: xr.DataArray, style: dict[str, Any]) -> Any:
    lon, lat, values = _points(result, field)
    if lon.ndim == 1 or min(lon.shape) < 2:
        ax.margins(0.08)
        share = _points(result, result["n_seasons"].fillna(0))[2].ravel() / result.sizes["year"]
        size = np.clip(4000 / lon.size, 4, 55) * (0.15 + 0.85 * share)
        marks = {"edgecolors": "0.25", "linewidths": 0.4, "plotnonfinite": True}
        return ax.scatter(lon.ravel(), lat.ravel(), size, values.ravel(), **marks, **style)
    mesh = ax.pcolormesh(lon[0], lat[:, 0], values, rasterized=True, **style)
    if "land" in result and not result["land"].all():
        ax.contour(*_points(result, result["land"] == 1), [0.5], colors="0.2", linewidths=0.4)
    return mesh


def _dot(ax: Axes, lon: np.ndarray, lat: np.ndarray, marked: np.ndarray) -> None:
    size = float(np.clip(700 / marked.size, 0.15, 5))
    ax.scatter(lon[marked], lat[marked], size, "black", lw=0, zorder=4)


def _hatch(ax: Axes, lon: np.ndarray, lat: np.ndarray, marked: np.ndarray) -> None:
    if lon.ndim == 1 or min(lon.shape) < 2:
        ax.scatter(lon[marked], lat[marked], 20, "black", marker="x", lw=0.6, zorder=4)
        return
    width, height = np.gradient(lon, axis=1)[marked], np.gradient(lat, axis=0)[marked]
    corners = np.column_stack([lon[marked] - width / 2, lat[marked] - height / 2])
    cells = list(map(Rectangle, map(tuple, corners), width, height))
    ax.add_collection(PatchCollection(cells, hatch="//////", fc="none", ec="0.15", lw=0, zorder=4))
