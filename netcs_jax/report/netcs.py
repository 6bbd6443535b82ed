"""Figures of δ-MAPS regions, their signals, and the causal network between them."""

from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter

from netcs_jax.report.constraints.charts import MOST_NAMED_MODELS
from netcs_jax.report.map_view import MapView, draw_links
from netcs_jax.report.style import TRUTH, WEIGHTED, WIDTH, plain, styled
from netcs_jax.report.views import require

_UNLINKED = "#f4dde6"
_PALETTE = (
    "#4477aa #ee6677 #228833 #ccbb44 #66ccee #aa3377 "
    "#ee8866 #44bb99 #9970ab #bbcc33 #ffaabb #a6761d"
)


def _by_strength(result: xr.Dataset) -> np.ndarray:
    return np.argsort(-result["strength"].values, kind="stable")


@styled
def plot_regions(result: xr.Dataset) -> Figure:
    """Each region in a colour of its own, with its label. An overlap goes to the stronger."""
    require(result, "mask", "find_regions or constrain")
    view = MapView(result, "Regions", key=False)
    order = _by_strength(result)
    owners, palette = view.owners(order), _PALETTE.split()
    shade = np.full(len(order), -1)
    pairs = np.concatenate(
        [
            [owners[1:].ravel(), owners[:-1].ravel()],
            [owners[:, 1:].ravel(), owners[:, :-1].ravel()],
        ],
        axis=1,
    )
    pairs = np.unique(np.hstack([pairs, pairs[::-1]]), axis=1)
    for place, region in enumerate(order):
        beside = shade[pairs[1, (pairs[0] == region) & (pairs[1] >= 0)]]
        turns = np.roll(np.arange(len(palette)), -place)
        shade[region] = turns[np.isin(turns, beside).argmin()]
        view.name(view.centre(owners, region), region)
    view.paint(owners, shade, cmap=ListedColormap(palette), vmin=0, vmax=len(palette) - 1)
    return view.figure


@styled
def plot_strength(result: xr.Dataset) -> Figure:
    """Each region's strength: the summed size of its covariances with linked regions."""
    require(result, "mask", "find_regions or constrain")
    view = MapView(result, "Strength", key=True)
    strength, order = result["strength"].values, _by_strength(result)
    owners = view.owners(order)
    high = strength.max() or 1
    low = min(strength[strength > 0].min(initial=high), high / 2)
    colours = mpl.colormaps["viridis"].with_extremes(under=_UNLINKED)
    shown = np.maximum(strength, low / 2)
    mesh = view.paint(owners, shown, cmap=colours, norm=LogNorm(low, high))
    for region in order:
        view.name(view.centre(owners, region), region)
    units = result["strength"].attrs.get("units")
    label = "Strength" + (f" ({plain(units[:-1])}²)" if units else "")
    axis = view.colour_bar(mesh, label, 0.25, 0.5).ax.xaxis
    axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
    axis.set_major_formatter(lambda x, _: f"{x:,.0f}" if x >= 1 else f"{x:g}")
    axis.set_minor_formatter(NullFormatter())
    if not strength.all():
        view.legend([Patch(fc=_UNLINKED, ec="0.25", lw=0.3, label="no significant link")])
    return view.figure


@styled
def plot_causal_network(result: xr.Dataset, *, most_links: int = 20) -> Figure:
    """The first reference's nodes, shaded by ACE, and the strongest lagged links between them.

    An arrow shows the path coefficient of largest size over the lags, and that lag in months.
    """
    require(result, "causal_link", "constrain")
    view = MapView(result, f"Causal network of {plain(result['reference'].values[0])}", key=True)
    nodes = result.indexes["region"].get_indexer(result.indexes["node"])
    ace = np.zeros(len(view.masks))
    ace[nodes] = result["reference_ace"].values[0]
    coefficients = result["path_coefficient"].fillna(0).values
    owners = view.owners(nodes[np.argsort(-ace[nodes])])
    shades = ListedColormap(mpl.colormaps["YlGn"](np.linspace(0.05, 0.62, 128)))
    mesh = view.paint(owners, ace, cmap=shades, vmin=0, vmax=np.nan_to_num(ace).max() or 1)
    centres = [view.centre(owners, node) for node in nodes]
    for at, node in zip(centres, nodes, strict=True):
        view.name(at, node, size=8)

    view.colour_bar(mesh, "Average causal effect", 0.08, 0.36)
    meaning = "Path coefficient; numbers on arrows are lags in months"
    draw_links(view, centres, coefficients, most_links, meaning)
    return view.figure


@styled
def plot_signal(result: xr.Dataset, region: Any = None) -> Figure:
    """A region's signal in the first reference, by default the strongest's (the paper's 3c)."""
    require(result, "signal", "find_regions or constrain")
    one = (
        result.isel(region=_by_strength(result)[0]) if region is None else result.sel(region=region)
    )
    years, signal = one["time"].dt.year + (one["time"].dt.month - 0.5) / 12, one["signal"].values
    units = one["signal"].attrs.get("units")
    figure = Figure((WIDTH, 2.2))
    ax = figure.add_subplot(title=f"Signal of region {plain(one['region'].item())}")
    for side, colour in ((signal > 0, TRUTH), (signal < 0, WEIGHTED)):
        ax.fill_between(years, signal, where=side, interpolate=True, color=colour, lw=0)
    ax.set(ylabel="Summed anomaly" + f" ({plain(units)})" * bool(units))
    ax.margins(x=0)
    return figure


@styled
def plot_wwd_by_region(result: xr.Dataset, *, most_regions: int = 12) -> Figure:
    """Each model's WWD, as the sum of its regions' distances times their shares of the strength."""
    require(result, "wwd_by_region", "constrain")
    parts = result["wwd_by_region"] * result["strength"] / result["strength"].sum()
    parts = parts.groupby("member_model").mean().transpose(..., "region")
    parts = parts.sortby(parts.sum("region"))[:MOST_NAMED_MODELS, _by_strength(result)]
    figure = Figure((WIDTH, 1.3 + 0.135 * len(parts)))
    ax, rows, left = figure.add_subplot(), -np.arange(len(parts)), np.zeros(len(parts))
    for part, colour in zip(parts.T[:most_regions], cycle(_PALETTE.split())):
        ax.barh(rows, part.fillna(0), 0.8, left, color=colour, label=plain(part["region"].item()))
        left = left + part.fillna(0).values
    if parts.shape[1] > most_regions:
        ax.barh(rows, parts.sum("region") - left, 0.8, left, color="0.8", label="others")
    ax.set_yticks(rows, list(map(plain, parts["member_model"].values)), size=6.5)
    ax.set(title="WWD by region", xlabel="WWD", ylim=(0.3 - len(rows), 0.7))
    figure.legend(title="Region", loc="outside right upper")
    return figure
