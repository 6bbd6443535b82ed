"""One run from the files that its time is split over."""

from dataclasses import replace

import numpy as np

from netcs_jax.data.archive.facets import SCENARIO
from netcs_jax.data.archive.part import Part
from netcs_jax.data.archive.run import Run
from netcs_jax.data.archive.values import cmip_name
from netcs_jax.data.time.calendars import calendar_of, mid_month, on_calendar
from netcs_jax.data.time.timeline import is_daily
from netcs_jax.data.units import ZERO_CELSIUS, anomaly_units, stated_units
from netcs_jax.errors import InputError, naming


def join(name: str, model: str | None, parts: list[Part]) -> Run:
    """The run of these parts, in the units of the first."""
    first, *others = sorted(parts, key=lambda part: (_is_scenario(part), part.months.min()))
    joined = [first]
    for part in others:
        last, both = joined[-1], f"{joined[-1].origin} and {part.origin}"
        if cmip_name(last.data.name) != cmip_name(part.data.name):
            raise InputError(f"{both} hold different variables; name the one to use")
        if not follows(last, part):
            if not _gives_way(last, part):
                experiments = f" ({last.experiment} and {part.experiment}; choose with select)"
                raise InputError(
                    f"{name} is given twice: {both} overlap in time"
                    + experiments * (last.experiment != part.experiment)
                )
            if not (part := part.after(last)).time.size:
                continue
        if not first.grid.matches(part.grid):
            raise InputError(f"{name}: {both} are on different grids")
        if anomaly_units(first.data) != anomaly_units(part.data):
            raise InputError(f"{name}: {both} have different units")
        celsius = [stated_units(each.data) == "°C" for each in (part, first)]
        joined.append(replace(part, offset=ZERO_CELSIUS * (celsius[0] - celsius[1])))
    with naming(name):
        return Run(name, model, tuple(_on_one_calendar(joined)))


def follows(earlier: Part, later: Part) -> bool:
    """Whether `later` starts after `earlier` ends."""
    if earlier.months.max() != later.months.min():
        return bool(earlier.months.max() < later.months.min())
    alike = calendar_of(earlier.time) == calendar_of(later.time)
    alike &= earlier.time.dtype.kind == later.time.dtype.kind
    return alike and bool(earlier.time.max() < later.time.min())


def _is_scenario(part: Part) -> bool:
    return bool(SCENARIO.match(part.experiment or ""))


def _gives_way(earlier: Part, later: Part) -> bool:
    """Whether `later` is a scenario that starts before history ends, or repeats just one step."""
    if earlier.experiment in ("historical", "esm-hist") and _is_scenario(later):
        return True
    continues = (
        earlier.months.min() < later.months.min() and earlier.months.max() < later.months.max()
    )
    return bool(continues) and len(later.time) - len(later.after(earlier).time) == 1


def _on_one_calendar(parts: list[Part]) -> list[Part]:
    """Dates past 2262 come as cftime, so even one calendar can give two kinds of date."""
    if len({(part.time.dtype.kind, calendar_of(part.time)) for part in parts}) == 1:
        return parts
    like = next(part.time for part in parts if part.time.dtype.kind == "O")

    def dates(part: Part) -> np.ndarray:
        if is_daily(part.time):
            return on_calendar(part.time, calendar_of(like))
        return mid_month(part.months, like)

    return [replace(part, time=dates(part)) for part in parts]
