"""The whole method inside the user's own `jit`, and the user's own methods inside ours."""

from dataclasses import replace
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import netcs_jax as ncs
from netcs_jax import core
from tests.test_adjust import forced_run
from tests.test_command_line import netcs

slowly = partial(pytest.param, marks=pytest.mark.slow)


def raw(members):
    return np.stack([member.values.reshape(len(member), -1) for member in members]).astype(float)


def reported(result, folder):
    """The summary and the page, from the stored result."""
    ncs.save_result(result, folder / "result.nc")
    assert netcs("report", folder, "--tables") == 0
    return ncs.report.summary(ncs.open_result(folder)), (folder / "report.html").read_text("utf-8")


def test_the_core_gives_the_distances_of_constrain_from_raw_fields(world, constrained, tmp_path):
    members = world.members()
    hidden = constrained["mask"][0].drop_vars("region") & (members[0].lon % 18 == 0)
    members[0] = members[0].where(members[0].time != members[0].time[7])
    members[1] = members[1].where(~hidden | (members[1].time != members[1].time[9]))
    members[2] = members[2].where(~hidden, 5.0)
    references = {"a": world.reference().drop_isel(time=3), "b": members.pop()}
    result = ncs.constrain(members, references, period=world.years, resamples=0)
    ncs.save_result(result, tmp_path / "result.nc")
    measure = jax.jit(jax.vmap(partial(core.member_distances, ncs.to_core(tmp_path))))
    found = measure(raw(members))
    assert found.ok.all()
    for name in ("wwd", "d_ace", "wwd_by_reference", "d_ace_by_reference"):
        assert_allclose(getattr(found, name), result[name], 1e-10, 1e-10, equal_nan=False)
    assert_allclose(found.effects.amce, result.amce, 0, 1e-10, equal_nan=False)

    fields = raw(members)
    fields[3][:, result["mask"][1].values.ravel()] = np.nan
    assert measure(fields).status.tolist() == [0, 0, 0, core.Status.LOW_COVERAGE] + [0] * 11
    assert np.isnan(measure(fields).wwd[3])


def test_the_core_finds_the_network_of_constrain(world, constrained):
    theirs, field = ncs.to_core(constrained), raw([world.reference()])[0]
    neighbours = ncs.nearest_neighbours(constrained.lat, constrained.lon)
    found = core.reference_network(field, theirs.area, neighbours=neighbours, key=jax.random.key(0))
    own = core.reference_network(field, theirs.area, mask=theirs.mask, nodes=theirs.nodes)
    for network in (found, own):
        assert network.ok
        for part in (lambda x: x.strength, lambda x: x.signals, lambda x: x.causal.ace):
            assert_allclose(part(network), part(theirs), 1e-9, 1e-9, equal_nan=False)
    assert not core.reference_network(field, theirs.area, mask=theirs.mask, nodes=[0, 1, 2, 4]).ok


def test_from_fields_to_the_gradient_of_the_mean_with_a_model_that_lacks_its_target(
    world, constrained
):
    targets = world.targets[["ECS"]].drop("Pseudo-03")
    fields, ecs = raw(world.members()), targets["ECS"].reindex(constrained.model).to_numpy()
    fields[0, 7] = np.nan
    network, model = ncs.to_core(constrained), np.arange(8).repeat(2)

    def mean_ecs(fields):
        found = jax.vmap(partial(core.member_distances, network))(fields)
        forecast = core.NetCS(sigma=0.8).fit(core.Evidence(model), ecs)
        return forecast(core.Observation(jnp.stack([found.wwd, found.d_ace]))).mean

    evaluate = jax.jit(jax.value_and_grad(mean_ecs))
    gradient = np.asarray(evaluate(fields)[1])
    assert np.isfinite(gradient).all()
    assert gradient.any(axis=(1, 2)).tolist() == (model != 2).tolist()
    assert not gradient[np.isnan(fields)].any()
    way = 1e-6 * np.random.default_rng(0).normal(size=fields.shape)
    rise = evaluate(fields + way)[0] - evaluate(fields - way)[0]
    assert_allclose(rise / 2, np.sum(gradient * way), 1e-3)
    expected = ncs.weigh(constrained, targets, sigma=0.8, resamples=0).estimate[0, 1, 0]
    assert_allclose(evaluate(raw(world.members()))[0], expected, 1e-10)


class Nearness(core.Constraint):
    power: float = 4

    def fit(self, evidence, targets, taking_part=True):
        def forecast(observation):
            scaled = core.scaled_distances(observation.distances, evidence.model, targets)
            return core.Forecast(targets, scaled.mean(axis=0) ** -self.power)

        return forecast


