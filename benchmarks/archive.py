"""`constrain` on archives, against only reading their files. Needs 8 GB of scratch disk."""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr
from scipy.spatial import KDTree
from timing import DATA, ERSST, NETCS, READ, header, process, row

import netcs_jax as ncs
from netcs_jax.data.grids.grid import unit_vectors

N_MODELS = 10
ENCODINGS = {
    "ocean": {"zlib": True, "complevel": 1, "chunksizes": (1, 294, 362), "_FillValue": 1e20},
    "2°": {"_FillValue": 1e20},
    "6°": {"dtype": "int16", "scale_factor": 0.002, "_FillValue": -32767},
}


@cache
def observed(kind: str) -> tuple[xr.DataArray, np.ndarray]:
    """ERSST and its anomalies, each cell of the grid taking those of the nearest sea."""
    field = ncs.open_field(ERSST, period=(1975, 2014)).rename("tos")
    if kind == "ocean":
        like = ncs.open_field(next(DATA.glob("formats/tos_*CNRM*")))[0].drop_vars("time")
    else:
        like = field[0] if kind == "2°" else field[0, ::3, ::3].fillna(0)
    sea = field.stack(cell=("lat", "lon")).dropna("cell")
    points = (x.values.ravel() for x in xr.broadcast(like["lat"], like["lon"]))
    tree = KDTree(unit_vectors(sea["lat"].values, sea["lon"].values))
    values = sea.values[:, tree.query(np.nan_to_num(unit_vectors(*points)))[1]]
    values = values.reshape(-1, *like.shape) + 0 * like.values
    coords = {**like.coords, "time": field["time"]}
    years = values.reshape(40, 12, *like.shape)
    anomalies = (years - years.mean(axis=0)).reshape(values.shape)
    return xr.DataArray(values, coords, ("time", *like.dims), "tos", {"units": "degC"}), anomalies


def write_member(folder: Path, kind: str, member: int) -> None:
    """ERSST with its years rotated, its anomalies scaled, and noise added."""
    (field, anomalies), random = observed(kind), np.random.default_rng()
    values = random.standard_normal(field.shape, "float32") / 10 + field.values - anomalies
    values += random.uniform(0.6, 1.4) * np.roll(anomalies, 12 * member, axis=0)
    name = f"tos_Omon_M{member % N_MODELS}_historical_r{member + 1}i1p1f1_gn_197501-201412.nc"
    field.copy(data=values).to_netcdf(folder / name, encoding={"tos": ENCODINGS[kind]})


def write_members(folder: Path, kind: str, members: range) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        list(pool.map(partial(write_member, folder, kind), members))


def write_targets(path: Path) -> None:
    values = np.random.default_rng().uniform(2, 6, N_MODELS)
    path.write_text("\n".join(["model,ECS", *(f"M{at},{x}" for at, x in enumerate(values))]))


def measure(root: Path, kind: str, n_members: int) -> None:
    members, few, targets = root / "members", root / "few", root / "targets.csv"
    write_members(members, kind, range(n_members))
    write_members(few, "6°", range(N_MODELS))
    write_targets(targets)
    options = "--reference", ERSST, "--targets", targets, "--out", root, "--overwrite", "--quiet"
    reading = min(float(process(sys.executable, "-c", READ, members).words[0]) for _ in range(2))
    options += "--workers", os.cpu_count()
    start = process(NETCS, "constrain", few, *options, cache=root / "other cache").seconds
    cold = process(NETCS, "constrain", members, *options, cache=root / "cache")
    write_members(members, kind, range(n_members, n_members + 1))
    again = process(NETCS, "constrain", members, *options, cache=root / "cache")
    times = (f"{x:.1f} s" for x in (reading, start, cold.seconds))
    ratio = f"{(cold.seconds - start) / reading:.2f}"
    memory = (f"{x:.2f} GB" for x in (cold.worker_memory, cold.memory))
    row(f"{n_members:,}, {kind}", *times, ratio, f"{again.seconds:.1f} s", *memory)


if __name__ == "__main__":
    cases = "ocean:20", "2°:300", "6°:300", "6°:3000"
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("cases", nargs="*", default=cases, help="grid:members")
    columns = (
        "reading",
        "start-up",
        "command",
        "less start-up, over reading",
        "with one more member",
    )
    header("members, grid", *columns, "a worker", "all processes")
    for case in arguments.parse_args().cases:
        with TemporaryDirectory() as scratch:
            measure(Path(scratch), case.split(":")[0], int(case.split(":")[1]))
