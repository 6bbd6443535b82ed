"""Figures of how far an estimate can be trusted, and of estimates that are series or maps."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from netcs_jax.report.constraints.charts import target_panels
from netcs_jax.report.constraints.text import percent
from netcs_jax.report.spelling import spelled
from netcs_jax.report.style import BEST, EQUAL, TRUTH, WEIGHTED, WIDTH, plain, styled, target_label
from netcs_jax.report.views import require

_COLOURS = {"equal": EQUAL, "unconstrained": EQUAL, "weighted": WEIGHTED, "best": BEST}


@styled
def plot_perfect_model(result: xr.Dataset) -> Figure:
    """Each model's value against its forecast by the others, when it stood in for observations."""
    require(result, "left_out_range", "weigh, or of constrain with targets")
    figure, axes = target_panels(result, 2, 3.4)
    for ax, target in zip(axes, result["target"].values, strict=True):
        one = result.sel(target=target)
        truth, (low, middle, high) = one["target_value"].values, one["left_out_range"].values.T
        colours = np.where((low < truth) & (truth < high), WEIGHTED, TRUTH).tolist()
        ax.vlines(truth, low, high, colors=colours, lw=0.8, alpha=0.6)
        ax.scatter(truth, middle, 12, colours, lw=0, zorder=3)
        ends = np.nanmin(truth), np.nanmax(truth)
        ax.plot(ends, ends, color="0.3", lw=0.7, ls="--")
        ax.axhline(
            float(one["estimate"].sel(weighting="equal", statistic="median")), color=EQUAL, lw=0.7
        )
        scores = "not tested"
        if one["skill"].notnull():
            scores = f"skill {percent(one['skill'])}, coverage {percent(one['coverage'])}"
        ax.set(
            xlabel="The left-out model",
            ylabel="Forecast: median and 10–90 %",
            title=target_label(result, target),
        )
        ax.set_title(scores, loc="right", size=8)
    return figure


@styled
def plot_robustness(result: xr.Dataset) -> Figure:
    """How far the weighted median moves, beside its distance from the median of equal weights."""
    require(result, "median_range", "weigh, or of constrain with targets")
    figure, axes = target_panels(result, 2, 2.1)
    for ax, target in zip(axes, result["target"].values, strict=True):
        one = result.sel(target=target)
        ranges = one["median_range"].dropna("varied")
        rows = -np.arange(len(ranges))
        ax.hlines(rows, ranges[:, 0], ranges[:, 1], color=WEIGHTED, lw=6, alpha=0.6)
        ax.plot(ranges.values.T, [rows, rows], "|", color=WEIGHTED, ms=6)
        for weighting, colour in (("equal", EQUAL), ("weighted", WEIGHTED)):
            median = float(one["estimate"].sel(weighting=weighting, statistic="median"))
            ax.axvline(median, color=colour, lw=1, ls="--", label=f"{weighting} median")
        ax.set_yticks(rows, [spelled(kind) for kind in ranges["varied"].values])
        ax.set(title=target_label(result, target), ylim=(0.4 - max(len(rows), 1), 0.6))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def field_estimates(result: xr.Dataset) -> dict[str, dict[str, xr.DataArray]]:
    """The estimates of series and maps that can be drawn, by target and then by kind."""
    found: dict[str, dict[str, xr.DataArray]] = {}
    for values in (x for x in result.values() if "target" in x.attrs):
        kinds = {str(values.name).split("_")[-2]: values}
        if "weighting" in values.dims:
            kinds = {each["weighting"].item(): each for each in values}
        if next(iter(kinds.values())).ndim in (2, 3) and set(values.dims) <= set(values.coords):
            found.setdefault(values.attrs["target"], {}).update(kinds)
    return found


@styled
def plot_field_estimate(result: xr.Dataset, target: str) -> Figure:
    """A series' median and likely range by each estimate, or a map's mean and its shift."""
    if target not in field_estimates(result):
        raise ValueError(f"The result has no series or map named {target}")
    kinds, figure = field_estimates(result)[target], Figure((WIDTH, 3.2))
    leading = "best" if "best" in kinds else "weighted"
    estimate, label = kinds[leading], target_label(result, target)
    axes = [estimate[dim] for dim in estimate.dims[1:]]
    places = [x.values if x.dtype.kind in "iufM" else np.arange(len(x)) for x in axes]
    names = [plain(str(x.name)[len(target) + 1 :]) for x in axes]
    if len(axes) == 1:
        ax = figure.add_subplot(xlabel=names[0], ylabel=label)
        for kind, one in kinds.items():
            at, colour = one.to_dataset("statistic"), _COLOURS[kind]
            ax.fill_between(
                places[0], at["likely_low"], at["likely_high"], color=colour, alpha=0.3, lw=0
            )
            ax.plot(places[0], at["median"], color=colour, label=kind)
        ax.legend(title="Median and likely range")
        return figure
    plain_kind = "equal" if "equal" in kinds else "unconstrained"
    before, after = (kinds[x].sel(statistic="mean").values for x in (plain_kind, leading))
    limit = np.nanmax(np.abs(after - before)) or 1
    diverging = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
    panels = (
        (f"Mean, {leading}", after, {"cmap": "viridis"}),
        (f"Less that of the {plain_kind} estimate", after - before, diverging),
    )
    for ax, (title, values, colours) in zip(figure.subplots(1, 2), panels, strict=True):
        rows, columns = map(np.argsort, places)
        mesh = ax.pcolormesh(
            places[1][columns],
            places[0][rows],
            values[np.ix_(rows, columns)],
            rasterized=True,
            **colours,
        )
        ax.set(title=title, xlabel=names[1], ylabel=names[0])
        figure.colorbar(mesh, label=label, location="bottom", shrink=0.8)
    return figure
