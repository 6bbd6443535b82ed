"""netCS: from gridded SST of an ensemble and of observations to constrained sensitivity."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from tqdm.auto import tqdm

from netcs_jax.core.constraints.netcs import MIN_MODELS
from netcs_jax.core.netcs import DEFAULT_DISCOVERY
from netcs_jax.data.archive.ensemble import Ensemble, find_ensemble, open_references
from netcs_jax.data.archive.facets import models_by_physics
from netcs_jax.data.archive.run import require_comparable
from netcs_jax.data.archive.selection import Query, Selector, spelled
from netcs_jax.data.archive.sources import Source, describe
from netcs_jax.data.grids.masks import MaskSource, read_masks
from netcs_jax.data.results import provenance
from netcs_jax.data.tables.distances import (
    CHANCE_LEVEL,
    NETCS_DIAGNOSTICS,
    TREND_DIAGNOSTICS,
    read_distances,
)
from netcs_jax.data.tables.families import name_stem
from netcs_jax.data.tables.reading import TableSource, name_key
from netcs_jax.data.time.months import Years, gaps_note
from netcs_jax.errors import InputError, some
from netcs_jax.execution.cache import Cache
from netcs_jax.execution.folders import CacheOption
from netcs_jax.execution.jobs import Runner
from netcs_jax.workflows.causal.discovery import chosen, recorded, restored
from netcs_jax.workflows.constraints.diagnostics import require_few_enough
from netcs_jax.workflows.constraints.options import Options, Shares, Weighting
from netcs_jax.workflows.constraints.targets import Targets, read_targets
from netcs_jax.workflows.constraints.workflow import WEIGHTING_DIMS, weigh_members
from netcs_jax.workflows.duplicates import require_distinct
from netcs_jax.workflows.edge import Number, Whole, workflow
from netcs_jax.workflows.methods import CONSTRAINTS, takes
from netcs_jax.workflows.netcs.members import score_members, without_lacking_regions
from netcs_jax.workflows.netcs.pairwise import with_details, with_pairwise
from netcs_jax.workflows.netcs.reference import reference_network
from netcs_jax.workflows.netcs.settings import Measuring, Nodes, Search
from netcs_jax.workflows.netcs.structure import (
    STRUCTURE_DIAGNOSTICS,
    own_labels,
    with_d_f1,
    with_d_nmi,
)
from netcs_jax.workflows.netcs.variations import with_variations
from netcs_jax.workflows.results import open_result


@workflow
def constrain(
    ensemble: Source | Ensemble,
    references: Source,
    targets: TableSource | None = None,
    *,
    period: Years = (1975, 2014),
    variable: str | None = None,
    regions: MaskSource | None = None,
    nodes: Nodes | None = None,
    seed: Whole = 0,
    delta: Number | None = None,
    k: Whole = 8,
    latitudes: Sequence[Number] = (-60, 60),
    discovery: str | Callable = "pcmci",
    tau_max: Whole | None = None,
    pc_alpha: Number | None = None,
    alpha: Number | None = None,
    min_coverage: Number = 0.5,
    drop_regions: Sequence[Any] = (),
    weighting: Weighting = "netcs",
    diagnostics: Shares | None = None,
    resamples: Whole = 1000,
    select: Selector | None = None,
    cache: CacheOption = True,
    progress: bool = False,
) -> xr.Dataset:
    """Measure each member against the observed network, and weigh the models (Ricard et al. 2024).

    Args:
        ensemble: monthly fields on any grid, as files, Zarr stores, folders or quoted globs.
        references: observed fields, of which the first gives the regions and the graph. They are on
            its grid, or at 2° if that is finer. Distances are averaged over all.
        targets: a table of ECS, TCR or the like by model. Without it the result has distances only.
        period: the first and last year, which every run must cover.
        variable, select: see `open_ensemble`.
        regions: your own `mask(region, lat, lon)`, whose grid then serves for the analysis.
        nodes: the labels of the regions in the causal graph, or how many of the strongest (9).
        seed, delta, k, latitudes: see `find_regions`.
        discovery: pcmci or pcmci_plus. Or a `core.Discovery`, such as `core.PCMCIPlus(tau_max=2)`.
        tau_max: its longest lag in months (3).
        pc_alpha: its level for the parent search (0.05, and 0.01 for pcmci_plus).
        alpha: PCMCI's level for a link (0.05).
        min_coverage: the least share of each region's area that a run must have data for. A
            region with under 0.5 % of the strength, such as a lake, is left out if a run lacks it.
        drop_regions: labels of further regions to leave out.
        weighting, diagnostics, resamples: see `weigh`. The diagnostics are `wwd` and `d_ace`, and
            for "learned" also `mean_trend` and `trend_pattern`. Name `d_nmi` or `d_f1` to find
            each run's own regions or graph for them. With no resamples, δ and the nodes are not
            varied either.
        cache: where each run's finished work is kept, or False for nowhere.
        progress: show progress bars.

    Returns `wwd(member)`, `d_ace(member)`, `member_model(member)` and the reference network, and
    with `targets` all that `weigh` returns.
    """
    method = chosen(discovery, DEFAULT_DISCOVERY, tau_max=tau_max, pc_alpha=pc_alpha, alpha=alpha)
    settings = Measuring(period, min_coverage, method, resamples != 0)
    if regions is not None and (delta, k, tuple(latitudes)) != (None, 8, (-60, 60)):
        raise InputError(
            "delta, k and latitudes are for finding regions, and cannot go with your own"
        )
    drop_regions = [drop_regions] if isinstance(drop_regions, str) else drop_regions
    options = Options(weighting, diagnostics, resamples=resamples, seed=seed)
    options.require_among([*NETCS_DIAGNOSTICS, *TREND_DIAGNOSTICS, *STRUCTURE_DIAGNOSTICS])
    structure = set(options.wanted or ()) & set(STRUCTURE_DIAGNOSTICS)
    if targets is None and (options.name != Options().name or (diagnostics and not structure)):
        raise InputError("weighting and diagnostics need targets")
    table = None if targets is None else read_targets(targets)
    masks = None if regions is None else read_masks(regions)
    search = Search(masks, drop_regions, nodes, delta, k, latitudes, seed)
    observed = open_references(references, variable)
    members = find_ensemble(
        ensemble, Query(variable, select, observed[0].variable, period=period), progress
    )
    units = require_comparable([*observed, *members], lambda run: run.require_monthly(period))
    require_few_enough(len(members))
    if table is not None:
        table.of_variants(members.names, members.models).matched(
            sorted(set(members.models)), MIN_MODELS
        )

    runner = Runner(Cache.at(cache), progress)
    with tqdm(desc="Reference network", total=1, disable=not progress) as bar:
        network = reference_network(observed, search, settings, runner.cache)
        bar.update()
    network.attrs |= provenance(
        "constrain",
        period=np.array(period),
        variable=members.members[0].variable,
        units=units,
        regions=describe(regions) or "δ-MAPS",
        seed=seed,
        delta_given=delta,
        k=k if regions is None else None,
        latitudes=list(map(float, latitudes)) if regions is None else None,
        drop_regions=" ".join(map(str, drop_regions)) or None,
        **recorded(method) | {"tau_max": network.sizes["lag"] - 1},
        select=spelled(select),
        min_coverage=min_coverage,
        resamples=resamples,
    )
    scores = score_members(members, network, settings, runner)
    if "d_nmi" in structure:
        network = network.assign(own_labels(observed, network, runner, "reference"))
        scores = scores.assign(own_labels(members.members, network, runner, "member"))
    network = _with_notes(network, members)
    return _conclude(network, scores, settings, table, options, progress, "d_f1" in structure)


@workflow
def score(
    ensemble: Source | Ensemble,
    result: str | os.PathLike | xr.Dataset,
    targets: TableSource | None = None,
    *,
    variable: str | None = None,
    weighting: Weighting | None = None,
    discovery: Callable | None = None,
    select: Selector | None = None,
    cache: CacheOption = True,
    progress: bool = False,
) -> xr.Dataset:
    """Add members to a result of `constrain`, scored against the same reference network.

    Only the new members are read. All models are weighed again, by the result's own weighting and
    targets; `targets` adds to those or overrides them by model. The outcome is that of one run over
    all members. Your own `weighting` or `discovery`, and series or maps as targets, must be
    passed again.
    """
    earlier = open_result(result)
    if earlier.attrs["workflow"] != "constrain":
        raise InputError(f"Scoring needs a result of constrain, not of {earlier.attrs['workflow']}")
    period = earlier.attrs["period"].tolist()
    query = Query(variable, select, earlier.attrs.get("variable"), period=period)
    members = find_ensemble(ensemble, query, progress)
    require_comparable(list(members), lambda x: x.require_monthly(period), earlier.attrs["units"])
    for run in members:
        if run.variable and run.variable != earlier.attrs.get("variable", run.variable):
            raise InputError(
                f"{run.label} holds {run.variable}, but the result is of "
                f"{earlier.attrs['variable']}"
            )
    for name in sorted(set(members.names) & set(earlier["member"].values))[:1]:
        raise InputError(f"The same member is given twice: {name} is in the result already")
    require_few_enough(len(members) + earlier.sizes["member"])
    table, options = _all_targets(earlier, targets), _options_of(earlier, weighting)
    if table is None and weighting is not None:
        raise InputError("weighting needs targets")

    fields = [v.dims for v in earlier.values() if "target" in v.attrs]
    derived = ["member", "other", "variation", "listed_model", *WEIGHTING_DIMS, *chain(*fields)]
    network = earlier.drop_dims(derived, errors="ignore")
    method = restored(earlier.attrs) if discovery is None else chosen(discovery, DEFAULT_DISCOVERY)
    if recorded(method)["discovery"] != earlier.attrs["discovery"]:
        raise InputError(f"The result's graph is from {earlier.attrs['discovery']}, and stays")
    settings = Measuring(period, earlier.attrs["min_coverage"], method, options.resamples != 0)
    new = score_members(members, network, settings, runner := Runner(Cache.at(cache), progress))
    if "d_nmi" in earlier:
        new = new.assign(own_labels(members.members, network, runner, "member"))
    old = earlier[list(new.data_vars)].drop_vars(list(network.coords), errors="ignore")
    scores = xr.concat([old, new], "member").sortby("member")
    models = models_by_physics(*(scores[x].values.tolist() for x in ("member", "member_model")))
    scores.coords["member_model"] = "member", models
    network = _with_notes(network, members)
    return _conclude(network, scores, settings, table, options, progress, "d_f1" in earlier)


def _with_notes(network: xr.Dataset, members: Ensemble) -> xr.Dataset:
    """With what was done to the members' files, which a later `score` must pass on."""
    notes = [*network.attrs.get("input_notes", "").splitlines(), *members.notes]
    bare = {run.model for run in members if run.variable == "ts" and run.parts[0].land is None}
    if bare:
        notes.append(f"No sftlf masks the land in the ts of {some(bare)}, so coasts may mix it in.")
    return network.assign_attrs(input_notes="\n".join(dict.fromkeys(notes))) if notes else network


