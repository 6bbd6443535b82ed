"""Every workflow through the core, xarray and the command, on small, usual and ten-times inputs.

Each figure comes from a new process, on inputs that are drawn afresh and vary in length.
"""

import argparse
import secrets
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import jax
import numpy as np
import xarray as xr
from archive import write_members, write_targets
from evaluate import smooth_noise
from timing import ERSST, NETCS, READ, cold_and_warm, header, process, row, seconds

import netcs_jax as ncs
from netcs_jax import core, synthetic
from netcs_jax.workflows.adjustment.loading import Recipe
from netcs_jax.workflows.adjustment.opening import Opener
from netcs_jax.workflows.adjustment.preparation import Needs, prepare

SIZES = "small", "usual", "tenfold"


class Workflow(NamedTuple):
    sizes: tuple
    write: Callable[[Path, Any, int], str]
    """Puts the fields into `fields` below the folder, and says what they are."""
    core: Callable[[Path], Callable[[], Any]] | str
    """Loads the arrays and gives the call that is timed; or a name to time within `xarray`."""
    xarray: Callable[..., Any]
    command: Callable[[Path], tuple]

    def variant(self, option: str, value: str, function: str) -> "Workflow":
        return self._replace(
            core=function,
            xarray=partial(self.xarray, **{option: value}),
            command=lambda x: (*self.command(x), f"--{option}", value),
        )


def write_sst(folder: Path, degrees: float, seed: int) -> str:
    """ERSST, with 0.1 K of noise in each cell, which adds seeds."""
    field = ncs.open_field(ERSST, period=(1973 + seed % 5, 2014))
    field = field.interp(lat=np.arange(-60, 60.01, degrees), lon=np.arange(0, 358.01, degrees))
    field += 0.1 * np.random.default_rng(seed).standard_normal(field.shape)
    field.astype("float32").to_netcdf(folder / "fields/sst.nc")
    return f"{degrees}°, {len(field)} months"


def core_regions(folder: Path) -> Callable[[], Any]:
    field = ncs.open_field(folder / "fields")
    lat, lon, values = (
        field["lat"].values,
        field["lon"].values,
        field.values.reshape(len(field), -1),
    )
    neighbours, area = ncs.nearest_neighbours(lat, lon), np.cos(np.deg2rad(lat)).repeat(len(lon))
    return lambda: core.delta_maps(
        core.anomalies(values, detrend=True), neighbours, area, key=jax.random.key(0)
    )


def write_ensemble(folder: Path, n_members: int, _: int) -> str:
    write_members(folder / "fields", "6°", range(n_members))
    write_targets(folder / "targets.csv")
    return f"{n_members:,} members"


def core_constrain(folder: Path) -> Callable[[], Any]:
    """The distances of as many members, from 30 signals each."""
    process, mask = synthetic.stable_var(30, 3), np.eye(9, 32, dtype=bool)
    signals = np.stack([process.simulate(480, at) for at, _ in enumerate(folder.glob("fields/*"))])

    def distances(member: Any) -> tuple:
        effects = core.causal_effects(member[:, :9], process.links[:9, :9])
        d_ace = core.d_ace(effects, np.linspace(0, 1, 9), mask, valid=np.ones(32, bool))
        return core.wwd(member, signals[0], np.ones(30)), d_ace

    return partial(core.over_members(distances), signals)


def write_pressure(folder: Path, n_members: int, seed: int) -> str:
    dates, random = (
        xr.date_range("1980", periods=365 * (19 + seed % 3), calendar="noleap"),
        np.random.default_rng(seed),
    )
    coords = [("time", dates), ("lat", np.arange(-87.5, 90, 5)), ("lon", np.arange(0, 360, 5))]
    for name in ("reference", *(f"member{at}" for at in range(n_members))):
        values = smooth_noise(random, len(dates), (36, 72))
        xr.DataArray(values, coords, name="psl").to_netcdf(folder / f"fields/{name}.nc")
    return f"{n_members + 1} runs, {len(dates) // 365} years of days at 5°, DJF"


def core_evaluate(folder: Path) -> Callable[[], Any]:
    """The networks of as many runs, from their 50 series."""
    steps = len(ncs.open_field(folder / "fields/reference.nc")) // 3
    runs = [
        synthetic.stable_var(50, 10).simulate(steps, at)
        for at, _ in enumerate(folder.glob("fields/*"))
    ]
    options = {"pc_alpha": (0.05, 0.1, 0.2, 0.3, 0.4, 0.5), "keep": 3 * np.arange(steps) % 365 < 90}
    return lambda: [core.pcmci(run, tau_max=10, alpha=1e-4, **options) for run in runs]


def write_distances(folder: Path, size: tuple[int, int], seed: int) -> str:
    world = synthetic.distance_ensemble(size[0] + seed % 3, size[1], seed=seed)
    world.distances.to_netcdf(folder / "fields/distances.nc")
    world.targets.to_csv(folder / "targets.csv")
    return f"{world.distances.sizes['member']:,} members of {len(world.targets)} models"


def core_weigh(folder: Path) -> Callable[[], Any]:
    """The weights alone, without their test."""
    means = (
        xr.load_dataset(folder / "fields/distances.nc")
        .drop_dims("other")
        .groupby("member_model")
        .mean()
    )
    distances = means.to_dataarray().values
    return partial(
        core.netcs_weights, distances, np.random.default_rng().normal(3, 1, distances.shape[1])
    )


