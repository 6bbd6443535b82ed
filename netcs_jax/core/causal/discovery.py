"""What every method of causal discovery is, and what it returns."""

from abc import abstractmethod
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Real

from netcs_jax.core.arrays import ArrayLike
from netcs_jax.core.checks import Method, checked
from netcs_jax.core.status import Result


class CausalGraph(Result):
    """Links indexed [source, target, lag]. A failed graph has none."""

    val_matrix: Float[Array, "*batch series series lag"]
    """MCI partial correlations; 0 where no test is made."""
    p_matrix: Float[Array, "*batch series series lag"]
    """Their two-sided p-values; 1 where no test is made."""
    links: Bool[Array, "*batch series series lag"]
    """p ≤ alpha. Links at lag 0 are symmetric, and carry no effect unless the graph is oriented."""
    parents: Bool[Array, "*batch series series lag"]
    """The conditions that the selection step chose."""

    @staticmethod
    @checked
    def of(
        links: Bool[ArrayLike, "series series lag"],
        values: Real[ArrayLike, "series series lag"],
        p: Real[ArrayLike, "series series lag"] | None = None,
        oriented: Bool[ArrayLike, "series series"] | None = None,
        conflicting: Bool[ArrayLike, "series series"] | None = None,
    ) -> "CausalGraph":
        """The graph of another method, whose `values` give the links their signs.

        With `oriented[source, target]` it is an `OrientedGraph`.
        """
        links, values = jnp.asarray(links), jnp.asarray(values, float)
        p = jnp.full_like(values, jnp.nan) if p is None else jnp.asarray(p, float)
        parts = jnp.zeros((), jnp.int32), values, p, links, links.at[:, :, 0].set(False)
        if oriented is None:
            return CausalGraph(*parts)
        both_ways = jnp.full(oriented.shape, False if conflicting is None else conflicting)
        return OrientedGraph(*parts, jnp.asarray(oriented), both_ways)


class OrientedGraph(CausalGraph):
    """A graph whose lag-0 links, symmetric in `links`, may have a direction."""

    oriented: Bool[Array, "*batch series series"]
    """[source, target] of the lag-0 links whose direction is identified."""
    conflicting: Bool[Array, "*batch series series"]
    """Lag-0 links that the rules orient both ways; symmetric."""


class Discovery(Method):
    """A method that finds links at the lags 0…`tau_max`. Subclass it for one of your own."""

    tau_max: int = eqx.field(static=True)
    f1_rule: ClassVar[str] = "published"
    """The rule of `f1_score` that suits its graphs."""

    @abstractmethod
    def __call__(
        self, series: ArrayLike, *, keep: ArrayLike | None = None, segment: ArrayLike | None = None
    ) -> CausalGraph:
        """The graph of `series[time, series]`; `keep` and `segment` are as in `pcmci`."""
