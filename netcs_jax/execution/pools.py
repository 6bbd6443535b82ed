"""The threads, processes or cluster that Dask's configuration names."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import dask.config
from dask.system import CPU_COUNT

_SERIAL = "sync", "synchronous", "single-threaded"
# Each worker holds a run's blocks, and threads read NetCDF one at a time.
_MOST_THREADS, _MOST_PROCESSES = 4, 16
# With fewer values than this, processes take longer to start than they save.
_WORTH_PROCESSES = 2**28

Pool = tuple[Executor, int]
"""An executor, and how many jobs it runs at once."""


@contextmanager
def threads() -> Iterator[Pool]:
    """Workers in this process."""
    serial = dask.config.get("scheduler", None) in _SERIAL
    count = 1 if serial else dask.config.get("num_workers", None) or min(CPU_COUNT, _MOST_THREADS)
    with _stopping(ThreadPoolExecutor(count), wait=True) as pool:
        yield pool, count


@contextmanager
def elsewhere(n_jobs: int, n_values: int) -> Iterator[Pool | None]:
    """Workers in other processes, if those are asked for."""
    scheduler, asked = (dask.config.get(name, None) for name in ("scheduler", "num_workers"))
    count = min(asked or min(CPU_COUNT, _MOST_PROCESSES), n_jobs)
    if isinstance(scheduler, Executor):
        yield scheduler, count
    elif client := _active_client(scheduler):
        # A job carries its masks or loadings; scattered ones would be lost with a worker.
        quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"})
        with quiet, _stopping(client.get_executor(pure=False), wait=False) as pool:
            # Workers may still be waiting in a batch queue.
            yield pool, max(sum(client.nthreads().values()), 64)
    elif scheduler == "processes" and count > 1 and (asked or n_values > _WORTH_PROCESSES):
        context = multiprocessing.get_context("spawn")
        with _stopping(_Processes(count, context, _start_worker), wait=False) as pool:
            yield pool, count
    else:
        yield None


def _active_client(scheduler: Any) -> Any:
    if distributed := sys.modules.get("distributed"):
        if isinstance(scheduler, distributed.Client):
            return scheduler
        with suppress(ValueError):
            if scheduler in (None, "distributed", "dask.distributed"):
                return distributed.Client.current()
    return None


@contextmanager
def _stopping(pool: Executor, wait: bool) -> Iterator[Executor]:
    try:
        yield pool
    finally:
        pool.shutdown(wait=wait)


class _Processes(ProcessPoolExecutor):
    """Its workers inherit a block on Ctrl-C, which would hit them while they still import."""

    def submit(self, *args: Any, **kwargs: Any) -> Any:
        if sys.platform == "win32":
            return super().submit(*args, **kwargs)
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return super().submit(*args, **kwargs)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker() -> None:
    """A worker leaves Ctrl-C to its parent, and ends when that is killed."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
