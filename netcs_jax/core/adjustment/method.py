"""What every method of adjustment is: fitted on one sample, applied to another, and scored."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from netcs_jax.core.adjustment.folds import Folds, year_folds
from netcs_jax.core.adjustment.sample import Sample, Weather
from netcs_jax.core.adjustment.trends import fit_line
from netcs_jax.core.arrays import is_traced, shaped
from netcs_jax.core.checks import Method, compiled
from netcs_jax.core.series.missing import centred

Details = dict[str, tuple]
"""Further variables of a result, as (dimensions, values); "target" stands for the places."""


class CrossFit(NamedTuple):
    """The fit on all years, and [time, target] from fits that never saw the step's year."""

    fitted: Any
    predicted: Any
    """The temperature, from circulation and GMST alone."""
    dynamic: Any
    """None if the fit on all years gives it."""
    details: Details | None = None


class Adjustment(Method):
    """A method that finds the dynamic part. Subclass it, with a `fit`, for one of your own."""

    window: float = eqx.field(static=True, default=40.0, kw_only=True)
    """The side in degrees of the circulation around a target."""
    n_folds: int = eqx.field(static=True, default=5, kw_only=True)
    needs_past: ClassVar[bool] = False
    by_season: ClassVar[bool] = True
    """Whether year-round data need one fit a season."""
    leaves_out_years: ClassVar[bool] = False
    """Whether its fit, applied to a year that it holds, passes over that year by itself."""
    may_refuse: ClassVar[bool] = False
    """Whether it can fail on ordinary data, and so should run before others."""
    takes_covariates: ClassVar[bool] = True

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
        return dynamic_part(fitted, run), {}

    def folds(self, sample: Sample) -> Folds:
        return year_folds(sample.year, self.n_folds)

    def fold_of(self, sample: Sample) -> np.ndarray:
        """Each step's fold."""
        return np.unique(sample.year, return_inverse=True)[1] % self.n_folds

    def cross_validate(self, sample: Sample) -> CrossFit:
        """The fit, and what each fold gets from a fit that never saw its temperature."""
        fitted, fold_of = self.fit(sample), self.fold_of(sample)
        predicted = dynamic = np.zeros(sample.temperature.shape)
        for held in (fold_of == fold for fold in range(self.n_folds)):
            without = self.fit(shown := sample.hiding(held))
            term = dynamic_part(without, shown)
            own = _with_warming(term, shown.gmst, shown.temperature, term, shown.gmst)
            predicted = jnp.where(held[:, None], own, predicted)
            if not self.leaves_out_years:
                dynamic = jnp.where(held[:, None], dynamic_part(without, sample), dynamic)
        return CrossFit(fitted, predicted, None if self.leaves_out_years else dynamic)

    def predict(self, fitted: Any, train: Sample, run: Sample) -> Array:
        """The run's temperature from its circulation and GMST alone."""
        unseen = dynamic_part(fitted, run.hiding(np.ones(len(run.year), bool)))
        seen = train.temperature, dynamic_part(fitted, train), train.gmst
        return _with_warming(unseen, run.gmst, *seen)


def dynamic_part(fitted: Any, run: Sample) -> Array:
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
        """The fit, with its `warming` and, to `score` it, `left_out` and `left_out_dynamic`."""

    def fit(self, sample: Sample) -> Any:
        return without_left_out(self.regress(sample, False))

    def cross_validate(self, sample: Sample) -> CrossFit:
        if type(self).fit is not Regression.fit:
            return super().cross_validate(sample)
        fitted = self.regress(sample, True)
        return CrossFit(without_left_out(fitted), fitted.left_out, fitted.left_out_dynamic)

    def predict(self, fitted: Any, train: Sample, run: Sample) -> Array:
        return fitted(run) + jnp.outer(run.gmst, fitted.warming)


def without_left_out(fitted: Any) -> Any:
    return replace(fitted, left_out=None, left_out_dynamic=None)


def free_columns(gmst: Array, steps: Array) -> tuple[Array, Array]:
    """Ones, GMST and any covariates, centred; and those of the `steps` that have them all."""
    columns = gmst.reshape(len(gmst), -1)
    steps &= jnp.isfinite(columns).all(axis=1)
    return jnp.column_stack([jnp.ones(len(gmst)), centred(columns, steps[:, None])]), steps


def gap_labels(sample: Sample) -> np.ndarray:
    """For each target, its pattern of gaps. Traced ones must be shared, or the fit fails."""
    if is_traced(sample.temperature):
        return np.zeros(len(sample.target_lat), int)
    packed = np.packbits(np.isnan(np.asarray(sample.temperature)), axis=0).T.copy()
    return np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
