"""Weightings and their perfect-model test, against ESMValTool, definitions and known truth."""

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, strategies as st
from scipy import stats

import netcs_jax as ncs
from netcs_jax import core
from netcs_jax.core.constraints.forecasts import range_tests
from netcs_jax.synthetic import distance_ensemble
from verification.claims import assert_allclose, assert_that
from verification.strategies import scales, seeds
from verification.test_transforms import assert_slope

RULES = ["netcs", "climwip", "learned"]
MODEL = np.arange(30).repeat(3)


def weighed(world, rule, targets=None, **options):
    table = world.targets if targets is None else targets
    return ncs.weigh(world.distances, table, weighting=rule, resamples=0, **options).isel(target=0)


@pytest.mark.invariant
def test_twins_share_one_weight_and_a_stranger_keeps_its_own():
    separation = np.array([[0, 0, 9], [0, 0, 9], [9, 9, 0.0]])
    assert_allclose(core.independence_weights(separation, 0.5, np.ones(3, bool)), [0.5, 0.5, 1])


@pytest.mark.program
def test_climwip_reproduces_esmvaltool_from_its_input_fields(data):
    inputs, work = (data / "published/esmvaltool_climwip" / part for part in ("preproc", "work"))

    def theirs(name):
        return xr.load_dataarray(work / f"calculate_weights_climwip/climwip/{name}.nc").values

    found = {}
    for name in ("tas", "pr", "psl"):
        folder = inputs / f"calculate_weights_climwip/{name}_CLIM"
        found[name] = ncs.map_distances(folder / "CMIP5*", folder / "native6*")
        assert_allclose(found[name][name], theirs(f"performance_{name}_CLIM"), 1e-6)
        if name != "psl":
            ours, expected = (
                found[name][f"pairwise_{name}"].values,
                theirs(f"independence_{name}_CLIM"),
            )
            assert_allclose(ours / np.median(ours), expected / np.median(expected), 1e-6)
    series = ncs.open_members(inputs / "weighted_temperature_graph/tas")
    result = ncs.weigh(
        list(found.values()),
        {"warming": series},
        weighting="climwip",
        diagnostics={"tas": 1, "pr": 2, "psl": 1},
        independence={"tas": 2, "pr": 1},
        sigma=0.5,
        sigma_s=0.5,
    )
    by_member = (result.weight[0] / result.model_members).sel(model=series.member_model)
    assert_allclose(by_member, theirs("weights"), 1e-6)
    mean = result.warming_estimate.sel(weighting="weighted", statistic="mean")
    assert_allclose(mean, theirs("weights") @ series.values, 0, 1e-5)


@pytest.mark.invariant
@given(seeds, st.sampled_from([1, 12]), scales, st.sampled_from([1, 9]))
def test_the_crps_is_the_integral_of_the_squared_error_of_the_distribution(
    seed, models, scale, digits
):
    values, weights, (truth, *_) = np.random.default_rng(seed).random((3, models))
    values, truth = scale * values.round(digits), scale * (3 * truth - 1)
    edges = np.sort([*values, truth])
    below = (values <= edges[:-1, None]) @ weights / weights.sum()
    expected = np.diff(edges) @ (below - (truth <= edges[:-1])) ** 2
    assert_allclose(
        core.crps(values, weights, truth), expected, 1e-6, 1e-12 * scale, equal_nan=False
    )


@pytest.mark.invariant
@given(seeds, st.sampled_from([1, 9]))
def test_the_range_test_equals_the_quantiles_also_with_ties(seed, digits):
    random = np.random.default_rng(seed)
    values, included = random.random(12).round(digits), np.arange(12) > 1
    for truth, weights in zip(
        random.random(10).round(digits), random.random((10, 12)) ** 4, strict=True
    ):
        low, high = core.weighted_quantile(values, weights * included, [0.1, 0.9])
        tests = jax.jit(range_tests)(*map(jax.numpy.asarray, (values, included, truth)))
        assert np.all(tests @ weights > 0) == (low < truth < high)


