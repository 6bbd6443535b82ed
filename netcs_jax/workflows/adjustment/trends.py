"""The trends of a split with their errors, also for a selection of places and for one event."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.adjustment.split import area_level
from netcs_jax.errors import InputError
from netcs_jax.workflows.adjustment.parts import PARTS, seasonal
from netcs_jax.workflows.edge import Whole, workflow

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


class _Places:
    """The targets that are left in a result for one method and member."""

    def __init__(self, result: xr.Dataset) -> None:
        self.result, self.dims = result, result["valid"].dims
        self.live = np.flatnonzero(result["anomaly_trend"].notnull().values)
        if not self.live.size:
            raise InputError("The selection holds no place with data")
        lat = self.flat(result["lat"].broadcast_like(result["valid"]))
        self.area = np.ones(len(lat)) if "station" in result.coords else np.cos(np.deg2rad(lat))

    def flat(self, field: xr.DataArray) -> np.ndarray:
        values = field.transpose(..., *self.dims).values
        return values.reshape(*values.shape[: values.ndim - len(self.dims)], -1)[..., self.live]

    def spread(self, values: Any) -> xr.DataArray:
        whole = np.full(self.result["valid"].size, np.nan)
        whole[self.live] = values
        return self.result["valid"].copy(data=whole.reshape(self.result["valid"].shape))


def _for_each(function: Callable[[xr.Dataset], xr.Dataset], result: xr.Dataset) -> xr.Dataset:
    """Of each method and member. What is of the anomaly does not depend on the method."""
    if "dynamic_trend" not in result:
        raise InputError("This needs a result of adjust")
    if (dim := next((x for x in ("method_name", "member") if x in result.dims), None)) is None:
        return function(result)
    each = [
        _for_each(function, result.isel({dim: at}, drop=True)) for at in range(result.sizes[dim])
    ]
    varying = [x for x in each[0] if dim == "member" or not str(x).startswith("anomaly")]
    return xr.concat(each, result[dim], data_vars=varying, coords="minimal", compat="override")


@workflow
def area_trends(result: xr.Dataset, where: xr.DataArray | None = None) -> xr.Dataset:
    """A result of `adjust`, with the area means and their trends of the places that it has.

    Use it after `sel` or `isel`, or give a mask as `where`, outside which all is made missing.
    """
    if where is not None:
        valid = result["valid"] & (where.reindex_like(result["valid"]) > 0.5)
        placed = {name: x for name, x in result.items() if set(valid.dims) <= set(x.dims)}
        result = result.assign(
            {k: x & valid if x.dtype == bool else x.where(valid) for k, x in placed.items()}
        )

    def of_one(one: xr.Dataset) -> xr.Dataset:
        places, season = _Places(one), one["season_year"].values
        if not np.array_equal(np.unique(season), one["year"]):
            raise InputError("Seasons were selected; run adjust with that period instead")
        names = [x for x in ("gmst", "covariate_mean") if x in one]
        data = Seasonal(
            {name: seasonal(places.flat(one[name]), season) for name in ("anomaly", *PARTS)},
            one["year"].values,
            np.column_stack([one[name].values for name in names]),
            places.area,
            places.flat(one["trend_drift"]) if "trend_drift" in one else 0 * places.area,
            places.flat(one["trend_doubt"]) if "trend_doubt" in one else 0 * places.area,
            places.flat(one["climatology"]) if "climatology" in one else None,
        )
        found = trend_details(data, one["anomaly"].attrs.get("units", ""), 0.05)
        return xr.Dataset(
            {name: (x[0], np.array(x[1]), x[2]) for name, x in found.items() if "_area_" in name},
            BOUNDS,
        )

    found = _for_each(of_one, result)
    return result.assign(found).assign_attrs(places=count_places(result))


def count_places(result: xr.Dataset) -> int:
    return int(result["valid"].sum())


@workflow
def split_event(result: xr.Dataset, first: Whole | str, last: str | None = None) -> xr.Dataset:
    """The parts of one season or event in a result of `adjust`, with the dynamic part's interval.

    Args:
        first: a season's year, or the event's first day or month, such as "2003-08-01".
        last: its last, within the same season. By default the first.

    Returns the means `anomaly`, `dynamic`, `thermodynamic` and `residual`, `dynamic_error` and the
    95 % `dynamic_range`; and each for the area, such as `dynamic_area_mean`. The error is the
    spread of the residual over the same calendar days of the other years, and that of the trend.
    """
    season = result["season_year"].values
    if isinstance(first, str):
        inside = np.zeros(len(season), bool)
        inside[result.indexes["time"].slice_indexer(first, last or first)] = True
    else:
        inside = season == first
    if len(own := np.unique(season[inside])) != 1:
        raise InputError(f"The event must lie in one season of the result, but lies in {len(own)}")
    day = (
        32 * result["time"].dt.month + result["time"].dt.day * (result.attrs["time_step"] == "day")
    ).values
    like = np.isin(day, day[inside])
    years = np.unique(season[like])

    def of_one(one: xr.Dataset) -> xr.Dataset:
        places, found = _Places(one), dict[str, Any]()
        means = {
            x: seasonal(places.flat(one[x][like]), season[like]) for x in ("anomaly", *PARTS[:3])
        }
        means = {
            name: np.column_stack([x, area_level(x, places.area)]) for name, x in means.items()
        }
        spread = np.append(places.flat(one["dynamic_trend_error"]), one["dynamic_area_trend_error"])
        values = {name: x[years == own][0] for name, x in means.items()}
        values["dynamic_error"] = core.event_errors(means["residual"], years, years == own, spread)
        for name, each in values.items():
            found[name] = places.spread(each[:-1]).assign_attrs(one["anomaly"].attrs)
            found[f"{name}_area_mean".replace("error_area_mean", "area_error")] = (
                (),
                float(each[-1]),
                one["anomaly"].attrs,
            )
        return xr.Dataset(found)

    selected = count_places(result) != result.attrs["places"]
    found = _for_each(of_one, area_trends(result) if selected else result)
    sides = xr.DataArray([-Z95, Z95], BOUNDS)
    return found.assign(
        dynamic_range=found["dynamic"] + sides * found["dynamic_error"],
        dynamic_area_range=found["dynamic_area_mean"] + sides * found["dynamic_area_error"],
    )
