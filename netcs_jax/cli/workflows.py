"""What each command calls."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr
from tqdm.auto import tqdm

import netcs_jax as ncs
from netcs_jax.cli import output, resources
from netcs_jax.data.archive.selection import Query, Selector, spelled
from netcs_jax.data.time.months import Years
from netcs_jax.errors import InputError
from netcs_jax.execution.folders import CacheOption
from netcs_jax.workflows.edge import Number
from netcs_jax.workflows.fields import coarsened


def run(
    command: str,
    *,
    out: Path,
    overwrite: bool = False,
    quiet: bool = False,
    cache: CacheOption = True,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> None:
    """Run a workflow, write `result.nc` and `report.html` into `out`, and print the summary."""
    resources.keep_compiled_code(cache)
    if command in ("constrain", "evaluate", "project"):
        options["cache"] = cache
    for name in options.keys() & {"diagnostics", "independence"}:
        options[name] = _shares(options[name])
    workflows: dict[str, Callable[..., xr.Dataset]] = {
        "regions": regions,
        "constrain": _constrain,
        "evaluate": _evaluate,
        "weigh": _weigh,
        "project": _project,
        "adjust": _adjust,
    }
    if command == "demo":
        # It loads every workflow and the synthetic worlds, which the others need not wait for.
        from netcs_jax.cli.demos import demo

        workflows["demo"] = partial(demo, folder=out / "data", overwrite=overwrite)
    with resources.workers(workers, scheduler):
        output.publish(partial(workflows[command], progress=not quiet, **options), out, overwrite)


def _shares(words: list[str]) -> list[str] | dict[str, float]:
    if not any("=" in word for word in words):
        return words
    try:
        return {name: float(share or 1) for name, _, share in (w.partition("=") for w in words)}
    except ValueError:
        raise InputError(f"{' '.join(words)} is not of the form wwd=2 d_ace=1") from None


def regions(
    field: list[str],
    *,
    progress: bool,
    variable: str | None = None,
    period: Years | None = None,
    resolution: Number | None = None,
    select: Selector | None = None,
    **options: Any,
) -> xr.Dataset:
    """`find_regions` of a raw field's detrended anomalies.

    Args:
        field: a NetCDF file, a Zarr store, a folder or a quoted glob.
        variable, select: see `open_ensemble`.
        period: the first and last year, by default all.
        resolution: degrees to which a finer grid is interpolated.
    """
    with tqdm(desc="Anomalies", total=2, unit="step", disable=not progress) as bar:
        anomalies = ncs.anomalies(
            coarsened(field, Query(variable, select), period, resolution), detrend=True
        )
        bar.update()
        bar.set_description("δ-MAPS")
        result = ncs.find_regions(anomalies, **options)
        bar.update()
    settings = {"resolution": resolution, "select": spelled(select)}
    return result.assign_attrs({name: value for name, value in settings.items() if value})


def _constrain(ensemble: list[str], *, add_to: str | None = None, **options: Any) -> xr.Dataset:
    if add_to is not None:
        if fixed := sorted(
            options.keys() - {"targets", "variable", "weighting", "select", "cache", "progress"}
        ):
            raise InputError(f"--{fixed[0].replace('_', '-')} is set by the result of --add-to")
        return ncs.score(ensemble, add_to, **options)
    if len(nodes := options.get("nodes", [])) == 1:
        options["nodes"] = int(nodes[0]) if nodes[0].isdigit() else nodes[0].split(",")
    return ncs.constrain(ensemble, **options)


def _weigh(distances: str, *, table: str | None, **options: Any) -> xr.Dataset:
    if "sigma" in options:
        widths = dict(options["sigma"])
        options["sigma"] = (
            widths[""][0] if widths.keys() == {""} and len(widths[""]) == 1 else widths
        )
    return ncs.weigh(
        [distances, *options.pop("also", [])], table or options.pop("targets"), **options
    )


def _project(runs: str, observations: str, *, table: str | None, **options: Any) -> xr.Dataset:
    if area := options.get("area"):
        options["area"] = area[0] if len(area) == 1 else list(map(float, area))
    references = [observations, *options.pop("also", [])]
    return ncs.project(runs, references, table or options.pop("targets", None), **options)


def _evaluate(**options: Any) -> xr.Dataset:
    if len(options.get("components", [])) == 1:
        options["components"] = options["components"][0]
    if "change" in options:
        options["change"] = options["change"][:2], options["change"][2:]
    return ncs.evaluate(**options)


def _adjust(**options: Any) -> xr.Dataset:
    for name in ("method", "circulation", "circulation_variable"):
        if len(options.get(name, [])) == 1:
            options[name] = options[name][0]
    if len(runs := options.get("train", [])) == 1 and all(map(str.isdigit, runs[0])):
        options["train"] = list(map(int, runs[0]))
    return ncs.adjust(**options)
