"""The perfect-model test: each member stands in for the observations, and its model leaves."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Real

from netcs_jax.core.arrays import ArrayLike, divide, root
from netcs_jax.core.checks import compiled
from netcs_jax.core.constraints.forecasts import crps_from_gaps, range_tests
from netcs_jax.core.constraints.netcs import MIN_MODELS, model_means
from netcs_jax.core.constraints.quantile import median


@compiled("over_members")
def scaled_distances(
    distances: Real[ArrayLike, "diagnostic member"],
    model: Int[ArrayLike, " member"],
    target: Real[ArrayLike, " model"],
    *,
    over_members: bool = False,
) -> Float[Array, "diagnostic model"]:
    """Each model's mean distance, over the median of the models that have a target.

    With `over_members` (static) the median is that of their members, as in ClimWIP. A median of
    zero gives NaN.
    """
    means, included = model_means(distances.T, model, n_models=len(target)).T, jnp.isfinite(target)
    rows, counted = (distances, included[model]) if over_members else (means, included)
    middle = jax.vmap(median, in_axes=(0, None))(rows, counted)[:, None]
    return jnp.where(middle > 0, divide(means, middle), jnp.nan)


class Trials(eqx.Module):
    """What tunes a weighting. Making a model's target NaN takes it out of all of them."""

    distances: Float[Array, "member diagnostic model"]
    """`scaled_distances` to each member; zero for its own model."""
    model: Int[Array, " member"]

    def allowed(self, target: Array) -> Array:
        """[member, model]: the ensemble that forecasts each member."""
        return jnp.isfinite(target)[None, :] & (
            self.model[:, None] != jnp.arange(len(target))[None, :]
        )

    def coverage(self, target: Array) -> Callable[[Array], Array]:
        """For `weights[member, model]`, the share of truths inside the 10–90 % range."""
        tests = jax.vmap(range_tests, in_axes=(None, 0, 0))(
            target, self.allowed(target), target[self.model]
        )
        shares = _shares(self.model, target)
        return lambda weights: shares @ _inside(weights, tests)

    def error(self, target: Array) -> Callable[[Array], Array]:
        """For `weights[member, model]`, the mean CRPS."""
        gaps, shares = gaps_between(target[:, None], jnp.ones(1)), _shares(self.model, target)
        return lambda weights: shares @ crps_from_gaps(weights, gaps[self.model], gaps)


@compiled("over_members")
def perfect_model_trials(
    pairwise: Real[ArrayLike, "diagnostic member other"],
    model: Int[ArrayLike, " member"],
    target: Real[ArrayLike, " model"],
    *,
    over_members: bool = False,
) -> Trials:
    """The trials of distances in which `other` is the truth. Only which targets are NaN matters."""

    def of_truth(truth: tuple[Array, Array]) -> Array:
        others = target.at[truth[1]].set(jnp.nan)
        scaled = scaled_distances(truth[0], model, others, over_members=over_members)
        return jnp.where(jnp.isfinite(others)[None, :], scaled, 0)

    return Trials(jax.lax.map(of_truth, (jnp.moveaxis(pairwise, 2, 0), model)), model)


class Skill(eqx.Module):
    """The outcome of a perfect-model test, in which each model counts once."""

    skill: Float[Array, "*batch"]
    """1 − mean CRPS / that of equal weights."""
    error: Float[Array, "*batch"]
    """Its standard error by a jackknife that drops each group both as truth and as forecaster."""
    coverage: Float[Array, "*batch"]
    """The share of truths strictly inside the 10–90 % range."""
    n_groups: Int[Array, "*batch"]


