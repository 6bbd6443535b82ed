"""Dynamical adjustment at the size of Pfleiderer et al., beside scikit-learn and NumPy."""

import argparse
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import ndimage, stats
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit
from timing import header, row, seconds

from netcs_jax import core

# CESM2's grid: 42 rows of targets, and 21 more of circulation on each side.
LAT, LON, BAND = 9 + np.arange(84) * 180 / 191, np.arange(288) * 1.25, slice(21, 63)
YEAR, PENALTY = np.arange(1979, 2024).repeat(92), 4140.0
TARGETS = tuple(axis.ravel() for axis in np.meshgrid(LAT[BAND], LON, indexing="ij"))
FOLDS = core.year_folds(YEAR)


def fields(seed: int, steps: int = len(YEAR)) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Smooth circulation [step, cell], the temperature that it advects, and GMST."""
    random = np.random.default_rng(seed)
    noise = random.standard_normal((steps, len(LAT), len(LON)), np.float32)
    flow = 20 * ndimage.gaussian_filter(noise, (0, 5, 5), mode="wrap") + 0.01 * noise
    gmst = np.linspace(-0.5, 0.5, steps // 92 + 1)[np.arange(steps) // 92]
    warmth = flow - np.roll(flow, 6, axis=2) + random.standard_normal(flow.shape, np.float32)
    warmth = warmth[:, BAND].reshape(steps, -1) + gmst[:, None]
    return flow.reshape(steps, -1).astype(float), warmth, gmst


def compare(name: str, ours: Callable[[], Any], peers: dict[str, Any], once: bool = False) -> None:
    times = [seconds(lambda: jax.block_until_ready(ours())) for _ in range(1 if once else 2)]
    for peer, theirs in peers.items():
        shown = f"{times[0]:.1f} s", "" if once else f"{times[1]:.3g} s"
        row(name, *shown, f"{peer}: {theirs:,.0f} s", f"{theirs / times[-1]:,.1f}×")


def ridge(seed: int) -> None:
    flow, warmth, gmst = fields(seed)
    windows = core.windows(LAT, LON, *TARGETS)
    free = np.column_stack([np.ones_like(gmst), gmst])
    cells = np.random.default_rng(seed).choice(len(TARGETS[0]), 8, replace=False)

    def fitted(**options: Any) -> jax.Array:
        on_device = jax.device_put(flow)
        return core.windowed_ridge(on_device, warmth, gmst, windows, **options).dynamic(on_device)

    def by_peer(cell: int, model: Any) -> tuple[float, np.ndarray]:
        """The time of `fit` alone, and the circulation term."""
        rows, columns = cell // 288 + np.arange(43), (cell + np.arange(-16, 17)) % 288
        window = flow[:, (288 * rows[:, None] + columns).ravel()]
        x, y = (
            v - free @ np.linalg.lstsq(free, v)[0] for v in (stats.zscore(window), warmth[:, cell])
        )
        return seconds(lambda: model.fit(x, y)), window / window.std(axis=0) @ model.coef_

    times, terms = zip(*(by_peer(cell, Ridge(PENALTY)) for cell in cells), strict=True)
    scale = len(TARGETS[0])
    compare(
        "ridge, fixed penalty",
        lambda: fitted(penalty=PENALTY),
        {"`Ridge`": scale * np.median(times)},
    )
    assert np.allclose(np.asarray(fitted(penalty=PENALTY))[:, cells].T, terms, 0, 1e-8)
    penalties = 10.0 ** np.arange(-7, 1) * len(YEAR) * 43 * 33
    splits = {"the same folds": PredefinedSplit(YEAR % 5), "single days left out": None}
    peers = {
        f"`RidgeCV`, {name}": scale
        * np.mean([by_peer(c, RidgeCV(penalties, cv=cv))[0] for c in cells[:2]])
        for name, cv in splits.items()
    }
    compare("ridge, 8 penalties × 5 folds", lambda: fitted(folds=FOLDS), peers, once=True)


def analogues(seed: int) -> None:
    flow, warmth, _ = fields(seed, 165)
    others, random = ~np.eye(165, dtype=bool), np.random.default_rng(seed)

    def one_month() -> None:
        nearest = 1 + np.linalg.norm(flow[1:] - flow[0], axis=1).argsort()[:80]
        draws = (random.choice(nearest, 50, replace=False) for _ in range(100))
        np.mean([flow[0] @ np.linalg.pinv(flow[drawn]) @ warmth[drawn] for drawn in draws], axis=0)

    def ours() -> jax.Array:
        return core.analogues(jax.random.key(seed), flow, flow, warmth, allowed=others).dynamic

    compare("analogues, one month of 165 years", ours, {"`pinv` loop": 165 * seconds(one_month)})


def dea(seed: int) -> None:
    flow, warmth, gmst = fields(seed)
    model = PCA(200)
    decomposing = seconds(lambda: model.fit(flow))
    x = np.column_stack([gmst, model.transform(flow)])

    def skill(count: int) -> None:
        predicted = np.empty_like(warmth)
        for out in (np.asarray(FOLDS.year) % 5 == fold for fold in range(5)):
            fit = LinearRegression().fit(x[~out, : count + 1], warmth[~out])
            predicted[out] = fit.predict(x[out, : count + 1])
        r2_score(warmth, predicted)

    def ours() -> jax.Array:
        return core.dea(flow, warmth, gmst, folds=FOLDS).dynamic(warmth)

    each = np.mean([seconds(partial(skill, count)) for count in (20, 60, 100, 140, 180)])
    peers = {f"scikit-learn, J among {n}": decomposing + n * each for n in (200, 5)}
    compare("DEA, J among 200", ours, peers)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ridge, analogues, dea)}
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    options.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    chosen = options.parse_args()
    jax.config.update("jax_enable_x64", True)
    print(f"Seed {chosen.seed}, on {jax.devices()[0].device_kind}\n")
    header("core", "cold", "warm", "peer", "ratio")
    for name in chosen.only:
        parts[name](chosen.seed)
