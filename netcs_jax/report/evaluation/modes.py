"""Maps of varimax modes and of the network between them."""

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.figure import Figure

from netcs_jax.report.map_view import LAND, MapView, cut_longitudes, draw_links
from netcs_jax.report.spelling import season_name
from netcs_jax.report.style import WIDTH, plain, styled
from netcs_jax.report.views import one_season, require


@styled
def plot_loadings(result: xr.Dataset, season: str | None = None) -> Figure:
    """One small map a component, scaled to its largest loading. By default the first season."""
    require(result, "loadings", "evaluate")
    one, (lon, order) = one_season(result, season), cut_longitudes(result)
    count, lat = one.sizes["component"], one["lat"].values
    columns = min(count, 4 if count <= 20 else 5)
    rows, shape = -(-count // columns), np.clip(np.ptp(lat) / max(np.ptp(lon), 1), 0.3, 1)
    panel = WIDTH / columns * shape + 0.15
    figure = Figure((WIDTH, height := rows * panel + 0.62))
    figure.set_layout_engine("none")
    colours = colormaps["RdBu_r"].with_extremes(bad=LAND)
    for index, loading in enumerate(one["loadings"].where(one["valid"]).values):
        left, top = index % columns / columns, 1 - index // columns * panel / height
        ax = figure.add_axes(
            (left + 0.005, top - panel / height, 1 / columns - 0.01, (panel - 0.17) / height)
        )
        ax.set(xticks=[], yticks=[])
        scaled = loading[:, order] / np.nanmax(loading)
        ax.pcolormesh(lon, lat, scaled, cmap=colours, vmin=-1, vmax=1, rasterized=True)
        ax.set_title(
            f"{one['component'].values[index]}: {one['explained'].values[index]:.1%}",
            size=6.5,
            pad=1.5,
        )
    bar = figure.add_axes((0.3, 0.42 / height, 0.4, 0.08 / height))
    figure.colorbar(
        figure.axes[0].collections[0],
        bar,
        orientation="horizontal",
        label="Loading over its largest value",
    )
    return figure


@styled
def plot_network(
    result: xr.Dataset,
    season: str | None = None,
    *,
    member: str | None = None,
    most_links: int = 40,
) -> Figure:
    """The strongest lagged links of a member, or else of the run that the modes come from."""
    require(result, "loadings", "evaluate")
    one = one_season(result, season)
    if member is None and "reference" in one.dims:
        name, strength = (
            one["reference"].values[0],
            (one["reference_value"] * one["reference_link"])[0],
        )
    else:
        name = member or one["member"].values[0]
        if name not in one["member"].values:
            raise ValueError(f"The result has no member {name}")
        strength = (one["causal_value"] * one["causal_link"]).sel(member=name)
    view = MapView(
        one, f"Causal network of {plain(name)}, {season_name(one['season'].item())}", key=True
    )
    loadings = one["loadings"].values[:, :, view.order]
    peaks = loadings.reshape(len(loadings), -1).argmax(axis=1)
    shading = (loadings / loadings.max(axis=(1, 2), keepdims=True)).max(axis=0)
    view.fill(np.where(shading > 0.4, shading, np.nan), cmap="YlGn", vmin=0.3, vmax=2.2)
    rows, columns = np.unravel_index(peaks, shading.shape)
    centres = list(zip(view.lon[columns].tolist(), view.lat[rows].tolist(), strict=True))
    for index, centre in enumerate(centres):
        view.name(centre, index)
    step = f"{result.attrs['block']} {result.attrs['time_step']}s".replace("1 months", "a month")
    meaning = f"MCI partial correlation; numbers on arrows are lags in steps of {step}"
    draw_links(view, centres, (strength * (strength["lag"] > 0)).values, most_links, meaning)
    return view.figure
