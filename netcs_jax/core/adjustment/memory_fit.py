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


class MemorySettings(eqx.Module):
    """One set serves all targets. All but the time scales are learned on left-out years."""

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

    def fit(self, kept: Array, settings: MemorySettings, sizes: list[int], steps: int) -> Array:
        """The coefficients from the `kept` folds. Columns before the blocks have no penalty."""
        gram, moment = (
            jnp.tensordot(kept, self.daily[k], 1)
            + settings.slow_weight * jnp.tensordot(kept, self.yearly[k], 1)
            for k in range(2)
        )
        each = settings.penalties[np.arange(len(sizes)).repeat(sizes)]
        # In float32 learning starts below this floor, and needs its gradient to get above it.
        each += jax.lax.stop_gradient(jnp.maximum(least_pivot(each.dtype) - each, 0))
        penalties = jnp.pad(steps * each, (len(gram) - len(each), 0))
        return solve_positive(with_penalty(gram, penalties), moment)

    def errors(self, fold: Array, beta: Array) -> Array:
        """[daily or yearly, slot]: the squared errors in one fold."""
        return jnp.stack(
            [
                yy[fold] + jnp.sum(beta * (xx[fold] @ beta - 2 * xy[fold]), axis=0)
                for xx, xy, yy in self
            ]
        )
