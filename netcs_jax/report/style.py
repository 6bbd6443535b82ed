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

Parameters = ParamSpec("Parameters")

WIDTH = 7.2
"""Inches: two columns of a journal."""
EQUAL, WEIGHTED, TRUTH = "#8c8c8c", "#0072b2", "#d55e00"
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.linewidth": 0.6,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
_DIAGNOSTICS = {"wwd": "WWD", "d_ace": "D_ACE", "d_f1": "1 − F1"}


def styled(draw: Callable[Parameters, Figure]) -> Callable[Parameters, Figure]:
    """Draw in the house style, leaving the user's own settings as they are."""

    @functools.wraps(draw)
    def with_style(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Figure:
        with mpl.rc_context(_STYLE):
            return draw(*args, **kwargs)

    return with_style


def plain(text: Any) -> str:
    """The user's text, such that Matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


def diagnostic_name(name: Any) -> str:
    return _DIAGNOSTICS.get(str(name), str(name))


def target_label(target: Any) -> str:
    if target == "pr_change":
        return "Change in land precipitation (mm/day)"
    return f"{target} (K)" if target in ("ECS", "TCR") else plain(target)


def require(result: xr.Dataset, name: str, made_by: str) -> None:
    if name not in result:
        raise ValueError(f"This figure needs a result of {made_by}")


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


def one_season(result: xr.Dataset, season: str | None) -> xr.Dataset:
    """The named season of a result, or its first."""
    return result.isel(season=0) if season is None else result.sel(season=season)


def by_method(result: xr.Dataset) -> dict[str, xr.Dataset]:
    """A result of `adjust` for each of its methods, be they one or several."""
    if "method_name" not in result.dims:
        return {str(result["method_name"].item()): result}
    return {str(name): result.sel(method_name=name) for name in result["method_name"].values}


def season_name(season: Any) -> str:
    return "all year" if season == "all" else str(season)


def figures(value: float) -> str:
    """Four significant figures."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:#.4g}"


def aligned(table: dict[str, list[str]]) -> list[str]:
    """A table of text as indented lines."""
    columns = [[title, *cells] for title, cells in table.items()]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return [f"  {'  '.join(row)}".rstrip() for row in zip(*padded, strict=True)]


def by_target(result: xr.Dataset) -> list[xr.Dataset]:
    """A result for each target that has an estimate."""
    return [result.sel(target=x) for x in result["target"].values] if "estimate" in result else []
