"""Figures, summary and HTML page, drawn from a result Dataset alone.

Each `plot_*` function returns a Matplotlib figure; save it with `.savefig("name.pdf")`.
"""

from netcs_jax.report.charts import plot_distance_plane, plot_ranges, plot_weights
from netcs_jax.report.fingerprints import (
    plot_f1_matrix,
    plot_link_errors,
    plot_ranking,
    plot_relation,
    plot_skill,
)
from netcs_jax.report.maps import plot_causal_network, plot_regions, plot_strength
from netcs_jax.report.modes import plot_loadings, plot_network
from netcs_jax.report.page import write_report
from netcs_jax.report.scores import plot_scores
from netcs_jax.report.tables import write_tables
from netcs_jax.report.text import summary
from netcs_jax.report.trends import plot_agreement, plot_area_mean, plot_r2, plot_trends
from netcs_jax.report.trust import plot_field_estimate, plot_perfect_model, plot_robustness

__all__ = [
    "plot_agreement",
    "plot_area_mean",
    "plot_causal_network",
    "plot_distance_plane",
    "plot_f1_matrix",
    "plot_field_estimate",
    "plot_link_errors",
    "plot_loadings",
    "plot_network",
    "plot_perfect_model",
    "plot_r2",
    "plot_ranges",
    "plot_ranking",
    "plot_regions",
    "plot_relation",
    "plot_robustness",
    "plot_scores",
    "plot_skill",
    "plot_strength",
    "plot_trends",
    "plot_weights",
    "summary",
    "write_report",
    "write_tables",
]
