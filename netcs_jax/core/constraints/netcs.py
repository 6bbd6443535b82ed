"""The netCS weights: from distances to one weight per model (Ricard et al. 2024)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Real

from netcs_jax.core.arrays import ArrayLike, Levels, Scalar, check_count, divide
from netcs_jax.core.checks import compiled
from netcs_jax.core.constraints.constraint import (
    Constraint,
    Evidence,
    Forecast,
    Observation,
    as_shares,
    shown,
)
from netcs_jax.core.constraints.forecasts import range_tests
from netcs_jax.core.constraints.quantile import median
from netcs_jax.core.loops import batch_size
from netcs_jax.core.status import Result, Status, first_failure, nan_unless_ok, status_if

MIN_MODELS = 3
_SIGMAS = np.arange(20, 201) / 100
_REQUIRED_TENTHS_INSIDE = 7


class Weights(Result):
    """Weights for one target. Models without that target have weight exactly zero."""

    weights: Float[Array, "*batch model"]
    """The mean over diagnostics; sums to 1."""
    by_diagnostic: Float[Array, "*batch diagnostic model"]
    scaled_distance: Float[Array, "*batch diagnostic model"]
    """Distances over their median among the models that take part."""
    sigma: Float[Array, "*batch diagnostic"]
    """Infinite where no width passed the calibration, which gives equal weights."""


@compiled("n_models")
def model_means(
    values: Real[ArrayLike, "member *rest"], model: Int[ArrayLike, " member"], *, n_models: int
) -> Float[Array, "model *rest"]:
    """Average members by their `model` index. A NaN member makes its model NaN.

    So does a model with no member; an index outside 0…n_models − 1 makes all NaN.
    Static: `n_models`.
    """
    check_count("n_models", n_models, 1)
    values = jnp.atleast_1d(values)
    count = jax.ops.segment_sum(jnp.ones_like(values), model, n_models)
    means = divide(jax.ops.segment_sum(values, model, n_models), count)
    return jnp.where((count > 0) & jnp.all((model >= 0) & (model < n_models)), means, jnp.nan)


@compiled()
def performance_weights(
    distance: Real[ArrayLike, " model"],
    sigma: Scalar,
    *,
    include: Bool[ArrayLike, " model"] | None = None,
) -> Float[Array, " model"]:
    """w ∝ exp(−D²/σ²) over the included models, summing to 1; the others get exactly zero.

    A NaN distance among them, the mark of a failed member, makes every weight NaN.
    """
    included = jnp.ones(len(distance), bool)
    if include is not None:
        included = include
    exponent = -((jnp.where(included, distance, 0) / sigma) ** 2)
    weights = floored(jax.nn.softmax(exponent, where=included), included)
    return jnp.where(sigma > 0, weights, jnp.nan)


def floored(weights: Array, included: Array) -> Array:
    # A weight that underflowed to zero would drop its model and move the quantiles.
    return jnp.where(included, jnp.maximum(weights, jnp.finfo(weights.dtype).tiny), 0)


@compiled()
def calibrate_sigma(
    distance: Real[ArrayLike, " model"], target: Real[ArrayLike, " model"]
) -> Float[Array, ""]:
    """The least σ of 0.20, 0.21, … 2.00 at which the weights are not overconfident.

    At least 70 % of the models, each left out in turn, must lie strictly inside the others'
    weighted 10–90 % range. Returns infinity if no σ passes, and NaN if a distance is NaN.
    `distance` is already scaled by its median. Models with a NaN target take no part.
    """
    distance = jax.lax.stop_gradient(distance)
    target = jax.lax.stop_gradient(target)
    included, models = jnp.isfinite(target), jnp.arange(len(target))
    sigmas = jnp.asarray(_SIGMAS, float)

    weights = jax.vmap(partial(performance_weights, distance, include=included), out_axes=1)(sigmas)

    def inside(left_out: Array) -> Array:
        tests = range_tests(target, included & (models != left_out), target[left_out])
        return jnp.all(tests @ weights > 0, axis=0)

    batch = batch_size(len(models), len(models) + len(sigmas))
    covered = jax.lax.map(inside, models, batch_size=batch).sum(axis=0)
    passes = 10 * covered >= _REQUIRED_TENTHS_INSIDE * included.sum()
    sigma = jnp.min(jnp.where(passes, sigmas, jnp.inf))
    return jnp.where(jnp.any(included & jnp.isnan(distance)), jnp.nan, sigma)


@compiled()
def netcs_weights(
    distances: Real[ArrayLike, "diagnostic model"],
    target: Real[ArrayLike, " model"],
    *,
    sigma: Real[ArrayLike, " diagnostic"] | None = None,
    shares: Real[ArrayLike, " diagnostic"] | None = None,
) -> Weights:
    """Scale each diagnostic by its median, weigh by exp(−D²/σ²), and average the diagnostics.

    Models with a NaN target take no part. A NaN distance of any other model fails the result.
    σ comes from `calibrate_sigma` unless given, and the diagnostics' `shares` are equal unless
    given. Differentiable in `distances`, `sigma` and `shares`.
    """
    included = jnp.isfinite(target)
    usable = jnp.isfinite(distances) & (distances >= 0)
    cleaned = jnp.where(usable, distances, 0)
    middle = jax.vmap(median, in_axes=(0, None))(cleaned, included)
    scaled = divide(cleaned, middle[:, None])
    if sigma is None:
        widths = jax.vmap(calibrate_sigma, in_axes=(0, None))(scaled, target)
    else:
        widths = sigma
    each = jax.vmap(partial(performance_weights, include=included))(scaled, widths)
    parts = as_shares(shares, len(each))
    bad_input = jnp.any(included[None, :] & ~usable) | ~jnp.all((widths > 0) & (parts >= 0))
    status = first_failure(
        status_if(included.sum() < MIN_MODELS, Status.TOO_FEW_MODELS),
        status_if(bad_input, Status.FAILED_INPUT),
        status_if(jnp.any(middle == 0), Status.ZERO_MEDIAN),
    )
    return Weights(
        status=status,
        weights=nan_unless_ok(status, floored(parts @ each, included)),
        by_diagnostic=nan_unless_ok(status, each),
        scaled_distance=nan_unless_ok(status, jnp.where(usable, scaled, jnp.nan)),
        sigma=nan_unless_ok(status, widths),
    )


class NetCS(Constraint):
    """`netcs_weights` of the models' mean distances. `sigma` is one width, or one a diagnostic."""

    sigma: Levels | None = None
    shares: Levels | None = None

    def fit(self, evidence: Evidence, targets: Any, taking_part: Any = True) -> Callable:
        return jax.tree_util.Partial(
            NetCS._forecast, self, evidence.model, shown(targets, taking_part)
        )

    def _forecast(self, model: Any, targets: Array, observation: Observation) -> Forecast:
        means = model_means(observation.distances.T, model, n_models=len(targets)).T
        sigma = None if self.sigma is None else jnp.full(len(means), jnp.asarray(self.sigma, float))
        shares = as_shares(self.shares, len(means))
        found = netcs_weights(means, targets, sigma=sigma, shares=shares)
        details = {
            "sigma_d": found.sigma,
            "share": shares,
            "diagnostic_weight": found.by_diagnostic,
        }
        return Forecast(
            targets, found.weights, details | {"scaled_distance": found.scaled_distance}
        )