def test_a_new_rule_gets_the_test_the_resamples_and_the_report(world, constrained, tmp_path):
    toy = ncs.synthetic.distance_ensemble(tie=0.9)
    weigh = partial(ncs.weigh, toy.distances, toy.targets, diagnostics="tied", resamples=20)
    result, as_function = (
        weigh(weighting=Nearness()),
        weigh(weighting=lambda x: x.distance[0] ** -4),
    )
    xr.testing.assert_allclose(result, as_function)
    assert result.skill > 0 and result.median_range.sel(varied="models").notnull().all()
    summary, page = reported(result, tmp_path)
    assert "Nearness on tied" in summary and "The perfect-model test" in page
    scores = ncs.score_weighting([Nearness(), "equal"], seeds=[0], tie=0.9, diagnostics="tied")
    assert_allclose(scores.skill[:, 0, 0, 0], [result.skill[0], 0], atol=1e-12)
    members, options = world.members(), {"period": world.years, "weighting": Nearness()}
    fewer = ncs.constrain(members[2:], world.reference(), world.targets, **options)
    with pytest.raises(ncs.InputError, match="weighed by your own Nearness"):
        ncs.score(members[:2], fewer)
    whole = ncs.weigh(constrained, world.targets, weighting=Nearness(), resamples=0)
    assert_allclose(ncs.score(members[:2], fewer, weighting=Nearness()).weight, whole.weight)


def test_a_rule_cannot_see_the_target_that_it_is_tested_on():
    class Cheat(core.Constraint):
        def fit(self, evidence, targets, taking_part=True):
            gap = jnp.abs(targets - targets[jnp.argmin(taking_part)])
            return lambda _: core.Forecast(targets, jnp.nan_to_num(jnp.exp(-9 * gap), nan=1))

    toy = ncs.synthetic.distance_ensemble(tie=0.9)
    assert_allclose(
        ncs.weigh(toy.distances, toy.targets, weighting=Cheat(), resamples=0).skill, 0, atol=1e-12
    )


class Correlation(core.Discovery):
    def __call__(self, series, *, keep=None, segment=None):
        z = (series - jnp.nanmean(series, 0, keepdims=True)) / jnp.nanstd(series, 0, keepdims=True)
        z = jnp.nan_to_num(z)
        later = z if keep is None else jnp.where(keep[:, None], z, 0)
        count = jnp.sum(later[:, 0] != 0, dtype=float)
        lags = range(self.tau_max + 1)
        r = jnp.stack([z[: len(z) - lag].T @ later[lag:] / count for lag in lags], axis=-1)
        return core.CausalGraph.of(jnp.abs(r) > 3 / jnp.sqrt(count), r)


@pytest.mark.parametrize(
    "method", [Correlation(tau_max=3), slowly(core.PCMCIPlus(tau_max=3))], ids=["own", "plus"]
)
def test_another_discovery_runs_through_constrain_score_and_the_report(method, world, tmp_path):
    members, own = world.members(), isinstance(method, Correlation)
    constrain = partial(
        ncs.constrain, references=world.reference(), period=world.years, discovery=method
    )
    result = constrain(members, targets=world.targets)
    graph = method(result.reference_signal[0].sel(region=result.node).values)
    assert np.array_equal(result.causal_link, graph.links)
    found = core.member_distances(ncs.to_core(result), raw(members)[0])
    assert_allclose(found.d_ace, result.d_ace[0], 1e-10, equal_nan=False)
    assert ("Correlation finds" if own else "PCMCI+ finds") in reported(result, tmp_path)[0]
    fewer = constrain(members[2:], targets=world.targets)
    if own:
        with pytest.raises(ncs.InputError, match="pass that as discovery"):
            ncs.score(members[:2], fewer)
    xr.testing.assert_allclose(
        ncs.score(members[:2], fewer, discovery=method if own else None), result
    )
    assert ncs.score_discovery(method, seeds=[0], n_series=4, steps=240).recall > 0.5


@pytest.mark.parametrize(
    "method", [Correlation(tau_max=4), slowly("pcmci_plus")], ids=["own", "plus"]
)
def test_another_discovery_runs_through_evaluate_and_the_report(method, families, tmp_path):
    members = [
        families.member(model, run) for model in list(families.processes)[::6] for run in (1, 2)
    ]
    result = ncs.evaluate(members, families.reference(), seasons="DJF", tau_max=4, discovery=method)
    assert result.within_model_f1 > result.between_model_f1
    assert result.rule == ("symmetric" if method == "pcmci_plus" else "published")
    assert ("causal_oriented" in result) == (method == "pcmci_plus")
    assert "F1 between members" in reported(result, tmp_path)[1]


