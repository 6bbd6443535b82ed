"""The non-stationary normal of Rigal et al. (2019)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Real

from netcs_jax.core.arrays import ArrayLike, check_count, divide
from netcs_jax.core.checks import compiled
from netcs_jax.core.series.missing import centred


@compiled("cycle", "freedom")
def nonstationary_normal(
    series: Real[ArrayLike, "time *space"],
    warming: Real[ArrayLike, " time"],
    *,
    cycle: int = 365,
    phase: Int[ArrayLike, " time"] | None = None,
    keep: Bool[ArrayLike, " time"] | None = None,
    freedom: tuple[int, int] = (15, 6),
) -> Float[Array, "time *space"]:
    """T(d, y) = f(d) + g(y)·h(d), where g is `warming`, the smoothed annual GMST.

    Each calendar day is regressed on g, and the intercepts f and slopes h are smoothed around the
    year by periodic splines. A day with fewer than three kept values takes its neighbours'.

    Args:
        cycle, phase: the days in a year, and each step's place in it; see `anomalies`.
        keep: the steps to fit on. The normal is given for all.
        freedom: the degrees of freedom of f and h over a whole year.

    Static: `cycle`, `freedom`.
    """
    check_count("cycle", cycle, 1)
    field = jnp.atleast_1d(series)
    steps = len(field)
    values = field.reshape(steps, -1)
    phases = jnp.arange(steps) % cycle if phase is None else phase
    kept = jnp.isfinite(warming) & (True if keep is None else keep)
    middle = divide(jnp.where(kept, warming, 0).sum(), kept.sum(dtype=float))
    x, used = centred(warming, kept)[:, None], jnp.isfinite(values) & kept[:, None]

    def total(terms: Array) -> Array:
        return jax.ops.segment_sum(jnp.where(used, terms, 0), phases, cycle)

    values, count = jnp.where(used, values, 0), total(jnp.ones_like(values))
    mean_x, mean_y = divide(total(x), count), divide(total(values), count)
    dx = x - mean_x[phases]
    slope = divide(total(dx * (values - mean_y[phases])), total(dx**2))
    fitted = (count >= 3).astype(float)

    def smooth(curve: Array, degrees: int) -> Array:
        smoother = jnp.asarray(_periodic_spline(cycle, degrees), float)
        # Dividing by the weight that falls on fitted days carries a season to its edges.
        weight = smoother @ fitted
        return jnp.where(weight > 0.01, divide(smoother @ (fitted * curve), weight), jnp.nan)

    f, h = smooth(mean_y - slope * mean_x, freedom[0]), smooth(slope, freedom[1])
    return (f[phases] + (warming - middle)[:, None] * h[phases]).reshape(field.shape)


def _periodic_spline(cycle: int, degrees: int) -> np.ndarray:
    """The circulant smoother that penalises second differences and has this trace."""
    roughness = (2 * np.sin(np.pi * np.arange(cycle) / cycle)) ** 4
    stiffness = np.logspace(-6, 12, 2000)
    traces = np.sum(1 / (1 + np.outer(stiffness, roughness)), axis=1)
    kernel = np.fft.ifft(1 / (1 + np.interp(-degrees, -traces, stiffness) * roughness)).real
    return kernel[np.subtract.outer(np.arange(cycle), np.arange(cycle))]
