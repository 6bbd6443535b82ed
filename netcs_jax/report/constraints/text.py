"""How far an estimate can be trusted, in words. Each function takes a result of one target."""

from typing import Any

import numpy as np
import xarray as xr

from netcs_jax.report.spelling import figures, spelled, spelled_list
from netcs_jax.report.views import is_scenario, units_of

_MOST_NAMED = 6
_LEAST_NAMED = 0.05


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
    """The one answer, what it rests on, and its skill."""
    if one["best_estimate"].isnull().all():
        return f"{_answer(one, one['estimate'].sel(weighting='weighted'))} {weights_verdict(one)}"
    scores = one["perfect_model"].sel(forecast="best", left_out="family")
    shares = one["best_share"].to_series()
    tested = one["perfect_model"].sel(forecast=["weighted", "regression"], left_out="family")
    if scores[0].isnull() or tested.isnull().all():
        verdict = "This is the unconstrained range, since any constraint is untested."
    elif shares["unconstrained"] == 1:
        verdict = f"This is the unconstrained range: the evidence shows no skill, {_skill(scores)}."
    else:
        sources = {
            "regression": f"the regression on {spelled_list(one.attrs.get('regression_on', ''))}",
            "weighted": f"the {spelled(one.attrs.get('weighting'))} weights",
            "unconstrained": "the unconstrained range",
        }
        used = shares[shares >= _LEAST_NAMED].sort_values(ascending=False)
        parts = (sources[str(x)] + f" ({percent(s)})" * (len(used) > 1) for x, s in used.items())
        skill = "is" if one["best_has_skill"] else "cannot be told from zero:"
        verdict = (
            f"It rests on {' and '.join(parts)}. With families left out, its skill {skill} "
            f"{_skill(scores)}, and its 10–90 % range covers {percent(one['best_coverage'])}."
        )
        if (
            "predictor" in one.dims
            and (2 * one["predictor_error"] > one["predictor_value"].std("model")).all()
        ):
            verdict += " That test leaves out the observed error, which is large here."
    if outside := one["best_outside"].item():
        effect = ", which widens the estimate" * bool(shares["unconstrained"] < 1)
        verdict += f" The observed {spelled_list(outside)} lies outside the models' range{effect}."
    return f"{_answer(one, one['best_estimate'])} {verdict}"


def _answer(one: xr.Dataset, statistics: xr.DataArray) -> str:
    at, units = statistics.to_series().map(figures), units_of(one, one["target"].item())
    return (
        f"{_subject(one)}: {at['median']}{f' {units}'.rstrip()}, likely {at['likely_low']} to "
        f"{at['likely_high']} (17–83 %)."
    )


def added(one: xr.Dataset) -> list[str]:
    """What the other evidence adds to the trend."""
    if one["added_skill"].isnull():
        return []
    skill, low, high = (percent(x)[:-2] for x in (one["added_skill"], *one["added_skill_range"]))
    what = "the networks add" if "ACE" in str(one["predictor"].values) else "the rest adds"
    return [f"To the trend alone, {what} skill of {skill} % ({low} to {high} %)."]


def weights_verdict(one: xr.Dataset) -> str:
    if one["skill"].isnull():
        return "The skill of these weights is untested."
    by_model, by_family = one["perfect_model"].sel(forecast="weighted")
    if by_family[0].isnull():
        return f"These weights score {_skill(by_model)}, but are untested with families left out."
    if by_family.sel(score="skill_high") < 0:
        return f"These weights have no skill, and do worse than equal: {_skill(by_family)}."
    if not by_family.sel(score="skill_low") > 0:
        return f"The skill of these weights cannot be told from zero: {_skill(by_family)}."
    return f"These weights have skill: {_skill(by_family)}."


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
    if "weight" not in one or (one["weight"] < 0).any():
        return added(one)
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
    moved = [f"The weighted median with other {'; '.join(moves)}."] * bool(moves)
    return [*added(one), weights_verdict(one), *moved, rests]


def widths(one: xr.Dataset) -> str:
    """The rule, and whichever settings the result holds."""
    if one.attrs["weighting"] == "regression":
        return f"regression on {spelled_list(one.attrs['regression_on'])}"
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
    """The best estimate, and beside it each recipe by name."""
    rows = {"best": one["best_estimate"], "unconstrained": one["unconstrained_estimate"]}
    names = {"equal": "equal weights", "weighted": f"{spelled(one.attrs.get('weighting'))} weights"}
    for each in reversed(list(one["estimate"])):
        rows[names[each["weighting"].item()]] = each
    for each in one.get("estimate_by_reference", ()):
        rows[f"{names['weighted']}, {each['reference'].item()} alone"] = each
    rows["regression"] = one["regression_estimate"]
    rows[f"linear in {spelled(one.attrs.get('linear_predictor'))}"] = one["linear_estimate"]
    rows = {name: x for name, x in rows.items() if x.notnull().all()}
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
    if is_scenario(one):
        period, baseline = ("{}–{}".format(*one.attrs[x]) for x in ("period", "baseline"))
        return f"{name}, {period} less {baseline}"
    return "The mean of " * any(v.attrs.get("target") == name for v in one.values()) + name


def basis(one: xr.Dataset) -> str:
    found = f"{_subject(one)} from {int(one['target_value'].count())} models"
    if "weight" not in one:
        return found
    return f"{found}, {float(one['effective_models']):.1f} in effect; {widths(one)}"
