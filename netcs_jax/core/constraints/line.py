"""The classical emergent constraint: the regression by least squares on one predictor."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Real

from netcs_jax.core.arrays import ArrayLike, Scalar
from netcs_jax.core.checks import compiled
from netcs_jax.core.constraints.constraint import Evidence
from netcs_jax.core.constraints.predictors import Predictors
from netcs_jax.core.constraints.regression import LINE, Design, Regression, held_out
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
    values = (target - jnp.nanmean(target))[model, None]
    fold = groups_or_models(group, len(target))[model]
    design = _design(predictor, model, len(target))
    found = held_out(design, values[:, 0], values, jnp.zeros(1), jnp.append(fold, -1))
    line = jax.tree.map(lambda x: x[LINE, :-1], found)
    return Skill(*student_skill(line, values, jnp.ones(1), model, fold))


def _design(predictor: Array, model: Array, n_models: int) -> Design:
    evidence = Evidence(model, predictors=Predictors.of(predictor[:, None]))
    return Regression(1.0, 0.0).design(evidence, n_models)
