"""What every method of adjustment is: fitted on one sample, applied to another, and scored."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from netcs_jax.core.adjustment.folds import Folds, year_folds
from netcs_jax.core.adjustment.sample import Sample, Weather
from netcs_jax.core.adjustment.trends import fit_line
from netcs_jax.core.arrays import ArrayLike, is_traced, shaped
from netcs_jax.core.checks import Method, compiled

Details = dict[str, tuple]
"""Further variables of a result, as (dimensions, values); "target" stands for the places."""


class Adjustment(Method):
    """A method that finds the dynamic part. Subclass it, with a `fit`, for one of your own."""

    window: float = eqx.field(static=True, default=40.0, kw_only=True)
    """The side in degrees of the circulation around a target."""
    n_folds: int = eqx.field(static=True, default=5, kw_only=True)
    needs_past: ClassVar[bool] = False

    def __check_init__(self) -> None:
        if not (self.window > 0 and self.n_folds >= 3):
            raise ValueError("window must be positive, and n_folds at least 3")

    @property
    def already_seen(self) -> tuple[Weather, ...] | None:
        """The days that it has learned from before any fit; None if they are unknown."""
        return ()

    @abstractmethod
    def fit(self, sample: Sample) -> Callable[[Sample], Any]:
        """A pytree that maps a sample to its dynamic part [time, target]. NaN is missing."""

    def apply(self, fitted: Any, train: Sample, run: Sample) -> tuple[Array, Details]:
        """The run's dynamic part, and what else a result should hold."""
        return _dynamic(fitted, run), {}

    def folds(self, sample: Sample) -> Folds:
        return year_folds(sample.year, self.n_folds)

    def cross_validate(self, sample: Sample) -> tuple[Any, ArrayLike]:
        """The fit, and each step's prediction by a fit that never saw its fold's temperature."""
        fitted, predicted = self.fit(sample), np.zeros(sample.temperature.shape)
        fold_of = np.asarray(self.folds(sample).year) % self.n_folds
        for fold in range(self.n_folds):
            shown = sample.hiding(fold_of == fold)
            term = _dynamic(self.fit(shown), shown)
            own = _with_warming(term, shown.gmst, shown.temperature, term, shown.gmst)
            predicted = jnp.where((fold_of == fold)[:, None], own, predicted)
        return fitted, predicted

    def predict(self, fitted: Any, train: Sample, run: Sample) -> Array:
        """The run's temperature from its circulation and GMST alone."""
        unseen = _dynamic(fitted, run.hiding(np.ones(len(run.year), bool)))
        seen = train.temperature, _dynamic(fitted, train), train.gmst
        return _with_warming(unseen, run.gmst, *seen)


def _dynamic(fitted: Any, run: Sample) -> Array:
    steps, targets = run.temperature.shape
    return shaped("The dynamic part", fitted(run), time=steps, target=targets)


@compiled()
def _with_warming(dynamic: Any, gmst: Any, seen: Any, seen_dynamic: Any, seen_gmst: Any) -> Array:
    """The dynamic part plus the response to GMST that the `seen` temperature shows."""
    line = fit_line(seen - seen_dynamic, seen_gmst)
    return dynamic + line.intercept[None, :] + jnp.outer(gmst, line.slope)


class Regression(Adjustment):
    """A regression on GMST and the circulation, whose one pass also predicts left-out folds."""

    @abstractmethod
    def regress(self, sample: Sample, score: bool) -> Any:
        """The fit, with its `warming` and, to `score` it, its `left_out`."""

    def fit(self, sample: Sample) -> Any:
        return replace(self.regress(sample, False), left_out=None)

    def cross_validate(self, sample: Sample) -> tuple[Any, Array]:
        if type(self).fit is not Regression.fit:
            return super().cross_validate(sample)
        fitted = self.regress(sample, True)
        return replace(fitted, left_out=None), fitted.left_out

    def predict(self, fitted: Any, train: Sample, run: Sample) -> Array:
        return fitted(run) + jnp.outer(run.gmst, fitted.warming)


def gap_labels(sample: Sample) -> np.ndarray:
    """For each target, its pattern of gaps. Traced ones must be shared, or the fit fails."""
    if is_traced(sample.temperature):
        return np.zeros(len(sample.target_lat), int)
    packed = np.packbits(np.isnan(np.asarray(sample.temperature)), axis=0).T.copy()
    return np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
