"""The streamfunction of global winds, by spherical harmonics."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from netcs_jax.core.arrays import ArrayLike, shaped
from netcs_jax.core.checks import checked, compiled

EARTH_RADIUS = 6.3712e6
MAX_LATITUDES = 400


class Harmonics(eqx.Module):
    """For each zonal wavenumber, the maps from u + iv and u − iv to ψ along the meridian."""

    maps: Float[ArrayLike, "2 wavenumber lat lat"]
    n_lon: int = eqx.field(static=True)


@checked
def harmonics(lat: Real[ArrayLike, " lat"], n_lon: int, radius: float = EARTH_RADIUS) -> Harmonics:
    """Precompute the fit on the host, for latitudes in degrees in any order and spacing.

    ψ and the velocity potential are fitted together, up to degree nlat − 2, with rows weighted by
    √cos(latitude). The `n_lon` longitudes must rise evenly all the way round.
    """
    from scipy.special import sph_legendre_p_all

    phi = np.deg2rad(np.asarray(lat, float))
    if not 4 <= len(phi) <= MAX_LATITUDES:
        raise ValueError(f"A streamfunction needs 4 to {MAX_LATITUDES} latitudes, not {len(phi)}")
    gaps = np.diff([-np.pi / 2, *np.sort(phi), np.pi / 2])
    if gaps.min() < -1e-5 or gaps.max() > 1.5 * np.median(gaps):
        raise ValueError("A streamfunction needs winds from pole to pole")
    degree = len(phi) - 2
    orders = min(degree, (n_lon - 1) // 2) + 1
    value, by_colatitude = sph_legendre_p_all(degree, orders - 1, np.pi / 2 - phi, diff_n=1)
    cos = np.where(np.cos(phi) > 1e-6, np.cos(phi), 0)
    root, maps = np.sqrt(cos), np.zeros((2, orders, len(phi), len(phi)))
    for m in range(orders):
        legendre, northward = value[max(m, 1) :, m].T, -by_colatitude[max(m, 1) :, m].T
        eastward = m * legendre / np.where(cos > 0, cos, 1)[:, None]
        # u ± iv = −(∂/∂φ ± m/cos φ)(ψ ∓ iχ)/a, which parts the joint fit into two real ones.
        for side, sign in enumerate((1, -1)):
            fit = np.linalg.pinv(root[:, None] * (northward + sign * eastward), rtol=1e-10)
            maps[side, m] = -radius / 2 * legendre @ (fit * root)
    return Harmonics(maps, n_lon)


@compiled()
def streamfunction(
    u: Real[ArrayLike, "*time lat lon"], v: Real[ArrayLike, "*time lat lon"], harmonics: Harmonics
) -> Float[Array, "*time lat lon"]:
    """ψ in m²/s with zero area mean, where u = −∂ψ/(a ∂φ) and v = ∂ψ/(a cos φ ∂λ), in m/s.

    A step with any missing wind is NaN throughout.
    """
    maps = shaped("harmonics", harmonics.maps, side=2, wavenumber=None, lat=None, other=None)
    winds = jnp.stack([u, v])
    if winds.shape[-2:] != (maps.shape[2], harmonics.n_lon) or winds.ndim < 3:
        raise ValueError(
            f"The winds must end in the shape {maps.shape[2], harmonics.n_lon}, "
            f"not {winds.shape[1:]}"
        )
    whole = jnp.isfinite(winds).all(axis=(0, -2, -1), keepdims=True)
    waves = jnp.fft.rfft(jnp.where(whole, winds, 0))[..., : maps.shape[1]]
    terms = jnp.stack([waves[0] + 1j * waves[1], waves[0] - 1j * waves[1]])
    real, imaginary = (jnp.einsum("smij,s...jm->...im", maps, x) for x in (terms.real, terms.imag))
    psi = jnp.fft.irfft(
        real.astype(terms.dtype) + 1j * imaginary.astype(terms.dtype), harmonics.n_lon
    )
    return jnp.where(whole[0], psi, jnp.nan)
