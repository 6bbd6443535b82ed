"""The run to adjust and the runs to train on, as samples on the same places."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from netcs_jax.core.adjustment.sample import BY_TIME, Sample
from netcs_jax.data.time.months import Years
from netcs_jax.data.units import anomaly_units, water_factor
from netcs_jax.errors import InputError
from netcs_jax.workflows.adjustment.loading import Flow, Loaded, Recipe, Selection, load_sample
from netcs_jax.workflows.adjustment.opening import Inputs
from netcs_jax.workflows.adjustment.parts import Layout, seasonal
from netcs_jax.workflows.adjustment.places import Domain, circulation_grid, moved, require_inside
from netcs_jax.workflows.adjustment.pooling import pooled, weather_of
from netcs_jax.workflows.adjustment.seasons import Season

MAX_RESULT_VALUES = 2**30
_MEMORY_DEGREES, _MOST_INDEX_CELLS = 2.0, 2000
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
    loaded: Loaded
    notes: list[str]

    @property
    def flow(self) -> Flow:
        return self.loaded.flows[0]


@dataclass(frozen=True)
class Needs:
    """What the methods ask of the data."""

    n_folds: int
    window: float
    past: bool
    n_fields: int
    recipe: Recipe
    library: int = 0
    """The least number of years for analogues."""


def prepare(
    inputs: Inputs,
    training: Sequence[tuple[Inputs, Years | None]],
    season_name: str | None,
    period: Years | None,
    needs: Needs,
) -> Study:
    """Check all that the dates and grids can tell, and only then read."""
    daily = all(each.daily for each in (inputs, *(x for x, _ in training)))
    season, places = Season.of(season_name, inputs.temperature), inputs.temperature.places
    selection = Selection.of(inputs.at_time_step(daily), season, period)
    others = [
        Selection.of(
            each._replace(temperature=moved(each.temperature, places)).at_time_step(daily),
            season,
            years,
        )
        for each, years in training
    ]
    _require_enough(selection, others, needs)

    temperatures = [each.temperature() for each in (selection, *others)]
    for values, other in zip(temperatures[1:], others, strict=True):
        values *= _unit_factor(selection, other)
    has_data = np.isfinite(temperatures[0]).any(axis=0)
    fitted = list(zip(temperatures[1:], others, strict=True)) or [(temperatures[0], selection)]
    seasons = sum(np.isfinite(seasonal(values, each.year)).sum(axis=0) for values, each in fitted)
    if not (live := np.flatnonzero(has_data & (seasons >= needs.n_folds))).size:
        raise InputError(f"No target has {needs.n_folds} complete seasons to train on")
    uncovered = has_data & ~np.any([np.isfinite(x).any(axis=0) for x, _ in fitted], axis=0)
    del fitted
    for field in (field for each in (selection, *others) for field in each.inputs.fields):
        require_inside(inputs.temperature, live, field)
    targets = places.points[0][live], places.points[1][live]
    grid = circulation_grid(inputs.circulation)
    # An index takes the whole of every field as its window.
    if (
        not getattr(places, "located", True)
        and (size := grid.size * len(inputs.fields)) > _MOST_INDEX_CELLS
    ):
        grid = grid.no_finer_than(
            float(np.ceil(np.sqrt(grid.cell_size * size / _MOST_INDEX_CELLS)))
        )
    domain = Domain.around(grid, *targets, needs.window / 2)
    coarse = grid.no_finer_than(_MEMORY_DEGREES) if min(grid.shape) > 16 else grid
    domains = domain, Domain.around(coarse, *targets, needs.window / 2) if needs.past else None
    runs: list[Loaded] = []
    lead = all(each.lead.any() for each in (selection, *others))
    for each in (selection, *others):
        values = temperatures.pop(0)
        values = values if len(live) == values.shape[1] else values[:, live]
        recipe = replace(needs.recipe, field_scales=runs[0].field_scales) if runs else needs.recipe
        runs.append(load_sample(each, values, targets, domains, recipe, lead))
    for other, theirs in zip(others, runs[1:], strict=True):
        for mine, flow in zip(runs[0].flows, theirs.flows, strict=True):
            _require_alike(selection, mine, other, flow)
        _require_like_spread(selection, runs[0].sample, other, theirs.sample)

    notes = _notes(selection, runs[0], int((has_data & ~uncovered).sum()) - len(live), needs)
    if uncovered.any():
        notes.append(
            f"{uncovered.sum()} targets lie where the training has no temperature, as outside its "
            "grid, and are left out."
        )
    if needs.past and not lead and season.name != "all":
        notes.append(
            "Some circulation lacks the months before the season, so memory starts with it."
        )
    if inputs.temperature.timeline.daily and not daily:
        notes.append("Some input is monthly, so monthly means were taken of the daily ones.")
    run, *rest = on_shared_cells([each.sample for each in runs])
    train = pooled(rest, run) if rest else run
    same = not rest or all(np.array_equal(vars(train)[x], vars(run)[x], True) for x in BY_TIME)
    return Study(run, run if same else train, selection, Layout(places, live), runs[0], notes)


def _require_enough(selection: Selection, others: list[Selection], needs: Needs) -> None:
    trained = sum(len(np.unique(each.year)) for each in others or [selection])
    if trained < needs.n_folds:
        raise InputError(
            f"Too few years for {needs.n_folds} folds: {trained} complete seasons to train on"
        )
    if trained < needs.library:
        raise InputError(
            f"The library is too short for analogues: {trained} years, and it needs "
            f"{needs.library}. Pass a longer run as train, or use another method"
        )
    if any(len(each.inputs.fields) != len(selection.inputs.fields) for each in others):
        raise InputError("Every run needs the same fields of circulation")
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


def _unit_factor(run: Selection, other: Selection) -> float:
    """What turns the other run's targets into this one's units."""
    records = other.inputs.temperature, run.inputs.temperature
    given, wanted = (anomaly_units(record.field) for record in records)
    if given == wanted or "" in (given, wanted):
        return 1.0
    # An amount in daily data is one a day.
    ends = [("", "")] + [(" day-1", ""), ("", " day-1")] * records[1].timeline.daily
    if factor := next(filter(None, (water_factor(given + a, wanted + b) for a, b in ends)), None):
        return factor
    raise InputError(
        f"{records[1].label} and {records[0].label} differ in units: {wanted} and {given}"
    )


def _require_like_spread(run: Selection, mine: Sample, other: Selection, theirs: Sample) -> None:
    records = run.inputs.temperature, other.inputs.temperature
    ratio = np.nanstd(mine.temperature) / np.nanstd(theirs.temperature)
    unknown = not all(anomaly_units(record.field) for record in records)
    if unknown and not 1 / _UNITS_APART < ratio < _UNITS_APART:
        raise InputError(
            f"{records[0].label} and {records[1].label} differ {max(ratio, 1 / ratio):.1f}-fold in "
            "spread; give both a units attribute"
        )


def on_shared_cells(samples: list[Sample]) -> list[Sample]:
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


def _notes(selection: Selection, loaded: Loaded, too_short: int, needs: Needs) -> list[str]:
    notes, run = [], loaded.sample
    if selection.incomplete:
        notes.append(f"Incomplete seasons left out: {', '.join(map(str, selection.incomplete))}.")
    if blank := int(np.isnan(run.circulation).all(axis=(1, 2)).sum()):
        notes.append(f"{blank} steps lack the circulation, and are missing in the result.")
    if too_short:
        notes.append(
            f"{too_short} targets have fewer than {needs.n_folds} complete seasons to train on, "
            "and are left out."
        )
    for flow in (flow for flow in loaded.flows if flow.rate):
        notes.append(f"Heights warm with the air: {flow.warming}. height_warming sets that rate.")
    if any(flow.kind == "other" for flow in loaded.flows):
        notes.append(
            "The circulation was not recognised. If it is a height, pass "
            "circulation_kind='height', or its warming will count as dynamic."
        )
    return notes
