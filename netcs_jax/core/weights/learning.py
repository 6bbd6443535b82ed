"""Weights whose widths are learned from the gradient of the perfect-model CRPS."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from netcs_jax.core.arrays import Scalar, compiled, divide, shaped
from netcs_jax.core.descent import descend
from netcs_jax.core.weights.performance import floored
from netcs_jax.core.weights.trials import Trials

_START, _REACH, _ITERATIONS = 0.3, 5.0, 40
_TEMPERINGS = np.linspace(0, 1, 21)


@compiled()
def learned_weights(
    distances: Real[ArrayLike, "diagnostic model"],
    rates: Real[ArrayLike, " diagnostic"],
    *,
    include: Bool[ArrayLike, " model"],
) -> Float[Array, " model"]:
    """w ∝ exp(−Σₖ rateₖ Dₖ²) over the included models, for scaled distances. A rate is 1/σₖ²."""
    included = shaped("include", include, bool, model=None)
    distances = shaped("distances", distances, diagnostic=None, model=len(included))
    rates = shaped("rates", rates, diagnostic=len(distances))
    exponent = -rates @ jnp.where(included[None, :], distances, 0) ** 2
    return floored(jax.nn.softmax(exponent, where=included), included)


@compiled()
def learn_rates(
    trials: Trials,
    target: Real[ArrayLike, " model"],
    *,
    penalty: Scalar = 0.3,
    coverage: Scalar = 0.75,
) -> Float[Array, " diagnostic"]:
    """The rates of `learned_weights` with the least CRPS in the trials that are not overconfident.

    They minimise the CRPS over that of equal weights, plus penalty·Σ rates / models, which pulls
    toward equal weights. All then shrink alike until the 10–90 % range holds the share `coverage`
    of the truths, or as many as equal weights do. The result has no gradient.
    """
    trials, target = jax.lax.stop_gradient(
        (trials, shaped("target", target, model=trials.distances.shape[2]))
    )
    allowed, error, covered = trials.allowed(target), trials.error(target), trials.coverage(target)
    equal, count = allowed.astype(float), jnp.isfinite(target).sum(dtype=float)

    def weights(rates: Array) -> Array:
        return jax.vmap(lambda d, mask: learned_weights(d, rates, include=mask))(
            trials.distances, allowed
        )

    def loss(rates: Array) -> Array:
        return divide(error(weights(rates)), error(equal)) + penalty * rates.sum() / count

    rates = descend(
        loss, jnp.full(trials.distances.shape[1], _START, float), (_REACH,), _ITERATIONS
    )
    factors = jnp.asarray(_TEMPERINGS, float)
    held = jax.lax.map(lambda factor: covered(weights(factor * rates)), factors)
    passes = (held > jnp.minimum(coverage, held[0]) - 1e-5) & (held[0] > 0)
    rates *= jnp.max(jnp.where(passes, factors, 0))
    return jax.lax.stop_gradient(jnp.where(jnp.isnan(trials.distances).any(), jnp.nan, rates))
