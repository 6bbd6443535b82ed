"""Ridge regression on the circulation and its recent past, with settings learned by gradient."""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Real

from netcs_jax.core.adjustment.folds import Folds
from netcs_jax.core.adjustment.memory_fit import FREE, FoldSums, MemorySettings
from netcs_jax.core.adjustment.method import Details, Regression, gap_labels
from netcs_jax.core.adjustment.sample import Sample
from netcs_jax.core.adjustment.tiles import Windows, take, windows as find_windows
from netcs_jax.core.arrays import ArrayLike, check_count, shaped
from netcs_jax.core.checks import compiled
from netcs_jax.core.descent import descend
from netcs_jax.core.modes import pca
from netcs_jax.core.series.missing import centred, complete, inverse_spread, shared_steps
from netcs_jax.core.status import Result, Status, first_failure, nan_unless_ok, status_if

_TUNING_TILES, _TUNING_SLOTS, _PATCH_DEGREES = 8, 16, 10
_DAYS, _MONTHS = (2.0, 10.0, 50.0), (0.5, 3.0)
# Years are few, so their error is noisy; at full weight it overfits the settings.
_YEARLY_SHARE = 0.25
# Of the logarithms of the time scales, the penalties and the slow weight.
_REACHES = 1.4, 10.0, 4.0


class MemoryRidge(Result):
    """A fitted model. A target without data has NaN."""

    settings: MemorySettings
    patterns: Float[Array, "*batch tile column mode"]
    coefficients: Float[Array, "*batch tile feature slot"]
    warming: Float[Array, "*batch target"]
    """The coefficient of GMST."""
    left_out: Float[Array, "*batch time target"] | None
    """The prediction from circulation and GMST by a fit and settings that never saw the fold."""
    windows: Windows

    def __call__(self, sample: Sample) -> Array:
        past = _past_of(sample)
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


