"""Forced runs with unforced twins that share their circulation (after Pfleiderer et al.)."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

from netcs_jax.data.grids.grid import Grid

_YEAR = 365
_SOUTH, _NORTH = 15.0, 75.0
_ZONAL, _MERIDIONAL = np.arange(1, 13), np.arange(1, 7)
_HEIGHT_SPREAD, _WEATHER_DAYS = 55.0, 6.0
_DECADAL_SHARE, _DECADAL_DAYS = 0.12, 8.0 * _YEAR
_HEIGHT_PER_KELVIN, _THICKNESS_PER_KELVIN, _WAVES_PER_KELVIN = 31.0, 10.0, 0.6


@dataclass(frozen=True)
class Complications:
    """What keeps temperature from being a linear function of the same day's heights."""

    travelling_waves: bool = True
    """Short waves move east and long ones west; otherwise they stand."""
    decadal_variability: bool = True
    """Each wave also varies over eight years, by 12 % of its daily spread."""
    lag: bool = True
    """Temperature follows in 2 days on land and 5 at sea, and drifts east meanwhile."""
    nonlinearity: bool = True
    """Advection saturates, ridges heat land more than troughs cool it, westerlies damp both."""
    land_memory: bool = True
    """Soil follows the air over 20 to 70 days and feeds back, up to doubling slow anomalies."""
    warming_contrast: bool = True
    """Land and high latitudes warm faster; otherwise all warms as GMST does."""
    gmst_drift: bool = True
    """GMST wanders by 0.12 K over eight years, independently in a run and in its twin."""
    height_warming: bool = True
    """Heights rise by 31 m per kelvin of GMST."""
    noise: bool = True
    """0.7 K of daily weather that heights do not show; the twin shares 70 % of its variance."""
    forced_circulation: bool = False
    """The waves follow the forced warming, in the twin too: by 0.6 daily spreads a kelvin."""
    thickness: bool = False
    """Heights rise by 10 m for each kelvin of the air below, be that weather or warming."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value not in (True, False):
                raise ValueError(f"{name} is a switch, True or False, not {value!r}")

    @classmethod
    def only(cls, *names: str) -> "Complications":
        """All switched off but those named."""
        return cls(**{each.name: False for each in fields(cls)} | dict.fromkeys(names, True))


class ForcedRun(NamedTuple):
    """The first three arguments of `adjust`."""

    temperature: xr.DataArray
    circulation: xr.DataArray
    gmst: pd.Series

    def write(self, folder: str | os.PathLike) -> tuple[Path, Path, Path]:
        """Save the run as `tas.nc`, `zg500.nc` and `gmst.csv`."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        tas, zg, gmst = (Path(folder, name) for name in ("tas.nc", "zg500.nc", "gmst.csv"))
        self.temperature.to_netcdf(tas)
        self.circulation.to_netcdf(zg)
        self.gmst.to_csv(gmst)
        return tas, zg, gmst


@dataclass(frozen=True, eq=False)
class NudgedPair:
    """A forced run, and the truth that no method may see."""

    forced: ForcedRun
    twin: xr.DataArray
    """Temperature under the same circulation without forcing, in K."""
    twin_gmst: pd.Series
    dynamic: xr.DataArray
    """The twin's temperature less its climatology and the effect of its own GMST."""
    warming_pattern: xr.DataArray
    """Local warming per kelvin of GMST."""
    land: xr.DataArray


