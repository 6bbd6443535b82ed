"""A ridge fit with slow variability weighted in."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from netcs_jax.core.adjustment.folds import Folds
from netcs_jax.core.arrays import inverse_root
from netcs_jax.core.linalg.cholesky import least_pivot
from netcs_jax.core.linalg.solve import solve_positive, with_penalty

FREE = 2
"""The intercept and GMST, which lead the columns and have no penalty."""
# How many samples' worth of belief that a gain is 1.
_GAIN_PRIOR = 3.0


class MemorySettings(eqx.Module):
    """What is learned on left-out years. One set serves all targets."""

    time_scales: Float[Array, "*batch scale"]
    """Of the exponential means, in the unit of `time`."""
    penalties: Float[Array, "*batch block"]
    """For the present and then each time scale, as shares of the window's total variance."""
    slow_weight: Float[Array, "*batch"]
    """ω: an error in a year's mean counts 1 + ω times as much as one within the year."""


class FoldSums(NamedTuple):
    """xᵀx, xᵀy and Σy² of each fold, over steps and over the years' means."""

    daily: tuple[Array, Array, Array]
    yearly: tuple[Array, Array, Array]

    @classmethod
    def of(cls, x: Array, y: Array, rows: Array, folds: Folds) -> "FoldSums":
        size = -(-folds.n_years // folds.count) * folds.count
        count = jax.ops.segment_sum(rows.astype(float), folds.year, size)

        def by_year(values: Array) -> Array:
            sums = jax.ops.segment_sum(values, folds.year, size)
            scaled = sums * inverse_root(count, count > 0)[:, None]
            return scaled.reshape(-1, folds.count, values.shape[1]).swapaxes(0, 1)

        def products(a: Array, b: Array) -> tuple[Array, Array, Array]:
            return a.swapaxes(1, 2) @ a, a.swapaxes(1, 2) @ b, jnp.sum(b**2, axis=1)

        return cls(products(folds.split(x), folds.split(y)), products(by_year(x), by_year(y)))

    def fit(self, kept: Array, settings: MemorySettings, steps: int) -> Array:
        gram, moment = (
            jnp.tensordot(kept, self.daily[k] + settings.slow_weight * self.yearly[k], 1)
            for k in range(2)
        )
        each = settings.penalties.repeat((len(gram) - FREE) // len(settings.penalties))
        # In float32 learning starts below this floor, and needs its gradient to get above it.
        each += jax.lax.stop_gradient(jnp.maximum(least_pivot(each.dtype) - each, 0))
        return solve_positive(with_penalty(gram, jnp.pad(steps * each, (FREE, 0))), moment)

    def fits_without_each(self, kept: Array, settings: MemorySettings, steps: int) -> Array:
        return jax.vmap(lambda out: self.fit(kept * (1 - out), settings, steps))(jnp.eye(len(kept)))

    def calibrated_fit(self, kept: Array, settings: MemorySettings, steps: int) -> Array:
        """`fit`, with each target's blocks scaled by the gains that best predict left-out folds."""
        betas, n_blocks = self.fits_without_each(kept, settings, steps), len(settings.penalties)
        size = (betas.shape[1] - FREE) // n_blocks
        block = np.concatenate([np.arange(FREE), FREE + np.arange(n_blocks).repeat(size)])
        parts = betas[:, :, None] * jnp.eye(FREE + n_blocks)[block][None, :, :, None]
        xx, xy = (self.daily[k] + settings.slow_weight * self.yearly[k] for k in range(2))
        gram = jnp.einsum("f,fias,fibs->sab", kept, parts, jnp.einsum("fij,fjbs->fibs", xx, parts))
        lacking = jnp.einsum("f,fias,fis->sa", kept, parts, xy - xx @ betas)
        prior = _GAIN_PRIOR * jnp.tensordot(kept, self.daily[2], 1) / steps
        system = jax.vmap(with_penalty)(gram, prior)
        gains = 1 + jax.vmap(solve_positive)(system, lacking)
        return self.fit(kept, settings, steps) * gains.T[block]

    def errors(self, fold: Array, beta: Array) -> Array:
        """[daily or yearly, slot]: the squared errors in one fold."""
        return jnp.stack(
            [
                yy[fold] + jnp.sum(beta * (xx[fold] @ beta - 2 * xy[fold]), axis=0)
                for xx, xy, yy in self
            ]
        )
