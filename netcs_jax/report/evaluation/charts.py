"""Charts of F1 scores and of what is related to them."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy import stats
from scipy.cluster import hierarchy

from netcs_jax.report.constraints.charts import target_panels
from netcs_jax.report.style import EQUAL, TRUTH, WEIGHTED, WIDTH, plain, styled, target_label
from netcs_jax.report.text import left_out_skill
from netcs_jax.report.views import one_season, require

_WITH_REFERENCE = "evaluate with a reference"


@styled
def plot_f1_matrix(result: xr.Dataset) -> Figure:
    """F1 of each member against each other, in the order of the models' dendrogram."""
    require(result, "linkage", "evaluate with several members")
    models, tree = result["model"].values, {"leaves": [0], "icoord": [], "dcoord": []}
    if len(models) > 1:
        tree = hierarchy.dendrogram(result["linkage"].values, no_plot=True)
    groups = [
        np.flatnonzero(result["member_model"].values == models[leaf]) for leaf in tree["leaves"]
    ]
    # Every model is equally wide, whatever its number of members, so that its name fits.
    order, centres = np.concatenate(groups), np.arange(len(groups)) + 0.5
    starts = [at + np.arange(len(group)) / len(group) for at, group in enumerate(groups)]
    edges = np.append(np.concatenate(starts), len(groups))
    matrix = np.where(
        np.eye(len(order), dtype=bool), np.nan, result["pairwise_f1"].values[order][:, order]
    )

    figure = Figure((WIDTH, 7.5))
    top, ax = figure.subplots(2, 1, sharex=True, height_ratios=(1, 6))
    for x, y in zip(tree["icoord"], tree["dcoord"], strict=True):
        top.plot(np.array(x) / 10, y, color="0.2", lw=0.7)
    if len(models) > 1:
        heights, cut = [*result["linkage"].values[:, 2]], float(result["family_cut"])
        top.axhline(cut, color=TRUTH, lw=0.7, ls="--")
        top.set_ylim(min(*heights, cut) - 0.1 * (np.ptp([*heights, cut]) or 1), None)
    top.set_ylabel("1 − F1")
    top.spines[["top", "right", "bottom"]].set_visible(False)
    top.tick_params(bottom=False)

    mesh = ax.pcolormesh(edges, edges, matrix, cmap="YlGnBu", rasterized=True)
    family = result["family"].values[tree["leaves"]]
    for label in np.unique(family):
        if len(inside := np.flatnonzero(family == label)) > 1:
            start, size = inside[0], len(inside)
            ax.add_patch(Rectangle((start, start), size, size, fill=False, ec=TRUTH, lw=1))
    names, size = [plain(models[leaf]) for leaf in tree["leaves"]], 7 if len(models) < 30 else 5.5
    ax.set_xticks(centres, names, rotation=90, size=size)
    ax.set_yticks(centres, names, size=size)
    ax.tick_params(length=1.5)
    ax.invert_yaxis()
    figure.colorbar(mesh, ax=ax, label="F1", shrink=0.5, pad=0.02)
    return figure


@styled
def plot_ranking(result: xr.Dataset) -> Figure:
    """Models by their F1 to the references, beside the surrogate baselines."""
    require(result, "model_f1", _WITH_REFERENCE)
    ranked = result["model_f1"].to_series().sort_values(kind="stable")
    figure = Figure((WIDTH, 1.1 + 0.135 * len(ranked)))
    ax = figure.add_subplot(xlabel="F1", ylim=(-0.7, len(ranked) - 0.3))
    places = ranked.index.get_indexer(result["member_model"].to_index())
    ax.plot(result["f1"], places, "o", ms=3, color=EQUAL, label="member")
    ax.plot(ranked, range(len(ranked)), "|", ms=8, mew=2, color=WEIGHTED, label="model mean")
    for (name, f1), dashes in zip(
        result["baseline_f1"].to_series().items(), ("--", ":"), strict=True
    ):
        ax.axvline(f1, color=TRUTH, lw=1, ls=dashes, label=f"{name} surrogate")
    ax.set_yticks(range(len(ranked)), list(map(plain, ranked.index)), size=6.5)
    ax.grid(axis="y", color="0.92")
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=4)
    return figure


