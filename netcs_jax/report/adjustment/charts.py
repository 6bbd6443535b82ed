"""Figures of a dynamical adjustment, for grids and for stations."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from netcs_jax.report.adjustment.maps import about_zero, in_one_piece, panel_maps, trend_label
from netcs_jax.report.adjustment.views import as_one_run, units_of
from netcs_jax.report.style import COLOURS, TRUTH, WIDTH, plain, styled
from netcs_jax.report.views import by_method, require


@styled
def plot_trends(result: xr.Dataset) -> Figure:
    """The total trend, and each method's dynamic and thermodynamic part, dotted if significant."""
    return _trends(as_one_run(result), "dynamic", "thermodynamic")


@styled
def plot_adjusted(result: xr.Dataset) -> Figure:
    """The total trend, and what each method leaves of it without the circulation's part."""
    return _trends(as_one_run(result), "adjusted")


def _trends(result: xr.Dataset, *parts: str) -> Figure:
    end = "_trend_percent" if "anomaly_trend_percent" in result else "_trend"

    def panel(title: str, one: xr.Dataset, part: str) -> tuple:
        return title, one[part + end], one.get(f"{part}_trend_significant")

    panels: list[Any] = [panel("Total", result, "anomaly")]
    for name, one in by_method(result).items():
        panels += [panel(f"{part.capitalize()}, {plain(name)}", one, part) for part in parts]
    scale = about_zero(*(each[1] for each in panels))
    if len(parts) > 1 and len(panels) > 3:
        panels.insert(1, None)
    label = trend_label(result) if end == "_trend" else "Trend (% per decade)"
    return panel_maps(result, panels, "RdBu_r", scale, label)


@styled
def plot_agreement(result: xr.Dataset) -> Figure:
    """The methods' mean dynamic trend, dotted where they differ in its sign, and their range."""
    result = as_one_run(result)
    if len(by_method(result)) < 2:
        raise ValueError("This figure needs a result of several methods")
    trends = result["dynamic_trend"]
    mean, low, high = (
        getattr(trends, x)("method_name", skipna=False) for x in ("mean", "min", "max")
    )
    panels = [
        ("Mean dynamic trend", mean, (low < 0) & (high > 0)),
        ("Half the methods' range", (high - low) / 2),
    ]
    return panel_maps(result, panels, "RdBu_r", about_zero(mean, high - mean), trend_label(result))


@styled
def plot_r2(result: xr.Dataset) -> Figure:
    """The variance explained in years that the fit never saw, of single steps and of seasons."""
    result = as_one_run(result)
    steps = "Days" if result.attrs["time_step"] == "day" else "Months"
    panels = [
        (f"{label}, {plain(name)}: median {one[score].to_series().median():.2f}", one[score])
        for name, one in by_method(result).items()
        for label, score in ((steps, "r2"), ("Seasons", "seasonal_r2"))
    ]
    return panel_maps(result, panels, "viridis", Normalize(0, 1), "R² in left-out years", "min")


@styled
def plot_area_mean(result: xr.Dataset) -> Figure:
    """The area mean of each season's anomaly, of its dynamic part, and of what is left."""
    result = as_one_run(result)
    figure = Figure((WIDTH, 4.2))
    axes, years = figure.subplots(2, sharex=True, sharey=True), result["year"].values
    every = np.arange(years[0], years[-1] + 1)
    series = result[[f"{part}_area_mean" for part in ("anomaly", "dynamic", "adjusted")]]
    series = series.reindex(year=every)
    units = units_of(result)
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


@styled
def plot_truth(result: xr.Dataset) -> Figure:
    """The twin's dynamic trend over land, and each method's, hatched where its sign is wrong."""
    result, truth = _truth(result)
    panels: list[Any] = [("Truth", truth)]
    for name, estimate in _estimates(result).items():
        wrong = estimate * truth < 0
        right = 1 - float(wrong.sum() / (estimate * truth).count())
        panels.append((f"{plain(name)}: {right:.0%} of the signs right", estimate, None, wrong))
    return panel_maps(result, panels, "RdBu_r", about_zero(truth), trend_label(result))


