"""From distances and targets to weights and constrained estimates."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from tqdm.auto import tqdm

from netcs_jax import core
from netcs_jax.core.constraints.netcs import MIN_MODELS
from netcs_jax.data.results import open_result, provenance
from netcs_jax.data.tables.distances import Distances, joined, opened, read_distances
from netcs_jax.data.tables.reading import TableSource, name_key
from netcs_jax.errors import InputError
from netcs_jax.workflows.constraints import robustness, skill
from netcs_jax.workflows.constraints.estimates import STATISTICS, field_estimate, statistics
from netcs_jax.workflows.constraints.options import Options, Shares, Sigma, Weighting
from netcs_jax.workflows.constraints.rules import RULES, Custom, Problem, Rule
from netcs_jax.workflows.constraints.targets import Targets, read_targets
from netcs_jax.workflows.edge import Number, Whole, workflow
from netcs_jax.workflows.netcs.pairwise import with_pairwise

DistanceSource = TableSource | Sequence[TableSource]
_AXES = {
    "weighting": ["equal", "weighted"],
    "statistic": STATISTICS,
    **skill.TEST_AXES,
    "percentile": [10, 50, 90],
    "varied": robustness.VARIED,
    "bound": ["low", "high"],
}
WEIGHTING_DIMS = ("model", "other_model", "target", "diagnostic", *_AXES)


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
        distances: a result of `constrain`, `evaluate`, `field_distances` or `map_distances`; a
            table with a `model` column, optional `member` and `reference` columns, and one column a
            diagnostic; or a list of those, which is cut to the members that all have.
        targets: a table with a `model` column, an optional `family` column and one column a target,
            or series and maps by model or member. A model without a target takes no weight for it.
        weighting: "netcs" (Ricard et al. 2024), "climwip" (Brunner et al. 2020), "learned", or a
            function from a Dataset of the models' distances and targets to their weights.
        diagnostics: the distances to use, or a mapping from them to their shares. Needed where
            `wwd` or `d_ace` stands beside other numbers in a table, or a column could be a counter.
        independence: the same for ClimWIP's independence; by default `diagnostics`.
        sigma: fixed widths in place of calibrated ones: one number, or for each target a number or
            one a diagnostic, as in `{"ECS": {"wwd": 0.32, "d_ace": 0.31}}`.
        sigma_s: a fixed width of ClimWIP's independence.
        resamples, seed: the draws of members, models and references; 0 skips them.
        progress: show a progress bar.

    Returns `weight(target, model)`, `sigma_d(target, diagnostic)`, `estimate(target, weighting,
    statistic)`, the perfect-model `skill` and `coverage`, and `median_range`.
    """
    options = Options(weighting, diagnostics, independence, sigma, sigma_s, resamples, seed)
    members, table = read_sources(distances, options.wanted), read_targets(targets)
    result = weigh_members(members, table, options, progress)
    return result.assign_attrs(provenance("weigh", distances=members.origin, seed=seed))


def read_sources(distances: DistanceSource, wanted: list[str] | None) -> Distances:
    found = []
    for source in map(opened, distances if isinstance(distances, list | tuple) else [distances]):  # pyright: ignore[reportArgumentType]
        if isinstance(source, xr.Dataset) and "workflow" in source.attrs:
            source = open_result(source)
            if {"member_signal", "ace", "mask"} <= set(source) and "pairwise_wwd" not in source:
                source = with_pairwise(source)
        found.append(replace(read_distances(source, wanted), notes=_notes_of(source)))
    if not found:
        raise InputError("No distances are given")
    return joined(found)


def _notes_of(source: TableSource) -> list[str]:
    """What a result says of its distances. Its notes on earlier weights no longer hold."""
    if not isinstance(source, xr.Dataset) or "workflow" not in source.attrs:
        return []
    kinds = "synthetic", "distance_notes" if "weight" in source else "notes"
    return [line for kind in kinds for line in source.attrs.get(kind, "").splitlines()]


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
    # The ensemble's own σ_S is so wide that even an exact copy would be discounted only in part.
    if options.name == "learned" or (options.name == "climwip" and not options.sigma_s):
        notes += _drop_copies(values, problem)
    fixed = options.fixed_sigmas(names, diagnostics)
    make = (
        partial(Custom, options.weighting) if callable(options.weighting) else RULES[options.name]
    )

    each, fields = [], xr.Dataset()
    for name in tqdm(names, desc="Weights", unit="target", disable=not progress):
        target = values[name].to_numpy()
        field = targets.field_of(name, models) if name in targets.fields else None
        one = _of_target(
            name, make(problem, target, fixed.get(name)), target, field, families, options
        )
        if field is not None:
            fields.update(
                field_estimate(name, field, [np.isfinite(target) * 1.0, one["weight"].values])
            )
        each.append(one)
    result = xr.concat(each, "target", data_vars="all").assign(fields)
    result["distance"] = ("diagnostic", "model"), problem.means(problem.distances.T).T
    result["model_members"] = "model", np.bincount(problem.model)
    result["model_family"] = "model", families
    result = result.assign_coords(target=names, model=models, diagnostic=diagnostics, **_AXES)
    if "other_model" in result.dims:
        result.coords["other_model"] = models
    notes += _notes(result, problem, options)
    predictor = skill.linear_predictor(problem)
    settings = {
        "targets": targets.origin,
        "weighting": options.name,
        "independence": _listed(problem.independence) if options.name == "climwip" else None,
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
    rule: Rule,
    target: np.ndarray,
    field: xr.DataArray | None,
    families: np.ndarray,
    options: Options,
) -> xr.Dataset:
    problem, settings = rule.problem, rule.tune(target)
    weights = np.array(rule.weights(settings, problem.distances, target))
    if not np.isfinite(weights).all():
        raise InputError(
            f"Weighing {name} by {', '.join(problem.shares)} failed: "
            f"{core.Status.ZERO_MEDIAN.cause}"
        )
    ranges = robustness.median_ranges(
        rule, settings, target, weights, int(options.resamples), int(options.seed)
    )
    estimates = [statistics(target[None], w)[0] for w in (np.isfinite(target) * 1.0, weights)]
    variables: dict[str, Any] = {
        "weight": ("model", weights),
        "sigma_given": ((), rule.sigma is not None),
        "estimate": (("weighting", "statistic"), estimates),
        "linear_estimate": ("statistic", skill.linear_estimate(problem, target, field is not None)),
        "effective_models": ((), 1 / np.sum(weights**2)),
        "target_value": ("model", target),
        "median_range": (("varied", "bound"), ranges),
        "median_without": ("model", robustness.medians_without(target, weights)),
        **rule.details(settings, target),
        **skill.perfect_model_test(rule, target, field, families),
    }
    return xr.Dataset({key: (dims, np.array(values)) for key, (dims, values) in variables.items()})


def _notes(result: xr.Dataset, problem: Problem, options: Options) -> list[str]:
    notes, untested, no_families = [], {}, []
    for name in result["target"].values:
        one = result.sel(target=name)
        failed = one["diagnostic"].values[np.isinf(one["sigma_d"].values)]
        if options.name == "netcs":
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
