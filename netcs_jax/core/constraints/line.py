"""The classical emergent constraint: a line through the models, read off at the observations."""

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm
from jaxtyping import Array, Float, Int, Real

from netcs_jax.core.arrays import ArrayLike, Scalar, divide, root
from netcs_jax.core.checks import compiled
from netcs_jax.core.constraints.forecasts import TAIL
from netcs_jax.core.constraints.netcs import model_means
from netcs_jax.core.constraints.trials import Skill, gaps_between, groups_or_models, judged, outside


@compiled()
def linear_constraint(
    predictor: Real[ArrayLike, " model"], target: Real[ArrayLike, " model"], observed: Scalar
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The mean and standard deviation of the normal prediction (Cox et al. 2018).

    The variance is s²(1 + 1/n + (x − x̄)²/Σ(xᵢ − x̄)²). Models with a NaN target take no part, and
    fewer than three give NaN.
    """
    known, count = jnp.isfinite(target), jnp.isfinite(target).sum(dtype=float)
    x, y = (jnp.where(known, v, 0) for v in (predictor, target))
    centre, level = divide(x.sum(), count), divide(y.sum(), count)
    x, y, at = (
        jnp.where(known, x - centre, 0),
        jnp.where(known, y - level, 0),
        observed - centre,
    )
    slope = divide(x @ y, x @ x)
    variance = divide(jnp.sum((y - slope * x) ** 2), count - 2)
    variance *= 1 + divide(jnp.ones(()), count) + divide(at**2, x @ x)
    spread = root(variance)
    return jnp.where(count >= 3, level + slope * at, jnp.nan), jnp.where(
        count >= 3, spread, jnp.nan
    )


@compiled()
def linear_constraint_skill(
    predictor: Real[ArrayLike, " member"],
    target: Real[ArrayLike, " model"],
    model: Int[ArrayLike, " member"],
    *,
    group: Int[ArrayLike, " model"] | None = None,
) -> Skill:
    """The perfect-model test of `linear_constraint` on model means; see `perfect_model_skill`."""
    groups = groups_or_models(group, len(target))
    # In float32 a large offset would take the digits that a skill near zero needs.
    predictor, target = predictor - jnp.nanmean(predictor), target - jnp.nanmean(target)
    means, allowed = (
        model_means(predictor, model, n_models=len(target)),
        outside(groups, model, target),
    )

    def misses(kept: Array) -> tuple[Array, Array]:
        shown = jnp.where(allowed & kept[None, :], target[None, :], jnp.nan)
        centre, spread = jax.vmap(linear_constraint, in_axes=(None, 0, 0))(means, shown, predictor)
        return jnp.nan_to_num(target[model]) - centre, spread

    def errors(kept: Array) -> Array:
        miss, spread = misses(kept)
        z = divide(miss, spread)
        normal = miss * (2 * norm.cdf(z) - 1) + spread * (2 * norm.pdf(z) - jnp.pi**-0.5)
        return jnp.where(spread == 0, jnp.abs(miss), normal)

    miss, spread = misses(jnp.isfinite(target))
    inside = (jnp.abs(miss) < -norm.ppf(TAIL) * spread).astype(float)
    return judged(inside, errors, gaps_between(target[:, None], jnp.ones(1)), target, model, groups)