@pytest.mark.parametrize("ends", [(2, 3), (0, 1, 2, 3)], ids=["some", "all"])
def test_unoriented_links_cost_constrain_only_what_depends_on_them(
    ends, world, constrained, tmp_path
):
    def undecided(series, keep=None, segment=None):
        links = np.zeros((series.shape[1],) * 2 + (2,), bool)
        links[0, 1, 1] = True
        links[ends, np.reshape(ends, (-1, 2))[:, ::-1].ravel(), 0] = True
        return core.CausalGraph.of(links, links * 1.0, oriented=np.zeros((4, 4), bool))

    options = {"period": world.years, "discovery": undecided, "resamples": 0}
    result = ncs.constrain(world.members(), world.reference(), world.targets, **options)
    assert_allclose(result.wwd, constrained.wwd)
    assert result.ace.isnull().all("member").values.tolist() == [at in ends for at in range(4)]
    assert result.d_ace.notnull().values.tolist() == [len(ends) == 2] * 16
    assert result.diagnostic.values.tolist() == ["wwd", "d_ace"][: 1 + (len(ends) == 2)]
    assert "2–3 are unoriented" in reported(result, tmp_path)[1]
    found = core.member_distances(ncs.to_core(result), raw(world.members())[0])
    assert_allclose([found.wwd, found.d_ace], [result.wwd[0], result.d_ace[0]])
    assert found.ok == (len(ends) == 2)


def test_an_option_that_the_discovery_lacks_is_refused(world):
    for options, cause in (
        ({"discovery": "pcmci_plus", "alpha": 0.01}, "alpha is for the discovery pcmci"),
        ({"discovery": "granger"}, "one of pcmci, pcmci_plus"),
        ({"discovery": core.PCMCI}, "is a class"),
    ):
        with pytest.raises(ncs.InputError, match=cause):
            ncs.constrain(world.members(), world.reference(), **options)


class Slopes(eqx.Module):
    slope: jax.Array

    def __call__(self, sample):
        return sample.flat_circulation * self.slope[None, :]


class Local(core.Adjustment):
    def fit(self, sample):
        line = jax.vmap(core.fit_line, in_axes=1)(sample.temperature, sample.flat_circulation)
        return Slopes(line.slope)


def test_a_new_adjustment_gets_cross_validation_scores_and_the_report(tmp_path):
    def local(train, run):
        x, y = train.flat_circulation, train.temperature
        x = x - x.mean(axis=0)
        return run.flat_circulation * (x * y).sum(axis=0) / (x * x).sum(axis=0)

    result = ncs.adjust(*forced_run(0), method=[Local(), local], season="DJF")
    for name in ("dynamic", "r2", "thermodynamic_area_trend"):
        assert_allclose(*result[name], atol=1e-9, equal_nan=False)
    assert "Local" in reported(result, tmp_path)[0]
    for name, cause in ((["Local", "local"], "select one"), ("local", "was not kept")):
        with pytest.raises(ncs.InputError, match=cause):
            ncs.to_core(result.sel(method_name=name))
    scores = ncs.score_adjustment(Local(), years=(2001, 2011), resolution=12, season="DJF")
    assert (scores.correlation > 0.3).all()


@pytest.mark.parametrize(
    "method",
    [
        *(core.Ridge(penalty=100.0), Local(), slowly(core.ConstructedAnalogues(least_years=5))),
        *map(slowly, (core.DEA(), core.Memory(), core.Blend(), core.UNetAdjustment(1))),
    ],
    ids=lambda method: type(method).__name__,
)
def test_a_stored_fit_gives_the_dynamic_part_inside_jit_and_grad(method, tmp_path):
    result = ncs.adjust(*forced_run(0), method=method, season="DJF", in_sample=True)
    ncs.save_result(result, tmp_path / "result.nc")
    fitted, sample = ncs.to_core(tmp_path), ncs.open_sample(tmp_path, *forced_run(0))
    expected = result.dynamic.values.reshape(len(result.time), -1)
    # The network is float32.
    tolerance = 1e-3 if isinstance(method, core.UNetAdjustment) else 1e-8
    assert_allclose(jax.jit(lambda f, x: f(x))(fitted, sample), expected, 0, tolerance, False)
    assert_allclose(jax.jit(lambda x: method.fit(x)(x))(sample), expected, 0, tolerance, False)
    gradient = jax.jit(jax.grad(lambda x: jnp.sum(fitted(x) ** 2)))(replace(sample, weather=()))
    slopes = np.concatenate([np.ravel(x) for x in jax.tree.leaves(gradient)])
    assert np.isfinite(slopes).all() and slopes.any()


def test_a_sample_of_other_places_is_refused():
    temperature, *rest = forced_run(0)
    result = ncs.adjust(temperature[:, :, :4], *rest, season="DJF", penalty=100.0)
    with pytest.raises(ncs.InputError, match="places or time step differ"):
        ncs.open_sample(result, temperature[:, :, 1:5], *rest)
