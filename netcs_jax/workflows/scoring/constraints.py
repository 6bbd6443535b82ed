"""Weighting rules side by side in the perfect-model test."""

from typing import Any

import pandas as pd
import xarray as xr

from netcs_jax import synthetic
from netcs_jax.data.archive.sources import describe
from netcs_jax.data.results import provenance
from netcs_jax.data.tables.reading import TableSource
from netcs_jax.errors import InputError
from netcs_jax.workflows.constraints.options import Options, Shares
from netcs_jax.workflows.constraints.sources import DistanceSource, read_sources
from netcs_jax.workflows.constraints.targets import read_targets
from netcs_jax.workflows.constraints.workflow import weigh_members
from netcs_jax.workflows.edge import workflow
from netcs_jax.workflows.methods import CONSTRAINTS, Methods, named
from netcs_jax.workflows.scoring.sweep import Difficulty, Seeds, recorded, shown, sweep


@workflow
def score_weighting(
    method: Methods = ("netcs", "climwip", "learned"),
    distances: DistanceSource | None = None,
    targets: TableSource | None = None,
    *,
    diagnostics: Shares | None = None,
    seeds: Seeds = tuple(range(10)),
    difficulty: Difficulty | None = None,
    show: bool = True,
    progress: bool = False,
    **world: Any,
) -> xr.Dataset:
    """Score weighting rules by the nested perfect-model test of `weigh`.

    Args:
        method: as `weighting` of `weigh`, so your own function too; a list or mapping of them.
        distances, targets, diagnostics: as for `weigh`. Without the first two, each of `seeds`
            draws a `synthetic.distance_ensemble` with the arguments `world`, such as `tie`.
        difficulty: one argument of the world and its values, such as {"tie": [0, 0.5, 0.9]}.
        show: print the means and standard deviations over the seeds, and as `claimed` the share
            of them in which `skill_low` is above zero.

    Returns `skill`, `skill_low`, `skill_high` and `coverage` by (method_name, target, left_out),
    and on synthetic ensembles by difficulty and seed too.
    """
    if (distances is None) != (targets is None) or (
        distances is not None and (world or difficulty)
    ):
        raise InputError(
            "Give both distances and targets, or else the arguments of a synthetic world"
        )
    options = {
        name: Options(x, diagnostics, resamples=0) for name, x in named(method, CONSTRAINTS).items()
    }

    def scored(distances: DistanceSource, targets: TableSource) -> xr.Dataset:
        members, table = (
            read_sources(distances, next(iter(options.values())).wanted),
            read_targets(targets),
        )
        results = [
            weigh_members(members, table, each, False, best=False) for each in options.values()
        ]
        for result in (result for result in results if result["skill"].isnull().all()):
            raise InputError(result.attrs["notes"])
        tests = [result["perfect_model"].sel(forecast="weighted", drop=True) for result in results]
        scores = xr.concat(tests, pd.Index(list(options), name="method_name")).to_dataset("score")
        used = {
            x: ", ".join(each["diagnostic"].values)
            for x, each in zip(options, results, strict=True)
        }
        if len(set(used.values())) > 1:
            listed = "; ".join(f"{name} {each}" for name, each in used.items())
            scores.attrs["notes"] = f"The rules differ in their diagnostics too: {listed}."
        return scores

    def drawn(seed: int, **world: Any) -> xr.Dataset:
        ensemble = synthetic.distance_ensemble(seed=seed, **world)
        return scored(ensemble.distances, ensemble.targets)

    if distances is not None and targets is not None:
        origins = provenance("scores", distances=describe(distances), targets=describe(targets))
        return shown(scored(distances, targets).assign_attrs(origins), show)
    scores = sweep(drawn, seeds, difficulty, world, progress, synthetic.distance_ensemble)
    chosen = diagnostics and str(diagnostics)
    return recorded(scores, "distance_ensemble", world, show, diagnostics=chosen)
