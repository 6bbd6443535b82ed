"""The weighting rules behind one interface: tune on some models, then weigh them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax import core
from netcs_jax.data.tables.distances import Distances
from netcs_jax.errors import InputError

# Of the median distance, which allows for a run that was rounded or regridded.
_SAME_RUN = 0.01

UserRule = Callable[[xr.Dataset], Any]
"""From `distance(diagnostic, model)`, `target(model)` and, where known, `pairwise(diagnostic,
model, other)` to one weight a model, on any scale."""


@dataclass(frozen=True, eq=False)
class Problem:
    """The distances as arrays, and the user's choices."""

    source: Distances
    shares: dict[str, float]
    """Of the diagnostics of performance."""
    independence: dict[str, float]
    sigma_s: float | None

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

    @cached_property
    def pairwise(self) -> np.ndarray:
        """[diagnostic, member, other]"""
        return np.array([self.source.diagnostics[name].pairwise for name in self.shares])

    def means(self, by_member: np.ndarray) -> np.ndarray:
        """[member, ...] as [model, ...]."""
        return np.array(core.model_means(by_member, self.model, n_models=len(self.models)))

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

    def trials(self, target: np.ndarray, purpose: str, over_members: bool = False) -> core.Trials:
        if self.unpaired:
            raise InputError(f"{purpose}, which {self.source.origin} lacks for {self.unpaired[0]}")
        return core.perfect_model_trials(
            self.pairwise, self.model, target, over_members=over_members
        )


class Rule:
    """Made for one target. A model whose target is NaN takes no part in a call."""

    def __init__(self, problem: Problem, target: np.ndarray, sigma: np.ndarray | None) -> None:
        self.problem, self.sigma = problem, sigma
        self.model = jax.device_put(problem.model)
        self.shares = np.array(list(problem.shares.values())) / sum(problem.shares.values())

    def tune(self, target: np.ndarray) -> Any:
        """The settings, which cannot depend on the observations."""

    def weights(self, settings: Any, distances: np.ndarray, target: np.ndarray) -> Any:
        raise NotImplementedError

    def details(self, settings: Any, target: np.ndarray) -> dict[str, tuple]:
        """Variables of the result, for the observations."""
        scaled = core.scaled_distances(self.problem.distances, self.model, target)
        return {
            "sigma_d": ("diagnostic", np.full(len(self.shares), np.nan)),
            "share": ("diagnostic", self.shares),
            "scaled_distance": (("diagnostic", "model"), scaled),
        }


class Netcs(Rule):
    def _fit(self, distances: np.ndarray, target: np.ndarray) -> core.Weights:
        return _netcs(distances, self.model, target, self.sigma, self.shares)

    def weights(self, settings: Any, distances: np.ndarray, target: np.ndarray) -> Any:
        return self._fit(distances, target).weights

    def details(self, settings: Any, target: np.ndarray) -> dict[str, tuple]:
        fit = self._fit(self.problem.distances, target)
        return {
            "sigma_d": ("diagnostic", fit.sigma),
            "share": ("diagnostic", self.shares),
            "scaled_distance": (("diagnostic", "model"), fit.scaled_distance),
            "diagnostic_weight": (("diagnostic", "model"), fit.by_diagnostic),
        }


@jax.jit
def _netcs(distances: Any, model: Any, target: Any, sigma: Any, shares: Any) -> core.Weights:
    means = core.model_means(distances.T, model, n_models=len(target)).T
    return core.netcs_weights(means, target, sigma=sigma, shares=shares)


