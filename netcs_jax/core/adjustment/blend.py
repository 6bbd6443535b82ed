"""The default method: memory for the weather, and a trend from three lines of evidence."""

from dataclasses import replace
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from netcs_jax.core.adjustment.errors import circulation_drift, unexplained
from netcs_jax.core.adjustment.memory import Memory, MemoryRidge, past_of
from netcs_jax.core.adjustment.method import Adjustment, CrossFit, Details
from netcs_jax.core.adjustment.ridge_method import FittedRidge, Ridge
from netcs_jax.core.adjustment.sample import RUN_STRIDE, Sample
from netcs_jax.core.adjustment.trends import fit_line, seasonal_means
from netcs_jax.core.arrays import ArrayLike, Scalar, divide, unitless
from netcs_jax.core.checks import compiled
from netcs_jax.core.linalg.solve import solve_guarded
from netcs_jax.core.status import Result, first_failure

_RIDGE_SHARES = 1e-6, 1e-4, 1e-2, 1.0
# Of the window: far cells add more of warming's mark than of weather.
_RIDGE_WINDOW = 0.75
# Memory's trend is trusted up to the first t² of the circulation's trend, and not past the second.
_ORDINARY_DRIFT, _FORCED_DRIFT = 6.25, 16.0
# The pattern of warming is told from the method's errors only in a map that holds several of those,
# and is wider than a weather system. Each is the least and enough; radii are RMS, in km.
_PATTERNS, _RADII, _EARTH_RADIUS = (3.0, 6.0), (500.0, 1000.0), 6371.0
# Of the error that the last step would remove if it were independent of the pattern, the share
# that it does.
_UNDONE = 1 / 3
_PATTERN_SHARES = np.geomspace(1e-2, 1e3, 41)


class Weights(NamedTuple):
    memory: Array
    """The share of memory's trend, beyond that of ridge, that is kept."""
    pattern: Array
    """[target]: the share of the adjusted trend's local departure that is called dynamic."""
    doubt: Array
    """[target]: half of the trend of memory that is not kept."""
    drift: Array
    """[target]: the circulation's, less what the last step undoes; see `trend_errors`."""


class FittedBlend(Result):
    """Both fits. The weights come from the sample that it is applied to."""

    ridge: FittedRidge
    memory: MemoryRidge
    n_folds: int = eqx.field(static=True)
    smooth_warming: bool = eqx.field(static=True)

    def __call__(self, sample: Sample) -> Array:
        return self.blended(self.ridge(_coarse(sample)), self.memory(sample), sample)[0]

    def blended(self, ridge: Array, memory: Array, sample: Sample) -> tuple[Array, Weights]:
        """Each run of a pooled sample has a trend of its own. The weights are their mean."""
        runs, found = sample.year // RUN_STRIDE, []
        fold = np.unique(sample.year, return_inverse=True)[1] % self.n_folds
        for rows in (np.flatnonzero(runs == run) for run in np.unique(runs)):
            rows = np.s_[:] if len(rows) == len(runs) else rows
            run = sample.at(rows)
            years, first, index = np.unique(run.year, return_index=True, return_inverse=True)
            found.append(
                _blended(
                    (run.temperature, ridge[rows], memory[rows]),
                    index,
                    (years - years.mean()) / 10,
                    run.controls(run.annual_gmst),
                    (run.target_lat, run.target_lon),
                    circulation_drift(run),
                    np.arange(self.n_folds)[:, None] == fold[rows][first],
                    self.smooth_warming,
                )
            )
        parts, weights = zip(*found, strict=True)
        order = np.argsort(np.argsort(runs, kind="stable"))
        dynamic = parts[0] if len(parts) == 1 else jnp.concatenate(parts)[order]
        return dynamic, jax.tree.map(lambda *each: sum(each) / len(each), *weights)

    def sensitivity(self, row: ArrayLike, weight: ArrayLike, n_rows: int) -> Array:
        return self.memory.sensitivity(row, weight, n_rows)


