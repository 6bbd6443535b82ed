"""`windowed_ridge` as a method of adjustment."""

from dataclasses import replace

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from netcs_jax.core.adjustment.method import Details, Regression, gap_labels, without_left_out
from netcs_jax.core.adjustment.sample import Sample
from netcs_jax.core.adjustment.tiles import windows
from netcs_jax.core.adjustment.windowed_ridge import (
    PENALTY_SHARES,
    WindowedRidge,
    candidate_penalties,
    windowed_ridge,
)
from netcs_jax.core.arrays import ArrayLike, Levels, Scalar, is_traced
from netcs_jax.core.status import Result, first_failure


class FittedRidge(Result):
    """The fits of one or two groups of targets."""

    groups: list[WindowedRidge]
    order: Int[ArrayLike, "*batch target"]
    """Each target's place among those of the groups."""
    left_out: Float[Array, "*batch time target"] | None = None
    left_out_dynamic: Float[Array, "*batch time target"] | None = None

    def joined(self, parts: list) -> Array:
        return parts[0] if len(parts) == 1 else jnp.concatenate(parts, -1)[..., self.order]

    @property
    def warming(self) -> Array:
        return self.joined([group.warming for group in self.groups])

    def __call__(self, sample: Sample) -> Array:
        return self.joined([group.dynamic(sample.flat_circulation) for group in self.groups])

    def sensitivity(self, row: ArrayLike, weight: ArrayLike, n_rows: int) -> Array:
        """See `Windows.maps`."""
        ends = np.cumsum([group.windows.n_targets for group in self.groups])[:-1].tolist()
        mine = jnp.split(jnp.argsort(self.order), ends)
        return sum(
            group.windows.maps(group.weights, jnp.asarray(row)[at], jnp.asarray(weight)[at], n_rows)
            for group, at in zip(self.groups, mine, strict=True)
        )  # pyright: ignore[reportReturnType]


class Ridge(Regression):
    """`windowed_ridge`, whose `penalty` is cross-validated unless it is one number."""

    penalty: Levels | None = None
    shares: tuple[float, ...] = eqx.field(static=True, default=PENALTY_SHARES, kw_only=True)
    """Of steps × predictors: the penalties to try if none is given."""
    least_share: Scalar = eqx.field(default=0.0, kw_only=True)

    def __check_init__(self) -> None:
        given = np.ravel(0 if self.penalty is None or is_traced(self.penalty) else self.penalty)
        if not (given.size and 0 <= given.min() <= given.max() < np.inf):
            raise ValueError(f"penalty must be zero or more, not {self.penalty}")

    def regress(self, sample: Sample, score: bool) -> FittedRidge:
        # The targets with the commonest gaps can share large tiles, apart from the others.
        labels = gap_labels(sample)
        common = labels == np.bincount(labels).argmax()
        apart = 0.5 <= common.mean() < 1
        groups, fits = (
            [np.flatnonzero(common), np.flatnonzero(~common)] if apart else [np.s_[:]],
            [],
        )
        options = {"folds": self.folds(sample), "score": score}
        for targets in groups:
            places = (
                sample.grid.lat,
                sample.grid.lon,
                sample.target_lat[targets],
                sample.target_lon[targets],
            )
            tiles = windows(*places, degrees=self.window, gaps=labels[targets])
            data = sample.flat_circulation, sample.temperature[:, targets]
            if (penalty := self.penalty) is None:
                least = self.least_share * len(sample.year) * np.prod(tiles.box)
                penalty = jnp.maximum(
                    candidate_penalties(self.shares, len(sample.year), tiles), least
                )
            controls = sample.controls(sample.gmst)
            fits.append(windowed_ridge(*data, controls, tiles, penalty=penalty, **options))
        status, order = (
            first_failure(*(fit.status for fit in fits)),
            np.argsort(np.argsort(~common, kind="stable")),
        )
        fitted = FittedRidge(status, list(map(without_left_out, fits)), order)
        names = ("left_out", "left_out_dynamic") * score
        return replace(fitted, **{x: fitted.joined([vars(fit)[x] for fit in fits]) for x in names})

    def apply(self, fitted: FittedRidge, train: Sample, run: Sample) -> tuple[Array, Details]:
        penalty = fitted.joined([group.penalty for group in fitted.groups])
        return fitted(run), {"ridge_penalty": (("target",), penalty)}
