"""One small call of every traceable core function, with its units and what it must ignore."""

from collections.abc import Callable
from copy import deepcopy
from operator import attrgetter
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from netcs_jax import core, synthetic
from netcs_jax.data.grids.grid import Grid
from verification import test_adjustment_core, test_regions
from verification.test_adjustment_core import weather
from verification.test_regions import smooth_field


class Contract(NamedTuple):
    draw: Callable
    """From a random generator to the arguments, all of them floats."""
    call: Callable
    units: str
    """Of each argument, and after "->" of the outcome or each of its leaves. Letters are units that
    can be chosen freely, and "+" marks one whose zero can be moved too."""
    same: Callable | None = None
    """From a scale a > 0, a shift b and the arguments to others with the same outcome."""
    gradient: str | None = "exact"
    """Also "finite" where tuned settings carry none, and None where the function has none."""
    single: float = 1e-3
    """How near float32 comes, as a share of the largest value."""
    double: float = 1e-8
    """The same for float64, after a change of units."""


def series(random):
    seed = random.integers(2**31)
    return (synthetic.stable_var(4, 2, seed=seed).simulate(200, seed),)


def two_series(random):
    return series(random) + series(random)


def field(random):
    """With a common part, so that regions are linked."""
    return (smooth_field(random.integers(2**31)) + 0.1 * random.normal(size=(60, 1)),)


def flows(random):
    flow, temperature, gmst = weather(random.integers(2**31))
    return flow - 100, temperature, gmst


def normal(*shapes):
    return lambda random: tuple(random.normal(size=shape) for shape in shapes)


def positive(*shapes):
    return lambda random: tuple(random.uniform(0.3, 2, shape) for shape in shapes)


def ensemble(random):
    """Distances [diagnostic, member, other] of 12 models' pairs of members, and their targets."""
    traits = random.normal(size=(2, 12))
    members = traits[:, MODEL] + 0.3 * random.normal(size=(2, 24))
    return np.abs(members[:, :, None] - members[:, None]), 3 + traits[0] + 0.3 * random.normal(
        size=12
    )


def curved(random):
    x, noise, at = normal(12, 12, 5)(random)
    return x, np.sin(x) + 0.3 * noise, at


def reordered(_, __, *values):
    return tuple(np.roll(x, 3, axis=-1) for x in values)


def graph(x):
    return core.pcmci(x, tau_max=2, max_parents=8)


def graphs(x):
    return jax.tree.map(lambda leaf: leaf[None], graph(x))


def trials(pairwise, target):
    return core.perfect_model_trials(pairwise, MODEL, target)


def separation(pairwise, target):
    return core.model_separation(pairwise, MODEL, target, jnp.array([1.0, 2.0]))


def key():
    return jax.random.key(0)


def trained(x, y):
    """With the scales of the data, as the workflow sets them. The first map is missing."""
    scales = x.std(axis=0)[None], y[1:].std(axis=0)[None]
    network = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), UNTRAINED)
    network = eqx.tree_at(lambda net: net.fixed[1:], network, scales)
    shown, validation = jnp.asarray(x).at[0].set(jnp.nan), np.arange(40) >= 32
    return core.train_unet(key(), network, shown, y, validation, max_epochs=2, batch=8).network(x)


def maps_and_temperatures(random):
    x = random.normal(size=(40, 4, 4))
    return x, x.reshape(40, -1) + random.normal(size=(40, 16)) / 10


def linked_fields(random):
    """Two fields whose four regions follow one process, with a common part and a gap."""
    process = synthetic.stable_var(4, 2, links_per_series=2, coupling=(0.4, 0.5))
    fields = [process.simulate(120, random.integers(2**31)).repeat(3, axis=1) for _ in "ab"]
    fields = np.array(fields) + 0.3 * random.normal(size=(2, 120, 12))
    fields += 2.5 * random.normal(size=(2, 120, 1))
    fields[1, 5] = np.nan
    return tuple(fields)


def network(x):
    def known(series):
        return core.CausalGraph.of(LINKS, LINKS * 1.0)

    return core.reference_network(x, np.ones(12), mask=THIRDS, discovery=known)


def evidence(pairwise):
    return core.Evidence(MODEL, pairwise)


def signed(random):
    """Two predictors of 12 models' pairs of members and of the world, and the models' targets."""
    traits = random.normal(size=(13, 2))
    values = traits[np.append(MODEL, 12)] + 0.3 * random.normal(size=(25, 2))
    return values, 3 + traits[:12, 0] + 0.3 * random.normal(size=12)