def nudged_pair(
    seed: int = 0,
    run: int = 0,
    *,
    complications: Complications = Complications(),
    years: tuple[int, int] = (1979, 2023),
    resolution: float | int = 5,
    warming: float | int = 0.22,
) -> NudgedPair:
    """Daily 500 hPa height and temperature between 15°N and 75°N, on a 365-day calendar.

    The geography is always the same; `seed` and `run` together draw the weather. `warming` is the
    mean forced rate of GMST in K per decade, and `resolution` is in degrees.
    """
    if not (1 <= resolution <= 12 and years[0] < years[1]):
        raise ValueError("resolution must lie between 1° and 12°, and years must be rising")
    random, on = np.random.default_rng([seed, run]), complications
    grid = Grid(
        tuple(np.arange(_SOUTH + resolution / 2, _NORTH, resolution, dtype=float).tolist()),
        tuple(np.linspace(0, 360, round(360 / resolution), endpoint=False).tolist()),
    )
    lat, lon = np.meshgrid(grid.lat, grid.lon, indexing="ij")
    land = np.cos(2 * np.deg2rad(lon - 70)) + 0.6 * np.cos(np.deg2rad(lon - 50 + lat)) > -0.1
    labels = np.arange(years[0], years[1] + 1)
    # One more year lets the soil and the air spin up.
    days = _YEAR * (len(labels) + 1)

    elapsed = np.linspace(0, 1, days)
    forced = warming * days / 3650 * (0.6 + 0.4 * elapsed) * elapsed
    height, southerly, westerly = _waves(random, forced, lat, lon, on)
    heating = _heating(height / _HEIGHT_SPREAD, southerly, westerly, land, on)
    shared = random.standard_normal(heating.shape, np.float32)
    pattern = np.where(land, 1.4, 0.8) * (1 + (lat - 45) / 100) if on.warming_contrast else 1.0
    pattern = np.broadcast_to(pattern, lat.shape)
    season = -np.cos(2 * np.pi * (np.arange(days) - 20) / _YEAR)[:, None, None]
    climate = 300 - 0.6 * (lat - _SOUTH) + season * np.where(land, 12, 4)
    time = xr.date_range(
        f"{years[0]:04d}-01-01", periods=days - _YEAR, calendar="noleap", use_cftime=True
    )

    def labelled(values: np.ndarray, name: str, units: str) -> xr.DataArray:
        coords, dims = {"time": time, **grid.coords}, ("time", "lat", "lon")
        return xr.DataArray(values[_YEAR:].astype(np.float32), coords, dims, name, {"units": units})

    def weather_and_gmst(forced: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        own = random.standard_normal(heating.shape, np.float32)
        noise = 0.7 * on.noise * (np.sqrt(0.7) * shared + np.sqrt(0.3) * own)
        drift = (
            0.12 * on.gmst_drift * np.real(_red_noise(random, days, np.exp([-1 / _DECADAL_DAYS])))
        )
        return _respond(heating, noise, land, lon, on), (forced + drift[:, 0])[:, None, None]

    def yearly(gmst: np.ndarray) -> pd.Series:
        means = gmst.reshape(-1, _YEAR).mean(axis=1)[1:]
        return pd.Series(means, pd.Index(labels, name="year"), name="gmst")

    weather, gmst = weather_and_gmst(forced)
    twin_weather, twin_gmst = weather_and_gmst(0.0)
    height += 5850 - 9 * (lat - _SOUTH) + 80 * season
    height += _HEIGHT_PER_KELVIN * on.height_warming * gmst
    if on.thickness:
        height += _THICKNESS_PER_KELVIN * (weather + (pattern - 1) * gmst)
    return NudgedPair(
        ForcedRun(
            labelled(climate + weather + pattern * gmst, "tas", "K"),
            labelled(height, "zg", "m"),
            yearly(gmst),
        ),
        labelled(climate + twin_weather + pattern * twin_gmst, "tas", "K"),
        yearly(twin_gmst),
        labelled(twin_weather, "dynamic", "K"),
        xr.DataArray(pattern, grid.coords, ("lat", "lon")),
        xr.DataArray(land, grid.coords, ("lat", "lon")),
    )


def _red_noise(random: np.random.Generator, days: int, carried: np.ndarray) -> np.ndarray:
    """[day, series]: stationary complex AR(1) series, each part of unit variance."""
    shocks = random.standard_normal((len(carried), days, 2)) @ np.array([1, 1j])
    shocks[:, 1:] *= np.sqrt(1 - np.abs(carried[:, None]) ** 2)
    return np.stack([lfilter([1], [1, -c], x) for c, x in zip(carried, shocks, strict=True)], 1)


def _waves(
    random: np.random.Generator,
    forced: np.ndarray,
    lat: np.ndarray,
    lon: np.ndarray,
    on: Complications,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Height in m, and its geostrophic southerly and westerly wind in units of their spread."""
    zonal, meridional = (x.ravel() for x in np.meshgrid(_ZONAL, _MERIDIONAL))
    days, total = len(forced), zonal**2 + (2 * meridional) ** 2
    # Rossby's dispersion relation, in radians a day.
    frequency = on.travelling_waves * zonal * (0.12 - 3.5 / (total + 10))
    amplitude = _red_noise(random, days, np.exp(-1 / _WEATHER_DAYS - 1j * frequency))
    slow = _red_noise(random, days, np.full(len(total), np.exp(-1 / _DECADAL_DAYS)))
    amplitude += on.decadal_variability * _DECADAL_SHARE * slow
    if on.forced_circulation:
        amplitude += _WAVES_PER_KELVIN * np.outer(forced - forced.mean(), np.exp(2.4j * total**2))

    # The channel is wider than the grid, so that no row is a node of every wave.
    across = np.outer(meridional, np.pi * (lat.ravel() - 5) / 80)
    along = np.exp(1j * np.outer(zonal, np.deg2rad(lon.ravel()))) / (total[:, None] + 25)
    shapes = (
        np.sin(across),
        1j * zonal[:, None] * np.sin(across),
        -meridional[:, None] * np.cos(across),
    )

    def field(shape: np.ndarray, spread: float) -> np.ndarray:
        waves = shape * along
        waves *= spread / np.sqrt(np.mean(np.sum(np.abs(waves) ** 2, axis=0)))
        return (np.real(amplitude) @ np.real(waves) - np.imag(amplitude) @ np.imag(waves)).reshape(
            -1, *lat.shape
        )

    return field(shapes[0], _HEIGHT_SPREAD), field(shapes[1], 1.0), field(shapes[2], 1.0)


def _heating(
    ridge: np.ndarray,
    southerly: np.ndarray,
    westerly: np.ndarray,
    land: np.ndarray,
    on: Complications,
) -> np.ndarray:
    """The anomaly in K that the day's circulation would bring if it lasted."""
    subsidence, advection = np.where(land, 1.6, 0.6), np.where(land, 1.5, 1.0)
    if not on.nonlinearity:
        return subsidence * ridge + advection * southerly
    heating = subsidence * ridge * (1 + 0.3 * land * np.tanh(ridge))
    heating += advection * 1.5 * np.tanh(southerly / 1.5)
    return heating * (1 - 0.3 * np.tanh(westerly))


def _respond(
    heating: np.ndarray, noise: np.ndarray, land: np.ndarray, lon: np.ndarray, on: Complications
) -> np.ndarray:
    """Air that relaxes toward the heating and to the soil, which in turn follows the air."""
    follows = 1 - on.lag * np.exp(-1 / np.where(land, 2.0, 5.0))
    drift = on.lag * min(1.0, 3 * lon.shape[1] / 360)
    dryness = (1 + np.sin(3 * np.deg2rad(lon))) / 2
    feedback = on.land_memory * land * (0.3 + 0.2 * dryness)
    soil_follows = 1 / (20 + 50 * dryness)
    west = np.roll(np.arange(lon.shape[1]), 1)
    air, soil, temperature = np.zeros(land.shape), np.zeros(land.shape), np.empty_like(heating)
    for day, heat in enumerate(heating):
        air += drift * (air[:, west] - air)
        air += follows * (heat + feedback * soil - air)
        temperature[day] = air + noise[day]
        soil += soil_follows * (temperature[day] - soil)
    return temperature
