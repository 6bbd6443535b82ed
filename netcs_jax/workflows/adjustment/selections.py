"""A result of `adjust` for some of its places, and for one event."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.adjustment.split import area_level
from netcs_jax.errors import InputError
from netcs_jax.workflows.adjustment.parts import PARTS, seasonal
from netcs_jax.workflows.adjustment.trends import BOUNDS, Z95, Seasonal, trend_details
from netcs_jax.workflows.edge import Whole, workflow
from netcs_jax.workflows.results import require_whole_period

_AREA_MEANS = {"area_sensitivity": "sensitivity", "true_dynamic_area_mean": "true_dynamic_mean"}


def on_places(field: xr.DataArray, result: xr.Dataset) -> xr.DataArray:
    """A field at the result's places, in whatever convention its longitudes are."""
    field = field.rename({x: x[:3] for x in ("latitude", "longitude") if x in field.dims})
    places = result["valid"].reset_coords(drop=True)
    try:
        if "station" in places.dims:
            found = field.sel(station=places["station"].values)
        else:
            field = field.assign_coords(lon=field["lon"] % 360).sortby(["lat", "lon"])
            at = {"lat": places["lat"].values, "lon": places["lon"].values % 360}
            found = field.sel(at, method="nearest", tolerance=0.01)
    except KeyError as error:
        raise InputError(
            f"{field.name or 'The field'} must hold all places of the result"
        ) from error
    return found.reset_coords(drop=True).assign_coords(places.coords).transpose(..., *places.dims)


def mask_on(mask: xr.DataArray, result: xr.Dataset) -> xr.DataArray:
    """Where it is true, or a fraction or percentage over a half."""
    return on_places(mask, result).fillna(0) > (50 if mask.max() > 1.01 else 0.5)


def area_weights(result: xr.Dataset) -> xr.DataArray:
    """Cells by area and stations equally; zero where there is no data."""
    area = xr.ufuncs.cos(xr.ufuncs.deg2rad(result["lat"])) ** ("station" not in result.coords)
    return (result["valid"] * area).reset_coords(drop=True)


class _Places:
    """The targets that are left in a result for one method and member."""

    def __init__(self, result: xr.Dataset) -> None:
        self.result, self.dims = result, result["valid"].dims
        self.live = np.flatnonzero(result["anomaly_trend"].notnull().values)
        if not self.live.size:
            raise InputError("The selection holds no place with data")
        self.area = self.flat(area_weights(result))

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
    require_whole_period(result)
    if where is not None:
        valid = result["valid"] & mask_on(where, result)
        placed = {name: x for name, x in result.items() if set(valid.dims) <= set(x.dims)}
        result = result.assign(
            {k: x & valid if x.dtype == bool else x.where(valid) for k, x in placed.items()}
        )

    def of_one(one: xr.Dataset) -> xr.Dataset:
        places, season = _Places(one), one["season_year"].values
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
    area = area_weights(result)
    for name, each in _AREA_MEANS.items():
        result = result.drop_vars(name, errors="ignore")
        if each in result:
            found[name] = result[each].weighted(area).mean(area.dims).reset_coords(drop=True)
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
    if "dea" in result["method_name"].values:
        raise InputError(
            "DEA takes the dynamic part from the event's own temperature, so it cannot judge "
            "one; select another method_name"
        )
    season = result["season_year"].values
    if isinstance(first, str):
        inside = np.zeros(len(season), bool)
        time = result.indexes["time"]
        for end in (x for x in (first, last or first) if not len(time[time.slice_indexer(x, x)])):
            raise InputError(f"The result holds no step in {end}")
        inside[time.slice_indexer(first, last or first)] = True
    elif last is None:
        inside = season == first
    else:
        raise InputError("last is for an event whose first is a date")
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
