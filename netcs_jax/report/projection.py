"""The fan of projections, before and after the constraint."""

import xarray as xr
from matplotlib.figure import Figure

from netcs_jax.report.constraints.charts import target_panels
from netcs_jax.report.style import BEST, EQUAL, styled, target_label
from netcs_jax.report.views import require

_FIRST_SHOWN = 1950


@styled
def plot_projection(result: xr.Dataset) -> Figure:
    """Each scenario's single years: median and 5–95 %, unconstrained and constrained."""
    require(result, "best_series", "project")
    result = result.isel(target=result["best_series"].notnull().any(["statistic", "year"]))
    figure, axes = target_panels(result, 2, 2.7)
    for ax, target in zip(axes, result["target"].values, strict=True):
        ax.sharey(axes[0])
        for kind, colour in (("unconstrained", EQUAL), ("best", BEST)):
            at = result[f"{kind}_series"].sel(target=target).to_dataset("statistic")
            low, high = at["very_likely_low"], at["very_likely_high"]
            ax.fill_between(at["year"], low, high, color=colour, alpha=0.35, lw=0)
            label = f"{kind.replace('best', 'best estimate')}: median, 5–95 %"
            ax.plot(at["year"], at["median"], color=colour, lw=1.3, label=label)
        if "observed_series" in result:
            seen = result["observed_series"].sel(observed_year=slice(_FIRST_SHOWN, None))
            ax.plot(seen["observed_year"], seen, color="black", lw=0.8, label="observed")
        ax.axhline(0, color="0.8", lw=0.5, zorder=0)
        ax.margins(x=0)
        change = "Change from {}–{}".format(*result.attrs["baseline"])
        ax.set(title=target_label(result, target), ylabel=change)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
