"""Scores of methods on known truth."""

from collections.abc import Hashable

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from netcs_jax.report.style import COLOURS, EQUAL, WIDTH, plain, styled

_BOUNDS = "skill_low", "skill_high"
# No skill, and the nominal coverage and slope.
_BENCHMARKS: dict[Hashable, float] = {
    "skill": 0,
    "coverage": 0.8,
    "slope": 1,
    "within_errors": 0.95,
    "error_ratio": 1,
}


@styled
def plot_scores(scores: xr.Dataset) -> Figure:
    """A panel for each score of a `score_*` function: the mean and range over seeds, by method.

    Of any further dimension, such as `protocol` or `left_out`, the first label is shown; `sel`
    another.
    """
    method, level = "method_name", scores.attrs.get("difficulty")
    if method in scores.coords and method not in scores.dims:
        scores = scores.expand_dims(method)
    if method not in scores.dims:
        raise ValueError("This figure needs the result of a score_* function")
    others = [dim for dim in scores.dims if dim not in (method, level, "seed")]
    shown = scores.isel(dict.fromkeys(others, 0))
    # With one ensemble there is no range over seeds, and the skill's own interval takes its place.
    bounds = [shown[x] for x in _BOUNDS if x in shown and shown.sizes.get("seed", 1) == 1]
    shown = shown.drop_vars(_BOUNDS, errors="ignore")
    names = list(map(plain, shown[method].values))
    levels = list(map(plain, shown[level].values)) if level in shown.dims else []
    figure, lines = Figure((WIDTH, 2.5)), []
    for ax, (title, score) in zip(
        figure.subplots(1, len(shown), squeeze=False)[0], shown.items(), strict=True
    ):
        values = score.transpose(method, ..., "seed", missing_dims="ignore").values
        by_seed = xr.DataArray(values.reshape(len(names), len(levels) or 1, -1))
        low, mean, high = (
            getattr(by_seed, name)("dim_2").values for name in ("min", "mean", "max")
        )
        if title == "skill" and bounds:
            low, high = (x.transpose(method, ...).values.reshape(mean.shape) for x in bounds)
        if title in _BENCHMARKS:
            ax.axhline(_BENCHMARKS[title], color=EQUAL, lw=0.7, ls="--", zorder=0)
        lines = []
        for at, name in enumerate(names):
            x = np.arange(len(levels)) + 0.06 * (at - (len(names) - 1) / 2) if levels else [at]
            colour = COLOURS[at % len(COLOURS)]
            ax.vlines(x, low[at], high[at], colour, lw=0.8)
            lines += ax.plot(x, mean[at], "o-", color=colour, ms=3.5, lw=1.2, label=name)
        partly = "\n(some seeds have none)" * bool(np.isnan(values).any())
        ax.set(title=str(title).replace("_", " ") + partly, xlabel=plain(level) if levels else "")
        crowded = len("  ".join(levels)) > 80 / len(shown)
        ax.set_xticks(range(len(levels)), levels, rotation=90 * crowded)
        ax.margins(x=0.15)
    figure.legend(lines, names, loc="outside lower center", ncols=min(len(names), 6))
    seeds = [f"mean and range of {shown.sizes['seed']} seeds"] if "seed" in shown.dims else []
    seeds = ["skill with its 5–95 % interval"] if bounds else seeds
    chosen = [f"{str(dim).replace('_', ' ')}: {plain(shown[dim].item())}" for dim in others]
    figure.suptitle("; ".join(seeds + chosen), size=8)
    return figure
