"""The regression of a target on single members' predictors, read off at the observations.

With y and the predictors x standardised, y = a + β·x + e. Each model counts once, however many
members it has, so internal variability weakens the slope as it should for one observed run. The
residuals of a family have the correlation ρ, and β has a normal prior of precision λ. Sets of
predictors, λ and ρ are averaged by their marginal likelihood (Raftery et al. 1997).
"""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from netcs_jax.core.arrays import Levels, divide, inverse_root, is_traced, root
from netcs_jax.core.checks import compiled
from netcs_jax.core.constraints.constraint import Constraint, Evidence, Observation, shown
from netcs_jax.core.constraints.netcs import MIN_MODELS
from netcs_jax.core.constraints.predictors import Predictors
from netcs_jax.core.constraints.student import StudentForecast, member_shares, over_folds
from netcs_jax.core.linalg.solve import inverse_factor

UNCONSTRAINED, LINE, FIRST_SET, ALL_SETS = range(4)
"""One fit gives four: with no predictor, by least squares on the first, and two averages."""
# Where the edge begins, on the way from the centre to the last model, and how much of the slope
# that noise took is given back there. Both were set on synthetic worlds, with CMIP6 in view.
_NEAR_EDGE, _REGAINED = 0.7, 0.4


class Regression(Constraint):
    """Bayesian ridge regression on `Evidence.predictors`, whose forecast is Student's t.

    It is differentiable in the predictors, the targets and the observation.

    Args:
        penalty: the values of λ to average over, in models' worth of evidence for no slope.
        kinship: those of ρ, each half as likely beforehand as the one before it.
    """

    penalty: Levels = (3.0, 0.5, 0.06)
    kinship: Levels = (0.0, 0.4, 0.8)
    gives_weights: ClassVar[bool] = False

    def __check_init__(self) -> None:
        if not any(map(is_traced, jax.tree.leaves(self))):
            penalty, kinship = np.asarray(self.penalty), np.asarray(self.kinship)
            if not (np.all(penalty > 0) and np.all((kinship >= 0) & (kinship < 1))):
                raise ValueError("penalty must be positive, and kinship lie in [0, 1)")

    def fit(self, evidence: Evidence, targets: Any, taking_part: Any = True) -> Callable:
        """`targets` is [model], or [model, point] for a series or map, tuned on its mean."""
        if evidence.predictors is None:
            raise ValueError("A regression needs signed predictors, such as a trend")
        design = self.design(evidence, len(targets))
        taking_part = jnp.reshape(taking_part, (-1,) + (1,) * (jnp.ndim(targets) - 1))
        targets = shown(targets, taking_part)
        return jax.tree_util.Partial(_forecast, design, targets)

    def design(self, evidence: Evidence, n_models: int) -> "Design":
        # Sums by model and by fold have one slot a member.
        if n_models > len(evidence.model):
            raise ValueError(f"{n_models} models need as many members; leave out those with none")
        blank = Predictors.of(np.zeros((len(evidence.model), 1)), [None])
        family = np.arange(n_models) if evidence.family is None else evidence.family
        predictors = blank if evidence.predictors is None else evidence.predictors
        return Design(predictors, evidence.model, family, self.penalty, self.kinship)


class Design(NamedTuple):
    """All that a fit rests on, but for the targets."""

    predictors: Predictors
    model: Any
    family: Any
    penalty: Any
    kinship: Any


class _Fit(NamedTuple):
    """In standardised units, by variant. A term is the intercept or a predictor."""

    means: Array
    """[member, term]: those of its model."""
    shares: Array
    centre: Array
    inverse_scale: Array
    terms: Array
    """[member, term]"""
    error: Array
    operator: Array
    """[variant, term, member]: from targets to coefficients."""
    slopes: Array
    noise: Array
    covariance: Array
    moments: Array
    """[variant, term, term]: the mean product of coefficients."""
    level: Array


