"""The workers and the compiled code that a command uses."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dask.config
import jax

from netcs_jax.errors import InputError
from netcs_jax.execution.folders import CacheOption, cache_folder


@contextmanager
def workers(count: int | None, scheduler: str | None) -> Iterator[None]:
    """Local processes, or the cluster at an address."""
    if count is not None and count < 1:
        raise InputError(f"--workers must be 1 or more, not {count}")
    if scheduler is None:
        with dask.config.set(scheduler="processes", num_workers=count):
            yield
        return
    from distributed import Client

    with Client(scheduler):
        yield


def keep_compiled_code(cache: CacheOption) -> None:
    """For later commands and this one's workers, unless the user has set up JAX's cache."""
    if (folder := cache_folder(cache)) is None or jax.config.jax_compilation_cache_dir:  # pyright: ignore[reportAttributeAccessIssue]
        return
    with suppress(OSError):
        (folder := folder / "compiled").mkdir(0o700, parents=True, exist_ok=True)
        settings = {
            "jax_compilation_cache_dir": str(folder),
            "jax_persistent_cache_min_compile_time_secs": 0.0,
        }
        for name, value in settings.items():
            jax.config.update(name, value)
            os.environ[name.upper()] = str(value)
        # An entry that a killed run left unfinished is just compiled again.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
