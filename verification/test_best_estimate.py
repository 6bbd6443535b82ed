"""The regression and the best estimate, against definitions, known truth and real ensembles."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import netcs_jax as ncs
from netcs_jax import core, synthetic
from netcs_jax.core.constraints.student import equal_errors
from netcs_jax.report.constraints.text import headline
from verification.claims import assert_allclose, assert_that
from verification.real_ensemble import unpacked
from verification.test_transforms import assert_slope

MODEL = np.arange(30).repeat(3)


def drawn(seed, n_models=30, n_members=10, *, kin=1, kinship=0.0, error=0.0, beyond=False):
    """x = f + 0.6e and y = 3 + f + 0.3e. Gives the evidence, targets, observation and truth."""
    random, family = np.random.default_rng(seed), np.append(np.arange(n_models) // kin, n_models)
    own, common = random.standard_normal((2, 2, n_models + 1))
    trait, rest = np.sqrt(1 - kinship) * own + np.sqrt(kinship) * common[:, family]
    trait[-1] = trait[:-1].max() + 0.5 if beyond else trait[-1]
    model = np.append(np.arange(n_models).repeat(n_members), n_models)
    x, y = trait[model] + 0.6 * random.standard_normal(len(model)), 3 + trait + 0.3 * rest
    predictors = core.Predictors.of(x[:-1, None], error=np.full((1, 1), error**2))
    evidence = core.Evidence(model[:-1], predictors=predictors, family=family[:-1])
    seen = core.Observation(predictors=x[-1:] + error * random.standard_normal(1))
    return evidence, y[:-1], seen, y[-1]


def inside(forecast, truth, tail=0.1):
    low, high = np.asarray(forecast.quantile([tail, 1 - tail]))
    return low < truth < high


@pytest.mark.program
@pytest.mark.parametrize("df", [2.0, 9.0, 299.0])
def test_students_quantiles_and_crps_equal_scipys_and_their_integral(df):
    ours, theirs = core.StudentForecast(*np.array([1.0, 2.0, df])), stats.t(df, 1, 2)
    assert_allclose(ours.quantile([0.05, 0.5, 0.9]), theirs.ppf([0.05, 0.5, 0.9]), 1e-7)
    below = integrate.quad(lambda x: theirs.cdf(x) ** 2, -np.inf, 4)[0]
    above = integrate.quad(lambda x: theirs.sf(x) ** 2, 4, np.inf)[0]
    assert_allclose(ours.crps(4.0), below + above, 1e-6)


@pytest.mark.invariant
def test_the_crps_of_equal_weights_is_that_of_the_other_folds():
    values, fold = np.random.default_rng(0).normal(size=(90, 1)).round(1), MODEL // 7
    shares = np.random.default_rng(1).random(90)
    expected = [
        core.crps(values[:, 0], shares * (fold != fold[at]), values[at, 0]) for at in (0, 50)
    ]
    assert_allclose(equal_errors(values, np.ones(1), shares, fold)[::50], expected)


@pytest.mark.program
@pytest.mark.slow
def test_without_shrinkage_it_is_statsmodels_fit_with_correlated_families():
    import statsmodels.api as sm

    evidence, y, seen, _ = drawn(0, 30, 1, kin=4, kinship=0.5)
    ours = core.Regression(1e-10, 0.4).fit(evidence, y)(seen)
    covariance = 0.6 * np.eye(30) + 0.4 * (evidence.family[:, None] == evidence.family)
    theirs = sm.GLS(y, sm.add_constant(evidence.predictors.values), covariance).fit()
    at = np.append(1, seen.predictors)
    assert_allclose([ours.mean, ours.weights @ y], [theirs.params @ at] * 2, 1e-7)
    # The posterior's scale has n − 1 degrees of freedom, where least squares has n − 2.
    variance = (theirs.scale + at @ theirs.cov_params() @ at) * 28 / 29
    assert_allclose(ours.scale**2, variance, 1e-7)


@pytest.mark.invariant
@pytest.mark.slow
def test_the_regression_is_differentiable_and_a_model_counts_once():
    evidence, y, seen, truth = drawn(1, 30, 3, error=0.3)
    x = evidence.predictors.values

    def score(x, y, at, model=MODEL):
        own = replace(evidence, model=model, predictors=replace(evidence.predictors, values=x))
        return core.Regression().fit(own, y)(core.Observation(predictors=at)).crps(truth)

    point, random = np.concatenate([x[:, 0], y, seen.predictors]), np.random.default_rng(0)
    whole = jax.jit(lambda all: score(all[:90, None], all[90:120], all[120:]))
    assert_slope(whole, point, random.normal(size=121))
    again = np.append(np.arange(90), [0, 1, 2] * 9)
    # Away from the edge, where the members' scatter is estimated and so their number matters.
    at = np.array([0.5])
    assert_allclose(score(x[again], y, at, MODEL[again]), score(x, y, at))


@pytest.mark.truth
@pytest.mark.slow
@pytest.mark.parametrize(
    ("world", "least", "most"),
    [
        ({}, 0.77, 0.83),
        ({"n_models": 10}, 0.75, 0.9),
        ({"kin": 5, "kinship": 0.8}, 0.75, 0.9),
        ({"error": 1.0}, 0.75, 0.9),
        ({"beyond": True}, 0.75, 0.9),
    ],
    ids=["example", "ten models", "families", "noisy observation", "truth beyond every model"],
)
def test_the_best_range_holds_the_truth(world, least, most):
    worlds = (drawn(seed, **world) for seed in range(400 if world else 2000))
    coverage = np.mean([inside(core.best_estimate(*x[:3]).best, x[3]) for x in worlds])
    assert_that(coverage, "≥", least)
    assert_that(coverage, "≤", most)


def weighed(world, **options):
    return ncs.weigh(world.distances, world.targets, resamples=0, **options).isel(target=0)


@pytest.mark.truth
@pytest.mark.slow
def test_kin_alone_give_no_verdict_of_skill_and_mostly_the_unconstrained_range():
    worlds = (synthetic.distance_ensemble(tie=0, kinship=0.9, noise=0.2, seed=x) for x in range(60))
    results = [weighed(world) for world in worlds]
    for verdict in ("has_skill", "best_has_skill"):
        claims = sum(bool(result[verdict]) for result in results)
        assert_that(stats.binomtest(claims, 60, 0.05, "greater").pvalue, ">", 0.05)
    plain = [result for result in results if result.best_share[0] == 1]
    assert_that(len(plain) / 60, "≥", 0.8)
    assert_allclose(plain[0].best_estimate, plain[0].unconstrained_estimate)
    assert "unconstrained" in headline(plain[0])


@pytest.mark.truth
@pytest.mark.slow
def test_ten_models_with_useless_diagnostics_cover_nine_in_ten():
    held = []
    for world in (synthetic.distance_ensemble(10, tie=0, seed=x, n_idle=1) for x in range(200)):
        low, high = weighed(world).best_estimate[-2:]
        held.append(low < world.truth < high)
    assert_that(np.mean(held), "≥", 0.85)


@pytest.mark.invariant
@pytest.mark.slow
def test_no_choice_saw_the_family_that_it_forecasts():
    evidence, y, seen, _ = drawn(2, 30, 3, kin=2)
    x = evidence.predictors.values[:, 0]
    evidence = replace(evidence, pairwise=np.abs(x[:, None] - x)[None])
    seen = replace(seen, distances=np.abs(x - seen.predictors)[None])
    clean, spoiled = (
        core.best_estimate(evidence, targets, seen, core.Learned()).held_out
        for targets in (y, y + 9 * (evidence.family == 3))
    )
    own = evidence.family[MODEL] == 3
    assert_allclose([clean.mean[own], clean.scale[own]], [spoiled.mean[own], spoiled.scale[own]])
    assert not np.allclose(clean.mean, spoiled.mean)


@pytest.mark.truth
@pytest.mark.slow
def test_weights_do_not_claim_to_know_a_world_beyond_them():
    held = []
    for world in (synthetic.distance_ensemble(tie=0.9, seed=seed) for seed in range(20)):
        far = abs(world.distances.tied_value).max() + 0.5
        distances = world.distances.assign(tied=far - world.distances.tied_value)
        result = weighed(
            replace(world, distances=distances.drop_vars("reference_tied_value")),
            weighting="learned",
        )
        if result.best_outside == "tied":
            low, high = result.best_estimate[-2:]
            held.append(low < 3.6 * np.exp(0.27 * 0.9 * far / 1.16) < high)
            assert high - low > np.ptp(result.unconstrained_estimate.values)
    assert_that(len(held), "≥", 12)
    assert_that(np.mean(held), "≥", 0.9)


@pytest.mark.truth
@pytest.mark.slow
def test_the_networks_signed_features_find_the_tied_sensitivity():
    found = []
    for seed in range(100, 108):
        world = synthetic.pseudo_ensemble(30, 2, tie=0.9, resolution=10, seed=seed)
        inputs = world.members(), world.reference(), world.targets[["ECS"]]
        one = ncs.constrain(*inputs, regions=world.mask, resamples=0).isel(target=0)
        low, high = one.best_estimate[-2:]
        found.append([one.best_skill, one.added_skill_range[0], low < world.truth["ECS"] < high])
    skill, added, held = np.array(found, float).T
    assert_that(skill.mean(), "≥", 0.33)
    assert_that(added.min(), ">", 0)
    assert_that(held.mean(), "≥", 0.75)


@pytest.mark.truth
@pytest.mark.slow
def test_a_graph_of_unlinked_series_is_called_dense_at_the_stated_rate():
    def chances(process):
        graphs = (
            core.pcmci(process.simulate(480, x), tau_max=3, max_parents=11) for x in range(300)
        )
        return np.array([core.graph_chance(graph) for graph in graphs])

    memory = np.stack([np.zeros((9, 9)), 0.6 * np.eye(9)], axis=2)
    claims = int(np.sum(chances(synthetic.VarProcess(memory, noise_correlation=0.3)) <= 0.01))
    assert_that(stats.binomtest(claims, 300, 0.01, "greater").pvalue, ">", 0.05)
    assert_that(chances(synthetic.stable_var(9, 3)).max(), "≤", 0.01)


@pytest.mark.truth
@pytest.mark.slow
def test_projections_hold_a_known_worlds_warming_and_its_single_years():
    numbers, years = [], []
    for world in (synthetic.warming_ensemble(seed=seed) for seed in range(100, 200)):
        result = ncs.project(world.runs, world.observations, world.targets)
        low, high = result.best_estimate.T[-2:].values
        truth = pd.Series(world.truth)[result.target.values]
        numbers.append((low < truth) & (truth < high))
        change = world.world - world.world.sel(year=slice(1995, 2014)).mean("year")
        low, high = result.best_series.sel(target="ssp585")[-2:]
        years.append((low < change[1]) & (change[1] < high))
    assert_allclose(np.mean(numbers), 0.9, 0, 0.06)
    for first in (0, 30, 60):
        assert_allclose(np.mean(np.array(years)[:, first : first + 16]), 0.9, 0, 0.06)


@pytest.mark.published
@pytest.mark.slow
@pytest.mark.parametrize(("until", "line"), [(2014, [20, 20, 20, 18]), (2024, [29, 27, 32, 28])])
def test_on_cmip6_the_best_estimate_is_no_worse_than_the_line(data, until, line):
    files = (data / "warming" / x for x in ("gsat_cmip6.nc", "hadcrut5.nc", "models_cmip6.csv"))
    result = ncs.project(*files, until=until).sel(target=["ECS", "TCR", "ssp585", "ssp245"])
    ours = result.perfect_model.sel(forecast="linear", left_out="family", score="skill")
    assert_allclose(100 * ours, line, 0, 1)
    assert_that((result.best_skill - ours).min(), "≥", -0.02)
    assert_that((result.best_skill - ours).mean(), ">", 0)
    assert_allclose(result.best_coverage, [0.8] * 4, 0, 0.05)
    if until == 2024:
        # AR6 assessed 3.5 K, and 2.44 to 4.82.
        assert_allclose(result.best_estimate[2, [1, 4, 5]], [3.5, 2.44, 4.82], 0, 0.3)


@pytest.mark.published
@pytest.mark.slow
@pytest.mark.parametrize("first", [1975, 1965])
def test_on_real_sst_it_keeps_up_with_the_line_and_claims_nothing_once_shuffled(data, first):
    inputs = *unpacked(data, str(first), str(first + 39)), data / "sst/cmip6_sensitivity.csv"
    result = ncs.constrain(*inputs, period=(first, first + 39), resamples=0)
    ecs = result.sel(target="ECS")
    line = ecs.perfect_model.sel(forecast="linear", left_out="family", score="skill")
    assert_that(ecs.best_skill - line, "≥", -0.03)
    values, random = ecs.target_value.to_series().dropna(), np.random.default_rng(first)
    shuffled = pd.DataFrame({f"s{n}": random.permutation(values) for n in range(20)}, values.index)
    claims = int(ncs.weigh(result, shuffled, resamples=0).best_has_skill.sum())
    assert_that(stats.binomtest(claims, 20, 0.05, "greater").pvalue, ">", 0.05)
