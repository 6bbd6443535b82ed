"""Methods of adjustment scored against nudged twins, as in Pfleiderer et al."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax import core, synthetic
from netcs_jax.errors import InputError
from netcs_jax.synthetic import Complications
from netcs_jax.workflows.adjustment.workflow import METHODS, adjust
from netcs_jax.workflows.edge import workflow
from netcs_jax.workflows.methods import Methods
from netcs_jax.workflows.scoring.sweep import Difficulty, Seeds, as_text, recorded, sweep

SCORES = ("sign", "correlation", "r2", "slope")
_LABELS = ("sign, %", "r", "R²", "slope")


@workflow
def score_adjustment(
    method: Methods = tuple(METHODS),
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
        show: print the paper's table, with the mean and standard deviation over seeds.
        options: further arguments of `adjust`.
        world: those of `synthetic.nudged_pair`, such as `years`, and single `Complications`.

    Returns `sign`, `correlation`, `r2` and `slope`, by (protocol, method_name, [difficulty,] seed).
    Protocol "circulation" sets the trend of `dynamic` against the twin's less the effect of its
    GMST. In "paper" the estimate gains the fitted warming pattern times the twin's GMST, and the
    truth is the twin's whole trend.
    """
    methods = [method] if isinstance(method, str) or callable(method) else method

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
    if show:
        print(as_text(table.transpose("method_name", ...)) if difficulty else _text(table))
    return recorded(table, "nudged_pair", world, season=season, options=options and str(options))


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


def _text(table: xr.Dataset) -> str:
    def cell(values: np.ndarray, name: str) -> str:
        values, digits = (100 * values, 0) if name == "sign" else (values, 2)
        spread = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
        return f"{values.mean():.{digits}f}{spread}"

    titles = "Dynamic trend against the twin's, less its GMST drift", "The paper's protocol"
    blocks = []
    for index, title in enumerate(titles):
        rows = [[cell(each, name) for each in table[name].values[index]] for name in SCORES]
        frame = pd.DataFrame(rows, pd.Index(_LABELS), pd.Index(table["method_name"].values))
        blocks.append(f"{title}\n{frame.to_string(col_space=12)}")
    note = f"Synthetic runs (seeds: {table.sizes['seed']}); not comparable with the paper's CESM2."
    return "\n\n".join([*blocks, note])
