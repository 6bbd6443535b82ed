"""Figures of a dynamical adjustment, for grids and for stations."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from netcs_jax.report.map_view import LAND, cut_longitudes, label_degrees
from netcs_jax.report.style import COLOURS, TRUTH, WIDTH, plain, styled
from netcs_jax.report.views import by_method, require

_FLAT = 0.45


@styled
def plot_trends(result: xr.Dataset) -> Figure:
    """The total trend, and each method's dynamic and thermodynamic part, on one scale."""
    require(result, "dynamic_trend", "adjust")
    panels = {"Total": result["anomaly_trend"]}
    if "true_dynamic_trend" in result:
        panels["Dynamic, truth"] = result["true_dynamic_trend"]
    first = len(panels)
    for name, one in by_method(result).items():
        panels[f"Dynamic, {plain(name)}"] = one["dynamic_trend"]
        panels[f"Thermodynamic, {plain(name)}"] = one["thermodynamic_trend"]
    shown: list[Any] = list(panels.items())
    if first == 1 and len(shown) > 3:
        shown.insert(1, None)
    return _maps(result, shown, "RdBu_r", _about_zero(*panels.values()), _trend_label(result))


@styled
def plot_agreement(result: xr.Dataset) -> Figure:
    """The methods' mean dynamic trend, dotted where they differ in its sign, and their range."""
    require(result, "dynamic_trend", "adjust")
    if len(by_method(result)) < 2:
        raise ValueError("This figure needs a result of several methods")
    trends = result["dynamic_trend"]
    mean, low, high = (
        getattr(trends, x)("method_name", skipna=False) for x in ("mean", "min", "max")
    )
    panels = [("Mean dynamic trend", mean), ("Half the methods' range", (high - low) / 2)]
    figure = _maps(result, panels, "RdBu_r", _about_zero(mean, high - mean), _trend_label(result))
    lon, lat, split = _points(result, (low < 0) & (high > 0))
    size = float(np.clip(1500 / split.size, 0.15, 5))
    figure.axes[0].scatter(lon[split], lat[split], size, "black", lw=0, zorder=4)
    return figure


@styled
def plot_r2(result: xr.Dataset) -> Figure:
    """The variance explained in years that the fit never saw, of single steps and of seasons."""
    require(result, "r2", "adjust")
    steps = "Days" if result.attrs["time_step"] == "day" else "Months"
    panels = [
        (f"{label}, {plain(name)}: median {one[score].to_series().median():.2f}", one[score])
        for name, one in by_method(result).items()
        for label, score in ((steps, "r2"), ("Seasons", "seasonal_r2"))
    ]
    return _maps(result, panels, "viridis", Normalize(0, 1), "R² in left-out years", "min")


@styled
def plot_area_mean(result: xr.Dataset) -> Figure:
    """The area mean of each season's anomaly, of its dynamic part, and of what is left."""
    require(result, "dynamic_area_mean", "adjust")
    figure = Figure((WIDTH, 4.2))
    axes, years = figure.subplots(2, sharex=True, sharey=True), result["year"].values
    every = np.arange(years[0], years[-1] + 1)
    series = result[[f"{part}_area_mean" for part in ("anomaly", "dynamic", "adjusted")]]
    series = series.reindex(year=every)
    units = result["anomaly"].attrs.get("units")
    for ax, part in zip(axes, ("dynamic", "adjusted"), strict=True):
        ax.axhline(0, color="0.8", lw=0.6)
        ax.plot(every, series["anomaly_area_mean"], "o-", color="0.6", lw=1, ms=2, label="anomaly")
        for index, (name, one) in enumerate(by_method(series).items()):
            colour = COLOURS[index % len(COLOURS)]
            ax.plot(every, one[f"{part}_area_mean"], color=colour, lw=1.2, label=plain(name))
        ax.set(title=part.capitalize(), ylabel="Anomaly" + (f" ({plain(units)})" if units else ""))
        ax.spines[["top", "right"]].set_visible(False)
    if "true_dynamic_area_mean" in result:
        truth = result["true_dynamic_area_mean"]
        axes[0].plot(years, truth, color=TRUTH, lw=1, ls="--", label="truth")
    axes[1].xaxis.get_major_locator().set_params(integer=True)
    lines = axes[0].lines[1:]
    figure.legend(lines, [x.get_label() for x in lines], loc="outside lower center", ncols=7)
    return figure


def _trend_label(result: xr.Dataset) -> str:
    units = result["anomaly"].attrs.get("units")
    return f"Trend ({plain(units)} per decade)" if units else "Trend per decade"


def _about_zero(*fields: xr.DataArray) -> Normalize:
    limit = np.nanquantile(np.abs([field.values for field in fields]), 0.99) or 1.0
    return Normalize(-limit, limit)


def _points(result: xr.Dataset, field: xr.DataArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Longitudes as shown, latitudes and values, all of one shape."""
    if "station" in result.dims:
        east = np.unique(result["lon"].values % 360)
        west = east[(np.diff(east, append=east[0] + 360).argmax() + 1) % len(east)]
        return (result["lon"].values - west) % 360 + west, result["lat"].values, field.values
    lon, order = cut_longitudes(result)
    across, up = np.meshgrid(lon, result["lat"].values)
    return across, up, field.values[:, order]


def _maps(
    result: xr.Dataset,
    panels: list[Any],
    colours: str,
    scale: Normalize,
    label: str,
    extend: Any = "both",
) -> Figure:
    """Titled fields over one colour bar. None leaves a place empty."""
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
    if "land" in result:
        ax.contour(*_points(result, result["land"]), [0.5], colors="0.2", linewidths=0.4)
    return mesh
