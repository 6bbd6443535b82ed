"""δ-MAPS on ERSST through each interface, at 2° and on finer grids. Each run is a new process."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np
from timing import ERSST, NETCS, cold_and_warm, header, process, row

import netcs_jax as ncs
from netcs_jax import core


def write_field(degrees: float, path: Path) -> None:
    """ERSST for 1975–2014. A finer grid gets 0.1 K of noise in each cell, which adds seeds."""
    field = ncs.open_field(ERSST, period=(1975, 2014))
    if degrees != 2:
        field = field.interp(lat=np.arange(-60, 60.01, degrees), lon=np.arange(0, 358, degrees))
        field += 0.1 * np.random.default_rng().standard_normal(field.shape)
    field.astype("float32").to_netcdf(path)


def time_in_this_process(interface: str, path: str) -> None:
    field = ncs.open_field(path).sel(lat=slice(-60, 60))
    if interface == "core":
        jax.config.update("jax_enable_x64", True)
        lat, lon = field["lat"].values, field["lon"].values

        def work() -> None:
            anomalies = core.anomalies(field.values.reshape(len(field), -1), detrend=True)
            neighbours, area = (
                ncs.nearest_neighbours(lat, lon),
                np.cos(np.deg2rad(lat)).repeat(len(lon)),
            )
            assert core.delta_maps(anomalies, neighbours, area, key=jax.random.key(0)).ok
    else:

        def work() -> None:
            ncs.find_regions(ncs.anomalies(field, detrend=True))

    print(*cold_and_warm(work, 3))


def main() -> None:
    header("grid", "interface", "cold", "warm", "peak memory")
    with TemporaryDirectory() as folder:
        for degrees in (2, 1, 0.625):
            write_field(degrees, path := Path(folder, f"{degrees}.nc"))
            for interface in ("core", "xarray"):
                _, memory, (cold, warm) = process(sys.executable, __file__, interface, path)
                row(
                    f"{degrees}°",
                    interface,
                    f"{float(cold):.1f} s",
                    f"{float(warm):.2f} s",
                    f"{memory:.2f} GB",
                )
            wall, memory, _ = process(
                NETCS, "regions", path, "--out", folder, "--overwrite", "--quiet"
            )
            row(f"{degrees}°", "command, with report", f"{wall:.1f} s", "", f"{memory:.2f} GB")


if __name__ == "__main__":
    time_in_this_process(*sys.argv[1:]) if sys.argv[1:] else main()
