"""The run to adjust and the runs to train on, as samples on the same places."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from netcs_jax.core.adjustment.sample import Sample
from netcs_jax.data.archive.circulation import Kind
from netcs_jax.data.time.months import Years
from netcs_jax.data.units import anomaly_units
from netcs_jax.errors import InputError
from netcs_jax.workflows.adjustment.loading import (
    Flow,
    Inputs,
    Selection,
    at_time_step,
    load_sample,
)
from netcs_jax.workflows.adjustment.parts import Layout, seasonal
from netcs_jax.workflows.adjustment.places import Domain, circulation_grid, moved, require_inside
from netcs_jax.workflows.adjustment.pooling import pooled, weather_of
from netcs_jax.workflows.adjustment.seasons import Season

MAX_RESULT_VALUES = 2**30
_MEMORY_DEGREES = 2.0
_MOST_SPREAD_RATIO, _MOST_HEIGHT_DIFFERENCE = 4.0, 500.0
# Under the 1.8 of Fahrenheit.
_UNITS_APART = 1.5


@dataclass(frozen=True, eq=False)
class Study:
    run: Sample
    train: Sample
    """The run itself, where there is no other."""
    selection: Selection
    layout: Layout
    flow: Flow
    notes: list[str]


@dataclass(frozen=True)
class Needs:
    """What the methods ask of the data."""

    n_folds: int
    window: float
    past: bool
    n_fields: int
    kind: Kind | None


def prepare(
    inputs: Inputs,
    training: Sequence[tuple[Inputs, Years | None]],
    season_name: str | None,
    period: Years | None,
    needs: Needs,
) -> Study:
    """Check all that the dates and grids can tell, and only then read."""
    daily = all(r.timeline.daily for each in (inputs, *(x for x, _ in training)) for r in each[:2])
    season, places = Season.of(season_name, inputs.temperature), inputs.temperature.places
    selection = Selection.of(at_time_step(inputs, daily), season, period)
    others = [
        Selection.of(
            at_time_step(each._replace(temperature=moved(each.temperature, places)), daily),
            season,
            years,
        )
        for each, years in training
    ]
    _require_enough(selection, others, needs)

    temperatures = [each.temperature() for each in (selection, *others)]
    has_data = np.isfinite(temperatures[0]).any(axis=0)
    fitted = list(zip(temperatures[1:], others, strict=True)) or [(temperatures[0], selection)]
    seasons = sum(np.isfinite(seasonal(values, each.year)).sum(axis=0) for values, each in fitted)
    if not (live := np.flatnonzero(has_data & (seasons >= needs.n_folds))).size:
        raise InputError(f"No target has {needs.n_folds} complete seasons to train on")
    for each in (selection, *others):
        require_inside(inputs.temperature, live, each.inputs.circulation)
    targets = places.points[0][live], places.points[1][live]
    grid = circulation_grid(inputs.circulation)
    domain = Domain.around(grid, *targets, needs.window / 2)
    coarse = grid.no_finer_than(_MEMORY_DEGREES) if min(grid.shape) > 16 else grid
    domains = domain, Domain.around(coarse, *targets, needs.window / 2) if needs.past else None
    samples, flows = [], []
    lead = all(each.lead.any() for each in (selection, *others))
    for each in (selection, *others):
        values = temperatures.pop(0)
        values = values if len(live) == values.shape[1] else values[:, live]
        sample, flow = load_sample(each, values, targets, domains, needs.kind, lead)
        samples.append(sample)
        flows.append(flow)
    for other, flow, sample in zip(others, flows[1:], samples[1:], strict=True):
        _require_alike(selection, flows[0], other, flow)
        _require_same_units(selection, samples[0], other, sample)

    notes = _notes(selection, samples[0], flows[0], int(has_data.sum()) - len(live), needs)
    if needs.past and not lead and season.name != "all":
        notes.append(
            "Some circulation lacks the months before the season, so memory starts with it."
        )
    if inputs.temperature.timeline.daily and not daily:
        notes.append("Some input is monthly, so monthly means were taken of the daily ones.")
    run, *rest = _on_shared_cells(samples)
    return Study(
        run, pooled(rest, run) if rest else run, selection, Layout(places, live), flows[0], notes
    )


def _require_enough(selection: Selection, others: list[Selection], needs: Needs) -> None:
    trained = sum(len(np.unique(each.year)) for each in others or [selection])
    if trained < needs.n_folds:
        raise InputError(
            f"Too few years for {needs.n_folds} folds: {trained} complete seasons to train on"
        )
    if (count := len(np.unique(selection.year))) < 3:
        raise InputError(f"Too few years for a trend: {count} complete seasons")
    size = needs.n_fields * len(selection.year) * len(selection.inputs.temperature.places.points[0])
    if size > MAX_RESULT_VALUES:
        raise InputError(
            f"The result would take {8 * size / 1e9:.0f} GB, past the limit of "
            f"{8 * MAX_RESULT_VALUES / 1e9:.1f} GB; choose a season, a region or fewer methods"
        )


def _require_alike(run: Selection, flow: Flow, other: Selection, theirs: Flow) -> None:
    labels = f"{run.inputs.circulation.label} and {other.inputs.circulation.label}"
    if flow.kind != theirs.kind:
        raise InputError(f"{labels} are different kinds of field: {flow.kind} and {theirs.kind}")
    ratio = np.nanstd(flow.values[::7]) / np.nanstd(theirs.values[::7])
    if not 1 / _MOST_SPREAD_RATIO < ratio < _MOST_SPREAD_RATIO:
        raise InputError(
            f"{labels} differ {max(ratio, 1 / ratio):.0f}-fold in spread; are their units right?"
        )
    if not at_one_level(flow, theirs.level):
        raise InputError(
            f"{labels} are at different levels: {flow.level:.0f} and {theirs.level:.0f} m"
        )
    if flow.hemispheric != theirs.hemispheric:
        raise InputError(
            f"Only one of {labels} circles the globe, so the warming of their heights would be "
            "removed in different ways. Cut both to the same region"
        )


def at_one_level(flow: Flow, mean: float) -> bool:
    """Whether a field with this mean could be at the flow's level; anomalies could be at any."""
    raw_heights = flow.kind == "height" and min(flow.level, mean) > _MOST_HEIGHT_DIFFERENCE
    return not raw_heights or abs(flow.level - mean) <= _MOST_HEIGHT_DIFFERENCE