@styled
def plot_density(result: xr.Dataset) -> Figure:
    """Each method's dynamic trends over land against the twin's, as counts of places."""
    result, truth = _truth(result)
    estimates = _estimates(result)
    columns = min(len(estimates), 4)
    rows = -(-len(estimates) // columns)
    figure = Figure((WIDTH, rows * min((WIDTH - 1) / columns, 2.8) + 0.7))
    limit = 1.03 * max(float(np.abs(x).max()) for x in (truth, *estimates.values()))
    edges = np.linspace(-limit, limit, int(np.clip(1.5 * float(truth.count()) ** 0.5, 10, 70)))
    scale, drawn = LogNorm(1, max(float(truth.count()) / 20, 4)), None
    for index, (name, estimate) in enumerate(estimates.items()):
        x, y = (each.values[(truth * estimate).notnull().values] for each in (truth, estimate))
        ax = figure.add_subplot(rows, columns, index + 1, aspect="equal")
        drawn = ax.hist2d(x, y, [edges, edges], cmin=1, norm=scale, cmap="viridis")[3]
        ax.axline((0, 0), slope=1, color=TRUTH, lw=0.7)
        r2 = 1 - np.mean((y - x) ** 2) / x.var()
        ax.set_title(f"{plain(name)}\nR² {r2:.2f}, slope {np.polyfit(x, y, 1)[0]:.2f}", size=8)
        ax.tick_params(labelleft=index % columns == 0)
    assert drawn is not None
    figure.supxlabel(f"Truth. {trend_label(result)}", size=8)
    figure.supylabel("Estimate", size=8)
    figure.colorbar(drawn, ax=figure.axes, label="Places", extend="max", shrink=0.7)
    return figure


def _truth(result: xr.Dataset) -> tuple[xr.Dataset, xr.DataArray]:
    require(result, "true_dynamic_trend", "with_truth")
    result = as_one_run(result)
    return result, result["true_dynamic_trend"].where(result["land"] == 1)


def _estimates(result: xr.Dataset) -> dict[str, xr.DataArray]:
    """Over land, and last the total trend less its mean there."""
    total = result["anomaly_trend"].where(land := result["land"] == 1)
    found = {name: one["dynamic_trend"].where(land) for name, one in by_method(result).items()}
    return found | {"baseline": total - total.mean()}


@styled
def plot_sensitivity(result: xr.Dataset, **place: Any) -> Figure:
    """How much the dynamic part rises for a lasting anomaly of one unit in each cell.

    It is that of the area mean, or of one `place`, such as `station="Trento"` or `lat=46, lon=11`.
    """
    result = as_one_run(result)
    require(result, "sensitivity" if place else "area_sensitivity", "adjust by a regression")
    nearest = None if "station" in place else "nearest"
    if "lon" in place:
        place["lon"] = (place["lon"] - result["lon"].values[0]) % 360 + result["lon"].values[0]
    maps = result["sensitivity"].sel(place, nearest) if place else result["area_sensitivity"]
    maps = maps.drop_vars(["lat", "lon", "station"], errors="ignore")
    maps = maps.rename(circulation_lat="lat", circulation_lon="lon")
    used = (abs(maps) > 0).any([dim for dim in maps.dims if dim not in ("lat", "lon")])
    maps = maps.isel(lat=used.any("lon").values, lon=used.any("lat").values)
    maps = maps.assign_coords(lon=in_one_piece(maps["lon"].values)).sortby("lon")
    if "method_name" not in maps.dims:
        maps = maps.expand_dims("method_name")
    each = maps.stack(panel=[dim for dim in maps.dims if dim not in ("lat", "lon")])
    # Fields differ in units, so each panel is scaled to its own largest value.
    panels = [
        (f"{plain(', '.join(one['panel'].item()))}: largest {size:.2g}", one / size)
        for one in each.transpose("panel", ...)
        if (size := float(np.abs(one).max())) > 0
    ]
    shown = xr.Dataset({"valid": panels[0][1].notnull()})
    return panel_maps(shown, panels, "RdBu_r", Normalize(-1, 1), "Share of the largest", "neither")
