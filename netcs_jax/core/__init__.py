"""The pure JAX core: arrays in, frozen results out.

Time is the leading axis and a function handles one member; an ensemble is `jax.vmap` of it.
NaN in an input means missing. A failure sets a result's `status` and makes its numbers NaN.
"""

from netcs_jax.core.adjustment.constructed import Analogues, analogues
from netcs_jax.core.adjustment.direct_effect import DirectEffect, dea
from netcs_jax.core.adjustment.folds import Folds, year_folds
from netcs_jax.core.adjustment.network import UNet
from netcs_jax.core.adjustment.normal import nonstationary_normal
from netcs_jax.core.adjustment.penalized import RidgeFit, ridge
from netcs_jax.core.adjustment.recent_past import MemoryRidge, memory_ridge
from netcs_jax.core.adjustment.tiles import Windows, windows
from netcs_jax.core.adjustment.training import TrainedUNet, train_unet
from netcs_jax.core.adjustment.trends import (
    Line,
    TrendSkill,
    fit_line,
    r_squared,
    seasonal_means,
    trend_skill,
)
from netcs_jax.core.adjustment.windowed import WindowedRidge, windowed_ridge
from netcs_jax.core.adjustment.winds import Harmonics, harmonics, streamfunction
from netcs_jax.core.components import Components, pca, project, varimax
from netcs_jax.core.dependence.bootstrap import LinkConfidence, bootstrap_links
from netcs_jax.core.dependence.contemporaneous import OrientedGraph, pcmci_plus
from netcs_jax.core.dependence.discovery import CausalGraph, pcmci
from netcs_jax.core.devices import over_members
from netcs_jax.core.distances.graphs import F1Score, d_f1, f1_score, pairwise_f1
from netcs_jax.core.distances.maps import d_ace, d_nmi
from netcs_jax.core.distances.pairs import pairwise_d_ace, pairwise_rms, pairwise_wwd
from netcs_jax.core.distances.patterns import taylor_skill
from netcs_jax.core.distances.transport import wasserstein, wwd
from netcs_jax.core.effects import CausalEffects, causal_effects
from netcs_jax.core.regions.dmaps import Regions, delta_maps
from netcs_jax.core.regions.growth import GrownRegions, grow_regions
from netcs_jax.core.regions.network import RegionNetwork, region_network
from netcs_jax.core.regions.seeds import Seeds, find_seeds
from netcs_jax.core.regions.signals import region_coverage, region_signals
from netcs_jax.core.regions.threshold import estimate_delta
from netcs_jax.core.relation import Relation, emergent_relation
from netcs_jax.core.series.seasonal import anomalies, block_means
from netcs_jax.core.status import Result, Status
from netcs_jax.core.weights.climwip import (
    calibrate_climwip,
    climwip_weights,
    independence_weights,
    independence_width,
    model_separation,
)
from netcs_jax.core.weights.forecasts import crps
from netcs_jax.core.weights.learning import LearnedSettings, learn_weighting, learned_weights
from netcs_jax.core.weights.line import linear_constraint, linear_constraint_skill
from netcs_jax.core.weights.performance import (
    Weights,
    calibrate_sigma,
    model_means,
    netcs_weights,
    performance_weights,
)
from netcs_jax.core.weights.quantile import weighted_quantile
from netcs_jax.core.weights.trials import (
    Skill,
    Trials,
    perfect_model_skill,
    perfect_model_trials,
    scaled_distances,
)

__all__ = [
    "Analogues",
    "CausalEffects",
    "CausalGraph",
    "Components",
    "DirectEffect",
    "F1Score",
    "Folds",
    "GrownRegions",
    "Harmonics",
    "LearnedSettings",
    "Line",
    "LinkConfidence",
    "MemoryRidge",
    "OrientedGraph",
    "RegionNetwork",
    "Regions",
    "Relation",
    "Result",
    "RidgeFit",
    "Seeds",
    "Skill",
    "Status",
    "TrainedUNet",
    "TrendSkill",
    "Trials",
    "UNet",
    "Weights",
    "WindowedRidge",
    "Windows",
    "analogues",
    "anomalies",
    "block_means",
    "bootstrap_links",
    "calibrate_climwip",
    "calibrate_sigma",
    "causal_effects",
    "climwip_weights",
    "crps",
    "d_ace",
    "d_f1",
    "d_nmi",
    "dea",
    "delta_maps",
    "emergent_relation",
    "estimate_delta",
    "f1_score",
    "find_seeds",
    "fit_line",
    "grow_regions",
    "harmonics",
    "independence_weights",
    "independence_width",
    "learn_weighting",
    "learned_weights",
    "linear_constraint",
    "linear_constraint_skill",
    "memory_ridge",
    "model_means",
    "model_separation",
    "netcs_weights",
    "nonstationary_normal",
    "over_members",
    "pairwise_d_ace",
    "pairwise_f1",
    "pairwise_rms",
    "pairwise_wwd",
    "pca",
    "pcmci",
    "pcmci_plus",
    "perfect_model_skill",
    "perfect_model_trials",
    "performance_weights",
    "project",
    "r_squared",
    "region_coverage",
    "region_network",
    "region_signals",
    "ridge",
    "scaled_distances",
    "seasonal_means",
    "streamfunction",
    "taylor_skill",
    "train_unet",
    "trend_skill",
    "varimax",
    "wasserstein",
    "weighted_quantile",
    "windowed_ridge",
    "windows",
    "wwd",
    "year_folds",
]
