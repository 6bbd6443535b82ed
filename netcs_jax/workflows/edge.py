"""Where the labelled workflows meet the core."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np
import xarray as xr
from beartype import beartype

from netcs_jax import core
from netcs_jax.errors import InputError

Parameters = ParamSpec("Parameters")
Value = TypeVar("Value")
Whole = int | np.integer
Number = int | float | np.integer | np.floating


def workflow(function: Callable[Parameters, Value]) -> Callable[Parameters, Value]:
    """Check the arguments' types and compute in float64, whatever JAX is set to outside."""
    checked = beartype(function)

    @functools.wraps(function)
    def in_float64(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Value:
        seed: Any = kwargs.get("seed", 0)
        if isinstance(seed, bool) or (isinstance(seed, Whole) and not 0 <= seed < 2**63):
            raise InputError(f"seed must be a whole number from 0 to 2⁶³ − 1, not {seed}")
        with jax.enable_x64(True):
            return checked(*args, **kwargs)

    return in_float64


def require_ok(status: Any, step: str) -> None:
    """Turn a failed status into an error."""
    if (outcome := core.Status(int(status))) != core.Status.OK:
        raise InputError(f"{step} failed: {outcome.cause}")


def by_model(values: Any, model: Any) -> tuple[np.ndarray, np.ndarray]:
    """The models in order of name, and the means [model, ...] of `values[member, ...]`."""
    models, index = np.unique(np.asarray(model), return_inverse=True)
    with jax.enable_x64(True):
        return models, np.array(core.model_means(np.asarray(values), index, n_models=len(models)))


def model_means(values: xr.DataArray) -> xr.DataArray:
    """`by_model` of an array with the coordinate `member_model`."""
    (member,) = values["member_model"].dims
    values = values.transpose(member, ...)
    models, means = by_model(values.values, values["member_model"].values)
    coords = {name: x for name, x in values.coords.items() if member not in x.dims}
    dims = "model", *values.dims[1:]
    return xr.DataArray(means, coords | {"model": models}, dims, values.name, values.attrs)
