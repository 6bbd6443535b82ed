"""Families of related pseudo-models, whose precipitation is tied to their graphs."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax.synthetic.modes import global_grid, mode_field
from netcs_jax.synthetic.processes import VarProcess

_TAU_MAX, _LINKS_PER_MODE, _RESOLUTION = 3, 2, 15
_LATER_YEARS = 20
_MEAN_CHANGE, _CHANGE_SPREAD = 0.1, 0.05


@dataclass(frozen=True, eq=False)
class FamilyEnsemble:
    """Models and one world that stands for the real one. Fields are made when asked for."""

    models: pd.DataFrame
    """Each model's `family`, its `fidelity` (share of the world's links), and its true `pr_change`
    over land in mm/day and `pr_error`, the relative error of its precipitation pattern."""
    processes: dict[str, VarProcess]
    world: VarProcess
    n_members: int
    years: tuple[int, int]
    tie: float
    seed: int

    @property
    def change(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The two periods between which precipitation changes."""
        return self.years, (self.years[1] + 1, self.years[1] + _LATER_YEARS)

    @property
    def land(self) -> xr.DataArray:
        """The land's share of each cell, in percent."""
        grid = global_grid(_RESOLUTION)
        share = np.clip(150 * np.sin(np.deg2rad(2 * np.array(grid.lon))) + 30, 0, 100)
        return xr.DataArray(
            np.tile(share, (len(grid.lat), 1)), grid.coords, ("lat", "lon"), "sftlf"
        )

    def expected_change(self, fidelity: float) -> float:
        """The mean `pr_change` of models with this fidelity, in mm/day."""
        known = self.models["fidelity"].to_numpy()
        return float(
            _MEAN_CHANGE
            - _CHANGE_SPREAD * self.tie * (fidelity - known.mean()) / (known.std() or 1)
        )

    def member(self, model: str, run: int = 1) -> xr.DataArray:
        """The daily pressure of one run, counted from 1."""
        seed = [self.seed, 2, list(self.processes).index(model), run]
        field = mode_field(self.processes[model], years=self.years, seed=seed).field
        return field.assign_attrs(source_id=model, variant_label=f"r{run}i1p1f1")

    def members(self) -> list[xr.DataArray]:
        return [
            self.member(model, run + 1) for model in self.processes for run in range(self.n_members)
        ]

    def reference(self) -> xr.DataArray:
        return mode_field(self.world, years=self.years, seed=[self.seed, 3]).field

    def precipitation(self, model: str | None = None) -> xr.DataArray:
        """A model's monthly `pr` over both periods or, for None, the world's on land."""
        grid = global_grid(_RESOLUTION)
        time = xr.date_range(f"{self.years[0]:04d}-01", f"{self.change[1][1]:04d}-12", freq="MS")
        pattern = np.random.default_rng([self.seed, 4]).standard_normal(grid.shape)
        change, attrs = 0.0, {"units": "kg m-2 s-1", "comment": "synthetic"}
        if model is not None:
            index = list(self.processes).index(model)
            error, change = self.models[["pr_error", "pr_change"]].to_numpy()[index]
            pattern += error * np.random.default_rng([self.seed, 5, index]).standard_normal(
                grid.shape
            )
            attrs |= {"source_id": model, "variant_label": "r1i1p1f1"}
        later = np.asarray(time.year > self.years[1])[:, None, None]
        rate = (np.maximum(4 + 0.6 * pattern, 1) + change * later) / 86400
        field = xr.DataArray(
            rate, {"time": time, **grid.coords}, ("time", "lat", "lon"), "pr", attrs
        )
        return field.where(self.land > 50) if model is None else field

    def write(self, folder: str | os.PathLike) -> dict[str, Any]:
        """Write everything as NetCDF, and return it as the keyword arguments of `evaluate`."""

        def saved(field: xr.DataArray, name: str = "") -> Path:
            label = "{source_id}_historical_{variant_label}"
            table = "day" if field.name == "psl" else "Amon"
            path = Path(
                folder,
                name or f"{field.name}/{field.name}_{table}_{label.format_map(field.attrs)}_gr.nc",
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            field.to_netcdf(path)
            return path

        runs = range(1, self.n_members + 1)
        return {
            "ensemble": [
                saved(self.member(model, run)) for model in self.processes for run in runs
            ],
            "references": saved(self.reference(), "world.nc"),
            "precipitation": [saved(self.precipitation(model)) for model in self.processes],
            "precipitation_reference": saved(self.precipitation(), "world_pr.nc"),
            "land": saved(self.land, "land.nc"),
            "change": self.change,
            "components": len(self.world.coefficients),
            "rotated": len(self.world.coefficients),
        }


def family_ensemble(
    n_families: int = 6,
    models_per_family: int = 3,
    n_members: int = 2,
    *,
    tie: float | int = 0.9,
    n_modes: int = 12,
    years: tuple[int, int] = (1995, 2014),
    seed: int = 0,
) -> FamilyEnsemble:
    """Draw a world's graph, and models that have moved some of its links.

    Each family moves its own share, from a quarter to three quarters, and each model a tenth more.
    `tie` is the correlation of a model's fidelity with its precipitation change, and with the
    smallness of its precipitation error; at 0 the graphs say nothing about either.
    """
    if not -1 <= tie <= 1 or min(n_families, models_per_family, n_members) < 1 or n_modes < 9:
        raise ValueError(
            "tie must lie between −1 and 1, counts be positive, and n_modes at least 9"
        )
    random = np.random.default_rng([seed, 0])
    memory = np.zeros((n_modes, n_modes, _TAU_MAX + 1))
    memory[:, :, 1] = np.diag(random.uniform(0.3, 0.5, n_modes))
    n_links = _LINKS_PER_MODE * n_modes
    world = _moved(memory, 0, n_links, random)
    processes, families = {}, []
    for family, share in enumerate(np.linspace(0.25, 0.75, n_families)):
        shared = _moved(world, round(share * n_links), n_links, random)
        for model in range(models_per_family):
            name = f"Family{family + 1}-{chr(ord('A') + model)}"
            processes[name] = VarProcess(_moved(shared, round(0.1 * n_links), n_links, random))
            families.append(family)

    crossing = world - memory
    fidelity = np.array(
        [np.sum(crossing * p.coefficients > 0) / n_links for p in processes.values()]
    )
    standard = (fidelity - fidelity.mean()) / (fidelity.std() or 1)
    skill, change = tie * standard + np.sqrt(1 - tie**2) * random.standard_normal(
        (2, len(fidelity))
    )
    columns = {
        "family": families,
        "fidelity": fidelity,
        "pr_error": 0.6 * np.exp(-0.4 * skill),
        "pr_change": _MEAN_CHANGE - _CHANGE_SPREAD * change,
    }
    table = pd.DataFrame(columns, pd.Index(list(processes), name="model"))
    return FamilyEnsemble(table, processes, VarProcess(world), n_members, years, float(tie), seed)


def _moved(
    coefficients: np.ndarray, count: int, n_links: int, random: np.random.Generator
) -> np.ndarray:
    """Drop `count` links, then fill up to `n_links` on other pairs.

    Links run one way along the modes, so that no choice of them is unstable.
    """
    changed, linked = coefficients.copy(), coefficients.any(axis=2)
    forward = ~np.tri(len(coefficients), dtype=bool)
    for source, target in random.permutation(np.argwhere(linked & forward))[:count]:
        changed[source, target] = 0
    lacking = n_links - np.sum(changed.any(axis=2) & forward)
    for source, target in random.permutation(np.argwhere(~linked & forward))[:lacking]:
        lag = random.integers(1, _TAU_MAX + 1)
        changed[source, target, lag] = random.choice([-1, 1]) * random.uniform(0.3, 0.4)
    return changed
