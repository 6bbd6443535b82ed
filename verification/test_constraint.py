"""The whole workflow: what must not matter, known truth, and the published distances."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, strategies as st
from scipy import stats

import netcs_jax as ncs
from netcs_jax import core, synthetic
from verification.claims import assert_allclose, assert_that
from verification.real_ensemble import unpacked
from verification.test_skill import assert_no_skill

layouts = st.tuples(st.booleans(), st.integers(0, 59), st.booleans(), st.permutations(range(3)))


def laid_out(field, layout):
    north_first, origin, signed, axes = layout
    field = field.roll(lon=origin, roll_coords=True).isel(
        lat=slice(None, None, 1 - 2 * north_first)
    )
    if signed:
        field = field.assign_coords(lon=(field.lon + 180) % 360 - 180)
    return field.transpose(*(field.dims[axis] for axis in axes))


@pytest.mark.slow
@pytest.mark.invariant
@given(st.permutations(range(16)), st.permutations(range(8)), layouts, layouts)
def test_order_and_layout_do_not_matter(world, constrained, members, rows, observed, modelled):
    fields = world.members()
    result = ncs.constrain(
        [laid_out(fields[member], modelled) for member in members],
        laid_out(world.reference(), observed),
        world.targets.iloc[rows],
        period=world.years,
    )
    xr.testing.assert_allclose(result, constrained, rtol=1e-9, atol=1e-10)


@pytest.mark.invariant
def test_warming_and_the_seasonal_cycle_do_not_move_a_members_distances(world, constrained):
    member = world.member("Pseudo-01").astype(float)
    year = member.time.dt.year - member.time.dt.year.mean()
    cycle = member + 3 * np.cos(member.time.dt.month) * np.sin(member.lat)
    found = ncs.constrain({"a": cycle + 0.05 * year}, world.reference(), period=world.years)
    # The line is fitted after the monthly means, which leaves 0.05 K a year within each year.
    assert_allclose([found.wwd, found.d_ace], [constrained.wwd[:1], constrained.d_ace[:1]], 0.02)
    gained = (found.member_trend[0] - constrained.member_trend[0]).values
    assert_allclose(gained[np.isfinite(gained)], 0.5)


@pytest.mark.truth
def test_pcmci_finds_the_true_graph_with_false_links_at_the_stated_rate():
    found, true = [], []
    for seed in range(40):
        process = synthetic.stable_var(6, 3, seed=seed)
        found.append(core.pcmci(process.simulate(1000, seed), tau_max=3, max_parents=11).links)
        true.append(process.links)
    found, true = np.array(found)[..., 1:], np.array(true)[..., 1:]
    assert_that(found[true].mean(), ">", 0.99)
    assert_allclose(found[~true].mean(), 0.05, 0, 0.015, equal_nan=False)


@pytest.mark.truth
@pytest.mark.parametrize("tie", [0.0, 1.0])
@pytest.mark.slow
def test_weights_find_the_truth_only_where_dynamics_carry_it(tie):
    """The default's calibration widens σ when the tie is strong, so its gain takes many worlds."""
    gains, ranks = {None: [], 0.5: []}, []
    for seed in range(24):
        world = synthetic.pseudo_ensemble(24, 1, tie=tie, resolution=10, seed=seed)
        scored = ncs.constrain(world.members(), world.reference(), regions=world.mask, resamples=0)
        for sigma, found in gains.items():
            result = ncs.weigh(scored, world.targets, sigma=sigma, resamples=0)
            means = result.estimate.sel(target="ECS", statistic="mean").values
            found.append(-np.diff(np.abs(means - world.truth["ECS"])).item())
        gap = np.abs(world.traits - world.world_trait)
        ranks.append([stats.spearmanr(gap, row).statistic for row in result.distance.values])
    wwd, d_ace = np.transpose(ranks)
    assert_that(wwd.min(), ">", 0.9)
    assert_that(stats.ttest_1samp(d_ace, 0, alternative="greater").pvalue, "<", 0.05)
    calibrated, fixed = stats.ttest_1samp([*gains.values()], 0, 1, alternative="greater").pvalue
    assert_that(calibrated, "<" if tie else ">", 0.01)
    assert_that(fixed, "<" if tie else ">", 0.01)


@pytest.fixture(scope="module")
def real(data):
    members, reference = unpacked(data, "1975", "2014")
    table = data / "sst/cmip6_sensitivity.csv"
    return ncs.constrain(members, reference, table, weighting="learned", resamples=0)


@pytest.mark.slow
@pytest.mark.published
def test_learned_weights_predict_real_ecs_and_nothing_once_it_is_shuffled(real):
    ecs = real.sel(target="ECS")
    assert_that(ecs.skill, "≥", 0.15)
    assert_that(ecs.coverage, "≥", 0.7)
    values, random = ecs.target_value.to_series().dropna(), np.random.default_rng(0)
    shuffled = pd.DataFrame(
        {f"shuffle{n}": random.permutation(values) for n in range(20)}, values.index
    )
    scores = ncs.score_weighting(["netcs", "learned"], real, shuffled, show=False)
    for rule in range(2):
        assert_no_skill(scores.skill.values[rule], scores.skill_low.values[rule])


@pytest.mark.published
@pytest.mark.slow
def test_real_ensemble_agrees_with_the_published_distances(data, real):
    published = pd.read_csv(data / "published/netcs_distances.csv").groupby("model").wwd.mean()
    ours = real.distance.sel(diagnostic="wwd").to_series()
    assert len(ours.index.intersection(published.index)) == 18
    assert_that(ours.corr(published), "≥", 0.9)
    equal = real.estimate.sel(target="ECS", weighting="equal")
    assert_allclose(
        equal.sel(statistic=["median", "likely_low", "likely_high"]), [3.21, 2.58, 4.77], atol=0.01
    )
