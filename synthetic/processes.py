"""Stable vector autoregressions with a known graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Seed = int | np.integer | Sequence[Any]
_BURN_IN = 200
_LARGEST_RADIUS = 0.95


@dataclass(frozen=True, eq=False)
class VarProcess:
    """x_j(t) = Σ coefficients[i, j, τ] · x_i(t − τ) + unit normal noise, for τ ≥ 1."""

    coefficients: np.ndarray
    noise_correlation: float = 0.0
    """Between any two series at one time. It shows as lag-0 links, which `links` leaves out."""

    @property
    def links(self) -> np.ndarray:
        """The true graph [source, target, lag]."""
        return self.coefficients != 0

    @property
    def spectral_radius(self) -> float:
        """The largest eigenvalue of the companion matrix in size; below 1 the process is stable."""
        n_series = len(self.coefficients)
        step = self._step()
        companion = np.vstack([step, np.eye(step.shape[1] - n_series, step.shape[1])])
        return float(np.abs(np.linalg.eigvals(companion)).max())

    def simulate(self, steps: int, seed: Seed = 0, gain: np.ndarray | None = None) -> np.ndarray:
        """One realisation [time, series]. `gain[time]` scales the links between series."""
        n_series, _, n_lags = self.coefficients.shape
        noise = np.random.default_rng(seed).standard_normal((_BURN_IN + steps, n_series + 1))
        shared = self.noise_correlation
        series = np.sqrt(1 - shared) * noise[:, 1:] + np.sqrt(shared) * noise[:, :1]
        own = self._step() * np.tile(np.eye(n_series), n_lags - 1)
        both = np.stack([own, self._step() - own])
        gains = np.ones(len(series)) if gain is None else np.pad(gain, (_BURN_IN, 0), mode="edge")
        for t in range(n_lags - 1, len(series)):
            memory, coupling = both @ series[t - n_lags + 1 : t][::-1].ravel()
            series[t] += memory + gains[t] * coupling
        return series[_BURN_IN:]

    def _step(self) -> np.ndarray:
        """[target, (lag, source)]: maps the recent past, latest first, to the next values."""
        return self.coefficients[:, :, 1:].transpose(1, 2, 0).reshape(len(self.coefficients), -1)


def stable_var(
    n_series: int,
    tau_max: int,
    *,
    links_per_series: float | int = 1.5,
    coupling: tuple[float, float] | float = (0.2, 0.4),
    memory: tuple[float, float] | float = (0.3, 0.7),
    seed: Seed = 0,
) -> VarProcess:
    """Draw a process: each series has a lag-1 `memory`, and random pairs a lagged `coupling`.

    Each is a number or a range to draw from evenly, and couplings take either sign. If the process
    would be nearly unstable, all roots are shrunk by one factor, which keeps the graph.
    """
    if n_series < 1 or tau_max < 1:
        raise ValueError("n_series and tau_max must be at least 1")
    if not np.all(np.abs(memory) < 1):
        raise ValueError(f"memory must lie between −1 and 1, not {memory}")
    random = np.random.default_rng(seed)
    coefficients = np.zeros((n_series, n_series, tau_max + 1))
    coefficients[:, :, 1] = np.diag(random.uniform(np.min(memory), np.max(memory), n_series))
    pairs = random.permutation(np.argwhere(~np.eye(n_series, dtype=bool)))
    for source, target in pairs[: round(links_per_series * n_series)]:
        lag = random.integers(1, tau_max + 1)
        coefficients[source, target, lag] = random.choice([-1, 1]) * random.uniform(
            np.min(coupling), np.max(coupling)
        )
    shrink = _LARGEST_RADIUS / max(VarProcess(coefficients).spectral_radius, _LARGEST_RADIUS)
    return VarProcess(coefficients * shrink ** np.arange(tau_max + 1))


def independent_surrogate(n_series: int) -> VarProcess:
    """Uncoupled AR(1) series with coefficient 0.7: the Independent baseline of Nowack et al."""
    return stable_var(n_series, 1, links_per_series=0, memory=(0.7, 0.7))


def random_surrogate(n_series: int, seed: Seed = 0) -> VarProcess:
    """Their Random baseline: the same with lag-1 couplings, here ±0.1, on 5 % of the pairs."""
    links = 0.05 * (n_series - 1)
    return stable_var(
        n_series, 1, links_per_series=links, coupling=(0.1, 0.1), memory=(0.7, 0.7), seed=seed
    )
