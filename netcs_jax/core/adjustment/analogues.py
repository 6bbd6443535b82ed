"""Constructed circulation analogues (Deser et al. 2016; Pfleiderer et al., eq. 3)."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Real

from netcs_jax.core.adjustment.method import Adjustment, Details
from netcs_jax.core.adjustment.sample import Sample
from netcs_jax.core.adjustment.trends import seasonal_means
from netcs_jax.core.arrays import ArrayLike, check_count
from netcs_jax.core.checks import compiled
from netcs_jax.core.linalg.cholesky import least_pivot
from netcs_jax.core.linalg.solve import solve_positive, with_penalty
from netcs_jax.core.series.missing import by_gaps, centred, complete, inverse_spread
from netcs_jax.core.status import Result, Status, nan_unless_ok, status_if

_PAPER_NEAREST, _PAPER_DRAWN = 80, 50
LEAST_LIBRARY = 4


class Analogues(Result):
    """NaN at a step whose circulation is missing, and for a target with too short a library."""

    dynamic: Float[Array, "*batch time target"]
    """The mean over the draws."""
    spread: Float[Array, "*batch time target"]
    """The standard deviation over the draws."""


@compiled("n_nearest", "n_drawn", "n_draws", "degree", "detrend_circulation")
def analogues(
    key: PRNGKeyArray,
    circulation: Real[ArrayLike, "time cell"],
    library_circulation: Real[ArrayLike, "year cell"],
    library_temperature: Real[ArrayLike, "year target"],
    *,
    allowed: Bool[ArrayLike, "time year"],
    library_time: Real[ArrayLike, " year"] | None = None,
    n_nearest: int = _PAPER_NEAREST,
    n_drawn: int = _PAPER_DRAWN,
    n_draws: int = 100,
    degree: int = 2,
    detrend_circulation: bool = True,
) -> Analogues:
    """Rebuild each circulation anomaly from a library of the same calendar month.

    Of the `n_nearest` library fields, `n_drawn` are drawn and fitted to the field by least squares
    with no intercept, and the coefficients applied to the library's detrended temperatures. Both
    counts shrink in proportion where a library has fewer usable years than `n_nearest`, and no
    more are drawn than half the number of cells. Weigh the fields by √cos(latitude) first.

    Args:
        allowed: which library years each step may use; `~jnp.eye(n, dtype=bool)` when a run is its
            own library. The others enter neither the analogues nor the detrending.
        library_time: what the temperatures are detrended against, by a polynomial of `degree`.
        detrend_circulation: the library's too. The paper does not, which pairs a trend of the
            circulation with no temperature, and so loses it.

    Static: `n_nearest`, `n_drawn`, `n_draws`, `degree`, `detrend_circulation`.
    """
    size = len(library_circulation)
    time = jnp.arange(size, dtype=float) if library_time is None else library_time
    time = centred(time, jnp.ones(size, bool))
    check_count("n_drawn", n_drawn, 1)
    check_count("n_nearest", n_nearest, n_drawn)
    check_count("n_draws", n_draws, 1)
    check_count("degree", degree, 0)

    steps, cells = complete(jnp.vstack([circulation, library_circulation]))
    known, stocked = steps[: len(circulation)], steps[len(circulation) :]
    circulation = jnp.where(known[:, None] & cells[None, :], circulation, 0)
    library_circulation = jnp.where(stocked[:, None] & cells[None, :], library_circulation, 0)
    gram, cross = library_circulation @ library_circulation.T, circulation @ library_circulation.T
    time *= inverse_spread(time, stocked)
    basis = jnp.stack([time**power for power in range(degree + 1)], axis=1)

    def share(count: int, years: Array | int) -> Array:
        scaled = (count * jnp.minimum(years, n_nearest) + n_nearest // 2) // n_nearest
        return jnp.clip(scaled, 1, years)

    with jax.ensure_compile_time_eval():
        pool, most = int(share(n_nearest, size)), int(share(n_drawn, size))

    def rebuild(years: Array, values: Array) -> tuple[Array, Array]:
        def of_step(step: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            key, products, usable = step
            usable &= years
            count = usable.sum()
            used = jnp.where(usable[:, None], basis, 0)
            curve = solve_positive(with_penalty(used.T @ used, jnp.zeros(())), used.T)
            between = gram
            if detrend_circulation:
                products -= basis @ (curve @ products)
                between -= basis @ (curve @ between)
                between -= (between @ curve.T) @ basis.T
            distance = jnp.where(usable, jnp.diagonal(between) - 2 * products, jnp.inf)
            nearest = jnp.argsort(jax.lax.stop_gradient(distance))[:pool]
            drawn = jnp.minimum(share(n_drawn, count), jnp.maximum(cells.sum() // 2, 1))
            active = jnp.arange(most) < drawn

            def draw(key: Array) -> Array:
                luck = jax.random.uniform(key, (pool,), jnp.float32)
                luck = jnp.where(jnp.arange(pool) < share(n_nearest, count), luck, -1)
                picks = jax.lax.top_k(luck, most)[1]
                chosen = nearest[picks]
                system = jnp.where(
                    jnp.outer(active, active), between[chosen[:, None], chosen[None]], 0
                )
                # The least ridge that the dtype bears stands in for the pseudoinverse's cut-off.
                guard = 4 * least_pivot(gram.dtype) * jnp.diagonal(system)
                guarded, right = with_penalty(system, guard), jnp.where(active, products[chosen], 0)
                # A second pass takes the ridge's bias out again.
                beta = solve_positive(guarded, right + guard * solve_positive(guarded, right))
                return jnp.zeros(pool).at[picks].set(beta)

            weights = jax.vmap(draw)(jax.random.split(key, n_draws))
            detrended = values[nearest] - basis[nearest] @ (curve @ values)
            draws = jnp.where(count >= max(LEAST_LIBRARY, degree + 2), weights @ detrended, jnp.nan)
            return draws.mean(axis=0), draws.std(axis=0)

        return jax.lax.map(of_step, (jax.random.split(key, len(circulation)), cross, allowed))

    present = jnp.isfinite(library_temperature) & stocked[:, None]
    outputs = by_gaps(rebuild, library_temperature, present)
    valid = known[:, None] & present.any(axis=0, keepdims=True)
    dynamic, spread = (jnp.where(valid, output, jnp.nan) for output in outputs)
    status = status_if(jnp.isnan(dynamic).all() | ~cells.any(), Status.TOO_FEW_SAMPLES)
    return Analogues(status, nan_unless_ok(status, dynamic), nan_unless_ok(status, spread))


class AnalogueLibrary(eqx.Module):
    """Monthly means, from which `analogues` rebuilds each month of a sample."""

    circulation: Float[Array, "*batch month cell"]
    temperature: Float[Array, "*batch month target"]
    dates: tuple = eqx.field(static=True)
    """Each month's season, and its 12 × year + month − 1."""
    seed: int = eqx.field(static=True)
    detrend_circulation: bool = eqx.field(static=True)

    def rebuilt(self, sample: Sample) -> list[Array]:
        """The dynamic part, and its spread over the draws."""
        (year, month), of_step, field = _monthly(sample, sample.weighted_circulation)
        (stock_year, stock_month), found = np.array(self.dates), []
        for phase in np.unique(month % 12):
            mine, stock = (
                np.flatnonzero(month % 12 == phase),
                np.flatnonzero(stock_month % 12 == phase),
            )
            key = jax.random.fold_in(jax.random.key(self.seed), phase)
            library = (jnp.take(x, stock, 0) for x in (self.circulation, self.temperature))
            allowed = year[mine, None] != stock_year[stock]
            found.append(
                analogues(
                    key,
                    jnp.take(field, mine, 0),
                    *library,
                    allowed=allowed,
                    library_time=stock_month[stock],
                    detrend_circulation=self.detrend_circulation,
                )
            )
        steps = np.argsort(np.argsort(month % 12, kind="stable"))[of_step]
        return [
            jnp.take(jnp.concatenate([vars(x)[name] for x in found]), steps, 0)
            for name in ("dynamic", "spread")
        ]

    def __call__(self, sample: Sample) -> Array:
        return self.rebuilt(sample)[0]


