"""The emergent relation between a score and a projected change, across models."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Real

from netcs_jax.core.arrays import ArrayLike, Scalar, divide, inverse_root, unitless
from netcs_jax.core.causal.student import correlation_p_value
from netcs_jax.core.checks import compiled
from netcs_jax.core.linalg.cholesky import whiten
from netcs_jax.core.loops import in_small_batches
from netcs_jax.core.status import Result, Status, first_failure, nan_unless_ok, status_if

FITS = ("gaussian_process", "linear", "quadratic")
MIN_RELATION_MODELS = 8
MAX_RELATION_MODELS = 300
# Amplitude, length scale and noise, in standard deviations of y, x and y.
_LOWEST, _HIGHEST = (0.01, 0.3, 0.03), (30.0, 30.0, 3.0)
_STARTS = ((1.0, 0.4, 0.15), (1.0, 0.7, 0.5), (1.0, 1.5, 0.5), (3.0, 4.0, 0.5), (0.1, 2.0, 1.0))


class Relation(Result):
    """Fits of y on x, in the order Gaussian process, line, parabola."""

    curves: Float[Array, "*batch fit point"]
    """Each fit's mean at the points asked for."""
    spread: Float[Array, "*batch point"]
    """The Gaussian process's predictive standard deviation there, noise included."""
    skill: Float[Array, "*batch fit"]
    """1 − squared error over that of the others' mean, with each model left out of its fit."""
    p_value: Float[Array, "*batch fit"]
    """Of a one-sided paired t-test that those errors are smaller than the mean's."""
    constrained: Bool[Array, "*batch"]
    """Whether the Gaussian process passes that test. If not, there is no constraint."""


@compiled()
def emergent_relation(
    x: Real[ArrayLike, " model"],
    y: Real[ArrayLike, " model"],
    at: Real[ArrayLike, " point"],
    *,
    alpha: Scalar = 0.05,
) -> Relation:
    """Fit y(x) by a Gaussian process with an RBF kernel and white noise, a line and a parabola.

    The kernel maximises the marginal likelihood, from five starts (Nowack et al. 2020). Models with
    a NaN y take no part; a NaN x fails. At least eight are needed. The kernel's parameters carry no
    gradient.
    """
    if len(y) > MAX_RELATION_MODELS:
        raise ValueError(f"{len(y)} models are past the limit of {MAX_RELATION_MODELS}")
    known, models = jnp.isfinite(y), jnp.arange(len(y))
    status = first_failure(
        status_if(known.sum() < MIN_RELATION_MODELS, Status.TOO_FEW_MODELS),
        status_if(jnp.any(known & ~jnp.isfinite(x)), Status.FAILED_INPUT),
    )
    x, y = (jnp.where(known & jnp.isfinite(x), values, 0) for values in (x, y))

    def without(model: Array) -> tuple[Array, Array, Array]:
        # The last turn leaves no model out.
        points = jnp.append(at, x[jnp.minimum(model, len(y) - 1)])
        return in_small_batches(_fit)(x, y, known & (models != model), points)

    curves, spread, mean = jax.lax.map(without, jnp.arange(len(y) + 1))
    plain = jnp.where(known, (mean[:-1] - y) ** 2, 0)
    gain = jnp.where(known[:, None], plain[:, None] - (curves[:-1, :, -1] - y[:, None]) ** 2, 0)
    count = known.sum(dtype=float)
    # A one-sample t-test is that of the uncentred correlation with a constant.
    squares = count * jnp.sum(unitless(gain) ** 2, axis=0)
    r = unitless(gain).sum(axis=0) * inverse_root(squares, squares > 0)
    tail = correlation_p_value(r, jnp.maximum(count - 1, 1)) / 2
    p_value = nan_unless_ok(status, jnp.where(r > 0, tail, 1 - tail))
    return Relation(
        status=status,
        curves=nan_unless_ok(status, curves[-1, :, :-1]),
        spread=nan_unless_ok(status, spread[-1, :-1]),
        skill=nan_unless_ok(status, divide(gain.sum(axis=0), plain.sum())),
        p_value=p_value,
        constrained=p_value[0] <= alpha,
    )


def _fit(x: Array, y: Array, used: Array, at: Array) -> tuple[Array, Array, Array]:
    """The three fits at `at`, the Gaussian process's spread, and the mean of y."""
    # Imported here because they double the core's start-up time.
    import optimistix
    from tinygp import GaussianProcess, kernels

    def standardise(values: Array) -> tuple[Array, Array]:
        mean = jnp.mean(values, where=used)
        variance = jnp.mean((values - mean) ** 2, where=used)
        return mean, inverse_root(variance, variance > (64 * jnp.finfo(x.dtype).eps * mean) ** 2)

    (x_mean, x_scale), (y_mean, y_scale) = standardise(x), standardise(y)
    x, at = (x - x_mean) * x_scale, (at - x_mean) * x_scale
    y = jnp.where(used, (y - y_mean) * y_scale, 0)
    lowest, highest = jnp.log(jnp.array([_LOWEST, _HIGHEST]))
    middle, reach = (highest + lowest) / 2, (highest - lowest) / 2

    def process(free: Array, x: Array) -> tuple[GaussianProcess, Array]:
        # A sine keeps them in bounds and, unlike a sigmoid, has no flat tail to get stuck on.
        amplitude, length, noise = jnp.exp(middle + reach * jnp.sin(free))
        # A point with all but infinite noise says nothing, which keeps the shapes fixed.
        diagonal = jnp.where(used, noise**2, 1e12)
        return GaussianProcess(amplitude**2 * kernels.ExpSquared(length), x, diag=diagonal), noise

    def misfit(free: Array, data: tuple[Array, Array]) -> Array:
        return -process(free, data[0])[0].log_probability(data[1])

    def climb(start: Array) -> tuple[Array, Array]:
        data = jax.lax.stop_gradient((x, y))
        solver = optimistix.BFGS(rtol=1e-5, atol=1e-5)
        free = optimistix.minimise(misfit, solver, start, data, max_steps=200, throw=False).value
        return free, misfit(free, data)

    starts = jnp.arcsin((jnp.log(jnp.array(_STARTS)) - middle[None]) / reach[None])
    # tinygp and optimistix rely on JAX's default promotion rules.
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        optima, misfits = jax.lax.map(climb, starts)
        fitted, noise = process(optima[jnp.nanargmin(misfits)], x)
        centre, variance = fitted.predict(y, at, return_var=True)

    powers = jnp.where(used[:, None], jnp.vander(x, 3, increasing=True), 0)
    whitener, _ = whiten(powers.T @ powers, jnp.array(3))
    terms = (jnp.vander(at, 3, increasing=True) @ whitener.T) * (whitener @ (y @ powers))[None, :]
    curves = jnp.stack([centre, terms[:, :2].sum(axis=1), terms.sum(axis=1)])
    return y_mean + divide(curves, y_scale), divide(jnp.sqrt(variance + noise**2), y_scale), y_mean
