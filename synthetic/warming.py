"""Global warming of two-layer energy-balance models, as `project` takes it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

_YEARS = np.arange(1850, 2101)
_DOUBLING = 3.8
# W/m², by year: rough sketches of the forcings since 1850, and no data.
_GASES = {1850: 0, 1900: 0.3, 1940: 0.67, 1960: 0.95, 1980: 1.8, 2000: 2.65, 2020: 3.55}
_AEROSOLS = {1850: 0, 1940: -0.35, 1950: -0.45, 1975: -1.1, 2005: -1.15, 2020: -0.9, 2100: -0.3}
_ERUPTIONS = {1883: -2.2, 1902: -0.9, 1912: -0.7, 1963: -1.3, 1982: -1.3, 1991: -2.4}
_SCENARIOS = {"ssp245": {2060: 4.9, 2100: 5.3}, "ssp585": {2060: 6.1, 2100: 9.2}}


@dataclass(frozen=True, eq=False)
class WarmingEnsemble:
    """The first three arguments of `project`, and the truth."""

    runs: xr.DataArray
    observations: xr.DataArray
    targets: pd.DataFrame
    truth: dict[str, float]
    """The world's ECS, its TCR, and its warming from 1995–2014 to 2081–2100 by scenario."""
    world: xr.DataArray
    """Its temperature (scenario, year)."""


def warming_ensemble(
    n_models: int = 30,
    n_members: int = 3,
    *,
    kinship: float | int = 0.4,
    error: float | int = 0.03,
    until: int = 2024,
    seed: int = 0,
) -> WarmingEnsemble:
    """Models in families of three that differ in feedback, heat uptake and forcing (Held 2010).

    Args:
        kinship: the share of the variance of those traits that a family has in common.
        error: of each observed year, in K. The observations are 20 realisations of it.
        until: the last observed year.
    """
    if not (0 <= kinship <= 1 and n_members >= 1 and 1 <= n_models <= 5000 and error >= 0):
        raise ValueError("kinship must lie in [0, 1], n_models in [1, 5000], and error be ≥ 0")
    random = np.random.default_rng([seed, 5])
    own, common = random.standard_normal((2, n_models + 1, 9))
    family = np.append(np.arange(n_models) // 3, n_models)
    traits = (np.sqrt(1 - kinship) * own + np.sqrt(kinship) * common[family]).T
    ecs = 3.6 * np.exp(0.27 * traits[0])
    physics = _DOUBLING / ecs, 0.85 * np.exp(0.22 * traits[1]), 7.5 * np.exp(0.15 * traits[2])
    tcr = _response(_DOUBLING * np.arange(80)[None] / 70, *physics)[:, 60:].mean(axis=1)

    def path(knots: dict) -> np.ndarray:
        return np.interp(_YEARS, list(knots), list(knots.values()))

    dust = np.bincount(np.array([*_ERUPTIONS]) - _YEARS[0], [*_ERUPTIONS.values()], len(_YEARS))
    dust = np.convolve(dust, [0.6, 1, 0.35])[: len(_YEARS)]
    # Sensitive models tend to have strong aerosols, and models differ in when those fade.
    aerosols = np.outer(1 + 0.3 * (0.4 * traits[0] + 0.9 * traits[3]), path(_AEROSOLS))
    aerosols += np.outer(0.1 * traits[4], path({1975: 0, 2010: 1, 2100: 0}))
    others = aerosols + np.outer(1 + 0.25 * traits[5], dust)
    forced = [
        _response(np.outer(1 + 0.07 * traits[6], path(_GASES | later)) + others, *physics)
        for later in _SCENARIOS.values()
    ]
    model = np.append(np.arange(n_models).repeat(n_members), n_models)
    shocks = random.standard_normal((2, len(_SCENARIOS), len(model), len(_YEARS)))
    shocks[:, 1:, :, _YEARS < 2015] = shocks[:, :1, :, _YEARS < 2015]
    fast, slow = (np.exp(0.3 * traits[at, model, None]) for at in (7, 8))
    runs = np.array(forced)[:, model] + 0.09 * fast * lfilter([1], [1, -0.35], shocks[0])
    runs = runs + 0.02 * slow * lfilter([1], [1, -0.92], shocks[1])
    runs -= runs[..., (_YEARS >= 1961) & (_YEARS <= 1990)].mean(axis=-1, keepdims=True)

    names = np.array([f"Family{at // 3 + 1}-{'ABC'[at % 3]}" for at in range(n_models)])
    labels = pd.MultiIndex.from_product(
        [list(_SCENARIOS), names, [f"r{run + 1}i1p1f1" for run in range(n_members)]],
        names=["scenario", "model", "member"],
    ).to_frame()
    coords = {name: ("run", labels[name].to_numpy(str)) for name in labels} | {"year": _YEARS}
    attrs = {"units": "K", "comment": "synthetic"}
    world = xr.DataArray(runs[:, -1], {"scenario": list(_SCENARIOS), "year": _YEARS})
    seen = world[0].sel(year=slice(until)).drop_vars("scenario")
    errors = error * random.standard_normal((21, len(seen)))
    change = world.sel(year=slice(2081, 2100)).mean("year")
    change -= world.sel(year=slice(1995, 2014)).mean("year")
    table = {"ECS": ecs[:-1], "TCR": tcr[:-1], "family": [x.split("-")[0] for x in names]}
    return WarmingEnsemble(
        xr.DataArray(runs[:, :-1].reshape(len(labels), -1), coords, ("run", "year"), "tas", attrs),
        xr.DataArray(
            seen.values + errors[0] + errors[1:], seen.coords, ("realization", "year"), "tas", attrs
        ),
        pd.DataFrame(table, pd.Index(names, name="model")),
        {"ECS": float(ecs[-1]), "TCR": float(tcr[-1])}
        | dict(zip(_SCENARIOS, change.values.tolist(), strict=True)),
        world,
    )


def _response(
    forcing: np.ndarray, feedback: np.ndarray, uptake: np.ndarray, capacity: np.ndarray
) -> np.ndarray:
    """The surface's temperature [model, year], above a deep ocean of 100 W yr/m²K."""
    surface, deep, found = np.zeros(len(feedback)), np.zeros(len(feedback)), []
    for now in forcing.T:
        sinking = uptake * (surface - deep)
        surface, deep = (
            surface + (now - feedback * surface - sinking) / capacity,
            deep + sinking / 100,
        )
        found.append(surface)
    return np.transpose(found)
