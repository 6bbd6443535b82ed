"""A season's anomalies as plain arrays, which is all that a method of adjustment sees."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from netcs_jax import core
from netcs_jax.data.grids.grid import Grid

_PROBES, _SAME_WEATHER, _LEAST_SHARED = 24, 0.8, 24
# Years of different runs are told apart by adding multiples of this.
_RUN_STRIDE = 100_000


class Past(NamedTuple):
    """The circulation of each season and the months before it."""

    grid: Grid
    values: np.ndarray
    step: np.ndarray
    at: np.ndarray


class Weather(NamedTuple):
    """Enough of a run's circulation to know the same days again in another data set."""

    date: np.ndarray
    probes: np.ndarray

    def shared_with(self, other: "Weather") -> np.ndarray:
        """Which of these steps `other` holds too."""
        _, mine, theirs = np.intersect1d(self.date, other.date, return_indices=True)
        pairs = np.stack([self.probes[mine].ravel(), other.probes[theirs].ravel()])
        pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
        same = pairs.shape[1] >= _LEAST_SHARED and abs(np.corrcoef(pairs)[0, 1]) > _SAME_WEATHER
        return np.isin(self.date, other.date) & same


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """Anomalies from each calendar day's or month's mean, with their trends. NaN is missing."""

    temperature: np.ndarray
    """[time, target]"""
    circulation: np.ndarray
    """[time, lat, lon] in Pa, m or m²/s, with the warming of heights removed."""
    gmst: np.ndarray
    """[time]: that of the season's year, less its mean."""
    year: np.ndarray
    """[time]: a label for each season. Two samples share one only if they share its weather."""
    grid: Grid
    """The circulation's, with its axes `lat` and `lon`."""
    target_lat: np.ndarray
    target_lon: np.ndarray
    date: np.ndarray
    """[time]: 32 × (12 × year + month − 1), plus the day if the data is daily."""
    phase: np.ndarray
    """[time]: the calendar day or month, from 0."""
    n_phases: int
    smooth_gmst: np.ndarray
    monthly_gmst: np.ndarray
    past: Past | None = None
    weather: tuple[Weather, ...] = field(default=())

    @property
    def weighted_circulation(self) -> np.ndarray:
        """[time, cell], times √cos(latitude)."""
        return self.circulation.reshape(len(self.year), -1) * np.sqrt(self.grid.area)

    def rows(self, kept: np.ndarray) -> "Sample":
        return replace(self, past=None, **{name: getattr(self, name)[kept] for name in _BY_TIME})

    def hiding(self, hidden: np.ndarray) -> "Sample":
        """With no temperature at these steps, nor a trace of it in the others' calendar means."""
        shown = np.where(hidden[:, None], np.nan, self.temperature)
        return replace(self, temperature=anomalies(shown, self.phase, self.n_phases))

    def read_only(self) -> "Sample":
        """For a user's function, which must not change what the result and other methods see."""
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **{k: np.broadcast_to(v, v.shape) for k, v in arrays.items()})  # pyright: ignore[reportArgumentType]


def anomalies(values: np.ndarray, phase: np.ndarray, n_phases: int) -> np.ndarray:
    """`values` less each calendar day's or month's mean, in place."""
    for start in range(0, values.shape[1], 1024):
        part = values[:, start : start + 1024]
        part[:] = core.anomalies(part, detrend=False, cycle=n_phases, phase=phase)
    return values


_BY_TIME = (
    *("temperature", "circulation", "gmst", "year", "date", "phase"),
    *("smooth_gmst", "monthly_gmst"),
)


def weather_of(circulation: np.ndarray, date: np.ndarray) -> Weather:
    cells = circulation.reshape(len(date), -1)
    # Spread over the domain, and on no one meridian.
    live = np.flatnonzero(np.isfinite(cells).any(axis=0))
    probes = live[((np.arange(1, _PROBES + 1) * 0.618 % 1) * len(live)).astype(int)]
    return Weather(date, cells[:, probes].astype(np.float32))


def seen_steps(run: Sample, known: Sequence[Weather]) -> np.ndarray:
    """The run's steps in years of which any of `known` holds the same weather."""
    seen = np.any([np.zeros(len(run.year), bool), *map(run.weather[0].shared_with, known)], axis=0)
    return np.isin(run.year, run.year[seen])


def pooled(samples: Sequence[Sample], run: Sample) -> Sample:
    """Training runs as one sample, whose years are those of `run` only where its weather is."""
    own = [seen_steps(sample, run.weather) for sample in samples]
    samples = [
        replace(sample, year=sample.year + np.where(same, 0, _RUN_STRIDE * (index + 1)))
        for index, (sample, same) in enumerate(zip(samples, own, strict=True))
    ]
    if len(samples) == 1:
        return samples[0]
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(sample, name) for sample in samples]) for name in _BY_TIME
    }
    if pasts := [sample.past for sample in samples if sample.past]:
        starts = np.cumsum([0, *(len(past.step) for past in pasts)])
        # A gap longer than any memory lies between runs.
        offsets = np.cumsum([0, *(past.step[-1] + 10_000 for past in pasts)])
        joined["past"] = Past(
            pasts[0].grid,
            np.concatenate([past.values for past in pasts]),
            np.concatenate([past.step + at for past, at in zip(pasts, offsets, strict=False)]),
            np.concatenate([past.at + at for past, at in zip(pasts, starts, strict=False)]),
        )
    return replace(samples[0], weather=tuple(s.weather[0] for s in samples), **joined)
