"""Weights whose widths are learned from the gradient of the perfect-model CRPS."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Real

from netcs_jax.core.arrays import ArrayLike, Scalar, divide, shaped
from netcs_jax.core.checks import compiled
from netcs_jax.core.constraints.constraint import Constraint, Evidence, Forecast, Observation, shown
from netcs_jax.core.constraints.netcs import floored
from netcs_jax.core.constraints.trials import Trials, perfect_model_trials, scaled_distances
from netcs_jax.core.descent import descend

_START, _REACH, _ITERATIONS = 0.3, 5.0, 40
_EQUAL_SHARES = np.linspace(0, 1, 21)


class LearnedSettings(eqx.Module):
    rates: Float[Array, "*batch diagnostic"]
    """1/σ² of each diagnostic, for distances over their median."""
    equal_share: Float[Array, "*batch"]
    """ε: the part of the weight that is spread equally."""


@compiled()
def learned_weights(
    distances: Real[ArrayLike, "diagnostic model"],
    settings: LearnedSettings,
    *,
    include: Bool[ArrayLike, " model"],
) -> Float[Array, " model"]:
    """w = (1 − ε)·softmax(−Σₖ rateₖ Dₖ²) + ε/n over the n included models."""
    distances = shaped("distances", distances, diagnostic=len(settings.rates), model=len(include))
    exponent = -settings.rates @ jnp.where(include[None, :], distances, 0) ** 2
    sharp = (1 - settings.equal_share) * jax.nn.softmax(exponent, where=include)
    return floored(sharp + settings.equal_share / include.sum(dtype=float), include)


@compiled()
def learn_weighting(
    trials: Trials,
    target: Real[ArrayLike, " model"],
    *,
    penalty: Scalar = 0.3,
    coverage: Scalar = 0.75,
) -> LearnedSettings:
    """The settings of `learned_weights` with the least CRPS in the trials that keep their coverage.

    The rates minimise the CRPS over that of equal weights, plus penalty·Σ rates / models. ε is then
    the least of 0, 0.05, … 1 at which the 10–90 % range holds the share `coverage` of the truths,
    or as many as equal weights do. The result has no gradient.
    """
    target = shaped("target", target, model=trials.distances.shape[2])
    trials, target = jax.lax.stop_gradient((trials, target))
    allowed, error, covered = trials.allowed(target), trials.error(target), trials.coverage(target)
    equal, count = allowed.astype(float), jnp.isfinite(target).sum(dtype=float)

    def weights(rates: Array, equal_share: Array) -> Array:
        settings = LearnedSettings(rates, equal_share)
        return jax.vmap(lambda d, mask: learned_weights(d, settings, include=mask))(
            trials.distances, allowed
        )

    def loss(rates: Array) -> Array:
        return (
            divide(error(weights(rates, jnp.zeros(()))), error(equal))
            + penalty * rates.sum() / count
        )

    rates = descend(
        loss, jnp.full(trials.distances.shape[1], _START, float), (_REACH,), _ITERATIONS
    )
    # Mixing in equal weights restores the tails at less cost than widening every σ does.
    shares = jnp.asarray(_EQUAL_SHARES, float)
    held = jax.lax.map(lambda share: covered(weights(rates, share)), shares)
    passes = (held > jnp.minimum(coverage, held[-1]) - 1e-5) & (held[-1] > 0)
    rates = jnp.where(jnp.isnan(trials.distances).any(), jnp.nan, rates)
    return jax.lax.stop_gradient(LearnedSettings(rates, jnp.min(jnp.where(passes, shares, 1))))


class Learned(Constraint):
    """`learned_weights`, with the settings that `learn_weighting` finds by these options."""

    penalty: Scalar = 0.3
    coverage: Scalar = 0.75
    chooses_diagnostics: ClassVar[bool] = True

    @property
    def drops_copies(self) -> bool:
        return True

    def prepare(self, evidence: Evidence, targets: Any) -> Evidence:
        if evidence.trials is not None:
            return evidence
        pairwise = evidence.between_members("Learning")
        return replace(evidence, trials=perfect_model_trials(pairwise, evidence.model, targets))

    def fit(self, evidence: Evidence, targets: Any, taking_part: Any = True) -> Callable:
        trials, targets = self.prepare(evidence, targets).trials, shown(targets, taking_part)
        settings = learn_weighting(trials, targets, **self.options)
        return jax.tree_util.Partial(_forecast, settings, evidence.model, targets)


def _forecast(settings: LearnedSettings, model: Any, targets: Array, seen: Observation) -> Forecast:
    scaled, rates = scaled_distances(seen.distances, model, targets), settings.rates
    details = {"sigma_d": rates**-0.5, "share": rates / rates.sum(), "scaled_distance": scaled}
    weights = learned_weights(scaled, settings, include=jnp.isfinite(targets))
    return Forecast(targets, weights, details | {"equal_share": settings.equal_share})
