"""Distances, quantiles and weights against other programs, hand values and the published table."""

from itertools import permutations

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from scipy import signal, special, stats
from sklearn.metrics import normalized_mutual_info_score

import netcs_jax as ncs
from netcs_jax import core
from netcs_jax.cli.commands import main
from netcs_jax.core.causal.student import correlation_p_value, critical_correlation
from verification.claims import assert_allclose, assert_array_equal, assert_that
from verification.strategies import scales, seeds, shares

MODELS = 12
distances = arrays(float, MODELS, elements=st.floats(0.01, 30))
targets = arrays(float, MODELS, elements=st.integers(15, 60).map(lambda tenths: tenths / 10))


def gappy(length):
    return arrays(float, length, elements=st.floats(-50, 50) | st.just(np.nan)).filter(
        lambda x: np.isfinite(x).any()
    )


@pytest.mark.program
@pytest.mark.parametrize(("x64", "tolerance"), [(True, 1e-11), (False, 1e-4)])
def test_p_values_equal_the_incomplete_beta_function(x64, tolerance):
    r, df = np.meshgrid(np.geomspace(1e-6, 0.99, 200), [1.0, 2, 3, 10, 30, 480, 1e4, 1e6])
    exact = special.betaincc(0.5, df / 2, r**2)
    with jax.enable_x64(x64):
        p = np.asarray(jax.jit(correlation_p_value)(r, df))
        critical = np.asarray(jax.jit(critical_correlation)(np.full(8, 0.05), df[:, 0]), float)
    assert_allclose(p, exact, rtol=tolerance, atol=1e-30)
    assert_allclose(special.betaincc(0.5, df[:, 0] / 2, critical**2), 0.05, rtol=10 * tolerance)


@pytest.mark.program
def test_anomalies_equal_monthly_means_then_a_line():
    series = np.random.default_rng(0).standard_normal((120, 3)).cumsum(axis=0)
    years = series.reshape(10, 12, 3)
    expected = signal.detrend((years - years.mean(axis=0)).reshape(120, 3), axis=0)
    assert_allclose(core.anomalies(series, detrend=True), expected, atol=1e-12)


@pytest.mark.program
@given(gappy(12), gappy(31))
def test_wasserstein_equals_scipy_for_unequal_samples_with_gaps(a, b):
    expected = stats.wasserstein_distance(a[np.isfinite(a)], b[np.isfinite(b)])
    assert_allclose(core.wasserstein(a, b), expected, 0, 1e-11, equal_nan=False)
    assert_allclose(core.wasserstein(b, a), expected, 0, 1e-11, equal_nan=False)


@pytest.mark.invariant
def test_wwd_weighs_regions_by_strength():
    reference = np.random.default_rng(0).standard_normal((40, 3))
    shifted = reference + np.array([1.0, 2, np.nan])
    assert_allclose(
        core.wwd(shifted, reference, np.array([3.0, 1, 0])), 1.25, 1e-6, 1e-12, equal_nan=False
    )
    assert np.isnan(core.wwd(shifted, reference, np.array([3.0, 1, 1])))
    assert np.isnan(core.wwd(reference, reference, np.zeros(3)))


@pytest.mark.invariant
@given(seeds, st.sampled_from([2, 3]), shares, st.integers(1, 6), scales)
def test_d_ace_divides_by_the_mean_over_all_shuffles(seed, nodes, cover, land, scale):
    random = np.random.default_rng(seed)
    mask, valid = random.random((nodes, 7)) < cover, np.arange(7) != land
    mask[0, 0] = True
    ace = scale * random.random((2, nodes))
    a, b = (mask * ace[:, :, None]).max(axis=1)[:, valid]
    shuffled = np.mean([np.abs(a - order).sum() for order in permutations(b)])
    assert_allclose(
        core.d_ace(*ace, mask, valid=valid),
        np.abs(a - b).sum() / shuffled,
        1e-6,
        1e-12,
        equal_nan=False,
    )


@pytest.mark.program
@given(seeds, st.sampled_from([1, 4]), shares, st.floats(0.5, 1))
def test_d_nmi_equals_scikit_learn(seed, regions, cover, sea):
    random = np.random.default_rng(seed)
    masks, valid = random.random((2, regions, 60)) < cover, random.random(60) < sea
    labels = np.where(masks.any(axis=1), masks.argmax(axis=1), -1)[:, valid]
    expected = 1 - normalized_mutual_info_score(*labels)
    assert_allclose(core.d_nmi(*masks, valid=valid), expected, 1e-6, 1e-12, equal_nan=False)


