"""From distances and targets to weights and constrained estimates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from tqdm.auto import tqdm

from netcs_jax.core.constraints.netcs import MIN_MODELS
from netcs_jax.data.archive.sources import describe
from netcs_jax.data.results import provenance
from netcs_jax.data.tables.distances import Distances
from netcs_jax.data.tables.families import families_of
from netcs_jax.data.tables.predictors import Signed
from netcs_jax.data.tables.reading import TableSource, name_key
from netcs_jax.errors import InputError
from netcs_jax.workflows.constraints import robustness, skill
from netcs_jax.workflows.constraints.estimates import Points, field_estimates
from netcs_jax.workflows.constraints.headline import HEADLINE_AXES
from netcs_jax.workflows.constraints.one_target import OneTarget
from netcs_jax.workflows.constraints.options import Options, Shares, Sigma, Weighting
from netcs_jax.workflows.constraints.problem import Problem
from netcs_jax.workflows.constraints.sources import DistanceSource, predictors_for, read_sources
from netcs_jax.workflows.constraints.targets import Targets, read_targets
from netcs_jax.workflows.edge import Number, Whole, workflow
from netcs_jax.workflows.methods import OUR_NAMES, takes

AXES = {
    "weighting": ["equal", "weighted"],
    **HEADLINE_AXES,
    "percentile": [10, 50, 90],
    "varied": robustness.VARIED,
}
WEIGHTING_DIMS = ("model", "other_model", "target", "diagnostic", "predictor", *AXES)


@workflow
def weigh(
    distances: DistanceSource,
    targets: TableSource,
    *,
    predictors: TableSource | None = None,
    weighting: Weighting = "netcs",
    diagnostics: Shares | None = None,
    independence: Shares | None = None,
    sigma: Sigma | None = None,
    sigma_s: Number | None = None,
    resamples: Whole = 1000,
    seed: Whole = 0,
    progress: bool = False,
) -> xr.Dataset:
    """Weigh models by their distances, estimate each target, and test how far that can be trusted.

    Args:
        distances: a result of `constrain` or `evaluate`, or a table. Also one of `field_distances`
            or `map_distances`, or a list of those, which is cut to the members that all have. A
            table has the columns `model`, optionally `member` and `reference`, and the diagnostics.
        targets: a table with a `model` column and one column a target, such as ECS. It may have a
            `family` column, or be series and maps. A model without a target takes no weight for it.
        predictors: a table of your own for the regression, such as published emergent constraints.
            Below the models it has rows named `observed` and `observed error`. It may also be
            passed as `distances`.
        weighting: netcs, climwip, learned, equal or regression. Or a `core.Constraint`, or a
            function from a Dataset of the models' distances and targets to their weights.
        diagnostics: the distances to use, or their shares. Needed where `wwd` or `d_ace` stands
            beside other numbers in a table, or a column could be a counter.
        independence: the same for ClimWIP's independence; by default `diagnostics`.
        sigma: fixed widths in place of calibrated ones, for all targets or for each. That is one
            number or one a diagnostic, as in `{"ECS": {"wwd": 0.32, "d_ace": 0.31}}`.
        sigma_s: a fixed width of ClimWIP's independence.
        resamples: draws of members, models and references, to see the estimate move; 0 skips them.
        seed: fixes those draws.
        progress: show a progress bar.

    Returns `best_estimate(target, statistic)` with its `best_skill` and `best_coverage`. Of the
    weighting alone it has `weight(target, model)`, `sigma_d(target, diagnostic)`, `estimate(target,
    weighting, statistic)`, the perfect-model `skill` and `coverage`, and `median_range`.
    """
    options = Options(weighting, diagnostics, independence, sigma, sigma_s, resamples, seed)
    members, table = read_sources(distances, options.wanted), read_targets(targets)
    own, notes = ({}, []) if predictors is None else predictors_for(members, predictors)
    members = replace(members, notes=[*members.notes, *notes])
    result = weigh_members(members, table, options, progress, own)
    origins = {"distances": members.origin, "predictors": describe(predictors)}
    return result.assign_attrs(provenance("weigh", **origins, seed=seed))


def weigh_members(
    members: Distances,
    targets: Targets,
    options: Options,
    progress: bool,
    own: dict[str, Signed] | None = None,
    *,
    best: bool = True,
) -> xr.Dataset:
    """The one way from distances to estimates, with the user's `own` predictors too."""
    problem = options.problem(members)
    if members.member is not None:
        targets = targets.of_variants(members.member, members.model)
    models, diagnostics = problem.models.tolist(), list(problem.shares)
    values = targets.matched(models, MIN_MODELS)
    families, guessed = families_of(models, targets.families)
    regressors = options.regressors(problem, own or {})
    family = np.unique(families, return_inverse=True)[1][problem.original]
    if not (options.method.gives_weights or regressors.named):
        raise InputError(f"A regression needs signed predictors, which {members.origin} lacks")
    if both := set(diagnostics) & set(map(name_key, values)):
        raise InputError(f"{both.pop()} is both a distance and a target; choose the diagnostics")
    names, notes = list(map(str, values)), [*members.notes, *targets.notes_on_lacking(values)]
    if options.method.drops_copies and not options.sigma_s:
        notes += _drop_copies(values, problem)
    fixed = options.fixed_sigmas(names, diagnostics)
    each, fields = [], xr.Dataset()
    for name in tqdm(names, desc="Weights", unit="target", disable=not progress):
        target = values[name].to_numpy()
        field = targets.field_of(name, models) if name in targets.fields else None
        method = options.method_for(problem, fixed.get(name))
        points = Points.of(target, field)
        one = OneTarget(name, method, problem, regressors, family, points, options)
        found, at_points = one.variables(best)
        if field is not None:
            fields.update(field_estimates(name, field, at_points))
        each.append(found)
    result = xr.concat(each, "target", data_vars="all").assign(fields)
    result = result.merge(regressors.variables(problem.model), combine_attrs="drop_conflicts")
    result["distance"] = ("diagnostic", "model"), problem.means(problem.distances.T).T
    result["model_members"] = "model", np.bincount(problem.model)
    result["model_family"] = "model", families
    result = result.assign_coords(target=names, model=models, diagnostic=diagnostics, **AXES)
    if "reference" in result.dims:
        result.coords["reference"] = members.references
    if "other_model" in result.dims:
        result.coords["other_model"] = models
    notes += [guessed] * bool(guessed) + _notes(result, problem, options)
    settings = {
        "targets": targets.origin,
        "weighting": options.name,
        "independence": _listed(problem.independence)
        if takes(options.method, "independence")
        else None,
        "weighting_options": str(options.method.options)
        if type(options.weighting) in OUR_NAMES
        else None,
        "linear_predictor": regressors.joined.names[0] if regressors.kinds else None,
        "resamples": options.resamples,
        "notes": "\n".join(notes),
    }
    return result.assign_attrs(
        {name: value for name, value in settings.items() if value is not None}
    )