@styled
def plot_link_errors(
    result: xr.Dataset, season: str | None = None, *, most_pairs: int = 40
) -> Figure:
    """The share of each model's members that miss, or invent, a link of a pair of components."""
    require(result, "missed", _WITH_REFERENCE)
    one = one_season(result, season).sortby("model_f1", ascending=False)
    lagged = abs(one["reference_value"] * one["reference_link"])[0].isel(lag=slice(1, None))
    strength = lagged.max("lag") * (one["cause"] != one["effect"])
    names, labels = list(map(plain, one["model"].values)), one["component"].values
    figure = Figure((WIDTH, 2 * (0.85 + 0.1 * len(names))))
    kinds = (("missed", strength, "Blues"), ("invented", one["invented"].mean("model"), "Oranges"))
    for ax, (kind, importance, colours) in zip(figure.subplots(2, 1), kinds, strict=True):
        pairs = np.argsort(-importance.values, axis=None, kind="stable")
        pairs = pairs[: min(most_pairs, np.count_nonzero(importance))]
        ax.set_title(f"{kind.capitalize()} links" + ("" if len(pairs) else ": none"))
        if not len(pairs):
            ax.set_axis_off()
            continue
        shares = one[kind].transpose("model", ...).values.reshape(len(names), -1)[:, pairs]
        mesh = ax.pcolormesh(shares, cmap=colours, vmin=0, vmax=1, edgecolors="white", lw=0.2)
        arrows = [f"{labels[pair // len(labels)]} → {labels[pair % len(labels)]}" for pair in pairs]
        ax.set_xticks(np.arange(len(pairs)) + 0.5, arrows, rotation=90, size=6)
        ax.set_yticks(np.arange(len(names)) + 0.5, names, size=6)
        ax.tick_params(length=0)
        ax.invert_yaxis()
        figure.colorbar(mesh, ax=ax, label="Share of members", pad=0.015, aspect=30)
    return figure


@styled
def plot_skill(result: xr.Dataset) -> Figure:
    """Precipitation skill against F1, one panel an area."""
    require(result, "skill_correlation", "evaluate with a precipitation_reference")
    count = result.sizes["area"]
    columns, rows = min(count, 4), -(-count // 4)
    figure = Figure((WIDTH, 0.3 + 2 * rows))
    for index in range(count):
        one = result.isel(area=index)
        ax = figure.add_subplot(
            rows, columns, index + 1, xlabel="F1", ylabel="" if index % 4 else "Taylor skill S"
        )
        ax.plot(one["model_f1"], one["precipitation_skill"], "o", ms=3.5, color=WEIGHTED)
        ax.set_title(
            f"{plain(one['area'].item())}, r = {float(one['skill_correlation']):.2f}", size=8
        )
        ax.spines[["top", "right"]].set_visible(False)
    return figure


@styled
def plot_relation(result: xr.Dataset) -> Figure:
    """Each target against F1, with the Gaussian process, the line and the parabola."""
    require(result, "constraint", "evaluate with targets")
    figure, axes = target_panels(result, 2, 3.2)
    for ax, target in zip(axes, result["target"].values, strict=True):
        one = result.sel(target=target)
        x, (process, line, parabola) = one["relation_f1"].values, one["relation_curve"].values
        band = stats.norm.ppf(5 / 6) * one["relation_spread"].values
        ax.fill_between(x, process - band, process + band, color=WEIGHTED, alpha=0.15, lw=0)
        ax.plot(x, process, color=WEIGHTED, label="Gaussian process")
        ax.plot(x, line, "--", color=EQUAL, lw=0.9, label="line")
        ax.plot(x, parabola, ":", color="0.25", lw=0.9, label="parabola")
        ax.plot(one["model_f1"], one["target_value"], "o", ms=3.5, color="0.15", label="model")
        if one["constrained"]:
            ax.errorbar(
                x[-1], process[-1], band[-1], color=WEIGHTED, capsize=3, label="constrained range"
            )
        if "truth" in one:
            ax.plot(x[-1], float(one["truth"]), "*", ms=9, color=TRUTH, zorder=5, label="truth")
        title = f"{'Constraint' if one['constrained'] else 'No constraint'}: {left_out_skill(one)}"
        ax.set(xlabel="F1", ylabel=target_label(result, target), title=title)
    entries = {
        label: handle
        for ax in axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=6)
    return figure
