"""Methods of adjustment scored against nudged twins, as in Pfleiderer et al."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax import core, synthetic
from netcs_jax.errors import InputError
from netcs_jax.synthetic import Complications
from netcs_jax.workflows.adjustment.workflow import adjust
from netcs_jax.workflows.edge import workflow
from netcs_jax.workflows.methods import ADJUSTMENTS, Methods, is_one
from netcs_jax.workflows.scoring.sweep import Difficulty, Seeds, recorded, sweep

SCORES = ("sign", "correlation", "r2", "slope")


@workflow
def score_adjustment(
    method: Methods = tuple(ADJUSTMENTS),
    *,
    seeds: Seeds = (0,),
    difficulty: Difficulty | None = None,
    season: str = "JJA",
    show: bool = True,
    progress: bool = False,
    options: dict[str, Any] | None = None,
    **world: Any,
) -> xr.Dataset:
    """Train on one synthetic forced run, apply to the next, and score the trends over land.

    Args:
        method: as for `adjust`, so your own function too. By default all five.
        seeds: each draws two new runs.
        difficulty: one argument of the world and its values, such as {"lag": [False, True]}.
        show: print the means and standard deviations over the seeds.
        options: further arguments of `adjust`.
        world: those of `synthetic.nudged_pair`, such as `years`, and single `Complications`.

    Returns `sign`, `correlation`, `r2` and `slope`, by (protocol, method_name, [difficulty,] seed).
    Protocol "circulation" sets the trend of `dynamic` against the twin's less the effect of its
    GMST. In "paper" the estimate gains the fitted warming pattern times the twin's GMST, and the
    truth is the twin's whole trend.
    """
    methods: Any = [method] if is_one(method) else method

    def score(seed: int, **world: Any) -> xr.Dataset:
        complications = world.get("complications", Complications())
        switches = {name: world.pop(name) for name in vars(complications) if name in world}
        world["complications"] = replace(complications, **switches)
        earlier, pair = (synthetic.nudged_pair(seed, run, **world) for run in range(2))
        result = adjust(
            *pair.forced, method=methods, season=season, train=earlier.forced, **options or {}
        )
        lacking = (result["dynamic"].isnull() & result["anomaly"].notnull()).any("time") & pair.land
        for name in result["method_name"].values[lacking.any(["lat", "lon"]).values][:1]:
            raise InputError(f"{name} gives NaN over land, and would be scored on the rest alone")
        return against_twin(result, pair)

    table = sweep(score, seeds, difficulty, world, progress, synthetic.nudged_pair, Complications)
    return recorded(
        table, "nudged_pair", world, show, season=season, options=options and str(options)
    )


def true_means(field: xr.DataArray, result: xr.Dataset) -> xr.DataArray:
    """A twin's seasonal anomalies over the result's seasons and cells."""
    steps = field.sel(time=result["time"], lat=result["lat"]).astype(float)
    means = steps.groupby(result["season_year"].rename("year")).mean()
    return (means - means.mean("year")).drop_vars("method_name", errors="ignore")


@workflow
def true_trend(field: xr.DataArray, result: xr.Dataset) -> xr.DataArray:
    """Their trend per decade."""
    line = core.fit_line(true_means(field, result).values, result["year"].values / 10)
    return result["anomaly_trend"].copy(data=np.asarray(line.slope))


@workflow
def against_twin(result: xr.Dataset, pair: synthetic.NudgedPair) -> xr.Dataset:
    """The four scores by (protocol, method_name)."""
    years = result["year"].values
    drift = float(core.fit_line(pair.twin_gmst.loc[years].to_numpy(), years / 10).slope)
    protocols = {
        "circulation": (result["dynamic_trend"], pair.dynamic),
        "paper": (result["dynamic_trend"] + drift * result["warming_pattern"], pair.twin),
    }
    rows = []
    for estimates, field in protocols.values():
        truth = true_trend(field, result).where(pair.land).values.ravel()
        skills = [core.trend_skill(each.values.ravel(), truth) for each in estimates]
        rows.append([[float(getattr(skill, name)) for name in SCORES] for skill in skills])
    coords = {
        "protocol": list(protocols),
        "method_name": result["method_name"].values,
        "score": list(SCORES),
    }
    return xr.DataArray(rows, coords).to_dataset("score")
