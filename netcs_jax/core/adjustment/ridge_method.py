"""`windowed_ridge` as a method of adjustment."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from netcs_jax.core.adjustment.method import Details, Regression, gap_labels
from netcs_jax.core.adjustment.sample import Sample
from netcs_jax.core.adjustment.tiles import windows
from netcs_jax.core.adjustment.windowed_ridge import WindowedRidge, windowed_ridge
from netcs_jax.core.arrays import ArrayLike, Levels, is_traced
from netcs_jax.core.status import Result, first_failure


class FittedRidge(Result):
    """The fits of one or two groups of targets."""

    groups: list[WindowedRidge]
    order: Int[ArrayLike, "*batch target"]
    """Each target's place among those of the groups."""
    left_out: Float[Array, "*batch time target"] | None = None

    def joined(self, parts: list) -> Array:
        return parts[0] if len(parts) == 1 else jnp.concatenate(parts, -1)[..., self.order]

    @property
    def warming(self) -> Array:
        return self.joined([group.warming for group in self.groups])

    def __call__(self, sample: Sample) -> Array:
        return self.joined([group.dynamic(sample.flat_circulation) for group in self.groups])


class Ridge(Regression):
    """`windowed_ridge`, whose `penalty` is cross-validated unless it is one number."""

    penalty: Levels | None = None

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
        options = {"penalty": self.penalty, "folds": self.folds(sample), "score": score}
        for targets in groups:
            places = (
                sample.grid.lat,
                sample.grid.lon,
                sample.target_lat[targets],
                sample.target_lon[targets],
            )
            tiles = windows(*places, degrees=self.window, gaps=labels[targets])
            data = sample.flat_circulation, sample.temperature[:, targets], sample.gmst
            fits.append(windowed_ridge(*data, tiles, **options))
        status, order = (
            first_failure(*(fit.status for fit in fits)),
            np.argsort(np.argsort(~common, kind="stable")),
        )
        fitted = FittedRidge(status, [replace(fit, left_out=None) for fit in fits], order)
        return (
            replace(fitted, left_out=fitted.joined([fit.left_out for fit in fits]))
            if score
            else fitted
        )

    def apply(self, fitted: FittedRidge, train: Sample, run: Sample) -> tuple[Array, Details]:
        penalty = fitted.joined([group.penalty for group in fitted.groups])
        return fitted(run), {"ridge_penalty": (("target",), penalty)}
