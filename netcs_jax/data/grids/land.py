"""Land that is marked in a second file or variable, such as CMIP's `sftlf`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import xarray as xr

from netcs_jax.data.archive.files import reading
from netcs_jax.data.archive.part import Part, fields_in
from netcs_jax.data.archive.values import LAND_SHARES, cmip_name
from netcs_jax.data.grids.axes import places_of
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.mesh import Mesh
from netcs_jax.errors import InputError, Problems, naming, some

# A surface temperature mixes land and sea, whereas SST is that of a cell's sea, however little.
_LEAST_LAND = {"ts": 0.5, "tos": 0.9999}


def share_of(data: xr.DataArray) -> tuple[Grid | Mesh, np.ndarray]:
    """The grid and the share [cell], from 0 to 1, of a map in percent or as a fraction."""
    places = places_of(data)
    with reading(str(data.name)):
        maps = np.nan_to_num(places.cells(data).astype(float)).reshape(-1, places.grid.size)
    if np.ptp(maps, axis=0).any() or maps.min() < 0 or not 0 < maps.max() < 100.01:
        raise InputError("it must be one map of the land's share, from 0 to 1 or in percent")
    return places.grid, maps[0] / (100 if maps.max() > 1.001 else 1)


@dataclass(frozen=True, eq=False)
class LandMap:
    origin: str
    model: str | None
    data: xr.DataArray

    @cached_property
    def land(self) -> tuple[Grid | Mesh, np.ndarray]:
        with naming(self.origin):
            grid, share = share_of(self.data)
        return grid, share if LAND_SHARES[cmip_name(self.data.name)] else 1 - share


def is_land_map(dataset: xr.Dataset) -> bool:
    names = set(map(cmip_name, fields_in(dataset)))
    return bool(names) and names <= LAND_SHARES.keys()


def land_maps(dataset: xr.Dataset, model: str | None, origin: str) -> Iterator[LandMap]:
    for name in dataset.variables:
        if cmip_name(name) in LAND_SHARES:
            yield LandMap(origin, model, dataset[name])


def with_land(
    parts: list[tuple[Part, str | None]], maps: list[LandMap], problems: Problems, notes: list[str]
) -> list[Part]:
    """The parts, each given with its model, with land masked in those that hold SST or `ts`."""
    masked, bare, shared = [], set(), {}
    for part, model in parts:
        masked.append(part)
        if (name := cmip_name(part.data.name)) not in _LEAST_LAND:
            continue
        with problems:
            if found := _map_for(part, model, maps):
                land = shared.setdefault((found, name), found.land[1] >= _LEAST_LAND[name])
                masked[-1] = replace(part, land=land)
            elif name == "ts":
                bare.add(model or part.origin)
    if bare:
        problems.add(
            f"There are land maps, but none on the grid of {some(bare)}. Add the missing sftlf, or "
            "leave all out with select (--select without=sftlf)"
        )
    if shared:
        notes.append(f"Land is masked by {some({str(each.data.name) for each, _ in shared})}.")
    return masked


def _map_for(part: Part, model: str | None, maps: list[LandMap]) -> LandMap | None:
    """The model's own, else one that names no model and lies beside it, else any of those."""
    unnamed = [each for each in maps if None in (each.model, model)]
    beside = [each for each in unnamed if Path(each.origin).parent == Path(part.origin).parent]
    for group in ([each for each in maps if model and each.model == model], beside, unnamed):
        if fitting := [each for each in group if part.grid.matches(each.land[0])]:
            for other in (
                x for x in fitting if np.abs(x.land[1] - fitting[0].land[1]).max() > 0.01
            ):
                if other.data.name == fitting[0].data.name:
                    raise InputError(
                        f"{fitting[0].origin} and {other.origin} differ, and both could mark the "
                        f"land of {model or part.origin}"
                    )
            return fitting[0]
    return None