def _standardised(values: Array, shares: Array) -> tuple[Array, Array, Array]:
    """Columns of mean 0 and variance 1, their centres and one over their scales.

    What is missing is 0, and so is a column that does not vary.
    """
    present = jnp.isfinite(values) & (shares > 0)[:, None]
    weights = jnp.where(present, shares[:, None], 0)
    weights, values = divide(weights, weights.sum(axis=0)[None]), jnp.where(present, values, 0)
    size = jax.lax.stop_gradient(jnp.abs(values).max(axis=0))
    centre = jnp.sum(weights * values, axis=0)
    relative = jnp.where(present, divide(values - centre[None], size[None]), 0)
    variance = jnp.sum(weights * relative**2, axis=0)
    inverse = inverse_root(variance, variance > (16 * jnp.finfo(values.dtype).eps) ** 2)
    return relative * inverse[None], centre, divide(inverse, size)


def _fit(design: Design, level: Array, observed: Any) -> _Fit:
    """To the members whose `level` is known; with the observation's error if `observed`."""
    predictors, shares = design.predictors, member_shares(design.model, level)
    count, (members, width) = shares.sum(), predictors.values.shape
    columns = jnp.column_stack([jnp.asarray(predictors.values, float), level])
    columns, centre, inverse = _standardised(columns, shares)
    columns = jnp.column_stack([jnp.ones(members), columns])
    error = predictors.error * inverse[:-1, None] * inverse[None, :-1]
    error = jnp.pad(jnp.where(observed, error, 0), 1)

    # The inverse of a family's covariance (1 − ρ)I + ρ11ᵀ takes a part of its sum from each row.
    family, kinship = design.family[design.model], jnp.ravel(jnp.asarray(design.kinship, float))
    rho = jnp.append(0, kinship)[:, None]
    sums = jax.ops.segment_sum(columns * shares[:, None], family, len(design.family))
    whole = 1 - rho + rho * sums[None, :, 0]
    volumes = jnp.sum((sums[None, :, 0] - 1) * jnp.log1p(-rho) + jnp.log(whole), axis=1)
    means = jax.ops.segment_sum(columns * shares[:, None], design.model, members)[design.model]
    # The likelihood is the mean of those of all ways to take one member of each model.
    own, kin = columns - means, rho / whole
    scatter = ((1 - kin)[:, family] * shares[None] / (1 - rho))[:, :, None] * own[None]
    apart = means[None] - (kin[:, :, None] * sums[None])[:, family]
    apart = apart * (shares[None] / (1 - rho))[:, :, None] + scatter
    errors = ((1 - kin) / (1 - rho) @ sums[:, 0])[:, None, None] * error[None]
    grams, within = apart.mT @ columns + errors, scatter.mT @ own + errors

    used, penalties, which, priors = _choices(design, len(kinship))

    def solved(used: Array, penalty: Array, gram: Array) -> tuple[Array, Array, Array, Array]:
        inside = jnp.outer(used, used)
        ridge = jnp.where(used & (jnp.diagonal(gram)[:-1] > 0), penalty, 1)
        factor = inverse_factor(jnp.where(inside, gram[:-1, :-1], 0) + jnp.diag(ridge))
        solve = jnp.where(inside, factor.T @ factor, 0)
        slopes = solve @ gram[:-1, -1]
        rest = jnp.maximum(gram[-1, -1] - gram[:-1, -1] @ slopes, count * _floor(level))
        volume = jnp.sum(jnp.log(jnp.diagonal(factor) ** 2 * jnp.where(ridge > 0, ridge, 1)))
        return solve, slopes, rest, (volume - (count - 1) * jnp.log(rest)) / 2

    solves, slopes, rest, evidence = jax.vmap(solved)(used, penalties, grams[which])
    belief = jax.nn.softmax(priors + (evidence - volumes[which] / 2)[None], axis=1)
    noise = belief * rest[None] / _freedom(count)[:, None]
    # The part of the residual that the members' scatter shows is known. It adds no error to the
    # slopes, and needs none of the allowance that Student's t makes for few models.
    ends = jnp.pad(slopes, ((0, 0), (0, 1)), constant_values=-1)
    known = jnp.einsum("ci,cij,cj->c", ends, within[which], ends) / rest
    known = jnp.clip(known, 0, 1)[None] * (np.arange(4) != LINE)[:, None].astype(float)
    mean, moments = belief @ slopes, jnp.einsum("vc,ci,cj->vij", belief, slopes, slopes)
    covariance = (
        jnp.tensordot(noise * (1 - known), solves, 1)
        + moments
        - mean[:, :, None] * mean[:, None, :]
    )
    by_rho = jnp.einsum("vc,cr,cij->vrij", belief, np.eye(len(rho))[which], solves)
    return _Fit(
        means[:, :-1],
        shares,
        centre[:-1],
        inverse[:-1],
        columns[:, : width + 1],
        error[:-1, :-1],
        jnp.einsum("vrij,rmj->vim", by_rho, apart[..., :-1]),
        mean,
        jnp.sum(noise * (1 - known * 3 / jnp.maximum(count, 6)), axis=1),
        covariance,
        moments,
        columns[:, -1],
    )


def _choices(design: Design, n_kinships: int) -> tuple[Array, Array, np.ndarray, Array]:
    """Each regression to solve: its terms, penalties and ρ, and each variant's log prior of it."""
    predictors, levels = design.predictors, jnp.ravel(jnp.asarray(design.penalty, float))
    n_sets, width = predictors.subsets.shape
    # The line comes first, then no predictor under each ρ, then every set under each λ and ρ.
    grid = np.indices((n_sets, len(levels), n_kinships)).reshape(3, -1)
    plain = np.arange(n_kinships + 1)
    row, which = np.append(plain > 0, 2 + grid[0]), np.append(plain, 1 + grid[2])
    sets = jnp.vstack([np.arange(width) == 0, np.zeros(width, bool), predictors.subsets])[row]
    kinds = sets.astype(float) @ (1 / predictors.sizes)
    penalty = jnp.append(np.zeros(len(plain)), levels[grid[1]]) * kinds
    odds = jnp.append(np.ones(2), predictors.odds)[row] * 0.5**which
    variants = np.array([row == 1, row == 0, row == 2, row >= 2])
    return (
        jnp.pad(sets, ((0, 0), (1, 0)), constant_values=True),
        jnp.pad(jnp.outer(penalty, predictors.sizes), ((0, 0), (1, 0))),
        which,
        jnp.where(variants, jnp.log(odds)[None], -jnp.inf),
    )


def _floor(like: Array) -> float:
    """Of a residual variance, in that of the target."""
    return 8 * float(jnp.finfo(like.dtype).eps)


def _freedom(count: Array) -> Array:
    return jnp.maximum(count - np.array([1.0, 2, 1, 1]), 1)


def _terms(fit: _Fit, at: Array) -> tuple[Array, Array]:
    """[variant, row, term]: where the slopes are read off; and [2, …] the parts that are in doubt.

    Past every model's mean, none vouches for the slope. And noise should weaken the slope only if
    the world is drawn like the models, which at their edge is in doubt. The line heeds neither.
    """
    terms = jnp.where(jnp.isfinite(at), at, fit.centre[None]) - fit.centre[None]
    terms = jnp.pad(terms * fit.inverse_scale[None], ((0, 0), (1, 0)), constant_values=1)
    counted, slopes = (fit.shares > 0)[:, None], fit.slopes.at[:, 0].set(0).T

    def extremes(values: Array) -> tuple[Array, Array]:
        low = jnp.min(values, 0, where=counted, initial=jnp.inf)
        return low[None], jnp.max(values, 0, where=counted, initial=-jnp.inf)[None]

    index, (low, high) = terms @ slopes, extremes(fit.means @ slopes)
    way = divide(index, jnp.where(index > 0, high, low))
    edge = jnp.clip((way - _NEAR_EDGE) / (1 - _NEAR_EDGE), 0, 1)
    several = jnp.where(fit.shares < 1, fit.shares, 0)
    noise = divide(several, 1 - several) @ ((fit.terms - fit.means) @ slopes) ** 2
    whole = divide(fit.shares, fit.shares.sum()) @ (fit.terms @ slopes) ** 2
    noise = jnp.minimum(divide(noise, several.sum() * whole), 0.5)
    lost = (edge * (noise / (1 - noise))[None]).T[:, :, None] * terms.at[:, 0].set(0)[None]
    beyond = jnp.broadcast_to(terms - jnp.clip(terms, *extremes(fit.means)), lost.shape)
    heeded = (np.arange(4) != LINE)[:, None, None].astype(float)
    doubts = jnp.stack([(1 - _REGAINED) * lost, beyond]) * heeded[None]
    return terms[None] + _REGAINED * heeded * lost, doubts


