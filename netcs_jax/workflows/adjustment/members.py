"""The members of an ensemble on the same places and seasons, and one fit for all of them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from netcs_jax.data.time.months import Years
from netcs_jax.errors import InputError
from netcs_jax.workflows.adjustment.fitting import Fitter, Outcome
from netcs_jax.workflows.adjustment.opening import Inputs
from netcs_jax.workflows.adjustment.pooling import pooled, seen_steps
from netcs_jax.workflows.adjustment.preparation import Needs, Study, on_shared_cells, prepare


def prepare_members(
    runs: dict[Any, Inputs],
    training: dict[Any, list],
    season: str | None,
    period: Years | None,
    needs: Needs,
) -> dict[Any, Study]:
    studies: dict[Any, Study] = {}
    for label, inputs in runs.items():
        study = studies[label] = prepare(inputs, training[label], season, period, needs)
        first = next(iter(studies.values()))
        needs = replace(needs, recipe=replace(needs.recipe, field_scales=first.loaded.field_scales))
        if not np.array_equal(study.layout.live, first.layout.live):
            raise InputError(
                f"Member {label} has data at other places than the first; mask them alike"
            )
    return studies


def pool(fitter: Fitter, studies: list[Study]) -> Iterator[Outcome]:
    """Each member's outcome from one fit. A fold holds years of every member."""
    samples = on_shared_cells([study.run for study in studies])
    for at, sample in enumerate(samples):
        if seen_steps(sample, [other.weather[0] for other in samples[:at]]).any():
            raise InputError(
                "Members share their weather, so they cannot be pooled; pass members='apart'"
            )
    whole = pooled(samples, None)
    found, end = fitter(replace(studies[0], run=whole, train=whole)), 0
    for sample in samples:
        rows = slice(end, end := end + len(sample.year))
        details = {
            name: (dims, values[rows] if dims[:1] == ("time",) else values, *attrs)
            for name, (dims, values, *attrs) in found.details.items()
        }
        warmed = None if found.warmed is None else found.warmed[rows]
        yield Outcome(found.fitted, found.predicted[rows], found.dynamic[rows], details, warmed)