@pytest.mark.invariant
@given(seeds, scales, shares, st.sets(st.integers(0, 39), max_size=20))
def test_distances_vanish_for_identical_input(seed, scale, cover, gaps):
    random = np.random.default_rng(seed)
    signals, ace, mask = (
        scale * random.standard_normal((40, 3)),
        random.random(3),
        random.random((3, 7)) < cover,
    )
    signals[list(gaps)] = np.nan
    valid = np.ones(7, bool)
    assert core.wwd(signals, random.permutation(signals), ace) == 0
    assert core.d_ace(ace, ace, mask, valid=valid) == 0
    assert_allclose(core.d_nmi(mask, mask, valid=valid), 0, 0, 1e-12, equal_nan=False)


@pytest.mark.invariant
def test_quantiles_by_hand():
    q = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
    assert_allclose(core.weighted_quantile(np.arange(1, 6), np.ones(5), q), [1, 1.75, 3, 4.25, 5])
    # 1 sits at 1/8 and the tied 2s at 3/8 and 5/8; the weightless 1.5 is no knot.
    values, weights = np.array([2, 1.5, 1, 2, 3]), np.array([0.2, 0, 1, 1.8, 1])
    assert_allclose(core.weighted_quantile(values, weights, q), [1, 1.5, 2, 2.5, 3])
    assert np.isnan(core.weighted_quantile(values, weights - 1, q)).all()


@pytest.mark.invariant
@given(targets, distances, st.permutations(range(MODELS)))
def test_quantiles_rise_and_ignore_row_order(values, weights, order):
    q = np.linspace(0, 1, 21)
    quantiles = core.weighted_quantile(values, weights, q)
    assert_that(np.diff(quantiles), "≥", 0)
    assert_allclose(core.weighted_quantile(values[order], weights[order], q), quantiles)
    assert_allclose(
        core.weighted_quantile(values, np.ones(MODELS), q), np.quantile(values, q, method="hazen")
    )


@pytest.mark.invariant
@given(distances, targets, st.sets(st.integers(0, MODELS - 1), max_size=4))
def test_weights_sum_to_one_and_fall_with_distance(distance, target, lacking):
    target[list(lacking)] = np.nan
    weights = np.asarray(core.netcs_weights(distance[None], target).weights)
    known = np.isfinite(target)
    assert_allclose(weights.sum(), 1, 1e-6, 1e-12, equal_nan=False)
    assert_array_equal(weights > 0, known)
    assert_that(np.diff(weights[known][np.argsort(distance[known])]), "≤", 0)


@pytest.mark.invariant
@given(seeds, st.sampled_from([10, 20]), st.floats(0.2, 0.7), st.sampled_from([1, 6]))
def test_calibration_takes_the_first_width_that_covers_in_either_precision(
    seed, models, spread, digits
):
    random = np.random.default_rng(seed)
    distance, target = (
        random.lognormal(0, spread, models),
        random.normal(3, 1, models).round(digits),
    )

    def covers(sigma):
        inside = 0
        for model, value in enumerate(target):
            others, d = np.delete(target, model), np.delete(distance, model)
            weights = (
                pd.Series(special.softmax(-((d / sigma) ** 2))).groupby(others).transform("mean")
            )
            weights = weights.to_numpy()[np.argsort(others)]
            low, high = np.interp([0.1, 0.9], weights.cumsum() - weights / 2, np.sort(others))
            inside += low < value < high
        return 10 * inside >= 7 * models

    sigma = float(core.calibrate_sigma(distance, target))
    narrower = [width for width in np.arange(20, 201) / 100 if width < sigma]
    assert np.isinf(sigma) or covers(sigma)
    assert not any(map(covers, {*narrower[::15], *narrower[-1:]}))
    with jax.enable_x64(False):
        assert_allclose(
            float(core.calibrate_sigma(distance, target)), sigma, 1e-6, 1e-12, equal_nan=False
        )


@pytest.mark.published
@pytest.mark.parametrize(
    ("options", "weighting", "expected", "sigma"),
    [
        ([], "equal", [[3.760, 2.680, 5.300], [1.920, 1.530, 2.660]], [[0.32, 0.4], [0.36, 1]]),
        ([], "weighted", [[3.157, 2.636, 4.908], [1.911, 1.550, 2.616]], [[0.32, 0.4], [0.36, 1]]),
        (
            ["--sigma", "ECS=0.32,0.31", "TCR=0.34,1.07"],
            "weighted",
            [[3.108, 2.464, 4.679], [1.838, 1.545, 2.601]],
            [[0.32, 0.31], [0.34, 1.07]],
        ),
    ],
)
def test_published_distances(data, tmp_path, options, weighting, expected, sigma):
    tables = [str(data / f"published/netcs_{name}.csv") for name in ("distances", "sensitivity")]
    assert main(["weigh", *tables, "--out", str(tmp_path), *options]) == 0
    result = ncs.open_result(tmp_path)
    found = result.estimate.sel(
        weighting=weighting, statistic=["median", "likely_low", "likely_high"]
    )
    assert_allclose(found, expected, atol=0.002, rtol=0)
    assert_allclose(result.sigma_d, sigma)
