"""PCMCI and causal effects against tigramite, which is called and never copied."""

from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from tigramite.data_processing import DataFrame
from tigramite.independence_tests.parcorr import ParCorr
from tigramite.models import LinearMediation
from tigramite.pcmci import PCMCI

import netcs_jax as ncs
from netcs_jax import core, synthetic
from verification.strategies import STEPS, TAU_MAX, seeds, var_series

LEVELS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
close = partial(assert_allclose, rtol=0, atol=1e-9, equal_nan=False)


def assert_same_graph(graph, series, counted=None, alpha=0.05, pc_alpha=0.05, **options):
    mask = None if counted is None else np.tile(~counted[:, None], series.shape[1])
    test = ParCorr(mask_type=None if counted is None else "y")
    peer = PCMCI(DataFrame(series, mask=mask), test)
    pc_alpha = list(pc_alpha) if isinstance(pc_alpha, tuple) else pc_alpha
    theirs = peer.run_pcmci(alpha_level=alpha, pc_alpha=pc_alpha, **options)
    assert graph.ok
    assert_array_equal(graph.links, theirs["graph"] != "")
    close(graph.val_matrix, theirs["val_matrix"])
    close(graph.p_matrix, theirs["p_matrix"])
    parents = {(i, j, -lag) for j, found in peer.all_parents.items() for i, lag in found}
    assert set(map(tuple, np.argwhere(graph.parents))) == parents


def assert_same_effects(series, links):
    n_series, _, n_lags = links.shape
    parents = {
        j: [(int(i), -int(lag)) for i, lag in np.argwhere(links[:, j]) if lag]
        for j in range(n_series)
    }
    peer = LinearMediation(DataFrame(series))
    peer.fit_model(all_parents=parents, tau_max=n_lags - 1)
    ours = core.causal_effects(series, links)
    close(ours.coefficients, peer.phi.transpose(2, 1, 0))
    close(ours.total, peer.psi.transpose(2, 1, 0))
    close(ours.ace, peer.get_all_ace())
    close(ours.acs, peer.get_all_acs())
    close(ours.amce, peer.get_all_amce())


@given(var_series(), st.sampled_from([0.01, 0.05, 0.2, 0.6]), st.sampled_from([0.01, 0.05, 0.3]))
def test_pcmci_on_drawn_processes(series, pc_alpha, alpha):
    options = {"tau_max": TAU_MAX, "pc_alpha": pc_alpha, "alpha": alpha}
    assert_same_graph(core.pcmci(series, **options), series, **options)


@given(var_series())
def test_pcmci_from_a_later_lag(series):
    options = {"tau_min": 2, "tau_max": TAU_MAX}
    assert_same_graph(core.pcmci(series, max_parents=10, **options), series, **options)


@given(var_series(), seeds)
def test_pcmci_with_seasons_gaps_joins_and_aic(series, seed):
    random, step = np.random.default_rng(seed), np.arange(STEPS)
    keep = (step % 20 < 14) & (random.random(STEPS) < 0.9)
    join, gap = random.integers(STEPS, size=2)
    counted = keep & ~np.isin(step - join, range(2 * TAU_MAX * (join > 0)))
    counted &= ~np.isin(step - gap, range(2 * TAU_MAX + 1))
    holed = series.copy()
    holed[gap, 1] = np.nan
    options = {"tau_max": TAU_MAX, "pc_alpha": LEVELS}
    graph = core.pcmci(holed, keep=keep, segment=step >= join, max_parents=15, **options)
    assert_same_graph(graph, series, counted, **options)


def test_an_eager_call_finds_room_for_many_parents():
    series = synthetic.stable_var(5, 3).simulate(STEPS)
    options = {"tau_max": 6, "pc_alpha": 0.999}
    graph = core.pcmci(series, **options)
    assert graph.parents.sum((0, 2)).max() > 24
    assert_same_graph(graph, series, **options)


@given(var_series(), seeds)
def test_effects_on_drawn_graphs(series, seed):
    links = np.random.default_rng(seed).random((5, 5, TAU_MAX + 1)) < 0.25
    assert_same_effects(series, links)


@given(var_series())
def test_float32_differs_only_at_the_threshold(series):
    series = series.astype(np.float32)
    exact = jax.device_get(core.pcmci(series, tau_max=TAU_MAX, max_parents=15))
    with jax.enable_x64(False):
        single = jax.device_get(core.pcmci(series, tau_max=TAU_MAX, max_parents=15))
    assert single.ok
    assert single.val_matrix.dtype == np.float32
    assert_allclose(single.val_matrix, exact.val_matrix, atol=2e-4)
    assert np.all(np.abs(exact.p_matrix[single.links != exact.links] - 0.05) < 1e-3)


@pytest.mark.parametrize("n_nodes", [9, 20])
def test_real_region_signals(data, n_nodes):
    field = ncs.anomalies(
        data / "sst/ersst_v3b_2deg_1960-2016.nc", detrend=True, period=(1975, 2014)
    )
    regions = ncs.find_regions(field)
    assert float(regions.delta) == pytest.approx(0.40, abs=0.02)
    series = regions.signal.values[:, :n_nodes]
    graph = core.pcmci(series, tau_max=3)
    assert_same_graph(graph, series, tau_max=3)
    assert_same_effects(series, np.asarray(graph.links))
