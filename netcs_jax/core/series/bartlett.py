"""Bartlett's variance of the correlation between two autocorrelated series."""

import jax.numpy as jnp
from jaxtyping import Array


def bartlett_spectrum(unit_series: Array) -> Array:
    """Vectors whose dot product is Σ_τ ρ_x(τ) ρ_y(τ) over all lags, by Parseval's theorem.

    The series run along the last axis and have zero mean and unit length.
    """
    steps = unit_series.shape[-1]
    transform = jnp.fft.rfft(unit_series, 2 * steps)
    # Every frequency but the first and last also stands for its negative twin.
    twins = jnp.full(steps + 1, 2.0, unit_series.dtype).at[::steps].set(1.0)
    power = transform.real**2 + transform.imag**2
    return power * jnp.broadcast_to(jnp.sqrt(twins / (2 * steps)), power.shape)
