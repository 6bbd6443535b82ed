"""The one answer: a blend of no constraint, a weighting and the regression, tested as a whole."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Real

from netcs_jax.core.arrays import ArrayLike, divide, is_traced, root
from netcs_jax.core.checks import checked, compiled
from netcs_jax.core.constraints.constraint import Constraint, Evidence, Observation
from netcs_jax.core.constraints.netcs import MIN_MODELS
from netcs_jax.core.constraints.perfect_model import forecasts_without, members_as_observed
from netcs_jax.core.constraints.regression import (
    ALL_SETS,
    FIRST_SET,
    LINE,
    UNCONSTRAINED,
    Regression,
    held_out,
)
from netcs_jax.core.constraints.student import (
    StudentForecast,
    equal_errors,
    member_errors,
    member_shares,
    paired_skill,
)
from netcs_jax.core.constraints.trials import Skill

MAX_FOLDS, _INNER_FOLDS = 20, 5
_FEW_POINTS, _JUDGES = 128, 64
# With fewer, the jackknife claims skill twice as often as it should.
_LEAST_MODELS = 8
LEAST_GAIN = 0.03
"""A constraint that lowers the unconstrained range's CRPS by less is not used."""
# Of no constraint, the weighting and the regression. The regression shrinks by itself where it
# has no skill, so the others replace it only on strong evidence.
_ODDS = 0.03, 0.03, 1.0
# In variances of the target: that of a world three standard deviations from the models' centre.
_MOST_WIDENING = 9.0


class BestEstimate(eqx.Module):
    """Each forecast has the targets' points, and each `Skill` is with families left out."""

    best: StudentForecast
    unconstrained: StudentForecast
    regression: StudentForecast
    line: StudentForecast
    """Least squares on the first predictor."""
    shares: Float[Array, "*batch 3"]
    """The parts of `unconstrained`, the weighting and `regression` in `best`."""
    skill: Skill
    """Of the blend, with every choice made anew without the family."""
    regression_skill: Skill
    line_skill: Skill
    gain: Skill
    """The blend's skill less that of the unconstrained forecast."""
    added: Skill
    """The blend's skill less that of the regression on the first set of predictors."""
    held_out: StudentForecast
    """[member]: the blend's forecast of each member's mean, when it stood in for the world."""
    far: Bool[Array, "*batch diagnostic"]
    """Where the observation is further from the members than any member is."""


class _Targets(NamedTuple):
    values: Array
    """[member, point]"""
    area: Array
    level: Array
    """Their mean by area; NaN for a member that takes no part."""
    shares: Array
    by_model: Array
    model_level: Array


class _Weighed(NamedTuple):
    """What all turns share of a weighting. Its rows are those of `_Choice`."""

    weights: Any
    """[row, model], made without the row's fold."""
    mix: Any
    squares: Array
    within: Array
    sampled: Any
    shares: Array
    usable: Any


class _Choice(NamedTuple):
    """A row for each member, and a last one for the observation."""

    shares: Array
    mean: Array
    variance: Array
    """Of the weighting's forecast."""
    widening: Array
    far: Array


