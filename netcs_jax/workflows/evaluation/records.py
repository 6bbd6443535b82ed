"""Which years of which runs are compared. A longer record finds more links, so all are equal."""

from netcs_jax.data.archive.run import CMIP_VARIABLES, Run
from netcs_jax.data.time.months import Years
from netcs_jax.errors import InputError, naming
from netcs_jax.workflows.evaluation.streaming import Record

MIN_YEARS = 3


def choose_records(
    references: list[Run], members: list[Run], period: Years | None, segment_years: int | None
) -> tuple[list[Record], list[Record]]:
    """One record a run over a common period, or else equal segments of each run's own years."""
    runs = [*references, *members]
    known = {run.variable: run for run in runs if run.variable in CMIP_VARIABLES}
    if len(known) > 1 and not known.keys() <= {"tos", "ts", "tas"}:
        held = " and ".join(f"{name} in {run.label}" for name, run in known.items())
        raise InputError(f"Networks of different variables cannot be compared: {held}")
    if period is None and segment_years is None:
        first, last = (
            max(runs, key=lambda r: _whole_years(r)[0]),
            min(runs, key=lambda r: _whole_years(r)[1]),
        )
        period = _whole_years(first)[0], _whole_years(last)[1]
        if period[0] > period[1]:
            raise InputError(
                f"{first.label} and {last.label} share no whole year; for control runs, pass "
                "segment_years"
            )
    spans = [_span(run, period) for run in runs]
    length = spans[0][1] - spans[0][0] + 1 if segment_years is None else segment_years
    if length < MIN_YEARS:
        raise InputError(f"Too few samples: a network needs {MIN_YEARS} years, not {length}")

    records = []
    for index, (run, (start, stop)) in enumerate(zip(runs, spans, strict=True)):
        if stop - start + 1 < length:
            raise InputError(
                f"{run.label}: its {stop - start + 1} years are fewer than one segment of {length}"
            )
        if segment_years is None or index < len(references):
            records.append(Record(run.name, run, (stop - length + 1, stop)))
            continue
        for year in range(start, stop - length + 2, length):
            records.append(
                Record(
                    f"{run.name}_{year:04d}-{year + length - 1:04d}", run, (year, year + length - 1)
                )
            )

    for record in records:
        with naming(record.label):
            if record.timeline.daily != records[0].timeline.daily:
                steps = [
                    "daily" if each.timeline.daily else "monthly" for each in (record, records[0])
                ]
                raise InputError(
                    f"its time step is {steps[0]}, but that of {records[0].label} is {steps[1]}"
                )
    return records[: len(references)], records[len(references) :]


def _whole_years(run: Run) -> tuple[int, int]:
    months = run.months
    return -(-int(months.min()) // 12), (int(months.max()) + 1) // 12 - 1


def _span(run: Run, period: Years | None) -> tuple[int, int]:
    if period is None:
        return _whole_years(run)
    with naming(run.label):
        run.require_years(period)
    return int(period[0]), int(period[1])
