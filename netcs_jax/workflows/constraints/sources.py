"""The distances in one source or several, for the members that all have."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from netcs_jax.data.archive.files import as_dataset
from netcs_jax.data.tables.distances import Diagnostic, Distances, read_distances, read_predictors
from netcs_jax.data.tables.predictors import Signed
from netcs_jax.data.tables.reading import TableSource
from netcs_jax.errors import InputError, some
from netcs_jax.workflows.edge import by_model
from netcs_jax.workflows.results import upgraded

DistanceSource = TableSource | Sequence[TableSource]


def read_sources(distances: DistanceSource, wanted: list[str] | None) -> Distances:
    listed = distances if isinstance(distances, list | tuple) else [distances]
    if not (sources := [upgraded(as_dataset(source)) for source in listed]):
        raise InputError("No distances are given")
    return _joined([replace(read_distances(x, wanted), notes=_notes_of(x)) for x in sources])


def predictors_for(members: Distances, source: TableSource) -> tuple[dict[str, Signed], list[str]]:
    """A table's predictors for these members, and a note on the models that it lacks."""
    table = read_predictors(source)
    if table.member is not None and members.member is None:
        raise InputError(f"{table.origin} is by member, but {members.origin} names no members")
    keys = (x.keys.droplevel(1) if table.member is None else x.keys for x in (table, members))
    rows = next(keys).get_indexer(next(keys))
    if (rows < 0).all():
        raise InputError(f"{table.origin} and {members.origin} have no member in common")
    found = {name: x.signed.take(rows) for name, x in table.diagnostics.items() if x.signed}
    for name in found.keys() & members.diagnostics.keys():
        raise InputError(f"{name} is in both {table.origin} and {members.origin}; rename one")
    lacking = set(members.model[rows < 0])
    note = f"{table.origin} lacks members of {some(lacking, 12)}, which count as average in it."
    return found, [note] * bool(lacking)


def _notes_of(source: TableSource) -> list[str]:
    """What a result says of its distances. Its notes on earlier weights no longer hold."""
    if not isinstance(source, xr.Dataset) or "workflow" not in source.attrs:
        return []
    kinds = "synthetic", "distance_notes" if "estimate" in source else "notes"
    return [line for kind in kinds for line in source.attrs.get(kind, "").splitlines()]


def _joined(sources: Sequence[Distances]) -> Distances:
    """All diagnostics, for the members that every source has.

    A table without member labels gives each model's mean to all of that model's members.
    """
    if len(sources) == 1:
        return sources[0]
    base = next((source for source in sources if source.member is not None), sources[0])
    origin, rows, sources = ", ".join(each.origin for each in sources), [], list(sources)
    for at, source in enumerate(sources):
        if source.member is None and source is not base:
            sources[at] = source = _model_means(source)
            rows.append(source.keys.droplevel(1).get_indexer(base.keys.droplevel(1)))
        else:
            rows.append(source.keys.get_indexer(base.keys))
    if not (shared := np.min(rows, axis=0) >= 0).any():
        raise InputError(
            f"{origin} have no member in common. A table of whole models has no member column"
        )
    diagnostics, notes = {}, list(dict.fromkeys(x for each in sources for x in each.notes))
    for source, taken in zip(sources, rows, strict=True):
        for name in diagnostics.keys() & source.diagnostics.keys():
            raise InputError(f"The diagnostic {name} is in more than one of {origin}; rename one")
        diagnostics |= source.take(taken[shared]).diagnostics
        if len(lost := np.setdiff1d(np.arange(len(source.model)), taken[shared])):
            notes.append(
                f"{len(lost)} members of {source.origin} lack the other distances and are left "
                f"out, from {', '.join(np.unique(source.model[lost]))}."
            )
    usual = [name for source in sources for name in source.usual]
    base = base.take(np.flatnonzero(shared))
    references = base.references * all(x.references == base.references for x in sources)
    return Distances(origin, base.model, base.member, diagnostics, usual, notes, references)


def _model_means(table: Distances) -> Distances:
    if len(set(table.model)) == len(table.model):
        return table
    means = {
        name: Diagnostic(by_model(each.by_reference, table.model)[1])
        for name, each in table.diagnostics.items()
    }
    return replace(table, model=np.unique(table.model), diagnostics=means)
