"""Every method of adjustment against nudged twins: synthetic ones, and an atmosphere model's."""

import argparse
import time

import jax
import xarray as xr
from timing import DATA

import netcs_jax as ncs
from netcs_jax.workflows.methods import ADJUSTMENTS
from netcs_jax.workflows.scoring.table import score_table


def scores(world: str, methods: list[str], seeds: range) -> xr.Dataset:
    if world in ("synthetic", "forced"):
        switches = dict.fromkeys(("forced_circulation", "thickness"), world == "forced")
        return ncs.score_adjustment(methods, seeds=seeds, show=False, **switches)
    files = [DATA / "nudged" / name for name in ("tas.nc", f"{world}.nc", "gmst.csv")]
    twin = xr.load_dataset(DATA / "nudged/twin.nc")
    land = twin.land * (abs(twin.lat - 45) < 15)
    return ncs.score_adjustment(methods, forced=files, twin=twin, land=land, show=False)


if __name__ == "__main__":
    worlds = ["synthetic", "forced", "zg500", "psi500"]
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--only", choices=worlds, nargs="+", default=worlds)
    options.add_argument("--method", choices=ADJUSTMENTS, nargs="+", default=list(ADJUSTMENTS))
    options.add_argument("--seeds", type=int, nargs=2, default=(2000, 2010), metavar="N")
    chosen = options.parse_args()
    for name in chosen.only:
        start, found = time.perf_counter(), scores(name, chosen.method, range(*chosen.seeds))
        print(f"\n{name}: {time.perf_counter() - start:.0f} s on {jax.devices()[0].device_kind}")
        print(score_table(found.sel(protocol="circulation", drop=True)), flush=True)
