"""`project` on the CMIP6 runs and on ten times as many, with and without a map as target."""

import secrets
import sys
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import xarray as xr
from timing import DATA, NETCS, cold_and_warm, header, process, row

import netcs_jax as ncs

FILES = [DATA / "warming" / x for x in ("gsat_cmip6.nc", "hadcrut5.nc", "models_cmip6.csv")]
CASES = "916 runs", "916 runs and a map of 10,000 cells", "9,200 runs of 460 models"


def inputs(case: str) -> list:
    if case == CASES[2]:
        world = ncs.synthetic.warming_ensemble(460, 10, seed=secrets.randbits(31))
        return [world.runs, world.observations, world.targets]
    if case == CASES[0]:
        return FILES
    table = xr.Dataset(pd.read_csv(FILES[2], index_col="model")[["ecs", "tcr"]])
    noise = np.random.default_rng().normal(1, 0.2, (table.sizes["model"], 100, 100))
    grid = {"lat": np.linspace(-89, 89, 100), "lon": np.arange(100) * 3.6}
    return [
        *FILES[:2],
        table.assign(map=table["tcr"] * xr.DataArray(noise, {**table.coords, **grid})),
    ]


if __name__ == "__main__" and len(sys.argv) > 1:
    print(*cold_and_warm(partial(ncs.project, *inputs(sys.argv[1])), 3))
elif __name__ == "__main__":
    header("input", "cold", "warm", "peak memory")
    for case in CASES:
        usage = process(sys.executable, __file__, case)
        row(case, *(f"{float(x):.1f} s" for x in usage.words), f"{usage.memory:.1f} GB")
    with TemporaryDirectory() as folder:
        command = NETCS, "project", *FILES, "--out", f"{folder}/out", "--overwrite"
        cold, warm = (process(*command, cache=f"{folder}/cache") for _ in range(2))
    times = (f"{x.seconds:.1f} s" for x in (cold, warm))
    row("916 runs, by the command", *times, f"{cold.memory:.1f} GB")
