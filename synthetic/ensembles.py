"""Pseudo-models whose sensitivity is tied to their dynamics."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax.synthetic.fields import basins, paint
from netcs_jax.synthetic.processes import VarProcess, stable_var

_NOISE = 0.3


class EnsembleFiles(NamedTuple):
    """The first three arguments of `constrain`."""

    members: list[Path]
    reference: Path
    targets: Path


@dataclass(frozen=True, eq=False)
class PseudoEnsemble:
    """Models and one world that stands for the real one. Fields are made when asked for."""

    targets: pd.DataFrame
    """ECS and TCR in K, by model."""
    truth: dict[str, float]
    """The world's ECS and TCR."""
    traits: pd.Series
    """The number that sets each model's dynamics."""
    world_trait: float
    tie: float
    process: VarProcess
    """The dynamics at trait 0."""
    mask: xr.DataArray
    n_members: int
    years: tuple[int, int]
    seed: int

    def member(self, model: str, run: int = 1) -> xr.DataArray:
        """The field of one run, counted from 1."""
        index = list(self.traits.index).index(model)
        field = self._field(float(self.traits.iloc[index]), [self.seed, 2, index, run])
        return field.assign_attrs(source_id=model, variant_label=f"r{run}i1p1f1")

    def members(self) -> list[xr.DataArray]:
        """Every run of every model, in memory."""
        return [self.member(model, run) for model, run in self._runs()]

    def reference(self, record: int = 1) -> xr.DataArray:
        """The world's field. Records share their signals and differ in their noise."""
        return self._field(self.world_trait, [self.seed, 3], record)

    def write(self, folder: str | os.PathLike) -> EnsembleFiles:
        """Write one CMIP-named NetCDF file a member, the reference, and the table of targets."""
        files = EnsembleFiles([], Path(folder, "world.nc"), Path(folder, "targets.csv"))
        Path(folder, "members").mkdir(parents=True, exist_ok=True)
        span = f"{self.years[0]:04d}01-{self.years[1]:04d}12"
        for model, run in self._runs():
            name = f"tos_Omon_{model}_historical_r{run}i1p1f1_gr_{span}.nc"
            files.members.append(Path(folder, "members", name))
            self.member(model, run).to_netcdf(files.members[-1])
        self.reference().to_netcdf(files.reference)
        self.targets.to_csv(files.targets)
        return files

    def _runs(self) -> list[tuple[str, int]]:
        return [(model, run + 1) for model in self.traits.index for run in range(self.n_members)]

    def _field(self, trait: float, seed: list[int], record: int = 1) -> xr.DataArray:
        coefficients = self.process.coefficients
        own = np.eye(len(coefficients), dtype=bool)[:, :, None]
        scaled = np.where(own, coefficients, coefficients * np.exp(0.35 * trait))
        process = replace(self.process, coefficients=scaled)
        signals = process.simulate(12 * (self.years[1] - self.years[0] + 1), [*seed, 0])
        signals *= 0.6 * np.exp(0.15 * trait) / signals.std(axis=0)
        return paint(self.mask, signals, self.years[0], _NOISE, [*seed, record])


def pseudo_ensemble(
    n_models: int = 24,
    n_members: int = 3,
    *,
    tie: float | int = 0.9,
    world_trait: float | int = -1.0,
    n_regions: int = 9,
    years: tuple[int, int] = (1975, 2014),
    resolution: float | int = 4,
    seed: int = 0,
) -> PseudoEnsemble:
    """Draw models that share regions and a causal graph, and differ in one standard normal trait.

    The trait scales a model's couplings and the size of its anomalies. `tie` is its correlation
    with log ECS: at 0 the dynamics say nothing about sensitivity, and at 1 they fix it. The world
    follows the same law, with the trait `world_trait`.
    """
    if not -1 <= tie <= 1 or n_models < 1 or n_members < 1:
        raise ValueError("tie must lie between −1 and 1, with at least one model and one member")
    random = np.random.default_rng([seed, 0])
    traits = np.append(random.standard_normal(n_models), world_trait)
    chance = random.standard_normal((2, n_models + 1))
    ecs = 3.6 * np.exp(0.27 * (tie * traits + np.sqrt(1 - tie**2) * chance[0]))
    tcr = 2.0 * (ecs / 3.6) ** 0.65 * np.exp(0.05 * chance[1])

    # Links run one way along the regions, so that no scaling of them can make a model unstable.
    drawn = stable_var(n_regions, 3, links_per_series=2, coupling=(0.3, 0.45), seed=[seed, 1])
    one_way = drawn.coefficients * ~np.tri(n_regions, k=-1, dtype=bool)[:, :, None]
    names = pd.Index([f"Pseudo-{index + 1:02d}" for index in range(n_models)], name="model")
    return PseudoEnsemble(
        targets=pd.DataFrame({"ECS": ecs[:-1], "TCR": tcr[:-1]}, index=names),
        truth={"ECS": float(ecs[-1]), "TCR": float(tcr[-1])},
        traits=pd.Series(traits[:-1], index=names),
        world_trait=float(world_trait),
        tie=float(tie),
        process=VarProcess(np.abs(one_way), noise_correlation=0.25),
        mask=basins(n_regions, resolution),
        n_members=n_members,
        years=years,
        seed=seed,
    )
