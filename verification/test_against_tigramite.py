"""PCMCI and causal effects against tigramite, which is called and never copied."""

from functools import partial

import jax
import matplotlib as mpl
import numpy as np
import pytest
from hypothesis import assume, given, strategies as st
from scipy import stats
from tigramite.data_processing import DataFrame
from tigramite.independence_tests.parcorr import ParCorr
from tigramite.models import LinearMediation
from tigramite.pcmci import PCMCI

import netcs_jax as ncs
from netcs_jax import core, synthetic
from verification.claims import assert_allclose, assert_array_equal, assert_that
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


def assert_same_effects(series, links, graph=None):
    """`links` are the directed ones, and `graph` is what ours is given, if not they."""
    n_series, _, n_lags = links.shape
    parents = {
        j: [(int(i), -int(lag)) for i, lag in np.argwhere(links[:, j]) if lag or not links[j, i, 0]]
        for j in range(n_series)
    }
    peer = LinearMediation(DataFrame(series))
    peer.fit_model(all_parents=parents, tau_max=n_lags - 1)
    ours = core.causal_effects(series, links if graph is None else graph)
    assert ours.ok
    close(ours.coefficients, peer.phi.transpose(2, 1, 0))
    close(ours.total, peer.psi.transpose(2, 1, 0))
    close(ours.ace, peer.get_all_ace())
    close(ours.acs, peer.get_all_acs())
    close(ours.amce, peer.get_all_amce())


@pytest.mark.slow
@pytest.mark.program
def test_pcmci_with_dozens_of_parents():
    series = synthetic.stable_var(6, 6).simulate(200, 0)
    graph = core.pcmci(series, tau_max=6, pc_alpha=0.95)
    assert graph.parents.sum((0, 2)).max() >= 24
    assert_same_graph(graph, series, tau_max=6, pc_alpha=0.95)


@pytest.mark.program
@given(var_series(), st.sampled_from([0.01, 0.05, 0.2, 0.6]), st.sampled_from([0.01, 0.05, 0.3]))
def test_pcmci_on_drawn_processes(series, pc_alpha, alpha):
    options = {"tau_max": TAU_MAX, "pc_alpha": pc_alpha, "alpha": alpha}
    assert_same_graph(core.pcmci(series, **options), series, **options)


@pytest.mark.program
@given(var_series())
def test_pcmci_from_a_later_lag(series):
    options = {"tau_min": 2, "tau_max": TAU_MAX}
    assert_same_graph(core.pcmci(series, max_parents=10, **options), series, **options)


@pytest.mark.program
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


@pytest.mark.program
@pytest.mark.slow
def test_an_eager_call_finds_room_for_many_parents():
    series = synthetic.stable_var(5, 3).simulate(STEPS)
    options = {"tau_max": 6, "pc_alpha": 0.999}
    graph = core.pcmci(series, **options)
    assert_that(graph.parents.sum((0, 2)).max(), ">", 24)
    assert_same_graph(graph, series, **options)


@pytest.mark.program
@given(var_series(), seeds, st.permutations(range(5)), st.floats(0, 1))
def test_effects_on_drawn_graphs(series, seed, order, at_lag_zero):
    random = np.random.default_rng(seed)
    links = random.random((5, 5, TAU_MAX + 1)) < 0.25
    links[:, :, 0] = np.less.outer(order, order) & (random.random((5, 5)) < at_lag_zero)
    assert_same_effects(series, links)


@pytest.mark.slow
@pytest.mark.program
@given(seeds, st.floats(0.1, 0.4))
def test_effects_of_pcmci_plus_hold_whichever_way_its_unoriented_links_point(seed, density):
    series = contemporaneous_series(seed, density)
    graph = core.pcmci_plus(series, tau_max=2, max_parents=14)
    links, ours = np.array(graph.links), core.causal_effects(series, graph)
    links[:, :, 0], pairs = graph.oriented, np.argwhere(np.triu(ours.unoriented))
    if not len(pairs):
        assert_same_effects(series, links, graph)
        return
    assert int(ours.status) == core.Status.UNORIENTED
    assert np.isnan(ours.total[:, :, 0][ours.unoriented]).all()
    for ends in (pairs.T, pairs.T[::-1]):
        directed = links.copy()
        directed[*ends, 0], directed[*ends[::-1], 0] = True, False
        if (either := core.causal_effects(series, directed)).ok:
            assert_same_effects(series, directed)
            for name in ("coefficients", "total", "ace", "acs", "amce"):
                known = np.isfinite(getattr(ours, name))
                close(getattr(ours, name)[known], getattr(either, name)[known])