def _conclude(
    network: xr.Dataset,
    scores: xr.Dataset,
    settings: Measuring,
    table: Targets | None,
    options: Options,
    progress: bool,
    own_graphs: bool,
) -> xr.Dataset:
    result = network.merge(scores, compat="no_conflicts", join="exact", combine_attrs="override")
    result = without_lacking_regions(result, settings)
    names, signals, missing = [], [], {}
    for kind in ("reference", "member"):
        pairs = zip(result[kind].values, result[f"{kind}_source"].values, strict=True)
        names += [f"{name} ({source})" for name, source in pairs]
        signals += list(result[f"{kind}_signal"].values)
        missing |= result[f"{kind}_signal"][..., 0].isnull().sum("time").to_series().to_dict()
    require_distinct(names, signals, result.sizes["reference"])
    result = with_pairwise(
        with_variations(result, settings.discovery) if settings.varied else result
    )
    result = with_details(result)
    notes = [*map(result.attrs.get, ("input_notes", "region_notes")), gaps_note(missing)]
    notes += _unoriented_note(result), _chance_note(result)
    result = with_d_nmi(result) if "member_own_region" in result else result
    result = with_d_f1(result, settings.discovery) if own_graphs else result
    result.attrs["notes"] = "\n".join(filter(None, notes))
    if table is None:
        return result
    weights = weigh_members(read_distances(result), table, options, progress)
    # The whole table is kept, so that a model scored later finds its targets.
    listed = table.table.sort_index()
    weights["listed_target"] = xr.DataArray(listed, dims=("listed_model", "target"))
    given = [table.families.get(name_key(model), "") for model in listed.index]
    weights["listed_family"] = "listed_model", np.array(given, str)
    result = result.merge(weights, compat="no_conflicts", join="exact", combine_attrs="override")
    for stale in ("independence", "weighting_options", "regression_on"):
        result.attrs.pop(stale, None)
    if options.diagnostics is not None:
        result.attrs["diagnostics"] = " ".join(result["diagnostic"].values)
    result.attrs["distance_notes"] = result.attrs["notes"]
    notes = f"{result.attrs['notes']}\n{weights.attrs['notes']}".strip()
    return result.assign_attrs(weights.attrs | {"notes": notes})


