"""A result of `adjust` as it is shown: for the places that it still has, and as one run."""

import xarray as xr

from netcs_jax.report.views import require


def selected(result: xr.Dataset) -> xr.Dataset:
    """With area means of the places that are left after `sel`."""
    require(result, "dynamic_trend", "adjust")
    if int(result["valid"].sum()) == result.attrs["places"]:
        return result
    # Imported only here, since it loads JAX.
    from netcs_jax.workflows.adjustment.trends import area_trends

    return area_trends(result)


def as_one_run(result: xr.Dataset) -> xr.Dataset:
    """The members' mean. Its errors are those of one member, and it claims no significance."""
    result = selected(result)
    if "member" not in result.dims:
        return result
    dropped = [name for name, x in result.items() if "time" in x.dims or x.dtype == bool]
    dropped = [name for name in dropped if "member" in result[name].dims]
    return result.drop_vars(dropped).mean("member", keep_attrs=True).assign(valid=result["valid"])


def units_of(result: xr.Dataset) -> str:
    return result["anomaly_area_mean"].attrs.get("units", "")