def best(x, y):
    predictors = core.Predictors.of(x[:-1], ["trend", "other"], usual="trend")
    gaps = jnp.abs(x[:, None, 0] - x[None, :-1, 0])
    known = core.Evidence(MODEL, gaps[None, :-1], predictors=predictors, family=np.arange(12) // 3)
    found = core.best_estimate(known, y, core.Observation(gaps[-1:], x[-1]), core.NetCS(sigma=0.7))
    return found.best.mean, found.best.scale, found.skill.skill, found.skill.error


def forecast(method):
    return lambda d, y: core.forecasts(method, evidence(d), y, d[None, :, :, 0] + d.mean()).weights


def medians(d, y):
    method, by_reference = core.NetCS(sigma=0.7), [d[0, :, :2], d[1, :, :2]]
    found = method.fit(evidence(d), y)(core.Observation(d[:, :, :2].mean(axis=2)))
    return core.resampled_medians(method, evidence(d), found, by_reference, DRAWS)


def with_gaps(random):
    means, area = random.normal(size=(10, 4)), random.uniform(0.3, 2, 4)
    means[:4, 0] = means[7:, 1] = np.nan
    return means, area


def trends(means, area):
    found = core.seasonal_trends(means, np.arange(10), area)
    return found.trend.slope, found.area_mean, found.area_trend.error


def drift(maps):
    grid, series = Grid((40.0, 50.0), (0.0, 10.0, 20.0)), (YEAR, YEAR, YEAR, None)
    sample = core.Sample(None, maps, YEAR, YEAR, grid, *grid.points, YEAR, PHASE, 20, *series)
    return core.circulation_drift(sample)


def relation(x, y, at):
    found = core.emergent_relation(x, y, at)
    return found.curves, found.spread, found.skill


def tuned_ridge(x, y, g, penalty=None):
    fit = core.windowed_ridge(x, y, g, WINDOWS, penalty=penalty, folds=FOLDS, score=True)
    return fit.warming, fit.left_out


def direct_effect(x, y, g):
    fit = core.dea(x, y, g, n_modes=8, folds=FOLDS)
    return fit.dynamic(y), fit.warming, fit.overlap


# Copies, so that each loading of this file has arrays of its own; see `test_contracts`.
AREA, NEIGHBOURS = deepcopy([test_regions.AREA, test_regions.NEIGHBOURS])
FOLDS, PATCH, WINDOWS, YEAR = (
    deepcopy(getattr(test_adjustment_core, x)) for x in ("FOLDS", "PATCH", "WINDOWS", "YEAR")
)
MODEL, ALL = np.arange(12).repeat(2), np.ones(12, bool)
NODES, VALID = np.eye(4, 9, dtype=bool) | np.eye(4, 9, 2, dtype=bool), np.ones(9, bool)
MASK = np.arange(len(AREA)) // 44 == np.arange(4)[:, None]
LINKS = synthetic.stable_var(4, 2).links
# Drawn once, since JAX's random numbers depend on the precision.
UNTRAINED = jax.device_get(core.UNet(key(), (4, 4), width=2, depth=1, dtype=jnp.float32))
HARMONICS = core.harmonics(np.linspace(-80, 80, 9), 16)
CYCLE, PHASE = np.sin(np.arange(200) * np.pi / 6)[:, None], np.arange(200) % 20

THIRDS, DRAWS = (
    np.eye(4, dtype=bool).repeat(3, axis=1),
    core.draw_resamples(0, 3, MODEL, ALL, [2, 2]),
)

CONTRACTS = {
    "anomalies": Contract(
        series,
        lambda x: core.anomalies(x, detrend=True, standardize=True),
        "x+ -> 1",
        lambda a, b, x: (x + b * CYCLE,),
    ),
    "block_means": Contract(
        series,
        lambda x: core.block_means(x, 2),
        "x+ -> x+",
        lambda a, b, x: (x + b * (-1) ** np.arange(200)[:, None],),
    ),
    "seasonal_means": Contract(
        series,
        lambda x: core.seasonal_means(x, YEAR, n_seasons=10),
        "x+ -> x+",
        lambda a, b, x: (x.reshape(10, 20, 4)[:, ::-1].reshape(200, 4),),
    ),
    "nonstationary_normal": Contract(
        flows,
        lambda x, y, g: core.nonstationary_normal(
            y[:, :3], g, cycle=20, phase=PHASE, freedom=(5, 4)
        ),
        "x y+ g+ -> y+",
    ),
    "pca": Contract(
        field, lambda x: attrgetter("loadings", "variance")(core.pca(x, 4)), "x+ -> 1 x*x"
    ),
    "varimax": Contract(
        field, lambda x: core.varimax(core.pca(x, 4)).loadings, "x+ -> 1", gradient=None
    ),
    "project": Contract(normal((20, 9), (9, 3)), core.project, "x y -> x/y"),
    "estimate_delta": Contract(
        field, lambda x: core.estimate_delta(x, key(), pairs=500), "x+ -> 1", gradient=None
    ),
    "find_seeds": Contract(
        field, lambda x: core.find_seeds(x, NEIGHBOURS, 0.5), "x+ -> 1", gradient=None
    ),
    "grow_regions": Contract(
        field,
        lambda x: (
            core.grow_regions(x, NEIGHBOURS, np.arange(len(AREA)) % 17 == 0, 0.6, max_seeds=16).mask
        ),
        "x+ -> 1",
        gradient=None,
    ),
    "delta_maps": Contract(
        field,
        lambda x: (
            core.delta_maps(x, NEIGHBOURS, AREA, delta=0.7, max_seeds=40, max_regions=32).strength
        ),
        "x+ -> x*x",
    ),
    "region_signals": Contract(
        field,
        lambda x: core.region_signals(x, MASK, AREA),
        "x -> x",
        lambda a, b, x: (np.where(np.isnan(x) & (np.arange(60) > 0)[:, None], b, x),),
    ),
    "region_coverage": Contract(
        positive(9), lambda area: core.region_coverage(NODES, area, np.arange(9) != 2), "a -> 1"
    ),
    "region_network": Contract(series, core.region_network, "x+ -> 1 1 1 x*x x*x"),
    "pcmci": Contract(series, graph, "x+ -> 1"),
    "pcmci_plus": Contract(
        series,
        lambda x: core.pcmci_plus(x, tau_max=2, max_parents=8, max_neighbours=3),
        "x+ -> 1",
        gradient=None,
    ),
    "bootstrap_links": Contract(
        series,
        lambda x: core.bootstrap_links(x, key(), tau_max=2, resamples=4, max_parents=8),
        "x+ -> 1",
    ),
    "causal_effects": Contract(series, lambda x: core.causal_effects(x, LINKS), "x+ -> 1"),
    "f1_score": Contract(
        two_series, lambda x, y: core.f1_score(graph(x), graph(y)).f1, "x+ y+ -> 1", reordered, None
    ),
    "d_f1": Contract(
        two_series,
        lambda x, y: core.d_f1(graph(x), graph(y), rule="symmetric"),
        "x+ y+ -> 1",
        lambda a, b, x, y: (y, x),
        None,
    ),
    "pairwise_f1": Contract(
        two_series,
        lambda x, y: core.pairwise_f1(graphs(x), graphs(y)),
        "x+ y+ -> 1",
        reordered,
        None,
    ),
    "wasserstein": Contract(normal(12, 31), core.wasserstein, "x+ x+ -> x"),
    "wwd": Contract(positive((20, 4), (30, 4), 4), core.wwd, "x+ x+ x*x -> x"),
    "pairwise_wwd": Contract(
        positive((3, 20, 4), (2, 20, 4), 4), core.pairwise_wwd, "x+ x+ x*x -> x", reordered
    ),
    "d_ace": Contract(
        positive(4, 4),
        lambda x, y: core.d_ace(x, y, NODES, valid=VALID),
        "x x -> 1",
        lambda a, b, x, y: (y, x),
    ),
    "pairwise_d_ace": Contract(
        positive((3, 4), (2, 4), 9),
        lambda x, y, n: core.pairwise_d_ace(x, y, NODES, n),
        "x x n -> 1",
    ),
    "d_nmi": Contract(
        normal((3, 9), (4, 9)),
        lambda x, y: core.d_nmi(x > 0, y > 0, valid=VALID),
        "x y -> 1",
        reordered,
        None,
    ),
    "pairwise_rms": Contract(positive((3, 9), (2, 9), 9), core.pairwise_rms, "x+ x+ a -> x"),
    "taylor_skill": Contract(
        positive(9, 9, 9),
        core.taylor_skill,
        "x+ x+ a -> 1",
        lambda a, b, x, y, area: (y + b, x, area),
    ),
    "model_means": Contract(
        normal(24),
        lambda x: core.model_means(x, MODEL, n_models=12),
        "x+ -> x+",
        lambda a, b, x: (x + b * (-1) ** np.arange(24),),
    ),
    "performance_weights": Contract(positive(12, ()), core.performance_weights, "d d -> 1"),
    "calibrate_sigma": Contract(
        positive(12, 12), core.calibrate_sigma, "1 y+ -> 1", reordered, None
    ),
    "netcs_weights": Contract(
        positive((2, 12), 12), lambda d, y: core.netcs_weights(d, y).weights, "d y+ -> 1"
    ),
    "weighted_quantile": Contract(
        positive(12, 12), lambda x, w: core.weighted_quantile(x, w, [0.3, 0.5]), "y+ w -> y+"
    ),
    "crps": Contract(positive(12, 12, ()), core.crps, "y+ w y+ -> y"),
    "scaled_distances": Contract(
        positive((2, 24), 12), lambda d, y: core.scaled_distances(d, MODEL, y), "d y+ -> 1"
    ),
    "model_separation": Contract(ensemble, separation, "d y+ -> 1"),
    "independence_width": Contract(
        ensemble, lambda d, y: core.independence_width(separation(d, y), ALL), "d y+ -> 1"
    ),
    "independence_weights": Contract(
        positive((12, 12), ()),
        lambda s, width: core.independence_weights(s, width, ALL),
        "s s -> 1",
    ),
    "climwip_weights": Contract(
        positive(12, (12, 12), (), ()), core.climwip_weights, "d s d s -> 1"
    ),
    "calibrate_climwip": Contract(
        ensemble,
        lambda d, y: core.calibrate_climwip(trials(d, y), jnp.ones(2), separation(d, y), 0.5, y),
        "d y+ -> 1",
        gradient=None,
    ),
    "perfect_model_trials": Contract(ensemble, trials, "d y+ -> 1"),
    "perfect_model_skill": Contract(
        positive((24, 12), 12), lambda w, y: core.perfect_model_skill(w, y, MODEL), "w y+ -> 1"
    ),
    "learn_weighting": Contract(
        ensemble, lambda d, y: core.learn_weighting(trials(d, y), y), "d y+ -> 1", gradient=None
    ),
    "learned_weights": Contract(
        positive((2, 12), 2),
        lambda d, rates: core.learned_weights(
            d, core.LearnedSettings(jnp.asarray(rates), jnp.array(0.2)), include=ALL
        ),
        "d 1/d/d -> 1",
    ),
    "linear_constraint": Contract(normal(12, 12, ()), core.linear_constraint, "x+ y+ x+ -> y+ y"),
    "linear_constraint_skill": Contract(
        normal(24, 12), lambda x, y: core.linear_constraint_skill(x, y, MODEL), "x+ y+ -> 1"
    ),
    # The kernel is found by an iteration that stops at 1e-5.
    "emergent_relation": Contract(
        curved, relation, "x+ y+ x+ -> y+ y 1", gradient="finite", double=1e-4
    ),
    "ridge": Contract(
        lambda random: (*flows(random), np.array(30.0)),
        lambda x, y, g, penalty: core.ridge(x, y[:, :2], penalty, unpenalized=g).fitted,
        "x y g x*x -> y",
        lambda a, b, x, y, g, penalty: (x + b * g[:, None], y, g, penalty),
    ),
    # float32 leaves out the three least penalties. With the same ones it has a test of its own.
    "windowed_ridge": Contract(flows, tuned_ridge, "x+ y g+ -> y/g y", single=1e-2),
    "memory_ridge": Contract(
        flows,
        lambda x, y, g: core.memory_ridge(x, y, g, PATCH, FOLDS, n_modes=4, n_iterations=2).warming,
        "x y g+ -> y/g",
        gradient="finite",
        # Penalties have a floor of 1,000 roundings, which binds in float32.
        single=1e-2,
    ),
    "dea": Contract(flows, direct_effect, "x+ y g+ -> y y/g 1"),
    "analogues": Contract(
        normal((3, 40), (30, 40), (30, 5)),
        lambda x, library, y: (
            core.analogues(key(), x, library, y, allowed=np.ones((3, 30), bool), n_draws=3).dynamic
        ),
        "x x y -> y",
        lambda a, b, x, library, y: (x, library, y + b),
        # Each fit has a ridge of 4,000 roundings, which is 5e-4 in float32.
        single=5e-3,
    ),
    "train_unet": Contract(
        maps_and_temperatures,
        trained,
        "x y -> y",
        lambda a, b, x, y: (x, y + 9 * b * (np.arange(40) == 0)[:, None]),
        None,
    ),
    "split": Contract(flows, lambda x, y, g: core.split(y, x / 3, g), "y y g+ -> y y y y y/g"),
    "seasonal_trends": Contract(
        with_gaps, trends, "y+ a -> y", lambda a, b, y, area: (y + b * np.arange(4), area), "finite"
    ),
    "trend_errors": Contract(
        lambda random: (*normal((20, 4), (20, 4), (20, 1))(random), *positive(4)(random)),
        lambda y, d, g, area: core.trend_errors(y, d, np.arange(20), g, area, 3.0),
        "y+ y g+ a -> y",
        lambda a, b, y, d, g, area: (y + b * np.arange(20)[:, None], d, g, area),
        "finite",
    ),
    "event_errors": Contract(
        normal((12, 4), 4),
        lambda y, error: core.event_errors(y, np.arange(12), np.arange(12) == 3, error),
        "y+ y -> y",
        lambda a, b, y, error: (y + b * (np.arange(12) == 3)[:, None], error),
    ),
    "significant_trends": Contract(
        lambda random: (3 * random.normal(size=30), *positive(30)(random)),
        core.significant_trends,
        "y y -> 1",
        lambda a, b, y, error: (-y, error),
        None,
    ),
    "circulation_drift": Contract(normal((200, 2, 3)), drift, "x+ -> 1", gradient=None),
    "trend_weights": Contract(
        normal((60, 8), 60),
        lambda x, gaps: core.trend_weights(np.arange(60), (gaps > 0) | (np.arange(60) % 5 > 0)) @ x,
        "x+ g -> x",
        lambda a, b, x, gaps: (x + b * CYCLE[:60], gaps),
    ),
    "reference_network": Contract(
        linked_fields,
        lambda x, _: attrgetter("strength", "causal.ace")(network(x)),
        "x+ y -> x*x 1",
    ),
    "member_distances": Contract(
        linked_fields,
        lambda x, y: attrgetter("wwd", "d_ace")(core.member_distances(network(x), y)),
        "x+ x+ -> x 1",
        lambda a, b, x, y: (x, y + b * CYCLE[:120]),
    ),
    "forecasts": Contract(
        ensemble,
        lambda d, y: [forecast(x)(d, y) for x in (core.NetCS(), core.ClimWIP(), core.Learned())],
        "d y+ -> 1",
        gradient=None,
    ),
    "perfect_model_test": Contract(
        ensemble,
        lambda d, y: core.perfect_model_test(core.NetCS(sigma=0.7), evidence(d), y).weighted,
        "d y+ -> 1",
        gradient=None,
    ),
    "best_estimate": Contract(signed, best, "x+ y+ -> y+ y 1 1", gradient=None),
    "recent_trends": Contract(
        normal((44, 3)),
        lambda x: core.recent_trends(x, np.arange(1977, 2021), until=2020),
        "x+ -> x",
    ),
    "period_mean": Contract(
        normal((12, 3)), lambda x: core.period_mean(x, np.arange(12), 2, 8), "x+ -> x+"
    ),
    "graph_chance": Contract(
        normal((200, 4)), lambda x: core.graph_chance(graph(x)), "x+ -> 1", gradient=None
    ),
    "resampled_medians": Contract(ensemble, medians, "d y+ -> y+", gradient=None),
    "streamfunction": Contract(
        normal((2, 9, 16), (2, 9, 16)),
        lambda u, v: core.streamfunction(u, v, HARMONICS) / 1e6,
        "u u -> u",
        lambda a, b, u, v: (u, v + b * np.cos(np.deg2rad(np.linspace(-80, 80, 9)))[:, None]),
    ),
    "fit_line": Contract(
        normal((12, 3), 12),
        lambda y, x: attrgetter("slope", "error")(core.fit_line(y, x)),
        "y+ x+ -> y/x",
    ),
    "r_squared": Contract(normal((12, 3), (12, 3)), core.r_squared, "y+ y+ -> 1"),
    "trend_skill": Contract(normal(12, 12), core.trend_skill, "y y -> 1"),
}
QUICK = (
    *("anomalies", "project", "region_signals", "wwd", "d_ace", "taylor_skill", "netcs_weights"),
    *("weighted_quantile", "ridge", "split", "seasonal_trends", "trend_skill"),
)
ON_THE_HOST = "windows", "year_folds", "harmonics", "over_members", "draw_resamples"


def cases():
    """The contracts' names, with those that take long to compile left out of `make test`."""
    return [pytest.param(x, marks=[pytest.mark.slow] * (x not in QUICK)) for x in CONTRACTS]
