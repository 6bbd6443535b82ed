"""The distances that a weighting uses, as the core takes them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netcs_jax import core
from netcs_jax.data.tables.distances import Distances
from netcs_jax.workflows.edge import by_model

# Of the median distance, which allows for a run that was rounded or regridded.
_SAME_RUN = 0.01


@dataclass(frozen=True, eq=False)
class Problem:
    """The distances as arrays, and the user's choices."""

    source: Distances
    shares: dict[str, float]
    """Of the diagnostics of performance."""
    independence: dict[str, float]

    @cached_property
    def models(self) -> np.ndarray:
        return np.unique(self.source.model)

    @cached_property
    def model(self) -> np.ndarray:
        """Each member's index among the models."""
        return np.searchsorted(self.models, self.source.model)

    @cached_property
    def distances(self) -> np.ndarray:
        """[diagnostic, member]"""
        return np.array([self.source.diagnostics[x].by_reference.mean(axis=1) for x in self.shares])

    @cached_property
    def unpaired(self) -> list[str]:
        return [name for name in self.shares if self.source.diagnostics[name].pairwise is None]

    def means(self, by_member: np.ndarray) -> np.ndarray:
        """[member, ...] as [model, ...]."""
        return by_model(by_member, self.model)[1]

    @cached_property
    def copies(self) -> dict[str, str]:
        """Each model whose runs are all runs of an earlier one, and that model."""
        if not self.independence:
            return {}
        matrices = (np.asarray(self.source.diagnostics[x].pairwise) for x in self.independence)
        same = np.all([matrix <= _SAME_RUN * np.median(matrix) for matrix in matrices], axis=0)
        held = self.means((self.means(same.T * 1.0) > 0).T * 1.0) == 1
        pairs = self.models[np.argwhere(np.tril(held, -1))[::-1]]
        return dict(pairs.tolist())

    @cached_property
    def original(self) -> np.ndarray:
        """Each model's index, or that of the one it copies: a copy would give the truth away."""
        return np.searchsorted(self.models, [self.copies.get(m, m) for m in map(str, self.models)])

    @cached_property
    def evidence(self) -> core.Evidence:
        similarity = None
        if self.independence and (self.unpaired or list(self.independence) != list(self.shares)):
            similarity = np.array([self.source.diagnostics[x].pairwise for x in self.independence])
        pairwise = [self.source.diagnostics[name].pairwise for name in self.shares]
        return core.Evidence(self.model, None if self.unpaired else np.array(pairwise), similarity)
