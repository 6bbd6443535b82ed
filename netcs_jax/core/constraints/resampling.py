"""How far a forecast's median moves when members, models or references are drawn anew."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Int, Real

from netcs_jax.core.arrays import ArrayLike
from netcs_jax.core.checks import checked
from netcs_jax.core.constraints.constraint import Constraint, Evidence, Forecast
from netcs_jax.core.constraints.perfect_model import forecasts
from netcs_jax.core.constraints.quantile import row_quantiles
from netcs_jax.core.loops import in_chunks


class Draws(eqx.Module):
    """Resamples with replacement. Where there is nothing to choose among, there are none."""

    members: Int[ArrayLike, "member_draw member"]
    """For each member, another of its model."""
    models: Int[ArrayLike, "model_draw model"]
    """How often each model is drawn."""
    references: list[Any]
    """For each diagnostic, the references' shares [draw, reference]."""


class Medians(eqx.Module):
    """The forecast's median in each draw."""

    members: Real[ArrayLike, " member_draw"]
    models: Real[ArrayLike, " model_draw"]
    references: Real[ArrayLike, " reference_draw"]


@checked
def draw_resamples(
    seed: int,
    count: int,
    model: Int[ArrayLike, " member"],
    known: Bool[ArrayLike, " model"],
    n_references: Sequence[int],
) -> Draws:
    """`count` draws among the models with a `known` target, on the host.

    Diagnostics with the same `n_references` draw the same references.
    """
    sizes, by_model = np.bincount(model), np.argsort(model, kind="stable").astype(np.int32)
    of_models, of_members, of_references = (np.random.default_rng([seed, at]) for at in range(3))
    starts, draws = (np.cumsum(sizes) - sizes)[model], range(count * (sizes[known].max() > 1))
    members = np.array([by_model[starts + of_members.integers(sizes[model])] for _ in draws])
    kinds = sorted(set(n_references))
    shares = [
        {n: of_references.multinomial(n, np.full(n, 1 / n)) / n for n in kinds}
        for _ in range(count * (kinds[-1] > 1))
    ]
    return Draws(
        members.reshape(-1, len(model)).astype(np.int32, copy=False),
        of_models.multinomial(known.sum(), known / known.sum(), count),
        [np.reshape([each[n] for each in shares], (-1, n)) for n in n_references],
    )


@checked
def resampled_medians(
    method: Constraint,
    evidence: Evidence,
    forecast: Forecast,
    by_reference: Sequence[Any],
    draws: Draws,
) -> Medians:
    """The medians of the method's `forecast` under `draws`.

    `by_reference` holds each diagnostic's distances [member, reference]. The fit stays as it is,
    since it comes from the members alone; for other models the weights are only counted anew.
    """
    targets, stack = forecast.values, by_reference[0].__array_namespace__().stack
    evidence = method.prepare(evidence, targets)

    def medians(observe: Any, *draws: Any) -> Any:
        def of_chunk(*draws: Any) -> Any:
            found = forecasts(method, evidence, targets, stack(observe(*draws), 1))
            return row_quantiles(targets, found.weights, [0.5])[:, 0]

        return in_chunks(of_chunk, 1024, *draws, pad=False) if len(draws[0]) else np.zeros(0)

    return Medians(
        medians(lambda drawn: [x.mean(axis=1)[drawn] for x in by_reference], draws.members),
        row_quantiles(targets, draws.models.astype(float) * forecast.weights[None], [0.5])[:, 0],
        medians(
            lambda *s: [a @ b.T for a, b in zip(s, by_reference, strict=True)], *draws.references
        ),
    )