class ConstructedAnalogues(Adjustment):
    """`analogues` of each month among the like months of other years."""

    seed: int = eqx.field(static=True, default=0)
    detrend_circulation: bool = eqx.field(static=True, default=True)
    least_years: int = eqx.field(static=True, default=25)
    """A shorter library is refused: its few analogues fit noise."""
    leaves_out_years: ClassVar[bool] = True
    by_season: ClassVar[bool] = False
    takes_covariates: ClassVar[bool] = False

    def fit(self, sample: Sample) -> AnalogueLibrary:
        dates, _, flow, warmth = _monthly(sample, sample.weighted_circulation, sample.temperature)
        dates = tuple(map(tuple, dates.tolist()))
        return AnalogueLibrary(flow, warmth, dates, self.seed, self.detrend_circulation)

    def apply(self, fitted: AnalogueLibrary, train: Sample, run: Sample) -> tuple[Array, Details]:
        dynamic, spread = fitted.rebuilt(run)
        return dynamic, {"analogue_spread": (("time", "target"), spread)}


def _monthly(sample: Sample, *fields: Any) -> Any:
    """The sample's months, the one that each step is in, and the fields' means over them."""
    dates, index = np.unique([sample.year, sample.date // 32], axis=1, return_inverse=True)
    means = (seasonal_means(x, index, n_seasons=dates.shape[1], least_share=0.75) for x in fields)
    return dates, index, *means