class Blend(Adjustment):
    """`Memory`, with a trend that also draws on `Ridge` and on the smoothness of warming.

    Forced warming leaves its mark on the circulation, which memory reads back as a cause. So where
    the circulation's trend is far beyond chance, the trend is ridge's, unless the map of the total
    trend bears memory out. What then remains, less a smooth function of latitude, is either a
    pattern of warming or the method's error, and is shared between them by their variances.
    """

    smooth_warming: bool = eqx.field(static=True, default=True)
    """False leaves out the last step, for a variable whose forced change is patchy."""
    least_share: Scalar = eqx.field(default=0.0, kw_only=True)
    needs_past: ClassVar[bool] = True

    def _members(self) -> tuple[Ridge, Memory]:
        shared = {x: getattr(self, x) for x in ("n_folds", "least_share")}
        ridge = Ridge(shares=_RIDGE_SHARES, window=_RIDGE_WINDOW * self.window, **shared)
        return ridge, Memory(window=self.window, **shared)

    def _joined(self, ridge: FittedRidge, memory: MemoryRidge) -> FittedBlend:
        status = first_failure(ridge.status, memory.status)
        return FittedBlend(status, ridge, memory, self.n_folds, self.smooth_warming)

    def fit(self, sample: Sample) -> FittedBlend:
        ridge, memory = self._members()
        return self._joined(ridge.fit(_coarse(sample)), memory.fit(sample))

    def cross_validate(self, sample: Sample) -> CrossFit:
        ridge, memory = self._members()
        now, past = ridge.cross_validate(_coarse(sample)), memory.cross_validate(sample)
        fitted = self._joined(now.fitted, past.fitted)
        dynamic, weights = fitted.blended(now.dynamic, past.dynamic, sample)
        return CrossFit(fitted, past.predicted, dynamic, _details(weights))

    def predict(self, fitted: FittedBlend, train: Sample, run: Sample) -> Array:
        return self._members()[1].predict(fitted.memory, train, run)

    def apply(self, fitted: FittedBlend, train: Sample, run: Sample) -> tuple[Array, Details]:
        ridge, memory = self._members()
        now, first = ridge.apply(fitted.ridge, train, _coarse(run))
        past, second = memory.apply(fitted.memory, train, run)
        dynamic, weights = fitted.blended(now, past, run)
        return dynamic, first | second | _details(weights)


def _details(weights: Weights) -> Details:
    return {
        "blend_memory_weight": ((), weights.memory),
        "blend_pattern_weight": (("target",), weights.pattern),
        "trend_doubt": (("target",), weights.doubt),
        "trend_drift": (("target",), weights.drift),
    }


def _coarse(sample: Sample) -> Sample:
    """With the circulation on memory's grid, which spares ridge most of its work on a fine one."""
    if (past := past_of(sample)).grid == sample.grid:
        return sample
    maps = sample.past_circulation[past.at].reshape(-1, *past.grid.shape)
    return replace(sample, circulation=maps, grid=past.grid)


@compiled("smooth_warming")
def _blended(
    fields: tuple,
    index: ArrayLike,
    decades: Array,
    controls: Array,
    places: tuple,
    drift: Array,
    held: Array,
    smooth_warming: bool,
) -> tuple[Array, Weights]:
    """The temperature's, ridge's and memory's steps give the last, with each fold's own trend."""
    *means, controls = (
        seasonal_means(x, index, n_seasons=len(decades)) for x in (*fields, controls)
    )
    means = jnp.where(jnp.isfinite(sum(means))[None], jnp.stack(means), jnp.nan)
    size = jax.lax.stop_gradient(jnp.abs(jnp.nan_to_num(means)).max())

    def without(hidden: Array) -> tuple[Array, Weights]:
        shown = jnp.isfinite(means) & ~hidden[None, :, None]
        scaled = jnp.where(shown, divide(jnp.nan_to_num(means), size), jnp.nan)
        return _correction(scaled, decades, controls, places, drift, smooth_warming)

    corrections, weights = jax.lax.map(without, held)
    by_season = size * decades[:, None] * (held.T.astype(float) @ corrections)
    weights = jax.tree.map(lambda x: x.mean(axis=0), weights._replace(doubt=size * weights.doubt))
    return fields[2] + by_season[index], weights


