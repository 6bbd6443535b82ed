"""`constrain` on a global 2° ensemble, against only reading its files.

Needs 10 GB of scratch disk.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import ERSST, NETCS, READ, header, process, row

import netcs_jax as ncs

LIBRARY = """
import sys, time
from netcs_jax import constrain
for _ in range(2):
    start = time.perf_counter()
    constrain(*sys.argv[1:])
    print(time.perf_counter() - start)
"""


def write_ensemble(folder: Path, n_members: int, compress: bool) -> None:
    """Members are ERSST with its years rotated, its anomalies scaled, and noise added."""
    random = np.random.default_rng()
    field = ncs.open_field(ERSST, period=(1975, 2014)).rename("tos")
    anomaly = ncs.anomalies(field, detrend=True).values.astype("float32")
    noise = 0.1 * random.standard_normal(field.shape, "float32")
    (folder / "members").mkdir()
    for member in range(n_members):
        changed = random.uniform(0.6, 1.4) * np.roll(anomaly, 12 * member, axis=0)
        changed += field.values - anomaly + np.roll(noise, member, axis=0)
        name = f"tos_Omon_M{member % 27}_historical_r{member + 1}i1p1f1_gr_197501-201412.nc"
        packing = (
            {"zlib": True, "complevel": 1, "chunksizes": (1, *field.shape[1:])} if compress else {}
        )
        encoding = {"tos": {"_FillValue": 1e20, **packing}}
        field.copy(data=changed).to_netcdf(folder / "members" / name, encoding=encoding)
    rows = [f"M{model},{random.uniform(2, 6)},{random.uniform(1, 3)}" for model in range(27)]
    (folder / "targets.csv").write_text("\n".join(["model,ECS,TCR", *rows]))


def measure(folder: Path, label: str) -> None:
    members, targets = folder / "members", folder / "targets.csv"
    process(sys.executable, "-c", READ, members)
    reading = float(process(sys.executable, "-c", READ, members)[2][0])
    options = "--reference", ERSST, "--targets", targets, "--out", folder, "--overwrite", "--quiet"
    wall, memory, _ = process(NETCS, "constrain", members, *options)
    cold, warm = map(float, process(sys.executable, "-c", LIBRARY, members, ERSST, targets)[2])
    times = reading, 2 * reading + 20, wall, cold, warm
    row(label, *(f"{time:.1f} s" for time in times), f"{memory:.2f} GB")


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--members", type=int, default=301)
    n_members = options.parse_args().members
    header(
        "members",
        "reading",
        "2 × reading + 20 s",
        "command",
        "xarray, cold",
        "xarray, warm",
        "command's peak memory",
    )
    for count, compress in ((n_members // 10, False), (n_members, False), (n_members, True)):
        with TemporaryDirectory() as scratch:
            write_ensemble(Path(scratch), count, compress)
            measure(Path(scratch), f"{count}, {'compressed' if compress else 'plain'}")
    with TemporaryDirectory() as scratch:
        wall, memory, _ = process(NETCS, "demo", "--out", scratch, "--quiet")
        row("`netcs demo`", "", "", f"{wall:.1f} s", "", "", f"{memory:.2f} GB")
