"""Charts of distances, weights and estimates."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from netcs_jax.report.spelling import spelled
from netcs_jax.report.style import (
    BEST,
    COLOURS,
    EQUAL,
    TRUTH,
    WEIGHTED,
    WIDTH,
    label_points,
    plain,
    styled,
    target_label,
)
from netcs_jax.report.views import model_distances, require

MOST_NAMED_MODELS = 60


@styled
def plot_distance_plane(result: xr.Dataset) -> Figure:
    """Models in the plane of the first two diagnostics, coloured by the first target."""
    distance = model_distances(result)[:2]
    if len(distance) < 2:
        raise ValueError("The plane needs two diagnostics")
    figure = Figure((WIDTH, 5.2))
    ax = figure.add_subplot(title="Distance to the reference")
    x, y = distance.values
    names = distance["diagnostic"].values
    if "member_model" in result and all(name in result for name in names):
        ax.scatter(result[names[0]], result[names[1]], 7, "0.72", lw=0, label="member")
    known = np.zeros(len(x), bool)
    marker = {"s": 36, "edgecolors": "0.2", "linewidths": 0.5, "zorder": 3}
    unknown = "model mean"
    if "target_value" in result:
        target, value = result["target"].values[0], result["target_value"].values[0]
        known, unknown = np.isfinite(value), f"model mean, no {plain(target)}"
        dots = ax.scatter(x[known], y[known], c=value[known], cmap="plasma", **marker)
        dots.set_label("model mean")
        figure.colorbar(dots, label=target_label(result, target), shrink=0.6, pad=0.02)
    if not known.all():
        ax.scatter(x[~known], y[~known], c="white", label=unknown, **marker)
    if x.min() > 0 and x.max() > 4 * x.min():
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    across, up = (plain(spelled(name)) for name in distance["diagnostic"].values)
    units = result[names[0]].attrs.get("units") if names[0] in result else None
    ax.set(xlabel=across + (f" ({plain(units)})" if units else ""), ylabel=up)
    ax.margins(0.08)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0, handletextpad=0.1)
    if len(x) <= MOST_NAMED_MODELS:
        label_points(ax, distance.values.T, distance["model"].values.tolist())
    return figure


@styled
def plot_weights(result: xr.Dataset) -> Figure:
    """Each model's weight for each target, in order of the target's value."""
    require(result, "weight", "weigh, or of constrain with targets")
    rows = min(int((result["weight"] != 0).sum("model").max()), MOST_NAMED_MODELS)
    figure, axes = target_panels(result, 2, 1.0 + 0.135 * rows)
    for ax, target in zip(axes, result["target"].values, strict=True):
        one = result.sel(target=target)
        weight, value = one["weight"].values, one["target_value"].values
        (taking_part,) = np.nonzero(weight != 0)
        shown = taking_part[np.argsort(-weight[taking_part], kind="stable")[:rows]]
        shown = shown[np.argsort(value[shown], kind="stable")]
        places = np.arange(len(shown))
        parts = {"weight": weight[shown]}
        if "diagnostic_weight" in one:
            shares = one["diagnostic_weight"] * one["share"]
            parts = {
                f"from {plain(spelled(x['diagnostic'].item()))}": x.values[shown] for x in shares
            }
        left = np.zeros(len(shown))
        for index, (label, part) in enumerate(parts.items()):
            colour = COLOURS[index % len(COLOURS)]
            ax.barh(places, part, 0.75, left, color=colour, label=label)
            left = left + part
        for each, marker in zip(one.get("weight_by_reference", ()), "os^v<>", strict=False):
            label = f"{plain(each['reference'].item())} alone"
            ax.plot(each[shown], places, marker, ms=3, mfc="white", mec="0.2", mew=0.6, label=label)
        ax.axvline(1 / len(taking_part), color="0.2", lw=0.7, ls="--", label="equal weight")
        names = [f"{plain(one['model'].values[at])}  {value[at]:#.3g}" for at in shown]
        ax.set_yticks(places, names, size=6.5)
        ax.set_xlim(
            1.04 * min(weight.min(), 0),
            1.04 * max(weight.max(), np.max(one.get("weight_by_reference", 0))),
        )
        ax.tick_params(axis="y", length=0)
        part = f", the {rows} heaviest" if rows < len(taking_part) else ""
        ax.set(
            xlabel="Weight",
            title=target_label(result, target) + part,
            ylim=(-0.7, len(shown) - 0.3),
        )
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


@styled
def plot_ranges(result: xr.Dataset) -> Figure:
    """Equal weights, the weights and the best estimate: median, mean, likely and very likely."""
    require(result, "estimate", "weigh or project, or of constrain with targets")
    figure, axes = target_panels(result, 2 if "weight" in result else 3, 3.3)
    has_truth = "truth" in result and "pairwise_f1" not in result
    for ax, target in zip(axes, result["target"].values, strict=True):
        one = result.sel(target=target)
        known = one["target_value"].notnull().values
        boxes = {"equal weights": (one["estimate"][0], EQUAL, known / known.sum())}
        if "weight" in one:
            name = plain(spelled(one.attrs["weighting"]))
            boxes[name] = one["estimate"][1], WEIGHTED, one["weight"].values.clip(0)
        if one["best_estimate"].notnull().all():
            boxes["best estimate"] = one["best_estimate"], BEST, 0 * known
        for x, (statistics, colour, weights) in enumerate(boxes.values()):
            at = statistics.to_series().to_dict()
            ax.vlines(x, at["very_likely_low"], at["very_likely_high"], color=colour, lw=1.2)
            ax.bar(x, at["likely_high"] - at["likely_low"], 0.26, at["likely_low"], color=colour)
            ax.hlines(at["median"], x - 0.13, x + 0.13, color="white", lw=1.8, zorder=3)
            ax.plot(x, at["mean"], "D", ms=3.5, mfc="black", mec="none", zorder=4)
            ax.text(x - 0.16, at["median"], f"{at['median']:.3g}", ha="right", va="center")
            places = np.full(len(known), x + 0.3)
            ax.scatter(places, one["target_value"], 450 * weights, colour, alpha=0.5, lw=0)
        if has_truth:
            ax.axhline(float(one["truth"]), color=TRUTH, lw=1, ls="--", zorder=0)
        ax.use_sticky_edges = False
        ax.set_xticks(range(len(boxes)), list(boxes))
        ax.set(xlim=(-0.55, len(boxes) - 0.5), title=target_label(result, target))
    handles = [
        Line2D([], [], color=EQUAL, lw=7, solid_capstyle="butt", label="17–83 % and median"),
        Line2D([], [], color=EQUAL, lw=1.2, label="5–95 %"),
        Line2D([], [], color="black", marker="D", ms=3, ls="", label="mean"),
        Line2D([], [], color=EQUAL, marker="o", alpha=0.5, ls="", label="model, sized by weight"),
    ]
    handles += [Line2D([], [], color=TRUTH, lw=1, ls="--", label="truth")] * has_truth
    figure.legend(handles=handles, loc="outside lower center", ncols=5)
    return figure


def target_panels(result: xr.Dataset, per_row: int, height: float) -> tuple[Figure, list[Axes]]:
    """One panel a target."""
    count = result.sizes["target"]
    columns, rows = min(count, per_row), -(-count // per_row)
    figure = Figure((WIDTH, height * rows))
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes
