"""Student's t as a forecast, and the skill of such forecasts against equal weights."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import betaln
from jaxtyping import Array, Real

from netcs_jax.core.arrays import ArrayLike, Levels, check_probability, divide, root
from netcs_jax.core.causal.student import correlation_p_value, critical_correlation
from netcs_jax.core.checks import compiled
from netcs_jax.core.constraints.forecasts import TAIL


class StudentForecast(eqx.Module):
    """Student's t about `mean`. Unlike weights, it can leave the ensemble."""

    mean: Real[ArrayLike, "..."]
    scale: Real[ArrayLike, "..."]
    df: Real[ArrayLike, "..."]
    """Degrees of freedom, in the shape of `mean`."""
    weights: Any = None
    """[model], where the mean is their product with the targets. They may be negative."""
    details: dict[str, Any] = eqx.field(default_factory=dict)

    def quantile(self, q: Levels) -> Array:
        """With the axes of `q` first."""
        check_probability("q", q)
        return _quantile(self.mean, self.scale, self.df, jnp.asarray(q, float))

    def crps(self, truth: Any) -> Array:
        return _scores(self.mean, self.scale, self.df, truth)[0]


@compiled()
def _quantile(mean: Any, scale: Any, df: Any, q: Array) -> Array:
    q, df = q.reshape(q.shape + (1,) * jnp.ndim(mean)), jnp.expand_dims(df, range(q.ndim))
    tails, df = jax.lax.stop_gradient((2 * jnp.minimum(q, 1 - q), df.astype(float)))
    r = critical_correlation(tails, df)
    t = jnp.sign(q - 0.5) * r * jnp.sqrt(df / (1 - r * r))
    return jnp.broadcast_to(mean, t.shape) + jnp.broadcast_to(scale, t.shape) * t


@compiled()
def _scores(mean: Any, scale: Any, df: Any, truth: Any) -> tuple[Array, Array]:
    """The CRPS (Jordan et al. 2019), and whether the truth is inside the 10–90 % range."""
    # With one degree of freedom the score is infinite.
    miss, df = jnp.abs(truth - mean), jnp.maximum(df, 2)
    z = divide(miss, scale)
    p = correlation_p_value(z / jnp.sqrt(df + z * z), df)
    norm = betaln(0.5, df / 2)
    tails = (1 + z * z / df) ** ((1 - df) / 2) - jnp.exp(betaln(0.5, df - 0.5) - norm)
    score = z * (1 - p) + 2 * jnp.sqrt(df) / (df - 1) * jnp.exp(-norm) * tails
    return jnp.where(scale == 0, miss, scale * score), jnp.where(
        scale == 0, miss == 0, p > 2 * TAIL
    )


@compiled()
def member_shares(model: Any, level: Any) -> Array:
    """One over the number of a model's members whose `level` is known; zero for the others."""
    known = jnp.isfinite(level).astype(float)
    return divide(known, jax.ops.segment_sum(known, model, len(model))[model])


def student_skill(
    forecast: StudentForecast, values: Any, area: Any, model: Any, fold: Any
) -> tuple:
    """The fields of a `Skill`, for forecasts of `values[member, point]` without their `fold`."""
    shares = member_shares(model, values.sum(axis=1))
    equal = equal_errors(values, area, shares, fold)
    return paired_skill(member_errors(forecast, values, area), equal, equal, shares, fold)


@compiled()
def member_errors(forecast: StudentForecast, values: Any, area: Any) -> tuple[Array, Array]:
    """Each member's CRPS and coverage over its points; `df` is [member, 1]."""
    score, inside = _scores(forecast.mean, forecast.scale, forecast.df, jnp.nan_to_num(values))
    return score @ area, inside.astype(float) @ area


@compiled()
def equal_errors(values: Any, area: Any, shares: Any, fold: Any) -> Array:
    """Each member's CRPS when the members outside its fold, by their `shares`, are the forecast."""
    values = jnp.nan_to_num(values).T
    # Counted from one of them, equal values differ by exactly nothing.
    values -= values[:, jnp.argmax(shares), None]
    order = jnp.argsort(values, axis=1)
    ranked, folds = jnp.take_along_axis(values, order, 1), fold[order]

    def add(scores: Array, label: Array) -> Array:
        weights = jnp.where(fold == label, 0, shares)
        weights = divide(weights, weights.sum())[order]
        below, moment = jnp.cumsum(weights, 1), jnp.cumsum(weights * ranked, 1)
        gaps = ranked * (2 * below - 1) + moment[:, -1:] - 2 * moment
        return jnp.where(folds == label, gaps - jnp.sum(weights * gaps, 1)[:, None] / 2, scores)

    scores = over_folds(add, jnp.zeros_like(ranked), fold)
    return jnp.zeros(len(fold)).at[order].add(scores * area[:, None])


def over_folds(step: Any, state: Any, fold: Array) -> Any:
    """`state = step(state, label)` for each label in `fold`, from 0 and below its length."""

    def turn(state: Any, label: Array) -> tuple[Any, None]:
        return jax.lax.cond(jnp.any(fold == label), step, lambda x, _: x, state, label), None

    return jax.lax.scan(turn, state, jnp.arange(len(fold)))[0]


@compiled()
def paired_skill(errors: tuple, rival: Any, equal: Any, shares: Any, fold: Any) -> tuple:
    """The fall in CRPS from `rival` to `errors` over that of `equal`, as the fields of a `Skill`.

    Its error is by a jackknife that drops each fold's truths.
    """
    counted = shares > 0
    terms = jnp.stack([rival - errors[0], equal, errors[1], jnp.ones_like(equal)], axis=1)
    terms = jnp.where(counted[:, None], terms, 0) * shares[:, None]
    sums = jax.ops.segment_sum(terms, fold, len(fold))
    whole, present = sums.sum(axis=0), sums[:, 3] > 0
    count = present.sum(dtype=float)
    without = divide(whole[0] - sums[:, 0], whole[1] - sums[:, 1])
    error = root((count - 1) * jnp.var(without, where=present))
    scores = divide(whole[0], whole[1]), error, divide(whole[2], whole[3])
    enough = (count >= 3) & ~jnp.isnan(whole[0])
    return *(jnp.where(enough, score, jnp.nan) for score in scores), present.sum()