@pytest.mark.invariant
def test_an_unoriented_link_spoils_only_the_paths_into_its_ends():
    """0 → 1 – 2 → 3 → 4, with the arrows into 1 and 4 lagged."""
    links, oriented = np.zeros((5, 5, 2), bool), np.zeros((5, 5), bool)
    links[[0, 3], [1, 4], 1] = links[[1, 2, 2, 3], [2, 1, 3, 2], 0] = oriented[2, 3] = True
    graph = core.CausalGraph.of(links, links * 1.0, oriented=oriented)
    effects = jax.jit(core.causal_effects)(np.random.default_rng(0).normal(size=(STEPS, 5)), graph)
    unknown = [[0, 1, 1], [0, 2, 1], [0, 3, 1], [1, 2, 0], [1, 3, 0], [1, 4, 1], [2, 1, 0]]
    assert_array_equal(np.argwhere(np.isnan(effects.total)), unknown)
    assert_array_equal(np.isnan(effects.ace), [True, True, True, False, False])


@pytest.mark.invariant
@given(var_series())
def test_float32_differs_only_at_the_threshold(series):
    series = series.astype(np.float32)
    exact = jax.device_get(core.pcmci(series, tau_max=TAU_MAX, max_parents=15))
    with jax.enable_x64(False):
        single = jax.device_get(core.pcmci(series, tau_max=TAU_MAX, max_parents=15))
    assert single.val_matrix.dtype == np.float32
    # Rounding grows as 1 / the least eigenvalue, which is tiny in about one strongly persistent
    # process in twenty.
    lagged = np.hstack([series[at : at + STEPS - 2 * TAU_MAX] for at in range(2 * TAU_MAX + 1)])
    rounding = np.finfo(np.float32).eps / np.linalg.eigvalsh(np.corrcoef(lagged.T))[0]
    if not single.ok:
        assert single.status == core.Status.ILL_CONDITIONED
        assert_that(rounding, ">", 1e-3)
        return
    # Rounding can decide a near tie between parents. Hypothesis fails if that is the rule.
    assume(np.array_equal(single.parents, exact.parents))
    error_over_its_bound = np.abs(single.val_matrix - exact.val_matrix) / max(2e-4, 2 * rounding)
    assert_that(error_over_its_bound, "≤", 1)
    p_of_changed_links = exact.p_matrix[single.links != exact.links]
    assert_that(np.abs(p_of_changed_links - 0.05), "<", max(1e-3, 10 * rounding))


@pytest.mark.program
@pytest.mark.parametrize("n_nodes", [9, 20])
@pytest.mark.slow
def test_real_region_signals(data, n_nodes):
    field = ncs.anomalies(
        data / "sst/ersst_v3b_2deg_1960-2016.nc", detrend=True, period=(1975, 2014)
    )
    regions = ncs.find_regions(field)
    assert_allclose(float(regions.delta), 0.4, 0, 0.02, equal_nan=False)
    series = regions.signal.values[:, :n_nodes]
    graph = core.pcmci(series, tau_max=3)
    assert_same_graph(graph, series, tau_max=3)
    assert_same_effects(series, np.asarray(graph.links))


@pytest.mark.program
@pytest.mark.slow
def test_a_wide_search_that_narrows_to_few_candidates():
    series = synthetic.stable_var(14, 3).simulate(400)
    options = {"tau_max": 8, "pc_alpha": (0.01, 0.1)}
    assert_same_graph(core.pcmci(series, **options), series, **options)


