"""What all figures share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from netcs_jax.report.views import units_of
from netcs_jax.workflows.results import upgraded

Parameters = ParamSpec("Parameters")

WIDTH = 7.2
"""Inches: two columns of a journal."""
EQUAL, WEIGHTED, TRUTH = "#8c8c8c", "#0072b2", "#d55e00"
BEST = "#009e73"
COLOURS = WEIGHTED, "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#882255", "#000000"
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.linewidth": 0.6,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def styled(draw: Callable[Parameters, Figure]) -> Callable[Parameters, Figure]:
    """Draw in the house style, leaving the user's own settings as they are."""

    @functools.wraps(draw)
    def with_style(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Figure:
        with mpl.rc_context(_STYLE):
            return draw(*map(upgraded, args), **kwargs)  # pyright: ignore[reportCallIssue]

    return with_style


def plain(text: Any) -> str:
    """The user's text, such that Matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


def target_label(result: xr.Dataset, target: Any) -> str:
    if target == "pr_change" and "land" in result.attrs:
        return "Change in land precipitation (mm/day)"
    return plain(f"{target} ({units})" if (units := units_of(result, target)) else target)


def label_points(ax: Axes, points: np.ndarray, labels: Sequence[str]) -> None:
    """Write each label at the nearest free spot, with a line to its point if that is far."""
    figure: Any = ax.figure
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    pixels, scale = ax.transData.transform(points), figure.dpi / 72
    frame = ax.get_window_extent()
    taken = [Bbox([point - 3.5 * scale, point + 3.5 * scale]) for point in pixels]
    turns = np.deg2rad([0, 180, 90, 270, 45, 135, 315, 225, 20, 160, 340, 200])
    ways = np.stack([np.cos(turns), np.sin(turns)], axis=1)
    crowding = (np.linalg.norm(pixels[:, None] - pixels, axis=2) < 40 * scale).sum(axis=1)

    for index in np.argsort(-crowding, kind="stable"):
        text = ax.text(0, 0, plain(labels[index]), size=6, ha="center", va="center", zorder=5)
        half = np.array(text.get_window_extent().size) / 2 + 0.6 * scale
        spots = []
        for reach in (4.5, 10, 17, 26, 36, 48):
            for way in ways:
                anchor = pixels[index] + way * reach * scale
                centre = anchor + way / np.abs(way).max() * half
                box = Bbox([centre - half, centre + half])
                outside = not (frame.contains(*box.p0) and frame.contains(*box.p1))
                spots.append((box.count_overlaps(taken) + 9 * outside, reach, centre, anchor, box))
        _, reach, centre, anchor, box = min(spots, key=lambda spot: spot[:2])
        taken.append(box)
        centre, anchor = ax.transData.inverted().transform([centre, anchor])
        text.set_position(tuple(centre))
        if reach > 5:
            line = np.stack([points[index], anchor], axis=1)
            ax.plot(*line, color="0.45", lw=0.4, zorder=2, scalex=False, scaley=False)
