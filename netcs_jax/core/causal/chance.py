"""Whether a graph holds more than its tests would find in series with no link."""

import jax.numpy as jnp
from jax.scipy.stats import binom
from jaxtyping import Array, Float

from netcs_jax.core.causal.discovery import CausalGraph, OrientedGraph
from netcs_jax.core.checks import compiled

_LEVEL = 0.05


@compiled()
def graph_chance(graph: CausalGraph) -> Float[Array, ""]:
    """The p-value that no link between different series carries an effect.

    It is twice the lesser of two: the binomial tail of the number of p-values up to 0.05, and
    Bonferroni's bound on the least. Lag 0 counts only in a graph that is oriented.
    """
    count, _, lags = graph.links.shape
    tested = jnp.broadcast_to(~jnp.eye(count, dtype=bool)[:, :, None], graph.links.shape)
    now = jnp.tri(count, k=-1, dtype=bool) & isinstance(graph, OrientedGraph)
    tested = tested.at[:, :, 0].set(now)
    # Another method's graph may have links and no p-values.
    p = jnp.where(jnp.isnan(graph.p_matrix), jnp.where(graph.links, _LEVEL, 1), graph.p_matrix)
    tests, found = tested.sum(dtype=float), jnp.sum(tested & (p <= _LEVEL), dtype=float)
    counts = jnp.arange(count * count * lags, dtype=float)
    many = jnp.sum(binom.pmf(counts, tests, _LEVEL), where=(counts >= found) & (counts <= tests))
    return jnp.minimum(2 * jnp.minimum(many, tests * jnp.min(p, where=tested, initial=1)), 1)
