"""The parts of a result that are shown one at a time."""

from typing import Any

import numpy as np
import xarray as xr


def require(result: xr.Dataset, name: str, made_by: str) -> None:
    if name not in result:
        raise ValueError(f"This figure needs a result of {made_by}")


def one_season(result: xr.Dataset, season: str | None) -> xr.Dataset:
    """The named season of a result, or its first."""
    return result.isel(season=0) if season is None else result.sel(season=season)


def by_method(result: xr.Dataset) -> dict[str, xr.Dataset]:
    """A result of `adjust` for each of its methods, be they one or several."""
    if "method_name" not in result.dims:
        return {str(result["method_name"].item()): result}
    return {str(name): result.sel(method_name=name) for name in result["method_name"].values}


def by_target(result: xr.Dataset) -> list[xr.Dataset]:
    """A result for each target that has an estimate."""
    return [result.sel(target=x) for x in result["target"].values] if "estimate" in result else []


def is_scenario(one: xr.Dataset) -> bool:
    """Whether a result of one target is a projected change."""
    return "best_series" in one and bool(one["best_series"].notnull().any())


def units_of(result: xr.Dataset, target: Any) -> str:
    """Empty where they are not known."""
    if target == "pr_change" and "land" in result.attrs:
        return "mm/day"
    stated = [x.attrs.get("units") for x in result.values() if x.attrs.get("target") == target]
    if "target_units" in result:
        stated += list(result["target_units"].values[result["target"].values == target])
    return next(filter(None, stated), "K" if target in ("ECS", "TCR") else "")


def model_distances(result: xr.Dataset) -> xr.DataArray:
    """distance(diagnostic, model), also for a result without targets."""
    if "distance" in result:
        return result["distance"]
    require(result, "wwd", "constrain or weigh")
    # Imported only here, since it loads JAX.
    from netcs_jax.workflows.edge import model_means

    return model_means(result[["wwd", "d_ace"]].to_dataarray("diagnostic")).T


def settings(result: xr.Dataset) -> dict[str, str]:
    return {name: ", ".join(map(str, np.atleast_1d(x))) for name, x in result.attrs.items()}


def is_scores(result: xr.Dataset) -> bool:
    return result.attrs.get("workflow") == "scores"
