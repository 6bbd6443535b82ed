"""A result in a few lines of text."""

import numpy as np
import xarray as xr

from netcs_jax.report.adjustment import text as trend_text
from netcs_jax.report.constraints import text as trust_text
from netcs_jax.report.spelling import aligned, figures, season_name, spelled
from netcs_jax.report.views import by_target, is_scores, model_distances
from netcs_jax.workflows.results import upgraded
from netcs_jax.workflows.scoring.table import score_table

_MOST_PREDICTORS = 8


def facts(result: xr.Dataset) -> list[str]:
    """What was analysed, in a sentence each."""
    if "pairwise_f1" in result:
        return _evaluation_facts(result)
    if "dynamic_trend" in result:
        return trend_text.facts(result)
    if is_scores(result):
        seeds = f" on {result.sizes['seed']} seeds" if "seed" in result.dims else ""
        return [f"Scores of {', '.join(np.ravel(result['method_name']))}{seeds}."]
    lines = []
    if "member" in result.dims:
        years = ", {}–{}".format(*result.attrs["period"]) if "period" in result.attrs else ""
        lines.append(
            f"{result.sizes['member']} members of {len(set(result['member_model'].values))} models "
            f"against {', '.join(result['reference'].values)}{years}."
        )
    elif "model" in result.dims:
        lines.append(
            f"{int(result['model_members'].sum())} members of {result.sizes['model']} models."
        )
    if 0 < result.sizes.get("predictor", 0) <= _MOST_PREDICTORS:
        each = zip(
            *(result[f"predictor{x}"].values for x in ("", "_observed", "_error")), strict=True
        )
        listed = ", ".join(f"{spelled(name)} {x:.3g} ± {error:.2g}" for name, x, error in each)
        until = (
            f" to {result.attrs['until']}, with trends per decade"
            if "until" in result.attrs
            else ""
        )
        lines.append(f"Observed{until}: {listed}.")
    if "region" in result.dims:
        found = f"δ = {float(result['delta']):.3f}" if "delta" in result else "given"
        inside = int(result["mask"].any("region").sum()) / int(result["valid"].sum())
        links = int((result["network_weight"] != 0).sum()) // 2
        lines.append(
            f"{result.sizes['region']} regions ({found}) hold {inside:.0%} of the valid cells, "
            f"with {links} significant links between them."
        )
    if "node" in result.dims:
        lagged = result["causal_link"].isel(lag=slice(1, None))
        crossing = int((lagged & (result["cause"] != result["effect"])).sum())
        nodes = ", ".join(map(str, result["node"].values))
        method = spelled(result.attrs["discovery"])
        now = int(result["causal_link"][..., 0].sum()) // 2
        counts = f"{crossing} lagged" + f" and {now} lag-0" * ("causal_oriented" in result)
        lines.append(f"{method} finds {counts} links between the regions {nodes}.")
    return lines


def _evaluation_facts(result: xr.Dataset) -> list[str]:
    settings, models = result.attrs, len(set(result["member_model"].values))
    years = (
        "{}–{}".format(*settings["period"])
        if "segment_years" not in settings
        else f"{settings['segment_years']} years each"
    )
    against = (
        f" against {', '.join(result['reference'].values)}" if "reference" in result.dims else ""
    )
    lines = [
        f"{result.sizes['member']} members of {models} models{against}, {years}.",
        f"Networks of {result.sizes['component']} components from "
        f"{int(result['valid'].sum()):,} of "
        f"{result['valid'].size:,} cells of {settings['loadings_from']}, in "
        f"{settings['block']}-{settings['time_step']} means, "
        f"{', '.join(map(season_name, result['season'].values))}, with "
        f"{int(result['samples'].min())} samples or more.",
    ]
    if "has_sibling" in result and result["has_sibling"].any() and models > 1:
        lines.append(
            f"F1 is {float(result['within_model_f1']):.2f} within models and "
            f"{float(result['between_model_f1']):.2f} between. The nearest member is a sibling for "
            f"{int(result['nearest_is_sibling'].sum())} of the "
            f"{int(result['has_sibling'].sum())} that have one."
        )
    if "model_test_p" in result and result["model_test_p"].notnull().all():
        kruskal, anova = result["model_test_p"].values
        lines.append(
            f"That all models are equally near the reference has p = {kruskal:.2g} "
            f"(Kruskal–Wallis) and {anova:.2g} (ANOVA)."
        )
    return lines


