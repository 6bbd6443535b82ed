"""Every record's networks, scored against the references' and each other."""

from dataclasses import fields
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.data.grids.grid import Grid
from netcs_jax.errors import naming, require_within, some
from netcs_jax.execution.cache import Arrays, digest
from netcs_jax.execution.jobs import Job, Runner
from netcs_jax.workflows.causal.discovery import label_graphs
from netcs_jax.workflows.duplicates import require_distinct
from netcs_jax.workflows.evaluation import emergent
from netcs_jax.workflows.evaluation.families import model_tests
from netcs_jax.workflows.evaluation.modes import component_series
from netcs_jax.workflows.evaluation.networks import Recipe, select, stacked
from netcs_jax.workflows.evaluation.streaming import Record

MAX_STORED_LINKS = 2**28
_FEW_LINKS = 10


def planned_samples(records: list[Record], recipe: Recipe, block: int) -> np.ndarray:
    """[record, season], by the dates alone."""
    counts = np.zeros((len(records), len(recipe.seasons)), int)
    for index, record in enumerate(records):
        months = record.block_months(block)
        with naming(record.label):
            counts[index] = recipe.samples(months >= 0, months)
            recipe.require_like(counts[index], counts[:index])
    return counts


def compare_networks(
    truths: list[Record],
    runs: list[Record],
    grid: Grid,
    block: int,
    modes: xr.Dataset,
    recipe: Recipe,
    seed: int,
    runner: Runner,
) -> xr.Dataset:
    """Every record's networks, and their scores."""
    records, n_series = [*truths, *runs], modes.sizes["component"]
    size = len(records) * len(recipe.seasons) * n_series**2 * (recipe.tau_max + 1)
    require_within(size, MAX_STORED_LINKS, "possible links", 40, "take fewer runs or components")
    loadings = modes[["loadings"]]
    settings = digest("networks", grid.axes, block, modes["loadings"].values, recipe.key)
    jobs = [
        Job(
            x.run,
            x.label,
            partial(_networks, x, grid, block, loadings, recipe),
            recipe.key and (settings, x.years),
        )
        for x in records
    ]
    outcomes = runner.outcomes(jobs, "Networks")
    counts, glimpses = (
        np.array([each[name] for each in outcomes]) for name in ("samples", "glimpse")
    )
    for index, record in enumerate(records):
        with naming(record.label):
            recipe.require_like(counts[index], counts[:index])
    found = list(map(_graphs, outcomes))
    sampling = outcomes[0]["present"], records[0].block_months(block), n_series, seed
    baselines = _graphs(
        runner.cache.arrays(
            recipe.key and ("baselines", sampling, recipe.key),
            lambda: vars(recipe.baselines(*sampling)),
        )
    )
    require_distinct([record.label for record in records], list(glimpses), len(truths))

    members = stacked(found[len(truths) :])
    names, labels = [record.name for record in runs], modes["component"].values
    result = modes.assign(label_graphs(members, "causal", "member", "season"))
    result = result.assign_coords(
        member=names,
        other=names,
        member_model=("member", [str(record.run.model) for record in runs]),
        cause=labels,
        effect=labels,
        lag=np.arange(recipe.tau_max + 1),
        baseline=["Random", "Independent"],
    )
    result["member_source"] = "member", [record.run.origin for record in runs]
    result["samples"] = ("member", "season"), counts[len(truths) :]
    result["pairwise_f1"] = ("member", "other"), recipe.f1(members, members).mean(axis=2)
    against = stacked(found[: len(truths)]) if truths else members
    result["baseline_f1"] = "baseline", recipe.f1(baselines, against).mean(axis=(1, 2))
    return _against_references(result, truths, members, against, recipe) if truths else result


def _networks(record: Record, grid: Grid, block: int, modes: xr.Dataset, recipe: Recipe) -> Arrays:
    """One record's graphs, its samples, and a glimpse of its series by which a copy is known."""
    series, months = component_series(record, grid, block, modes), record.block_months(block)
    present = np.isfinite(series.sum(axis=(0, 2)))
    found = {"present": present, "samples": recipe.samples(present, months)}
    return (
        found | vars(recipe.graphs(series, months)) | {"glimpse": np.nan_to_num(series[0, :, :2])}
    )


def _graphs(arrays: Arrays) -> core.CausalGraph:
    kind = core.OrientedGraph if "oriented" in arrays else core.CausalGraph
    return jax.device_get(kind(*(jnp.asarray(arrays[each.name]) for each in fields(kind))))


def _against_references(
    result: xr.Dataset,
    truths: list[Record],
    members: core.CausalGraph,
    references: core.CausalGraph,
    recipe: Recipe,
) -> xr.Dataset:
    result = result.assign(label_graphs(references, "reference", "reference", "season"))
    result.coords["reference"] = [record.name for record in truths]
    result["reference_source"] = "reference", [record.run.origin for record in truths]
    result["f1_by_season"] = ("member", "reference", "season"), recipe.f1(members, references)
    result["f1"] = result["f1_by_season"].mean(("reference", "season"))
    result["model_test_p"] = model_tests(result["f1"])
    models = np.unique(result["member_model"].values)
    result["model_f1"] = emergent.by_model(result["f1"], models)
    for name, pairs in zip(
        ("missed", "invented"), recipe.faults(members, select(references, 0)), strict=True
    ):
        by_member = result["causal_link"].isel(lag=0, drop=True).copy(data=pairs)
        result[name] = emergent.by_model(by_member, models)
    return result


def samples_note(result: xr.Dataset) -> str:
    """Calendars alone differ by up to 2 of a season's 92 days."""
    samples = result["samples"].sum("season")
    short = result["member"].values[samples < 0.97 * samples.max()]
    return f"Gaps leave fewer samples in {some(short, 12)}." if len(short) else ""


def sparsity_note(result: xr.Dataset) -> str:
    """Two networks with few links agree or differ by chance, and two empty ones score 1."""
    links = result["reference_link" if "reference" in result.dims else "causal_link"]
    counts = (links & (links["cause"] != links["effect"]) & (links["lag"] > 0)).sum(
        ("cause", "effect", "lag")
    )
    if (fewest := int(counts.min())) >= _FEW_LINKS:
        return ""
    return (
        f"A network that others are scored against has only {fewest} lagged links, so F1 says "
        "little. "
        "Use a longer period or a larger alpha."
    )
