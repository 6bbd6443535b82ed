"""The network of lagged correlations between region signals (Fountalis et al. 2018)."""

import jax
import jax.numpy as jnp
from jax.scipy.special import erfc
from jaxtyping import Array, Bool, Float, Int, Real

from netcs_jax.core.arrays import ArrayLike, Scalar, check_count
from netcs_jax.core.causal.multiple_tests import benjamini_hochberg
from netcs_jax.core.checks import compiled
from netcs_jax.core.series.bartlett import bartlett_spectrum
from netcs_jax.core.series.missing import complete, unit_series
from netcs_jax.core.status import Result, Status, nan_unless_ok, status_if

NETWORK_LAGS, NETWORK_FDR = 12, 0.05


class RegionNetwork(Result):
    """Links between regions. Pairs without a link hold zeros."""

    links: Bool[Array, "*batch region region"]
    """[source, target]; an undirected link is set both ways."""
    lag: Int[Array, "*batch region region"]
    """Steps by which the first region leads the second at the peak correlation."""
    weight: Float[Array, "*batch region region"]
    """Covariance at that lag; symmetric, in the signals' units squared."""
    strength: Float[Array, "*batch region"]
    """Σ |weight| over a region's links."""


@compiled("tau_max")
def region_network(
    signals: Real[ArrayLike, "time region"],
    *,
    tau_max: int = NETWORK_LAGS,
    fdr: Scalar = NETWORK_FDR,
) -> RegionNetwork:
    """Link regions whose correlation at some lag within ±`tau_max` is significant.

    Tests are two-sided, with Bartlett's variance Σρ_xρ_y / (T − |τ|) and Benjamini–Hochberg control
    at rate `fdr` over all pairs and lags. A link takes the significant lag of largest |r|, and is
    undirected if the significant lags within one standard error of that peak span 0. Constant
    signals, such as padding, are not tested. A step that all signals lack takes their means, and
    any other NaN fails. Static: `tau_max`.
    """
    check_count("tau_max", tau_max, 0)
    steps, n_regions = signals.shape
    if steps < tau_max + 3:
        raise ValueError(f"Too few samples: {steps} time steps for lags up to {tau_max}")
    present, whole = complete(signals)
    z, length = jax.vmap(unit_series, in_axes=(1, None), out_axes=(1, 0))(signals, present)
    padded = jnp.pad(z, ((0, tau_max), (0, 0)))
    later = jax.vmap(lambda lag: jax.lax.dynamic_slice_in_dim(padded, lag, steps))
    leading = jnp.einsum("ti,ltj->lij", z, later(jnp.arange(tau_max + 1)))
    r = jnp.concatenate([leading[:0:-1].swapaxes(1, 2), leading])
    lags = jnp.arange(-tau_max, tau_max + 1)[:, None, None]

    size, spectra = jax.lax.stop_gradient((jnp.abs(r), bartlett_spectrum(z.T)))
    error = jnp.sqrt((spectra @ spectra.T)[None] / (steps - jnp.abs(lags)).astype(float))
    tested = ~jnp.tri(n_regions, dtype=bool) & (length > 0)[:, None] & (length > 0)[None, :]
    tested = jnp.broadcast_to(tested, r.shape)
    p = erfc(size / error / 2**0.5)
    significant = tested & (benjamini_hochberg(p, tested) <= fdr)

    peak = jnp.argmax(jnp.where(significant, size, -1), axis=0, keepdims=True)
    near_peak = significant & (size >= jnp.take_along_axis(size - error, peak, axis=0))
    forward, backward = (jnp.any(near_peak & side, axis=0) for side in (lags >= 0, lags <= 0))
    linked = significant.any(axis=0)
    covariance = jnp.take_along_axis(r, peak, axis=0)[0] * jnp.outer(length, length)
    covariance /= present.sum(dtype=float)
    weight, lag = jnp.where(linked, covariance, 0), jnp.where(linked, peak[0] - tau_max, 0)

    status = status_if(~(present.any() & whole.all()), Status.FAILED_INPUT)
    weight = nan_unless_ok(status, weight + weight.T)
    return RegionNetwork(
        status=status,
        links=(forward | backward.T) & (status == Status.OK.value),
        lag=lag - lag.T,
        weight=weight,
        strength=jnp.abs(weight).sum(axis=1),
    )
