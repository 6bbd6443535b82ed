"""The classical emergent constraint: the regression by least squares on one predictor."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Real

from netcs_jax.core.arrays import ArrayLike, Scalar, is_traced
from netcs_jax.core.checks import compiled
from netcs_jax.core.constraints.constraint import Evidence
from netcs_jax.core.constraints.predictors import Predictors
from netcs_jax.core.constraints.regression import ALL_SETS, LINE, Design, Regression, held_out
from netcs_jax.core.constraints.student import student_skill
from netcs_jax.core.constraints.trials import Skill, groups_or_models


@compiled()
def linear_constraint(
    predictor: Real[ArrayLike, " model"], target: Real[ArrayLike, " model"], observed: Scalar
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The mean and standard error of the prediction from one value a model (Cox et al. 2018).

    The variance is s²(1 + 1/n + (x − x̄)²/Σ(xᵢ − x̄)²). Models with a NaN target take no part, and
    fewer than three give NaN. For an observation that is one noisy run, use `Regression`.
    """
    design = _design(predictor, jnp.arange(len(target)), len(target))
    fold = jnp.full(len(target) + 1, -1).at[-1].set(0)
    found = held_out(design, target, target[:, None], observed[None], fold)
    return found.mean[LINE, -1, 0], found.scale[LINE, -1, 0]


@compiled()
def linear_constraint_skill(
    predictor: Real[ArrayLike, " member"],
    target: Real[ArrayLike, " model"],
    model: Int[ArrayLike, " member"],
    *,
    group: Int[ArrayLike, " model"] | None = None,
) -> Skill:
    """The perfect-model test of the line through single members; see `perfect_model_skill`."""
    # In float32 a large offset would take the digits that a skill near zero needs.
    design, target = _design(predictor, model, len(target)), target - jnp.nanmean(target)
    return variant_skills(design, target, groups_or_models(group, len(target)))[LINE]


def variant_skills(design: Design, target: Any, group: Any) -> dict[int, Skill]:
    """Of the line and the whole regression, by the same compiled steps as `best_estimate`."""
    level, fold = target[design.model], group[design.model]
    rows = (jnp if is_traced(fold) else np).append(fold, -1)
    observed = np.zeros(design.predictors.values.shape[1])
    found = held_out(design, level, level[:, None], observed, rows)
    each = {at: jax.tree.map(lambda x, at=at: x[at, :-1], found) for at in (LINE, ALL_SETS)}
    return {
        at: Skill(*student_skill(forecast, level[:, None], np.ones(1), design.model, fold))
        for at, forecast in each.items()
    }


def _design(predictor: Array, model: Array, n_models: int) -> Design:
    evidence = Evidence(model, predictors=Predictors.of(predictor[:, None]))
    return Regression(1.0, 0.0).design(evidence, n_models)
