"""PCMCI+, varimax, the paper's ensemble from component series, and `evaluate` on daily files."""

import argparse
import secrets
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np
import xarray as xr
from paper_network import LEVELS, STEPS
from scipy import ndimage
from timing import NETCS, READ, cold_and_warm, header, process, row, seconds

import netcs_jax as ncs
from netcs_jax import core, synthetic


def pcmci_plus(seed: int) -> None:
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    header("PCMCI+, tau_max 3", "cold", "warm", "tigramite", "ratio")
    for n_series, steps in ((20, 500), (50, 2000)):
        random = np.random.default_rng(seed)
        shape = n_series, n_series
        mixing = np.triu(random.random(shape) < 2 / n_series, 1) * random.choice([-0.4, 0.4], shape)
        series = synthetic.stable_var(n_series, 3, seed=seed).simulate(steps, seed)
        series = series @ np.linalg.inv(np.eye(n_series) - mixing)
        cold, warm = cold_and_warm(lambda x=series: core.pcmci_plus(x, tau_max=3).ok.item())
        start = time.perf_counter()
        theirs = PCMCI(DataFrame(series), ParCorr()).run_pcmciplus(tau_max=3)
        peer = time.perf_counter() - start
        ours = ncs.to_tigramite(core.pcmci_plus(series, tau_max=3))
        assert np.array_equal(ours["graph"], theirs["graph"])
        row(
            f"{n_series} × {steps}",
            f"{cold:.1f} s",
            f"{warm * 1e3:.1f} ms",
            f"{peer:.1f} s",
            f"{peer / warm:,.0f}×",
        )


def smooth_noise(random: np.random.Generator, steps: int, shape: tuple = (71, 144)) -> np.ndarray:
    """A global field with about the spatial scale of sea-level pressure."""
    noise = random.standard_normal((steps, *shape), np.float32)
    return ndimage.gaussian_filter(noise, (0, shape[0] / 24, shape[1] / 36), mode="wrap")


def varimax(seed: int) -> None:
    """Both stop at xeofs's default tolerance. It also scales and normalises the loadings."""
    from xeofs.single import EOF, EOFRotator

    field = smooth_noise(np.random.default_rng(seed), 2100).astype(float)

    def ours() -> None:
        assert core.varimax(core.pca(field.reshape(2100, -1), 100), tolerance=1e-8).ok

    def theirs() -> None:
        labelled = xr.DataArray(
            field, [("time", np.arange(2100)), ("y", np.arange(71)), ("x", np.arange(144))]
        )
        EOFRotator(n_modes=100, rtol=1e-8, max_iter=10_000).fit(
            EOF(n_modes=100).fit(labelled, "time")
        )

    (cold, warm), peer = cold_and_warm(ours, 1), seconds(theirs)
    header("PCA and varimax", "cold", "warm", "xeofs", "ratio")
    row(
        "100 of 10,224 cells × 2,100",
        f"{cold:.1f} s",
        f"{warm:.1f} s",
        f"{peer:.1f} s",
        f"{peer / warm:.1f}×",
    )


def paper_ensemble(seed: int) -> None:
    process = synthetic.stable_var(50, 10, seed=seed)
    members = [process.simulate(STEPS, [seed, member]) for member in range(60)]
    season = (3 * np.arange(STEPS) % 365 * 4) // 365

    def work() -> None:
        for chosen in range(4):
            options = {"tau_max": 10, "pc_alpha": LEVELS, "alpha": 1e-4, "keep": season == chosen}
            found = [core.pcmci(series, **options) for series in members]
            graphs = jax.tree.map(lambda *fields: np.stack(fields), *found)
            assert np.isfinite(core.pairwise_f1(graphs, graphs)).all()

    header("from component series", "cold")
    row("60 members × 4 seasons, all pairwise F1", f"{seconds(work):.0f} s")


def daily_files(seed: int) -> None:
    header(
        "daily 2.5° files",
        "reading",
        "command",
        "command's peak memory",
    )
    random = np.random.default_rng(seed)
    years = 70
    with TemporaryDirectory() as scratch:
        Path(scratch, "members").mkdir()
        dates = xr.date_range("1948", periods=365 * years, calendar="noleap")
        coords = [
            ("time", dates),
            ("lat", np.arange(-87.5, 90, 2.5)),
            ("lon", np.arange(0, 360, 2.5)),
        ]
        for name in ("reference", "members/first", "members/second"):
            field = xr.DataArray(smooth_noise(random, len(dates)), coords, name="psl")
            field.to_netcdf(f"{scratch}/{name}.nc")
        members, reference = f"{scratch}/members", f"{scratch}/reference.nc"
        reading = 1.5 * float(process(sys.executable, "-c", READ, members).words[0])
        wall, memory, *_ = process(
            NETCS, "evaluate", members, "--reference", reference, "--out", scratch, "--quiet"
        )
        times = f"{reading:.1f} s", f"{wall:.1f} s"
        row(f"a reference and 2 members, {years} years", *times, f"{memory:.2f} GB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (pcmci_plus, varimax, paper_ensemble, daily_files)}
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    options.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    chosen = options.parse_args()
    jax.config.update("jax_enable_x64", True)
    print(f"Seed {chosen.seed}")
    for name in chosen.only:
        print()
        parts[name](chosen.seed)
