"""Runs pooled for training, and which of their years hold the same weather."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netcs_jax.core.adjustment.sample import BY_TIME, RUN_STRIDE, Past, Sample, Weather

_PROBES, _SAME_WEATHER, _LEAST_SHARED = 24, 0.8, 24


def _shared(own: Weather, other: Weather) -> np.ndarray:
    """Which of these steps `other` holds too."""
    _, mine, theirs = np.intersect1d(own.date, other.date, return_indices=True)
    pairs = np.stack([own.probes[mine].ravel(), other.probes[theirs].ravel()])
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    same = pairs.shape[1] >= _LEAST_SHARED and abs(np.corrcoef(pairs)[0, 1]) > _SAME_WEATHER
    return np.isin(own.date, other.date) & same


def weather_of(circulation: np.ndarray, date: np.ndarray) -> Weather:
    cells = circulation.reshape(len(date), -1)
    # Spread over the domain, and on no one meridian.
    live = np.flatnonzero(np.isfinite(cells).any(axis=0))
    probes = live[((np.arange(1, _PROBES + 1) * 0.618 % 1) * len(live)).astype(int)]
    return Weather(date, cells[:, probes].astype(np.float32))


def seen_steps(run: Sample, known: Sequence[Weather]) -> np.ndarray:
    """The run's steps in years of which any of `known` holds the same weather."""
    seen = np.any(
        [np.zeros(len(run.year), bool), *(_shared(run.weather[0], x) for x in known)], axis=0
    )
    return np.isin(run.year, run.year[seen])


def pooled(samples: Sequence[Sample], run: Sample | None) -> Sample:
    """Training runs as one sample, whose years are those of `run` only where its weather is."""
    own = [seen_steps(sample, run.weather if run else ()) for sample in samples]
    samples = [
        replace(sample, year=sample.year + np.where(same, 0, RUN_STRIDE * (index + 1)))
        for index, (sample, same) in enumerate(zip(samples, own, strict=True))
    ]
    if len(samples) == 1:
        return samples[0]
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(sample, name) for sample in samples]) for name in BY_TIME
    }
    if pasts := [sample.past for sample in samples if sample.past]:
        starts = np.cumsum([0, *(len(past.step) for past in pasts)])
        # A gap longer than any memory lies between runs.
        offsets = np.cumsum([0, *(past.step[-1] + 10_000 for past in pasts)])
        joined["past_circulation"] = np.concatenate([x.past_circulation for x in samples])
        joined["past"] = Past(
            pasts[0].grid,
            np.concatenate([past.step + at for past, at in zip(pasts, offsets, strict=False)]),
            np.concatenate([past.at + at for past, at in zip(pasts, starts, strict=False)]),
        )
    return replace(samples[0], weather=tuple(s.weather[0] for s in samples), **joined)
