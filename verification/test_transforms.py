"""The core under jit, vmap and grad, and failure under all three."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st

from netcs_jax import core, synthetic
from verification.claims import assert_allclose, assert_that
from verification.strategies import STEPS, TAU_MAX, scales, seeds, var_series
from verification.test_regions import AREA, NEIGHBOURS, smooth_field

MASK, VALID = np.eye(5, 8, dtype=bool), np.ones(8, bool)
SERIES = synthetic.stable_var(5, TAU_MAX, coupling=(0.3, 0.4)).simulate(STEPS)


def assert_each_member(batched, singles):
    for index, single in enumerate(singles):
        for many, one in zip(jax.tree.leaves(batched), jax.tree.leaves(single), strict=True):
            assert_allclose(np.asarray(many[index], float), np.asarray(one, float), 1e-9, 1e-10)


def assert_slope(function, point, direction, step=1e-6):
    gradient = np.asarray(jax.jit(jax.grad(function))(point))
    assert np.isfinite(gradient).all()
    rise = (function(point + step * direction) - function(point - step * direction)) / (2 * step)
    assert_that(abs(rise), ">", 1e-6)
    assert_allclose(np.sum(gradient * direction), float(rise), 1e-4, 1e-12, equal_nan=False)
    return gradient


def describe(series, pc_alpha=0.05, max_parents=None):
    graph = core.pcmci(series, tau_max=TAU_MAX, pc_alpha=pc_alpha, max_parents=max_parents)
    effects = core.causal_effects(series, graph)
    d_ace = core.d_ace(effects, np.linspace(0.1, 0.3, 5), MASK, valid=VALID)
    return graph, effects, d_ace, core.wwd(series, SERIES, np.ones(5))


describe_all = jax.jit(jax.vmap(describe, in_axes=(0, 0, None)), static_argnums=2)


@pytest.mark.invariant
@given(st.lists(var_series(), min_size=4, max_size=4), seeds)
def test_vmap_of_graphs_effects_and_distances_equals_a_loop(members, seed):
    members[1][np.random.default_rng(seed).random(STEPS) < 0.02] = np.nan
    assert_each_member(
        describe_all(np.stack(members), np.full(4, 0.05), None), map(describe, members)
    )


def regions_of(field, key):
    anomalies = core.anomalies(field, detrend=True)
    return core.delta_maps(anomalies, NEIGHBOURS, AREA, key=key, max_seeds=40, max_regions=32)


regions_of_all = jax.jit(jax.vmap(regions_of))


@pytest.mark.invariant
@given(seeds, scales, st.sets(st.integers(0, 59), max_size=3))
@pytest.mark.slow
def test_vmap_of_delta_maps_equals_a_loop(seed, scale, gaps):
    fields = np.stack([smooth_field([seed, member]) for member in range(2)])
    fields[1, list(gaps)] = np.nan
    fields[0] *= min(scale, 1)
    keys = jax.random.split(jax.random.key(seed))
    batched = regions_of_all(fields, keys)
    assert batched.ok.all()
    assert_each_member(batched, map(regions_of, fields, keys))


@pytest.mark.invariant
@given(seeds, scales, st.sets(st.integers(0, 11), max_size=11))
def test_vmap_of_weights_equals_a_loop(seed, scale, lacking):
    random = np.random.default_rng(seed)
    distances, targets = scale * random.random((2, 12)), random.normal(3, 1, (3, 12))
    targets[1, list(lacking)] = np.nan
    batched = jax.vmap(core.netcs_weights, in_axes=(None, 0))(distances, targets)
    assert_each_member(batched, (core.netcs_weights(distances, target) for target in targets))


@pytest.mark.invariant
@given(
    st.sampled_from(["crowded", "constant", "collinear", "sum", "empty"]), st.integers(0, 3), seeds
)
def test_a_failed_graph_stays_a_failure_down_to_the_estimate(fault, victim, seed):
    process = synthetic.stable_var(5, TAU_MAX, links_per_series=0)
    members = np.stack([process.simulate(STEPS, [seed, member]) for member in range(4)])
    series, expected = members[victim], core.Status.ILL_CONDITIONED
    pc_alpha = np.full(4, 0.05)
    if fault == "crowded":
        pc_alpha[victim], expected = 0.999, core.Status.OVERFLOW
    elif fault == "empty":
        series[:, 2], expected = np.nan, core.Status.TOO_FEW_SAMPLES
    else:
        series[:, 2] = {
            "constant": 0.1,
            "collinear": 3 * series[:, 0],
            "sum": series[:, :2].sum(1),
        }[fault]

    graph, effects, d_ace, _ = describe_all(members, pc_alpha, 7)
    failed = np.arange(4) == victim
    for result in (graph, effects):
        assert result.status.tolist() == np.where(failed, expected, core.Status.OK).tolist()
    for numbers in (graph.val_matrix, graph.p_matrix, effects.total, effects.ace, d_ace):
        assert np.isnan(numbers[victim]).all()
        assert np.isfinite(np.asarray(numbers)[~failed]).all()
    by_model = core.model_means(d_ace, np.array([0, 1, 2, 2]), n_models=3)
    weights = core.netcs_weights(by_model[None], np.array([2.0, 3, 4]))
    assert int(weights.status) == core.Status.FAILED_INPUT
    assert np.isnan(weights.weights).all()
    assert np.isnan(core.weighted_quantile(np.array([2.0, 3, 4]), weights.weights, 0.5))


@pytest.mark.invariant
@pytest.mark.parametrize("room", [{"max_seeds": 2}, {"max_regions": 2}])
def test_too_little_room_for_regions_is_loud(room):
    found = core.delta_maps(smooth_field(0), NEIGHBOURS, AREA, delta=0.5, **room)
    assert int(found.status) == core.Status.OVERFLOW
    assert np.isnan(found.strength).all()
    assert np.isnan(core.d_nmi(found, found, valid=found.valid))


@pytest.mark.invariant
@given(var_series())
def test_exactly_enough_room_for_parents_suffices(series):
    exact = core.pcmci(series, tau_max=TAU_MAX)
    tight = core.pcmci(series, tau_max=TAU_MAX, max_parents=3)
    assert bool(tight.ok) == (int(exact.parents.sum((0, 2)).max()) <= 3)
    if tight.ok:
        assert_allclose(tight.val_matrix, exact.val_matrix, atol=1e-12)


@pytest.mark.invariant
def test_traced_calls_name_the_option_when_full_size_is_too_large():
    with pytest.raises(ValueError, match="max_parents"):
        jax.eval_shape(partial(core.pcmci, tau_max=10), np.zeros((100, 50)))
    with pytest.raises(ValueError, match="max_seeds"):
        find = partial(
            core.delta_maps, neighbours=np.zeros((3000, 8), int), area=np.ones(3000), delta=0.4
        )
        jax.eval_shape(find, np.zeros((60, 3000)))


@pytest.mark.invariant
def test_thresholds_may_be_traced_and_do_not_retrace():
    traces = []

    @jax.jit
    def count_links(pc_alpha, alpha):
        traces.append(None)
        return core.pcmci(SERIES, tau_max=TAU_MAX, pc_alpha=pc_alpha, alpha=alpha).links.sum()

    assert_that(count_links(0.05, 0.001), "<", count_links(0.2, 0.5))
    assert len(traces) == 1


@pytest.mark.invariant
@pytest.mark.slow
def test_gradient_of_the_mci_statistics():
    series, random = SERIES.copy(), np.random.default_rng(0)
    series[50, 1] = np.nan

    def score(series):
        graph = core.pcmci(series, tau_max=TAU_MAX, max_parents=7)
        return jnp.sum(graph.val_matrix**2) + graph.p_matrix.mean()

    assert assert_slope(score, series, random.standard_normal(series.shape))[50, 1] == 0


@pytest.mark.invariant
def test_gradient_of_region_strength():
    field = smooth_field(0)
    field += 0.15 * np.random.default_rng(1).standard_normal((60, 1))

    def strength(field):
        return core.delta_maps(field, NEIGHBOURS, AREA, delta=0.75, max_regions=32).strength.sum()

    assert_slope(strength, field, np.random.default_rng(0).standard_normal(field.shape))


@pytest.mark.slow
@pytest.mark.invariant
def test_gradient_of_a_weighted_estimate_reaches_the_fields_land_and_all(world, constrained):
    fields = np.stack([member.values.reshape(240, -1) for member in world.members()]).astype(float)
    mask, valid = constrained["mask"].values.reshape(4, -1), constrained.valid.values.ravel()
    fields[0][:, np.flatnonzero(mask[0])[0]] = np.nan
    area = np.cos(np.deg2rad(constrained.lat.values)).repeat(constrained.sizes["lon"])
    ecs = world.targets["ECS"].to_numpy()

    def distances(field):
        signals = core.anomalies(core.region_signals(field, mask, area), detrend=True)
        effects = core.causal_effects(signals, constrained.causal_link.values)
        wwd = core.wwd(signals, constrained.signal.values, constrained.strength.values)
        return jnp.stack(
            [wwd, core.d_ace(effects, constrained.reference_ace.values[0], mask, valid=valid)]
        )

    def estimate(fields):
        members = jax.vmap(distances)(fields)
        models = core.model_means(members, np.arange(8).repeat(2), n_models=8)
        weights = core.netcs_weights(models.T, ecs, sigma=np.array([0.7, 0.9])).weights
        return core.weighted_quantile(ecs, weights, 0.5) + weights @ ecs

    direction = np.random.default_rng(0).standard_normal(fields.shape)
    gradient = assert_slope(jax.jit(estimate), fields, direction)
    assert np.isnan(fields).any()
    assert not gradient[np.isnan(fields)].any()
    assert np.abs(gradient).sum(axis=(1, 2)).all()
    assert_allclose(distances(fields[3]), [constrained.wwd[3], constrained.d_ace[3]], rtol=1e-9)


@pytest.mark.invariant
def test_gradients_are_finite_at_zero_distance():
    ace = np.array([0.1, 0.1, 0, 0.3, 0.2])
    assert np.isfinite(jax.grad(core.wwd)(SERIES, SERIES, ace)).all()
    for same in (ace, 0 * ace):
        assert np.isfinite(jax.grad(core.d_ace)(same, same, MASK, valid=VALID)).all()


@pytest.mark.invariant
def test_a_failure_makes_the_gradient_nan_and_not_zero():
    ecs, distances = np.array([2.0, 3, 4]), np.array([[1.0, np.nan, 2]])
    gradient = jax.grad(lambda d: core.netcs_weights(d, ecs, sigma=np.ones(1)).weights @ ecs)
    assert np.isnan(gradient(distances)).any()


@pytest.mark.invariant
def test_a_failed_graph_makes_the_gradient_of_its_effects_nan():
    def total(series):
        return core.causal_effects(series, core.pcmci(series, tau_max=2, max_parents=1)).ace.sum()

    assert np.isnan(jax.jit(jax.grad(total))(synthetic.stable_var(5, 2).simulate(300, 0))).all()
