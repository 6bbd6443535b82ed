"""Figures of the ensemble itself: its members, its targets, and how those follow a predictor."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from netcs_jax.report.constraints.charts import MOST_NAMED_MODELS, target_panels
from netcs_jax.report.spelling import spelled
from netcs_jax.report.style import (
    BEST,
    EQUAL,
    TRUTH,
    WEIGHTED,
    WIDTH,
    label_points,
    plain,
    styled,
    target_label,
)
from netcs_jax.report.views import require


@styled
def plot_members(result: xr.Dataset) -> Figure:
    """How many members each model has (Ricard et al. 2024, Fig. 2a)."""
    if "member_model" in result:
        counts = result["member_model"].to_series().value_counts().sort_index()
    else:
        require(result, "model_members", "constrain, weigh or project")
        counts = result["model_members"].to_series()
    shown = counts.sort_values(ascending=False, kind="stable")[:MOST_NAMED_MODELS]
    figure = Figure((WIDTH, 2.8))
    ax = figure.add_subplot(
        title=f"{counts.sum()} members of {len(counts)} models", ylabel="Members"
    )
    ax.bar_label(ax.bar(range(len(shown)), shown, color=WEIGHTED), size=6)
    ax.set_xticks(range(len(shown)), list(map(plain, shown.index)), rotation=90, size=6.5)
    ax.locator_params("y", integer=True)
    ax.margins(0.01, 0.1)
    ax.spines[["top", "right"]].set_visible(False)
    return figure


@styled
def plot_targets(result: xr.Dataset) -> Figure:
    """The models' values, their kernel density and their median (Ricard et al. 2024, Fig. 2b–c)."""
    require(result, "estimate", "weigh or project, or of constrain with targets")
    figure, axes = target_panels(result, 3, 2.1)
    for ax, values in zip(axes, result["target_value"], strict=True):
        title, values = target_label(result, values["target"].item()), values.dropna("model").values
        # Half of Scott's width, which would smooth two modes into one.
        width = values.std() * len(values) ** -0.2 / 2 or 1
        at = np.linspace(values.min() - 3 * width, values.max() + 3 * width, 200)
        density = np.exp(-(((at[:, None] - values) / width) ** 2) / 2).mean(axis=1)
        ax.fill_between(at, density / (width * np.sqrt(2 * np.pi)), color=WEIGHTED, alpha=0.3, lw=0)
        ax.plot(values, np.zeros(len(values)), marker=2, ls="", color=WEIGHTED)
        ax.axvline(median := float(np.median(values)), color="0.2", lw=0.8, ls="--")
        ax.set(title=title, ylabel="Density", ylim=(0, None))
        ax.set_title(f"median {median:.3g}", loc="right", size=8)
    return figure


@styled
def plot_predictor(
    result: xr.Dataset, target: str | None = None, predictor: str | None = None
) -> Figure:
    """A target against a predictor, by default the first of each, with the observed range."""
    require(result, "predictor_value", "project, or of weigh or constrain with signed predictors")
    one = result.isel(target=0) if target is None else result.sel(target=target)
    one = one.isel(predictor=0) if predictor is None else one.sel(predictor=predictor)
    known = (one["predictor_value"] + one["target_value"]).notnull().values
    x, y = one["predictor_value"].values[known], one["target_value"].values[known]
    figure = Figure((WIDTH, 4.8))
    ax = figure.add_subplot()
    observed, error = float(one["predictor_observed"]), float(one["predictor_error"])
    noise = np.hypot(error, np.nan_to_num(float(one["predictor_variability"])))
    spans = {"observed, 5–95 %": (error, 0.35), "with internal variability": (noise, 0.1)}
    for label, (spread, alpha) in spans.items():
        ends = observed - 1.645 * spread, observed + 1.645 * spread
        ax.axvspan(*ends, color=TRUTH, alpha=alpha, lw=0, label=label)
    ax.axvline(observed, color=TRUTH, lw=0.8)
    ax.scatter(x, y, 20, WEIGHTED, lw=0, zorder=3, label="model mean")
    at = one["best_estimate"].to_series()
    ax.vlines(observed, at["very_likely_low"], at["very_likely_high"], color=BEST, lw=1.5, zorder=4)
    label = "best estimate: 17–83 %, 5–95 %"
    ax.vlines(
        observed, at["likely_low"], at["likely_high"], color=BEST, lw=6, zorder=4, label=label
    )
    ax.plot(observed, at["median"], "_", color="white", ms=6, mew=1.5, zorder=5)
    if np.ptp(x) > 0:
        ends = np.array([x.min(), x.max()])
        ax.plot(ends, np.polyval(np.polyfit(x, y, 1), ends), color=EQUAL, lw=0.8, ls="--")
    name = plain(spelled(one["predictor"].item()))
    ax.set(
        xlabel=name + ", per decade" * ("trend" in name),
        ylabel=target_label(result, one["target"].item()),
    )
    ax.margins(0.09)
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=4)
    if len(x) <= MOST_NAMED_MODELS:
        label_points(ax, np.column_stack([x, y]), one["model"].values[known].tolist())
    return figure
