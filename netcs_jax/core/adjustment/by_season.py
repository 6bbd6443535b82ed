"""One fit for each season of year-round data: a high warms in summer and cools in winter."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from netcs_jax.core.adjustment.method import dynamic_part
from netcs_jax.core.adjustment.sample import Sample
from netcs_jax.core.checks import compiled
from netcs_jax.core.linalg.solve import solve_positive, with_penalty
from netcs_jax.core.modes import pca
from netcs_jax.core.series.missing import inverse_spread

Seasons = tuple[tuple[int, ...], ...]
"""Each season's calendar months, from 0."""

_PROBES, _PROBE_CELLS, _MODES, _CLEARLY_BETTER = 64, 400, 12, 0.97


class SeasonalFits(eqx.Module):
    """Maps a year-round sample to its dynamic part."""

    fits: list
    seasons: Seasons = eqx.field(static=True)

    def __call__(self, sample: Sample) -> Array:
        parts = zip(self.fits, season_samples(sample, self.seasons), strict=True)
        return rejoined([dynamic_part(*part) for part in parts], sample, self.seasons)


def seasons_of(sample: Sample) -> Seasons:
    """DJF, MAM, JJA and SON, or those a month or two later if a plain regression is clearly better.

    A sample of up to six calendar months is one season.
    """
    month = sample.date // 32 % 12
    if len(held := set(month.tolist())) <= 6:
        return (tuple(sorted(held)),)
    options = (np.arange(12) + np.arange(-1, 2)[:, None]).reshape(3, 4, 3) % 12
    x, y = (
        values[:, np.unique(np.linspace(0, values.shape[1] - 1, count).astype(int))]
        for values, count in (
            (sample.flat_circulation, _PROBE_CELLS),
            (sample.temperature, _PROBES),
        )
    )
    inside = (month[:, None] == options[:, :, None, :]).any(axis=-1)
    errors = np.asarray(_errors(x, y, sample.gmst, inside))
    best = int(errors.argmin()) if errors.min() < _CLEARLY_BETTER * errors[0] else 0
    found = (tuple(m for m in season if m in held) for season in options[best].tolist())
    return tuple(season for season in found if season)


@compiled()
def _errors(x: Array, y: Array, gmst: Array, inside: Array) -> Array:
    modes = pca(x, min(_MODES, *x.shape))
    x = jnp.column_stack([gmst, jnp.nan_to_num(x) @ modes.loadings])
    y = jnp.nan_to_num(y)
    y *= inverse_spread(y, jnp.ones(len(y)))[None, :]

    def error(rows: Array) -> Array:
        a, b = jnp.where(rows[:, None], x, 0), jnp.where(rows[:, None], y, 0)
        gram = a.T @ a
        beta = solve_positive(with_penalty(gram, 1e-3 * jnp.diagonal(gram)), a.T @ b)
        return jnp.sum((b - a @ beta) ** 2)

    return jax.lax.map(error, inside.reshape(-1, len(y))).reshape(len(inside), -1).sum(axis=1)


def _rows(sample: Sample, seasons: Seasons) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each season's steps, and which are not padding. Like shapes share their compiled code."""
    month, year = sample.date // 32 % 12, np.unique(sample.year, return_inverse=True)[1]
    own = [np.flatnonzero(np.isin(month, season)) for season in seasons]
    counts = np.array([np.bincount(year[rows], minlength=year.max() + 1) for rows in own])
    for rows, count in zip(own, counts, strict=True):
        lacking = counts.max(axis=0) - count
        # More padding would cost a season its mean.
        lacking = np.where(lacking < 0.05 * count, lacking, 0)
        first = np.zeros(len(count), int)
        first[year[rows[::-1]]] = rows[::-1]
        padded = np.concatenate([rows, first.repeat(lacking)])
        yield padded, np.arange(len(padded)) < len(rows)


def season_samples(sample: Sample, seasons: Seasons) -> Iterator[Sample]:
    """Each season's steps, and after them a few without temperature."""
    for rows, real in _rows(sample, seasons):
        part = sample.at(rows)
        yield replace(part, temperature=part.temperature + np.where(real, 0, np.nan)[:, None])


def rejoined(parts: list[Any], sample: Sample, seasons: Seasons) -> Array:
    """[time, ...] of the whole sample, from that of each of `season_samples`."""
    steps = [np.where(real, rows, len(sample.year)) for rows, real in _rows(sample, seasons)]
    return jnp.concatenate(parts)[np.argsort(np.concatenate(steps))[: len(sample.year)]]
