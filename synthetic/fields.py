"""Monthly ocean fields with planted regions."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from netcs_jax.data.grids.grid import Grid
from netcs_jax.synthetic.processes import Seed, VarProcess, stable_var

# Ellipses as (latitude, longitude, half height, half width) in degrees. One basin lies across
# Greenwich and one across the dateline, so that a seam would show.
_BASINS = (
    (0, 190, 15, 42),
    (40, 175, 14, 30),
    (-38, 215, 14, 30),
    (-5, 70, 15, 24),
    (-32, 355, 14, 24),
    (38, 325, 14, 22),
    (-42, 100, 13, 28),
    (5, 335, 12, 20),
    (-40, 155, 13, 17),
)
_CONTINENTS = ((42, 70, 24, 55), (10, 20, 24, 16), (40, 262, 22, 26), (-22, 295, 26, 15))


@dataclass(frozen=True, eq=False)
class PlantedField:
    """A field, the regions planted in it, and their signals."""

    field: xr.DataArray
    mask: xr.DataArray
    signals: np.ndarray
    process: VarProcess


def planted_field(
    n_regions: int = 6,
    *,
    years: tuple[int, int] = (1975, 2014),
    resolution: float | int = 6,
    noise: float | int = 0.5,
    seed: int = 0,
) -> PlantedField:
    """SST in °C whose cells follow one signal within each of up to nine separate regions.

    The signals come from a `stable_var`, scaled to 1 K. All ocean cells add a seasonal cycle, a
    trend and independent `noise` in K. Land is NaN.
    """
    process = stable_var(n_regions, 3, seed=[seed, 0])
    signals = process.simulate(12 * (years[1] - years[0] + 1), [seed, 1])
    signals /= signals.std(axis=0)
    mask = basins(n_regions, resolution)
    return PlantedField(paint(mask, signals, years[0], noise, [seed, 2]), mask, signals, process)


def basins(n_regions: int, resolution: float | int) -> xr.DataArray:
    """mask(region, lat, lon) of the first `n_regions` basins, between 60°S and 60°N."""
    if not 1 <= n_regions <= len(_BASINS):
        raise ValueError(f"n_regions must lie between 1 and {len(_BASINS)}, not {n_regions}")
    lat, lon = np.arange(resolution / 2 - 60, 60, resolution), np.arange(0.0, 360, resolution)
    mask = _ellipses(_BASINS[:n_regions], lat, lon) & ~_ellipses(_CONTINENTS, lat, lon).any(axis=0)
    coords = {"region": np.arange(n_regions), **Grid(tuple(lat), tuple(lon)).coords}
    return xr.DataArray(mask, coords, ("region", "lat", "lon"), "mask")


def paint(
    mask: xr.DataArray, signals: np.ndarray, first_year: int, noise: float | int, seed: Seed
) -> xr.DataArray:
    """The monthly field that has `signals[time, region]` in its regions."""
    lat, lon = mask["lat"].values, mask["lon"].values
    month = np.arange(len(signals))[:, None, None]
    north = np.sin(np.deg2rad(lat))[:, None]
    climate = 28 - 30 * north**2 - 5 * north * np.cos(np.pi * (month - 1) / 6) + month / 1200
    values = np.tensordot(signals, mask.values, 1) + climate
    values += noise * np.random.default_rng(seed).standard_normal(values.shape, np.float32)
    values[:, _ellipses(_CONTINENTS, lat, lon).any(axis=0)] = np.nan
    time = xr.date_range(f"{first_year:04d}-01", periods=len(signals), freq="MS")
    return xr.DataArray(
        values.astype(np.float32),
        {"time": time, "lat": mask["lat"], "lon": mask["lon"]},
        ("time", "lat", "lon"),
        "tos",
        {"standard_name": "sea_surface_temperature", "units": "degC", "comment": "synthetic"},
    )


def _ellipses(shapes: tuple, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    north, east, height, width = np.array(shapes, float).T[:, :, None, None]
    across = (lon - east + 180) % 360 - 180
    return ((lat[:, None] - north) / height) ** 2 + (across / width) ** 2 <= 1
