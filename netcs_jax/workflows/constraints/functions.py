"""A user's function of labelled distances, as a member of the family of constraints."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax import core
from netcs_jax.errors import InputError
from netcs_jax.workflows.edge import by_model


class FromFunction(core.Constraint):
    """The function sees only the models that take part; see the manual for its Dataset."""

    function: Callable
    labels: Any = None
    """A Dataset with the coordinates `diagnostic` and `model`."""
    traceable: ClassVar[bool] = False

    def prepare(self, evidence: core.Evidence, targets: Any) -> core.Evidence:
        if evidence.pairwise is None or evidence.trials is not None:
            return evidence
        rows = by_model(evidence.pairwise.transpose(1, 0, 2), evidence.model)[1]
        return replace(evidence, trials=by_model(rows.T, evidence.model)[1].transpose(1, 2, 0))

    def fit(self, evidence: core.Evidence, targets: Any, taking_part: Any = True) -> Callable:
        targets, known = np.asarray(targets), self.labels
        if evidence.trials is not None:
            known = known.assign(pairwise=(("diagnostic", "model", "other"), evidence.trials))
            known.coords["other"] = known["model"].values
        (at,) = np.nonzero(np.isfinite(targets))
        known = known.assign(target=("model", targets)).isel(
            model=at, other=at, missing_dims="ignore"
        )

        def forecast(seen: core.Observation) -> core.Forecast:
            means = by_model(seen.distances.T, evidence.model)[1][at].T
            shown = known.assign(distance=(("diagnostic", "model"), means)).copy(deep=True)
            given = self._in_order(self.function(shown), known["model"].values)
            if given.shape != at.shape or not (np.all(given >= 0) and 0 < given.sum() < np.inf):
                raise InputError(
                    f"The rule must return {len(at)} finite weights, one a model, none negative "
                    f"and not all zero; it gave {np.array2string(given, threshold=6)}"
                )
            return core.Forecast(targets, np.bincount(at, given, len(targets)))

        return forecast

    def _in_order(self, weights: Any, models: np.ndarray) -> np.ndarray:
        """By their labels where they have any, be those names or places."""
        if isinstance(weights, xr.DataArray):
            weights = weights.squeeze(drop=True)
            weights = weights.to_series() if weights.ndim == 1 else weights
        if isinstance(weights, pd.Series | dict):
            weights = pd.Series(weights)
            by_place = pd.api.types.is_integer_dtype(weights.index)
            wanted = np.arange(len(models)) if by_place else models
            known = wanted if by_place else self.labels["model"].values
            for label in weights.index.difference(known.tolist())[:1]:
                raise InputError(f"The rule gave a weight to {label}, which is not a model")
            weights = weights.reindex(wanted, fill_value=np.nan if by_place else 0)
        if (weights := np.asarray(weights)).dtype.kind in "SU":
            raise InputError("The rule must return the models' weights, not their names")
        return weights.astype(float)
