"""One target's weights, their test, and its best estimate."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.constraints.line import variant_skills
from netcs_jax.errors import InputError
from netcs_jax.workflows.constraints import robustness, skill
from netcs_jax.workflows.constraints.estimates import Points, statistics, student_statistics
from netcs_jax.workflows.constraints.headline import Regressors, headline
from netcs_jax.workflows.constraints.options import Options
from netcs_jax.workflows.constraints.problem import Problem


@dataclass(frozen=True, eq=False)
class OneTarget:
    name: str
    method: core.Constraint
    problem: Problem
    regressors: Regressors
    family: np.ndarray
    points: Points
    options: Options

    def variables(self, best: bool) -> tuple[xr.Dataset, dict[str, np.ndarray]]:
        """Those of its mean, and the statistics at each point."""
        evidence, points = self._evidence(self.method, self.problem), self.points
        found = self._weighted(evidence)
        weightings = [np.isfinite(points.level) * 1.0, found["weight"][1]]
        if self.method.gives_weights:
            each = [statistics(points.values.T, weights) for weights in weightings]
        else:
            fitted = self.method.fit(evidence, points.values)
            forecast: Any = fitted(core.Observation(None, self.regressors.observed))
            each = [statistics(points.values.T, weightings[0]), student_statistics(forecast)]
        at_points = {"estimate": np.array([points.placed(x) for x in each])}
        if best:
            estimate, outside = self._best(evidence)
            at_points["best_estimate"] = points.placed(
                student_statistics(estimate.best)[-len(points.area) :]
            )
            own = headline(
                estimate,
                outside,
                adds=self.regressors.has_trend,
                signed=bool(self.regressors.kinds),
            )
            table = found["perfect_model"][1]
            table[2:, 1] = own.pop("perfect_model")[1][2:, 1]
            if evidence.predictors is not None and len(points.area) == 1:
                table[2:4, 0] = self._by_model(evidence)
            found |= own
        return xr.Dataset(found), at_points

    def _evidence(self, method: core.Constraint, problem: Problem) -> core.Evidence:
        signed = {"predictors": self.regressors.predictors, "family": self.family}
        try:
            return method.prepare(replace(problem.evidence, **signed), self.points.level)
        except ValueError as error:
            lacking = f", which {problem.source.origin} lacks for {', '.join(problem.unpaired)}"
            raise InputError(f"{error}{lacking * bool(problem.unpaired)}") from error

    def _weighted(self, evidence: core.Evidence) -> dict[str, Any]:
        method, problem, target = self.method, self.problem, self.points.level
        observed = self.regressors.observed
        seen = problem.distances[None], None if observed is None else observed[None]
        forecast = jax.tree.map(
            lambda rows: np.asarray(rows)[0], core.forecasts(method, evidence, target, *seen)
        )
        if not np.isfinite(weights := forecast.weights).all():
            raise InputError(
                f"Weighing {self.name} by {', '.join(problem.shares)} failed: a median distance is "
                "zero, or the rule's weights are negative or all zero"
            )
        resamples = int(self.options.resamples) * method.gives_weights
        ranges = robustness.median_ranges(
            method, evidence, forecast, problem, resamples, int(self.options.seed)
        )
        estimates = [statistics(target[None], np.isfinite(target) * 1.0)[0]]
        if method.gives_weights:
            estimates.append(statistics(target[None], weights)[0])
        else:
            estimates.append(student_statistics(forecast)[0])
        values, area = self.points.values, self.points.area
        variables = {
            "weight": ("model", weights),
            "sigma_given": ((), getattr(method, "sigma", None) is not None),
            "estimate": (("weighting", "statistic"), estimates),
            "effective_models": ((), 1 / np.sum(weights**2)),
            "target_value": ("model", target),
            "median_range": (("varied", "bound"), ranges),
            "median_without": ("model", robustness.medians_without(target, weights)),
            **self._by_reference(evidence),
            **_details(forecast, evidence, problem, target),
            **skill.perfect_model_test(method, evidence, problem, values, area, target),
        }
        return {key: (dims, np.array(values)) for key, (dims, values) in variables.items()}

    def _by_reference(self, evidence: core.Evidence) -> dict[str, tuple]:
        """The weights and the estimate that each of several references gives alone."""
        source, target = self.problem.source, self.points.level
        if len(source.references) < 2 or not self.method.gives_weights:
            return {}
        each = np.array([source.diagnostics[name].by_reference for name in self.problem.shares])
        weights = core.forecasts(self.method, evidence, target, each.transpose(2, 0, 1)).weights
        estimates = [statistics(target[None], row)[0] for row in weights]
        return {
            "weight_by_reference": (("reference", "model"), weights),
            "estimate_by_reference": (("reference", "statistic"), estimates),
        }

    @property
    def _regression(self) -> core.Regression:
        return self.method if isinstance(self.method, core.Regression) else core.Regression()

    def _by_model(self, evidence: core.Evidence) -> Any:
        """The scores of the line and the regression with one model left out."""
        if skill.why_untested(self.problem, level := self.points.level, by_distances=False):
            return np.nan
        design = self._regression.design(evidence, len(level))
        return list(
            map(skill.scores_of, variant_skills(design, level, self.problem.original).values())
        )

    def _best(self, evidence: core.Evidence) -> tuple[core.BestEstimate, list[str]]:
        """Also the predictors and distances in which the observation is beyond the models."""
        method: Any = self.method
        problem, level = self.problem, self.points.level
        sound = {
            x: s for x, s in problem.shares.items() if not problem.source.diagnostics[x].by_chance
        }
        weighs = method.gives_weights and not isinstance(method, core.Equal) and bool(sound)
        if weighs and len(sound) < len(problem.shares):
            method, problem = self.options.narrowed(method, problem, sound)
            evidence = self._evidence(method, problem)
        weighs = weighs and not skill.why_untested(problem, level)
        values, area = self.points.with_mean
        found = core.best_estimate(
            evidence,
            values,
            core.Observation(problem.distances, self.regressors.observed),
            method if weighs else None,
            regression=self._regression,
            area=area,
        )
        # A distance between two numbers is told of by its predictor.
        far = [
            name
            for name, beyond in zip(problem.shares, np.asarray(found.far), strict=False)
            if beyond and name not in self.regressors.named
        ]
        return found, [
            *self.regressors.outside(problem.model, np.isfinite(level)[problem.model]),
            *far,
        ]


def _details(
    forecast: Any, evidence: core.Evidence, problem: Problem, target: np.ndarray
) -> dict[str, tuple]:
    """What the rule says of its weights, and what every result has."""
    count = len(problem.shares)
    found = {
        "sigma_d": np.full(count, np.nan),
        "share": np.full(count, 1 / count),
    } | forecast.details
    if "scaled_distance" not in found:
        found["scaled_distance"] = core.scaled_distances(problem.distances, problem.model, target)
    dims = {name: ((), "model", ("diagnostic", "model"))[x.ndim] for name, x in found.items()}
    dims |= {"sigma_d": "diagnostic", "share": "diagnostic", "separation": ("model", "other_model")}
    found |= {} if evidence.separation is None else {"separation": evidence.separation}
    return {name: (dims[name], values) for name, values in found.items()}