def _predicted(fit: _Fit, values: Array, at: Array) -> tuple[Array, Array, Array]:
    """The mean, scale and df [variant, row, point] of `values[member, point]` at these rows."""
    count, (terms, doubts) = fit.shares.sum(), _terms(fit, at)
    lacking = jnp.pad(~jnp.isfinite(at), ((0, 0), (1, 0))).astype(float)
    doubt = jnp.sum(doubts @ fit.moments[None] * doubts, axis=(0, 3))
    variance = fit.noise[:, None] + doubt + jnp.einsum("ri,vii->vr", lacking, fit.moments)
    variance += jnp.sum(terms @ fit.covariance * terms, axis=2)

    scaled, centre, inverse = _standardised(values, fit.shares)
    scaled = jnp.column_stack([fit.level, scaled])
    slopes = fit.operator @ scaled
    rest = divide(fit.shares, count) @ (scaled[None] - fit.terms @ slopes) ** 2
    rest += jnp.sum(slopes * (fit.error @ slopes), axis=1) + _floor(values)
    # Each point's variance is that of the level, in the ratio of their residuals.
    scale = root(variance[:, :, None] * (rest[:, 1:] / rest[:, :1])[:, None, :])
    mean = centre[None, None] + divide(terms @ slopes[..., 1:], inverse[None, None])
    enough = count > MIN_MODELS - 0.5
    df = jnp.broadcast_to(jnp.round(_freedom(count))[:, None, None], (*variance.shape, 1))
    scale = divide(scale, inverse[None, None])
    return jnp.where(enough, mean, jnp.nan), jnp.where(enough, scale, jnp.nan), df


@compiled()
def _forecast(design: Design, targets: Array, seen: Observation) -> StudentForecast:
    if seen.predictors is None:
        raise ValueError("A regression needs the observed predictors")
    values, at = targets.reshape(len(targets), -1)[design.model], seen.predictors[None]
    fit = _fit(design, values.mean(axis=1), seen.real)
    found = (x[ALL_SETS, 0] for x in _predicted(fit, values, at))
    mean, scale, df = (jnp.resize(x, targets.shape[1:]) for x in found)
    weights = _terms(fit, at)[0][ALL_SETS, 0] @ fit.operator[ALL_SETS]
    return StudentForecast(
        mean, scale, df, jax.ops.segment_sum(weights, design.model, len(targets))
    )


@compiled()
def held_out(design: Design, level: Any, values: Any, observed: Any, fold: Any) -> StudentForecast:
    """[variant, row, point], with a row for each member and a last one for the observation.

    Each row's forecast is by a fit without its `fold`. A fold of −1 gets none, and never leaves.
    """
    at = jnp.vstack([design.predictors.values, observed]).astype(float)

    def add(found: tuple, label: Array) -> tuple:
        fit = _fit(design, jnp.where(fold[:-1] == label, jnp.nan, level), fold[-1] == label)
        own = (fold == label)[None, :, None]
        new = _predicted(fit, values, at)
        return tuple(jnp.where(own, a, b) for a, b in zip(new, found, strict=True))

    blank = jnp.ones((4, len(at), values.shape[1]))
    return StudentForecast(*over_folds(add, (blank, blank, blank[..., :1]), fold))
