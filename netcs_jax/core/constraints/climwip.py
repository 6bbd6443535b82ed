"""ClimWIP: weights for performance and independence (Knutti et al. 2017; Brunner et al. 2020)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Real

from netcs_jax.core.arrays import ArrayLike, Levels, Scalar, divide, shaped
from netcs_jax.core.checks import compiled
from netcs_jax.core.constraints.constraint import (
    Constraint,
    Evidence,
    Forecast,
    Observation,
    as_shares,
    shown,
)
from netcs_jax.core.constraints.netcs import floored, model_means, performance_weights
from netcs_jax.core.constraints.quantile import median
from netcs_jax.core.constraints.trials import Trials, perfect_model_trials, scaled_distances

_SIGMAS = np.arange(10, 201) / 100
_REQUIRED_COVERAGE = 0.8


@compiled()
def model_separation(
    pairwise: Real[ArrayLike, "diagnostic member other"],
    model: Int[ArrayLike, " member"],
    target: Real[ArrayLike, " model"],
    shares: Real[ArrayLike, " diagnostic"],
) -> Float[Array, "model model"]:
    """S: the mean by `shares` of each diagnostic over its median, averaged over pairs of members.

    The median is that of all pairs of members with a target, the zero diagonal included. On the
    diagonal stands the mean distance between a model's members, NaN if it has only one.
    """
    counted = jnp.isfinite(target)[model]
    pairwise = (pairwise + pairwise.swapaxes(1, 2)) / 2 * (1 - jnp.eye(len(model)))[None]
    pairs = jnp.outer(counted, counted).ravel()
    medians = jax.lax.map(lambda matrix: median(matrix.ravel(), pairs), pairwise)
    mixed = jnp.tensordot(divide(shares / shares.sum(), medians), pairwise, 1)
    by_model = partial(model_means, model=model, n_models=len(target))
    means, members = (
        by_model(by_model(mixed).T),
        jnp.bincount(model, length=len(target)).astype(float),
    )
    within = jnp.where(members > 1, divide(jnp.diagonal(means) * members, members - 1), jnp.nan)
    return jnp.fill_diagonal(means, within, inplace=False)


@compiled()
def independence_width(
    separation: Real[ArrayLike, "model model"], include: Bool[ArrayLike, " model"]
) -> Float[Array, ""]:
    """σ_S: midway between the mean distance within models and that between them.

    If no model has two members, the closest pair of models stands in for the first.
    """
    pairs = jnp.outer(include, include) & ~jnp.eye(len(include), dtype=bool)
    within = jnp.nanmean(jnp.where(include, jnp.diagonal(separation), jnp.nan))
    within = jnp.where(jnp.isnan(within), jnp.min(separation, where=pairs, initial=jnp.inf), within)
    return (within + jnp.mean(separation, where=pairs)) / 2


@compiled()
def independence_weights(
    separation: Real[ArrayLike, "model model"], sigma_s: Scalar, include: Bool[ArrayLike, " model"]
) -> Float[Array, " model"]:
    """1 / (1 + Σ_{j≠i} exp(−(Sᵢⱼ/σ_S)²)), summed over the included models."""
    others = ~jnp.eye(len(include), dtype=bool)
    alike = jnp.exp(-((jnp.where(others, separation, 0) / sigma_s) ** 2))
    return 1 / (1 + jnp.where(others, alike, 0) @ include.astype(float))


@compiled()
def climwip_weights(
    distance: Real[ArrayLike, " model"],
    separation: Real[ArrayLike, "model model"],
    sigma_d: Scalar,
    sigma_s: Scalar,
    *,
    include: Bool[ArrayLike, " model"] | None = None,
) -> Float[Array, " model"]:
    """w ∝ exp(−(D/σ_D)²) times `independence_weights`, summing to 1 over the included models.

    An infinite `sigma_d`, as from a failed calibration, gives equal weights.
    """
    included = jnp.ones(jnp.shape(distance), bool) if include is None else jnp.asarray(include)
    independence = jnp.where(
        jnp.isinf(sigma_d), 1, independence_weights(separation, sigma_s, included)
    )
    weights = performance_weights(distance, sigma_d, include=included) * independence
    return floored(weights / weights.sum(), included)


@compiled()
def calibrate_climwip(
    trials: Trials,
    shares: Real[ArrayLike, " diagnostic"],
    separation: Real[ArrayLike, "model model"],
    sigma_s: Scalar,
    target: Real[ArrayLike, " model"],
) -> Float[Array, ""]:
    """The least σ_D of 0.10, 0.11, … 2.00 at which the trials' 10–90 % range holds 80 % of truths.

    Where equal weights hold fewer, as many as they do. Infinite if no σ_D passes.
    """
    target = jax.lax.stop_gradient(shaped("target", target, model=trials.distances.shape[2]))
    shares = shaped("shares", shares, diagnostic=trials.distances.shape[1])
    distance = jnp.einsum("k,tkm->tm", shares / shares.sum(), trials.distances)
    allowed, coverage = trials.allowed(target), trials.coverage(target)
    independence = jax.vmap(partial(independence_weights, separation, sigma_s))(allowed)
    excess = distance**2 - jnp.min(distance**2, 1, where=allowed, initial=jnp.inf, keepdims=True)
    excess = jnp.where(allowed, excess, jnp.inf)
    sigmas = jnp.asarray(_SIGMAS, float)
    covered = jax.lax.map(
        lambda sigma: coverage(jnp.exp(-excess / sigma**2) * independence), sigmas
    )
    required = jnp.minimum(_REQUIRED_COVERAGE, coverage(allowed.astype(float)))
    passes = (covered > required - 1e-5) & (required > 0)
    return jnp.where(
        jnp.isnan(distance).any(), jnp.nan, jnp.min(jnp.where(passes, sigmas, jnp.inf))
    )


class ClimWIP(Constraint):
    """`climwip_weights`, with both widths calibrated unless given.

    `shares` mix the diagnostics of performance, and `independence` those of similarity.
    """

    sigma: Levels | None = None
    sigma_s: Scalar | None = None
    shares: Levels | None = None
    independence: Levels | None = None

    def __check_init__(self) -> None:
        if self.sigma is not None and np.ndim(self.sigma) and np.ptp(self.sigma):
            raise ValueError("ClimWIP has one sigma for all diagnostics; give them shares instead")

    @property
    def drops_copies(self) -> bool:
        # The ensemble's own σ_S is so wide that even an exact copy is discounted only in part.
        return self.sigma_s is None

    def prepare(self, evidence: Evidence, targets: Any) -> Evidence:
        if evidence.separation is not None:
            return evidence
        alike, shares = evidence.between_members("ClimWIP's independence", True), self.independence
        shares = self.shares if shares is None and evidence.similarity is None else shares
        shares = np.ones(len(alike)) if shares is None else shares
        if self.sigma is None:
            pairwise = evidence.between_members("Without sigma, ClimWIP")
            trials = perfect_model_trials(pairwise, evidence.model, targets, over_members=True)
            evidence = replace(evidence, trials=trials)
        return replace(
            evidence, separation=model_separation(alike, evidence.model, targets, shares)
        )

    def fit(self, evidence: Evidence, targets: Any, taking_part: Any = True) -> Callable:
        evidence, targets = self.prepare(evidence, targets), shown(targets, taking_part)
        separation, trials, sigma_s = evidence.separation, evidence.trials, self.sigma_s
        if sigma_s is None:
            sigma_s = independence_width(separation, jnp.isfinite(targets))
        if (sigma := self.sigma) is None:
            shares = as_shares(self.shares, trials.distances.shape[1])
            sigma = calibrate_climwip(trials, shares, separation, sigma_s, targets)
        widths = jnp.asarray(sigma, float).ravel()[0], jnp.asarray(sigma_s, float)
        return jax.tree_util.Partial(
            _forecast, self.shares, evidence.model, separation, widths, targets
        )


def _forecast(
    shares: Any, model: Any, separation: Array, widths: tuple, targets: Array, seen: Observation
) -> Forecast:
    scaled = scaled_distances(seen.distances, model, targets, over_members=True)
    shares, included = as_shares(shares, len(scaled)), jnp.isfinite(targets)
    alone = independence_weights(separation, widths[1], included)
    details = {"sigma_d": jnp.full(len(scaled), widths[0]), "sigma_s": widths[1], "share": shares}
    details |= {"scaled_distance": scaled, "independence": jnp.where(included, alone, jnp.nan)}
    weights = climwip_weights(shares @ scaled, separation, *widths, include=included)
    return Forecast(targets, weights, details)