def write_run(folder: Path, size: tuple[int, int], seed: int) -> str:
    years = 2023 - size[1] + seed % 3, 2023
    run = synthetic.nudged_pair(seed, years=years, resolution=size[0]).forced
    run.write(folder / "fields")[2].rename(folder / "gmst.csv")
    return f"{run.temperature[0].size} cells, {years[1] - years[0] + 1} summers"


def run_files(folder: Path) -> tuple[Path, ...]:
    return folder / "fields/tas.nc", folder / "fields/zg500.nc", folder / "gmst.csv"


def core_adjust(folder: Path) -> Callable[[], Any]:
    inputs = Opener().members(*run_files(folder))[None]
    sample = prepare(inputs, [], "JJA", None, Needs(5, 40.0, True, 1, Recipe())).run
    return partial(core.Blend().cross_validate, sample)


WORKFLOWS = {
    "regions": Workflow(
        (4, 2, 0.625),
        write_sst,
        core_regions,
        lambda x: ncs.find_regions(ncs.anomalies(x / "fields", detrend=True)),
        lambda x: (x / "fields",),
    ),
    "constrain": Workflow(
        (10, 100, 1000),
        write_ensemble,
        core_constrain,
        lambda x: ncs.constrain(x / "fields", ERSST, x / "targets.csv"),
        lambda x: (x / "fields", "--reference", ERSST, "--targets", x / "targets.csv"),
    ),
    "evaluate": Workflow(
        (1, 2, 20),
        write_pressure,
        core_evaluate,
        lambda x: ncs.evaluate(x / "fields/member*", x / "fields/reference.nc", seasons="DJF"),
        lambda x: (
            x / "fields/member*",
            "--reference",
            x / "fields/reference.nc",
            "--seasons",
            "DJF",
        ),
    ),
    "weigh": Workflow(
        ((10, 3), (29, 10), (99, 30)),
        write_distances,
        core_weigh,
        lambda x, **rule: ncs.weigh(x / "fields/distances.nc", x / "targets.csv", **rule),
        lambda x: (x / "fields/distances.nc", x / "targets.csv"),
    ),
    "adjust": Workflow(
        ((12, 30), (5, 45), (5, 450)),
        write_run,
        core_adjust,
        lambda x, **method: ncs.adjust(*run_files(x), season="JJA", **method),
        lambda x: (*run_files(x), "--season", "JJA"),
    ),
}


WORKFLOWS |= {
    f"weigh:{rule}": WORKFLOWS["weigh"].variant("weighting", rule, "perfect_model_test")
    for rule in ("climwip", "learned")
} | {
    f"adjust:{method}": WORKFLOWS["adjust"].variant("method", method, f"adjustment.{function}")
    for method, function in (
        ("analogues", "analogues.analogues"),
        ("dea", "dea.dea"),
        ("memory", "memory.memory_ridge"),
        ("ridge", "ridge_method.windowed_ridge"),
        ("unet", "unet_method.train_unet"),
    )
}


def time_within(function: str, work: Callable[[], Any]) -> tuple[float, float]:
    """The seconds of `work`, and how many of them go to one function of the core."""
    original, spent = resolve_name(f"netcs_jax.core.{function}"), []

    def timed(*args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()
        outcome = jax.block_until_ready(original(*args, **kwargs))
        spent.append(time.perf_counter() - start)
        return outcome

    with patch(f"netcs_jax.core.{function}", timed):
        whole = seconds(work)
    assert spent
    return whole, sum(spent)


def time_here(name: str, interface: str, folder: Path) -> None:
    jax.config.update("jax_enable_x64", interface == "core")
    workflow = WORKFLOWS[name]
    work = partial(workflow.xarray, folder)
    if isinstance(workflow.core, str):
        print(*np.transpose([time_within(workflow.core, work) for _ in range(2)]).ravel())
    else:
        work = workflow.core(folder) if interface == "core" else work
        print(*cold_and_warm(lambda: jax.block_until_ready(work()), 1))


def measure(name: str, size: str, folder: Path, seed: int) -> None:
    workflow = WORKFLOWS[name]
    (folder / "fields").mkdir()
    inputs = workflow.write(folder, workflow.sizes[SIZES.index(size)], seed)
    cells = [f"{float(process(sys.executable, '-c', READ, folder / 'fields').words[0]):.2f}"]
    for interface in ("xarray",) if isinstance(workflow.core, str) else ("core", "xarray"):
        usage = process(sys.executable, __file__, "--here", name, interface, folder)
        times = np.reshape(usage.words, (-1, 2)).astype(float)[::-1]
        cells += [f"{cold:.1f}, {warm:.3g}" for cold, warm in times]
        cells[-1] += f"; {usage.memory:.1f}"
    command = name.partition(":")[0]
    words = NETCS, command, *workflow.command(folder), "--out", folder, "--overwrite", "--quiet"
    cold = process(*words, cache=folder / "cache")
    # The second run has the compiled code, and does all of the work again.
    shutil.rmtree(folder / "cache/runs", ignore_errors=True)
    warm = process(*words, cache=folder / "cache")
    row(name, inputs, *cells, f"{cold.seconds:.1f}, {warm.seconds:.1f}; {cold.memory:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKFLOWS, default=list(WORKFLOWS))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--here", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        time_here(*options.here[:2], Path(options.here[2]))
        sys.exit()
    print(f"Seed {options.seed}. `netcs --help` takes {process(NETCS, '--help').seconds:.2f} s.\n")
    header("workflow", "input", "reading", "core", "xarray", "command")
    for chosen in options.only:
        for each in options.sizes:
            with TemporaryDirectory() as scratch:
                measure(chosen, each, Path(scratch), options.seed)
