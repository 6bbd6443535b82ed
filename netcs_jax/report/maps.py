"""Maps of regions and of the networks between them. Coasts come from the data's own mask."""

from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from scipy.ndimage import distance_transform_edt

from netcs_jax.report.style import WIDTH, plain, require, styled

# Global maps are cut through Africa, which leaves each ocean in one piece.
_CUT = 21
_LAND, _UNLINKED = "#d4d1ca", "#f4dde6"
_PALETTE = (
    "#4477aa #ee6677 #228833 #ccbb44 #66ccee #aa3377 "
    "#ee8866 #44bb99 #9970ab #bbcc33 #ffaabb #a6761d"
)


class _Map:
    """Axes that show the land, and the result's regions in the same layout."""

    def __init__(self, result: xr.Dataset, title: str, *, key: bool) -> None:
        require(result, "mask", "find_regions or constrain")
        lat, lon = result["lat"].values, result["lon"].values
        if lon[-1] - lon[0] > 330:
            lon = (lon - _CUT) % 360 + _CUT
        order = np.argsort(lon)
        self.lat, self.lon = lat, lon[order]
        self.masks = result["mask"].values[:, :, order]
        self.labels = [plain(label) for label in result["region"].values]
        # Laid out in inches, so that the maps of one result line up.
        width, below = WIDTH - 0.6, 0.85 if key else 0.28
        height = width * np.clip(np.ptp(lat) / max(np.ptp(lon), 1), 0.2, 0.8)
        self.height = below + height + 0.26
        self.figure = Figure((WIDTH, self.height))
        self.figure.set_layout_engine("none")
        box = 0.5 / WIDTH, below / self.height, width / WIDTH, height / self.height
        self.ax = self.figure.add_axes(box, title=title, aspect="equal")
        land = ~result["valid"].values[:, order]
        self.fill(np.where(land, 1, np.nan), cmap=ListedColormap([_LAND]))
        self.ax.set(xlim=self.ax.get_xlim(), ylim=self.ax.get_ylim())
        for axis, text in ((self.ax.xaxis, _longitude), (self.ax.yaxis, _latitude)):
            axis.set_major_locator(MaxNLocator(7 if text is _longitude else 5, steps=[1, 3, 6, 10]))
            axis.set_major_formatter(text)

    def fill(self, values: np.ndarray, **colours: Any) -> Any:
        return self.ax.pcolormesh(self.lon, self.lat, values, rasterized=True, **colours)

    def owners(self, regions: np.ndarray) -> np.ndarray:
        """For each cell the first of `regions` that holds it, or −1."""
        masks = self.masks[regions]
        return np.where(masks.any(axis=0), regions[masks.argmax(axis=0)], -1)

    def paint(self, owners: np.ndarray, values: np.ndarray, **colours: Any) -> Any:
        """Fill each region with its value, and draw the borders along cell edges."""
        mesh = self.fill(np.where(owners < 0, np.nan, values[owners]), **colours)
        corners = np.asarray(mesh.get_coordinates())
        x, y = corners[0, :, 0], corners[:, 0, 1]
        row, column = np.nonzero(np.diff(owners, axis=0))
        self.ax.hlines(y[row + 1], x[column], x[column + 1], color="0.25", lw=0.3)
        row, column = np.nonzero(np.diff(owners, axis=1))
        self.ax.vlines(x[column + 1], y[row], y[row + 1], color="0.25", lw=0.3)
        return mesh

    def centre(self, owners: np.ndarray, region: Any) -> tuple[float, float]:
        """The innermost cell of what shows of a region; a centroid could lie on land."""
        shown = owners == region if (owners == region).any() else self.masks[region]
        depth = np.asarray(distance_transform_edt(np.pad(shown, 1)))[1:-1, 1:-1]
        deepest = np.argwhere(depth == depth.max())
        row, column = deepest[
            np.abs(deepest - np.argwhere(shown).mean(axis=0)).sum(axis=1).argmin()
        ]
        return float(self.lon[column]), float(self.lat[row])

    def name(self, at: tuple[float, float], region: Any, size: int = 6) -> None:
        box = {"boxstyle": "round,pad=0.18", "fc": "white", "ec": "0.3", "lw": 0.4, "alpha": 0.9}
        self.ax.text(
            *at, self.labels[region], size=size, ha="center", va="center", bbox=box, zorder=6
        )

    def colour_bar(self, mappable: Any, label: str, left: float, width: float) -> Any:
        axes = self.figure.add_axes((left, 0.42 / self.height, width, 0.1 / self.height))
        return self.figure.colorbar(mappable, cax=axes, orientation="horizontal", label=label)

    def legend(self, handles: list[Any], title: str | None = None) -> None:
        corner = 0.99, 0.6 / self.height
        self.figure.legend(
            handles=handles,
            title=title,
            ncols=4,
            columnspacing=1,
            loc="upper right",
            bbox_to_anchor=corner,
        )


