"""Ridge regression of each target on the circulation around it (Pfleiderer et al., eq. 1)."""

from functools import reduce

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from netcs_jax.core.adjustment.elimination import solve_windows, window_mask
from netcs_jax.core.adjustment.folds import (
    Folds,
    inner_errors,
    least,
    left_out_sets,
    left_out_terms,
)
from netcs_jax.core.adjustment.method import free_columns
from netcs_jax.core.adjustment.tiles import Windows, take
from netcs_jax.core.arrays import ArrayLike, shaped
from netcs_jax.core.checks import compiled
from netcs_jax.core.linalg.cholesky import least_pivot
from netcs_jax.core.linalg.solve import with_penalty
from netcs_jax.core.series.missing import centred, complete, inverse_spread, shared_steps
from netcs_jax.core.status import Result, Status, first_failure, nan_unless_ok, status_if

# Shares of the window's total variance, steps × predictors.
PENALTY_SHARES = tuple((10.0 ** np.arange(-7, 1)).tolist())


def candidate_penalties(shares: tuple[float, ...], steps: int, windows: Windows) -> np.ndarray:
    """Those that do not drown in the rounding of float32."""
    each = np.array(shares) * np.prod(windows.box)
    return steps * each[10 * least_pivot(jnp.result_type(float)) <= each]


class WindowedRidge(Result):
    """A fitted model. A target without data has NaN."""

    weights: Float[Array, "*batch tile column slot"]
    """The coefficients per unit of circulation, in the layout of `windows`."""
    warming: Float[Array, "*batch target"]
    """The coefficient of GMST."""
    penalty: Float[Array, "*batch target"]
    left_out: Float[Array, "*batch time target"] | None
    """The prediction from circulation and GMST by a fit and a penalty that never saw the fold."""
    left_out_dynamic: Float[Array, "*batch time target"] | None
    """Its circulation term."""
    windows: Windows

    @eqx.filter_jit
    def dynamic(self, circulation: Real[ArrayLike, "time cell"]) -> Float[Array, "time target"]:
        """The circulation term for anomalies on the same grid; NaN at steps that are missing."""
        field = shaped("circulation", circulation, time=None, cell=self.windows.n_cells)

        def of_tile(tile: tuple[Array, Array]) -> Array:
            values, weights = take(field, tile[0]), tile[1]
            lacking = jnp.any(~jnp.isfinite(values) & jnp.any(jnp.abs(weights) > 0, 1)[None], 1)
            term = jnp.matmul(
                jnp.where(jnp.isfinite(values), values, 0), weights, precision="highest"
            )
            return jnp.where(lacking[:, None], jnp.nan, term)

        return self.windows.place(jax.lax.map(of_tile, (self.windows.columns, self.weights)))

    def pattern(self, target: int) -> Float[Array, " cell"]:
        """One target's coefficients on the circulation's grid."""
        targets = jnp.asarray(self.windows.targets)
        tile, slot = jnp.divmod(jnp.argmax(targets == target), targets.shape[1])
        columns = jnp.asarray(self.windows.columns)[tile]
        empty = jnp.zeros(self.windows.n_cells, self.weights.dtype)
        return empty.at[columns].add(self.weights[tile, :, slot], mode="drop")


