"""What the distances between members, the perfect-model test and the resamples cost."""

import argparse
import secrets
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from constrain import write_ensemble
from timing import ERSST, NETCS, cold_and_warm, header, process, row, seconds

import netcs_jax as ncs
from netcs_jax.studies.diagnostics.networks import with_variations
from netcs_jax.studies.edge import workflow

RULES = "netcs", "climwip", "learned"


def from_signals() -> None:
    with TemporaryDirectory() as scratch:
        write_ensemble(Path(scratch), 301, False)
        result, targets = (
            ncs.constrain(Path(scratch, "members"), ERSST),
            Path(scratch, "targets.csv"),
        )
        times = cold_and_warm(partial(workflow(with_variations), result), 1)
        row("301 of 27", "other δ and nodes", "", f"{times[1]:.1f} s", "", "")
        # Without these, `weigh` finds all pairwise distances anew.
        result = result.drop_dims("other")
        ncs.save_result(result, Path(scratch, "result.nc"))
        for rule in RULES:
            times = cold_and_warm(partial(ncs.weigh, result, targets, weighting=rule), 1)
            options = "--weighting", rule, "--out", Path(scratch, rule), "--quiet"
            wall, memory, _ = process(NETCS, "weigh", scratch, targets, *options)
            row("301 of 27", rule, *(f"{x:.1f} s" for x in (*times, wall)), f"{memory:.1f} GB")


def from_distances() -> None:
    world = ncs.synthetic.distance_ensemble(100, 30, seed=secrets.randbelow(10**6))
    for rule in RULES:
        cold = seconds(partial(ncs.weigh, world.distances, world.targets, weighting=rule))
        row("3,000 of 100", rule, f"{cold:.1f} s", "", "", "")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    header(
        "members of models", "work", "xarray, cold", "xarray, warm", "command", "its peak memory"
    )
    from_signals()
    from_distances()
