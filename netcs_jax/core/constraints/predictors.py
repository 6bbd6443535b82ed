"""The signed numbers that a regression rests on."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Real

from netcs_jax.core.arrays import ArrayLike
from netcs_jax.core.checks import checked

MAX_PREDICTORS, MAX_KINDS = 300, 40


class Predictors(eqx.Module):
    """Each member's predictors, with NaN for missing, and the sets of them to average over."""

    values: Real[ArrayLike, "member predictor"]
    subsets: Bool[ArrayLike, "subset predictor"]
    odds: Real[ArrayLike, " subset"]
    """Their prior weights."""
    sizes: Real[ArrayLike, " predictor"]
    """How many predictors each one's kind has. They share the prior of a single one."""
    error: Real[ArrayLike, "predictor predictor"]
    """The covariance of the observation's error."""

    @staticmethod
    @checked
    def of(
        values: Real[ArrayLike, "member predictor"],
        kinds: Sequence[Any] | None = None,
        *,
        usual: Any = None,
        error: Real[ArrayLike, "predictor predictor"] | None = None,
    ) -> "Predictors":
        """The sets are each kind alone, and all together.

        Args:
            kinds: a label for each predictor, or None for one to leave unused (static). By default
                all are of one kind.
            usual: the kind that is known to predict, such as the trend. It is in every set, and
                alone it is the first set and has half of the prior.
            error: the covariance of the observed values' error. Internal variability is no part
                of it: the members show that.
        """
        count = values.shape[1]
        each = [0] * count if kinds is None else list(kinds)
        labels = sorted(dict.fromkeys(x for x in each if x is not None), key=lambda x: x != usual)
        if len(each) != count or not 0 < count <= MAX_PREDICTORS or len(labels) > MAX_KINDS:
            raise ValueError(
                f"There must be 1 to {MAX_PREDICTORS} predictors of up to {MAX_KINDS} kinds, with "
                f"one label each; there are {count} of {len(labels)}"
            )
        alone = np.array([[kind == x for kind in each] for x in labels], bool).reshape(-1, count)
        subsets = alone | alone[:1] if usual in labels else alone
        if len(labels) != 1 and not (len(labels) == 2 and usual in labels):
            subsets = np.vstack([subsets, alone.any(axis=0)])
        odds = np.ones(len(subsets))
        odds[0] = max(len(subsets) - 1, 1) if usual in labels else 1
        sizes = np.maximum(alone.sum(axis=1) @ alone, 1.0)
        error = np.zeros((count, count)) if error is None else error
        return Predictors(values, subsets, odds, sizes, error)
