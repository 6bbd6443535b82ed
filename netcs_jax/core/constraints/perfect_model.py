"""A constraint's forecasts for many observations, and its nested perfect-model test."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Real

from netcs_jax.core.arrays import ArrayLike, is_traced
from netcs_jax.core.checks import checked
from netcs_jax.core.constraints.constraint import Constraint, Evidence, Forecast, Observation, shown
from netcs_jax.core.constraints.student import StudentForecast, student_skill
from netcs_jax.core.constraints.trials import Skill, perfect_model_skill
from netcs_jax.core.loops import in_chunks

_AT_ONCE = 256


class PerfectModelTest(eqx.Module):
    weighted: Skill
    equal: Skill
    """Of equal weights, whose coverage is the one to compare with."""
    forecasts: Forecast | StudentForecast
    """One a member, made without its group."""


@checked
def perfect_model_test(
    method: Constraint,
    evidence: Evidence,
    targets: Real[ArrayLike, " model"],
    *,
    group: Int[ArrayLike, " model"] | None = None,
    values: Real[ArrayLike, "model *point"] | None = None,
    area: Real[ArrayLike, " place"] | None = None,
) -> PerfectModelTest:
    """Let each member stand in for the observations, with the method fitted anew without its group.

    The fit never sees the group's targets. The loop has no reverse-mode derivative.

    Args:
        group, area: see `perfect_model_skill`.
        values: a series or map to score in the place of `targets`, which the method is tuned on.
    """
    groups: Any = np.arange(len(targets)) if group is None else group
    scored: Any = targets if values is None else values
    model = evidence.model
    if evidence.predictors is None:
        evidence.between_members("The perfect-model test")
    found = forecasts_without(
        method, evidence, targets, groups, members_as_observed(evidence), model
    )
    score = partial(perfect_model_skill, target=scored, model=model, group=groups, area=area)
    equal = score(np.ones((len(model), len(targets))))
    if isinstance(found, Forecast):
        return PerfectModelTest(score(found.weights), equal, found)
    if scored.size != len(targets):
        raise ValueError("best_estimate tests a regression on a series or map")
    rows = StudentForecast(found.mean[:, None], found.scale[:, None], found.df[:, None])
    skill = student_skill(rows, scored.reshape(-1, 1)[model], np.ones(1), model, groups[model])
    return PerfectModelTest(Skill(*skill), equal, found)


def members_as_observed(evidence: Evidence, last: Observation | None = None) -> Observation:
    """A row for each member, and then one for `last`."""
    pairwise, predictors = evidence.pairwise, evidence.predictors
    rows = Observation(
        None if pairwise is None else pairwise.transpose(2, 0, 1),
        None if predictors is None else predictors.values,
        np.zeros(len(evidence.model), bool),
    )
    if last is None:
        return rows

    def joined(rows: Any, row: Any) -> Any:
        if rows is None or row is None:
            return None
        stack = jnp if is_traced(rows) or is_traced(row) else np
        return stack.concatenate([rows, stack.asarray(row)[None]])

    return Observation(*map(joined, vars(rows).values(), vars(last).values()))


@checked
def forecasts(
    method: Constraint,
    evidence: Evidence,
    targets: Real[ArrayLike, " model"],
    distances: Real[ArrayLike, "observation diagnostic member"] | None = None,
    predictors: Real[ArrayLike, "observation predictor"] | None = None,
) -> Any:
    """The forecast for each observation by one fit, with weights that sum to 1 or are NaN."""
    if (rows := predictors if distances is None else distances) is None:
        raise TypeError("Pass the observations' distances, their predictors or both")
    seen, nobody = (
        Observation(distances, predictors, np.ones(len(rows), bool)),
        np.full(len(rows), -1),
    )
    return forecasts_without(method, evidence, targets, np.arange(len(targets)), seen, nobody)


def forecasts_without(
    method: Constraint, evidence: Evidence, targets: Any, group: Any, seen: Observation, truth: Any
) -> Any:
    """Each observation is of the model `truth`, whose group leaves; −1 is the real world."""
    evidence = method.prepare(evidence, targets)
    if method.traceable:
        leaves, structure = jax.tree.flatten(seen)

        def of_chunk(truth: Any, wanted: Any, *leaves: Any) -> Any:
            seen = jax.tree.unflatten(structure, leaves)
            return _compiled_forecasts(method, evidence, targets, group, seen, truth, wanted)

        return in_chunks(of_chunk, _AT_ONCE, truth, np.ones(len(truth), bool), *leaves)
    fitted = cache(partial(_fitted, method, evidence, targets, group))
    left_out = np.append(group, -1)[truth].tolist()
    found = [fitted(label)(_row(seen, at)) for at, label in enumerate(left_out)]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *found)


def _row(seen: Observation, at: Any) -> Observation:
    return jax.tree.map(lambda rows: rows[at], seen)


def _fitted(
    method: Constraint, evidence: Evidence, targets: Any, group: Any, left_out: Any
) -> Callable[[Observation], Any]:
    taking_part = jnp.isfinite(targets) & (group != left_out)
    forecast = method.fit(evidence, shown(targets, taking_part), taking_part)

    def of_observation(seen: Observation) -> Any:
        if isinstance(found := forecast(seen), StudentForecast):
            return found
        if not isinstance(found, Forecast) or jnp.shape(found.weights) != taking_part.shape:
            raise TypeError("A fitted constraint must return a Forecast with one weight a model")
        return Forecast(found.values, _normalised(found.weights, taking_part), found.details)

    return of_observation


@jax.jit
def _normalised(weights: Array, taking_part: Array) -> Array:
    weights = jnp.where(taking_part, weights.astype(float), 0)
    total = weights.sum()
    # Dividing again would flush the least weights to zero, and so drop their models.
    scaled = jnp.where(weights > 0, jnp.maximum(weights / total, jnp.finfo(total.dtype).tiny), 0)
    return jnp.where(jnp.all(weights >= 0) & (total > 0) & (total < jnp.inf), scaled, jnp.nan)


@eqx.filter_jit
def _compiled_forecasts(
    method: Constraint,
    evidence: Evidence,
    targets: Array,
    group: Array,
    seen: Observation,
    truth: Array,
    wanted: Array,
) -> Any:
    """One fit for each group that leaves, and no work for padding."""
    fitted = partial(_fitted, method, evidence, targets, group)
    left_out = jnp.where(wanted, jnp.append(group, -1)[truth], len(targets))
    order = jnp.argsort(left_out)

    def of_group(state: tuple[Array, Any]) -> tuple[Array, Any]:
        start, found = state
        label = left_out[order[start]]
        forecast, stop = fitted(label), start + jnp.sum(left_out == label)

        def add(at: Array, found: Any) -> Any:
            one = forecast(_row(seen, order[at]))
            return jax.tree.map(lambda rows, row: rows.at[order[at]].set(row), found, one)

        return stop, jax.lax.fori_loop(start, stop, add, found)

    with jax.default_matmul_precision("highest"):
        like = jax.eval_shape(lambda: fitted(left_out[0])(_row(seen, 0)))
        blank = jax.tree.map(lambda x: jnp.zeros((len(truth), *x.shape), x.dtype), like)
        start = jnp.zeros((), int), blank
        return jax.lax.while_loop(lambda state: state[0] < wanted.sum(), of_group, start)[1]
