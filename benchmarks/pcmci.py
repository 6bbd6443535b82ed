"""PCMCI against tigramite in float64, on freshly drawn processes."""

import argparse
import secrets
from functools import partial

import jax
import numpy as np
from tigramite.data_processing import DataFrame
from tigramite.independence_tests.parcorr import ParCorr
from tigramite.pcmci import PCMCI
from timing import cold_and_warm, header, row, seconds

from netcs_jax import core, synthetic

# Series, steps, tau_max, members, and members timed with tigramite.
CASES = ((9, 480, 3, 100, 10), (30, 480, 3, 100, 3), (30, 4800, 3, 100, 1), (50, 2100, 10, 1, 1))


def compare(n_series: int, steps: int, tau_max: int, members: int, sampled: int, seed: int) -> None:
    process = synthetic.stable_var(n_series, tau_max, seed=seed)
    series = np.stack([process.simulate(steps, [seed, member]) for member in range(members)])
    eager = partial(core.pcmci, tau_max=tau_max)
    cold, warm = cold_and_warm(lambda: jax.block_until_ready(eager(series[0])))
    graphs = [eager(member) for member in series]
    most = max(int(graph.parents.sum((0, 2)).max()) for graph in graphs)
    timings = [("eager", cold, warm)]
    if members > 1:
        batched = jax.jit(jax.vmap(partial(eager, max_parents=most)))
        cold, warm = cold_and_warm(lambda: jax.block_until_ready(batched(series)))
        timings.append((f"vmap of {members}", cold, warm / members))
        ensemble = batched(series)
        assert ensemble.ok.all()
        graphs = [jax.tree.map(lambda x, m=m: x[m], ensemble) for m in range(sampled)]

    peers = []

    def run_peer() -> None:
        for member in series[:sampled]:
            peers.append(
                PCMCI(DataFrame(member), ParCorr()).run_pcmci(tau_max=tau_max, pc_alpha=0.05)
            )

    peer = seconds(run_peer) / sampled
    for graph, theirs in zip(graphs, peers, strict=False):
        assert np.array_equal(graph.links, theirs["graph"] != "")
        assert np.abs(graph.val_matrix - theirs["val_matrix"]).max() < 1e-9
    for call, cold, warm in timings:
        size = f"{n_series} × {steps}, {tau_max}"
        row(
            size,
            most,
            call,
            f"{cold:.1f} s",
            f"{warm * 1e3:.2f} ms",
            f"{peer:.2f} s",
            f"{peer / warm:,.0f}×",
        )


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    seed = options.parse_args().seed
    jax.config.update("jax_enable_x64", True)
    print(f"Seed {seed}\n")
    header(
        "series × steps, tau_max",
        "most parents",
        "call",
        "cold",
        "warm, a member",
        "tigramite",
        "ratio",
    )
    for case in CASES:
        compare(*case, seed)
