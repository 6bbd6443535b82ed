"""Direct effect analysis (Pfleiderer et al., eq. 4)."""

from dataclasses import replace
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Real

from netcs_jax.core.adjustment.errors import circulation_drift, trend_errors
from netcs_jax.core.adjustment.folds import Folds, inner_errors, least, left_out_sets
from netcs_jax.core.adjustment.method import Details, Regression, free_columns
from netcs_jax.core.adjustment.sample import RUN_STRIDE, Sample
from netcs_jax.core.adjustment.trends import fit_line, seasonal_means
from netcs_jax.core.arrays import ArrayLike, Scalar, check_count, divide, shaped, unitless
from netcs_jax.core.checks import compiled
from netcs_jax.core.linalg.solve import inverse_factor, with_penalty
from netcs_jax.core.modes import pca
from netcs_jax.core.series.missing import by_gaps, centred, complete, inverse_spread
from netcs_jax.core.status import Result, Status, first_failure, nan_unless_ok, status_if

_MOST_OVERLAP = 0.25


class DirectEffect(Result):
    """A fitted model. A target without data has NaN."""

    warming: Float[Array, "*batch target"]
    """b, the coefficient of GMST."""
    n_modes: Int[Array, "*batch"]
    """J, the number of EOFs in the fit."""
    overlap: Float[Array, "*batch"]
    """The share of the variance that circulation explains which lies along b, and so is lost."""
    left_out: Float[Array, "*batch time target"] | None
    """The regression's prediction by a fit and a J that never saw the fold's temperature."""
    left_out_dynamic: Float[Array, "*batch time target"] | None
    """`dynamic`, with that fit's b."""
    patterns: Float[Array, "*batch cell mode"]
    coefficients: Float[Array, "*batch mode target"]
    """`circulation @ patterns @ coefficients` is the regression's circulation term."""

    def __call__(self, sample: Sample) -> Array:
        return self.dynamic(sample.temperature)

    @eqx.filter_jit
    def dynamic(self, temperature: Real[ArrayLike, "time target"]) -> Float[Array, "time target"]:
        """Y − (Yb)bᵀ/bᵀb, over the targets present at each step."""
        field = shaped("temperature", temperature, time=None, target=len(self.warming))
        return _projected(field, self.warming[None, :])


def _projected(field: Array, b: Array) -> Array:
    present = jnp.isfinite(field) & jnp.isfinite(b)
    field, b = jnp.where(present, field, 0), unitless(jnp.where(present, b, 0))
    along = divide(jnp.sum(field * b, axis=1), jnp.sum(b * b, axis=1))
    return jnp.where(present, field - along[:, None] * b, jnp.nan)


@compiled("n_modes")
def dea(
    circulation: Real[ArrayLike, "time cell"],
    temperature: Real[ArrayLike, "time target"],
    gmst: Real[ArrayLike, "time *column"],
    *,
    n_modes: int = 200,
    folds: Folds | None = None,
    penalty: Scalar = 0.0,
) -> DirectEffect:
    """Regress temperature on an intercept, GMST and the circulation's leading EOFs.

    Weigh the circulation by √cos(latitude) first; its gaps are treated as in `pca`. Differentiable
    in the data and the penalty.

    Args:
        gmst: further columns are covariates.
        n_modes: J or, with `folds`, its upper bound. Cut to the field's size. Static.
        folds: choose the J with the highest mean R² of the targets on them, and give `left_out`.
        penalty: a ridge penalty on the standardised EOF series. The paper has none.
    """
    check_count("n_modes", n_modes, 1)
    modes = pca(circulation, min(n_modes, *circulation.shape))
    steps, cells = complete(circulation)
    free, steps = free_columns(gmst, steps)
    n_free = free.shape[1]
    series = centred(
        jnp.where(steps[:, None] & cells[None], circulation, 0) @ modes.loadings, steps[:, None]
    )
    scale = inverse_spread(series, steps)[None, :]
    x = jnp.hstack([free, series * scale])
    present = jnp.isfinite(temperature) & steps[:, None]
    live, columns = present.any(axis=0), jnp.arange(x.shape[1])
    penalties = jnp.where(columns < n_free, 0, penalty)

    def orthogonal(gram: Array, moment: Array) -> tuple[Array, Array]:
        # The factor is triangular, so its leading rows answer every smaller J too.
        inverse = inverse_factor(with_penalty(gram, penalties), leading=True)
        return inverse, jnp.nan_to_num(inverse) @ moment

    def coefficients(gram: Array, moment: Array, count: Array) -> Array:
        inverse, projection = orthogonal(gram, moment)
        return jnp.where((columns < count + n_free)[:, None], inverse, 0).T @ projection

    count, counts = modes.count, jnp.zeros(0, int)
    if folds is not None:
        pairs, singles = left_out_sets(folds.count)

        def errors(rows: Array, y: Array) -> Array:
            """[fit, first or second fold, J, 1]: −R² summed over targets, up to a constant."""
            grams, moments = _fold_sums(folds, jnp.where(rows[:, None], x, 0), y)
            squares = jnp.sum(folds.split(y) ** 2, axis=1)

            def of_fit(step: tuple[Array, Array]) -> Array:
                index, kept = step
                inverse, c = orthogonal(*(jnp.tensordot(kept, s, 1) for s in (grams, moments)))
                # Not even the variances of an inner fit's R² may see the folds that it leaves out.
                seen = jnp.where(index < folds.count, kept, 1)
                spread = seen @ squares - divide((seen @ moments[:, 0]) ** 2, seen @ grams[:, 0, 0])
                scale = divide(jnp.ones(()), jnp.maximum(spread, 0))[None, :]

                def on(fold: Array) -> Array:
                    cross = inverse @ grams[fold] @ inverse.T
                    weights = 2 * jnp.tril(cross, -1) + jnp.diag(jnp.diagonal(cross))
                    gains = c * (weights @ c - 2 * inverse @ moments[fold]) * scale
                    return jnp.cumsum(gains.sum(axis=1, keepdims=True), axis=0)[n_free:]

                return jnp.stack([on((index + ahead) % folds.count) for ahead in (0, 1)])

            kept = (~np.vstack([pairs, singles])).astype(float)
            return jax.lax.map(of_fit, (jnp.arange(len(kept)), kept))

        table = jax.lax.stop_gradient(by_gaps(errors, temperature, present, summed=True))[..., 0]
        inner = inner_errors(table[: folds.count, 0], table[: folds.count, 1])
        count = jnp.minimum(1 + least(table[folds.count :, 0].sum(axis=0), 0), modes.count)
        counts = 1 + least(inner, 1)

    def fit(rows: Array, y: Array) -> tuple[Array, tuple | None]:
        used = jnp.where(rows[:, None], x, 0)
        if folds is None:
            return coefficients(used.T @ used, used.T @ y, count), None
        grams, moments = _fold_sums(folds, used, y)
        gram, moment = grams.sum(axis=0), moments.sum(axis=0)
        betas = jax.vmap(coefficients)(gram[None] - grams, moment[None] - moments, counts)
        return coefficients(gram, moment, count), (
            folds.join(folds.split(used) @ betas),
            betas[:, 1],
        )

    beta, by_fold = by_gaps(fit, temperature, present)
    b, maps = beta[1], beta[n_free:]
    status = first_failure(
        modes.status,
        status_if(~(penalty >= 0), Status.FAILED_INPUT),
        status_if(~live.any(), Status.TOO_FEW_SAMPLES),
        status_if(jnp.isnan(beta).any(), Status.ILL_CONDITIONED),
    )
    left_out = None, None
    if folds is not None:
        own_b = by_fold[1][jnp.asarray(folds.year) % folds.count]
        left_out = jnp.where(present, by_fold[0], jnp.nan), _projected(temperature, own_b)
        left_out = tuple(nan_unless_ok(status, x) for x in left_out)
    return DirectEffect(
        status=status,
        warming=nan_unless_ok(status, jnp.where(live, b, jnp.nan)),
        n_modes=count,
        overlap=nan_unless_ok(status, _overlap(maps, b)),
        left_out=left_out[0],
        left_out_dynamic=left_out[1],
        patterns=modes.loadings * scale,
        coefficients=nan_unless_ok(status, jnp.where(live[None, :], maps, jnp.nan)),
    )


