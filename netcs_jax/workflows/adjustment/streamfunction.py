"""The streamfunction of labelled winds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.data import units
from netcs_jax.data.archive.circulation import find_winds
from netcs_jax.data.archive.ensemble import open_run
from netcs_jax.data.archive.repairs import Repairs, scalar_levels
from netcs_jax.data.archive.run import Run
from netcs_jax.data.archive.sampled import Sampled
from netcs_jax.data.archive.selection import Query
from netcs_jax.data.archive.sources import Source
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.regridding import blocks_on
from netcs_jax.data.time.months import Years
from netcs_jax.errors import InputError, naming
from netcs_jax.workflows.edge import Number, workflow

_BLOCK = 64
_FINEST_CELL = 0.6


def about_one_degree(grid: Grid) -> Grid:
    """The grid, or 1° cells where its own are much finer."""
    return grid.no_finer_than(1.0) if grid.cell_size < _FINEST_CELL else grid


@workflow
def streamfunction(
    u: Source, v: Source | None = None, *, level: Number | None = None, period: Years | None = None
) -> xr.DataArray:
    """ψ in m²/s from global winds in m/s, with u = −∂ψ/(a ∂φ) and zero area mean.

    Args:
        u, v: the eastward and the northward wind, or one source that holds both. A grid much
            finer than 1° is coarsened to that.
        level: the pressure level in hPa, where there are several.
    """
    pair = find_winds(u if v is None else [u, v])
    if pair is None and v is None:
        raise InputError("The source does not hold both winds, named such as u and v or ua and va")
    repairs = Repairs(level)
    runs = [
        open_run(wind, Query(name, edit=repairs))
        for wind, name in pair or [(x, None) for x in (u, v) if x is not None]
    ]
    psi = from_winds(*runs)
    assert isinstance(psi.places, Grid)
    with naming(psi.label):
        runs[0].require_years(period)
        field = runs[0].gather(psi.blocks(period), psi.places, runs[0].time(period))  # type: ignore[arg-type]
    return field.rename("psi").drop_attrs(deep=False).assign_attrs(psi.field.attrs)


def from_winds(u: Run, v: Run) -> Sampled:
    """The streamfunction, computed as the winds are read."""
    label = " and ".join(dict.fromkeys([u.label, v.label]))
    with naming(label):
        if not isinstance(u.grid, Grid):
            raise InputError("winds need a rectilinear grid; turn them east and north, and regrid")
        if u.grid != v.grid or not np.array_equal(u.time(None), v.time(None)):
            raise InputError("the two winds must have the same grid and dates")
        levels = [scalar_levels(run.parts[0].data) for run in (u, v)]
        if all(levels) and levels[0] != levels[1]:
            raise InputError("the two winds are at different levels")
        for run in (u, v):
            if units.factor(run.units or "m/s", "m/s") != 1:
                raise InputError(f"winds must be in m/s, not {run.units}")
        grid = about_one_degree(u.grid)
        try:
            if not grid.wraps:
                raise ValueError("A streamfunction needs winds at all longitudes")
            harmonics = core.harmonics(np.array(grid.lat), len(grid.lon))
        except ValueError as error:
            raise InputError(f"{error}; for a region, use heights or pressure") from error

    def blocks(years: Years | None) -> Iterator[np.ndarray]:
        for east, north in zip(
            *(_evenly(blocks_on(run, grid, years)) for run in (u, v)), strict=True
        ):
            gaps = np.isnan(east + north).mean(axis=1)
            if np.any((gaps > 0) & (gaps < 1)):
                raise InputError(
                    "the winds have missing cells, as where a level lies below the ground; a "
                    "streamfunction needs them all"
                )
            if east.any() and np.array_equal(east, north):
                raise InputError("the two winds are the same field")
            shape = len(gaps), *grid.shape
            psi = core.streamfunction(east.reshape(shape), north.reshape(shape), harmonics)
            yield np.asarray(psi).reshape(east.shape)

    attrs = {"standard_name": "atmosphere_horizontal_streamfunction", "units": "m2 s-1"}
    field = xr.DataArray(0, name="psi", attrs=attrs)
    return replace(Sampled.of(u, grid), label=label, field=field, blocks=blocks, run=None)


def _evenly(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Blocks of one length, however the files are split."""
    waiting = []
    for block in blocks:
        waiting = np.concatenate([waiting, block]) if len(waiting) else block
        while len(waiting) >= _BLOCK:
            yield waiting[:_BLOCK]
            waiting = waiting[_BLOCK:]
    if len(waiting):
        yield np.asarray(waiting)
