"""A result of `adjust` as it is shown: for the places that it still has, and as one run."""

import xarray as xr

from netcs_jax.report.views import require


def selected(result: xr.Dataset) -> xr.Dataset:
    """With area means of the places that are left after `sel`."""
    require(result, "dynamic_trend", "adjust")
    if int(result["valid"].sum()) == result.attrs["places"]:
        return result
    # Imported only here, since it loads JAX.
    from netcs_jax.workflows.adjustment.selections import area_trends

    return area_trends(result)


def as_one_run(result: xr.Dataset) -> xr.Dataset:
    """The members' mean. Its errors are those of one member, and it claims no significance."""
    result = selected(result)
    axes = ["station"] if "station" in result.coords else ["lat", "lon"]
    if lost := [axis for axis in axes if axis not in result.dims]:
        placed = [name for name in result if _is_placed(str(name))]
        shaped = result[placed].expand_dims(lost).transpose(..., *axes)
        at = {x: ("station", [result[x].item()]) for x in ("lat", "lon") if "station" in lost}
        result = result.drop_vars([*placed, *lost]).merge(shaped).assign_coords(at)
    if "member" not in result.dims:
        return result
    dropped = [name for name, x in result.items() if "time" in x.dims or x.dtype == bool]
    dropped = [name for name in dropped if "member" in result[name].dims]
    return result.drop_vars(dropped).mean("member", keep_attrs=True).assign(valid=result["valid"])


def _is_placed(name: str) -> bool:
    """Of the variables that maps show."""
    mapped = name.endswith(("_trend", "_percent", "_significant", "r2"))
    return name in ("valid", "land", "n_seasons", "sensitivity") or (
        mapped and "_area_" not in name
    )


def units_of(result: xr.Dataset) -> str:
    return result["anomaly_area_mean"].attrs.get("units", "")
