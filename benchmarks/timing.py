"""Clocks, peak memory and tables for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ERSST = Path(os.environ.get("NETCS_DATA", "../shared/data"), "sst/ersst_v3b_2deg_1960-2016.nc")
NETCS = str(Path(sys.executable).with_name("netcs"))

READ = """
import pathlib, sys, time, xarray
start = time.perf_counter()
for path in pathlib.Path(sys.argv[1]).iterdir():
    xarray.load_dataset(path)
print(time.perf_counter() - start)
"""

# Peak memory is inherited from the parent, so a small process starts the one that is measured.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def cold_and_warm(work: Callable[[], Any], repeats: int = 5) -> tuple[float, float]:
    """The first call, which compiles, and the median of the next ones."""
    cold = seconds(work)
    return cold, sorted(seconds(work) for _ in range(repeats))[repeats // 2]


def process(*command: Any) -> tuple[float, float, list[str]]:
    """Seconds, peak resident GB (on Linux) and printed words of a command."""
    start = time.perf_counter()
    launch = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    *words, kilobytes = subprocess.check_output(launch, text=True).split()
    return time.perf_counter() - start, int(kilobytes) * 1024 / 1e9, words


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
