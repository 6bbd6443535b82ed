"""Ridge regression on the circulation and its recent past, with penalties learned by gradient."""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Real

from netcs_jax.core.adjustment.folds import Folds, left_out_terms
from netcs_jax.core.adjustment.memory_fit import FoldSums, MemorySettings
from netcs_jax.core.adjustment.method import Details, Regression, free_columns, gap_labels
from netcs_jax.core.adjustment.sample import Sample
from netcs_jax.core.adjustment.tiles import Windows, take, windows as find_windows
from netcs_jax.core.arrays import ArrayLike, Scalar, check_count, shaped
from netcs_jax.core.checks import compiled
from netcs_jax.core.descent import descend
from netcs_jax.core.modes import pca
from netcs_jax.core.series.missing import centred, complete, inverse_spread, shared_steps
from netcs_jax.core.status import Result, Status, first_failure, nan_unless_ok, status_if

_TUNING_TILES, _TUNING_SLOTS, _TUNING_FITS, _PATCH_DEGREES = 8, 16, 12, 15
_DAYS, _MONTHS = (1.0, 5.0, 25.0, 100.0), (0.5, 3.0)
# In the first mean, and in each further one: slow means have few independent samples.
_MOST_MODES = 40, 24
# Years are few, so their error is noisy; at full weight it overfits the settings.
_YEARLY_SHARE = 0.5
# The penalties that predict best shrink a trend, and somewhat smaller ones predict as well.
_UNDERSMOOTHING = 5.0
# Of the logarithms of the penalties and of the slow weight.
_REACHES = 10.0, 4.0


class MemoryRidge(Result):
    """A fitted model. A target without data has NaN."""

    settings: MemorySettings
    patterns: Float[Array, "*batch tile column mode"]
    coefficients: Float[Array, "*batch tile feature slot"]
    warming: Float[Array, "*batch target"]
    """The coefficient of GMST."""
    left_out: Float[Array, "*batch time target"] | None
    """The prediction from circulation and GMST by a fit and settings that never saw the fold."""
    left_out_dynamic: Float[Array, "*batch time target"] | None
    """Its circulation term."""
    windows: Windows

    def sensitivity(self, row: ArrayLike, weight: ArrayLike, n_rows: int) -> Array:
        """To an anomaly that lasts; see `Windows.maps`."""
        sizes = _block_sizes(self.patterns.shape[-1], self.settings.time_scales)
        modes = np.concatenate([np.arange(size) for size in sizes])
        return self.windows.maps(self.patterns[..., modes] @ self.coefficients, row, weight, n_rows)

    def __call__(self, sample: Sample) -> Array:
        past = past_of(sample)
        return self.dynamic(sample.past_circulation, time=past.step, at=past.at)

    @eqx.filter_jit
    def dynamic(
        self,
        circulation: Real[ArrayLike, "step cell"],
        *,
        time: Real[ArrayLike, " step"] | None = None,
        at: Int[ArrayLike, " time"] | None = None,
    ) -> Float[Array, "time target"]:
        """The circulation term of anomalies on the same grid; see `memory_ridge` for the rest."""
        field = shaped("circulation", circulation, step=None, cell=self.windows.n_cells)
        clock = _Clock.of(field, time, at)

        def of_tile(tile: tuple[Array, Array, Array]) -> Array:
            values, used = take(field, tile[0]), jnp.any(tile[1] != 0, axis=1)
            known = clock.known & jnp.all(jnp.isfinite(values) | ~used[None, :], axis=1)
            with jax.default_matmul_precision("highest"):
                series = jnp.where(known[:, None] & used[None, :], values, 0) @ tile[1]
                term = _features(series, clock, self.settings.time_scales) @ tile[2]
            return jnp.where(known[clock.at, None], term, jnp.nan)

        tiles = self.windows.columns, self.patterns, self.coefficients
        return self.windows.place(jax.lax.map(of_tile, tiles))


class _Clock(NamedTuple):
    elapsed: Array
    known: Array
    at: Array

    @classmethod
    def of(cls, field: Array, time: ArrayLike | None, at: ArrayLike | None) -> "_Clock":
        steps = jnp.arange(len(field))
        times = shaped("time", steps if time is None else time, step=len(field))
        rows = shaped("at", steps if at is None else at, int, time=None)
        return cls(jnp.diff(times, prepend=times[:1] - 1), complete(field)[0], rows)


def _block_sizes(n_modes: int, scales: Array) -> list[int]:
    """How many modes the present and each mean have."""
    most = np.take(_MOST_MODES, np.arange(len(scales)), mode="clip")
    return [n_modes, *np.minimum(most, n_modes).tolist()]


