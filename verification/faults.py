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
    right: str
    """Code that stands once in the package, in whatever file."""
    wrong: str
    checks: str
    """The file of checks that must notice."""
    among: str = ""
    """Narrows those, as pytest's -k does."""


FAULTS = {
    "the observation's error ignored": Fault(
        "jnp.where(observed, error, 0)", "0 * error", "best_estimate", "noisy"
    ),
    "a family helps to choose its own forecast": Fault(
        "jnp.where(fold[:-1] == label, jnp.nan, level)", "level", "best_estimate", "no_choice_saw"
    ),
    "lag off by one": Fault(
        "padded, window - lag, steps)",
        "padded, window - jnp.where(lag > 1, lag - 1, lag), steps)",
        "against_tigramite",
    ),
    "source and target swapped": Fault(
        "untested).transpose(1, 2, 0)",
        "untested).transpose(2, 1, 0)",
        "against_tigramite",
    ),
    "degrees of freedom of MCI": Fault(
        "df = samples - 2 - conditions",
        "df = samples - 1 - conditions",
        "against_tigramite",
    ),
    "degrees of freedom of the parent search": Fault(
        "df = samples - 2 - jnp.arange",
        "df = samples - 2 - 0 * jnp.arange",
        "against_tigramite",
    ),
    "AIC with half its penalty": Fault("+ 2 * count.astype", "+ count.astype", "against_tigramite"),
    "lags across the join of runs": Fault(
        "labels == labels[:1]",
        "labels[:2] == labels[:1]",
        "against_tigramite",
    ),
    "FDR without its step-up": Fault(
        "jax.lax.cummin(scaled, reverse=True)",
        "scaled",
        "against_tigramite",
    ),
    "ACE and ACS swapped": Fault(
        "peak.sum(axis=1) / others",
        "peak.sum(axis=0) / others",
        "against_tigramite",
    ),
    "a stale shortlist of frontier cells": Fault(
        "earlier.ceiling + moved", "earlier.ceiling - 1", "regions"
    ),
    "area weight dropped from signals": Fault(
        "jnp.asarray(area, float)[None, :], 0), cov",
        "1.0, 0), cov",
        "regions",
    ),
    "area weight dropped from Taylor skill": Fault(
        "area = jnp.where(valid, area, 0)",
        "area = jnp.where(valid, 1.0, 0)",
        "evaluation",
    ),
    "area weight dropped from RMS distances": Fault(
        "area * np.cos(", "area + 0 * np.cos(", "skill"
    ),
    "area weight dropped from modes": Fault(
        "np.sqrt(np.maximum(grid.area, 0))",
        "np.ones(grid.size)",
        "evaluation",
    ),
    "masked cells counted as zeros": Fault(
        "coverage[:, None])",
        "jnp.ones_like(coverage)[:, None])",
        "regions",
    ),
    "one-sided links between regions": Fault(
        "p = erfc(size / error / 2**0.5)",
        "p = erfc(size / error / 2**0.5) / 2",
        "regions",
    ),
    "Bartlett's variance halved": Fault("steps + 1, 2.0,", "steps + 1, 1.0,", "regions"),
    "trend left in the anomalies": Fault(
        "(sums, detrend=True)", "(sums, detrend=False)", "constraint"
    ),
    "regions of WWD weighed equally": Fault(
        "strength @ jnp.where(strength == 0, 0, distance), strength.sum()",
        "jnp.where(strength == 0, 0, distance).sum(), jnp.sign(strength).sum()",
        "distances_and_weights",
    ),
    "distance not squared in weights": Fault(
        "/ sigma) ** 2)", "/ sigma) ** 1)", "distances_and_weights"
    ),
    "left-out model kept in the calibration": Fault(
        "included & (models != left_out)",
        "included",
        "distances_and_weights",
    ),
    "quantiles without the midpoint rule": Fault(
        ".astype(float) + 0.5)",
        ".astype(float) + 1)",
        "distances_and_weights",
    ),
    "a model depends on itself": Fault(
        "others = ~jnp.eye(len(include), dtype=bool)",
        "others = jnp.ones((len(include),) * 2, bool)",
        "skill",
    ),
    "CRPS without its half": Fault("weights @ between / 2", "weights @ between", "skill"),
    "F1 blind to signs": Fault(
        "nearby(ours) & (our_sign == their_sign)",
        "nearby(ours)",
        "evaluation",
    ),
    "varimax with the wrong power": Fault(
        "(basis @ rotation) ** 3", "(basis @ rotation) ** 5", "evaluation"
    ),
    "years leak across folds": Fault(
        "index % n_folds == fold",
        "np.arange(len(index)) % n_folds == fold",
        "adjustment_core",
    ),
    "a fold leaks into its own tuning": Fault(
        "on_second + jnp.roll(on_first, 1, axis=0)",
        "on_second + on_first",
        "adjustment_core",
    ),
    "analogues from the own year": Fault("usable &= years", "usable = years", "adjustment_core"),
    "a trend's error without autocorrelation": Fault(
        "(1 + memory) / (1 - memory)", "1 + 0 * memory", "adjustment_core", "red_noise"
    ),
    "December in the wrong winter": Fault(
        " + (months % 12 > self.months[-1])", "", "adjustment", "a_winter_is"
    ),
    "streamfunction with the wrong sign": Fault("= -radius / 2", "= radius / 2", "adjustment_core"),
    "the solver in the data's own units": Fault(
        "scale = inverse_root(jnp.diagonal(matrix), jnp.diagonal(matrix) > 0)",
        "scale = jnp.ones_like(matrix[0])",
        "units",
        "ridge",
    ),
    "the U-Net trained on missing maps": Fault(
        " & jnp.isfinite(maps).any(axis=(1, 2))[:, None]", "", "contracts", "train_unet"
    ),
    "lag-0 effects dropped from later lags": Fault(
        "psi if instant is None else psi @ instant", "psi", "against_tigramite", "effects"
    ),
    "the test's fit sees the truth's group": Fault(
        "jnp.isfinite(targets) & (group != left_out)", "jnp.isfinite(targets)", "skill"
    ),
    "corners of a face swapped": Fault("s * t, (1 - s) * t]", "(1 - s) * t, s * t]", "regridding"),
}


def places_of(fault, root=ROOT):
    """The file of each place where the fault could be planted."""
    files = sorted(root.glob("netcs_jax/**/*.py"))
    return [path for path in files for _ in range(path.read_text("utf-8").count(fault.right))]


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
        [path] = places_of(fault, Path(scratch))
        path.write_text(path.read_text("utf-8").replace(fault.right, fault.wrong), "utf-8")
        settings = {
            "NETCS_DATA": str(ROOT / "../shared/data"),
            "JAX_COMPILATION_CACHE_DIR": compiled,
        }
        checks = (
            *("-x", "-k", fault.among),
            "-q",
            "--tb=short",
            "--unoptimised",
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
