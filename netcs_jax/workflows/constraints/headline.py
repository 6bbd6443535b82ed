"""The best estimate of one target, and what it rests on, as a result's variables."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from scipy import linalg

from netcs_jax import core
from netcs_jax.data.tables.predictors import Signed
from netcs_jax.errors import InputError
from netcs_jax.workflows.constraints.estimates import STATISTICS, student_statistics
from netcs_jax.workflows.constraints.skill import TEST_AXES, scores_of

HEADLINE_AXES = {
    "statistic": STATISTICS,
    **TEST_AXES,
    "part": ["unconstrained", "weighted", "regression"],
    "bound": ["low", "high"],
}
TREND = "mean_trend"


@dataclass(frozen=True, eq=False)
class Regressors:
    """Signed predictors by kind. The first is the line's."""

    kinds: Mapping[str, Signed]
    used: Collection[str]
    """The kinds that the regression takes."""

    @cached_property
    def joined(self) -> Signed:
        names, values, observed, errors = zip(*self.kinds.values(), strict=True)
        flat = [name for each in names for name in each]
        return Signed(
            flat, np.hstack(values), np.hstack(observed), np.asarray(linalg.block_diag(*errors))
        )

    @cached_property
    def labels(self) -> list[str]:
        return [kind for kind, each in self.kinds.items() for _ in each.names]

    @property
    def observed(self) -> np.ndarray | None:
        return self.joined.observed if self.kinds else None

    @cached_property
    def predictors(self) -> core.Predictors | None:
        if not self.kinds:
            return None
        kinds = [kind if kind in self.used else None for kind in self.labels]
        try:
            return core.Predictors.of(
                self.joined.values, kinds, usual=TREND, error=self.joined.error
            )
        except ValueError as error:
            raise InputError(str(error)) from error

    @property
    def has_trend(self) -> bool:
        return TREND in self.kinds and TREND in self.used

    def outside(self, model: np.ndarray, taking_part: np.ndarray) -> list[str]:
        """The kinds in use of which half the predictors are observed beyond every model's mean."""

        def beyond(each: Signed) -> bool:
            means = _by_model(each.values[taking_part], model[taking_part]).mean()
            low, high = means.min().to_numpy(), means.max().to_numpy()
            return bool(np.mean((each.observed < low) | (each.observed > high)) >= 0.5)

        return [name for name, each in self.named.items() if beyond(each)]

    @property
    def named(self) -> dict[str, Signed]:
        """The kinds in use, under the words that their predictors' names share."""

        def label(names: list[str]) -> str:
            return names[0] if len(names) == 1 else names[0].split(" of ")[0].split(" from ")[0]

        return {label(each.names): each for kind, each in self.kinds.items() if kind in self.used}

    def variables(self, model: np.ndarray) -> xr.Dataset:
        if not self.kinds:
            return xr.Dataset()
        names, values, observed, error = self.joined
        members = _by_model(values, model)
        return xr.Dataset(
            {
                "predictor_value": (("predictor", "model"), members.mean().to_numpy().T),
                "predictor_observed": ("predictor", observed),
                "predictor_error": ("predictor", np.sqrt(np.diagonal(error))),
                "predictor_variability": ("predictor", np.sqrt(members.var().mean().to_numpy())),
            },
            {"predictor": names},
            {"regression_on": ", ".join(self.named)},
        )


def _by_model(values: np.ndarray, model: np.ndarray) -> Any:
    """For statistics that pass over what is missing."""
    return pd.DataFrame(values).groupby(model)


def headline(
    found: core.BestEstimate, outside: list[str], *, adds: bool, signed: bool = True
) -> dict[str, Any]:
    """Those of its first point, with a `perfect_model` that has the rows of this test.

    `adds` says that the first set of predictors is the trend, and that there is other evidence.
    """
    found = jax.device_get(found)
    table = xr.DataArray(np.nan, TEST_AXES, list(TEST_AXES))
    rows = {"linear": found.line_skill, "regression": found.regression_skill, "best": found.skill}
    lacking = () if signed else ("linear", "regression")
    for name in rows.keys() - lacking:
        table.loc[name, "family"] = scores_of(rows[name])
    best, gain, added = map(scores_of, (found.skill, found.gain, found.added))
    added = added if adds else [np.nan] * 3
    constrained = found.shares[0] < 1
    estimates = {"best": found.best, "unconstrained": found.unconstrained}
    estimates |= {"regression": found.regression, "linear": found.line}
    each = {name: student_statistics(forecast)[0] for name, forecast in estimates.items()}
    each |= {name: np.full(len(STATISTICS), np.nan) for name in lacking}
    return {
        **{f"{name}_estimate": ("statistic", values) for name, values in each.items()},
        "best_skill": best[0],
        "best_coverage": best[3],
        "best_has_skill": bool(constrained and best[1] > 0 and gain[1] > 0),
        "best_share": ("part", found.shares),
        "best_outside": ", ".join(dict.fromkeys(outside)),
        "added_skill": added[0],
        "added_skill_range": ("bound", added[1:3]),
        "perfect_model": (table.dims, table.values),
    }