def _features(series: Array, clock: _Clock, scales: Array) -> Array:
    """The series and their exponential means over earlier steps; unknown steps count as zero."""
    kept = jnp.exp(-1 / scales)[:, None]
    carried = jnp.exp(-(clock.elapsed[:, None, None] - 1) / scales[None, :, None])

    def advance(mean: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        mean *= step[0]
        return kept * mean + (1 - kept) * step[1][None, :], mean

    start = jnp.zeros((len(scales), series.shape[1]))
    _, means = jax.lax.scan(advance, start, (carried, series))
    return jnp.hstack([series[clock.at], means[clock.at].reshape(len(clock.at), -1)])


def _tunable_features(series: Array, clock: _Clock, scales: Array) -> Array:
    """`_features`, made linear in the scales, since a backward pass through time is slow."""
    fixed = jax.lax.stop_gradient(scales)
    values, slopes = jax.jvp(partial(_features, series, clock), (fixed,), (jnp.ones_like(fixed),))
    return values + slopes * jnp.pad(scales - fixed, (1, 0)).repeat(series.shape[1])[None, :]


@compiled("n_modes", "n_iterations", "score")
def memory_ridge(
    circulation: Real[ArrayLike, "step cell"],
    temperature: Real[ArrayLike, "time target"],
    gmst: Real[ArrayLike, " time"],
    windows: Windows,
    folds: Folds,
    *,
    time: Real[ArrayLike, " step"] | None = None,
    at: Int[ArrayLike, " time"] | None = None,
    time_scales: Real[ArrayLike, " scale"] = _DAYS,
    n_modes: int = 32,
    n_iterations: int = 30,
    score: bool = False,
) -> MemoryRidge:
    """Regress on an intercept, GMST, each tile's leading EOF series and their exponential means.

    The fit minimises RSS + ω Σ_years n·(mean residual)² + Σ_blocks λ|β|². Adam learns the time
    scales, each λ and ω on up to eight tiles, from the targets' mean of log(daily error) +
    ¼ log(yearly error) on left-out folds. Each target's blocks are then scaled by the gains that
    best predict those folds, which undoes the shrinkage of trends. Gaps are treated as in
    `windowed_ridge`. Differentiable in the data, with the settings held fixed.

    Args:
        circulation: anomalies, best with the months before each season.
        windows: made with `patch=10` or so: a tile's targets share the union of their windows.
        time: each step's place on the time axis, rising by 1 or, across gaps, by more.
        at: the steps that the rows of `temperature` belong to. By default all.
        time_scales: where learning starts. Each can move by a factor of four.
        score: also give `left_out`, with the settings learned anew for each fold.

    Static: `n_modes`, `n_iterations`, `score`.
    """
    field = shaped("circulation", circulation, step=None, cell=windows.n_cells)
    clock = _Clock.of(field, time, at)
    targets = shaped("temperature", temperature, time=len(clock.at), target=windows.n_targets)
    check_count("n_modes", n_modes, 1)
    check_count("n_iterations", n_iterations, 0)
    cells, steps = complete(field)[1], clock.known[clock.at] & jnp.isfinite(gmst)
    free = jnp.column_stack([jnp.ones_like(gmst), centred(gmst, steps)])

    def leading_modes(columns: Array) -> tuple[Array, Array]:
        used = clock.known[:, None] & take(cells, columns, False)[None, :]
        values = jnp.where(used, take(field, columns), 0)
        sample = centred(values[clock.at], steps[:, None])
        scale = inverse_spread(sample, steps)
        modes = pca(sample * scale[None, :], min(n_modes, *sample.shape), keep=steps)
        patterns = jnp.nan_to_num(modes.loadings / jnp.sqrt(modes.total_variance)) * scale[:, None]
        return patterns, values @ patterns

    def design(features: Array, y: Array) -> tuple[Array, Array, FoldSums]:
        present = jnp.isfinite(y) & steps[:, None]
        rows = present.any(axis=1)
        x = jnp.where(rows[:, None], jnp.hstack([free, features]), 0)
        return x, present, FoldSums.of(x, jnp.where(present, y, 0), rows, folds)

    n_tiles, n_slots = np.shape(windows.targets)
    sampled = np.unique(np.linspace(0, n_tiles - 1, _TUNING_TILES).round().astype(int))
    filled = jnp.sort(jnp.asarray(windows.targets)[sampled], axis=1)
    spread = jnp.arange(size := min(n_slots, _TUNING_SLOTS))[None, :]
    spread = spread * jnp.maximum((filled < windows.n_targets).sum(1, keepdims=True), size) // size
    ys = take(targets, jnp.take_along_axis(filled, spread, axis=1), np.nan).swapaxes(0, 1)
    patterns, series = jax.lax.map(leading_modes, jnp.asarray(windows.columns))
    tuning = jax.lax.stop_gradient((series[sampled], ys))
    alone = jnp.eye(folds.count)

    def left_out_error(settings: MemorySettings, kept: Array) -> Array:
        def of_tile(tile: tuple[Array, Array]) -> Array:
            sums = design(_tunable_features(tile[0], clock, settings.time_scales), tile[1])[2]
            betas = sums.fits_without_each(kept, settings, len(gmst))
            errors = jax.vmap(sums.errors)(jnp.arange(folds.count), betas)
            errors = jnp.tensordot(kept, errors, 1)
            daily, yearly = jnp.log(jnp.where(errors > 0, errors, 1)).sum(axis=1)
            return daily + _YEARLY_SHARE * yearly

        return jax.lax.map(of_tile, tuning).sum()

    # The last row keeps every fold.
    kept = jnp.vstack([1 - alone[: folds.count * score], jnp.ones((1, folds.count))])
    start = MemorySettings(time_scales, jnp.full(len(time_scales) + 1, 1e-4), jnp.array(3.0, float))
    learned = jax.lax.map(
        lambda row: descend(partial(left_out_error, kept=row), start, _REACHES, n_iterations), kept
    )
    learned = jax.lax.stop_gradient(learned)

    def of_tile(tile: tuple[Array, Array]) -> tuple:
        y = take(targets, tile[1], np.nan)

        def fit(step: tuple[MemorySettings, Array, Array]) -> tuple[Array, Array, Array]:
            settings, kept, fold = step
            x, present, sums = design(_features(tile[0], clock, settings.time_scales), y)
            beta = sums.calibrated_fit(kept, settings, len(gmst))
            return beta, folds.split(x)[fold] @ beta, present

        betas, predictions, present = jax.lax.map(fit, (learned, kept, jnp.arange(len(kept))))
        left_out = jnp.where(present[0], folds.join(predictions[:-1]), jnp.nan) if score else None
        beta = jnp.where(present[0].any(axis=0, keepdims=True), betas[-1], jnp.nan)
        return beta, left_out, shared_steps(present[0])[1], jnp.isnan(betas[-1]).any()

    beta, left_out, shared, singular = jax.lax.map(of_tile, (series, jnp.asarray(windows.targets)))
    status = first_failure(
        status_if(~shared.all() | ~jnp.all(time_scales > 0), Status.FAILED_INPUT),
        status_if(~jnp.all(clock.elapsed >= 1), Status.FAILED_INPUT),
        status_if(steps.sum() <= FREE, Status.TOO_FEW_SAMPLES),
        status_if(singular.any(), Status.ILL_CONDITIONED),
    )
    return MemoryRidge(
        status=status,
        settings=jax.tree.map(lambda setting: setting[-1], learned),
        patterns=patterns,
        coefficients=nan_unless_ok(status, beta[:, FREE:]),
        warming=nan_unless_ok(status, windows.place(beta[:, 1])),
        left_out=None if left_out is None else nan_unless_ok(status, windows.place(left_out)),
        windows=windows,
    )


class Memory(Regression):
    """`memory_ridge`, from time scales that suit daily or monthly data."""

    needs_past: ClassVar[bool] = True

    def regress(self, sample: Sample, score: bool) -> MemoryRidge:
        past = _past_of(sample)
        places = past.grid.lat, past.grid.lon, sample.target_lat, sample.target_lon
        return memory_ridge(
            sample.past_circulation,
            sample.temperature,
            sample.gmst,
            find_windows(
                *places, degrees=self.window, gaps=gap_labels(sample), patch=_PATCH_DEGREES
            ),
            self.folds(sample),
            time=past.step,
            at=past.at,
            time_scales=np.array(_DAYS if sample.n_phases > 12 else _MONTHS),
            score=score,
        )

    def apply(self, fitted: MemoryRidge, train: Sample, run: Sample) -> tuple[Array, Details]:
        settings, units = fitted.settings, {"units": "days" if train.n_phases > 12 else "months"}
        return fitted(run), {
            "memory_time_scale": (("memory_scale",), settings.time_scales, units),
            "memory_penalty": (("memory_block",), settings.penalties),
            "memory_slow_weight": ((), settings.slow_weight),
        }


def _past_of(sample: Sample) -> Any:
    if sample.past is None:
        raise ValueError("The memory method needs a sample with the circulation's past")
    return sample.past
