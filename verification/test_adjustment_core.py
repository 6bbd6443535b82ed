"""The array functions of dynamical adjustment, against other programs and their invariants."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st
from jax.flatten_util import ravel_pytree
from scipy import stats
from scipy.signal import lfilter
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from statsmodels.stats.multitest import fdrcorrection

from netcs_jax import core
from verification.claims import assert_allclose, assert_array_equal, assert_that
from verification.strategies import offsets, scales, seeds
from verification.test_transforms import assert_each_member, assert_slope

LAT, LON = np.arange(20.0, 70, 10), np.arange(0.0, 360, 30)
TARGET_LAT, TARGET_LON = (axis.ravel() for axis in np.meshgrid(LAT, LON, indexing="ij"))
YEAR = np.arange(10).repeat(20)
FOLDS = core.year_folds(YEAR)
WINDOWS = core.windows(LAT, LON, TARGET_LAT, TARGET_LON, degrees=60)
PENALTIES = np.array([1.0, 30.0, 1000.0])


def weather(seed):
    """Circulation, temperature and GMST."""
    random = np.random.default_rng(seed)
    flow = random.normal(size=(len(YEAR), 60)) * np.linspace(3, 0.5, 60) + 100
    gmst = 0.1 * YEAR + random.normal(0, 0.2, 10)[YEAR]
    effect = (flow - np.roll(flow, 1, axis=1)) * random.random(60)
    return (
        flow,
        effect + np.outer(gmst, 1 + random.random(60)) + random.normal(size=flow.shape),
        gmst,
    )


def residuals(values, free):
    return values - free @ np.linalg.lstsq(free, values)[0]


def scikit_ridge(x, y, free, penalty):
    """The penalised and the free coefficients."""
    beta = Ridge(penalty, fit_intercept=False).fit(residuals(x, free), residuals(y, free)).coef_
    return beta, np.linalg.lstsq(free, y - x @ beta)[0]


def window_of(flow, target):
    east = np.abs((TARGET_LON - TARGET_LON[target] + 180) % 360 - 180)
    inside = (np.abs(TARGET_LAT - TARGET_LAT[target]) <= 30) & (east <= 30)
    return stats.zscore(flow[:, inside])


@pytest.mark.program
@given(seeds, st.floats(1e-3, 1e4))
def test_ridge_equals_scikit_learn_with_gaps_and_free_columns(seed, penalty):
    x, y, gmst = weather(seed)
    y, free = y[:, :2].copy(), np.column_stack([np.ones_like(gmst), gmst])
    y[5:30, 1], x[40, 3], keep = np.nan, np.nan, YEAR != 7
    fit = core.ridge(x, y, penalty, unpenalized=free, keep=keep)
    for target in range(2):
        rows = keep & np.isfinite(y[:, target] + x[:, 3])
        beta, gamma = scikit_ridge(x[rows], y[rows, target], free[rows], penalty)
        assert_allclose(fit.coefficients[:, target], beta, 0, 1e-8)
        assert_allclose(fit.fitted[:, target], x @ beta + free @ gamma, 0, 1e-8)


@pytest.mark.program
def test_plain_ridge_past_one_block_of_the_factorisation():
    x = np.random.default_rng(0).normal(size=(150, 201))
    expected = Ridge(2.0, fit_intercept=False).fit(x[:, 1:], x[:, 0]).coef_
    assert_allclose(core.ridge(x[:, 1:], x[:, 0], 2.0).coefficients, expected, 0, 1e-8)
    singular = core.ridge(x[:, 1:], x[:, 0], 0.0)
    assert singular.status == core.Status.ILL_CONDITIONED.value
    assert np.isnan(singular.fitted).all()


tuned_ridge = partial(core.windowed_ridge, windows=WINDOWS, folds=FOLDS, score=True)


@pytest.mark.program
@given(seeds, st.integers(0, 59))
def test_windowed_ridge_equals_a_cross_validated_scikit_learn_loop(seed, target):
    flow, temperature, gmst = weather(seed)
    fit = tuned_ridge(flow, temperature, gmst, penalty=PENALTIES)
    x, y = window_of(flow, target), temperature[:, target]
    free = np.column_stack([np.ones_like(gmst), gmst])

    def predicted(left_out, penalty):
        rows = ~np.isin(YEAR % 5, left_out)
        beta, gamma = scikit_ridge(x[rows], y[rows], free[rows], penalty)
        return x @ beta + free @ gamma

    def best(scored, hidden):
        def error(penalty):
            return sum(
                ((y - predicted([k, *hidden], penalty))[k == YEAR % 5] ** 2).sum() for k in scored
            )

        return min(PENALTIES, key=error)

    penalty = best(range(5), [])
    assert fit.penalty[target] == penalty
    beta, gamma = scikit_ridge(x, y, free, penalty)
    assert_allclose(fit.dynamic(flow - flow.mean(axis=0))[:, target], x @ beta, 0, 1e-8)
    assert_allclose(fit.warming[target], gamma[1], 0, 1e-8, equal_nan=False)
    inner = predicted([2], best([1, 3], [2]))
    assert_allclose(fit.left_out[YEAR % 5 == 2, target], inner[YEAR % 5 == 2], 0, 1e-8)


tuned_dea = partial(core.dea, n_modes=20, folds=FOLDS)
PATCH = core.windows(LAT, LON, TARGET_LAT, TARGET_LON, degrees=720, patch=10)
tuned_memory = partial(core.memory_ridge, windows=PATCH, folds=FOLDS, n_modes=4, score=True)


@pytest.mark.invariant
@pytest.mark.parametrize(
    "method", [partial(tuned_ridge, penalty=PENALTIES), tuned_dea, tuned_memory]
)
def test_left_out_predictions_never_saw_their_folds_temperature(method):
    flow, temperature, gmst = weather(1)
    fold = YEAR % 5 == 3
    spoiled = np.where(fold[:, None], 30 * weather(2)[1], temperature)
    fits = [method(flow, values, gmst) for values in (temperature, spoiled)]
    if method is not tuned_dea:
        assert_allclose(*(fit.left_out_dynamic[fold] for fit in fits), 0, 1e-6, equal_nan=False)
    clean, other = (fit.left_out for fit in fits)
    assert_allclose(clean[fold], other[fold], 0, 1e-6, equal_nan=False)
    assert_that(np.abs(clean - other)[~fold].mean(), ">", 1)


@pytest.mark.program
@given(seeds, scales, offsets, scales)
def test_dea_equals_scikit_learn_and_ignores_any_shift_along_b(seed, scale, offset, per_kelvin):
    flow, temperature, gmst = weather(seed)
    fit = tuned_dea(scale * (flow + offset), temperature, per_kelvin * gmst)
    x = np.column_stack([gmst, PCA(20, svd_solver="full").fit_transform(flow)])

    def skill(count):
        predicted = np.empty_like(temperature)
        for fold in (k == YEAR % 5 for k in range(5)):
            model = LinearRegression().fit(x[~fold, : count + 1], temperature[~fold])
            predicted[fold] = model.predict(x[fold, : count + 1])
        return r2_score(temperature, predicted)

    count = max(range(1, 21), key=skill)
    assert fit.n_modes == count
    b = LinearRegression().fit(x[:, : count + 1], temperature).coef_[:, 0]
    expected = temperature - np.outer(temperature @ b, b) / (b @ b)
    shift = np.outer(np.random.default_rng(seed).normal(0, 10, len(YEAR)), b)
    for values in (temperature, temperature + shift):
        assert_allclose(fit.dynamic(values), expected, 0, 1e-8)


def by_ridge(flow, temperature, gmst, penalty):
    return core.ridge(flow - 100, temperature[:, 0], penalty, unpenalized=gmst).fitted


def by_windows(flow, temperature, gmst, penalty):
    return core.windowed_ridge(flow, temperature, gmst, WINDOWS, penalty=penalty).dynamic(
        flow - 100
    )


def by_dea(flow, temperature, gmst, penalty):
    return core.dea(flow, temperature, gmst, n_modes=20, penalty=penalty).dynamic(temperature)


@pytest.mark.invariant
@pytest.mark.parametrize("method", [by_ridge, by_windows, by_dea])
def test_gradients_match_finite_differences_and_vmap_equals_a_loop(method):
    point, unpack = ravel_pytree((*weather(3), np.float64(20)))
    point = point.at[7 * 60 : 8 * 60].set(np.nan)
    dynamic = jax.jit(lambda flat: jnp.nan_to_num(method(*unpack(flat))))
    direction = np.random.default_rng(0).normal(size=len(point))
    size = jax.jit(lambda flat: jnp.sum(jnp.sin(dynamic(flat))))
    gradient = assert_slope(size, point, direction)
    step = np.eye(1, len(point), len(point) - 1)[0] * 1e-4
    by_penalty = (size(point + step) - size(point - step)) / 2e-4
    assert_allclose(gradient[-1], float(by_penalty), 1e-4, 1e-12, equal_nan=False)
    assert not gradient[7 * 60 : 8 * 60].any()
    members = jnp.stack([point, point + 0.1 * direction])
    assert_each_member(jax.vmap(dynamic)(members), map(dynamic, members))


@pytest.mark.invariant
def test_float32_is_near_float64():
    flow, temperature, gmst = weather(3)
    exact = by_windows(flow, temperature, gmst, 20.0)
    with jax.enable_x64(False):
        single = by_windows(flow, temperature, gmst, 20.0)
    assert single.dtype == np.float32
    assert_allclose(single, exact, 0, 1e-3)


OTHER_YEARS = ~np.eye(40, dtype=bool)


@pytest.mark.invariant
@pytest.mark.slow
@given(seeds, st.integers(0, 39))
def test_analogues_never_use_their_own_year(seed, year):
    flow, temperature, _ = (values[:40] for values in weather(seed))
    find = partial(core.analogues, jax.random.key(0), flow - 100, flow - 100, allowed=OTHER_YEARS)
    spoiled = temperature + 1000 * ~OTHER_YEARS[year, :, None]
    clean, other = find(temperature).dynamic, find(spoiled).dynamic
    assert_allclose(clean[year], other[year], 0, 1e-8, equal_nan=False)
    assert_that(np.abs(clean - other).max(), ">", 10)


@pytest.mark.program
def test_analogues_equal_a_pseudoinverse_when_all_the_nearest_are_drawn():
    flow, temperature, _ = weather(0)
    flow, library, warmth = flow[:3] - 100, flow[30:] - 100, temperature[30:]
    options = {"allowed": np.ones((3, 170), bool), "n_nearest": 30, "n_drawn": 30, "n_draws": 2}
    found = core.analogues(jax.random.key(0), flow, library, warmth, **options)
    curve = np.vander(np.linspace(-1, 1, 170), 3)
    library, detrended = residuals(library, curve), residuals(warmth, curve)
    for field, dynamic in zip(flow, found.dynamic, strict=True):
        nearest = np.linalg.norm(library - field, axis=1).argsort()[:30]
        assert_allclose(
            dynamic, field @ np.linalg.pinv(library[nearest]) @ detrended[nearest], 0, 1e-6
        )


@pytest.mark.program
@pytest.mark.parametrize("grid", ["regular", "gaussian"])
def test_the_streamfunction_matches_windspharm(data, grid):
    u, v, psi = (
        np.load(data / f"published/windspharm/{grid}/{x}.ref.npy").squeeze()
        for x in ("uwnd", "vwnd", "psi")
    )
    gaussian = np.rad2deg(np.arcsin(np.polynomial.legendre.leggauss(len(u))[0]))[::-1]
    lat = np.linspace(90, -90, len(u)) if grid == "regular" else gaussian
    found = core.streamfunction(u, v, core.harmonics(lat, u.shape[1]))
    assert_that(np.abs(found - psi.astype(float)).max(), "<", 0.001 * np.ptp(psi))


@pytest.mark.truth
def test_the_normal_follows_a_warming_that_differs_by_season():
    day, warming = np.arange(365 * 12), np.linspace(0, 1, 12).repeat(365) ** 2
    angle = 2 * np.pi * day / 365
    normal = 10 * np.cos(angle) + warming * (2 + np.sin(angle))
    noisy = normal + np.random.default_rng(0).normal(0, 0.5, len(day))
    assert_that(np.abs(core.nonstationary_normal(noisy, warming) - normal).max(), "<", 0.25)


@pytest.mark.program
@given(seeds, st.sampled_from([6, 30]), st.integers(0, 3), scales)
def test_trends_and_their_scores_equal_scipy(seed, cells, gaps, scale):
    estimate, truth = scale * np.random.default_rng(seed).normal(size=(2, cells)).cumsum(axis=0)
    line, skill = stats.linregress(truth[gaps:], estimate[gaps:]), (estimate[gaps:], truth[gaps:])
    truth[:gaps] = np.nan
    found, scores = core.fit_line(estimate, truth), core.trend_skill(estimate, truth)
    assert_allclose(
        [found.slope, found.intercept, found.error], [line.slope, line.intercept, line.stderr]
    )
    expected = np.mean(skill[0] * skill[1] > 0), line.rvalue, r2_score(*skill[::-1]), line.slope
    assert_allclose([scores.sign, scores.correlation, scores.r2, scores.slope], expected)


@pytest.mark.invariant
def test_a_season_with_too_many_gaps_has_no_mean():
    series = np.where(np.isin(np.arange(200), [0, 1, 20, 21, 22]), np.nan, YEAR)
    assert_array_equal(core.seasonal_means(series, YEAR, n_seasons=10), [0, np.nan, *range(2, 10)])


def red_noise(random, memory, seasons, series):
    return lfilter([1], [1, -memory], random.normal(size=(100 + seasons, series)), axis=0)[100:]


@pytest.mark.truth
@pytest.mark.parametrize("memory", [0, 0.3, 0.6])
def test_errors_hold_the_trend_of_red_noise_at_one_place_and_at_many(memory):
    noise, year = red_noise(np.random.default_rng(0), memory, 40, 2000), np.arange(40)
    trend = np.abs(core.fit_line(noise, year / 10).slope)

    def errors(means):
        area = np.ones(means.shape[1])
        return core.trend_errors(means, 0 * means, year, np.zeros((40, 0)), area, 1.0).dynamic[:-1]

    for error in (errors(noise), jax.vmap(errors)(noise.T[:, :, None])[:, 0]):
        assert_allclose(np.mean(trend < 1.96 * error), 0.95, 0, 0.025)


@pytest.mark.truth
def test_the_interval_of_an_event_holds_its_rate():
    residual, year = np.random.default_rng(0).normal(size=(20, 4000)), np.arange(20)
    error = core.event_errors(residual, year, year == 7, np.zeros(4000))
    assert_allclose(np.mean(np.abs(residual[7]) < 1.96 * error), 0.95, 0, 0.015)


@pytest.mark.program
def test_significant_trends_equal_statsmodels():
    trend = np.random.default_rng(0).normal(size=300) + 3 * (np.arange(300) < 60)
    expected = fdrcorrection(2 * stats.norm.sf(np.abs(trend[1:])), 0.1)[0]
    trend[0] = np.nan
    assert_array_equal(core.significant_trends(2 * trend, np.full(300, 2), 0.1), [False, *expected])