def plain_skill(weights, values, groups, kept):
    """By the definition, for `values[model, point]`."""
    errors, inside = [], []
    for member in np.flatnonzero(kept[MODEL]):
        others, truth = kept & (groups != groups[MODEL[member]]), values[MODEL[member]]
        x, both = values[others], []
        for w in (weights[member, others], np.ones(others.sum())):
            w = w / w.sum()
            both.append(
                np.mean(
                    w @ np.abs(x - truth) - np.einsum("i,j,ijp", w, w, np.abs(x[:, None] - x)) / 2
                )
            )
        errors.append(both)
        w = weights[member, others] / weights[member, others].sum()
        for column, value in zip(x.T, truth, strict=True):
            order = column.argsort()
            low, high = np.interp([0.1, 0.9], w[order].cumsum() - w[order] / 2, column[order])
            inside.append(low < value < high)
    return 1 - np.divide(*np.mean(errors, axis=0)), np.mean(inside)


@pytest.mark.invariant
def test_skill_its_jackknife_and_coverage_follow_their_definitions_for_a_map():
    random = np.random.default_rng(0)
    weights, values, groups = (
        random.random((90, 30)) ** 3,
        random.normal(size=(30, 2)),
        np.arange(30) // 3,
    )
    values[4, 0] = np.nan
    kept = np.arange(30) != 4
    found = core.perfect_model_skill(weights, values, MODEL, group=groups)
    assert_allclose([found.skill, found.coverage], plain_skill(weights, values, groups, kept))
    without = [plain_skill(weights, values, groups, kept & (groups != g))[0] for g in range(10)]
    assert_allclose(found.error, 3 * np.std(without), 1e-6, 1e-12, equal_nan=False)
    skill = jax.jit(lambda w: core.perfect_model_skill(w, values, MODEL, group=groups).skill)
    assert_slope(skill, weights + 0.01, random.normal(size=weights.shape))


@pytest.mark.invariant
def test_pairwise_distances_equal_those_of_single_pairs(constrained):
    nodes = constrained["mask"].sel(region=constrained.node).values.reshape(4, -1)
    for a, b in ((0, 5), (9, 2)):
        signals, ace = constrained.member_signal.values, constrained.ace.values
        wwd = core.wwd(signals[a], signals[b], constrained.strength.values)
        d_ace = core.d_ace(ace[a], ace[b], nodes, valid=constrained.valid.values.ravel())
        assert_allclose(
            [constrained.pairwise_wwd[a, b], constrained.pairwise_d_ace[a, b]], [wwd, d_ace]
        )


@pytest.mark.program
def test_the_line_equals_statsmodels():
    import statsmodels.api as sm

    x, y = np.random.default_rng(0).normal(size=(2, 30)).cumsum(axis=0)
    theirs = sm.OLS(y, sm.add_constant(x)).fit().get_prediction([1, 2.0])
    assert_allclose(core.linear_constraint(x, y, 2.0), [theirs.predicted_mean[0], theirs.se_obs[0]])


@pytest.mark.invariant
@pytest.mark.parametrize("rule", RULES)
def test_no_forecast_saw_its_own_models_target(rule):
    world = distance_ensemble(tie=0.9)
    spoiled = world.targets.copy()
    spoiled.iloc[7] = 25
    clean, other = (
        weighed(world, rule, table).left_out_range for table in (world.targets, spoiled)
    )
    assert_allclose(clean[7], other[7], 1e-12, equal_nan=False)
    assert not np.allclose(clean, other)


@pytest.mark.invariant
def test_climwip_takes_the_least_sigma_that_covers():
    world = distance_ensemble(tie=0.9)
    result = weighed(world, "climwip")
    required = min(0.8, result.perfect_model.sel(forecast="equal", score="coverage")[0].item())
    sigma, options = result.sigma_d[0].item(), {"sigma_s": result.sigma_s.item()}
    assert_that(weighed(world, "climwip", sigma=sigma, **options).coverage, "≥", required - 1e-9)
    assert_that(
        weighed(world, "climwip", sigma=sigma - 0.01, **options).coverage, "<", required - 1e-9
    )