def _chance_note(result: xr.Dataset) -> str:
    if (p := float(result["graph_chance"])) <= CHANCE_LEVEL:
        return ""
    return (
        f"The causal graph is no denser than chance (p = {p:.2g}), so D_ACE and the nodes' ACE "
        "have no part in a best estimate."
    )


def _unoriented_note(result: xr.Dataset) -> str:
    unknown = result["node"].values[result["reference_ace"][0].isnull()]
    if not len(unknown):
        return ""
    # A link that has a direction is unknown too if it enters an end of one that has none.
    now, labels = result["path_coefficient"].isel(lag=0).isnull().values, result["node"].values
    pairs = [f"{labels[a]}–{labels[b]}" for a, b in np.argwhere(np.triu(now & now.T))]
    outcome = (
        "leaves them out" if result["d_ace"].notnull().any() else "is NaN, and gives no weights"
    )
    return (
        f"The lag-0 links {some(pairs, 12)} are unoriented, so the ACE of the nodes "
        f"{some(unknown, 12)} is unknown. D_ACE {outcome}."
    )


def _options_of(earlier: xr.Dataset, weighting: Weighting | None) -> Options:
    stored = earlier.attrs.get("weighting", Options().name)
    if weighting is None and (stored not in CONSTRAINTS or "weighting_options" in earlier.attrs):
        raise InputError(f"The result was weighed by your own {stored}; pass that as weighting")
    settings = {name: earlier.attrs[name] for name in ("resamples", "seed")}
    options = Options(weighting or stored, **settings)
    if "diagnostics" not in earlier.attrs:
        return options
    shares: Any = earlier["share"][0].to_series()
    kept = all(
        takes(x, "shares") for x in (options.method, CONSTRAINTS.get(stored, options.method))
    )
    return replace(options, diagnostics=shares.to_dict() if kept else list(shares.index))


def _all_targets(earlier: xr.Dataset, targets: TableSource | None) -> Targets | None:
    new = None if targets is None else read_targets(targets)
    if "listed_target" not in earlier:
        return new
    listed = pd.DataFrame(earlier["listed_target"].to_pandas())
    # Format 1 also lists the stems that stood in for families.
    stored = earlier["listed_family"].to_series().items()
    guessed = name_stem if earlier["best_estimate"].isnull().all() else lambda _: ""
    families = {name_key(m): x for m, x in stored if x != guessed(str(m))}
    table = Targets(earlier.attrs["targets"], listed, families)
    table = table if new is None else table.updated(new)
    for name in {v.attrs.get("target") for v in earlier.values()} - {None, *table.fields}:
        raise InputError(f"The result does not keep the models' {name}; pass it in targets again")
    return table