@pytest.mark.program
@pytest.mark.slow
def test_real_daily_pressure_with_a_season_pooled_runs_and_aic(data):
    field = ncs.anomalies(
        data / "circulation/ncep_slp_daily_natlantic_2001-2010.nc", detrend=True, standardize=True
    )
    values = core.block_means(
        (field * np.sqrt(np.cos(np.deg2rad(field.lat)))).values.reshape(3652, -1), 3
    )
    keep, step = field.time.dt.season.values[1::3] == "DJF", np.arange(len(values))
    series = np.asarray(core.project(values, core.varimax(core.pca(values, 8, keep=keep)).loadings))
    options = {"tau_max": 5, "pc_alpha": LEVELS, "alpha": 0.01}
    graph = core.pcmci(series, keep=keep, segment=step >= 608, **options)
    assert keep[608] and graph.links[:, :, 1:].sum() > 10
    assert_same_graph(graph, series, keep & ~np.isin(step - 608, range(10)), **options)


@pytest.mark.program
@given(var_series())
def test_false_discovery_control(series):
    graph = core.pcmci(series, tau_max=TAU_MAX, fdr=True, max_parents=15)
    peer = PCMCI(DataFrame(series), ParCorr())
    raw = peer.run_pcmci(tau_max=TAU_MAX, pc_alpha=0.05)["p_matrix"]
    close(
        graph.p_matrix[:, :, 1:],
        peer.get_corrected_pvalues(raw, tau_max=TAU_MAX, fdr_method="fdr_bh")[:, :, 1:],
    )
    pairs = np.triu_indices(5, 1)
    close(graph.p_matrix[:, :, 0].T[pairs], stats.false_discovery_control(raw[:, :, 0][pairs]))


def contemporaneous_series(seed, density):
    random = np.random.default_rng(seed)
    mixing = np.triu(random.random((7, 7)) < density, 1) * random.choice([-0.5, 0.3, 0.5], (7, 7))
    lagged = synthetic.stable_var(7, 2, seed=seed).simulate(STEPS, seed)
    return random.permutation(lagged @ np.linalg.inv(np.eye(7) - mixing), axis=1)


@pytest.mark.program
@given(seeds, st.sampled_from([0.01, 0.05, 0.2]), st.floats(0.1, 0.4))
def test_pcmci_plus(seed, pc_alpha, density):
    series = contemporaneous_series(seed, density)
    theirs = PCMCI(DataFrame(series), ParCorr()).run_pcmciplus(tau_max=2, pc_alpha=pc_alpha)
    ours = ncs.to_tigramite(core.pcmci_plus(series, tau_max=2, pc_alpha=pc_alpha, max_parents=14))
    assert_array_equal(ours["graph"], theirs["graph"])
    for name in ("val_matrix", "p_matrix"):
        close(ours[name][ours["graph"] != ""], theirs[name][ours["graph"] != ""])
    assert_array_equal(ncs.to_tigramite(ncs.from_tigramite(theirs))["graph"], theirs["graph"])


@pytest.mark.invariant
@pytest.mark.slow
def test_pcmci_plus_under_vmap_and_with_too_little_room():
    members = np.stack([contemporaneous_series(0, density) for density in (0.0, 0.9)])
    find = partial(core.pcmci_plus, tau_max=2, max_parents=14)
    graphs = jax.jit(jax.vmap(partial(find, max_neighbours=1)))(members)
    assert graphs.status.tolist() == [core.Status.OK, core.Status.OVERFLOW]
    close(graphs.val_matrix[0], find(members[0]).val_matrix)
    assert np.isnan(graphs.val_matrix[1]).all()


@pytest.mark.program
@pytest.mark.filterwarnings("ignore")
def test_tigramite_plots_a_converted_graph():
    mpl.use("agg")
    from tigramite import plotting

    converted = ncs.to_tigramite(core.pcmci(synthetic.stable_var(5, 3).simulate(STEPS), tau_max=3))
    _, ax = plotting.plot_graph(converted["graph"], converted["val_matrix"])
    assert_that(len(ax.patches) + len(ax.collections) + len(ax.artists), ">", 5)