def _require_same_units(run: Selection, mine: Sample, other: Selection, theirs: Sample) -> None:
    records = run.inputs.temperature, other.inputs.temperature
    both, units = (
        f"{records[0].label} and {records[1].label}",
        {anomaly_units(r.field) for r in records},
    )
    if len(units - {""}) > 1:
        raise InputError(f"{both} differ in units: {' and '.join(sorted(units))}")
    ratio = np.nanstd(mine.temperature) / np.nanstd(theirs.temperature)
    if "" in units and not 1 / _UNITS_APART < ratio < _UNITS_APART:
        raise InputError(
            f"{both} differ {max(ratio, 1 / ratio):.1f}-fold in spread; give both a units attribute"
        )


def _on_shared_cells(samples: list[Sample]) -> list[Sample]:
    """Blank, in every run, the cells of circulation that any of them lacks."""
    if len(samples) > 1:
        for fields in (
            [s.circulation for s in samples],
            [s.past_circulation for s in samples if s.past],
        ):
            lacking = np.any([np.isnan(values).all(axis=0) for values in fields], axis=0)
            for values in fields:
                values[:, lacking] = np.nan
    # Runs on 360 and on 365 days share the longer year.
    n_phases = max(sample.n_phases for sample in samples)
    return [
        replace(
            s,
            n_phases=n_phases,
            phase=s.phase * n_phases // s.n_phases,
            weather=(weather_of(s.circulation, s.date),),
        )
        for s in samples
    ]


def _notes(
    selection: Selection, run: Sample, flow: Flow, too_short: int, needs: Needs
) -> list[str]:
    notes = []
    if selection.incomplete:
        notes.append(f"Incomplete seasons left out: {', '.join(map(str, selection.incomplete))}.")
    if blank := int(np.isnan(run.circulation).all(axis=(1, 2)).sum()):
        notes.append(f"{blank} steps lack the circulation, and are missing in the result.")
    if too_short:
        notes.append(
            f"{too_short} targets have fewer than {needs.n_folds} complete seasons to train on, "
            "and are left out."
        )
    if "GMST" in flow.warming:
        notes.append(
            f"Heights warm with the air: {flow.warming}. A uniform trend of the "
            "circulation cannot be told from that."
        )
    if flow.kind == "other":
        notes.append(
            "The circulation was not recognised. If it is a height, pass "
            "circulation_kind='height', or its warming will count as dynamic."
        )
    return notes