def _correction(
    means: Array, decades: Array, controls: Array, places: tuple, drift: Array, smooth_warming: bool
) -> tuple[Array, Weights]:
    """What to add to the trend of memory."""
    total, ridge, memory = jnp.nan_to_num(fit_line(means.swapaxes(0, 1), decades).slope)
    anomaly, _, dynamic = jax.lax.stop_gradient(means)
    pooled = jnp.ones(len(total), bool)
    sampling, carried, residuals, swings = unexplained(
        anomaly, dynamic, decades, controls, drift, pooled
    )
    known = sampling > 0
    variance = jnp.where(known, sampling + carried, 1)
    lat, lon = jnp.deg2rad(jnp.asarray(places, float))
    area = jnp.where(known, jnp.cos(lat), 0)
    area = divide(area, area.sum())
    gram = unitless((residuals * area[None, :]) @ residuals.T)
    n_patterns = divide(jnp.trace(gram) ** 2, jnp.sum(gram**2))
    points = jnp.stack([jnp.cos(lat) * jnp.cos(lon), jnp.cos(lat) * jnp.sin(lon), jnp.sin(lat)])
    radius = _EARTH_RADIUS * jnp.sqrt(jnp.maximum(1 - jnp.sum((points @ area) ** 2), 0))
    large = _ramp(n_patterns, *_PATTERNS) * _ramp(radius, *_RADII)
    north = lat - area @ lat
    smooth = jnp.stack([north**power for power in range(3)], axis=1)

    def departure(values: Array, columns: Array, weight: Array) -> Array:
        gram = (columns.T * weight[None, :]) @ columns
        return values - columns @ solve_guarded(gram, columns.T @ (weight * values))

    # The map bears memory out as far as the slope of the total on its extra trend is significant.
    columns = jnp.column_stack([smooth, ridge])
    extra, left = jax.vmap(lambda x: departure(x, columns, area))(
        jnp.stack([memory - ridge, total])
    )
    slope = divide(area @ (extra * left), area @ extra**2)
    doubt = divide(area @ (left - slope * extra) ** 2, n_patterns * (area @ (slope * extra) ** 2))
    borne_out = large * jnp.clip(slope, 0, 1) * jnp.maximum(1 - 4 * doubt, 0)
    trust = jnp.maximum(1 - _ramp(drift, _ORDINARY_DRIFT, _FORCED_DRIFT), borne_out)
    trust = jax.lax.stop_gradient(trust)
    correction = (1 - trust) * (ridge - memory)
    adjusted = total - memory - correction

    def tried(pattern: Array) -> tuple[Array, Array]:
        spread = variance + pattern
        rest = departure(adjusted, smooth, area / spread)
        return area @ (rest**2 / spread + jnp.log(spread)), rest

    patterns = jnp.asarray(_PATTERN_SHARES, float) * (area @ variance)
    misfits, departures = jax.lax.map(tried, patterns)
    pattern, rest = patterns[best := jnp.argmin(misfits)], departures[best]
    # What circulation does not explain from year to year is no error of the dynamic part.
    explained = 1 - divide(
        jnp.sum(residuals**2, axis=0), jnp.sum((residuals + swings) ** 2, axis=0)
    )
    share = variance / (variance + pattern) * _ramp(explained, 0.0, 0.5) * large
    share = jnp.where(known & smooth_warming, share, 0)
    return correction + share * rest, Weights(
        trust, share, -correction / 2, drift - _UNDONE * share * jnp.maximum(drift - 1, 0)
    )


def _ramp(value: Array, low: float, high: float) -> Array:
    return jnp.clip((value - low) / (high - low), 0, 1)
