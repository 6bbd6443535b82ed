"""Ensembles that consist of distances alone, for the quick trial of a weighting."""

from dataclasses import dataclass
from itertools import islice, product
from string import ascii_uppercase

import numpy as np
import pandas as pd
import xarray as xr


@dataclass(frozen=True, eq=False)
class DistanceEnsemble:
    """The first two arguments of `weigh`, and the world's ECS."""

    distances: xr.Dataset
    targets: pd.DataFrame
    truth: float


def distance_ensemble(
    n_models: int = 30,
    n_members: int = 3,
    *,
    tie: float | int = 0.7,
    n_idle: int = 3,
    noise: float | int = 0.4,
    kinship: float | int = 0,
    seed: int = 0,
) -> DistanceEnsemble:
    """Models in families of two with standard normal traits, and one more that is the world.

    Args:
        tie: the correlation of log ECS with the trait `tied`.
        n_idle: how many further traits, `idle_1` and so on, say nothing about it.
        noise: the spread of a model's members, and of the observations, about its traits.
        kinship: the share of the variance of all traits and of log ECS that a family has in common.
    """
    if not (-1 <= tie <= 1 and 0 <= kinship <= 1 and n_members >= 1 and 1 <= n_models <= 5000):
        raise ValueError("tie must lie in [−1, 1], kinship in [0, 1], and n_models in [1, 5000]")
    random = np.random.default_rng([seed, 4])
    family = np.append(np.arange(n_models) // 2, n_models)
    own, common = random.standard_normal((2, n_models + 1, n_idle + 2))
    traits = np.sqrt(1 - kinship) * own + np.sqrt(kinship) * common[family]
    ecs = 3.6 * np.exp(0.27 * (tie * traits[:, 0] + np.sqrt(1 - tie**2) * traits[:, -1]))
    model = np.append(np.arange(n_models).repeat(n_members), n_models)
    seen = traits[model, :-1] + noise * random.standard_normal((len(model), n_idle + 1))

    stems = list(map("".join, islice(product(ascii_uppercase, repeat=3), n_models)))
    names = np.array([f"{stems[at // 2]}-{at % 2 + 1}" for at in range(n_models)])
    members = [f"{name}_r{run + 1}" for name in names for run in range(n_members)]
    coords = {"member": members, "other": members, "member_model": ("member", names[model[:-1]])}
    variables = {"tied_value": ("member", seen[:-1, 0]), "reference_tied_value": ((), seen[-1, 0])}
    diagnostics = ["tied", *(f"idle_{index + 1}" for index in range(n_idle))]
    for name, values in zip(diagnostics, seen.T, strict=True):
        gaps = np.abs(values[:-1, None] - values)
        variables[name], variables[f"pairwise_{name}"] = (
            ("member", gaps[:, -1]),
            (("member", "other"), gaps[:, :-1]),
        )
    targets = pd.DataFrame({"ECS": ecs[:-1]}, pd.Index(names, name="model"))
    return DistanceEnsemble(xr.Dataset(variables, coords), targets, float(ecs[-1]))
