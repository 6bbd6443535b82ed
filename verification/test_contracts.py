"""Every public core function under jit, vmap, float32 and grad, and one invariant of each."""

import inspect
import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st

from netcs_jax import core
from verification import contracts
from verification.claims import assert_allclose, assert_array_equal, assert_that
from verification.contracts import CONTRACTS, ON_THE_HOST
from verification.strategies import seeds

pytestmark = pytest.mark.invariant
# JAX 0.10 remembers the precision in which it first traced a NumPy constant.
FOR_FLOAT32 = runpy.run_path(contracts.__file__)["CONTRACTS"]


def numbers(outcome):
    return np.concatenate([np.ravel(np.asarray(x, float)) for x in jax.tree.leaves(outcome)])


def test_no_public_function_lacks_a_contract():
    functions = {x for x in core.__all__ if not inspect.isclass(getattr(core, x))}
    assert functions == {*CONTRACTS, *ON_THE_HOST}


@pytest.mark.parametrize("name", contracts.cases())
def test_invariant_jit_vmap_float32_and_gradient(name):
    draw, call, _, same, gradient, single, _ = CONTRACTS[name]
    members = [draw(np.random.default_rng(seed)) for seed in range(2)]
    eager = [numbers(call(*members[0]))]
    traces = []

    def count(event, _, **__):
        traces.extend([event] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(count)
    eager.append(numbers(call(*members[1])))
    jax.monitoring.unregister_event_duration_listener(count)
    compilations_on_equal_shapes = len(traces)
    assert_that(compilations_on_equal_shapes, "≤", 0)
    assert np.isfinite(eager).mean() > 0.4
    assert not np.array_equal(*eager, equal_nan=True)

    @given(seeds, st.floats(0.2, 5), st.floats(-3, 3))
    def invariant(seed, scale, shift):
        arguments = draw(np.random.default_rng(seed))
        on_equivalent_input = numbers(call(*same(scale, shift, *arguments)))
        assert_allclose(on_equivalent_input, numbers(call(*arguments)), 1e-6, 1e-7)

    if same:
        invariant()
    batched = jax.jit(jax.vmap(call))(*map(np.stack, zip(*members, strict=True)))
    under_jit_and_vmap = [numbers(jax.tree.map(lambda x, at=at: x[at], batched)) for at in range(2)]
    assert_allclose(under_jit_and_vmap, eager, 1e-8, 1e-9)

    with jax.enable_x64(False):
        in_float32 = jax.device_get(jax.jit(FOR_FLOAT32[name].call)(*members[0]))
    assert not {x.dtype for x in jax.tree.leaves(in_float32)} & {np.dtype(float)}
    assert_allclose(
        numbers(in_float32),
        eager[0],
        0,
        single * np.abs(eager[0][np.isfinite(eager[0])]).max(initial=1e-9),
    )
    if gradient:
        check_gradient(call, members[0], gradient == "exact")


@pytest.mark.slow
def test_tuned_ridge_in_float32_among_the_same_penalties():
    arguments = *contracts.flows(np.random.default_rng(0)), [1.0, 30.0, 1000.0]
    with jax.enable_x64(False):
        in_float32 = numbers(FOR_FLOAT32["windowed_ridge"].call(*arguments))
    assert_allclose(in_float32, numbers(contracts.tuned_ridge(*arguments)), 0, 1e-4)


def check_gradient(call, point, exact):
    def size(*arguments):
        floats = [x for x in jax.tree.leaves(call(*arguments)) if x.dtype == float]
        values = jnp.concatenate([jnp.ravel(x) for x in floats])
        return jnp.where(jnp.isfinite(values), values, 0) @ jnp.cos(
            jnp.arange(len(values), dtype=float)
        )

    slopes = jax.jit(jax.grad(size, tuple(range(len(point)))))(*point)
    gradients_not_finite = np.count_nonzero(~np.isfinite(numbers(slopes)))
    assert_that(gradients_not_finite, "≤", 0)
    assert numbers(slopes).any()
    if exact:
        # Zeros, as on the diagonal of distances, stay zeros.
        way = [np.random.default_rng(0).normal(size=np.shape(x)) * (x != 0) for x in point]
        up, down = (
            size(*(x + h * dx for x, dx in zip(point, way, strict=True))) for h in (1e-7, -1e-7)
        )
        slope_by_grad = numbers(slopes) @ numbers(way)
        assert_allclose(slope_by_grad, (up - down) / 2e-7, 1e-4, 1e-7)


@given(st.lists(st.integers(1, 9), min_size=5, max_size=30), st.integers(3, 5))
def test_folds_hold_every_step_once_and_never_split_a_year(lengths, n_folds):
    year = np.repeat(1990 + 2 * np.arange(len(lengths)), lengths)
    rows = [row[row < len(year)] for row in core.year_folds(year, n_folds).rows]
    assert_array_equal(np.sort(np.concatenate(rows)), np.arange(len(year)))
    assert_array_equal(
        np.sort(np.concatenate([np.unique(year[row]) for row in rows])), np.unique(year)
    )


@given(st.integers(0, 11))
def test_windows_and_harmonics_have_no_seam(turn):
    random, lat, lon = np.random.default_rng(turn), np.linspace(-80, 80, 9), np.arange(0.0, 360, 30)
    u, v = random.normal(size=(2, 40, 9, 12))
    harmonics = core.harmonics(lat, 12)

    def outcomes(shift):
        east, north = np.roll([u, v], shift, axis=-1)
        window = core.windows(lat, lon, np.zeros(1), lon[[shift]], degrees=70)
        fit = core.windowed_ridge(
            east.reshape(40, -1), v[:, 0, :1], v[:, 1, 0], window, penalty=1.0
        )
        return fit.warming, np.roll(
            core.streamfunction(east, north, harmonics), -shift, axis=-1
        ) / 1e6

    assert_allclose(numbers(outcomes(turn)), numbers(outcomes(0)), 0, 1e-9)


@given(st.lists(st.integers(1, 4), min_size=3, max_size=9), st.integers(1, 3), seeds)
def test_a_resample_keeps_each_member_in_its_model_and_skips_unknown_ones(sizes, references, seed):
    model, known = np.arange(len(sizes)).repeat(sizes), np.arange(len(sizes)) > 0
    draws = core.draw_resamples(seed, 5, model, known, [references])
    assert len(draws.members) == 5 * (max(sizes[1:]) > 1)
    assert_array_equal(model[draws.members], np.broadcast_to(model, draws.members.shape))
    assert_array_equal(draws.models @ known, np.full(5, len(sizes) - 1))
    assert_allclose(draws.references[0].sum(axis=1), np.ones(5 * (references > 1)))
