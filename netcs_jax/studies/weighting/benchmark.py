"""Weighting rules side by side in the perfect-model test."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import xarray as xr
from tqdm.auto import tqdm

from netcs_jax import synthetic
from netcs_jax.data.tables import TableSource
from netcs_jax.data.targets import read_targets
from netcs_jax.errors import InputError
from netcs_jax.studies.edge import Whole, workflow
from netcs_jax.studies.weighting.options import Options, Shares, Weighting
from netcs_jax.studies.weighting.rules import RULES
from netcs_jax.studies.weighting.workflow import DistanceSource, read_sources, weigh_members


@workflow
def score_weighting(
    rules: Weighting | Sequence[Weighting] | Mapping[str, Weighting] = tuple(RULES),
    distances: DistanceSource | None = None,
    targets: TableSource | None = None,
    *,
    diagnostics: Shares | None = None,
    seeds: Sequence[Whole] = tuple(range(10)),
    show: bool = True,
    progress: bool = False,
    **world: Any,
) -> xr.Dataset:
    """Score weighting rules by the nested perfect-model test of `weigh`.

    Args:
        rules: as `weighting` of `weigh`, so your own function too; a list or mapping of them.
        distances, targets, diagnostics: as for `weigh`. Without the first two, each of `seeds`
            draws a `synthetic.distance_ensemble` with the arguments `world`, such as `tie`.
        show: print the table, as means over the seeds.

    Returns `skill`, `skill_low`, `skill_high` and `coverage` by (rule, target, left_out), and on
    synthetic ensembles by seed too.
    """
    if (distances is None) != (targets is None) or (distances is not None and world):
        raise InputError(
            "Give both distances and targets, or else the arguments of a synthetic world"
        )
    listed = [rules] if isinstance(rules, str) or callable(rules) else rules
    pairs = (
        listed.items()
        if isinstance(listed, Mapping)
        else ((getattr(rule, "__name__", str(rule)), rule) for rule in listed)
    )
    options = {name: Options(rule, diagnostics, resamples=0) for name, rule in pairs}
    if not 0 < len(options) == len(listed):
        raise InputError("Give one or more rules with different names; a mapping names them")

    def scored(distances: DistanceSource, targets: TableSource) -> xr.DataArray:
        members, table = (
            read_sources(distances, next(iter(options.values())).wanted),
            read_targets(targets),
        )
        results = [weigh_members(members, table, each, False) for each in options.values()]
        for result in (result for result in results if result["skill"].isnull().all()):
            raise InputError(result.attrs["notes"])
        tests = [result["perfect_model"].sel(forecast="weighted", drop=True) for result in results]
        return xr.concat(tests, pd.Index(list(options), name="rule"))

    if distances is not None and targets is not None:
        scores = scored(distances, targets).to_dataset("score")
    else:
        worlds = (
            synthetic.distance_ensemble(seed=int(seed), **world)
            for seed in tqdm(seeds, desc="Seeds", disable=not progress)
        )
        tests = [scored(each.distances, each.targets) for each in worlds]
        scores = (
            xr.concat(tests, pd.Index(seeds, name="seed"))
            .to_dataset("score")
            .transpose(..., "seed")
        )
    if show:
        table = scores.assign(claimed=(scores["skill_low"] > 0).where(scores["skill"].notnull()))
        table = table.mean("seed") if "seed" in table.dims else table
        print(table.to_dataframe(["target", "left_out", "rule"]).round(2).to_string())
    return scores
