"""One causal network a record and season, and the F1 scores between them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from netcs_jax import core
from netcs_jax.core.distances.graphs import RULES
from netcs_jax.core.series.lagged import counted_steps
from netcs_jax.errors import InputError
from netcs_jax.synthetic.processes import independent_surrogate, random_surrogate
from netcs_jax.workflows.causal.discovery import is_ours, recorded
from netcs_jax.workflows.edge import require_ok

MIN_SAMPLES = 60
_SAMPLE_TOLERANCE = 0.05


@dataclass(frozen=True)
class Recipe:
    """How networks are found and compared."""

    seasons: dict[str, list[int]]
    discovery: core.Discovery
    tolerance: int
    rule: str

    def __post_init__(self) -> None:
        if self.rule not in RULES or self.tolerance < 0:
            raise InputError(f"rule must be one of {', '.join(RULES)}, and tolerance not negative")

    @property
    def tau_max(self) -> int:
        return self.discovery.tau_max

    @property
    def key(self) -> tuple | None:
        """All that the graphs depend on, for the cache; None if that cannot be known."""
        return (self.seasons, recorded(self.discovery)) if is_ours(self.discovery) else None

    def samples(self, present: np.ndarray, months: np.ndarray) -> np.ndarray:
        """Each season's number of samples, given which blocks are present and their months."""
        series, window = np.where(present, 0.0, np.nan)[:, None], 2 * self.tau_max
        usable = np.asarray(_counted(series, window, None, None)) if len(series) > window else False
        counts = np.array(
            [np.sum(usable & np.isin(months, chosen)) for chosen in self.seasons.values()]
        )
        if counts.min() < MIN_SAMPLES:
            raise InputError(
                f"too few samples in season {list(self.seasons)[counts.argmin()]}: "
                f"{counts.min()} have "
                f"the {window} steps before them that tau_max={self.tau_max} asks for, and "
                f"{MIN_SAMPLES} are needed"
            )
        return counts

    def require_like(self, counts: np.ndarray, others: np.ndarray) -> None:
        """Refuse sample counts that are too far from any of `others` [record, season]."""
        apart = np.abs(counts - others) / np.maximum(counts, others)
        if apart.max(initial=0) > _SAMPLE_TOLERANCE:
            other, season = np.unravel_index(apart.argmax(), apart.shape)
            raise InputError(
                f"it is of unequal length: {counts[season]} samples in season "
                f"{list(self.seasons)[season]} "
                f"against {others[other, season]} in another run, more than "
                f"{_SAMPLE_TOLERANCE:.0%} apart. "
                f"A longer record finds more links, and each gap costs {2 * self.tau_max + 1} "
                "samples; give all runs, references too, the same dates"
            )

    def graphs(self, series: Any, months: np.ndarray) -> core.CausalGraph:
        """The networks [season] of series [season, block, component]."""
        found = []
        for (name, chosen), values in zip(self.seasons.items(), series, strict=True):
            found.append(graph := self.discovery(values, keep=np.isin(months, chosen)))
            if not isinstance(graph, core.CausalGraph) or graph.links.shape[2] != self.tau_max + 1:
                raise InputError(f"discovery must give a CausalGraph up to tau_max={self.tau_max}")
            require_ok(graph.status, f"Finding the graph of season {name}")
        return stacked(found)

    def baselines(
        self, present: np.ndarray, months: np.ndarray, n_series: int, seed: int
    ) -> core.CausalGraph:
        """The networks [surrogate, season] of Random and Independent series with these samples."""
        found = []
        for index, process in enumerate(
            (random_surrogate(n_series, seed), independent_surrogate(n_series))
        ):
            series = np.where(
                present[:, None], process.simulate(len(months), [seed, index]), np.nan
            )
            found.append(self.graphs([series] * len(self.seasons), months))
        return stacked(found)

    def f1(self, candidates: core.CausalGraph, references: core.CausalGraph) -> np.ndarray:
        """[candidate, reference, season] of graphs that are each [record, season]."""
        pairs = partial(core.pairwise_f1, tolerance=self.tolerance, rule=self.rule)
        seasons = range(len(self.seasons))
        return np.stack(
            [pairs(*select((candidates, references), np.s_[:, at])) for at in seasons], axis=2
        )

    def faults(self, members: core.CausalGraph, reference: core.CausalGraph) -> np.ndarray:
        """[missed or invented, member, season, cause, effect]: pairs with such a link."""
        return np.array(_faults(members, reference, self.tolerance, self.rule))


_counted = jax.jit(counted_steps, static_argnums=1)


@partial(jax.jit, static_argnums=(2, 3))
def _faults(members: Any, reference: Any, tolerance: int, rule: str) -> jax.Array:
    by_season = jax.vmap(partial(core.f1_score, tolerance=tolerance, rule=rule))
    scores = jax.lax.map(lambda member: by_season(member, reference), members)
    return jnp.stack([scores.missed, scores.invented]).any(axis=-1)


def stacked(graphs: list[core.CausalGraph]) -> core.CausalGraph:
    return jax.tree.map(lambda *fields: np.stack(fields), *graphs)


def select(graphs: Any, index: Any) -> Any:
    return jax.tree.map(lambda field: field[index], graphs)
