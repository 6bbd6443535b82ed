"""A result in a few lines of text."""

import xarray as xr

from netcs_jax.report.style import diagnostic_name


def facts(result: xr.Dataset) -> list[str]:
    """What was analysed, in a sentence each."""
    lines = []
    if "member" in result.dims:
        first, last = result.attrs["period"]
        lines.append(
            f"{result.sizes['member']} members of {len(set(result['member_model'].values))} models "
            f"against {', '.join(result['reference'].values)}, {first}–{last}."
        )
    elif "model" in result.dims:
        lines.append(
            f"{int(result['model_members'].sum())} members of {result.sizes['model']} models."
        )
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
        lines.append(f"The causal graph has {crossing} lagged links between the regions {nodes}.")
    return lines


def notes(result: xr.Dataset) -> list[str]:
    return result.attrs.get("notes", "").splitlines()


def widths(result: xr.Dataset) -> str:
    """The σ of each diagnostic, for a result of one target."""
    each = result["sigma_d"].to_series().items()
    listed = ", ".join(f"{diagnostic_name(name)} {sigma:.2f}" for name, sigma in each)
    return (
        f"{'given' if result['sigma_given'] else 'calibrated'} σ: {listed.replace(' inf', ' none')}"
    )


def summary(result: xr.Dataset) -> str:
    """The main numbers of any result, as the command line prints them."""
    lines = [result.attrs["synthetic"]] if "synthetic" in result.attrs else []
    lines += facts(result)
    for target in result["target"].values if "estimate" in result else ():
        one = result.sel(target=target)
        lines += [
            "",
            f"{target} from {int((one['weight'] > 0).sum())} models, "
            f"{float(one['effective_models']):.1f} in effect; {widths(one)}",
            f"  {'':9} {'median':>8}   {'likely (17–83 %)':20} very likely (5–95 %)",
        ]
        for weighting in one["weighting"].values:
            at = one["estimate"].sel(weighting=weighting).to_series().map(figures)
            likely = f"{at['likely_low']} to {at['likely_high']}"
            wide = f"{at['very_likely_low']} to {at['very_likely_high']}"
            lines.append(f"  {weighting:9} {at['median']:>8}   {likely:20} {wide}")
        if "truth" in one:
            lines.append(f"  {'truth':9} {figures(float(one['truth'])):>8}")
    if "wwd" in result and "estimate" not in result:
        means = result[["wwd", "d_ace"]].groupby("member_model").mean().sortby("wwd")
        lines += ["", f"  {'nearest models':24} {'WWD':>8} {'D_ACE':>8}"]
        for model, (wwd, d_ace) in means.to_dataframe().head(10).iterrows():
            lines.append(f"  {model:24} {figures(wwd):>8} {figures(d_ace):>8}")
    return "\n".join([*lines, *(["", *notes(result)] if notes(result) else [])])


def figures(value: float) -> str:
    """Four significant figures."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:#.4g}"
