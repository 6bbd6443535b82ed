"""The nested perfect-model test of a rule."""

import numpy as np
from scipy import special

from netcs_jax import core
from netcs_jax.core.constraints.forecasts import TAIL
from netcs_jax.core.constraints.netcs import MIN_MODELS
from netcs_jax.core.constraints.quantile import row_quantiles
from netcs_jax.workflows.constraints.problem import Problem

ERROR_RATE = 0.05
"""How often skill may be claimed where there is none."""
MIN_TESTED_MODELS, MAX_TESTED_MODELS = 5, 300
TEST_AXES = {
    "forecast": ["equal", "weighted", "linear", "regression", "best"],
    "left_out": ["model", "family"],
    "score": ["skill", "skill_low", "skill_high", "coverage"],
}


def why_untested(problem: Problem, target: np.ndarray, by_distances: bool = True) -> str:
    if problem.unpaired and by_distances:
        return f"there are no distances between members for {', '.join(problem.unpaired)}"
    if np.isfinite(target).sum() < MIN_TESTED_MODELS or len(target) > MAX_TESTED_MODELS:
        return f"that takes {MIN_TESTED_MODELS} to {MAX_TESTED_MODELS} models"
    return ""


def perfect_model_test(
    method: core.Constraint,
    evidence: core.Evidence,
    problem: Problem,
    values: np.ndarray,
    area: np.ndarray,
    target: np.ndarray,
) -> dict[str, tuple]:
    """Skill and coverage with each model and each family left out; NaN where there is none."""
    known, ranges = np.isfinite(target), np.full((len(target), 3), np.nan)
    table = np.full([len(labels) for labels in TEST_AXES.values()], np.nan)
    untested = why_untested(problem, target, method.gives_weights)
    for at, group in enumerate(() if untested else (problem.original, evidence.family)):
        group = np.asarray(group)
        sizes = np.bincount(group[known])
        if np.count_nonzero(sizes) < 3 or known.sum() - sizes.max() < MIN_MODELS:
            continue
        scored = {"values": values, "area": area} if method.gives_weights else {}
        test = core.perfect_model_test(method, evidence, target, group=group, **scored)
        table[:2, at] = scores_of(test.equal), scores_of(test.weighted)
        if at:
            continue
        if isinstance(found := test.forecasts, core.Forecast):
            each = row_quantiles(target, found.weights, [TAIL, 0.5, 1 - TAIL])
        else:
            each = np.asarray(found.quantile([TAIL, 0.5, 1 - TAIL])).T
        ranges[known] = problem.means(each)[known]
    return {
        "skill": ((), table[1, 0, 0]),
        "coverage": ((), table[1, 0, 3]),
        "has_skill": ((), table[1, 1, 1] > 0),
        "perfect_model": (tuple(TEST_AXES), table),
        "left_out_range": (("model", "percentile"), ranges),
    }


def scores_of(test: core.Skill) -> list[float]:
    skill, reach = (
        float(test.skill),
        special.stdtrit(max(int(test.n_groups) - 1, 1), 1 - ERROR_RATE) * float(test.error),
    )
    return [skill, skill - reach, min(skill + reach, 1.0), float(test.coverage)]
