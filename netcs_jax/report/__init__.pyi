from .adjustment.charts import (
    plot_adjusted as plot_adjusted,
    plot_agreement as plot_agreement,
    plot_area_mean as plot_area_mean,
    plot_density as plot_density,
    plot_r2 as plot_r2,
    plot_sensitivity as plot_sensitivity,
    plot_trends as plot_trends,
    plot_truth as plot_truth,
)
from .constraints.charts import (
    plot_distance_plane as plot_distance_plane,
    plot_ranges as plot_ranges,
    plot_weights as plot_weights,
)
from .constraints.ensemble import (
    plot_members as plot_members,
    plot_predictor as plot_predictor,
    plot_targets as plot_targets,
)
from .constraints.trust import (
    plot_field_estimate as plot_field_estimate,
    plot_perfect_model as plot_perfect_model,
    plot_robustness as plot_robustness,
)
from .evaluation.charts import (
    plot_f1_matrix as plot_f1_matrix,
    plot_link_errors as plot_link_errors,
    plot_ranking as plot_ranking,
    plot_relation as plot_relation,
    plot_skill as plot_skill,
)
from .evaluation.modes import plot_loadings as plot_loadings, plot_network as plot_network
from .netcs import (
    plot_causal_network as plot_causal_network,
    plot_regions as plot_regions,
    plot_signal as plot_signal,
    plot_strength as plot_strength,
    plot_wwd_by_region as plot_wwd_by_region,
)
from .page import write_report as write_report
from .projection import plot_projection as plot_projection
from .scoring import plot_scores as plot_scores
from .tables import write_tables as write_tables
from .text import summary as summary
