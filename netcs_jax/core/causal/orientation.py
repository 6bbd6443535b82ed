"""Orientation of lag-0 links by colliders and Meek's rules, as in PCMCI+ (Runge 2020).

`links[column, target]` has a row for each series at each lag, with the lag-0 rows first. A triple
[column, k, j] is a link from that column into k, and a lag-0 link of k and j, whose ends have none.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array


def unshielded_triples(links: Array) -> Array:
    n_series = links.shape[1]
    apart = ~links & ~jnp.eye(*links.shape, dtype=bool)
    return links[:, :, None] & links[None, :n_series] & apart[:, None, :]


def orient(links: Array, collider: Array, ambiguous: Array) -> tuple[Array, Array]:
    """[source, target] of the oriented lag-0 links, and of those that rules claim both ways."""
    n_series = links.shape[1]
    adjacent, clear = links[:n_series], unshielded_triples(links) & ~ambiguous

    def undecided(claims: Array) -> Array:
        return adjacent & ~claims & ~claims.T

    def away_from_an_arrow(claims: Array) -> Array:
        arrows = links.at[:n_series].set(claims & ~claims.T)
        return jnp.any(arrows[:, :, None] & clear, axis=0)

    def along_a_path(claims: Array) -> Array:
        arrows = claims & ~claims.T
        return jnp.any(arrows[:, :, None] & arrows[None], axis=1)

    def into_a_collider(claims: Array) -> Array:
        # [i, k, j]: i – k → j. Two such k, whose triple through i is clear, give i → j.
        via = (undecided(claims)[:, :, None] & (claims & ~claims.T)[None]).astype(float)
        return jnp.einsum("ikj,kil,ilj->ij", via, clear[:n_series].astype(float), via) > 0

    def apply_rules(state: tuple[Array, Array]) -> tuple[Array, Array]:
        claims = before = state[0]
        for rule in (away_from_an_arrow, along_a_path, into_a_collider):
            claims |= rule(claims) & undecided(claims)
        return claims, jnp.any(claims != before)

    start = collider.any(axis=0).T, jnp.array(True)
    claims, _ = jax.lax.while_loop(lambda state: state[1], apply_rules, start)
    return claims & ~claims.T, claims & claims.T
