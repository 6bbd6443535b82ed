"""Ridge regression with unpenalised columns."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Real

from netcs_jax.core.arrays import ArrayLike, shaped
from netcs_jax.core.checks import compiled
from netcs_jax.core.linalg.solve import solve_positive, with_penalty
from netcs_jax.core.series.missing import by_gaps
from netcs_jax.core.status import Result, Status, first_failure, nan_unless_ok, status_if

MAX_PREDICTORS = 10_000


class RidgeFit(Result):
    """Each field ends in a target axis if `y` does. A target without data has NaN."""

    coefficients: Float[Array, "..."]
    """β [predictor], one for each column of `x`."""
    unpenalized: Float[Array, "..."]
    """γ [column], one for each column of `unpenalized`."""
    fitted: Float[Array, "..."]
    """xβ + uγ [time], also at steps that were not kept; NaN where a predictor is missing."""


@compiled()
def ridge(
    x: Real[ArrayLike, "time predictor"],
    y: Real[ArrayLike, "time *target"],
    penalty: Real[ArrayLike, "*each"],
    *,
    unpenalized: Real[ArrayLike, "time *column"] | Bool[ArrayLike, " predictor"] | None = None,
    keep: Bool[ArrayLike, " time"] | None = None,
) -> RidgeFit:
    """Minimise |y − xβ − uγ|² + penalty·|β|² (Pfleiderer et al., eq. 2).

    Nothing is scaled and no intercept is added. A step counts for a target where it is kept and
    neither the target nor any predictor is missing. Differentiable in the data and the penalty.

    Args:
        y: one target [time] or several [time, target], each with its own gaps.
        penalty: one number, or one a predictor.
        unpenalized: further columns u, such as ones and GMST; or a mask of the columns of `x`.
    """
    steps, width = x.shape
    if width > MAX_PREDICTORS:
        raise ValueError(
            f"{width:,} predictors are past the limit of {MAX_PREDICTORS:,}, and would need "
            f"{24 * width**2 / 1e9:.0f} GB"
        )
    several = jnp.ndim(y) > 1
    targets = shaped("y", y, time=steps, target=None) if several else shaped("y", y, time=steps)
    targets = targets.reshape(steps, -1)
    penalties = shaped("penalty", penalty, **({"predictor": width} if jnp.ndim(penalty) else {}))
    penalties = jnp.broadcast_to(penalties, width)
    free = jnp.zeros((steps, 0)) if unpenalized is None else jnp.asarray(unpenalized)
    if free.dtype == bool:
        penalties = jnp.where(shaped("unpenalized", free, bool, predictor=width), 0, penalties)
        free = jnp.zeros((steps, 0))
    free = shaped("unpenalized", free[:, None] if free.ndim == 1 else free, time=steps, column=None)
    known = jnp.isfinite(x).all(axis=1) & jnp.isfinite(free).all(axis=1)
    x, free = jnp.where(known[:, None], x, 0), jnp.where(known[:, None], free, 0)
    kept = known if keep is None else known & keep
    present = jnp.isfinite(targets) & kept[:, None]

    def fit(rows: Array, values: Array) -> tuple[Array, Array]:
        # Partialling out first keeps a large mean, as of pressure, from swamping the Gram matrix.
        u, data = (jnp.where(rows[:, None], a, 0) for a in (free, jnp.hstack([x, values])))
        onto = u.T @ data
        if u.size:
            onto = solve_positive(with_penalty(u.T @ u, jnp.zeros(())), onto)
            data -= u @ onto
        products = data[:, :width].T @ data
        beta = solve_positive(with_penalty(products[:, :width], penalties), products[:, width:])
        return beta, onto[:, width:] - onto[:, :width] @ beta

    beta, gamma = by_gaps(fit, targets, present)
    live = present.any(axis=0, keepdims=True)
    status = first_failure(
        status_if(~jnp.all(penalties >= 0), Status.FAILED_INPUT),
        status_if(~live.any(), Status.TOO_FEW_SAMPLES),
        status_if(jnp.isnan(beta).any() | jnp.isnan(gamma).any(), Status.ILL_CONDITIONED),
    )
    fitted = jnp.where(known[:, None], x @ beta + free @ gamma, jnp.nan)
    outputs = (nan_unless_ok(status, jnp.where(live, a, jnp.nan)) for a in (beta, gamma, fitted))
    return RidgeFit(status, *(a if several else a[:, 0] for a in outputs))
