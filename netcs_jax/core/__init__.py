"""The pure JAX core: arrays in, frozen results out.

Time is the leading axis and a function handles one member; an ensemble is `jax.vmap` of it.
NaN in an input means missing. A failure sets a result's `status` and makes its numbers NaN.
"""

from netcs_jax.core.components import Components, pca, project, varimax
from netcs_jax.core.dependence.bootstrap import LinkConfidence, bootstrap_links
from netcs_jax.core.dependence.contemporaneous import OrientedGraph, pcmci_plus
from netcs_jax.core.dependence.discovery import CausalGraph, pcmci
from netcs_jax.core.distances.graphs import F1Score, d_f1, f1_score, pairwise_f1
from netcs_jax.core.distances.maps import d_ace, d_nmi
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
from netcs_jax.core.weights.performance import (
    Weights,
    calibrate_sigma,
    model_means,
    netcs_weights,
    performance_weights,
)
from netcs_jax.core.weights.quantile import weighted_quantile

__all__ = [
    "CausalEffects",
    "CausalGraph",
    "Components",
    "F1Score",
    "GrownRegions",
    "LinkConfidence",
    "OrientedGraph",
    "RegionNetwork",
    "Regions",
    "Relation",
    "Result",
    "Seeds",
    "Status",
    "Weights",
    "anomalies",
    "block_means",
    "bootstrap_links",
    "calibrate_sigma",
    "causal_effects",
    "d_ace",
    "d_f1",
    "d_nmi",
    "delta_maps",
    "emergent_relation",
    "estimate_delta",
    "f1_score",
    "find_seeds",
    "grow_regions",
    "model_means",
    "netcs_weights",
    "pairwise_f1",
    "pca",
    "pcmci",
    "pcmci_plus",
    "performance_weights",
    "project",
    "region_coverage",
    "region_network",
    "region_signals",
    "taylor_skill",
    "varimax",
    "wasserstein",
    "weighted_quantile",
    "wwd",
]
