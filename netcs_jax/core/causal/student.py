"""The two-sided t-test of a partial correlation, accurate in float32 and float64.

The p-value is the incomplete beta function I_x(df/2, 1/2) at x = 1 − r². `betainc` iterates
hundreds of times and loses digits at large df, so this uses a closed form instead. Substituting
t = exp(−s) turns the integrand into exp(−(a − 1/4)s) s^(−1/2) (sinh(s/2)/(s/2))^(−1/2), whose
power series integrates to incomplete gamma functions. That converges fast for large a = df/2, and
the recurrence I_x(a) = I_x(a + 1) + x^a √(1 − x) / (a B(a, 1/2)) makes every a large.
"""

import math

import jax
import jax.numpy as jnp
from jax.scipy.special import erfc
from jaxtyping import Array

_SHIFT = 12
_TERMS = 9


def _series_coefficients() -> list[float]:
    """Coefficients of (sinh(s/2)/(s/2))^(−1/2) in s², by the rule for a power of a series."""
    base = [1 / (4**n * math.factorial(2 * n + 1)) for n in range(_TERMS)]
    power = [1.0]
    for n in range(1, _TERMS):
        power.append(sum((k / 2 - n) * base[k] * power[n - k] for k in range(1, n + 1)) / n)
    return power


_COEFFICIENTS = _series_coefficients()


def correlation_p_value(r: Array, df: Array) -> Array:
    """P(|R| ≥ |r|) for uncorrelated normal series with `df` degrees of freedom."""
    r, df = jnp.broadcast_arrays(r, df)
    limits = jnp.finfo(r.dtype)
    r = jnp.clip(jnp.abs(r), limits.eps, 1 - limits.eps)
    x, s = (1 - r) * (1 + r), -jnp.log1p(-r * r)
    a = df / 2
    rate = a + _SHIFT - 0.25
    inverse_rate = 1 / rate

    # `tail` is Γ(k + 1/2, rate·s) / (√π rate^k), and `whole` is the same at s = 0.
    tail, whole = erfc(jnp.sqrt(rate * s)), jnp.ones_like(r)
    edge = jnp.sqrt(rate * s / math.pi) * jnp.exp(-rate * s)
    upper, beta = tail, whole
    for k in range(2 * _TERMS - 2):
        tail = ((k + 0.5) * tail + edge) * inverse_rate
        whole = (k + 0.5) * whole * inverse_rate
        edge = edge * s
        if k % 2:
            upper += _COEFFICIENTS[k // 2 + 1] * tail
            beta += _COEFFICIENTS[k // 2 + 1] * whole

    ratio, skipped = jnp.sqrt(rate / math.pi) / (a + _SHIFT), jnp.zeros_like(r)
    for k in range(_SHIFT, 0, -1):
        ratio *= (a + k) / (a + k - 0.5)
        skipped = skipped * x + ratio
    return jnp.clip((upper + skipped * r * jnp.exp(-a * s)) / beta, 0, 1)


def critical_correlation(alpha: Array, df: Array) -> Array:
    """The |r| whose p-value is `alpha`, by bisection to the last bit."""
    alpha, df = jnp.broadcast_arrays(alpha, df)

    def refine(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        low, step = state
        return jnp.where(correlation_p_value(low + step, df) > alpha, low + step, low), step / 2

    start = jnp.zeros_like(df), jnp.full((), 0.5, df.dtype)
    return jax.lax.fori_loop(0, jnp.finfo(df.dtype).nmant, refine, start)[0]