@compiled()
def perfect_model_skill(
    weights: Real[ArrayLike, "member model"],
    target: Real[ArrayLike, "model *point"],
    model: Int[ArrayLike, " member"],
    *,
    group: Int[ArrayLike, " model"] | None = None,
    area: Real[ArrayLike, " point"] | None = None,
) -> Skill:
    """Score the weights that a rule gave the models when each member was the truth.

    The truth's own group gets no weight, whatever is passed. NaN if that leaves under three models,
    or if a weight that counts is NaN or negative. Differentiable in the weights.

    Args:
        target: a number a model, or a series or map whose scores are averaged by `area`. A model
            with any NaN takes no part.
        group: each model's family, from 0 and below the number of models; by default its own.
    """
    values = target.reshape(len(target), -1)
    areas = jnp.ones(values.shape[1]) if area is None else area
    areas, level = areas / areas.sum(), values.sum(axis=1)
    groups, gaps = groups_or_models(group, len(values)), gaps_between(values, areas)
    counted = outside(groups, model, level) & jnp.isfinite(level)[model, None]
    sound, weighted = jnp.all((weights >= 0) | ~counted), counted & (weights > 0)
    # The floor leaves a forecast where the jackknife drops all the models that have weight.
    weights = jnp.where(counted, jnp.maximum(weights, jnp.finfo(weights.dtype).tiny ** 0.5), 0)

    def errors(kept: Array) -> Array:
        return crps_from_gaps(jnp.where(kept[None, :], weights, 0), gaps[model], gaps)

    tests = jax.vmap(range_tests, in_axes=(None, 0, 0))
    inside = jax.lax.map(
        lambda point: _inside(weights, tests(point, weighted, point[model])), values.T
    )
    return _judged(jnp.where(sound, areas @ inside, jnp.nan), errors, gaps, level, model, groups)


def _judged(
    inside: Array,
    errors: Callable[[Array], Array],
    gaps: Array,
    target: Array,
    model: Array,
    groups: Array,
) -> Skill:
    """The skill of forecasts whose CRPS by member is `errors(models kept)`."""
    known, allowed = jnp.isfinite(target), outside(groups, model, target)

    def without(group: Array) -> Array:
        kept = known & (groups != group)
        shares = _shares(model, jnp.where(kept, target, jnp.nan))
        equal = crps_from_gaps((allowed & kept[None, :]).astype(float), gaps[model], gaps)
        return divide(shares @ (equal - errors(kept)), shares @ equal)

    # The last turn drops no group.
    labels = jnp.arange(len(target) + 1)
    skills, present = (
        jax.lax.map(without, labels),
        (groups[None, :] == labels[:, None]) & known[None, :],
    )
    present = present.any(axis=1)
    count = present.sum(dtype=float)
    variance = (count - 1) * jnp.var(skills, where=present)
    coverage = _shares(model, target) @ inside
    enough = jnp.all(allowed.sum(axis=1) >= MIN_MODELS) & (count >= 3) & ~jnp.isnan(coverage)
    scores = skills[-1], root(variance), coverage
    skill, error, coverage = (jnp.where(enough, score, jnp.nan) for score in scores)
    return Skill(skill, error, coverage, present.sum())


def groups_or_models(group: ArrayLike | None, n_models: int) -> Array:
    return jnp.arange(n_models) if group is None else jnp.asarray(group)


def outside(groups: Array, model: Array, target: Array) -> Array:
    return jnp.isfinite(target)[None, :] & (groups[model, None] != groups[None, :])


def _shares(model: Array, target: Array) -> Array:
    """Each member's part in a mean over the models that have a target."""
    counted = jnp.isfinite(target)[model].astype(float)
    shares = divide(counted, jax.ops.segment_sum(counted, model, len(target))[model])
    return divide(shares, shares.sum())


def gaps_between(values: Array, areas: Array) -> Array:
    """[model, model]: the mean absolute difference, which is all that the CRPS needs."""
    values = jnp.where(jnp.isfinite(values), values, 0)
    return jax.lax.map(lambda row: jnp.abs(values - row[None, :]) @ areas, values)


def _inside(weights: Array, tests: Array) -> Array:
    return jnp.all(jnp.sum(weights[:, None, :] * tests, axis=2) > 0, axis=1).astype(float)
