"""The trends of a split with their errors."""

from typing import NamedTuple

import numpy as np

from netcs_jax import core

Z95 = 1.959964
BOUNDS = {"bound": ["low", "high"]}


class Seasonal(NamedTuple):
    """What the trends and their errors are made from; see `core.trend_errors`."""

    means: dict[str, np.ndarray]
    """[season, target] of the anomaly and of each part."""
    year: np.ndarray
    controls: np.ndarray
    area: np.ndarray
    drift: np.ndarray
    doubt: np.ndarray
    climatology: np.ndarray | None
    """For trends in percent."""


def trend_details(data: Seasonal, units: str, fdr: float) -> dict[str, tuple]:
    """Each variable as (dimensions, values, attributes), where "target" stands for the places."""
    errors = core.trend_errors(data.means["anomaly"], data.means["dynamic"], *data[1:6])
    plain, per_decade = ({"units": text} if units else {} for text in (units, f"{units}/decade"))
    found, trends, spreads = {}, {}, {}
    for name, means in data.means.items():
        fit = core.seasonal_trends(means, data.year, data.area)
        found[f"{name}_area_mean"] = ("year",), fit.area_mean, plain
        trends[name] = np.append(fit.trend.slope, fit.area_trend.slope)
        spreads[name] = np.asarray(getattr(errors, name, errors.dynamic))
    # The residual's trend may belong to warming too.
    spreads["thermodynamic"] = np.hypot(spreads["dynamic"], trends["residual"])

    def add(name: str, end: str, values: np.ndarray, attrs: dict, *dims: str) -> None:
        found[f"{name}_{end}"] = (*dims, "target"), values[..., :-1], attrs
        found[f"{name}_area_{end}"] = dims, values[..., -1], attrs

    for name, trend in trends.items():
        error = np.where(np.isnan(trend), np.nan, spreads[name])
        add(name, "trend", trend, per_decade)
        add(name, "trend_error", error, per_decade)
        passed = core.significant_trends(trend[:-1], error[:-1], fdr)
        found[f"{name}_trend_significant"] = ("target",), passed
        if data.climatology is not None:
            mean = np.append(data.climatology, np.average(data.climatology, weights=data.area))
            for end, values in (("trend_percent", trend), ("trend_percent_error", error)):
                add(
                    name,
                    end,
                    100 * values / np.where(mean > 0, mean, np.nan),
                    {"units": "%/decade"},
                )
    total = np.where(trends["anomaly"] == 0, np.nan, trends["anomaly"])
    share, reach = trends["dynamic"] / total, Z95 * spreads["dynamic"] / np.abs(total)
    add("dynamic", "share", share, {})
    add("dynamic", "share_range", np.stack([share - reach, share + reach]), {}, "bound")
    return found