def _drop_copies(values: pd.DataFrame, problem: Problem) -> list[str]:
    notes = []
    for copy, model in problem.copies.items():
        if (same := values.loc[copy].to_numpy() == values.loc[model].to_numpy()).any():
            values.loc[copy] = np.where(same, np.nan, values.loc[copy])
            notes.append(f"{copy} is a copy of {model}, and takes no weight of its own.")
    return notes


def _listed(shares: dict[str, float]) -> str:
    return ", ".join(f"{name} {share:g}" for name, share in shares.items())


def _notes(result: xr.Dataset, problem: Problem, options: Options) -> list[str]:
    notes, untested, no_families = [], {}, []
    for name in result["target"].values:
        one = result.sel(target=name)
        failed = one["diagnostic"].values[np.isinf(one["sigma_d"].values)]
        if "diagnostic_weight" in one:
            notes += [
                f"No σ passed the calibration of {each} for {name}, "
                "so that diagnostic gives equal weights."
                for each in failed
            ]
        elif len(failed) or one.get("equal_share", 0) == 1:
            notes.append(f"No σ held the coverage for {name}, so its weights are equal.")
        if one["skill"].isnull():
            why = skill.why_untested(
                problem, one["target_value"].values, options.method.gives_weights
            )
            untested.setdefault(why or "a median distance between members is zero", []).append(name)
        elif one["perfect_model"].sel(left_out="family").isnull().all():
            no_families.append(name)
    notes += [
        f"Skill and coverage cannot be tested for {', '.join(names)}: {why}."
        for why, names in untested.items()
    ]
    if no_families:
        notes.append(
            f"There are too few families to leave one out for {', '.join(no_families)}. A family "
            "column in the targets names them."
        )
    resamples = int(options.resamples) * options.method.gives_weights
    return notes + robustness.note_on_unvaried(problem, result["median_range"].values, resamples)