def _longitude(x: float, _: Any) -> str:
    east = (x + 180) % 360 - 180
    return f"{abs(east):g}°" + ("" if east in (0, -180) else "E" if east > 0 else "W")


def _latitude(y: float, _: Any) -> str:
    return f"{abs(y):g}°" + ("" if y == 0 else "N" if y > 0 else "S")


def _by_strength(result: xr.Dataset) -> np.ndarray:
    return np.argsort(-result["strength"].values, kind="stable")


@styled
def plot_regions(result: xr.Dataset) -> Figure:
    """Each region in a colour of its own, with its label. An overlap goes to the stronger."""
    view = _Map(result, "Regions", key=False)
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
    view = _Map(result, "Strength", key=True)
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
    view = _Map(result, f"Causal network of {plain(result['reference'].values[0])}", key=True)
    nodes = result.indexes["region"].get_indexer(result.indexes["node"])
    ace = np.zeros(len(view.masks))
    ace[nodes] = result["reference_ace"].values[0]
    owners = view.owners(nodes[np.argsort(-ace[nodes])])
    shades = ListedColormap(mpl.colormaps["YlGn"](np.linspace(0.05, 0.62, 128)))
    mesh = view.paint(owners, ace, cmap=shades, vmin=0, vmax=ace.max())
    centres = [view.centre(owners, node) for node in nodes]
    for at, node in zip(centres, nodes, strict=True):
        view.name(at, node, size=8)

    paths = result["path_coefficient"].values * ~np.eye(len(nodes), dtype=bool)[:, :, None]
    lag = np.abs(paths).argmax(axis=2)
    peak = np.take_along_axis(paths, lag[:, :, None], axis=2)[:, :, 0]
    links = sorted(np.argwhere(peak), key=lambda pair: abs(peak[tuple(pair)]))
    limit = np.abs(peak).max()
    written = list(np.array(centres))
    for cause, effect in links[-most_links:]:
        share = peak[cause, effect] / limit
        course = _arrow(view, centres[cause], centres[effect], share)
        clearance = np.linalg.norm(course[:, None] - np.array(written), axis=2).min(axis=1)
        written.append(course[np.minimum(clearance, 0.04 * np.ptp(view.lon)).argmax()])
        box = {"boxstyle": "circle,pad=0.1", "fc": "white", "ec": "none"}
        style = {"size": 5.5, "ha": "center", "va": "center", "color": _stroke(share)["color"]}
        x, y = written[-1]
        view.ax.text(x, y, str(lag[cause, effect]), style, bbox=box, zorder=5)
    if len(links) > most_links:
        view.ax.set_title(
            f"the {most_links} strongest of {len(links)} linked pairs", loc="right", size=8
        )

    view.colour_bar(mesh, "Average causal effect", 0.08, 0.36)
    sizes = [size for size in (limit, limit / 3, -limit / 3, -limit) if (peak * size > 0).any()]
    handles = [
        Line2D([], [], **_stroke(size / limit), label=f"{size:+.2f}".replace("-", "−"))
        for size in sizes
    ]
    view.legend(handles, "Path coefficient; numbers on arrows are lags in months")
    return view.figure


def _stroke(share: float) -> dict[str, Any]:
    return {"color": "#b2182b" if share > 0 else "#2166ac", "linewidth": 0.4 + 2.2 * abs(share)}


def _arrow(view: _Map, start: tuple, end: tuple, share: float) -> np.ndarray:
    """Draw a curved arrow, and return points on it, from its middle outwards."""
    across = np.array([end[1] - start[1], start[0] - end[0]])
    # Opposite links bend to opposite sides, and long ones less, to stay on the map.
    bend = min(0.2, 0.17 * np.ptp(view.lat) / max(float(np.hypot(*across)), 1e-9))
    view.ax.add_patch(
        FancyArrowPatch(
            start,
            end,
            connectionstyle=f"arc3,rad={bend}",
            arrowstyle="-|>",
            mutation_scale=8,
            shrinkA=6,
            shrinkB=7,
            zorder=4,
            **_stroke(share),
        )
    )
    along = np.array([0.5, 0.6, 0.4, 0.7, 0.3, 0.8, 0.2])[:, None]
    return (1 - along) * start + along * end + 2 * along * (1 - along) * bend * across