@checked
def best_estimate(
    evidence: Evidence,
    targets: Real[ArrayLike, "row *point"],
    observation: Observation,
    weighting: Constraint | None = None,
    *,
    regression: Regression | None = None,
    area: Real[ArrayLike, " place"] | None = None,
    by_member: bool = False,
) -> BestEstimate:
    """Blend the forecasts by how well each predicts families that it has not seen, and test that.

    A forecast's share is ∝ MSE^(−n/2) for n models, from up to five folds of whole families. The
    test leaves out each family in turn, or each of 20 folds of them, and chooses anew. If the
    blend gains under 3 points there, or cannot be tested, `best` is the unconstrained forecast.

    Args:
        evidence: with `predictors` for the regression, `pairwise` for the weighting, and `family`.
        targets: a number, series or map for each model. One with any NaN takes no part.
        area: the points' weights in the mean that all is tuned on, and in the scores.
        by_member: `targets` has a row for each member (static).
    """
    model, n_models = evidence.model, len(targets)
    if by_member:
        n_models = len(model if evidence.family is None else evidence.family)
    design = (regression or Regression()).design(evidence, n_models)
    given = _prepared(targets, area, model, n_models=n_models, by_member=by_member)
    observed = np.zeros(1) if evidence.predictors is None else observation.predictors
    if observed is None:
        raise ValueError("A regression needs the observed predictors")
    fold, turns, count, weighable = _turns(design.family, model, given)
    choice, weigh = _blank(given, observation.distances if weighting else None), None
    if weighting is not None and (is_traced(weighable) or weighable):
        weigh = _weigher(weighting, evidence, observation, given, fold, weighable)
    # Choosing needs only the mean, but a few points more cost less than another compilation.
    values = given.values if len(given.area) <= _FEW_POINTS else given.level[:, None]

    def choose(choice: _Choice, turn: tuple) -> _Choice:
        labels, level, model_level, inner, own = turn
        means = held_out(design, level, values, observed, inner).mean
        weighed = weigh and weigh(labels, model_level)
        return _chosen(choice, own, given, level, means, weighed, design.predictors.subsets)

    if is_traced(turns[1]) or any(map(is_traced, jax.tree.leaves((evidence, observation)))):
        choice = jax.lax.scan(lambda x, turn: (choose(x, turn), None), choice, turns)[0]
    else:
        turns = jax.device_get(turns)
        for at in (*range(int(count)), MAX_FOLDS):
            choice = choose(choice, tuple(x[at] for x in turns))

    variants = held_out(design, given.level, given.values, observed, fold)
    blend, of_members, fold = _blended(variants, choice, fold)
    equal = equal_errors(given.values, given.area, given.shares, fold)
    errors = [member_errors(x, given.values, given.area) for x in of_members]

    def skill(of: int, rival: int | None = None) -> Skill:
        against = equal if rival is None else errors[rival][0]
        return Skill(*paired_skill(errors[of], against, equal, given.shares, fold))

    scores = skill(-1), skill(ALL_SETS), skill(LINE), skill(-1, UNCONSTRAINED), skill(-1, FIRST_SET)
    return _concluded(variants, blend, choice, scores, given, shape=targets.shape[1:])


def _weigher(
    method: Constraint,
    evidence: Evidence,
    seen: Observation,
    given: _Targets,
    fold: Any,
    usable: Any,
) -> Callable[[Any, Any], tuple]:
    """From a turn's labels and targets to the weighting's part in `_chosen`."""
    evidence, model = method.prepare(evidence, given.model_level), evidence.model
    rows = members_as_observed(evidence, seen)
    group, truth, sampled, taken = _sample(model, given, fold)
    if not is_traced(sampled):
        group, truth, sampled = jax.device_get((group, truth, sampled))
    outer = forecasts_without(method, evidence, given.model_level, group, rows, truth)
    squares = _squares(rows.distances, given.shares, fold)
    fixed = _Weighed(outer.weights, outer.details.get("share"), *squares, sampled, taken, usable)
    few = jax.tree.map(lambda x: (jnp.asarray(x) if is_traced(sampled) else x)[sampled], rows)

    def of_turn(labels: Any, targets: Any) -> tuple:
        inner = forecasts_without(method, evidence, targets, labels, few, truth[sampled])
        return inner.weights, fixed

    return of_turn


