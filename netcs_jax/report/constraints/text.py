"""How far an estimate can be trusted, in words. Each function takes a result of one target."""

from typing import Any

import numpy as np
import xarray as xr

from netcs_jax.report.spelling import figures, spelled

_MOST_NAMED = 6


def percent(share: Any) -> str:
    return f"{round(100 * float(share))} %".replace("-", "−")


def _skill(scores: xr.DataArray) -> str:
    skill, low, high, _ = scores.values
    return (
        f"{percent(skill)} ({percent(low)[:-2]} to {percent(high)})"
        if np.isfinite(low)
        else percent(skill)
    )


def headline(one: xr.Dataset) -> str:
    at = one["estimate"].sel(weighting="weighted").to_series().map(figures)
    found = f"{_subject(one)}: {at['median']}, likely {at['likely_low']} to {at['likely_high']}."
    if one["skill"].isnull():
        return f"{found} The skill of these weights is untested."
    by_model, by_family = one["perfect_model"].sel(forecast="weighted")
    if by_model.sel(score="skill_high") < 0:
        return f"{found} These weights have no skill, and do worse than equal: {_skill(by_model)}."
    if not one["has_skill"]:
        return f"{found} The skill of these weights cannot be told from zero: {_skill(by_model)}."
    found += f" These weights have skill, {_skill(by_model)}, and cover {percent(one['coverage'])}."
    if by_family.sel(score="skill_low") <= 0:
        found += f" Without a model's family it cannot be told from zero: {_skill(by_family)}."
    return found


def test_table(one: xr.Dataset) -> dict[str, list[str]]:
    """The perfect-model test, or nothing where there is none."""
    rows = [
        (
            f"{scores['forecast'].item()}",
            scores["left_out"].item(),
            "–" if scores["forecast"] == "equal" else _skill(scores),
            percent(scores.sel(score="coverage")),
        )
        for of_forecast in one["perfect_model"]
        for scores in of_forecast
        if scores.sel(score="coverage").notnull()
    ]
    titles = "Perfect-model test", "Left out", "CRPS skill (5–95 %)", "In the 10–90 % range"
    return dict(zip(titles, map(list, zip(*rows, strict=True)), strict=False))


def robustness(one: xr.Dataset) -> list[str]:
    """How far the median moves, and which models it rests on."""
    moves = [
        f"{spelled(each['varied'].item())} {' to '.join(map(figures, each.values))}"
        for each in one["median_range"].dropna("varied")
    ]
    weights = one["weight"].to_series().sort_values(ascending=False, kind="stable")
    half = weights[: int(np.searchsorted(weights.cumsum(), 0.5 - 1e-9)) + 1]
    named = ", ".join(f"{model} {percent(weight)}" for model, weight in half[:_MOST_NAMED].items())
    more = f" and {len(half) - _MOST_NAMED} more" if len(half) > _MOST_NAMED else ""
    rests = f"Half of the weight is on {named}{more}."
    shifts = np.abs(
        one["median_without"].values
        - one["estimate"].sel(weighting="weighted", statistic="median").item()
    )
    if np.isfinite(shifts).any():
        most = one.isel(model=np.nanargmax(shifts))
        median = figures(float(most["median_without"]))
        rests += f" Without {most['model'].item()} the median is {median}."
    return [*([f"The median with other {'; '.join(moves)}."] if moves else []), rests]


def widths(one: xr.Dataset) -> str:
    """The rule, and whichever settings the result holds."""
    names, sigmas = list(map(spelled, one["diagnostic"].values)), one["sigma_d"].values
    shares = (f"{name} {percent(x)}" for name, x in zip(names, one["share"].values, strict=True))
    parts = [f"{spelled(one.attrs['weighting'])} on {', '.join(shares)}"]
    if not np.isnan(sigmas).all():
        listed = ", ".join(f"{sigma:.2f}".replace("inf", "none") for sigma in sigmas)
        parts.append(f"{'given' if one['sigma_given'] else 'calibrated'} σ {listed}")
    if "sigma_s" in one:
        parts.append(f"σ_S {float(one['sigma_s']):.2f}")
    if "equal_share" in one:
        parts.append(f"{percent(one['equal_share'])} is spread equally")
    return "; ".join(parts)


def estimate_table(one: xr.Dataset) -> dict[str, list[str]]:
    """Equal weights, the weights, and the line where there is one."""
    rows = {each["weighting"].item(): each for each in one["estimate"]}
    if one["linear_estimate"].notnull().all():
        rows[f"linear in {spelled(one.attrs['linear_predictor'])}"] = one["linear_estimate"]
    at = [each.to_series().map(figures) for each in rows.values()]
    table = {
        "Estimate": list(rows),
        "Mean": [x["mean"] for x in at],
        "Median": [x["median"] for x in at],
        "Likely (17–83 %)": [f"{x['likely_low']} to {x['likely_high']}" for x in at],
        "Very likely (5–95 %)": [f"{x['very_likely_low']} to {x['very_likely_high']}" for x in at],
    }
    if "truth" in one and "pairwise_f1" not in one:
        table["Truth"] = [figures(float(one["truth"]))] * len(at)
    return table


def _subject(one: xr.Dataset) -> str:
    name = one["target"].item()
    return "The mean of " * any(v.attrs.get("target") == name for v in one.values()) + name


def basis(one: xr.Dataset) -> str:
    return (
        f"{_subject(one)} from {int((one['weight'] > 0).sum())} models, "
        f"{float(one['effective_models']):.1f} in effect; {widths(one)}"
    )
