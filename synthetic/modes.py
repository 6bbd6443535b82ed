"""Daily pressure fields driven by a known graph through known spatial modes."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from netcs_jax.data.grids.grid import Grid
from netcs_jax.synthetic.processes import Seed, VarProcess

BLOCK_DAYS = 3
SEASON_GAINS = (1.2, 1.0, 0.8, 1.0)


@dataclass(frozen=True, eq=False)
class ModeField:
    """A field, its `modes(mode, lat, lon)`, and their series at one value every three days."""

    field: xr.DataArray
    modes: xr.DataArray
    signals: np.ndarray


def global_grid(resolution: float | int) -> Grid:
    lat = np.arange(resolution / 2 - 60, 60, resolution)
    return Grid(tuple(lat), tuple(np.arange(0.0, 360, resolution)))


def mode_field(
    process: VarProcess,
    *,
    years: tuple[int, int] = (1995, 2014),
    resolution: float | int = 15,
    noise: float | int = 0.5,
    season_gains: tuple[float, float, float, float] = SEASON_GAINS,
    calendar: str = "noleap",
    seed: Seed = 0,
) -> ModeField:
    """Sea-level pressure in Pa, in which each series of `process` drives one patch of the globe.

    The process takes one step in three days, and `season_gains` scale its couplings in DJF, MAM,
    JJA and SON. Each cell adds daily `noise`, relative to a patch's centre, a trend, and a seasonal
    cycle in its mean and its variance.
    """
    n_modes, grid = len(process.coefficients), global_grid(resolution)
    start, stop = (f"{year:04d}-01-01" for year in (years[0], years[1] + 1))
    time = xr.date_range(start, stop, inclusive="left", calendar=calendar)
    season = np.array(season_gains)[np.asarray(time.month) % 12 // 3]
    middles = np.minimum(np.arange(1, len(time) + 1, BLOCK_DAYS), len(time) - 1)
    signals = process.simulate(len(middles), [*np.ravel(seed), 0], season[middles])
    signals /= signals.std(axis=0)

    # Patches alternate between the hemispheres, evenly spaced in longitude.
    index = np.arange(n_modes)[:, None, None]
    lat, lon = np.meshgrid(grid.lat, grid.lon, indexing="ij")
    east = (lon - 360 * index / n_modes + 180) % 360 - 180
    modes = np.exp(-(((lat - 30 * (-1) ** index) / 22) ** 2) - (east * n_modes / 250) ** 2)
    values = np.tensordot(signals.repeat(BLOCK_DAYS, axis=0)[: len(time)], modes, 1)
    values += noise * np.random.default_rng([*np.ravel(seed), 1]).standard_normal(values.shape)
    year = np.linspace(0, years[1] - years[0] + 1, len(time), endpoint=False)[:, None, None]
    winter = np.cos(2 * np.pi * year) * np.sin(np.deg2rad(lat))
    values = 101_300 + 600 * winter + 2 * year + 500 * (1 + 0.4 * winter) * values
    attrs = {
        "standard_name": "air_pressure_at_mean_sea_level",
        "units": "Pa",
        "comment": "synthetic",
    }
    return ModeField(
        xr.DataArray(
            values.astype(np.float32),
            {"time": time, **grid.coords},
            ("time", "lat", "lon"),
            "psl",
            attrs,
        ),
        xr.DataArray(modes, grid.coords, ("mode", "lat", "lon"), "modes"),
        signals,
    )
