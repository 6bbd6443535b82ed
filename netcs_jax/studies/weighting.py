"""From distances and targets to weights and constrained estimates."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax import core
from netcs_jax.core.weights.performance import MIN_MODELS
from netcs_jax.data.results import provenance
from netcs_jax.data.scores import read_distances, read_targets
from netcs_jax.data.tables import TableSource, name_key
from netcs_jax.errors import InputError
from netcs_jax.studies.edge import Number, workflow

QUANTILES = {
    "median": 1 / 2,
    "likely_low": 1 / 6,
    "likely_high": 5 / 6,
    "very_likely_low": 0.05,
    "very_likely_high": 0.95,
}
MAX_MODELS = 5000
Sigma = Number | Mapping[str, Number | Sequence[Number] | Mapping[str, Number]]


@workflow
def weigh(
    distances: TableSource,
    targets: TableSource,
    *,
    sigma: Sigma | None = None,
    diagnostics: Sequence[str] | None = None,
) -> xr.Dataset:
    """Weigh models by their distances, and estimate each target (Ricard et al. 2024).

    Args:
        distances: a result of `constrain`, or a table with a `model` column, optional `member` and
            `reference` columns, and one column a diagnostic. Distances are averaged over
            references, then over a model's members.
        targets: a table with a `model` column and one column a target. Models are matched by name.
            One without a target takes no weight for it, and is listed in the `notes` attribute.
        sigma: fixed widths in place of calibrated ones: one number, or for each target a number or
            one a diagnostic, as in `{"ECS": {"wwd": 0.32, "d_ace": 0.31}}`.
        diagnostics: the columns of `distances` to use. Needed where `wwd` or `d_ace` stands
            beside other numbers, or a column of whole numbers could be a counter.

    Returns `weight(target, model)`, `sigma_d(target, diagnostic)` and
    `estimate(target, weighting, statistic)`.
    """
    members, table = read_distances(distances, diagnostics), read_targets(targets)
    origins = {"distances": members.attrs["origin"], "targets": table.attrs["origin"]}
    if both := set(members) & set(map(name_key, table)):
        raise InputError(f"{both.pop()} is both a distance and a target; choose the diagnostics")
    result = weigh_members(members, table, sigma)
    result.attrs |= provenance("weigh", **origins)
    return result


def match_targets(
    models: Sequence[str], targets: pd.DataFrame, least: int = MIN_MODELS
) -> pd.DataFrame:
    """The targets of `models`, found by name; refuses a target that too few of them have."""
    if len(models) > MAX_MODELS:
        raise InputError(f"{len(models)} models are past the limit of {MAX_MODELS}")
    if len(set(map(name_key, models))) < len(models):
        twins = [
            model for model in models if sum(name_key(m) == name_key(model) for m in models) > 1
        ]
        raise InputError(f"The models {' and '.join(twins)} differ only in letter case")
    matched = targets.rename(index=name_key).reindex([name_key(model) for model in models])
    matched.index = pd.Index(models)
    for target, count in matched.count().items():
        if count < least:
            raise InputError(
                f"Too few models: {count} of the {len(models)} models have {target} in "
                f"{targets.attrs['origin']}, and at least {least} are needed. "
                + " ".join(notes_on_lacking(matched.loc[:, [target]], targets))
            )
    return matched


def weigh_members(members: pd.DataFrame, targets: pd.DataFrame, sigma: Sigma | None) -> xr.Dataset:
    """Weights and estimates from distances with one row a member, indexed by model."""
    names, index = np.unique(members.index.to_numpy(str), return_inverse=True)
    values = match_targets(names.tolist(), targets)
    diagnostics, target_names = list(members.columns), list(values.columns)
    distance = np.array(core.model_means(members.to_numpy(), index, n_models=len(names))).T
    fixed = _fixed_sigmas(sigma, target_names, diagnostics)

    fits, estimates = [], []
    for target in target_names:
        known = values[target].to_numpy()
        fit = core.netcs_weights(distance, known, sigma=fixed.get(target))
        if not fit.ok:
            raise InputError(
                f"Weighing {target} by {', '.join(diagnostics)} failed: "
                f"{core.Status(int(fit.status)).cause}"
            )
        equal = np.isfinite(known) / np.isfinite(known).sum()
        fits.append(fit)
        estimates.append(
            [_statistics(known, weights) for weights in (equal, np.array(fit.weights))]
        )

    def stacked(field: str) -> np.ndarray:
        return np.stack([getattr(fit, field) for fit in fits])

    notes = notes_on_lacking(values, targets) + [
        f"No σ passed the calibration of {diagnostics[d]} for {target_names[t]}, so that "
        "diagnostic gives equal weights."
        for t, d in np.argwhere(np.isinf(stacked("sigma")))
    ]
    by_model, by_diagnostic = ("target", "model"), ("target", "diagnostic", "model")
    return xr.Dataset(
        {
            "weight": (by_model, stacked("weights")),
            "sigma_d": (("target", "diagnostic"), stacked("sigma")),
            "sigma_given": ("target", [target in fixed for target in target_names]),
            "estimate": (("target", "weighting", "statistic"), np.array(estimates)),
            "effective_models": ("target", 1 / np.sum(stacked("weights") ** 2, axis=1)),
            "target_value": (by_model, values.to_numpy().T),
            "distance": (("diagnostic", "model"), distance),
            "scaled_distance": (by_diagnostic, stacked("scaled_distance")),
            "diagnostic_weight": (by_diagnostic, stacked("by_diagnostic")),
            "model_members": ("model", np.bincount(index)),
        },
        {
            "target": target_names,
            "model": names,
            "diagnostic": diagnostics,
            "weighting": ["equal", "weighted"],
            "statistic": ["mean", *QUANTILES],
        },
        {"notes": "\n".join(notes)},
    )


def _statistics(values: np.ndarray, weights: np.ndarray) -> list[float]:
    quantiles = core.weighted_quantile(values, weights, np.array(list(QUANTILES.values())))
    return [float(np.nansum(values * weights)), *quantiles.tolist()]


def notes_on_lacking(matched: pd.DataFrame, targets: pd.DataFrame) -> list[str]:
    """Which models lack each target, with the unused names that they nearly match."""
    used, listed = set(map(name_key, matched.index)), set(map(name_key, targets.index))
    unused = {name_key(name): name for name in targets.index if name_key(name) not in used}

    def described(model: str) -> str:
        near = difflib.get_close_matches(name_key(model), unused, n=1, cutoff=0.85)
        unlisted = near and name_key(model) not in listed
        return f"{model} (the table has {unused[near[0]]})" if unlisted else model

    return [
        f"Without {target}, and so with no part in its estimate: "
        f"{', '.join(map(described, matched.index[matched[target].isna()]))}."
        for target in matched
        if matched[target].isna().to_numpy().any()
    ]


def _fixed_sigmas(sigma: Any, targets: list[str], diagnostics: list[str]) -> dict[str, np.ndarray]:
    if sigma is None:
        return {}
    spelling, fixed = {name_key(target): target for target in targets}, {}
    for name, widths in (
        sigma if isinstance(sigma, Mapping) else dict.fromkeys(targets, sigma)
    ).items():
        if name_key(name) not in spelling:
            raise InputError(f"sigma names {name}, but the targets are {', '.join(targets)}")
        if isinstance(widths, Mapping):
            named = {name_key(key): width for key, width in widths.items()}
            widths = [named[d] for d in diagnostics] if set(named) == set(diagnostics) else []
        widths = np.array(widths, float).ravel()
        if len(widths) not in (1, len(diagnostics)) or not np.all(
            (widths > 0) & np.isfinite(widths)
        ):
            raise InputError(
                f"sigma for {name} must be one positive number, or one for each of "
                + ", ".join(diagnostics)
            )
        fixed[spelling[name_key(name)]] = np.resize(widths, len(diagnostics))
    return fixed
