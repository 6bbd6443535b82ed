from .adjustment.analogues import (
    Analogues as Analogues,
    ConstructedAnalogues as ConstructedAnalogues,
    analogues as analogues,
)
from .adjustment.blend import Blend as Blend
from .adjustment.dea import DEA as DEA, DirectEffect as DirectEffect, dea as dea
from .adjustment.errors import (
    TrendErrors as TrendErrors,
    circulation_drift as circulation_drift,
    event_errors as event_errors,
    significant_trends as significant_trends,
    trend_errors as trend_errors,
)
from .adjustment.folds import Folds as Folds, year_folds as year_folds
from .adjustment.memory import (
    Memory as Memory,
    MemoryRidge as MemoryRidge,
    memory_ridge as memory_ridge,
)
from .adjustment.method import Adjustment as Adjustment
from .adjustment.normal import nonstationary_normal as nonstationary_normal
from .adjustment.ridge import RidgeFit as RidgeFit, ridge as ridge
from .adjustment.ridge_method import Ridge as Ridge
from .adjustment.sample import Sample as Sample
from .adjustment.split import (
    SeasonalTrends as SeasonalTrends,
    Split as Split,
    seasonal_trends as seasonal_trends,
    split as split,
)
from .adjustment.streamfunction import (
    Harmonics as Harmonics,
    harmonics as harmonics,
    streamfunction as streamfunction,
)
from .adjustment.tiles import Windows as Windows, windows as windows
from .adjustment.trends import (
    Line as Line,
    TrendSkill as TrendSkill,
    fit_line as fit_line,
    r_squared as r_squared,
    seasonal_means as seasonal_means,
    trend_skill as trend_skill,
)
from .adjustment.unet import UNet as UNet
from .adjustment.unet_method import UNetAdjustment as UNetAdjustment
from .adjustment.unet_training import TrainedUNet as TrainedUNet, train_unet as train_unet
from .adjustment.windowed_ridge import (
    WindowedRidge as WindowedRidge,
    windowed_ridge as windowed_ridge,
)
from .causal.bootstrap import LinkConfidence as LinkConfidence, bootstrap_links as bootstrap_links
from .causal.chance import graph_chance as graph_chance
from .causal.discovery import (
    CausalGraph as CausalGraph,
    Discovery as Discovery,
    OrientedGraph as OrientedGraph,
)
from .causal.effects import CausalEffects as CausalEffects, causal_effects as causal_effects
from .causal.pcmci import PCMCI as PCMCI, pcmci as pcmci
from .causal.pcmci_plus import PCMCIPlus as PCMCIPlus, pcmci_plus as pcmci_plus
from .constraints.best import BestEstimate as BestEstimate, best_estimate as best_estimate
from .constraints.climwip import (
    ClimWIP as ClimWIP,
    calibrate_climwip as calibrate_climwip,
    climwip_weights as climwip_weights,
    independence_weights as independence_weights,
    independence_width as independence_width,
    model_separation as model_separation,
)
from .constraints.constraint import (
    Constraint as Constraint,
    Equal as Equal,
    Evidence as Evidence,
    Forecast as Forecast,
    Observation as Observation,
)
from .constraints.forecasts import crps as crps
from .constraints.gaussian_process import (
    Relation as Relation,
    emergent_relation as emergent_relation,
)
from .constraints.learned import (
    Learned as Learned,
    LearnedSettings as LearnedSettings,
    learn_weighting as learn_weighting,
    learned_weights as learned_weights,
)
from .constraints.line import (
    linear_constraint as linear_constraint,
    linear_constraint_skill as linear_constraint_skill,
)
from .constraints.netcs import (
    NetCS as NetCS,
    Weights as Weights,
    calibrate_sigma as calibrate_sigma,
    model_means as model_means,
    netcs_weights as netcs_weights,
    performance_weights as performance_weights,
)
from .constraints.perfect_model import (
    PerfectModelTest as PerfectModelTest,
    forecasts as forecasts,
    perfect_model_test as perfect_model_test,
)
from .constraints.predictors import Predictors as Predictors
from .constraints.quantile import weighted_quantile as weighted_quantile
from .constraints.regression import Regression as Regression
from .constraints.resampling import (
    Draws as Draws,
    Medians as Medians,
    draw_resamples as draw_resamples,
    resampled_medians as resampled_medians,
)
from .constraints.student import StudentForecast as StudentForecast
from .constraints.trials import (
    Skill as Skill,
    Trials as Trials,
    perfect_model_skill as perfect_model_skill,
    perfect_model_trials as perfect_model_trials,
    scaled_distances as scaled_distances,
)
from .constraints.warming import period_mean as period_mean, recent_trends as recent_trends
from .devices import over_members as over_members
from .distances.graphs import (
    F1Score as F1Score,
    d_f1 as d_f1,
    f1_score as f1_score,
    pairwise_f1 as pairwise_f1,
)
from .distances.maps import d_ace as d_ace, d_nmi as d_nmi
from .distances.pairs import (
    pairwise_d_ace as pairwise_d_ace,
    pairwise_rms as pairwise_rms,
    pairwise_wwd as pairwise_wwd,
)
from .distances.patterns import taylor_skill as taylor_skill
from .distances.transport import wasserstein as wasserstein, wwd as wwd
from .modes import Components as Components, pca as pca, project as project, varimax as varimax
from .netcs import (
    CausalNetwork as CausalNetwork,
    MemberDistances as MemberDistances,
    ReferenceNetwork as ReferenceNetwork,
    member_distances as member_distances,
    reference_network as reference_network,
)
from .regions.dmaps import Regions as Regions, delta_maps as delta_maps
from .regions.growth import GrownRegions as GrownRegions, grow_regions as grow_regions
from .regions.network import RegionNetwork as RegionNetwork, region_network as region_network
from .regions.seeds import Seeds as Seeds, find_seeds as find_seeds
from .regions.signals import region_coverage as region_coverage, region_signals as region_signals
from .regions.threshold import estimate_delta as estimate_delta
from .series.seasonal import (
    anomalies as anomalies,
    block_means as block_means,
    trend_weights as trend_weights,
)
from .status import Result as Result, Status as Status
