"""Plant realistic faults, one at a time in a copy of the tree, and see that the checks fail.

python -m verification.faults [NAME ...]
"""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).parent.parent


class Fault(NamedTuple):
    file: str
    right: str
    wrong: str
    checks: str
    """The file of checks that must notice."""


FAULTS = {
    "lag off by one": Fault(
        "core/series/lagged.py",
        "padded, window - lag, steps)",
        "padded, window - jnp.where(lag > 1, lag - 1, lag), steps)",
        "against_tigramite",
    ),
    "source and target swapped": Fault(
        "core/causal/pcmci.py",
        "untested).transpose(1, 2, 0)",
        "untested).transpose(2, 1, 0)",
        "against_tigramite",
    ),
    "degrees of freedom of MCI": Fault(
        "core/causal/pcmci.py",
        "df = samples - 2 -",
        "df = samples - 1 -",
        "against_tigramite",
    ),
    "degrees of freedom of the parent search": Fault(
        "core/causal/selection.py",
        "df = samples - 2 - jnp.arange",
        "df = samples - 2 - 0 * jnp.arange",
        "against_tigramite",
    ),
    "AIC with half its penalty": Fault(
        "core/causal/selection.py", "+ 2 * count.astype", "+ count.astype", "against_tigramite"
    ),
    "lags across the join of runs": Fault(
        "core/series/lagged.py",
        "labels == labels[:1]",
        "labels[:2] == labels[:1]",
        "against_tigramite",
    ),
    "FDR without its step-up": Fault(
        "core/causal/multiple_tests.py",
        "jax.lax.cummin(scaled, reverse=True)",
        "scaled",
        "against_tigramite",
    ),
    "ACE and ACS swapped": Fault(
        "core/causal/effects.py",
        "peak.sum(axis=1) / others",
        "peak.sum(axis=0) / others",
        "against_tigramite",
    ),
    "a stale shortlist of frontier cells": Fault(
        "core/regions/frontier.py", "earlier.ceiling + moved", "earlier.ceiling - 1", "regions"
    ),
    "area weight dropped from signals": Fault(
        "core/regions/signals.py",
        "jnp.asarray(area, float)[None, :], 0), cov",
        "1.0, 0), cov",
        "regions",
    ),
    "area weight dropped from Taylor skill": Fault(
        "core/distances/patterns.py",
        "jnp.where(valid, weight, 0)",
        "jnp.where(valid, 1.0, 0)",
        "evaluation",
    ),
    "area weight dropped from RMS distances": Fault(
        "data/archive/members.py", "area * np.cos(", "area + 0 * np.cos(", "skill"
    ),
    "area weight dropped from modes": Fault(
        "workflows/evaluation/streaming.py",
        "np.sqrt(np.maximum(grid.area, 0))",
        "np.ones(grid.size)",
        "evaluation",
    ),
    "masked cells counted as zeros": Fault(
        "core/regions/signals.py",
        "coverage[:, None])",
        "jnp.ones_like(coverage)[:, None])",
        "regions",
    ),
    "one-sided links between regions": Fault(
        "core/regions/network.py",
        "p = erfc(size / error / 2**0.5)",
        "p = erfc(size / error / 2**0.5) / 2",
        "regions",
    ),
    "Bartlett's variance halved": Fault(
        "core/series/bartlett.py", "steps + 1, 2.0,", "steps + 1, 1.0,", "regions"
    ),
    "trend left in the anomalies": Fault(
        "workflows/netcs/reduction.py", "(raw, detrend=True)", "(raw, detrend=False)", "constraint"
    ),
    "regions of WWD weighed equally": Fault(
        "core/distances/transport.py",
        'weight = shaped("strength", strength, region=None)',
        'weight = jnp.sign(shaped("strength", strength, region=None))',
        "distances_and_weights",
    ),
    "distance not squared in weights": Fault(
        "core/constraints/netcs.py", "/ sigma) ** 2)", "/ sigma) ** 1)", "distances_and_weights"
    ),
    "left-out model kept in the calibration": Fault(
        "core/constraints/netcs.py",
        "included & (models != left_out)",
        "included",
        "distances_and_weights",
    ),
    "quantiles without the midpoint rule": Fault(
        "core/constraints/quantile.py",
        ".astype(float) + 0.5)",
        ".astype(float) + 1)",
        "distances_and_weights",
    ),
    "a model depends on itself": Fault(
        "core/constraints/climwip.py",
        "others = ~jnp.eye(len(included), dtype=bool)",
        "others = jnp.ones((len(included),) * 2, bool)",
        "skill",
    ),
    "CRPS without its half": Fault(
        "core/constraints/forecasts.py", "weights @ between / 2", "weights @ between", "skill"
    ),
    "F1 blind to signs": Fault(
        "core/distances/graphs.py",
        "nearby(ours) & (our_sign == their_sign)",
        "nearby(ours)",
        "evaluation",
    ),
    "varimax with the wrong power": Fault(
        "core/modes.py", "(basis @ rotation) ** 3", "(basis @ rotation) ** 5", "evaluation"
    ),
    "years leak across folds": Fault(
        "core/adjustment/folds.py",
        "index % n_folds == fold",
        "np.arange(len(index)) % n_folds == fold",
        "adjustment_core",
    ),
    "a fold leaks into its own tuning": Fault(
        "core/adjustment/folds.py",
        "on_second + jnp.roll(on_first, 1, axis=0)",
        "on_second + on_first",
        "adjustment_core",
    ),
    "analogues from the own year": Fault(
        "core/adjustment/analogues.py", "usable &= years", "usable = years", "adjustment_core"
    ),
    "December in the wrong winter": Fault(
        "workflows/adjustment/seasons.py", " + (months % 12 > self.months[-1])", "", "adjustment"
    ),
    "streamfunction with the wrong sign": Fault(
        "core/adjustment/streamfunction.py", "= -radius / 2", "= radius / 2", "adjustment_core"
    ),
    "corners of a face swapped": Fault(
        "data/grids/location.py", "s * t, (1 - s) * t]", "(1 - s) * t, s * t]", "regridding"
    ),
}