def families(result: xr.Dataset) -> list[str]:
    """The families with more than one model."""
    groups = result["model"].groupby(result["family"]) if "family" in result else []
    return [", ".join(models.values) for _, models in groups if len(models) > 1]


def verdicts(result: xr.Dataset) -> list[str]:
    """What F1 says about precipitation skill and about each target."""
    lines = []
    if "skill_correlation" in result:
        areas = zip(
            *(result[name].values for name in ("area", "skill_correlation", "skill_correlation_p")),
            strict=True,
        )
        listed = ", ".join(
            f"{area} {r:.2f} (p = {p:.2g})" if np.isfinite(r) else f"{area} undefined"
            for area, r, p in areas
        )
        lines.append(f"Correlation of F1 with precipitation skill: {listed}.")
    for target in result["target"].values if "constraint" in result else ():
        one = result.sel(target=target)
        skill = f"{left_out_skill(one)}, p = {float(one['relation_p'][0]):.2g}"
        found = (
            f"{_range(one['constraint'])} at its best F1, {float(one['relation_f1'][-1]):.2f}"
            if one["constrained"]
            else "no constraint"
        )
        truth = (
            f" The truth at that F1 is {figures(float(one['truth']))}." if "truth" in one else ""
        )
        lines.append(
            f"{target}: {found} ({skill}). All models: {_range(one['unconstrained'])}.{truth}"
        )
    return lines


def left_out_skill(result: xr.Dataset) -> str:
    """That of the Gaussian process, for a result of one target."""
    return f"left-out skill {round(100 * float(result['relation_skill'][0]))} %"


def _range(statistics: xr.DataArray) -> str:
    at = statistics.to_series().map("{:#.3g}".format)
    return f"{at['median']}, likely {at['likely_low']} to {at['likely_high']}"


def _evaluation_summary(result: xr.Dataset) -> list[str]:
    lines = []
    if "model_f1" in result:
        ranked = result["model_f1"].to_series().sort_values(ascending=False, kind="stable")
        lines += [
            "",
            f"  {'best models':24} F1",
            *(f"  {m:24} {f1:.3f}" for m, f1 in ranked[:10].items()),
        ]
    baselines = ", ".join(
        f"{name} {f1:.3f}" for name, f1 in result["baseline_f1"].to_series().items()
    )
    lines += ["", f"F1 of the surrogates: {baselines}."]
    return lines + [f"Family: {family}." for family in families(result)] + verdicts(result)


def notes(result: xr.Dataset) -> list[str]:
    return result.attrs.get("notes", "").splitlines()


def summary(result: xr.Dataset) -> str:
    """The main numbers of any result, as the command line prints them."""
    result = upgraded(result)
    lines = [trust_text.headline(one) for one in by_target(result)]
    lines += trend_text.headline(result)
    lines += [""] * bool(lines) + (
        [result.attrs["synthetic"]] if "synthetic" in result.attrs else []
    )
    lines += facts(result)
    if "pairwise_f1" in result:
        lines += _evaluation_summary(result)
    if "dynamic_trend" in result:
        lines += trend_text.summary(result)
    if is_scores(result):
        lines += ["", score_table(result)]
    for one in by_target(result):
        lines += ["", trust_text.basis(one), *aligned(trust_text.estimate_table(one))]
        lines += aligned(trust_text.test_table(one))
        lines += [f"  {sentence}" for sentence in trust_text.robustness(one)]
    if "wwd" in result and "estimate" not in result:
        means = model_distances(result).to_dataset("diagnostic").sortby("wwd")
        lines += ["", f"  {'nearest models':24} {'WWD':>8} {'D_ACE':>8}"]
        for model, (wwd, d_ace) in means.to_dataframe().head(10).iterrows():
            lines.append(f"  {model:24} {figures(wwd):>8} {figures(d_ace):>8}")
    return "\n".join([*lines, *(["", *notes(result)] if notes(result) else [])])
