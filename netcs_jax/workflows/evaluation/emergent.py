"""What F1 says, across models, about precipitation skill and about projections."""

import numpy as np
import xarray as xr
from scipy import stats

from netcs_jax import core
from netcs_jax.core.constraints.gaussian_process import FITS, MIN_RELATION_MODELS
from netcs_jax.data.tables.reading import name_key
from netcs_jax.errors import InputError
from netcs_jax.workflows.constraints.estimates import QUANTILES, STATISTICS, statistics
from netcs_jax.workflows.constraints.targets import Targets
from netcs_jax.workflows.edge import model_means, require_ok

_CURVE_POINTS = 60


def by_model(values: xr.DataArray, models: np.ndarray) -> xr.DataArray:
    """Means over members for `models`, found by name; NaN for a model with none."""
    means = model_means(values)
    means["model"] = [name_key(model) for model in means["model"].values]
    return means.reindex(model=[name_key(model) for model in models]).assign_coords(model=models)


def model_skill(skill: xr.DataArray, models: np.ndarray) -> xr.DataArray:
    """Precipitation skill by model; refuses too few for a correlation."""
    skill = by_model(skill, models)
    if (count := int(skill.notnull().all("area").sum())) < 3:
        raise InputError(f"Too few models: {count} have precipitation files, and 3 are needed")
    return skill


def relate_skill(model_f1: xr.DataArray, skill: xr.DataArray) -> xr.Dataset:
    """Pearson's correlation across models of F1 with precipitation skill, in each area."""
    known = skill.notnull().all("area").values
    x, y = model_f1.values[known], skill.transpose("model", "area").values[known]
    defined = np.ptp(x) > 0 and np.ptp(y, axis=0).all()
    r, p = stats.pearsonr(x[:, None], y, axis=0) if defined else np.full((2, y.shape[1]), np.nan)
    lacking = ", ".join(model_f1["model"].values[~known])
    return xr.Dataset(
        {
            "precipitation_skill": skill,
            "skill_correlation": ("area", r),
            "skill_correlation_p": ("area", p),
        },
        attrs={"notes": lacking and f"Without precipitation files: {lacking}."},
    )


def relate_targets(model_f1: xr.DataArray, table: Targets) -> xr.Dataset:
    """Each target as a function of F1, and its range at the best model's F1 if that has skill.

    The observations' own F1 would be 1, far outside the data, so nothing is extrapolated to it.
    """
    values, f1 = (
        table.matched(model_f1["model"].values.tolist(), MIN_RELATION_MODELS),
        model_f1.values,
    )
    fits, points = [], []
    for target in values:
        known = values[target].notna().to_numpy()
        points.append(np.linspace(f1[known].min(), f1[known].max(), _CURVE_POINTS))
        fits.append(core.emergent_relation(f1, values[target].to_numpy(), points[-1]))
        require_ok(fits[-1].status, f"Relating {target} to F1")

    def stacked(field: str) -> np.ndarray:
        return np.stack([getattr(fit, field) for fit in fits])

    q = np.array([0.5, *QUANTILES.values()])
    ranges = stats.norm.ppf(q) * stacked("spread")[:, -1:] + stacked("curves")[:, 0, -1:]
    everyone = [statistics(x[None], np.isfinite(x) * 1.0)[0] for x in values.to_numpy().T]
    return xr.Dataset(
        {
            "target_value": (("target", "model"), values.to_numpy().T),
            "constrained": ("target", stacked("constrained")),
            "constraint": (
                ("target", "statistic"),
                np.where(stacked("constrained")[:, None], ranges, np.nan),
            ),
            "unconstrained": (("target", "statistic"), np.array(everyone)),
            "relation_skill": (("target", "fit"), stacked("skill")),
            "relation_p": (("target", "fit"), stacked("p_value")),
            "relation_f1": (("target", "point"), points),
            "relation_curve": (("target", "fit", "point"), stacked("curves")),
            "relation_spread": (("target", "point"), stacked("spread")),
        },
        {"target": list(values.columns), "fit": list(FITS), "statistic": STATISTICS},
    )
