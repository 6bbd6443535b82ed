"""Causal model evaluation: modes, F1, the emergent relation, known truth and real ensembles."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, strategies as st
from scipy import ndimage
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.metrics import adjusted_rand_score
from statsmodels.multivariate.factor_rotation import rotate_factors

import netcs_jax as ncs
from netcs_jax import core, synthetic
from verification.claims import assert_allclose, assert_array_equal, assert_that
from verification.real_ensemble import unpacked
from verification.strategies import offsets, scales, seeds


def smooth(seed, steps, cells=60):
    return ndimage.gaussian_filter1d(np.random.default_rng(seed).standard_normal((steps, cells)), 3)


@pytest.mark.invariant
@pytest.mark.parametrize("steps", [40, 200])
@given(seeds, st.integers(0, 20), st.integers(0, 20), scales)
def test_varimax_keeps_the_subspace_of_the_svd(steps, seed, cell, gap, scale):
    field = scale * smooth(seed, steps)
    field[:, cell], field[gap] = np.nan, np.nan
    modes = core.pca(field, 6)
    rotated = core.varimax(modes)
    centred = np.nan_to_num(
        np.delete(field - np.nanmean(np.nan_to_num(field[np.arange(steps) != gap]), 0), gap, 0)
    )
    _, singular, vectors = np.linalg.svd(centred, full_matrices=False)
    assert_allclose(np.abs(vectors[:6] @ modes.loadings), np.eye(6), atol=1e-8)
    assert_allclose(modes.variance, singular[:6] ** 2 / (steps - 2))

    loadings = np.asarray(rotated.loadings)
    assert_allclose(loadings.T @ loadings, np.eye(6), atol=1e-10)
    assert_allclose(rotated.variance.sum(), modes.variance.sum(), 1e-6, 0, equal_nan=False)
    assert_allclose(rotated.variance, np.nanvar(core.project(field, loadings), axis=0, ddof=1))
    assert_that(np.diff(rotated.variance), "≤", 0)
    assert_array_equal(loadings.max(axis=0), np.abs(loadings).max(axis=0))


@pytest.mark.program
def test_varimax_equals_statsmodels():
    modes = core.pca(smooth(0, 200), 6)
    ours = np.asarray(core.varimax(modes, tolerance=1e-15).loadings)
    theirs, _ = rotate_factors(np.asarray(modes.loadings), "varimax", tol=1e-9, max_tries=5000)
    match = np.round(theirs.T @ ours)
    assert_allclose(theirs @ match, ours, atol=1e-5)


@pytest.mark.invariant
def test_components_past_the_rank_are_empty_and_vmap_equals_a_loop():
    fields = np.stack([smooth(0, 200), smooth(1, 200)[:, :4] @ smooth(2, 4)])
    batched = jax.jit(jax.vmap(lambda field: core.varimax(core.pca(field, 6))))(fields)
    assert batched.count.tolist() == [6, 4]
    assert not batched.loadings[1, :, 4:].any()
    assert_allclose(batched.loadings[0], core.varimax(core.pca(fields[0], 6)).loadings, atol=1e-9)
    assert_allclose(
        batched.loadings[1, :, :4], core.varimax(core.pca(fields[1], 4)).loadings, atol=1e-6
    )
    assert (
        int(core.varimax(core.pca(fields[0], 6), max_iterations=1).status)
        == core.Status.NOT_CONVERGED
    )


@pytest.mark.invariant
def test_projection_does_not_count_missing_cells_as_zero():
    loadings, series = np.asarray(core.pca(smooth(0, 200), 6).loadings), smooth(1, 200)[:, ::10]
    field = series @ loadings.T
    field[5, ::4] = np.nan
    assert_allclose(core.project(field, loadings), series, atol=1e-10)
    gradient = jax.grad(lambda field: jnp.sum(core.project(field, loadings) ** 2))(field)
    assert np.isfinite(gradient).all() and not gradient[:, ::4].any()


def graph(lags, negative=()):
    links, values = np.zeros((2, 2, 8), bool), np.ones((2, 2, 8))
    links[0, 1, list(lags)], links[0, 0, 1], values[0, 1, list(negative)] = True, True, -1
    return ncs.from_tigramite(
        {"graph": np.where(links, "-->", ""), "val_matrix": values, "p_matrix": values}
    )


@pytest.mark.invariant
@pytest.mark.parametrize(
    ("reference", "candidate", "negative", "counts", "symmetric"),
    [
        ([3], [4], [], (1, 1, 0), 1),
        ([3], [4], [3], (0, 1, 1), 1),
        ([3], [3], [3], (0, 0, 1), 0),
        ([3], [6], [], (0, 1, 1), 0),
        ([2, 3], [3], [], (2, 0, 0), 1),
        ([2], [0], [], (1, 0, 0), 0),
        ([1], [1, 7], [], (1, 1, 0), 2 / 3),
        ([], [], [], (0, 0, 0), 1),
    ],
)
def test_f1_cases(reference, candidate, negative, counts, symmetric):
    pair = graph(candidate, negative), graph(reference)
    score = core.f1_score(*pair)
    assert (score.true_positives, score.false_positives, score.false_negatives) == counts
    expected = 2 * counts[0] / (counts[0] + sum(counts)) if any(counts) else 1
    assert_allclose(
        (score.f1, core.d_f1(*pair)), (expected, 1 - expected), 1e-6, 1e-12, equal_nan=False
    )
    assert_allclose(
        core.f1_score(*pair, rule="symmetric").f1, symmetric, 1e-6, 1e-12, equal_nan=False
    )


@pytest.mark.invariant
def test_failed_graphs_do_not_score_as_two_empty_ones():
    failed = core.pcmci(np.ones((200, 5)), tau_max=3)
    assert np.isnan(core.d_f1(failed, failed))


@pytest.mark.invariant
@given(seeds, st.sampled_from([3, 5, 40]), st.floats(1, 4), scales, offsets)
def test_a_cell_of_twice_the_area_counts_twice_in_taylor_skill(seed, cells, k, scale, bias):
    random = np.random.default_rng(seed)
    (field, other), area = random.normal(size=(2, cells)), random.integers(1, 4, cells)
    both = field.repeat(area), other.repeat(area)
    s, r = both[0].std() / both[1].std(), np.corrcoef(both)[0, 1]
    found = core.taylor_skill(scale * (field + bias), scale * other, area, k=k)
    assert_allclose(found, 4 * (1 + r) ** k / (2**k * (s + 1 / s) ** 2), 1e-7, 1e-12)


@pytest.mark.invariant
def test_modes_explain_their_share_of_the_area_weighted_variance(families, evaluated):
    field = ncs.anomalies(families.reference(), detrend=True, standardize=True)
    weighted = (field * np.sqrt(np.cos(np.deg2rad(field.lat)))).values.reshape(len(field), -1)
    blocks = weighted[: len(field) // 3 * 3].reshape(-1, 3, weighted.shape[1]).mean(axis=1)
    winter = blocks[field.time.dt.season.values[1::3][: len(blocks)] == "DJF"]
    squares = np.linalg.svd(winter - winter.mean(axis=0), compute_uv=False) ** 2
    assert_allclose(
        evaluated.explained.sel(season="DJF").sum(), squares[:10].sum() / squares.sum(), 1e-6
    )


@pytest.mark.invariant
def test_taylor_skill_by_hand():
    x, other = np.array([1.0, -1, 1, -1, np.nan]), np.array([1.0, 1, -1, -1, 5])
    area = np.array([1.0, 1, 1, 1, 9])
    assert_allclose(core.taylor_skill(x + 7, x, area), 1, 1e-6, 1e-12, equal_nan=False)
    assert_allclose(core.taylor_skill(2 * x, x, area), 4 / 2.5**2, 1e-6, 1e-12, equal_nan=False)
    assert_allclose(core.taylor_skill(x, other, area), 1 / 16, 1e-6, 1e-12, equal_nan=False)
    assert_allclose(core.taylor_skill(x, other, area, k=1), 1 / 2, 1e-6, 1e-12, equal_nan=False)
    assert np.isnan(core.taylor_skill(0 * x + 0.1, x, area))


@pytest.mark.truth
@pytest.mark.parametrize("alpha", [0.05, 0.01])
@pytest.mark.slow
def test_false_links_among_independent_surrogates_come_at_the_stated_rate(alpha):
    process = synthetic.independent_surrogate(20)
    series = np.stack([process.simulate(2100, seed) for seed in range(30)])
    levels = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
    links = np.stack(
        [core.pcmci(run, tau_max=3, pc_alpha=levels, alpha=alpha).links for run in series]
    )
    assert_allclose(
        links[:, ~np.eye(20, dtype=bool), 1:].mean(), alpha, 0.2, 1e-12, equal_nan=False
    )


@pytest.mark.truth
def test_pooled_runs_have_no_false_links_at_their_joins():
    # One series ends each run on a spike, and another starts the next with one.
    series, segment = np.random.default_rng(0).standard_normal((200, 5)), np.arange(200) // 20
    series[19::20, 0] += 10
    series[::20, 1] += 10
    assert_that(core.pcmci(series, tau_max=3).p_matrix[0, 1, 1], "<", 1e-6)
    assert_that(core.pcmci(series, tau_max=3, segment=segment).p_matrix[0, 1, 1], ">", 0.001)


@pytest.mark.truth
@pytest.mark.slow
def test_the_bootstrap_is_sure_of_true_links_and_as_wide_as_their_sampling_error():
    process = synthetic.stable_var(5, 3, coupling=(0.35, 0.45))
    find = partial(core.pcmci, tau_max=3, max_parents=15)
    truth = np.stack([find(process.simulate(600, seed)).val_matrix for seed in range(100)])
    spread = core.bootstrap_links(
        process.simulate(600, 100), jax.random.key(0), tau_max=3, max_parents=15
    )
    absent = ~process.links & (np.arange(4) > 0)
    assert_that(spread.frequency[process.links].min(), ">", 0.95)
    assert_that(spread.frequency[absent].mean(), "<", 0.25)
    width = np.diff(np.quantile(truth, [0.05, 0.95], axis=0), axis=0)[0]
    assert_allclose(
        np.mean((spread.high - spread.low)[absent] / width[absent]), 1, 0, 0.15, equal_nan=False
    )
    eager = core.bootstrap_links(process.simulate(600, 100), jax.random.key(0), tau_max=3)
    assert_allclose(eager.high, spread.high, atol=1e-10)


@pytest.mark.program
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_gaussian_process_equals_scikit_learn_and_skill_is_left_out():
    random = np.random.default_rng(0)
    x, at = random.random(20), np.linspace(0, 1, 60)
    y = 12 * (x - 0.5) ** 2 + random.normal(0, 0.3, 20)
    ours = core.emergent_relation(x, y, at)
    lengths = 0.3 * x.std(), 30 * x.std()
    kernel = kernels.ConstantKernel(1, (1e-4, 900)) * kernels.RBF(
        0.3, lengths
    ) + kernels.WhiteKernel(0.1, (9e-4, 9))
    peer = GaussianProcessRegressor(
        kernel, normalize_y=True, n_restarts_optimizer=8, random_state=0
    )
    mean, spread = peer.fit(x[:, None], y).predict(at[:, None], return_std=True)
    assert_allclose(ours.curves[0], mean, atol=1e-3)
    assert_allclose(ours.spread, spread, atol=1e-3)
    assert ours.constrained

    plain = sum((np.delete(y, i).mean() - y[i]) ** 2 for i in range(20))
    for degree in (1, 2):
        assert_allclose(ours.curves[degree], np.polyval(np.polyfit(x, y, degree), at), atol=1e-9)
        fits = [np.polyfit(np.delete(x, i), np.delete(y, i), degree) for i in range(20)]
        error = sum((np.polyval(fit, x[i]) - y[i]) ** 2 for i, fit in enumerate(fits))
        assert_allclose(ours.skill[degree], 1 - error / plain, 1e-6, 1e-12, equal_nan=False)


@pytest.mark.truth
@pytest.mark.slow
def test_a_flat_relation_is_no_constraint():
    draws = np.random.default_rng(0).standard_normal((100, 2, 20))
    claims = [core.emergent_relation(x, y, np.linspace(0, 1, 60)).constrained for x, y in draws]
    assert_that(np.mean(claims), "≤", 0.05)


@pytest.mark.truth
def test_planted_modes_graphs_and_families_are_recovered(families, evaluated):
    modes = synthetic.mode_field(families.world, years=(2003, 2005)).modes.values.reshape(10, -1)
    for season in evaluated.season.values:
        one = evaluated.sel(season=season)
        match = np.corrcoef(modes, one.loadings.values.reshape(10, -1))[:10, 10:]
        assert_that(match.max(axis=1).min(), ">", 0.85)
        order = match.argmax(axis=1)
        found = one.reference_link.values[0][order][:, order, 1:]
        true = np.pad(families.world.links[:, :, 1:], ((0, 0), (0, 0), (0, 1)))
        assert_that(found[true].mean(), ">", 0.8)
        assert_that(found[~true].mean(), "<", 0.01)
    assert adjusted_rand_score(families.models["family"], evaluated.family) == 1
    assert_that(evaluated.baseline_f1.max(), "<", 0.05)
    assert_that(np.corrcoef(families.models["fidelity"], evaluated.model_f1)[0, 1], ">", 0.95)
    assert_allclose(evaluated.target_value[0], families.models["pr_change"], atol=1e-9)
    assert_that(evaluated.skill_correlation.sel(area="global"), ">", 0.5)


@pytest.mark.published
def test_nearest_runs_in_the_published_distances_of_debeire(data):
    path = data / "published/debeire/xr_ind_era5_60comps_pcmci_parcorr_timebin1_ssp585.nc"
    f1 = 1 - xr.load_dataset(path).dcme.rename(
        model_ensemble="member", model_ensemble_reference="other"
    )
    found = ncs.fingerprints(
        f1.assign_coords(member_model=("member", [name.split("_")[0] for name in f1.member.values]))
    )
    assert (found.nearest_is_sibling.sum(), found.has_sibling.sum()) == (85, 101)


@pytest.mark.published
@pytest.mark.slow
def test_real_models_have_fingerprints(data):
    result = ncs.evaluate(*unpacked(data, "1855", "2014"))
    assert_that(result.within_model_f1, ">", result.between_model_f1 + 0.05)
    assert_that(result.nearest_is_sibling.sum() / result.has_sibling.sum(), "≥", 2 / 3)
    assert_that(result.baseline_f1.max(), "<", result.f1.min() / 2)
