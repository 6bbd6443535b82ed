"""One network at the settings of Nowack et al. (2020), against tigramite.

tigramite needs about half an hour, so its answer and its time are kept in the file given and used
again. Its time is processor time on one thread, which other work on the machine does not lengthen.
"""

import sys
import time
from pathlib import Path

import numpy as np
from timing import cold_and_warm, header, process, row

from netcs_jax import synthetic

LEVELS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
STEPS = 70 * 365 // 3
IN_SEASON = 3 * np.arange(STEPS) % 365 < 91


def run_tigramite(path: Path) -> None:
    from threadpoolctl import threadpool_limits
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    seed = time.time_ns() % 10**6
    series = synthetic.stable_var(50, 10, seed=seed).simulate(STEPS, seed)
    frame = DataFrame(series, mask=np.tile(~IN_SEASON[:, None], 50))
    start = time.process_time()
    with threadpool_limits(1):
        peer = PCMCI(frame, ParCorr(mask_type="y")).run_pcmci(tau_max=10, pc_alpha=list(LEVELS))
    took = time.process_time() - start
    np.savez(path, series=series, val=peer["val_matrix"], p=peer["p_matrix"], seconds=took)


def run_ours(path: Path) -> None:
    import jax

    from netcs_jax import core

    jax.config.update("jax_enable_x64", True)
    peer = dict(np.load(path))

    def work() -> core.CausalGraph:
        options = {"tau_max": 10, "pc_alpha": LEVELS, "alpha": 1e-4, "keep": IN_SEASON}
        return jax.block_until_ready(core.pcmci(peer["series"], **options))

    timings, graph = cold_and_warm(work, 3), work()
    assert np.array_equal(graph.links, peer["p"] <= 1e-4)
    assert np.abs(graph.val_matrix - peer["val"]).max() < 1e-9
    print(*timings, peer["seconds"], graph.parents.sum() / 50)


if __name__ == "__main__":
    kept = Path(sys.argv[1]).with_suffix(".npz")
    if sys.argv[2:]:
        run_ours(kept)
        sys.exit()
    if not kept.exists():
        run_tigramite(kept)
    _, memory, _, words = process(sys.executable, __file__, kept, "ours")
    cold, warm, peer, parents = map(float, words)
    header("parents a target", "cold", "warm", "peak memory", "tigramite", "ratio")
    times = f"{cold:.1f} s", f"{warm:.2f} s", f"{memory:.2f} GB", f"{peer:.0f} s"
    row(f"{parents:.0f}", *times, f"{peer / warm:,.0f}×")