@compiled()
def _sample(model: Any, given: _Targets, fold: Any) -> tuple[Array, Array, Array, Array]:
    """Each model's fold and each row's model; the members that judge a weighting, and their shares.

    Weights are slow to make, so those are the first few of each model.
    """
    n_models, known = len(given.model_level), given.shares > 0
    most = max(1, _JUDGES // n_models)
    order = jnp.argsort(jnp.where(known, model, n_models))
    place = jnp.arange(len(model)) - jnp.searchsorted(
        jnp.where(known, model, n_models)[order], model[order]
    ).astype(int)
    chosen = jnp.zeros(len(model), bool).at[order].set(place < most) & known
    sampled = jnp.argsort(~chosen)[: most * n_models]
    group = jnp.zeros(n_models, int).at[model].max(fold[:-1])
    shares = member_shares(model, jnp.where(chosen, 0, jnp.nan))
    return group, jnp.append(model, -1), sampled, shares[sampled]


@compiled()
def _squares(distances: Any, shares: Any, fold: Any) -> tuple[Array, Array]:
    """[row, diagnostic, fold]: the sums of squared distances by `shares`; and [member, fold]."""
    distances = jnp.where((shares > 0)[None, None], distances, 0)
    size = jax.lax.stop_gradient(distances.max(axis=(0, 2), keepdims=True))
    within = jax.nn.one_hot(fold[:-1], MAX_FOLDS)
    return divide(distances, size) ** 2 @ (within * shares[:, None]), within


@compiled("n_models", "by_member")
def _prepared(targets: Any, area: Any, model: Any, *, n_models: int, by_member: bool) -> _Targets:
    values = jnp.asarray(targets, float).reshape(len(targets), -1)
    values = values if by_member else values[model]
    area = jnp.ones(values.shape[1]) if area is None else area / area.sum()
    if values.shape != (len(model), len(area)):
        raise ValueError("by_member needs a target for each member, and area one for each point")
    known = jnp.isfinite(values).all(axis=1)
    values = jnp.where(known[:, None], values, 0)
    level = jnp.where(known, values @ area, jnp.nan)
    shares = member_shares(model, level)
    means = jax.ops.segment_sum(values * shares[:, None], model, n_models)
    present = jax.ops.segment_sum(shares, model, n_models) > 0
    return _Targets(values, area, level, shares, means, jnp.where(present, means @ area, jnp.nan))


@compiled()
def _turns(family: Any, model: Any, given: _Targets) -> tuple:
    """Each row's fold; what each turn may see; the number of folds; whether weights can be tested.

    In a turn the fold that is left out has the label 0, and the others are dealt to inner folds.
    The last turn is the observation's, which leaves none out.
    """
    known = jnp.isfinite(given.model_level)
    sizes = jax.ops.segment_sum(known.astype(int), family, len(family))
    # Dealing them out by falling size keeps the folds alike.
    fold = (jnp.argsort(jnp.argsort(-sizes)) % MAX_FOLDS)[family]
    count, turn = jnp.minimum(jnp.sum(sizes > 0), MAX_FOLDS), jnp.arange(MAX_FOLDS + 1)[:, None]
    inner = 1 + (fold[None] - (fold[None] > turn).astype(int)) % _INNER_FOLDS
    labels = jnp.where((fold[None] == turn) | ~known[None], 0, inner)
    left = jnp.stack([jnp.sum((labels > 0) & (labels != 1 + at), 1) for at in range(_INNER_FOLDS)])
    seen = labels[:, model] > 0
    turns = (
        labels,
        jnp.where(seen, given.level[None], jnp.nan),
        jnp.where(labels > 0, given.model_level[None], jnp.nan),
        jnp.pad(labels[:, model] - 1, ((0, 0), (0, 1)), constant_values=-1),
        jnp.hstack([fold[model][None] == turn, turn == MAX_FOLDS]),
    )
    rows = jnp.append(jnp.where(given.shares > 0, fold[model], -1), len(model))
    return rows, turns, count, (count >= 3) & (left.min() >= MIN_MODELS)


@compiled()
def _blank(given: _Targets, distances: Any) -> _Choice:
    rows, points = len(given.values) + 1, given.values.shape[1]
    far = jnp.zeros((rows, 0 if distances is None else len(distances)), bool)
    zeros = jnp.zeros((rows, points))
    return _Choice(jnp.zeros((rows, 3)).at[:, 0].set(1), zeros, zeros, zeros[:, 0], far)


@compiled()
def _chosen(
    choice: _Choice, own: Any, given: _Targets, level: Any, means: Any, weighed: Any, subsets: Any
) -> _Choice:
    """With the `own` rows filled in, from the inner forecasts of the members with a `level`."""
    counted = jnp.isfinite(level)
    count, new = jnp.sum(given.shares, where=counted), choice
    shares = divide(jnp.where(counted, given.shares, 0), count)
    means = means[:, :-1, 0] if means.shape[2] == 1 else means[:, :-1] @ given.area
    misses = means[np.array([UNCONSTRAINED, UNCONSTRAINED, ALL_SETS])] - given.level[None]
    usable = [True, False, subsets.any()]
    if weighed is not None:
        inner, outer = weighed
        far, excess = _remoteness(outer, shares, count)
        mix = jnp.full_like(excess, 1 / excess.shape[1]) if outer.mix is None else outer.mix
        counted = counted[outer.sampled] & (outer.shares > 0)
        shares = divide(jnp.where(counted, outer.shares, 0), count)
        sound = jnp.isfinite(inner).all(where=counted[:, None])
        usable[1] = outer.usable & sound & jnp.isfinite(outer.weights).all(where=own[:, None])
        wrong = jnp.nan_to_num(inner) @ given.by_model - given.values[outer.sampled]
        misses = misses[:, outer.sampled].at[1].set(wrong @ given.area)
        mean = jnp.nan_to_num(outer.weights) @ given.by_model
        variance = jnp.broadcast_to(shares @ wrong**2, mean.shape)
        new = _Choice(choice.shares, mean, variance, jnp.sum(jnp.nan_to_num(mix) * excess, 1), far)
    misses = jnp.where(counted[None], misses, 0)
    # An inner fit to too few models has no forecast; those that have one decide.
    judged = jnp.isfinite(misses).all(axis=0)
    misses = jnp.where(judged[None], misses, 0)
    squares = divide(misses, jax.lax.stop_gradient(jnp.abs(misses).max())) ** 2 @ shares
    count *= shares @ judged.astype(float)
    odds = np.log(_ODDS) - count / 2 * jnp.log(squares + jnp.finfo(squares.dtype).eps)
    found = jax.nn.softmax(odds, where=jnp.array(usable))
    new = new._replace(shares=jnp.broadcast_to(found, choice.shares.shape))
    return jax.tree.map(
        lambda a, b: jnp.where(own.reshape(-1, *[1] * (a.ndim - 1)), a, b), new, choice
    )


def _remoteness(weighed: _Weighed, shares: Array, count: Array) -> tuple[Array, Array]:
    """[row, diagnostic]: whether it is beyond every member, and if so by how many variances.

    A point z standard deviations from the centre has a mean square distance of z² + 1, against 2
    between members.
    """
    squares = divide(weighed.squares @ (shares @ weighed.within > 0).astype(float), count)
    # A member's distance to itself is none.
    among = divide(squares[:-1], 1 - shares[:, None])
    far = squares > jnp.max(among, 0, where=(shares > 0)[:, None], initial=0)[None]
    ratio = divide(squares, (shares @ among)[None])
    return far, jnp.where(far, jnp.clip(2 * ratio - 1, 1, _MOST_WIDENING), 0)


@compiled()
def _blended(variants: StudentForecast, choice: _Choice, fold: Any) -> tuple:
    """The blend for all rows; each variant and the blend for the members alone; their folds."""
    means, scales = variants.mean, variants.scale
    plain = scales[UNCONSTRAINED] ** 2
    parts = jnp.stack([means[UNCONSTRAINED], choice.mean, means[ALL_SETS]])
    # Weights cannot follow an observation out of the ensemble.
    variances = plain, choice.variance + choice.widening[:, None] * plain, scales[ALL_SETS] ** 2
    shares = choice.shares.T[:, :, None]
    mean = jnp.sum(shares * parts, axis=0)
    variance = jnp.sum(shares * (jnp.stack(variances) + (parts - mean[None]) ** 2), axis=0)
    blend = StudentForecast(mean, root(variance), variants.df[ALL_SETS])
    each = [jax.tree.map(lambda x, at=at: x[at], variants) for at in range(4)]
    return blend, jax.tree.map(lambda x: x[:-1], [*each, blend]), fold[:-1]


@compiled("shape")
def _concluded(
    variants: StudentForecast,
    blend: StudentForecast,
    choice: _Choice,
    scores: tuple[Skill, Skill, Skill, Skill, Skill],
    given: _Targets,
    *,
    shape: tuple,
) -> BestEstimate:
    def observed(forecast: StudentForecast, *at: int) -> StudentForecast:
        return jax.tree.map(lambda x: jnp.resize(x[(*at, -1)], shape), forecast)

    def tested(skill: Any) -> tuple[Skill, Skill, Skill, Skill, Skill]:
        enough = given.shares.sum() > _LEAST_MODELS - 0.5
        return jax.tree.map(
            lambda x: jnp.where(enough, x, jnp.nan) if x.dtype.kind == "f" else x, skill
        )

    scores, area = tested(scores), given.area
    plain, used = observed(variants, UNCONSTRAINED), scores[3].skill >= LEAST_GAIN
    return BestEstimate(
        jax.tree.map(lambda a, b: jnp.where(used, a, b), observed(blend), plain),
        plain,
        observed(variants, ALL_SETS),
        observed(variants, LINE),
        jnp.where(used, choice.shares[-1], jnp.array([1.0, 0, 0])),
        *scores,
        StudentForecast(blend.mean[:-1] @ area, blend.scale[:-1] @ area, blend.df[:-1, 0]),
        choice.far[-1],
    )