def _overlap(maps: Array, pattern: Array) -> Array:
    along, effects = unitless(pattern), unitless(maps)
    return divide(jnp.sum((effects @ along) ** 2), (along @ along) * jnp.sum(effects**2))


def _fold_sums(folds: Folds, x: Array, y: Array) -> tuple[Array, Array]:
    across = folds.split(x).swapaxes(1, 2)
    return across @ across.swapaxes(1, 2), across @ folds.split(y)


class DEA(Regression):
    """`dea` with J up to `n_modes`. It fails if over 25 % of the weather is uniform or along b."""

    n_modes: int = eqx.field(static=True, default=200)
    may_refuse: ClassVar[bool] = True

    def regress(self, sample: Sample, score: bool) -> DirectEffect:
        data = sample.weighted_circulation, sample.temperature, sample.controls(sample.monthly_gmst)
        return _unless_small(dea(*data, n_modes=self.n_modes, folds=self.folds(sample)))

    def predict(self, fitted: DirectEffect, train: Sample, run: Sample) -> Array:
        return _term(fitted, run) + jnp.outer(run.monthly_gmst, fitted.warming)

    def apply(self, fitted: DirectEffect, train: Sample, run: Sample) -> tuple[Array, Details]:
        # `dynamic` leaves no residuals to judge it by, but b is only as good as its regression.
        # Of pooled runs the first stands for all.
        one = run.at(np.flatnonzero(run.year // RUN_STRIDE == run.year[0] // RUN_STRIDE))
        years, index = np.unique(one.year, return_inverse=True)
        anomaly, term, controls = (
            seasonal_means(x, index, n_seasons=len(years))
            for x in (one.temperature, _term(fitted, one), one.controls(one.annual_gmst))
        )
        year, area = years % RUN_STRIDE, np.ones(len(run.target_lat))
        errors = trend_errors(anomaly, term, year, controls, area, circulation_drift(one))
        doubt = errors.dynamic[:-1] * jnp.sign(fit_line(term, year).slope)
        return fitted(run), {
            "dea_modes": ((), fitted.n_modes),
            "dea_overlap": ((), fitted.overlap),
            "trend_doubt": (("target",), doubt),
        }


def _term(fitted: DirectEffect, run: Sample) -> Array:
    used = jnp.any(fitted.patterns != 0, axis=1)[None, :]
    return jnp.where(used, run.weighted_circulation, 0) @ fitted.patterns @ fitted.coefficients


@compiled()
def _unless_small(fit: DirectEffect) -> DirectEffect:
    # Few years give a noisy b, which can hide that the true one is nearly uniform.
    uniform = _overlap(jnp.nan_to_num(fit.coefficients), jnp.isfinite(fit.warming).astype(float))
    small = jnp.maximum(fit.overlap, uniform) > _MOST_OVERLAP
    status = first_failure(fit.status, status_if(small, Status.SMALL_DOMAIN))
    return replace(fit, status=status, warming=nan_unless_ok(status, fit.warming))