class Climwip(Rule):
    def __init__(self, problem: Problem, target: np.ndarray, sigma: np.ndarray | None) -> None:
        super().__init__(problem, target, sigma)
        if sigma is not None and np.ptp(sigma):
            raise InputError("ClimWIP has one sigma for all diagnostics; give them shares instead")
        pairwise = np.array([problem.source.diagnostics[x].pairwise for x in problem.independence])
        shares = np.array(list(problem.independence.values()))
        self.separation = core.model_separation(pairwise, self.model, target, shares)
        if sigma is None:
            purpose = "Without sigma, ClimWIP needs the distances between members"
            self.trials = problem.trials(target, purpose, over_members=True)

    def tune(self, target: np.ndarray) -> Any:
        sigma_s = self.problem.sigma_s or float(
            core.independence_width(self.separation, np.isfinite(target))
        )
        if self.sigma is not None:
            return float(self.sigma[0]), sigma_s
        sigma = core.calibrate_climwip(self.trials, self.shares, self.separation, sigma_s, target)
        return float(sigma), sigma_s

    def _scaled(self, distances: np.ndarray, target: np.ndarray) -> np.ndarray:
        return np.asarray(core.scaled_distances(distances, self.model, target, over_members=True))

    def weights(self, settings: Any, distances: np.ndarray, target: np.ndarray) -> Any:
        distance = self.shares @ self._scaled(distances, target)
        return core.climwip_weights(
            distance, self.separation, *settings, include=np.isfinite(target)
        )

    def details(self, settings: Any, target: np.ndarray) -> dict[str, tuple]:
        alone = core.independence_weights(self.separation, settings[1], np.isfinite(target))
        return {
            "sigma_d": ("diagnostic", np.full(len(self.shares), settings[0])),
            "share": ("diagnostic", self.shares),
            "scaled_distance": (
                ("diagnostic", "model"),
                self._scaled(self.problem.distances, target),
            ),
            "sigma_s": ((), settings[1]),
            "independence": ("model", np.where(np.isfinite(target), alone, np.nan)),
            "separation": (("model", "other_model"), self.separation),
        }


class Learned(Rule):
    def __init__(self, problem: Problem, target: np.ndarray, sigma: np.ndarray | None) -> None:
        super().__init__(problem, target, sigma)
        self.trials = problem.trials(target, "Learning needs the distances between members")

    def tune(self, target: np.ndarray) -> Any:
        return core.learn_weighting(self.trials, target)

    def weights(self, settings: Any, distances: np.ndarray, target: np.ndarray) -> Any:
        scaled = core.scaled_distances(distances, self.model, target)
        return core.learned_weights(scaled, settings, include=np.isfinite(target))

    def details(self, settings: Any, target: np.ndarray) -> dict[str, tuple]:
        rates = np.asarray(settings.rates)
        return super().details(settings, target) | {
            "sigma_d": ("diagnostic", rates**-0.5),
            "share": ("diagnostic", rates / rates.sum()),
            "equal_share": ((), settings.equal_share),
        }


class Custom(Rule):
    """The user's function, which sees only the models that take part."""

    def __init__(self, function: UserRule, problem: Problem, *rest: Any) -> None:
        super().__init__(problem, *rest)
        self.function, coords = (
            function,
            {"diagnostic": list(problem.shares), "model": problem.models},
        )
        self.known = xr.Dataset(coords=coords)
        if not problem.unpaired:
            rows = problem.means(problem.pairwise.transpose(1, 0, 2))
            between = problem.means(rows.transpose(2, 1, 0)).transpose(1, 2, 0)
            self.known["pairwise"] = ("diagnostic", "model", "other"), between
            self.known.coords["other"] = problem.models

    def weights(self, settings: Any, distances: np.ndarray, target: np.ndarray) -> Any:
        (at,) = np.nonzero(np.isfinite(target))
        shown = self.known.assign(
            distance=(("diagnostic", "model"), self.problem.means(distances.T).T),
            target=("model", target),
        ).isel(model=at, other=at, missing_dims="ignore")
        given = self._in_order(self.function(shown), shown["model"].values)
        if given.shape != at.shape or not (np.all(given >= 0) and 0 < given.sum() < np.inf):
            raise InputError(
                f"The rule must return {len(at)} finite weights, one a model, none negative and "
                f"not all zero; it gave {np.array2string(given, threshold=6)}"
            )
        weights = np.zeros(len(target))
        weights[at] = given / given.sum()
        return weights

    def _in_order(self, weights: Any, models: np.ndarray) -> np.ndarray:
        """By their labels where they have any, be those names or places."""
        if isinstance(weights, xr.DataArray):
            weights = weights.squeeze(drop=True)
            weights = weights.to_series() if weights.ndim == 1 else weights
        if isinstance(weights, pd.Series | dict):
            weights = pd.Series(weights)
            by_place = pd.api.types.is_integer_dtype(weights.index)
            wanted = np.arange(len(models)) if by_place else models
            known = wanted if by_place else self.problem.models
            for label in weights.index.difference(known.tolist())[:1]:
                raise InputError(f"The rule gave a weight to {label}, which is not a model")
            weights = weights.reindex(wanted, fill_value=np.nan if by_place else 0)
        if (weights := np.asarray(weights)).dtype.kind in "SU":
            raise InputError("The rule must return the models' weights, not their names")
        return weights.astype(float)


RULES = {"netcs": Netcs, "climwip": Climwip, "learned": Learned}
