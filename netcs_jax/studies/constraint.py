"""netCS: from gridded SST of an ensemble and of observations to constrained sensitivity."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from tqdm.auto import tqdm

from netcs_jax.data.ensemble import Ensemble, open_ensemble, open_references
from netcs_jax.data.masks import MaskSource
from netcs_jax.data.months import Years
from netcs_jax.data.results import open_result, provenance
from netcs_jax.data.run import Run
from netcs_jax.data.scores import read_distances, read_targets
from netcs_jax.data.sources import Source, describe
from netcs_jax.data.tables import TableSource, name_key
from netcs_jax.errors import InputError, naming
from netcs_jax.studies.duplicates import require_distinct
from netcs_jax.studies.edge import Number, Whole, workflow
from netcs_jax.studies.reference import Nodes, reference_network
from netcs_jax.studies.scoring import score_members
from netcs_jax.studies.weighting import match_targets, weigh_members


@workflow
def constrain(
    ensemble: Source | Ensemble,
    references: Source,
    targets: TableSource | None = None,
    *,
    period: Years = (1975, 2014),
    variable: str | None = None,
    regions: MaskSource | None = None,
    nodes: Nodes | None = None,
    seed: Whole = 0,
    delta: Number | None = None,
    k: Whole = 8,
    latitudes: Sequence[Number] = (-60, 60),
    tau_max: Whole = 3,
    pc_alpha: Number = 0.05,
    alpha: Number = 0.05,
    min_coverage: Number = 0.5,
    drop_regions: Sequence[Any] = (),
    progress: bool = False,
) -> xr.Dataset:
    """Measure each member against the observed network, and weigh the models (Ricard et al. 2024).

    Args:
        ensemble: monthly fields on rectilinear grids; see `open_ensemble`.
        references: one or more observed fields. Regions and graph come from the first, on its
            grid or at 2° if that is finer. Distances are averaged over all.
        targets: a table of ECS, TCR or the like by model; see `weigh`. Without it the result has
            distances only.
        period: the first and last year; every run must cover them.
        variable: needed where files hold several fields. A reference may name it differently.
        regions: the user's own `mask(region, lat, lon)`, whose grid then serves for the analysis.
        nodes: the labels of the regions in the causal graph, or how many of the strongest (9).
        seed, delta, k, latitudes: see `find_regions`.
        tau_max, pc_alpha, alpha: see `core.pcmci`.
        min_coverage: the least share of each region's area that a run must have data for.
        drop_regions: labels of regions to leave out, such as inland seas that models lack.
        progress: show progress bars.

    Returns `wwd(member)`, `d_ace(member)`, `member_model(member)` and the reference network, and
    with `targets` all that `weigh` returns.
    """
    if not (0 < min_coverage <= 1 and 0 < alpha <= 1 and 0 < pc_alpha <= 1 and tau_max >= 1):
        raise InputError("min_coverage, alpha and pc_alpha must lie in (0, 1], and tau_max be ≥ 1")
    if regions is not None and (delta, k, tuple(latitudes)) != (None, 8, (-60, 60)):
        raise InputError(
            "delta, k and latitudes are for finding regions, and cannot go with your own"
        )
    table = None if targets is None else read_targets(targets)
    observed = open_references(references, variable)
    members = open_ensemble(ensemble, variable, progress=progress)
    units = next((run.units for run in (*observed, *members) if run.units), "")
    _require_comparable([*observed, *members], period, units)
    if table is not None:
        match_targets(sorted(set(members.models)), table)

    settings = provenance(
        "constrain",
        period=np.array(period),
        variable=members.members[0].variable,
        units=units,
        regions=describe(regions) or "δ-MAPS",
        seed=seed,
        delta_given=delta,
        k=k if regions is None else None,
        latitudes=list(map(float, latitudes)) if regions is None else None,
        drop_regions=" ".join(map(str, drop_regions)) or None,
        tau_max=int(tau_max),
        pc_alpha=pc_alpha,
        alpha=alpha,
        min_coverage=min_coverage,
    )
    with tqdm(desc="Reference network", total=1, disable=not progress) as bar:
        network = reference_network(observed, regions, drop_regions, nodes, settings)
        bar.update()
    return _conclude(network, score_members(members, network, progress), table)


@workflow
def score(
    ensemble: Source | Ensemble,
    result: str | os.PathLike | xr.Dataset,
    targets: TableSource | None = None,
    *,
    variable: str | None = None,
    progress: bool = False,
) -> xr.Dataset:
    """Add members to a result of `constrain`, scored against the same reference network.

    Only the new members are read. All models are weighed again, by the result's own targets, which
    `targets` adds to or overrides by model. The outcome is that of one run over all members.
    """
    earlier = open_result(result)
    if earlier.attrs["workflow"] != "constrain":
        raise InputError(f"Scoring needs a result of constrain, not of {earlier.attrs['workflow']}")
    members = open_ensemble(ensemble, variable, progress=progress)
    _require_comparable(list(members), earlier.attrs["period"].tolist(), earlier.attrs["units"])
    for run in members:
        if run.variable and run.variable != earlier.attrs.get("variable", run.variable):
            raise InputError(
                f"{run.label} holds {run.variable}, but the result is of "
                f"{earlier.attrs['variable']}"
            )
    for name in sorted(set(members.names) & set(earlier["member"].values))[:1]:
        raise InputError(f"The same member is given twice: {name} is in the result already")
    table = _all_targets(earlier, targets)

    network = earlier.drop_dims(["member", *_WEIGHTING_DIMS], errors="ignore")
    new = score_members(members, network, progress)
    old = earlier[list(new.data_vars)].drop_vars(list(network.coords), errors="ignore")
    return _conclude(network, xr.concat([old, new], "member").sortby("member"), table)


_WEIGHTING_DIMS = ("model", "target", "diagnostic", "weighting", "statistic", "listed_model")


def _conclude(network: xr.Dataset, scores: xr.Dataset, table: pd.DataFrame | None) -> xr.Dataset:
    result = network.merge(scores, compat="no_conflicts", join="exact", combine_attrs="override")
    names, signals = [], []
    for kind in ("reference", "member"):
        pairs = zip(result[kind].values, result[f"{kind}_source"].values, strict=True)
        names += [f"{name} ({source})" for name, source in pairs]
        signals += list(result[f"{kind}_signal"].values)
    require_distinct(names, signals, result.sizes["reference"])
    result.attrs["notes"] = network.attrs.get("region_notes", "")
    if table is None:
        return result
    weights = weigh_members(read_distances(result), table, None)
    # The whole table is kept, so that a model scored later finds its targets.
    weights["listed_target"] = xr.DataArray(table.sort_index(), dims=("listed_model", "target"))
    result = result.merge(weights, compat="no_conflicts", join="exact", combine_attrs="override")
    notes = f"{result.attrs['notes']}\n{weights.attrs['notes']}".strip()
    return result.assign_attrs(notes=notes, targets=table.attrs["origin"])


def _all_targets(earlier: xr.Dataset, targets: TableSource | None) -> pd.DataFrame | None:
    new = None if targets is None else read_targets(targets)
    if "listed_target" not in earlier:
        return new
    table, origin = pd.DataFrame(earlier["listed_target"].to_pandas()), earlier.attrs["targets"]
    if new is not None:
        spelling = {name_key(name): name for name in (*table.index, *table.columns)}

        def respell(name: str) -> str:
            return spelling.get(name_key(name), name)

        origin += f", {new.attrs['origin']}"
        new = new.rename(index=respell, columns=respell)
        table = new.combine_first(table).loc[:, list(dict.fromkeys([*table, *new]))]
    table.attrs["origin"] = origin
    return table


def _require_comparable(runs: list[Run], period: Years, units: str) -> None:
    """Check every run's metadata before any long work."""
    for run in runs:
        with naming(run.label):
            run.require_monthly(period)
            if units and run.units and run.units != units:
                raise InputError(f"its units are {run.units}, but the reference's are {units}")
