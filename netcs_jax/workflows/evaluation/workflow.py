"""Causal model evaluation: from fields to networks, F1 scores and what follows from them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from tqdm.auto import tqdm

from netcs_jax.core.constraints.gaussian_process import MIN_RELATION_MODELS
from netcs_jax.core.distances.graphs import RULES
from netcs_jax.data.archive.ensemble import Ensemble, find_ensemble, open_references
from netcs_jax.data.archive.selection import Query, Selector, spelled, wishes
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
from netcs_jax.workflows.evaluation.precipitation import precipitation_change, precipitation_skill
from netcs_jax.workflows.evaluation.records import choose_records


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
    tau_max: Whole | None = None,
    pc_alpha: Number | Sequence[Number] = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5),
    alpha: Number = 1e-4,
    fdr: bool = False,
    tolerance: Whole = 2,
    rule: str = "published",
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
        ensemble: daily or monthly fields, such as sea-level pressure; see `open_ensemble`.
        references: observed fields. The modes come from the first or, with none, from the first
            member; F1 is averaged over all.
        period: the first and last year; by default the whole years that all inputs share.
        seasons: such as "DJF" or "all". By default the four seasons of daily data, and all of
            monthly data.
        segment_years: cut each run into members of this length, as for control runs. A reference
            gives its last such years.
        precipitation: the models' `pr` files. With `precipitation_reference` they give Taylor skill
            over the period. With `land` they give the target `pr_change` between the two `change`
            periods. See `precipitation_skill` and `precipitation_change`.
        targets: a table of projected changes by model, each to be related to F1.
        seed: draws the surrogate baselines and the resamples.
        components: how many modes are nodes (50), or their indices by falling variance.
        rotated: how many principal components varimax rotates (100). Both defaults shrink to fit.
        block: steps in a mean: 3 for daily data, 1 for monthly.
        resolution: degrees to which a finer grid is coarsened, by area means.
        tau_max: the longest lag in blocks: 10 for daily data, 3 for monthly.
        pc_alpha, alpha, fdr: see `core.pcmci`.
        tolerance, rule: see `core.f1_score`.
        weighting, resamples: for the estimates of the targets from 1 − F1; see `weigh`.
        select: which files of an archive to take; see `open_ensemble`. Its choice of experiments,
            models and members holds for the precipitation too.
        cache: where each run's finished work is kept, or False for nowhere.
        progress: show progress bars.

    Returns `pairwise_f1(member, other)` with `other` as the reference, `member_model`, the networks
    and model families, and with references `f1(member)` and what is related to it.
    """
    options = Options(weighting, resamples=resamples, seed=seed)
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
    recipe = Recipe(
        seasons=season_months(
            (("DJF", "MAM", "JJA", "SON") if daily else "all") if seasons is None else seasons
        ),
        tau_max=int((10 if daily else 3) if tau_max is None else tau_max),
        pc_alpha=tuple(np.array(pc_alpha, float, ndmin=1).tolist()),
        alpha=float(alpha),
        fdr=fdr,
        tolerance=int(tolerance),
        rule=rule,
    )
    _check_options(recipe, block, float(resolution), len(truths) + len(runs))
    if not truths and (table is not None or precipitation is not None):
        raise InputError("Targets and precipitation are related to F1, which needs a reference")
    if (precipitation is None) != (precipitation_reference is None and land is None):
        raise InputError("precipitation goes with a precipitation_reference, a land map or both")

    if np.shape(np.array(change, object)) != (2, 2):
        raise InputError(f"change must be two periods, each a first and a last year, not {change}")

    # The quick parts come first, so that their faults show before the long work.
    skill = None
    if precipitation is not None:
        shared = {k: v for k, v in wishes(select).items() if k not in ("table", "grid", "version")}
        precipitation_runs = find_ensemble(
            precipitation, Query("pr", None if isinstance(precipitation, Ensemble) else shared)
        ).named_like(members)
        if precipitation_reference is not None:
            skill = precipitation_skill(
                precipitation_runs,
                precipitation_reference,
                period=first.years,
                cache=cache,
                progress=progress,
            )
            skill = emergent.model_skill(skill, models)
        if land is not None:
            changes = precipitation_change(
                precipitation_runs,
                land,
                before=change[0],
                after=change[1],
                cache=cache,
                progress=progress,
            )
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
        **(vars(recipe) | {"seasons": " ".join(recipe.seasons), "fdr": int(fdr)}),
        targets=None if table is None else table.origin,
        precipitation=describe(precipitation),
        precipitation_reference=describe(precipitation_reference),
        land=describe(land),
        change=None if land is None else np.array(change).ravel(),
        distance_notes=None if table is None else "\n".join(own),
        notes="\n".join(filter(None, notes)),
    )
    return result


def _check_options(recipe: Recipe, block: int, resolution: float, n_records: int) -> None:
    if not all(0 < level <= 1 for level in (recipe.alpha, *recipe.pc_alpha)):
        raise InputError("alpha and pc_alpha must lie in (0, 1]")
    if min(block, recipe.tau_max) < 1 or recipe.tolerance < 0 or not resolution > 0:
        raise InputError(
            "block, tau_max and resolution must be positive, and tolerance not negative"
        )
    if recipe.rule not in RULES:
        raise InputError(f"rule must be one of {', '.join(RULES)}, not {recipe.rule!r}")
    if n_records < 2:
        raise InputError("One network has nothing to be compared with; add a reference or a member")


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