@compiled("score")
def windowed_ridge(
    circulation: Real[ArrayLike, "time cell"],
    temperature: Real[ArrayLike, "time target"],
    gmst: Real[ArrayLike, "time *column"],
    windows: Windows,
    *,
    penalty: Real[ArrayLike, "*candidate"] | None = None,
    folds: Folds | None = None,
    score: bool = False,
) -> WindowedRidge:
    """Regress each target on an intercept and GMST, unpenalised, and its standardised window.

    Steps at which the circulation is wholly missing are left out, and so is any cell with a gap in
    the rest. Targets in one tile must share their gaps: see `gaps` of `windows`. Differentiable in
    the data and the penalty.

    Args:
        gmst: further columns are covariates, which have no penalty either.
        penalty: λ of RSS + λ·|β|², or several, among which each target takes the one with the least
            error on `folds`. By default 10⁻⁷, 10⁻⁶, … 1 times steps × predictors, less
            those that drown in the rounding of float32.
        score: also give `left_out`, by nested cross-validation. Static.
    """
    field = shaped("circulation", circulation, time=None, cell=windows.n_cells)
    targets = shaped("temperature", temperature, time=len(field), target=windows.n_targets)
    if penalty is None:
        penalty = candidate_penalties(PENALTY_SHARES, len(field), windows)
    penalties = jnp.ravel(penalty)
    if folds is None and (score or len(penalties) > 1):
        raise ValueError("Scoring, and choosing among penalties, need folds")
    if folds is None or not (score or len(penalties) > 1):
        folds = Folds(np.arange(len(field))[None], np.zeros(len(field), int), 1)
    steps, cells = complete(field)
    free, steps = free_columns(gmst, steps)
    n_free = free.shape[1]
    mask = window_mask(windows.block, windows.box)
    mask = jnp.pad(mask, ((n_free, 0), (0, 0)), constant_values=True).astype(float)
    mask = mask.repeat(np.shape(windows.targets)[1] // mask.shape[1], axis=1)

    def of_tile(tile: tuple[Array, Array]) -> tuple:
        columns, slots = tile
        x = centred(take(field, columns), steps[:, None] & take(cells, columns, False)[None, :])
        scale = inverse_spread(x, steps)
        x = jnp.hstack([free, x * scale[None, :]])
        y = take(targets, slots, np.nan)
        present = jnp.isfinite(y) & steps[:, None]
        rows, shared = shared_steps(present)
        x, y = folds.split(jnp.where(rows[:, None], x, 0)), folds.split(jnp.where(present, y, 0))
        beta, chosen, by_fold = _cross_validate(x, y, penalties, mask, windows, n_free, score)
        live = jnp.where(present.any(axis=0, keepdims=True), 1, jnp.nan).astype(float)
        left_out = left_out_terms(folds, x, by_fold, n_free, present) if score else (None, None)
        outputs = beta[1] * live[0], penalties[chosen] * live[0], left_out
        return beta[n_free:] * scale[:, None] * live, outputs, shared, jnp.isnan(beta).any()

    weights, outputs, shared, singular = jax.lax.map(of_tile, (windows.columns, windows.targets))
    status = first_failure(
        status_if(~shared.all() | ~jnp.all(penalties >= 0), Status.FAILED_INPUT),
        status_if(steps.sum() <= n_free, Status.TOO_FEW_SAMPLES),
        status_if(singular.any(), Status.ILL_CONDITIONED),
    )
    warming, chosen, (predicted, term) = jax.tree.map(
        lambda x: nan_unless_ok(status, windows.place(x)), outputs
    )
    weights = nan_unless_ok(status, weights)
    return WindowedRidge(status, weights, warming, chosen, predicted, term, windows)


def _cross_validate(
    x: Array, y: Array, penalties: Array, mask: Array, windows: Windows, n_free: int, score: bool
) -> tuple[Array, Array, Array]:
    """One tile's coefficients, its choice among penalties, and those without each fold."""
    n_folds, n_slots = len(x), y.shape[2]
    across = x.swapaxes(1, 2)
    grams, moments = across @ x, across @ y
    penalised = (jnp.arange(x.shape[2]) >= n_free).astype(float)

    def solve(gram: Array, moment: Array, penalty: Array) -> Array:
        matrix = with_penalty(gram, penalty * penalised)
        # Outside its window a slot's system is the identity, which its zeros there satisfy.
        return jax.lax.custom_linear_solve(
            lambda beta: mask * (matrix @ (mask * beta)) + (1 - mask) * beta,
            mask * moment,
            lambda _, b: (
                solve_windows(matrix, b, windows.block, windows.box, n_free) + (1 - mask) * b
            ),
            symmetric=True,
        )

    pairs, singles = left_out_sets(n_folds)
    tuned, none = len(penalties) > 1, np.zeros((1, n_folds), bool)
    sets = np.vstack(
        [pairs[: n_folds * (score and tuned)], singles[: n_folds * (n_folds > 1)], none]
    )
    # Each fit keeps the penalty that the fits before it point to. Errors are [fit, fold, λ, slot].
    first_single = len(sets) - 1 - n_folds

    def choices(errors: Array) -> Array:
        if not tuned:
            return jnp.zeros((len(sets), n_slots), int)
        overall = errors[first_single:-1, 0].sum(axis=0)
        choice = jnp.tile(least(overall, 0)[None], (len(sets), 1))
        if score:
            inner = inner_errors(errors[:n_folds, 0], errors[:n_folds, 1])
            choice = choice.at[n_folds:-1].set(least(inner, 1))
        return choice

    def fit(errors: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        index, kept = step
        gram, moment = (
            reduce(jnp.add, (kept[k] * each[k] for k in range(n_folds)))
            for each in (grams, moments)
        )
        taken = jnp.any(choices(errors)[-1][None] == jnp.arange(len(penalties))[:, None], axis=1)

        def if_needed(step: tuple[Array, Array]) -> Array:
            return jax.lax.cond(step[1], lambda: solve(gram, moment, step[0]), lambda: 0 * moment)

        betas = jax.lax.map(if_needed, (penalties, taken | (index < len(sets) - 1)))
        if tuned:
            scored = (index + jnp.arange(2 if score else 1)) % n_folds
            misses = y[scored][:, None] - jnp.einsum("frc,lcs->flrs", x[scored], betas)
            errors = errors.at[index].set(jax.lax.stop_gradient(jnp.sum(misses**2, axis=2)))
        return errors, jnp.take_along_axis(betas, choices(errors)[index][None, None], axis=0)[0]

    errors = jnp.zeros((len(sets), 2 if score else 1, len(penalties), n_slots))
    errors, betas = jax.lax.scan(fit, errors, (jnp.arange(len(sets)), jnp.asarray(~sets, float)))
    return betas[-1], choices(errors)[-1], betas[first_single:-1]
