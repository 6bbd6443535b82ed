"""Seeds: the cells that regions start from."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real

from netcs_jax.core.arrays import ArrayLike, Scalar
from netcs_jax.core.checks import compiled
from netcs_jax.core.loops import map_rows
from netcs_jax.core.regions.cells import homogeneity, neighbourhoods, unit_cells


class Seeds(eqx.Module):
    """Local peaks of homogeneity."""

    seed: Bool[Array, "*batch cell"]
    homogeneity: Float[Array, "*batch cell"]
    """Mean pairwise correlation of a cell and its valid neighbours; NaN if there is no pair."""
    valid: Bool[Array, "*batch cell"]
    """Cells that are never missing and not constant."""


@compiled()
def find_seeds(
    anomalies: Real[ArrayLike, "time cell"], neighbours: Int[ArrayLike, "cell k"], delta: Scalar
) -> Seeds:
    """Cells whose neighbourhood is more homogeneous than δ and than any valid neighbour's.

    `neighbours` holds cell indices, land included. A tie goes to the lower index.
    """
    z, valid = unit_cells(anomalies)
    table = neighbourhoods(neighbours, valid)
    cells = jnp.arange(len(valid), dtype=table.dtype)[:, None]

    def of_neighbourhood(members: Array) -> Array:
        total = z.at[members].get(mode="fill", fill_value=0).sum(axis=0)
        return homogeneity(total @ total, jnp.sum(members < len(valid)))

    # Summing in index order makes equal neighbourhoods tie exactly.
    local = map_rows(of_neighbourhood, jnp.sort(table, axis=1), table.shape[1] * z.shape[1])
    local = jnp.where(valid, local, -jnp.inf)
    rival = local.at[table].get(mode="fill", fill_value=-jnp.inf)
    beaten = (rival > local[:, None]) | ((rival == local[:, None]) & (table < cells))
    return Seeds(
        seed=(local > delta) & ~beaten.any(axis=1),
        homogeneity=jnp.where(jnp.isfinite(local), local, jnp.nan),
        valid=valid,
    )
