"""A fit on some runs, applied to another."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from netcs_jax.core.adjustment.method import Adjustment, CrossFit, dynamic_part
from netcs_jax.core.adjustment.sample import Sample
from netcs_jax.core.adjustment.tiles import take, windows
from netcs_jax.core.adjustment.trends import fit_plane
from netcs_jax.core.arrays import divide
from netcs_jax.core.checks import compiled
from netcs_jax.core.linalg.solve import leading_eigenpairs
from netcs_jax.core.series.missing import inverse_spread

_SHARES, _PROBES, _AS_GOOD = 10.0 ** np.arange(-9, 0), 12, 1.02


def transferred(method: Adjustment, train: Sample, run: Sample, fits: dict) -> CrossFit:
    """Each fold of the run from a fit on `train` without the years that they share.

    A penalty that is tuned on one model trusts that model's smallest patterns, which another
    data set does not share. So a method's `least_share` is chosen on the run's other folds.
    `fits` keeps the fits on all of `train`, for further runs.
    """
    fold_of = method.fold_of(run)
    floors = _floors(method, train, run) if "least_share" in method.options else None

    def fit(fold: int) -> tuple[Any, Sample]:
        floor = 0.0 if floors is None else float(floors[fold])
        stiffer = replace(method, least_share=floor) if floor else method
        hidden = np.isin(train.year, run.year[fold_of == fold])
        if hidden.any() and not method.leaves_out_years and not hidden.all():
            return stiffer.fit(shown := train.hiding(hidden)), shown
        if floor not in fits:
            fits[floor] = stiffer.fit(train)
        return fits[floor], train

    whole, last = fit(method.n_folds)[0], None
    found = parts = (np.zeros(run.temperature.shape),) * 2
    for fold in np.unique(fold_of).tolist():
        fitted, shown = fit(fold)
        if fitted is not last:
            parts, last = (method.predict(fitted, shown, run), dynamic_part(fitted, run)), fitted
        held = (fold_of == fold)[:, None]
        found = [jnp.where(held, new, old) for new, old in zip(parts, found, strict=True)]
    return CrossFit(whole, found[0], found[1])


def _floors(method: Adjustment, train: Sample, run: Sample) -> np.ndarray:
    """Without each fold, and last with all: the least share as good as any for a plain ridge."""
    probes = np.unique(np.linspace(0, len(run.target_lat) - 1, _PROBES).astype(int))
    places = run.target_lat[probes], run.target_lon[probes]
    tiles = windows(run.grid.lat, run.grid.lon, *places, degrees=method.window, patch=1e-3)
    old, new = (
        (x.flat_circulation, x.temperature[:, probes], x.controls(x.gmst)) for x in (train, run)
    )
    kept = method.fold_of(run) != np.arange(method.n_folds + 1)[:, None]
    errors = np.asarray(_errors(old, new, tiles.columns, tiles.targets, kept))
    chosen = np.argmax(errors <= _AS_GOOD * errors.min(axis=1, keepdims=True), axis=1)
    return np.where(chosen > 0, np.maximum(_SHARES[chosen], method.options["least_share"]), 0)


@compiled()
def _errors(train: tuple, run: tuple, columns: Array, targets: Array, kept: Array) -> Array:
    """[kept, share]: the probes' summed shares of unexplained variance in the run."""

    def of_tile(tile: tuple[Array, Array]) -> Array:
        def departures(sample: tuple) -> tuple[Array, Array, Array]:
            x, y = take(sample[0], tile[0]), take(sample[1], tile[1], np.nan)
            present = jnp.isfinite(y)
            x = jnp.where(present.any(axis=1, keepdims=True), x, jnp.nan)
            return fit_plane(x, sample[2])[1], fit_plane(y, sample[2])[1], present

        (x, y, _), (new, truth, present) = departures(train), departures(run)
        scale = inverse_spread(x, jnp.ones(len(x)))[None, :]
        x, new = x * scale, new * scale
        values, vectors = leading_eigenpairs(x.T @ x, x.shape[1])
        series, moment = new @ vectors, vectors.T @ (x.T @ y)

        def error(share: Array) -> Array:
            beta = moment / (jnp.maximum(values, 0) + share * x.size)[:, None]
            misses = jnp.where(present, truth - series @ beta, 0)
            return divide(*(kept.astype(float) @ each**2 for each in (misses, truth))).sum(axis=1)

        return jax.lax.map(error, jnp.asarray(_SHARES, float)).T

    return jax.lax.map(of_tile, (columns, targets)).sum(axis=0)
