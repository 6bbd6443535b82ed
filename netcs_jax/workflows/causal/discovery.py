"""The method of discovery that a workflow's options choose, and its graphs in a result."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.errors import InputError
from netcs_jax.workflows import methods
from netcs_jax.workflows.methods import DISCOVERY, OUR_NAMES

_STORED = {"link": "links", "value": "val_matrix", "p": "p_matrix"}
_STORED |= {"oriented": "oriented", "conflicting": "conflicting"}


class _Function(core.Discovery):
    function: Callable

    def __call__(self, series: Any, *, keep: Any = None, segment: Any = None) -> core.CausalGraph:
        return self.function(series, keep=keep, segment=segment)


def chosen(discovery: str | Callable, usual: core.PCMCI, **options: Any) -> core.Discovery:
    """The method with the options that are given. "pcmci" is the workflow's `usual` one."""
    ours = {name: partial(kind, usual.tau_max) for name, kind in DISCOVERY.items()}
    method = methods.looked_up(discovery, ours | {OUR_NAMES[core.PCMCI]: lambda: usual})
    if not isinstance(method, core.Discovery):
        method = _Function(getattr(method, "tau_max", usual.tau_max), method)
    options = {name: None if x is None else np.array(x).tolist() for name, x in options.items()}
    methods.require_takers([method], "discovery", DISCOVERY, **options)
    method = methods.with_options(method, **options)
    levels = np.hstack([getattr(method, name, 1) for name in ("alpha", "pc_alpha")])
    if not (np.all((levels > 0) & (levels <= 1)) and method.tau_max >= 1):
        raise InputError("alpha and pc_alpha must lie in (0, 1], and tau_max be positive")
    return method


def recorded(method: core.Discovery) -> dict[str, Any]:
    """As a result's attributes. For one of ours they are all that its graphs depend on."""
    options = method.options if is_ours(method) else {"tau_max": method.tau_max}
    numbers = {name: np.multiply(x, 1) for name, x in options.items() if x is not None}
    own = method.function if isinstance(method, _Function) else method
    return {"discovery": methods.name_of(own), **numbers}


def is_ours(method: core.Discovery) -> bool:
    """The user's own may change from one run of a program to the next, so its work is not kept."""
    return type(method) in OUR_NAMES


def restored(attrs: Mapping[str, Any]) -> core.Discovery:
    if not (kind := DISCOVERY.get(attrs["discovery"])):
        raise InputError(f"The result's graph is from {attrs['discovery']}; pass that as discovery")
    stored = [each for each in fields(kind) if each.name in attrs]
    return kind(
        **{
            x.name: np.array(attrs[x.name], bool if x.type is bool else None).tolist()
            for x in stored
        }
    )


def label_graphs(graphs: core.CausalGraph, prefix: str, *dims: str) -> dict[str, tuple]:
    """The variables of graphs whose leading axes are `dims`."""
    dims, held = (*dims, "cause", "effect", "lag"), vars(graphs)
    return {
        f"{prefix}_{name}": (dims[: held[field].ndim], np.array(held[field]))
        for name, field in _STORED.items()
        if field in held
    }


def stored_graph(result: xr.Dataset) -> core.CausalGraph:
    """The first reference's graph in a result of `constrain`."""
    held = (result.get(f"causal_{name}") for name in _STORED)
    return core.CausalGraph.of(*(x.values for x in held if x is not None))
