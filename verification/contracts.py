"""One small call of every traceable core function, with a change of input that it must ignore."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from netcs_jax import core, synthetic
from verification import test_adjustment_core, test_regions
from verification.test_adjustment_core import weather
from verification.test_regions import smooth_field


class Contract(NamedTuple):
    draw: Callable
    """From a random generator to the arguments, all of them floats."""
    call: Callable
    same: Callable
    """From a scale a > 0, a shift b and the arguments to others with the same outcome."""
    gradient: str | None = "exact"
    """Also "finite" where tuned settings carry none, and None where the function has none."""
    single: float = 1e-3
    """How near float32 comes, as a share of the largest value."""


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


def rescaled(a, b, *values):
    return tuple(a * x + b for x in values)


def first_rescaled(a, b, first, *rest):
    return a * first + b, *rest


def first_scaled(a, _, first, *rest):
    return a * first, *rest


def last_scaled(a, _, *values):
    return *values[:-1], a * values[-1]


def shifted(_, b, *values):
    return tuple(x + b for x in values)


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
    network = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), UNTRAINED)
    return core.train_unet(
        key(), network, x, x.reshape(40, -1) + y / 10, np.arange(40) >= 32, max_epochs=2, batch=8
    ).network(x)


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

CONTRACTS = {
    "anomalies": Contract(
        series,
        lambda x: core.anomalies(x, detrend=True, standardize=True),
        lambda a, b, x: (a * x + b * CYCLE,),
    ),
    "block_means": Contract(
        series,
        lambda x: core.block_means(x, 2),
        lambda a, b, x: (x + b * (-1) ** np.arange(200)[:, None],),
    ),
    "seasonal_means": Contract(
        series,
        lambda x: core.seasonal_means(x, YEAR, n_seasons=10),
        lambda a, b, x: (x.reshape(10, 20, 4)[:, ::-1].reshape(200, 4),),
    ),
    "nonstationary_normal": Contract(
        flows,
        lambda x, y, g: core.nonstationary_normal(
            y[:, :3], g, cycle=20, phase=PHASE, freedom=(5, 4)
        ),
        last_scaled,
    ),
    "pca": Contract(field, lambda x: core.pca(x, 4).loadings, rescaled),
    "varimax": Contract(field, lambda x: core.varimax(core.pca(x, 4)).loadings, rescaled, None),
    "project": Contract(normal((20, 9), (9, 3)), core.project, lambda a, b, x, y: (a * x, a * y)),
    "estimate_delta": Contract(
        field, lambda x: core.estimate_delta(x, key(), pairs=500), rescaled, None
    ),
    "find_seeds": Contract(field, lambda x: core.find_seeds(x, NEIGHBOURS, 0.5), rescaled, None),
    "grow_regions": Contract(
        field,
        lambda x: (
            core.grow_regions(x, NEIGHBOURS, np.arange(len(AREA)) % 17 == 0, 0.6, max_seeds=16).mask
        ),
        rescaled,
        None,
    ),
    "delta_maps": Contract(
        field,
        lambda x: (
            core.delta_maps(x, NEIGHBOURS, AREA, delta=0.7, max_seeds=40, max_regions=32).strength
        ),
        shifted,
    ),
    "region_signals": Contract(
        field,
        lambda x: core.region_signals(x, MASK, AREA),
        lambda a, b, x: (np.where(np.isnan(x) & (np.arange(60) > 0)[:, None], b, x),),
    ),
    "region_coverage": Contract(
        positive(9), lambda area: core.region_coverage(NODES, area, np.arange(9) != 2), first_scaled
    ),
    "region_network": Contract(series, core.region_network, shifted),
    "pcmci": Contract(series, graph, rescaled),
    "pcmci_plus": Contract(
        series,
        lambda x: core.pcmci_plus(x, tau_max=2, max_parents=8, max_neighbours=3),
        rescaled,
        None,
    ),
    "bootstrap_links": Contract(
        series,
        lambda x: core.bootstrap_links(x, key(), tau_max=2, resamples=4, max_parents=8),
        rescaled,
    ),
    "causal_effects": Contract(series, lambda x: core.causal_effects(x, LINKS), rescaled),
    "f1_score": Contract(
        two_series, lambda x, y: core.f1_score(graph(x), graph(y)).f1, reordered, None
    ),
    "d_f1": Contract(
        two_series,
        lambda x, y: core.d_f1(graph(x), graph(y), rule="symmetric"),
        lambda a, b, x, y: (y, x),
        None,
    ),
    "pairwise_f1": Contract(
        two_series, lambda x, y: core.pairwise_f1(graphs(x), graphs(y)), reordered, None
    ),
    "wasserstein": Contract(normal(12, 31), core.wasserstein, shifted),
    "wwd": Contract(positive((20, 4), (30, 4), 4), core.wwd, last_scaled),
    "pairwise_wwd": Contract(positive((3, 20, 4), (2, 20, 4), 4), core.pairwise_wwd, reordered),
    "d_ace": Contract(
        positive(4, 4),
        lambda x, y: core.d_ace(x, y, NODES, valid=VALID),
        lambda a, b, x, y: (a * y, a * x),
    ),
    "pairwise_d_ace": Contract(
        positive((3, 4), (2, 4), 9),
        lambda x, y, n: core.pairwise_d_ace(x, y, NODES, n),
        last_scaled,
    ),
    "d_nmi": Contract(
        normal((3, 9), (4, 9)), lambda x, y: core.d_nmi(x > 0, y > 0, valid=VALID), reordered, None
    ),
    "pairwise_rms": Contract(positive((3, 9), (2, 9), 9), core.pairwise_rms, last_scaled),
    "taylor_skill": Contract(
        positive(9, 9, 9), core.taylor_skill, lambda a, b, x, y, area: (a * y + b, a * x, area)
    ),
    "model_means": Contract(
        normal(24),
        lambda x: core.model_means(x, MODEL, n_models=12),
        lambda a, b, x: (x + b * (-1) ** np.arange(24),),
    ),
    "performance_weights": Contract(
        positive(12, ()), core.performance_weights, lambda a, b, d, s: (a * d, a * s)
    ),
    "calibrate_sigma": Contract(positive(12, 12), core.calibrate_sigma, reordered, None),
    "netcs_weights": Contract(
        positive((2, 12), 12), lambda d, y: core.netcs_weights(d, y).weights, first_scaled
    ),
    "weighted_quantile": Contract(
        positive(12, 12), lambda x, w: core.weighted_quantile(x, w, [0.3, 0.5]), last_scaled
    ),
    "crps": Contract(positive(12, 12, ()), core.crps, lambda a, b, x, w, y: (x + b, a * w, y + b)),
    "scaled_distances": Contract(
        positive((2, 24), 12), lambda d, y: core.scaled_distances(d, MODEL, y), first_scaled
    ),
    "model_separation": Contract(ensemble, separation, first_scaled),
    "independence_width": Contract(
        ensemble, lambda d, y: core.independence_width(separation(d, y), ALL), first_scaled
    ),
    "independence_weights": Contract(
        positive((12, 12), ()),
        lambda s, width: core.independence_weights(s, width, ALL),
        lambda a, b, s, width: (a * s, a * width),
    ),
    "climwip_weights": Contract(
        positive(12, (12, 12), (), ()),
        core.climwip_weights,
        lambda a, b, d, s, x, y: (a * d, s, a * x, y),
    ),
    "calibrate_climwip": Contract(
        ensemble,
        lambda d, y: core.calibrate_climwip(trials(d, y), jnp.ones(2), separation(d, y), 0.5, y),
        last_scaled,
        None,
    ),
    "perfect_model_trials": Contract(ensemble, trials, first_scaled),
    "perfect_model_skill": Contract(
        positive((24, 12), 12),
        lambda w, y: core.perfect_model_skill(w, y, MODEL).skill,
        lambda a, b, w, y: (a * w, a * y + b),
    ),
    "learn_weighting": Contract(
        ensemble,
        lambda d, y: core.learn_weighting(trials(d, y), y),
        lambda a, b, d, y: (a * d, a * y + b),
        None,
    ),
    "learned_weights": Contract(
        positive((2, 12), 2),
        lambda d, rates: core.learned_weights(
            d, core.LearnedSettings(jnp.asarray(rates), jnp.array(0.2)), include=ALL
        ),
        lambda a, b, d, rates: (a * d, rates / a**2),
    ),
    "linear_constraint": Contract(
        normal(12, 12, ()),
        core.linear_constraint,
        lambda a, b, x, y, at: (a * x + b, y, a * at + b),
    ),
    "linear_constraint_skill": Contract(
        normal(24, 12), lambda x, y: core.linear_constraint_skill(x, y, MODEL).skill, rescaled
    ),
    "emergent_relation": Contract(
        normal(12, 12, 5),
        lambda x, y, at: core.emergent_relation(x, x + 0.3 * y, at).curves[1:],
        lambda a, b, x, y, at: (x + b, y - b / 0.3, at + b),
        "finite",
    ),
    "ridge": Contract(
        flows,
        lambda x, y, g: core.ridge(x, y[:, :2], 30.0, unpenalized=g).fitted,
        lambda a, b, x, y, g: (x + b * g[:, None], y, a * g),
    ),
    "windowed_ridge": Contract(
        flows,
        lambda x, y, g: core.windowed_ridge(x, y, g, WINDOWS, penalty=30.0).warming,
        first_rescaled,
    ),
    "memory_ridge": Contract(
        flows,
        lambda x, y, g: core.memory_ridge(x, y, g, PATCH, FOLDS, n_modes=4, n_iterations=2).warming,
        first_scaled,
        "finite",
        # Penalties have a floor of 1,000 roundings, which binds in float32.
        single=1e-2,
    ),
    "dea": Contract(flows, lambda x, y, g: core.dea(x, y, g, n_modes=8).dynamic(y), first_rescaled),
    "analogues": Contract(
        normal((3, 40), (30, 40), (30, 5)),
        lambda x, library, y: (
            core.analogues(key(), x, library, y, allowed=np.ones((3, 30), bool), n_draws=3).dynamic
        ),
        lambda a, b, x, library, y: (a * x, a * library, y + b),
        # Each fit has a ridge of 4,000 roundings, which is 5e-4 in float32.
        single=5e-3,
    ),
    "train_unet": Contract(
        normal((40, 4, 4), (40, 16)),
        trained,
        lambda a, b, x, y: (x, np.concatenate([y[:32], y[32:] + 1e-9 * b])),
        None,
    ),
    "streamfunction": Contract(
        normal((2, 9, 16), (2, 9, 16)),
        lambda u, v: core.streamfunction(u, v, HARMONICS) / 1e6,
        lambda a, b, u, v: (u, v + b * np.cos(np.deg2rad(np.linspace(-80, 80, 9)))[:, None]),
    ),
    "fit_line": Contract(normal((12, 3), 12), lambda y, x: core.fit_line(y, x).slope, rescaled),
    "r_squared": Contract(normal((12, 3), (12, 3)), core.r_squared, rescaled),
    "trend_skill": Contract(normal(12, 12), core.trend_skill, lambda a, b, x, y: (a * x, a * y)),
}
ON_THE_HOST = "windows", "year_folds", "harmonics", "over_members"
