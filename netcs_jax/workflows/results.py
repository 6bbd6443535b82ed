"""Stored results, brought up to today's format."""

import os
from typing import Any

import numpy as np
import xarray as xr
from beartype import beartype

from netcs_jax.data.archive.files import as_dataset
from netcs_jax.data.results import FORMAT_VERSION
from netcs_jax.errors import InputError


@beartype
def open_result(source: str | os.PathLike | xr.Dataset) -> xr.Dataset:
    """Read a saved result of any format, given its file or the folder that holds `result.nc`."""
    result = as_dataset(source, any_suffix=True)
    if not {"format_version", "workflow"} <= set(result.attrs):
        raise InputError(
            f"{result.encoding.get('source', 'The dataset')} is not a result of netcs_jax"
        )
    return upgraded(result)


def upgraded(result: Any) -> Any:
    """A result with all that today's has; anything else as it is. No stored number changes."""
    if (
        stored := getattr(result, "attrs", {}).get("format_version", FORMAT_VERSION)
    ) > FORMAT_VERSION:
        raise InputError(
            f"{result.encoding.get('source', 'The result')} has format {stored}, from a newer "
            f"netcs_jax; this one reads up to {FORMAT_VERSION}"
        )
    if stored == FORMAT_VERSION or not isinstance(result, xr.Dataset):
        return result
    result = result.copy()
    if result.attrs["workflow"] in ("constrain", "evaluate"):
        result.attrs.setdefault("discovery", "pcmci")
    if result.attrs["workflow"] == "adjust" and "valid" in result:
        result.attrs.setdefault("places", int(result["valid"].sum()))
    if "member_signal" in result and "member_trend" not in result:
        result = _with_distances_between_members(result)
    if "member_signal" in result:
        result = _with_details(result)
    if "weight" in result and "skill" not in result:
        result = _with_blank_tests(result)
    if "weight" in result:
        result = _with_blank_headline(result)
    return result.assign_attrs(format_version=FORMAT_VERSION)


def require_whole_period(result: xr.Dataset) -> None:
    """Refuse a result of `adjust` that was cut in time, since its trends were not."""
    steps = result.attrs.get("steps", result.sizes.get("time"))
    same = list(result["year"].values.ravel()[[0, -1]]) == list(result.attrs["period"])
    if not same or result.sizes.get("time", steps) != steps:
        raise InputError(
            "Times were selected, but the trends are of all; run adjust with that period or season"
        )


def _with_distances_between_members(result: xr.Dataset) -> xr.Dataset:
    """The first results of format 1 lack them, and the trends, which only the fields could give."""
    from netcs_jax.workflows.edge import workflow
    from netcs_jax.workflows.netcs.pairwise import with_pairwise

    for kind in ("reference", "member"):
        result[f"{kind}_trend"] = _blank(result, kind, "lat", "lon")
    result.attrs.setdefault("resamples", 1000)
    return workflow(with_pairwise)(result)


def _with_details(result: xr.Dataset) -> xr.Dataset:
    from netcs_jax.workflows.edge import workflow
    from netcs_jax.workflows.netcs.pairwise import with_details

    return workflow(with_details)(result)


def _with_blank_headline(result: xr.Dataset) -> xr.Dataset:
    """`weigh` gives the best estimate anew from a result that holds its distances."""
    from netcs_jax.workflows.constraints.headline import HEADLINE_AXES

    result = result.assign_coords(part=HEADLINE_AXES["part"])
    for name, dims in {
        **{f"{x}_estimate": ("statistic",) for x in ("best", "unconstrained", "regression")},
        **dict.fromkeys(("best_skill", "best_coverage", "added_skill"), ()),
        "best_share": ("part",),
        "added_skill_range": ("bound",),
    }.items():
        result[name] = _blank(result, "target", *dims)
    result["best_has_skill"] = result["best_skill"].notnull()
    result["best_outside"] = "target", np.full(result.sizes["target"], "")
    return result


def _with_blank_tests(result: xr.Dataset) -> xr.Dataset:
    """They lack the tests of their weights too, which were netCS's with equal shares."""
    from netcs_jax.workflows.constraints.workflow import AXES

    result = result.assign_coords(AXES).assign_attrs(weighting="netcs")
    for name, dims in {
        "skill": (),
        "coverage": (),
        "perfect_model": ("forecast", "left_out", "score"),
        "left_out_range": ("model", "percentile"),
        "linear_estimate": ("statistic",),
        "median_range": ("varied", "bound"),
        "median_without": ("model",),
    }.items():
        result[name] = _blank(result, "target", *dims)
    result["has_skill"] = result["skill"].notnull()
    result["share"] = xr.full_like(result["sigma_d"], 1 / result.sizes["diagnostic"])
    for name, dim in (("model_family", "model"), ("listed_family", "listed_model")):
        if dim in result.dims:
            result[name] = dim, np.full(result.sizes[dim], "")
    return result


def _blank(result: xr.Dataset, *dims: str) -> tuple:
    return dims, np.full([result.sizes[dim] for dim in dims], np.nan)
