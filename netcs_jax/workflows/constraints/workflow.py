"""From distances and targets to weights and constrained estimates."""

from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from tqdm.auto import tqdm

from netcs_jax import core
from netcs_jax.core.constraints.netcs import MIN_MODELS
from netcs_jax.data.results import provenance
from netcs_jax.data.tables.distances import Distances
from netcs_jax.data.tables.reading import TableSource, name_key
from netcs_jax.errors import InputError
from netcs_jax.workflows.constraints import robustness, skill
from netcs_jax.workflows.constraints.estimates import STATISTICS, field_estimate, statistics
from netcs_jax.workflows.constraints.options import Options, Shares, Sigma, Weighting
from netcs_jax.workflows.constraints.problem import Problem
from netcs_jax.workflows.constraints.sources import DistanceSource, read_sources
from netcs_jax.workflows.constraints.targets import Targets, read_targets
from netcs_jax.workflows.edge import Number, Whole, workflow
from netcs_jax.workflows.methods import OUR_NAMES, takes

AXES = {
    "weighting": ["equal", "weighted"],
    "statistic": STATISTICS,
    **skill.TEST_AXES,
    "percentile": [10, 50, 90],
    "varied": robustness.VARIED,
    "bound": ["low", "high"],
}
WEIGHTING_DIMS = ("model", "other_model", "target", "diagnostic", *AXES)


@workflow
def weigh(
    distances: DistanceSource,
    targets: TableSource,
    *,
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
        weighting: netcs, climwip, learned or equal. Or a `core.Constraint`, or a function from a
            Dataset of the models' distances and targets to their weights.
        diagnostics: the distances to use, or their shares. Needed where `wwd` or `d_ace` stands
            beside other numbers in a table, or a column could be a counter.
        independence: the same for ClimWIP's independence; by default `diagnostics`.
        sigma: fixed widths in place of calibrated ones, for all targets or for each. That is one
            number or one a diagnostic, as in `{"ECS": {"wwd": 0.32, "d_ace": 0.31}}`.
        sigma_s: a fixed width of ClimWIP's independence.
        resamples: draws of members, models and references, to see the estimate move; 0 skips them.
        seed: fixes those draws.
        progress: show a progress bar.

    Returns `weight(target, model)`, `sigma_d(target, diagnostic)`, `estimate(target, weighting,
    statistic)`, the perfect-model `skill` and `coverage`, and `median_range`.
    """
    options = Options(weighting, diagnostics, independence, sigma, sigma_s, resamples, seed)
    members, table = read_sources(distances, options.wanted), read_targets(targets)
    result = weigh_members(members, table, options, progress)
    return result.assign_attrs(provenance("weigh", distances=members.origin, seed=seed))


def weigh_members(
    members: Distances, targets: Targets, options: Options, progress: bool
) -> xr.Dataset:
    """The one way from distances to estimates, which every workflow takes."""
    problem = options.problem(members)
    if members.member is not None:
        targets = targets.of_variants(members.member, members.model)
    models, diagnostics = problem.models.tolist(), list(problem.shares)
    values, families = targets.matched(models, MIN_MODELS), targets.families_of(models)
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
        one = _of_target(name, method, problem, target, field, families, options)
        if field is not None:
            fields.update(
                field_estimate(name, field, [np.isfinite(target) * 1.0, one["weight"].values])
            )
        each.append(one)
    result = xr.concat(each, "target", data_vars="all").assign(fields)
    result["distance"] = ("diagnostic", "model"), problem.means(problem.distances.T).T
    result["model_members"] = "model", np.bincount(problem.model)
    result["model_family"] = "model", families
    result = result.assign_coords(target=names, model=models, diagnostic=diagnostics, **AXES)
    if "other_model" in result.dims:
        result.coords["other_model"] = models
    notes += _notes(result, problem, options)
    predictor = skill.linear_predictor(problem)
    settings = {
        "targets": targets.origin,
        "weighting": options.name,
        "independence": _listed(problem.independence)
        if takes(options.method, "independence")
        else None,
        "weighting_options": str(options.method.options)
        if type(options.weighting) in OUR_NAMES
        else None,
        "linear_predictor": predictor and predictor[0],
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


def _of_target(
    name: str,
    method: core.Constraint,
    problem: Problem,
    target: np.ndarray,
    field: xr.DataArray | None,
    families: np.ndarray,
    options: Options,
) -> xr.Dataset:
    try:
        evidence = method.prepare(problem.evidence, target)
    except ValueError as error:
        lacking = f", which {problem.source.origin} lacks for {', '.join(problem.unpaired)}"
        raise InputError(f"{error}{lacking * bool(problem.unpaired)}") from error
    found = core.forecasts(method, evidence, target, problem.distances[None])
    forecast = jax.tree.map(lambda rows: np.asarray(rows)[0], found)
    if not np.isfinite(weights := forecast.weights).all():
        raise InputError(
            f"Weighing {name} by {', '.join(problem.shares)} failed: a median distance is zero, "
            "or the rule's weights are negative or all zero"
        )
    ranges = robustness.median_ranges(
        method, evidence, forecast, problem, int(options.resamples), int(options.seed)
    )
    estimates = [statistics(target[None], w)[0] for w in (np.isfinite(target) * 1.0, weights)]
    variables: dict[str, Any] = {
        "weight": ("model", weights),
        "sigma_given": ((), getattr(method, "sigma", None) is not None),
        "estimate": (("weighting", "statistic"), estimates),
        "linear_estimate": ("statistic", skill.linear_estimate(problem, target, field is not None)),
        "effective_models": ((), 1 / np.sum(weights**2)),
        "target_value": ("model", target),
        "median_range": (("varied", "bound"), ranges),
        "median_without": ("model", robustness.medians_without(target, weights)),
        **_details(forecast, evidence, problem),
        **skill.perfect_model_test(method, evidence, problem, target, field, families),
    }
    return xr.Dataset({key: (dims, np.array(values)) for key, (dims, values) in variables.items()})


def _details(
    forecast: core.Forecast, evidence: core.Evidence, problem: Problem
) -> dict[str, tuple]:
    """What the rule says of its weights, and what every result has."""
    count = len(problem.shares)
    found = {
        "sigma_d": np.full(count, np.nan),
        "share": np.full(count, 1 / count),
    } | forecast.details
    if "scaled_distance" not in found:
        found["scaled_distance"] = core.scaled_distances(
            problem.distances, problem.model, forecast.values
        )
    dims = {name: ((), "model", ("diagnostic", "model"))[x.ndim] for name, x in found.items()}
    dims |= {"sigma_d": "diagnostic", "share": "diagnostic", "separation": ("model", "other_model")}
    found |= {} if evidence.separation is None else {"separation": evidence.separation}
    return {name: (dims[name], values) for name, values in found.items()}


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
            why = skill.why_untested(problem, one["target_value"].values)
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
    return notes + robustness.note_on_unvaried(
        problem, result["median_range"].values, int(options.resamples)
    )