def _features(series: Array, clock: _Clock, scales: Array) -> Array:
    """The series and their exponential means over earlier steps; unknown steps count as zero."""
    sizes = _block_sizes(series.shape[1], scales)[1:]
    block, modes = np.nonzero(np.arange(series.shape[1]) < np.array(sizes)[:, None])
    kept = jnp.exp(-1 / scales)[block]
    carried = jnp.exp(-(clock.elapsed[:, None] - 1) / scales[None, :])[:, block]

    def advance(mean: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        mean *= step[0]
        return kept * mean + (1 - kept) * step[1], mean

    _, means = jax.lax.scan(advance, jnp.zeros(len(block)), (carried, series[:, modes]))
    return jnp.hstack([series[clock.at], means[clock.at]])


@compiled("n_modes", "n_iterations", "score")
def memory_ridge(
    circulation: Real[ArrayLike, "step cell"],
    temperature: Real[ArrayLike, "time target"],
    gmst: Real[ArrayLike, "time *column"],
    windows: Windows,
    folds: Folds,
    *,
    time: Real[ArrayLike, " step"] | None = None,
    at: Int[ArrayLike, " time"] | None = None,
    time_scales: Real[ArrayLike, " scale"] = _DAYS,
    n_modes: int = 64,
    n_iterations: int = 30,
    least_share: Scalar = 0.0,
    score: bool = False,
) -> MemoryRidge:
    """Regress on an intercept, GMST, each tile's leading EOF series and their exponential means.

    The fit minimises RSS + ω Σ_years n·(mean residual)² + Σ_blocks λ|β|². Adam learns ω and each
    time scale's λ, and so how much memory to use, on up to eight tiles: from the targets' mean of
    log(daily error) + ½ log(yearly error) on left-out folds. The fit takes a fifth of each λ,
    which shrinks trends less. Gaps are treated as in `windowed_ridge`.
    Differentiable in the data, with the settings held fixed.

    Args:
        circulation: anomalies, best with the months before each season.
        gmst: further columns are covariates, which have no penalty either.
        windows: made with `patch=15` or so: a tile's targets share the union of their windows.
        time: each step's place on the time axis, rising by 1 or, across gaps, by more.
        at: the steps that the rows of `temperature` belong to. By default all.
        time_scales: of the means, in the unit of `time`. Later ones take fewer modes.
        least_share: a floor for the penalties.
        score: also give `left_out`, with the settings learned anew for each fold.

    Static: `n_modes`, `n_iterations`, `score`.
    """
    field = shaped("circulation", circulation, step=None, cell=windows.n_cells)
    clock = _Clock.of(field, time, at)
    targets = shaped("temperature", temperature, time=len(clock.at), target=windows.n_targets)
    check_count("n_modes", n_modes, 1)
    check_count("n_iterations", n_iterations, 0)
    cells, (free, steps) = complete(field)[1], free_columns(gmst, clock.known[clock.at])
    n_free = free.shape[1]

    def leading_modes(columns: Array) -> tuple[Array, Array]:
        used = clock.known[:, None] & take(cells, columns, False)[None, :]
        values = jnp.where(used, take(field, columns), 0)
        sample = centred(values[clock.at], steps[:, None])
        scale = inverse_spread(sample, steps)
        modes = pca(sample * scale[None, :], min(n_modes, *sample.shape), keep=steps)
        patterns = jnp.nan_to_num(modes.loadings / jnp.sqrt(modes.total_variance)) * scale[:, None]
        return patterns, values @ patterns

    def design(series: Array, y: Array) -> tuple[Array, Array, FoldSums]:
        present = jnp.isfinite(y) & steps[:, None]
        rows = present.any(axis=1)
        x = jnp.where(rows[:, None], jnp.hstack([free, _features(series, clock, time_scales)]), 0)
        return x, present, FoldSums.of(x, jnp.where(present, y, 0), rows, folds)

    n_tiles, n_slots = np.shape(windows.targets)
    sampled = np.unique(np.linspace(0, n_tiles - 1, _TUNING_TILES).round().astype(int))
    filled = jnp.sort(jnp.asarray(windows.targets)[sampled], axis=1)
    spread = jnp.arange(size := min(n_slots, _TUNING_SLOTS))[None, :]
    spread = spread * jnp.maximum((filled < windows.n_targets).sum(1, keepdims=True), size) // size
    ys = take(targets, jnp.take_along_axis(filled, spread, axis=1), np.nan).swapaxes(0, 1)
    patterns, series = jax.lax.map(leading_modes, jnp.asarray(windows.columns))
    tuning = jax.lax.stop_gradient(jax.lax.map(lambda x: design(*x)[2], (series[sampled], ys)))
    sizes, count = _block_sizes(series.shape[-1], time_scales), folds.count
    turns = jnp.arange(min(_TUNING_FITS, len(sampled) * (count - 1)))
    # The last row hides no fold.
    hidden = jnp.append(jnp.arange(count * score), count)

    def without(*some: Array) -> Array:
        return jnp.all(jnp.arange(count)[:, None] != jnp.stack(some)[None], axis=1).astype(float)

    def left_out_error(learning: tuple[Array, Array], fold: Array) -> Array:
        def of_turn(turn: Array) -> Array:
            tile, rounds = turn % len(sampled), turn // len(sampled)
            sums = jax.tree.map(lambda x: x[tile], tuning)
            scored = (fold + 1 + (tile + rounds) % (count - 1)) % count
            settings = MemorySettings(time_scales, *learning)
            errors = sums.errors(
                scored, sums.fit(without(fold, scored), settings, sizes, len(free))
            )
            daily, yearly = jnp.log(jnp.where(errors > 0, errors, 1)).sum(axis=1)
            return daily + _YEARLY_SHARE * yearly

        return jax.lax.map(of_turn, turns).sum()

    # Adam's steps are short, so with few steps for so many features it starts at high penalties.
    crowding = min(max(1.0, 20 * sum(sizes) / len(free)) ** 3, 1e4)
    penalties = np.minimum(crowding * np.minimum(1e-6 * 10.0 ** np.arange(len(sizes)), 1e-4), 0.1)
    start = jnp.asarray(penalties, float), jnp.array(3.0, float)
    penalties, slow_weights = jax.lax.stop_gradient(
        jax.lax.map(
            lambda fold: descend(partial(left_out_error, fold=fold), start, _REACHES, n_iterations),
            hidden,
        )
    )
    penalties = jnp.maximum(penalties / _UNDERSMOOTHING, least_share)

    def of_tile(tile: tuple[Array, Array]) -> tuple:
        x, present, sums = design(tile[0], take(targets, tile[1], np.nan))

        def fit(row: tuple[Array, Array, Array]) -> Array:
            settings = MemorySettings(time_scales, *row[1:])
            return sums.fit(without(row[0]), settings, sizes, len(free))

        betas, left_out = jax.lax.map(fit, (hidden, penalties, slow_weights)), (None, None)
        if score:
            left_out = left_out_terms(folds, folds.split(x), betas[:-1], n_free, present)
        beta = jnp.where(present.any(axis=0, keepdims=True), betas[-1], jnp.nan)
        return beta, left_out, shared_steps(present)[1], jnp.isnan(betas[-1]).any()

    beta, left_out, shared, singular = jax.lax.map(of_tile, (series, jnp.asarray(windows.targets)))
    status = first_failure(
        status_if(~shared.all() | ~jnp.all(time_scales > 0), Status.FAILED_INPUT),
        status_if(~jnp.all(clock.elapsed >= 1), Status.FAILED_INPUT),
        status_if(steps.sum() <= n_free, Status.TOO_FEW_SAMPLES),
        status_if(singular.any(), Status.ILL_CONDITIONED),
    )
    warming, (predicted, term) = jax.tree.map(
        lambda x: nan_unless_ok(status, windows.place(x)), (beta[:, 1], left_out)
    )
    settings = MemorySettings(time_scales, penalties[-1], slow_weights[-1])
    coefficients = nan_unless_ok(status, beta[:, n_free:])
    return MemoryRidge(status, settings, patterns, coefficients, warming, predicted, term, windows)


class Memory(Regression):
    """`memory_ridge`, with time scales that suit daily or monthly data."""

    least_share: Scalar = eqx.field(default=0.0, kw_only=True)
    needs_past: ClassVar[bool] = True

    def regress(self, sample: Sample, score: bool) -> MemoryRidge:
        past = past_of(sample)
        places = past.grid.lat, past.grid.lon, sample.target_lat, sample.target_lon
        return memory_ridge(
            sample.past_circulation,
            sample.temperature,
            sample.controls(sample.gmst),
            find_windows(
                *places, degrees=self.window, gaps=gap_labels(sample), patch=_PATCH_DEGREES
            ),
            self.folds(sample),
            time=past.step,
            at=past.at,
            time_scales=np.array(_DAYS if sample.n_phases > 12 else _MONTHS),
            least_share=self.least_share,
            score=score,
        )

    def apply(self, fitted: MemoryRidge, train: Sample, run: Sample) -> tuple[Array, Details]:
        settings, units = fitted.settings, {"units": "days" if train.n_phases > 12 else "months"}
        return fitted(run), {
            "memory_time_scale": (("memory_scale",), settings.time_scales, units),
            "memory_penalty": (("memory_block",), settings.penalties),
            "memory_slow_weight": ((), settings.slow_weight),
        }


def past_of(sample: Sample) -> Any:
    if sample.past is None:
        raise ValueError("The memory method needs a sample with the circulation's past")
    return sample.past
