"""The merging and growth of δ-MAPS against py-dMaps, from the same seeds, on ERSST.

py-dMaps is not a package: give the folder of a clone of github.com/FabriFalasca/py-dMaps.
"""

import argparse
import io
import secrets
import sys
import time
from contextlib import redirect_stdout
from importlib import import_module

import jax
import numpy as np
from timing import ERSST, cold_and_warm, header, row

import netcs_jax as ncs
from netcs_jax import core


def compare(every: int, seed: int) -> None:
    first = 1960 + seed % 17
    field = ncs.open_field(ERSST, period=(first, first + 39)).sel(lat=slice(-60, 60))
    field = ncs.anomalies(field[:, ::every, ::every], detrend=True).astype(float)
    lat, lon, values = field["lat"].values, field["lon"].values, field.values
    flat = values.reshape(len(field), -1)
    delta = float(core.estimate_delta(flat, jax.random.key(seed)))
    seeds = np.array(core.find_seeds(flat, ncs.nearest_neighbours(lat, lon), delta).seed)

    search = import_module("DomainIdentification.DomainIdentification").DomainIdentification
    scaled = (values - values.mean(axis=0)) / values.std(axis=0)
    start = time.perf_counter()
    with redirect_stdout(io.StringIO()):
        peer = search(scaled, lat, lon, seeds.reshape(values.shape[1:]), 8, delta, "")
        peer.domain_identification()
    theirs = time.perf_counter() - start

    # Cells tie for the eighth place, so take the peer's choice of neighbours.
    neighbours = peer.nearest_neighbors.kneighbors(peer.coords)[1][:, 1:]

    def ours() -> core.GrownRegions:
        return jax.block_until_ready(core.grow_regions(flat, neighbours, seeds, delta))

    cold, warm = cold_and_warm(ours)
    found = {tuple(np.flatnonzero(mask)) for mask in np.array(ours().mask) if mask.any()}
    equal = sum(tuple(np.flatnonzero(domain.map)) in found for domain in peer.domains)
    agreement = f"{equal} of {len(peer.domains)}; we find {len(found)}"
    times = f"{cold:.1f} s", f"{warm * 1e3:.0f} ms", f"{theirs:.0f} s", f"{theirs / warm:,.0f}×"
    row(f"{2 * every}°, {first}–{first + 39}", agreement, *times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone")
    parser.add_argument("--degrees", type=int, nargs="+", choices=(2, 4, 6, 8), default=(8, 4))
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    options = parser.parse_args()
    sys.path.append(options.clone)
    jax.config.update("jax_enable_x64", True)
    print(f"Seed {options.seed}\n")
    header("grid, years", "regions equal cell for cell", "cold", "warm", "py-dMaps", "ratio")
    for degrees in options.degrees:
        compare(degrees // 2, options.seed)
