"""The diagnostics of ClimWIP and the user's own: RMS differences of maps, series or numbers."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.loops import in_chunks
from netcs_jax.data.archive.ensemble import Ensemble, find_ensemble, open_references
from netcs_jax.data.archive.members import (
    MemberArray,
    area_of,
    labelled_arrays,
    open_members,
    stack_like,
)
from netcs_jax.data.archive.run import Run, require_comparable
from netcs_jax.data.archive.selection import Query, Selector, spelled
from netcs_jax.data.archive.sources import Source, describe, entries, header
from netcs_jax.data.archive.values import cmip_name
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.regridding import blocks_on
from netcs_jax.data.results import provenance
from netcs_jax.data.tables.distances import MAX_PAIRED_MEMBERS
from netcs_jax.data.time.months import Years, few_missing, gaps_note, month_numbers, span
from netcs_jax.data.units import ZERO_CELSIUS, stated_units
from netcs_jax.errors import InputError, require_within
from netcs_jax.execution.cache import Arrays, Cache
from netcs_jax.execution.folders import CacheOption
from netcs_jax.execution.jobs import Job, Runner
from netcs_jax.workflows.duplicates import require_apart
from netcs_jax.workflows.edge import Number, workflow

# Each is a statistic of yearly means, and what is compared of its map.
DIAGNOSTICS = {
    "climatology": ("mean", "map"),
    "anomaly": ("mean", "pattern"),
    "variability": ("spread", "map"),
    "trend": ("slope", "map"),
    "mean_trend": ("slope", "mean"),
    "trend_pattern": ("slope", "pattern"),
}
_ADJUSTED_TRENDS = "anomaly_trend", "adjusted_trend"
Summary = Callable[[xr.DataArray], Any]


@workflow
def field_distances(
    ensemble: Source | Ensemble,
    references: Source,
    diagnostics: str | Sequence[str] | Mapping[str, str | Summary] = (
        "climatology",
        "anomaly",
        "variability",
        "trend",
    ),
    *,
    period: Years = (1975, 2014),
    variable: str | None = None,
    resolution: Number = 2.5,
    select: Selector | None = None,
    cache: CacheOption = True,
    progress: bool = False,
) -> xr.Dataset:
    """Area-weighted RMS differences of statistics of yearly means (Brunner et al. 2020).

    Args:
        ensemble, references, variable, select, cache: as for `constrain`, but daily or monthly. A
            year that lacks a month counts for the trends alone, as in `core.trend_weights`.
        diagnostics: any of "climatology", "anomaly" (from its area mean), "variability" (the
            detrended standard deviation), "trend", "mean_trend" and "trend_pattern". A mapping
            names them, and can hold functions from a (time, lat, lon) field to a number or array.
        resolution: degrees to which the first reference's grid is coarsened, if it is finer.

    Returns distances for `weigh`, named such as `tas_trend` unless a mapping names them.
    """
    observed = open_references(references, variable)
    members = find_ensemble(
        ensemble, Query(variable, select, observed[0].variable, period=period), progress
    )
    runs, name = [*observed, *members], cmip_name(members.members[0].parts[0].data.name)
    if not isinstance(diagnostics, Mapping):
        listed = [diagnostics] if isinstance(diagnostics, str) else diagnostics
        diagnostics = {f"{name}_{each.lower()}": each.lower() for each in listed}
    for each in diagnostics.values():
        if not (callable(each) or each in DIAGNOSTICS):
            raise InputError(f"diagnostics must be among {', '.join(DIAGNOSTICS)}, not {each!r}")
    if period[1] - period[0] < 2:
        raise InputError(f"The period needs three years or more, not {period[0]}–{period[1]}")
    units = require_comparable(runs, lambda run: run.require_complete(period))
    require_few_enough(len(members))

    grid = observed[0].grid.no_finer_than(float(resolution))
    # A function of the user's may change from one run of a program to the next.
    own = any(map(callable, diagnostics.values()))
    recipe = None if own else ("fields", grid.axes, list(period), units, list(diagnostics.values()))
    work = partial(_features, grid=grid, period=period, units=units, diagnostics=dict(diagnostics))
    jobs = [Job(run, run.label, partial(work, run), recipe) for run in runs]
    features, parts = Runner(Cache.at(cache), progress).outcomes(jobs, "Fields"), []
    for at, (key, each) in enumerate(diagnostics.items()):
        arrays = [one[str(at)] for one in features]
        arrays = [x if callable(each) else xr.DataArray(x, grid.coords, grid.dims) for x in arrays]
        found = [
            MemberArray(run.label, None, xr.DataArray(x))
            for run, x in zip(runs, arrays, strict=True)
        ]
        stacked = stack_like(found, found[0].values, "run")
        seen, modelled = np.split(stacked.values.reshape(len(runs), -1), [len(observed)])
        if (
            each == "climatology"
            and units == "K"
            and np.ptp(stacked.mean(["lat", "lon"]).values) > 100
        ):
            raise InputError(
                "Some runs are temperatures and others anomalies, or their units are wrong"
            )
        compared = "map" if callable(each) else DIAGNOSTICS[each][1]
        parts.append(rms_distances(key, modelled, seen, area_of(stacked[0]), compared))
    gaps = gaps_note({run.name: one["missing"] for run, one in zip(runs, features, strict=True)})
    settings = {"period": np.array(period), "variable": name, "resolution": resolution}
    settings |= {
        "select": spelled(select),
        "notes": "\n".join([*members.notes, gaps]).strip() or None,
    }
    return _labelled(parts, members.names, members.models, [run.name for run in observed], settings)


def _features(
    run: Run, grid: Grid, period: Years, units: str, diagnostics: Mapping[str, str | Summary]
) -> Arrays:
    """Each diagnostic's array by its position, and how many months are `missing`."""
    field = run.gather(blocks_on(run, grid, period), grid, run.time(period)).astype(float)
    values = field.values.reshape(len(field), -1)
    if units == "K":
        first = run.parts[0].data
        if stated_units(first) == "°C" or (
            not run.units and np.fmax.reduce(values, axis=None) < 100
        ):
            values += ZERO_CELSIUS
    field.values = values.reshape(field.shape)
    months, present = month_numbers(field["time"].values), ~np.isnan(values).all(axis=1)
    missing = few_missing(span(months, period), months[present])
    years, index = np.unique(months // 12, return_inverse=True)
    means = np.asarray(core.seasonal_means(values, index, n_seasons=len(years), least_share=0.95))
    whole = ~np.isin(years, missing // 12)
    if len(years := years[whole]) < 3:
        raise InputError("it has fewer than three years with no month missing")
    means = means[whole]
    weights = np.asarray(core.trend_weights(months, present))
    residuals = means - np.outer(years / 10, core.fit_line(means, years / 10).slope)
    maps = {"mean": means.mean(axis=0), "spread": residuals.std(axis=0)}
    maps["slope"] = weights @ np.nan_to_num(values)
    # A cell with gaps of its own has weights of its own.
    gappy = np.flatnonzero(np.isfinite(maps["mean"]) & np.isnan(values[present]).any(axis=0))
    if gappy.size:
        own = in_chunks(
            jax.vmap(partial(core.trend_weights, months)), 64, np.isfinite(values.T[gappy])
        )
        maps["slope"][gappy] = np.nansum(own * values.T[gappy], axis=1)
    complete = np.isfinite(maps["mean"])

    def feature(each: str | Summary) -> xr.DataArray | np.ndarray:
        if callable(each):
            return xr.DataArray(each(field)).astype(float).reset_coords(drop=True).drop_attrs()
        return np.where(complete, maps[DIAGNOSTICS[each][0]], np.nan).reshape(grid.shape)

    found: Arrays = {str(at): feature(each) for at, each in enumerate(diagnostics.values())}
    return found | {"missing": len(missing)}


@workflow
def map_distances(
    members: Source, references: Source, variables: str | Sequence[str] | None = None
) -> xr.Dataset:
    """Area-weighted RMS differences of ready-made maps, series or numbers; see `open_members`.

    Args:
        members, references: one array a run, such as ESMValTool's preprocessed files, or results
            of `adjust` in a mapping from member to result.
        variables: each gives a diagnostic of its name. By default the only one or, for results of
            `adjust`, the trends before and after: `anomaly_trend` and `adjusted_trend`.

    Returns distances for `weigh`.
    """
    if variables is None and header(entries(members)[0]).attrs.get("workflow") == "adjust":
        variables = _ADJUSTED_TRENDS
    parts, modelled, observed = [], xr.DataArray(), xr.DataArray()
    for name in [variables] if variables is None or isinstance(variables, str) else variables:
        modelled = open_members(members, name)
        like = modelled.isel(member=0, drop=True)
        observed = stack_like(labelled_arrays(references, name), like, "reference")
        flat = [values.values.reshape(len(values), -1) for values in (modelled, observed)]
        parts.append(rms_distances(str(modelled.name), flat[0], flat[1], area_of(like)))
    if not 0 < len(parts) == len({next(iter(part)) for part in parts}):
        raise InputError("variables must be one or more different ones that the sources hold")
    labels = [modelled[name].values for name in ("member", "member_model")]
    settings = {"members": describe(members), "references": describe(references)}
    return _labelled(parts, labels[0], labels[1], observed["reference"].values, settings)


def _labelled(
    parts: list[xr.Dataset], names: Any, models: Any, references: Any, settings: dict[str, Any]
) -> xr.Dataset:
    coords = {"member": names, "other": names, "member_model": ("member", models)}
    result = xr.Dataset({name: part[name] for part in parts for name in part}, coords)
    result = result.assign_coords(reference=references)
    # Two runs can share a single number by chance, but not a map.
    maps = [next(iter(part)) for part in parts if f"{next(iter(part))}_value" not in part]
    if maps:
        require_apart([result[f"{name}_by_reference"] for name in maps])
    return result.assign_attrs(provenance("distances", **settings))


def rms_distances(
    name: str, members: np.ndarray, references: np.ndarray, area: np.ndarray, compared: str = "map"
) -> xr.Dataset:
    """One diagnostic from [run, point]: of the whole "map", its "mean", or the "pattern" about it.

    As in ESMValTool, a member meets a reference on the points that both have, and the other members
    on those that all have. Means are taken where all runs have data.
    """
    require_few_enough(len(members))
    if compared != "map":
        shared = np.isfinite(members).all(axis=0) & np.isfinite(references).all(axis=0)
        shares = area[shared] / area[shared].sum() if shared.any() else np.zeros(0)
        means = [
            (x[:, shared] @ shares + (0 if shared.any() else np.nan))[:, None]
            for x in (members, references)
        ]
        if compared == "mean":
            members, references, area = means[0], means[1], np.ones(1)
        else:
            members, references = (
                np.where(shared, x - m, np.nan)
                for x, m in zip((members, references), means, strict=True)
            )
    common = np.isfinite(members).all(axis=0)
    each = np.asarray(core.pairwise_rms(members, references, area))
    complete = jax.device_put(members[:, common])
    pairwise = core.pairwise_rms(complete, complete, area[common])
    result = xr.Dataset(
        {
            name: ("member", each.mean(axis=1)),
            f"{name}_by_reference": (("member", "reference"), each),
            f"pairwise_{name}": (("member", "other"), np.array(pairwise)),
        }
    )
    if len(area) == 1:
        result[f"{name}_value"] = "member", members[:, 0]
        result[f"reference_{name}_value"] = "reference", references[:, 0]
    return result


def require_few_enough(n_members: int) -> None:
    # The distances between them, of four diagnostics, and the copies that weighting makes.
    require_within(n_members, MAX_PAIRED_MEMBERS, "members", 100 * n_members, "take fewer")
