"""What every constraint is: from the ensemble's evidence and targets to a forecast."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, Real

from netcs_jax.core.arrays import ArrayLike, Levels, Scalar
from netcs_jax.core.checks import Method
from netcs_jax.core.constraints.forecasts import crps
from netcs_jax.core.constraints.predictors import Predictors
from netcs_jax.core.constraints.quantile import weighted_quantile
from netcs_jax.core.constraints.student import StudentForecast


class Evidence(eqx.Module):
    """What the members say of each other. It holds no target and no observed value."""

    model: Int[ArrayLike, " member"]
    """Each member's model, counted from 0."""
    pairwise: Real[ArrayLike, "diagnostic member other"] | None = None
    """Distances with `other` in the place of the reference."""
    similarity: Real[ArrayLike, "kind member other"] | None = None
    """The distances that tell dependence, if they are not `pairwise`."""
    trials: Any = None
    separation: Any = None
    """`Constraint.prepare` fills in these two."""
    predictors: Predictors | None = None
    family: Int[ArrayLike, " model"] | None = None
    """Each model's family, from 0 and below the number of models; by default its own."""

    def between_members(self, purpose: str, similarity: bool = False) -> Any:
        found = self.similarity if similarity and self.similarity is not None else self.pairwise
        if found is None:
            raise ValueError(f"{purpose} needs the distances between members")
        return found


class Observation(eqx.Module):
    """What is known of the real world, or of the member that stands in for it."""

    distances: Real[ArrayLike, "*batch diagnostic member"] | Any = None
    predictors: Real[ArrayLike, "*batch predictor"] | None = None
    real: Any = True
    """False for a member, whose predictors have no error of measurement."""


class Forecast(eqx.Module):
    """The models' targets and their weights, on any scale. NaN targets take no part."""

    values: Real[ArrayLike, "*batch model"]
    weights: Real[ArrayLike, "*batch model"]
    details: dict[str, Any] = eqx.field(default_factory=dict)
    """How the rule came to them, under the names of a result's variables, such as `sigma_d`."""

    @property
    def mean(self) -> Array:
        known = jnp.isfinite(self.values)
        return jnp.average(jnp.where(known, self.values, 0), -1, jnp.where(known, self.weights, 0))

    def quantile(self, q: Levels) -> Array:
        return weighted_quantile(self.values, self.weights, q)

    def crps(self, truth: Scalar) -> Array:
        return crps(self.values, self.weights, truth)


class Constraint(Method):
    """A rule that forecasts a target. Subclass it, with a traceable `fit`, for one of your own."""

    traceable: ClassVar[bool] = True
    gives_weights: ClassVar[bool] = True
    """False for one that takes predictors, and gives a `StudentForecast`."""
    chooses_diagnostics: ClassVar[bool] = False
    """Whether it finds out by itself which diagnostics predict, and so is given more of them."""

    @property
    def drops_copies(self) -> bool:
        """Whether a model that is listed twice should take part only once."""
        return False

    def prepare(self, evidence: Evidence, targets: Any) -> Evidence:
        """The evidence with the work done that all fits share. Only NaN in `targets` may matter."""
        return evidence

    @abstractmethod
    def fit(
        self, evidence: Evidence, targets: Any, taking_part: Any = True
    ) -> Callable[[Observation], Forecast | StudentForecast]:
        """Tune on the models that take part and whose `targets[model]` is not NaN."""


class Equal(Constraint):
    """Every model counts once, whatever is observed."""

    def fit(self, evidence: Evidence, targets: Any, taking_part: Any = True) -> Callable:
        return jax.tree_util.Partial(_equally, shown(targets, taking_part))


def _equally(targets: Array, _: Observation) -> Forecast:
    known = jnp.isfinite(targets).astype(float)
    return Forecast(targets, known / known.sum())


def shown(targets: Any, taking_part: Any) -> Array:
    """The targets, with NaN for the models that take no part."""
    return jnp.where(taking_part, jnp.asarray(targets, float), jnp.nan)


def as_shares(shares: Any, count: int) -> Array:
    """So many shares that sum to 1; equal ones for None."""
    given = jnp.ones(count) if shares is None else jnp.asarray(shares, float)
    return given / given.sum()
