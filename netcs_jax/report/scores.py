"""Scores of methods on known truth."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from netcs_jax.report.style import WIDTH, plain, styled

_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"


@styled
def plot_scores(scores: xr.Dataset) -> Figure:
    """A panel for each score of a `score_*` function: the mean and range over seeds, by method.

    Of any further dimension, such as `protocol` or `left_out`, the first label is shown; `sel`
    another.
    """
    method, level = (
        "method_name",
        scores.attrs.get("difficulty"),
    )
    if method not in scores.dims:
        raise ValueError("This figure needs the result of a score_* function")
    others = [dim for dim in scores.dims if dim not in (method, level, "seed")]
    shown = scores.isel(dict.fromkeys(others, 0)).drop_vars(
        ["skill_low", "skill_high"], errors="ignore"
    )
    names = list(map(plain, shown[method].values))
    levels = list(map(plain, shown[level].values)) if level in shown.dims else []
    figure = Figure((WIDTH, 2.5))
    for ax, (title, score) in zip(
        figure.subplots(1, len(shown), squeeze=False)[0], shown.items(), strict=True
    ):
        values = score.transpose(method, ..., "seed", missing_dims="ignore").values
        by_seed = xr.DataArray(values.reshape(len(names), len(levels) or 1, -1))
        low, mean, high = (
            getattr(by_seed, name)("dim_2").values for name in ("min", "mean", "max")
        )
        for at, name in enumerate(names):
            x = np.arange(len(levels)) + 0.06 * (at - (len(names) - 1) / 2) if levels else [at]
            colour = _COLOURS[at % len(_COLOURS)]
            ax.vlines(x, low[at], high[at], colour, lw=0.8)
            ax.plot(x, mean[at], "o-", color=colour, ms=3.5, lw=1.2, label=name)
        ax.set(title=str(title).replace("_", " "), xlabel=plain(level) if levels else "")
        crowded = len("  ".join(levels)) > 80 / len(shown)
        ax.set_xticks(range(len(levels)), levels, rotation=90 * crowded)
        ax.margins(x=0.15)
    figure.legend(figure.axes[0].lines, names, loc="outside lower center", ncols=min(len(names), 6))
    seeds = [f"mean and range of {shown.sizes['seed']} seeds"] if "seed" in shown.dims else []
    chosen = [f"{str(dim).replace('_', ' ')}: {plain(shown[dim].item())}" for dim in others]
    figure.suptitle("; ".join(seeds + chosen), size=8)
    return figure
