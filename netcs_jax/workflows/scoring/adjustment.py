"""Methods of adjustment scored against nudged twins, as in Pfleiderer et al."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax import core, synthetic
from netcs_jax.data.archive.files import as_dataset
from netcs_jax.data.archive.part import choose_variable
from netcs_jax.data.results import provenance
from netcs_jax.data.tables.gmst import read_gmst
from netcs_jax.data.tables.reading import TableSource
from netcs_jax.data.time.months import month_name, month_numbers
from netcs_jax.errors import InputError
from netcs_jax.synthetic import Complications
from netcs_jax.workflows.adjustment.selections import area_weights, mask_on, on_places
from netcs_jax.workflows.adjustment.trends import Z95
from netcs_jax.workflows.adjustment.workflow import adjust
from netcs_jax.workflows.edge import workflow
from netcs_jax.workflows.methods import ADJUSTMENTS, Methods, is_one
from netcs_jax.workflows.scoring.sweep import Difficulty, Seeds, recorded, shown, sweep

Field = str | os.PathLike | xr.Dataset | xr.DataArray
BASELINE = "baseline"


@workflow
def score_adjustment(
    method: Methods = tuple(ADJUSTMENTS),
    *,
    forced: Sequence[Any] | None = None,
    twin: Field | None = None,
    twin_gmst: TableSource | None = None,
    land: Field | None = None,
    seeds: Seeds = (0,),
    difficulty: Difficulty | None = None,
    season: str | None = None,
    show: bool = True,
    progress: bool = False,
    options: dict[str, Any] | None = None,
    **world: Any,
) -> xr.Dataset:
    """Score dynamic trends over land against those of a nudged twin, beside using no method.

    With `forced` the methods see your run alone. Otherwise they train on one synthetic run, and
    are applied to the next.

    Args:
        method: as for `adjust`, so your own function too. By default all six.
        forced: your run's temperature, circulation and GMST.
        twin, twin_gmst, land: see `with_truth`.
        seeds: each draws two new runs.
        difficulty: one argument of the world and its values, such as {"lag": [False, True]}.
        season: by default JJA for synthetic runs, and as in `adjust` for yours.
        show: print the means and standard deviations over the seeds.
        options: further arguments of `adjust`.
        world: those of `synthetic.nudged_pair`, such as `years`, and single `Complications`.

    Returns `sign`, `correlation`, `r2`, `slope`, `within_errors` (the share of cells whose truth
    lies within ±1.96 errors) and `error_ratio` (the median error over the RMSE), by (protocol,
    method_name, [difficulty,] [seed]). The last method, "baseline", is the total trend less its
    mean over land. Protocol "circulation" sets the trend of `dynamic` against the twin's less the
    effect of its GMST. In "paper" the estimate gains the fitted warming pattern times the twin's
    GMST, and the truth is the twin's whole trend.
    """
    methods: Any = [method] if is_one(method) else method
    settings = {"season": season or "JJA", "options": options and str(options)}
    if forced is not None or any(x is not None for x in (twin, twin_gmst, land)):
        if (
            forced is None
            or len(forced) != 3
            or twin is None
            or world
            or difficulty
            or len(seeds) > 1
        ):
            raise InputError(
                "Your own run needs forced=(temperature, circulation, gmst) and twin, and takes "
                "no seeds or arguments of the synthetic world"
            )
        # A twin that cannot be read should not cost a fit.
        twin, land = _fields(twin, land)
        result = adjust(*forced, method=methods, season=season, progress=progress, **options or {})
        scores = against_truth(with_truth(result, twin, twin_gmst=twin_gmst, land=land))
        return shown(
            scores.assign_attrs(
                provenance("scores", **settings | {"season": result.attrs["season"]})
            ),
            show,
        )

    def score(seed: int, **world: Any) -> xr.Dataset:
        complications = world.get("complications", Complications())
        switches = {name: world.pop(name) for name in vars(complications) if name in world}
        world["complications"] = replace(complications, **switches)
        earlier, pair = (synthetic.nudged_pair(seed, run, **world) for run in range(2))
        given: dict[str, Any] = {"season": settings["season"], "train": earlier.forced}
        return against_truth(
            with_truth(adjust(*pair.forced, method=methods, **given | (options or {})), pair)
        )

    table = sweep(score, seeds, difficulty, world, progress, synthetic.nudged_pair, Complications)
    return recorded(table, "nudged_pair", world, show, **settings)


@workflow
def with_truth(
    result: xr.Dataset,
    twin: Field | synthetic.NudgedPair,
    *,
    twin_gmst: TableSource | None = None,
    land: Field | None = None,
) -> xr.Dataset:
    """A result of `adjust` with its unforced twin's trends, which the report then draws beside it.

    Args:
        twin: its temperature on the same places: daily, monthly, or as seasonal means by `year`.
        twin_gmst: if it drifts; the result's warming pattern times that is taken from the truth.
        land: true where trends are to be scored. By default the twin's `land`, or everywhere.

    Adds `true_dynamic_trend`, the seasons' `true_dynamic_mean` and `true_dynamic_area_mean`,
    `twin_trend`, `twin_gmst_trend` and `land`.
    """
    years, dynamic = result["year"].values, None
    if isinstance(twin, synthetic.NudgedPair):
        twin, twin_gmst, land, dynamic = twin.twin, twin.twin_gmst, twin.land, twin.dynamic
    twin, land = _fields(twin, land)
    means = _season_means(twin, result)
    gmst = 0.0 * years if twin_gmst is None else read_gmst(twin_gmst).of_years(years)
    if dynamic is None:
        pattern = result["warming_pattern"]
        pattern = pattern.mean([dim for dim in pattern.dims if dim not in means.dims])
        truth = means - xr.DataArray(gmst - gmst.mean(), dims="year") * pattern.variable
    else:
        truth = _season_means(dynamic, result)

    def trend(values: xr.DataArray) -> tuple:
        return values.dims[1:], np.asarray(core.fit_line(values.values, years / 10).slope)

    return result.assign(
        true_dynamic_trend=trend(truth),
        true_dynamic_mean=truth.variable,
        true_dynamic_area_mean=truth.weighted(area_weights(result)).mean(truth.dims[1:]).variable,
        twin_trend=trend(means),
        twin_gmst_trend=float(core.fit_line(gmst, years / 10).slope),
        land=result["valid"] if land is None else mask_on(land, result),
    )


def _fields(twin: Any, land: Any) -> tuple[xr.DataArray, xr.DataArray | None]:
    twin, land = as_dataset(twin, any_suffix=True), as_dataset(land, any_suffix=True)
    if isinstance(twin, xr.Dataset):
        land = twin.get("land") if land is None else land
        most = max(x.ndim for x in twin.values())
        twin = choose_variable(twin[[name for name, x in twin.items() if x.ndim == most]], None, 1)
    if isinstance(land, xr.Dataset):
        land = land["land"] if "land" in land else choose_variable(land, None, 1)
    if not {"time", "year"} & set(twin.dims):
        raise InputError(f"The twin needs the dimension time or year, but has {twin.dims}")
    return twin, land


def _season_means(field: xr.DataArray, result: xr.Dataset) -> xr.DataArray:
    """A twin's seasonal anomalies over the result's seasons and places."""
    if "time" in field.dims:
        months, wanted = (month_numbers(x["time"].values) for x in (field, result))
        kept = np.flatnonzero(np.isin(months, wanted))
        if len(lacking := np.setdiff1d(wanted, months)):
            raise InputError(f"The twin lacks {month_name(lacking[0])}")
        year = xr.DataArray(
            result["season_year"].values[np.searchsorted(wanted, months[kept])],
            dims="time",
            name="year",
        )
        field, (_, first, counts) = (
            field.isel(time=kept),
            np.unique(months[kept], return_index=True, return_counts=True),
        )
        # A day more or less shifts a mean by the seasonal cycle, so gaps are not passed over.
        lengths = field["time"].dt.days_in_month.values[first]
        gaps = field.isnull() & field.notnull().any("time")
        short = np.unique(wanted)[(counts < lengths) & (counts.max() > 1)]
        for month in (*short[:1], *months[kept][gaps.any(set(gaps.dims) - {"time"})][:1]):
            raise InputError(f"The twin lacks values in {month_name(month)}")
        field = field.astype(float).groupby(year).mean()
    if len(lacking := np.setdiff1d(result["year"], field["year"])):
        raise InputError(f"The twin lacks the year {lacking[0]}")
    means = on_places(field.sel(year=result["year"].values), result).astype(float)
    return means - means.mean("year")


@workflow
def against_truth(result: xr.Dataset) -> xr.Dataset:
    """The scores of a result of `with_truth` that has the dimension `method_name`."""
    if "member" in result.dims:
        raise InputError("A twin belongs to one run; select a member")
    scored = result["land"] & result["valid"] & result["true_dynamic_trend"].notnull()
    lacking = (result["dynamic"].isnull() & result["anomaly"].notnull()).any("time") & scored
    for name in result["method_name"].values[lacking.any(scored.dims).values][:1]:
        raise InputError(f"{name} gives NaN over land, and would be scored on the rest alone")

    def over_land(name: str) -> np.ndarray:
        return result[name].values[..., scored.values]

    total = over_land("anomaly_trend")
    estimates = np.vstack([over_land("dynamic_trend"), total - np.nanmean(total)])
    errors = np.vstack([over_land("dynamic_trend_error"), over_land("anomaly_trend_error")])
    patterns = np.vstack([over_land("warming_pattern"), 0 * total])
    protocols = {
        "circulation": (estimates, over_land("true_dynamic_trend")),
        "paper": (estimates + float(result["twin_gmst_trend"]) * patterns, over_land("twin_trend")),
    }
    rows = [
        [_scores(*pair, truth) for pair in zip(each, errors, strict=True)]
        for each, truth in protocols.values()
    ]
    coords = {
        "protocol": list(protocols),
        "method_name": [*result["method_name"].values, BASELINE],
        "score": list(rows[0][0]),
    }
    return xr.DataArray([[list(x.values()) for x in row] for row in rows], coords).to_dataset(
        "score"
    )


def _scores(estimate: np.ndarray, error: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    skill, miss = core.trend_skill(estimate, truth), np.abs(estimate - truth)
    return {
        name: float(getattr(skill, name)) for name in ("sign", "correlation", "r2", "slope")
    } | {
        "within_errors": float(np.mean(miss <= Z95 * error)),
        "error_ratio": float(np.nanmedian(error) / np.sqrt(np.nanmean(miss**2))),
    }
