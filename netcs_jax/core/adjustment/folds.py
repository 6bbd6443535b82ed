"""Folds of whole years, and nested cross-validation over them."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from netcs_jax.core.arrays import ArrayLike, check_count
from netcs_jax.core.checks import checked


class Folds(eqx.Module):
    """The steps of each fold. Shorter folds are padded with the number of steps."""

    rows: Int[ArrayLike, "fold row"]
    year: Int[ArrayLike, " time"]
    """Each step's year, counted from 0. Year y lies in fold y modulo the number of folds."""
    n_years: int = eqx.field(static=True)

    @property
    def n_steps(self) -> int:
        return np.shape(self.year)[0]

    @property
    def count(self) -> int:
        return np.shape(self.rows)[0]

    def split(self, values: Array) -> Array:
        """[time, ...] as [fold, row, ...], with zeros for padding."""
        if len(values) != self.n_steps:
            raise ValueError(f"The folds are for {self.n_steps} steps, not {len(values)}")
        return values.at[self.rows].get(mode="fill", fill_value=values.dtype.type(0))

    def join(self, values: Array) -> Array:
        """[fold, row, ...] as [time, ...]."""
        return values.reshape(-1, *values.shape[2:])[
            jnp.argsort(jnp.ravel(self.rows))[: self.n_steps]
        ]


@checked
def year_folds(year: Int[ArrayLike, " time"], n_folds: int = 5) -> Folds:
    """Deal whole years to the folds in turn. Runs on the host, so `year` cannot be traced.

    Shuffled days would leak through their autocorrelation.
    """
    check_count("n_folds", n_folds, 3)
    years, index = np.unique(np.asarray(year), return_inverse=True)
    if len(years) < n_folds:
        raise ValueError(f"{len(years)} years are too few for {n_folds} folds")
    members = [np.flatnonzero(index % n_folds == fold) for fold in range(n_folds)]
    rows = np.full((n_folds, max(map(len, members))), len(index))
    for row, steps in zip(rows, members, strict=True):
        row[: len(steps)] = steps
    return Folds(rows, index, len(years))


def left_out_sets(n_folds: int) -> tuple[np.ndarray, np.ndarray]:
    """[fit, fold] masks: each fold k with the next one, and each fold k alone."""
    alone = np.eye(n_folds, dtype=bool)
    return alone | np.roll(alone, 1, axis=1), alone


def inner_errors(on_first: Array, on_second: Array) -> Array:
    """For each fold, the error on its two neighbours of the fits that left it out with them.

    Choices made by these errors never saw the fold, and each fit serves two folds.
    """
    return on_second + jnp.roll(on_first, 1, axis=0)


def left_out_terms(
    folds: Folds, x: Array, betas: Array, n_free: int, present: Array
) -> tuple[Array, Array]:
    """The prediction of `x[fold]` by `betas[fold]`, and its term past the free columns."""
    term = x[..., n_free:] @ betas[:, n_free:]
    whole = term + x[..., :n_free] @ betas[:, :n_free]
    return jnp.where(present, folds.join(whole), jnp.nan), jnp.where(
        present, folds.join(term), jnp.nan
    )


def least(errors: Array, axis: int) -> Array:
    """Where the error is least. A failed fit is chosen only if all failed."""
    return jnp.argmin(jnp.where(jnp.isnan(errors), jnp.inf, errors), axis=axis)
