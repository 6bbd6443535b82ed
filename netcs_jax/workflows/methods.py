"""One method or several, ours or the user's, each under a name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from netcs_jax.errors import InputError

Methods = str | Callable | Sequence[str | Callable] | Mapping[str, str | Callable]
"""The name of one of ours or a function, or a list of them, or a mapping that names them."""

_SPELLINGS = {"u-net": "unet", "analogs": "analogues", "analogue": "analogues"}


def named(
    methods: Methods, ours: Mapping[str, Any], adapt: Callable[[Callable], Any] = lambda x: x
) -> dict[str, Any]:
    """The methods by name: a string's entry in `ours`, and what `adapt` makes of a function."""
    listed = [methods] if isinstance(methods, str) or callable(methods) else methods
    found = {}
    for key, each in listed.items() if isinstance(listed, Mapping) else ((None, x) for x in listed):
        if isinstance(each, str):
            name = _SPELLINGS.get(each.strip().lower(), each.strip().lower())
            if name not in ours:
                raise InputError(
                    f"A method is a function or one of {', '.join(ours)}, not {each!r}"
                )
            method = ours[name]
        else:
            name, method = getattr(each, "__name__", "custom"), adapt(each)
        if (name := key or name) in found:
            raise InputError(f"Two methods are named {name}; pass a mapping from names to methods")
        found[name] = method
    if not found:
        raise InputError("No method is given")
    return found
