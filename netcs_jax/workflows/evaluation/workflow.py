"""Causal model evaluation: from fields to networks, F1 scores and what follows from them."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from tqdm.auto import tqdm

from netcs_jax import core
from netcs_jax.core.constraints.gaussian_process import MIN_RELATION_MODELS
from netcs_jax.data.archive.ensemble import Ensemble, find_ensemble, open_references
from netcs_jax.data.archive.selection import Query, Selector, spelled
from netcs_jax.data.archive.sources import Source, describe
from netcs_jax.data.grids.masks import MaskSource
from netcs_jax.data.results import provenance
from netcs_jax.data.tables.distances import read_distances
from netcs_jax.data.tables.reading import TableSource
from netcs_jax.data.time.months import Years
from netcs_jax.data.time.timeline import season_months
from netcs_jax.errors import InputError, naming
from netcs_jax.execution.cache import Cache
from netcs_jax.execution.folders import CacheOption
from netcs_jax.execution.jobs import Runner
from netcs_jax.workflows.causal.discovery import chosen, recorded
from netcs_jax.workflows.constraints.options import Options, Weighting
from netcs_jax.workflows.constraints.targets import Targets, read_targets
from netcs_jax.workflows.constraints.workflow import weigh_members
from netcs_jax.workflows.edge import Number, Whole, workflow
from netcs_jax.workflows.evaluation import emergent
from netcs_jax.workflows.evaluation.comparison import (
    compare_networks,
    planned_samples,
    samples_note,
    sparsity_note,
)
from netcs_jax.workflows.evaluation.families import fingerprints
from netcs_jax.workflows.evaluation.modes import find_modes
from netcs_jax.workflows.evaluation.networks import Recipe
from netcs_jax.workflows.evaluation.precipitation import Precipitation
from netcs_jax.workflows.evaluation.records import choose_records

_PAPER_LEVELS = {"pc_alpha": (0.05, 0.1, 0.2, 0.3, 0.4, 0.5), "alpha": 1e-4}


@workflow
def evaluate(
    ensemble: Source | Ensemble,
    references: Source | None = None,
    *,
    period: Years | None = None,
    variable: str | None = None,
    seasons: str | Sequence[str] | None = None,
    segment_years: Whole | None = None,
    precipitation: Source | Ensemble | None = None,
    targets: TableSource | None = None,
    seed: Whole = 0,
    components: Whole | Sequence[Whole] | np.ndarray | None = None,
    rotated: Whole | None = None,
    block: Whole | None = None,
    resolution: Number = 2.5,
    discovery: str | Callable = "pcmci",
    tau_max: Whole | None = None,
    pc_alpha: Number | Sequence[Number] | None = None,
    alpha: Number | None = None,
    fdr: bool = False,
    tolerance: Whole = 2,
    rule: str | None = None,
    precipitation_reference: Source | None = None,
    land: MaskSource | None = None,
    change: Sequence[Years] = ((1860, 1910), (2050, 2100)),
    weighting: Weighting = "climwip",
    resamples: Whole = 1000,
    select: Selector | None = None,
    cache: CacheOption = True,
    progress: bool = False,
) -> xr.Dataset:
    """Compare members' causal networks with the references' and each other (Nowack et al. 2020).

    Args:
        ensemble: daily or monthly fields, such as sea-level pressure. See `open_ensemble`.
        references: observed fields, of which the first gives the modes. With none they come from
            the first member. F1 is averaged over all.
        period: the first and last year; by default the whole years that all inputs share.
        variable, select: see `open_ensemble`. The choice of experiments, models and members holds
            for the precipitation too.
        seasons: such as DJF or all; by default four for daily data, and all for monthly.
        segment_years: cut each run into members of this length, as for control runs. A reference
            gives its last such years.
        precipitation: the models' `pr` files.
        precipitation_reference: observed precipitation, which gives the models' Taylor skill.
        land: a map of the land's share, which gives the target `pr_change`.
        change: the two periods of that change.
        targets: a table of projected changes by model, each to be related to F1.
        seed: draws the surrogate baselines and the resamples.
        components: how many modes are nodes (50), or their indices by falling variance.
        rotated: how many principal components varimax rotates (100). Both defaults shrink to fit.
        block: steps in a mean: 3 for daily data, 1 for monthly.
        resolution: degrees to which a finer grid is coarsened, by area means.
        discovery: pcmci or pcmci_plus. Or a `core.Discovery`, which brings its own options.
        tau_max: its longest lag in blocks: 10 for daily data, 3 for monthly.
        pc_alpha: PCMCI's levels for the parent search, chosen among by AIC (0.05, 0.1, … 0.5).
        alpha: PCMCI's level for a link (0.0001).
        fdr: take alpha as a false discovery rate.
        tolerance: the lags by which a link may be off.
        rule: how F1 is counted: published or, as by default for PCMCI+, symmetric.
        weighting, resamples: see `weigh`. They are for the estimates from 1 − F1.
        cache: where each run's finished work is kept, or False for nowhere.
        progress: show progress bars.

    Returns `pairwise_f1(member, other)` with `other` as the reference, `member_model`, the networks
    and model families, and with references `f1(member)` and what is related to it.
    """
    options = Options(weighting, resamples=resamples, seed=seed)
    rain = Precipitation(precipitation, precipitation_reference, land, change)
    table = None if targets is None else read_targets(targets)
    observed = [] if references is None else open_references(references, variable, daily=True)
    years = period or (observed[0].years if observed and segment_years is None else None)
    like = (observed[0].variable, observed[0].daily) if observed else ("psl", True)
    members = find_ensemble(ensemble, Query(variable, select, *like, period=years), progress)
    table = table and table.of_variants(members.names, members.models)
    runner = Runner(Cache.at(cache), progress)
    truths, runs = choose_records(
        observed, list(members), period, None if segment_years is None else int(segment_years)
    )
    first, models = [*truths, *runs][0], np.unique(members.models)
    daily = first.timeline.daily
    block = int((3 if daily else 1) if block is None else block)
    usual = core.PCMCI(10 if daily else 3, **_PAPER_LEVELS)
    method = chosen(
        discovery, usual, tau_max=tau_max, pc_alpha=pc_alpha, alpha=alpha, fdr=fdr or None
    )
    seasons = (("DJF", "MAM", "JJA", "SON") if daily else "all") if seasons is None else seasons
    recipe = Recipe(season_months(seasons), method, int(tolerance), rule or method.f1_rule)
    if block < 1 or not resolution > 0:
        raise InputError("block and resolution must be positive")
    if len(truths) + len(runs) < 2:
        raise InputError("One network has nothing to be compared with; add a reference or a member")
    if not truths and (table is not None or precipitation is not None):
        raise InputError("Targets and precipitation are related to F1, which needs a reference")

    # The quick parts come first, so that their faults show before the long work.
    skill, changes = rain.measured(members, first.years, select, cache=cache, progress=progress)
    skill = None if skill is None else emergent.model_skill(skill, models)
    if changes is not None:
        table = _with_column(table, emergent.by_model(changes, models).to_series())
    if table is not None:
        table.matched(models.tolist(), MIN_RELATION_MODELS)
    planned = planned_samples([*truths, *runs], recipe, block)

    grid = first.run.grid.no_finer_than(float(resolution))
    with naming(first.label), tqdm(desc="Modes", total=1, disable=not progress) as bar:
        choices = block, recipe.seasons, components, rotated, int(planned.min()) // 4
        key = "modes", first.name, first.years, grid.axes, choices
        modes = runner.cache.dataset([first.run], key, partial(find_modes, first, grid, *choices))
        bar.update()
    result = compare_networks(truths, runs, grid, block, modes, recipe, int(seed), runner)

    parts = [fingerprints(result["pairwise_f1"])] if len(runs) > 1 else []
    if skill is not None:
        parts.append(emergent.relate_skill(result["model_f1"], skill))
    if table is not None:
        parts.append(emergent.relate_targets(result["model_f1"], table))
        parts.append(_weights(result, table, options, progress))
        result.attrs |= parts[-1].attrs
    own = [note for note in (sparsity_note(result), samples_note(result), *members.notes) if note]
    notes = [*own, *(part.attrs.get("notes") for part in parts)]
    result = xr.merge([result, *parts], compat="no_conflicts", join="exact")
    result.attrs |= provenance(
        "evaluate",
        period=list(first.years) if segment_years is None else period and list(period),
        segment_years=segment_years,
        variable=str(runs[0].run.parts[0].data.name),
        time_step="day" if daily else "month",
        block=block,
        resolution=resolution,
        seed=seed,
        select=spelled(select),
        seasons=" ".join(recipe.seasons),
        **recorded(method),
        tolerance=tolerance,
        rule=recipe.rule,
        targets=None if table is None else table.origin,
        precipitation=describe(precipitation),
        precipitation_reference=describe(precipitation_reference),
        land=describe(land),
        change=None if land is None else np.array(change).ravel(),
        distance_notes=None if table is None else "\n".join(own),
        notes="\n".join(filter(None, notes)),
    )
    return result


def _weights(result: xr.Dataset, table: Targets, options: Options, progress: bool) -> xr.Dataset:
    """Networks that are all alike give no weights, which must not cost the rest of the result."""
    try:
        return weigh_members(read_distances(result), table, options, progress)
    except InputError as error:
        return xr.Dataset(attrs={"notes": f"There are no weights. {error}"})


def _with_column(table: Targets | None, column: pd.Series) -> Targets:
    """The user's targets and one more."""
    if table is not None and column.name in table.table:
        raise InputError(
            f"{table.origin} has {column.name}, which is computed from the precipitation"
        )
    computed = Targets("the precipitation files", column.to_frame())
    return computed if table is None else table.updated(computed)