def with_copy(world, model, gap):
    """With that model once more, its runs `gap` away from their originals."""
    own = np.flatnonzero(world.distances.member_model == model)
    rows = np.append(np.arange(90), own)
    distances = world.distances.isel(member=rows, other=rows).drop_vars(["member", "other"])
    distances["member_model"] = "member", [*distances.member_model.values[:90], *["copy"] * 3]
    across = np.outer(np.isin(np.arange(93), own), np.arange(93) >= 90)
    for name in (name for name in distances if name.startswith("pairwise")):
        distances[name] = distances[name] + gap * (across | across.T)
    return distances, pd.concat([world.targets, world.targets.loc[[model]].rename({model: "copy"})])


@pytest.mark.invariant
@pytest.mark.slow
def test_a_copy_of_the_weightiest_model_does_not_move_the_estimate_and_a_near_one_less():
    shifts = []
    for world in (distance_ensemble(seed=seed) for seed in range(8)):
        before, plain = (weighed(world, "climwip", sigma=0.6, sigma_s=s) for s in (None, 1e-9))
        model = (before.weight * abs(before.target_value - before.estimate[1, 0])).idxmax().item()
        options = {"weighting": "climwip", "sigma": 0.6, "resamples": 0}
        exact, near, unguarded = (
            ncs.weigh(*with_copy(world, model, gap), sigma_s=width, **options).estimate[0]
            for gap, width in ((1e-4, None), (0.2, None), (0.2, 1e-9))
        )
        assert_allclose(exact, before.estimate)
        shifts.append([(near - before.estimate)[1, 0], (unguarded - plain.estimate)[1, 0]])
    near, unguarded = np.abs(shifts).mean(axis=0)
    assert_that(near, "<", unguarded)


@pytest.mark.invariant
def test_a_copy_of_the_truth_leaves_the_test_with_it():
    world = distance_ensemble(tie=0)
    found = ncs.weigh(*with_copy(world, "AAA-1", 0), sigma=0.2, resamples=0).left_out_range[0]
    alone = weighed(world, "netcs", sigma=0.2).left_out_range
    assert_allclose(found.sel(model="AAA-1"), alone.sel(model="AAA-1"))


def assert_no_skill(skill, low):
    assert_that(np.mean(skill), "≤", 0)
    assert_that(stats.binomtest(int(np.sum(low > 0)), low.size, 0.05, "greater").pvalue, ">", 0.05)


@pytest.mark.truth
def test_without_a_tie_there_is_no_skill_and_none_is_claimed():
    scores = ncs.score_weighting(RULES, seeds=range(100, 120), tie=0, show=False)
    for rule in RULES:
        assert_no_skill(
            *(scores[name].sel(method_name=rule).values for name in ("skill", "skill_low"))
        )


@pytest.mark.truth
@pytest.mark.slow
def test_with_a_strong_tie_the_truth_is_found_and_coverage_holds():
    worlds = [distance_ensemble(tie=0.9, seed=seed) for seed in range(100, 120)]
    results = xr.concat([weighed(world, "learned") for world in worlds], "seed", data_vars="all")
    misses = np.abs(
        results.estimate.sel(statistic="median")
        - xr.DataArray([w.truth for w in worlds], dims="seed")
    )
    equal, learned = misses.mean("seed")
    assert_that(learned, "<", 0.8 * equal)
    assert_that(results.has_skill.mean(), "≥", 0.9)
    assert_that(results.coverage.mean(), "≥", 0.7)
    assert_that(results.share.sel(diagnostic="tied").mean(), ">", 0.8)


@pytest.mark.truth
def test_leaving_families_out_exposes_skill_that_comes_from_kin():
    scores = ncs.score_weighting("learned", seeds=range(5), tie=0, kinship=1, noise=0.1, show=False)
    by_model, by_family = scores.skill.mean(["method_name", "target", "seed"])
    assert_that(by_model, ">", 0.1)
    assert_that(by_family, "<", 0.02)
