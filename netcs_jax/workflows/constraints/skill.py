"""The nested perfect-model test of a rule, and of a line beside it."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

from netcs_jax import core
from netcs_jax.core.constraints.forecasts import TAIL
from netcs_jax.core.constraints.netcs import MIN_MODELS
from netcs_jax.core.constraints.quantile import row_quantiles
from netcs_jax.data.archive.members import area_of
from netcs_jax.workflows.constraints.estimates import QUANTILES, STATISTICS
from netcs_jax.workflows.constraints.problem import Problem

ERROR_RATE = 0.05
"""How often skill may be claimed where there is none."""
MIN_TESTED_MODELS, MAX_TESTED_MODELS = 5, 300
TEST_AXES = {
    "forecast": ["equal", "weighted", "linear"],
    "left_out": ["model", "family"],
    "score": ["skill", "skill_low", "skill_high", "coverage"],
}


def why_untested(problem: Problem, target: np.ndarray) -> str:
    if problem.unpaired:
        return f"there are no distances between members for {', '.join(problem.unpaired)}"
    if np.isfinite(target).sum() < MIN_TESTED_MODELS or len(target) > MAX_TESTED_MODELS:
        return f"that takes {MIN_TESTED_MODELS} to {MAX_TESTED_MODELS} models"
    return ""


def perfect_model_test(
    method: core.Constraint,
    evidence: core.Evidence,
    problem: Problem,
    target: np.ndarray,
    field: xr.DataArray | None,
    families: np.ndarray,
) -> dict[str, tuple]:
    """Skill and coverage with each model and each family left out; NaN where there is none."""
    known = np.isfinite(target)
    table = np.full([len(labels) for labels in TEST_AXES.values()], np.nan)
    ranges = np.full((len(target), 3), np.nan)
    values, area = target[:, None], np.ones(1)
    if field is not None:
        values = field.values.reshape(len(field), -1)
        shared = np.isfinite(values[known]).all(axis=0)
        values, area = (
            np.where(known[:, None], values[:, shared], np.nan),
            area_of(field[0])[shared],
        )
    predictor = None if field is not None else linear_predictor(problem)
    # A copy of the truth would give it away, and so leaves with it.
    original = np.searchsorted(
        problem.models, [problem.copies.get(m, m) for m in map(str, problem.models)]
    )
    groupings = original, np.unique(families, return_inverse=True)[1][original]
    for at, group in enumerate(() if why_untested(problem, target) else groupings):
        sizes = np.bincount(group[known])
        if np.count_nonzero(sizes) < 3 or known.sum() - sizes.max() < MIN_MODELS:
            continue
        test = core.perfect_model_test(
            method, evidence, target, group=group, values=values, area=area
        )
        table[:2, at] = _scores(test.equal), _scores(test.weighted)
        if predictor is not None:
            table[2, at] = _scores(
                core.linear_constraint_skill(predictor[1], target, problem.model, group=group)
            )
        if not at:
            each = row_quantiles(target, test.forecasts.weights, [TAIL, 0.5, 1 - TAIL])
            ranges[known] = problem.means(each)[known]
    skill, low, _, coverage = table[1, 0]
    return {
        "skill": ((), skill),
        "coverage": ((), coverage),
        "has_skill": ((), low > 0),
        "perfect_model": (tuple(TEST_AXES), table),
        "left_out_range": (("model", "percentile"), ranges),
    }


def _scores(test: core.Skill) -> list[float]:
    skill, reach = (
        float(test.skill),
        stats.t.ppf(1 - ERROR_RATE, int(test.n_groups) - 1).item() * float(test.error),
    )
    return [skill, skill - reach, min(skill + reach, 1.0), float(test.coverage)]


def linear_predictor(problem: Problem) -> tuple[str, np.ndarray, float] | None:
    """The first diagnostic that compares two numbers, with those in use before the others."""
    for name in (*problem.shares, *problem.source.diagnostics):
        found = problem.source.diagnostics[name].predictor
        if found and np.isfinite(found[0] + found[1]).all():
            return name, *found
    return None


def linear_estimate(problem: Problem, target: np.ndarray, is_field: bool) -> Any:
    """The statistics of the classical emergent constraint; NaN without a predictor."""
    if is_field or (predictor := linear_predictor(problem)) is None:
        return np.full(len(STATISTICS), np.nan)
    centre, spread = core.linear_constraint(problem.means(predictor[1]), target, predictor[2])
    return float(centre) + float(spread) * stats.norm.ppf([0.5, *QUANTILES.values()])
