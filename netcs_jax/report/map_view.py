"""A map with its land, and what can be drawn on it. Coasts come from the data's own mask."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import distance_transform_edt

from netcs_jax.report.style import WIDTH, plain

# Global maps are cut through Africa, which leaves each ocean in one piece.
_CUT = 21
LAND = "#d4d1ca"


class MapView:
    """Axes that show the land, and the result's regions in the same layout."""

    def __init__(self, result: xr.Dataset, title: str, *, key: bool) -> None:
        self.lat, (self.lon, self.order) = result["lat"].values, cut_longitudes(result)
        if "mask" in result:
            self.masks = result["mask"].values[:, :, self.order]
        self.labels = [
            plain(x) for x in result["region" if "mask" in result else "component"].values
        ]
        # Laid out in inches, so that the maps of one result line up.
        width, below = WIDTH - 0.6, 0.85 if key else 0.28
        height = width * np.clip(np.ptp(self.lat) / max(np.ptp(self.lon), 1), 0.2, 0.8)
        self.height = below + height + 0.26
        self.figure = Figure((WIDTH, self.height))
        self.figure.set_layout_engine("none")
        box = 0.5 / WIDTH, below / self.height, width / WIDTH, height / self.height
        self.ax = self.figure.add_axes(box, title=title, aspect="equal")
        self.fill(
            np.where(result["valid"].values[:, self.order], np.nan, 1), cmap=ListedColormap([LAND])
        )
        self.ax.set(xlim=self.ax.get_xlim(), ylim=self.ax.get_ylim())
        label_degrees(self.ax, 7, 5)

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


def label_degrees(ax: Axes, across: int, up: int) -> None:
    """Label both axes in degrees, with at most so many intervals."""
    for axis, text, most in ((ax.xaxis, _longitude, across), (ax.yaxis, _latitude, up)):
        axis.set_major_locator(MaxNLocator(most, steps=[1, 3, 6, 10]))
        axis.set_major_formatter(text)


def _longitude(x: float, _: Any) -> str:
    east = (x + 180) % 360 - 180
    return f"{abs(east):g}°" + ("" if east in (0, -180) else "E" if east > 0 else "W")


def _latitude(y: float, _: Any) -> str:
    return f"{abs(y):g}°" + ("" if y == 0 else "N" if y > 0 else "S")


def cut_longitudes(result: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The longitudes as shown, and the order of the columns that goes with them."""
    lon = result["lon"].values
    if lon[-1] - lon[0] > 330:
        lon = (lon - _CUT) % 360 + _CUT
    return np.sort(lon), np.argsort(lon)


def draw_links(view: MapView, centres: list, strength: np.ndarray, most: int, meaning: str) -> None:
    """Arrows for the `most` pairs of largest `strength[cause, effect, lag]`, at their peak lag."""
    strength = strength * ~np.eye(len(centres), dtype=bool)[:, :, None]
    lag = np.abs(strength).argmax(axis=2)
    peak = np.take_along_axis(strength, lag[:, :, None], axis=2)[:, :, 0]
    links = sorted(np.argwhere(peak), key=lambda pair: abs(peak[tuple(pair)]))
    limit, written = np.abs(peak).max(), list(np.array(centres))
    for cause, effect in links[-most:]:
        share = peak[cause, effect] / limit
        course = _arrow(view, centres[cause], centres[effect], share)
        clearance = np.linalg.norm(course[:, None] - np.array(written), axis=2).min(axis=1)
        written.append(course[np.minimum(clearance, 0.04 * np.ptp(view.lon)).argmax()])
        box = {"boxstyle": "circle,pad=0.1", "fc": "white", "ec": "none"}
        style = {"size": 5.5, "ha": "center", "va": "center", "color": _stroke(share)["color"]}
        x, y = written[-1]
        view.ax.text(x, y, str(lag[cause, effect]), style, bbox=box, zorder=5)
    if not 0 < len(links) <= most:
        shown = f"the {most} strongest of {len(links)} linked pairs" if links else "no lagged link"
        view.ax.set_title(shown, loc="right", size=8)
    sizes = [size for size in (limit, limit / 3, -limit / 3, -limit) if (peak * size > 0).any()]
    handles = [
        Line2D([], [], **_stroke(size / limit), label=f"{size:+.2f}".replace("-", "−"))
        for size in sizes
    ]
    if handles:
        view.legend(handles, meaning)


def _stroke(share: float) -> dict[str, Any]:
    return {"color": "#b2182b" if share > 0 else "#2166ac", "linewidth": 0.4 + 2.2 * abs(share)}


def _arrow(view: MapView, start: tuple, end: tuple, share: float) -> np.ndarray:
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
