"""A user's function as a method of adjustment, and fitted methods as a result's variable."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from typing import Any

import equinox as eqx
import jax
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.adjustment.sample import BY_TIME, Sample
from netcs_jax.errors import InputError
from netcs_jax.workflows.methods import Fits


class FromFunction(core.Adjustment):
    """`function(train, run)`, or anything with a `fit`. It never sees a step that is hidden."""

    function: Any

    def fit(self, sample: Sample) -> Callable[[Sample], Any]:
        sample = read_only(sample)
        kept = np.isfinite(sample.temperature).any(axis=1)
        rows = {name: getattr(sample, name)[kept] for name in BY_TIME}
        shown = read_only(replace(sample, past=None, past_circulation=None, **rows))
        if isinstance(self.function, Fits):
            return self.function.fit(shown)
        return partial(_checked, self.function, shown)


def read_only(sample: Sample) -> Sample:
    """A user's method must not change what the result and the other methods see."""
    arrays = {k: v for k, v in vars(sample).items() if isinstance(v, np.ndarray | jax.Array)}
    return replace(sample, **{k: np.broadcast_to(v, v.shape) for k, v in arrays.items()})  # pyright: ignore[reportArgumentType]


def _checked(function: Callable, train: Sample, run: Sample) -> np.ndarray:
    dynamic = np.array(function(train, read_only(run)), float)
    if dynamic.shape != run.temperature.shape:
        raise InputError(
            f"The method must return the dynamic part as [time, target], of shape "
            f"{run.temperature.shape}, not {dynamic.shape}"
        )
    return dynamic


def fit_key(method: str, member: Any) -> str:
    return method if member is None else f"{method} of member {member}"


def fit_variable(fits: dict[str, Any]) -> xr.Variable:
    """The fits' arrays end to end, with their classes and shapes as JSON. No code is stored."""
    arrays, structure = [np.zeros(0)], {}

    def described(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            arrays.append(np.asarray(value, float).ravel())
            return {"array": [sum(map(len, arrays[:-1])), value.shape, value.dtype.name]}
        if isinstance(value, eqx.Module):
            parts = {each.name: described(getattr(value, each.name)) for each in fields(value)}
            return {"module": [_class_name(type(value)), parts]}
        if type(value) in (list, tuple):
            return {type(value).__name__: list(map(described, value))}
        if value is None or isinstance(value, int | float | str):
            return {"value": value}
        raise TypeError

    for name, fitted in fits.items():
        with suppress(TypeError):
            structure[name] = described(fitted)
    return xr.Variable("fit_value", np.concatenate(arrays), {"structure": json.dumps(structure)})


def stored_fit(result: xr.Dataset) -> Any:
    if "fit_values" not in result:
        raise InputError("The result is from before fits were kept; run adjust again")
    if result["method_name"].size > 1:
        raise InputError("The result has several methods; select one with .sel(method_name=...)")
    values, name = result["fit_values"], result["method_name"].item()
    structures = json.loads(values.attrs["structure"])
    if name not in structures and "member" in result.coords:
        if result["member"].size > 1:
            raise InputError("Each member has its own fit; select one with .sel(member=...)")
        name = fit_key(name, result["member"].item())
    if (structure := structures.get(name)) is None:
        raise InputError(
            f"The fit of {name} was not kept: it is no eqx.Module of arrays and numbers"
        )
    classes = {_class_name(kind): kind for kind in _subclasses(eqx.Module)}

    def built(node: dict[str, Any]) -> Any:
        [(kind, content)] = node.items()
        if kind == "array":
            start, shape, dtype = content
            return (
                values.values[start : start + np.prod(shape, dtype=int)]
                .reshape(shape)
                .astype(dtype)
            )
        if kind == "module":
            if content[0] not in classes:
                raise InputError(f"The fit of {name} needs {content[0]}; define or import it first")
            module = object.__new__(classes[content[0]])
            vars(module).update({field: built(part) for field, part in content[1].items()})
            return module
        return (
            content
            if kind == "value"
            else {"list": list, "tuple": tuple}[kind](map(built, content))
        )

    return built(structure)


def _class_name(kind: type) -> str:
    """Ours leave out their module, which may move."""
    ours = kind.__module__.startswith("netcs_jax.")
    return kind.__qualname__ if ours else f"{kind.__module__}.{kind.__qualname__}"


def _subclasses(kind: type) -> Iterator[type]:
    for each in kind.__subclasses__():
        yield from (each, *_subclasses(each))
