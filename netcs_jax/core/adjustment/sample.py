"""A season's anomalies as plain arrays, which is all that a method of adjustment sees."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from netcs_jax.core.series.seasonal import anomalies

_FIELDS = "temperature", "circulation", "gmst", "smooth_gmst", "monthly_gmst", "annual_gmst"
BY_TIME = *_FIELDS, "covariates", "year", "date", "phase"
_LEAVES = *_FIELDS, "covariates", "past_circulation", "weather"
RUN_STRIDE = 100_000
"""Years of different runs are told apart by adding multiples of this."""


class Past(NamedTuple):
    """Where and when a sample's `past_circulation` is."""

    grid: Any
    step: np.ndarray
    at: np.ndarray
    """The steps that are the sample's own."""


class Weather(NamedTuple):
    """Enough of a run's circulation to know the same days again in another data set."""

    date: Any
    probes: Any


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """Anomalies from each calendar day's or month's mean, with their trends. NaN is missing.

    It is a pytree of its fields and GMST. Dates and places are static.
    """

    temperature: Any
    """[time, target]"""
    circulation: Any
    """[time, lat, lon] in Pa, m or m²/s, with the warming of heights removed.

    Several fields take turns along `lon`, each scaled to the spread of the first.
    """
    gmst: Any
    """[time]: the forced signal in the season's year, less its mean; by default `smooth_gmst`."""
    year: np.ndarray
    """[time]: a label for each season. Two samples share one only if they share its weather."""
    grid: Any
    """The circulation's, with its axes `lat` and `lon`."""
    target_lat: np.ndarray
    target_lon: np.ndarray
    date: np.ndarray
    """[time]: 32 × (12 × year + month − 1), plus the day if the data is daily."""
    phase: np.ndarray
    """[time]: the calendar day or month, from 0."""
    n_phases: int
    smooth_gmst: Any
    monthly_gmst: Any
    """The forced signal in the step's month."""
    annual_gmst: Any
    covariates: Any
    """[time, covariate]: further series to hold fixed, of which there may be none."""
    past_circulation: Any = None
    """[step, cell]: of each season and the months before it, for a method that `needs_past`."""
    past: Past | None = None
    weather: tuple[Weather, ...] = ()

    @property
    def flat_circulation(self) -> Any:
        """[time, cell]"""
        return self.circulation.reshape(len(self.year), -1)

    @property
    def weighted_circulation(self) -> Any:
        """[time, cell], times √cos(latitude)."""
        return self.flat_circulation * np.sqrt(self.grid.area)[None, :]

    def controls(self, gmst: Any) -> Any:
        """[time, column]: one of the series of GMST, and the covariates."""
        return jnp.column_stack([gmst, self.covariates])

    def at(self, rows: np.ndarray | slice) -> "Sample":
        """These steps alone. The circulation's past stays whole."""
        past = self.past and self.past._replace(at=self.past.at[rows])
        return replace(self, past=past, **{name: getattr(self, name)[rows] for name in BY_TIME})

    def hiding(self, hidden: np.ndarray) -> "Sample":
        """With no temperature at these steps, nor a trace of it in the others' calendar means."""
        shown = jnp.where(hidden[:, None], jnp.nan, self.temperature)
        rest = anomalies(shown, detrend=False, cycle=self.n_phases, phase=self.phase)
        return replace(self, temperature=rest)

    def tree_flatten(self) -> tuple[list, "_Fixed"]:
        fixed = _Fixed({name: x for name, x in vars(self).items() if name not in _LEAVES})
        return [getattr(self, name) for name in _LEAVES], fixed

    @classmethod
    def tree_unflatten(cls, fixed: "_Fixed", leaves: Any) -> "Sample":
        return cls(**fixed.fields, **dict(zip(_LEAVES, leaves, strict=True)))


@dataclass(frozen=True, eq=False)
class _Fixed:
    """Dates and places as static data, which `jit` compares by value."""

    fields: dict[str, Any]

    def __hash__(self) -> int:
        return hash(self.fields["year"].shape)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, _Fixed) and bool(eqx.tree_equal(self.fields, other.fields))
