"""A function's annotations, enforced: those of arrays by jaxtyping, and the others by beartype."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar, cast, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from beartype import BeartypeConf
from beartype.door import is_bearable
from jaxtyping import Bool, Int, Real, Shaped, jaxtyped

from netcs_jax.core.arrays import is_traced

Function = TypeVar("Function", bound=Callable[..., Any])

_INT_IS_FLOAT = BeartypeConf(is_pep484_tower=True)
_DTYPES = {Real: (float, "real"), Int: (int, "whole"), Bool: (bool, "boolean")}


def compiled(*static: str) -> Callable[[Function], Function]:
    """`jax.jit` with the named static options, at full matmul precision (GPUs default to less).

    Arguments are checked while it traces, and arrays arrive in JAX's canonical dtypes.
    """

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def precise(*args: Any, **kwargs: Any) -> Any:
            with jax.default_matmul_precision("highest"):
                return checked(function, canonical=True)(*args, **kwargs)

        return cast(Function, jax.jit(precise, static_argnames=static))

    return decorate


def checked(function: Function, canonical: bool = False) -> Function:
    """Check the arguments of each call. Lists and labelled arrays arrive as plain arrays."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def with_checks(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs)
        if canonical:
            given.apply_defaults()
        with jaxtyped("context"):
            for name, value in given.arguments.items():
                hint = function.__annotations__.get(name, Any)
                given.arguments[name] = _conformed(name, value, hint, canonical)
        return function(*given.args, **given.kwargs)

    return cast(Function, with_checks)


class Method(eqx.Module):
    """A method as a value. Its fields are its options, and are checked as arguments are."""

    def __check_init__(self) -> None:
        for option in fields(self):
            _conformed(option.name, getattr(self, option.name), option.type, False)

    @property
    def options(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(self)}


@functools.cache
def _arrays_in(hint: Any) -> list[Any]:
    """The annotation's arrays that take NumPy's."""
    return [x for x in get_args(hint) if getattr(x, "array_type", None) is np.ndarray]


def _conformed(name: str, value: Any, hint: Any, canonical: bool) -> Any:
    numbers = isinstance(value, list | tuple | range | int | float) or hasattr(value, "__array__")
    if not (numbers and _arrays_in(hint)):
        value = value.item() if isinstance(value, np.generic) else value
        if not is_bearable(value, hint, conf=_INT_IS_FLOAT) or (hint, type(value)) == (int, bool):
            kind = "numbers" if _arrays_in(hint) else getattr(hint, "__name__", hint)
            raise TypeError(f"{name} must be {kind}, not {value!r:.60}")
        return value
    stays = isinstance(value, jax.Array) or any(map(is_traced, jax.tree.leaves(value)))
    array = jnp.asarray(value) if stays else np.asarray(value)
    fitting = [x for x in _arrays_in(hint) if isinstance(array, x.dtype[Any, "..."])]
    wanted = (fitting or _arrays_in(hint))[0]
    dtype, words = _DTYPES.get(wanted.dtype, (None, "numbers"))
    # A mask may serve as weights, but True is no threshold.
    if not (fitting or (dtype is float and array.dtype == bool and array.ndim)):
        raise TypeError(f"{name} must be {words}, not {array.dtype}")
    if not isinstance(array, cast(Any, Shaped)[Any, wanted.dim_str]):
        raise ValueError(
            f"{name} must have shape ({', '.join(wanted.dim_str.split())}), not {array.shape}; "
            "an axis has one length in all arguments"
        )
    return jnp.asarray(array, dtype) if canonical else array
