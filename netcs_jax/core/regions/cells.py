"""Grid cells as unit vectors: a set of cells is then summed up by one vector."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array

from netcs_jax.core.arrays import ArrayLike
from netcs_jax.core.loops import map_rows
from netcs_jax.core.series.missing import complete, unit_series

# Anomalies of a cell that only repeats its seasonal cycle, as under sea ice, are rounding error.
_LEAST_RELATIVE_SPREAD = 1e-5


def unit_cells(anomalies: Array) -> tuple[Array, Array]:
    """z[cell, time] with zero mean and unit length, and which cells are complete and vary."""
    field = jax.lax.stop_gradient(anomalies)
    if len(field) < 3 or field.shape[1] < 2:
        raise ValueError(f"anomalies needs at least 3 time steps and 2 cells, not {field.shape}")
    z, length = map_rows(partial(unit_series, steps=complete(field)[0]), field.T, len(field))
    typical = length.sum() / jnp.maximum(jnp.sum(length > 0, dtype=length.dtype), 1)
    valid = length > _LEAST_RELATIVE_SPREAD * typical
    return jnp.where(valid[:, None], z, 0), valid


def neighbourhoods(neighbours: ArrayLike, valid: Array) -> Array:
    """Each cell, then its neighbours. Invalid, repeated and absent cells become len(valid)."""
    n_cells = len(valid)
    table = jnp.asarray(neighbours, jnp.int32)
    table = jnp.concatenate([jnp.arange(n_cells, dtype=jnp.int32)[:, None], table], axis=1)
    earlier = jnp.tri(table.shape[1], k=-1, dtype=bool)[None]
    repeated = jnp.any((table[:, :, None] == table[:, None, :]) & earlier, axis=2)
    usable = (table >= 0) & (table < n_cells) & valid[table] & ~repeated
    return jnp.where(usable, table, n_cells)


def homogeneity(squared_length: Array, size: Array) -> Array:
    """Mean pairwise correlation (|Σz|² − n) / (n(n − 1)) of n cells; −∞ for fewer than two."""
    n = size.astype(squared_length.dtype)
    return jnp.where(n > 1, (squared_length - n) / jnp.maximum(n * (n - 1), 1), -jnp.inf)
