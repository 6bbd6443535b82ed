"""Clocks, peak memory and tables for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import psutil

DATA = Path(os.environ.get("NETCS_DATA", "../shared/data"))
ERSST = DATA / "sst/ersst_v3b_2deg_1960-2016.nc"
NETCS = str(Path(sys.executable).with_name("netcs"))

READ = """
import multiprocessing, pathlib, sys, time, netCDF4, xarray
def read(path):
    xarray.load_dataset(path)
with multiprocessing.get_context("fork").Pool() as pool:
    start = time.perf_counter()
    pool.map(read, list(pathlib.Path(sys.argv[1]).iterdir()), 1)
print(time.perf_counter() - start)
"""
"""Prints how long it takes to read a folder's files from the page cache, on all cores."""


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def cold_and_warm(work: Callable[[], Any], repeats: int = 5) -> tuple[float, float]:
    """The first call, which compiles, and the median of the next ones."""
    cold = seconds(work)
    return cold, sorted(seconds(work) for _ in range(repeats))[repeats // 2]


class Usage(NamedTuple):
    seconds: float
    memory: float
    """Peak resident GB of the process and its workers together, sampled every 20 ms."""
    worker_memory: float
    """That of the largest worker."""
    words: list[str]


def process(*command: Any, cache: Path | None = None) -> Usage:
    """Run a command. Without a `cache` folder, it keeps neither work nor compiled code."""
    start, total, worker = time.perf_counter(), 0, 0
    environment = os.environ | {"NETCS_CACHE": str(cache or "off")}
    with TemporaryFile("w+") as printed:
        running = psutil.Popen(list(map(str, command)), stdout=printed, env=environment)
        family = [running]
        for tick in count():
            if running.poll() is not None:
                break
            with suppress(psutil.Error):
                # Listing the workers costs far more than asking each for its size.
                family = [running, *running.children()] if tick % 25 == 0 else family
                sizes = [each.memory_info().rss for each in family]
                total, worker = max(total, sum(sizes)), max(worker, *sizes[1:], 0)
            time.sleep(0.02)
        if running.returncode:
            raise subprocess.CalledProcessError(running.returncode, command)
        printed.seek(0)
        return Usage(time.perf_counter() - start, total / 1e9, worker / 1e9, printed.read().split())


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