def is_caught(name, compiled):
    """Whether a check fails with this fault in place."""
    fault = FAULTS[name]
    with TemporaryDirectory() as scratch:
        for part in ("netcs_jax", "verification"):
            shutil.copytree(
                ROOT / part, Path(scratch, part), ignore=shutil.ignore_patterns("__pycache__")
            )
        for part in ("conftest.py", "pyproject.toml"):
            shutil.copy(ROOT / part, scratch)
        code = (path := Path(scratch, "netcs_jax", fault.file)).read_text("utf-8")
        path.write_text(code.replace(fault.right, fault.wrong), "utf-8")
        settings = {
            "NETCS_DATA": str(ROOT / "../shared/data"),
            "JAX_COMPILATION_CACHE_DIR": compiled,
        }
        checks = (
            "-x",
            "-q",
            "--tb=short",
            "--hypothesis-profile=first",
            f"verification/test_{fault.checks}.py",
        )
        done = subprocess.run(
            [sys.executable, "-m", "pytest", *checks],
            cwd=scratch,
            env=settings | os.environ,
            capture_output=True,
            text=True,
        )
    # A crash would show nothing about the checks, so only a failed assertion counts.
    failed = re.search(r"(?m)^FAILED \S+::(\w+)", done.stdout)
    caught = bool(failed and re.search(r"(?m)^E +(AssertionError|assert )", done.stdout))
    print(f"{name:45} {failed[1] if caught else 'NOT CAUGHT'}", flush=True)
    if done.returncode and not caught:
        print(*re.findall(r"(?m)^E +\w+Error.*", done.stdout), done.stderr, flush=True)
    return caught


if __name__ == "__main__":
    with TemporaryDirectory() as cache, ThreadPoolExecutor(os.cpu_count()) as pool:
        found = list(pool.map(partial(is_caught, compiled=cache), sys.argv[1:] or FAULTS))
    print(f"{sum(found)} of {len(found)} faults were caught.")
    sys.exit(not all(found))
