"""The names of our methods, and how a name, a value or a function becomes a member of a family."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, Protocol, runtime_checkable

from netcs_jax import core
from netcs_jax.errors import InputError

DISCOVERY = {"pcmci": core.PCMCI, "pcmci_plus": core.PCMCIPlus}
CONSTRAINTS = {
    "netcs": core.NetCS,
    "climwip": core.ClimWIP,
    "learned": core.Learned,
    "equal": core.Equal,
    "regression": core.Regression,
}
ADJUSTMENTS = {
    "blend": core.Blend,
    "ridge": core.Ridge,
    "analogues": core.ConstructedAnalogues,
    "dea": core.DEA,
    "unet": core.UNetAdjustment,
    "memory": core.Memory,
}
OUR_NAMES = {kind: name for name, kind in (DISCOVERY | CONSTRAINTS | ADJUSTMENTS).items()}
_SPELLINGS = {
    "u-net": "unet",
    "analogs": "analogues",
    "analogue": "analogues",
    "pcmci+": "pcmci_plus",
}


@runtime_checkable
class Fits(Protocol):
    def fit(self, *args: Any) -> Any: ...


Method = str | Callable | Fits
"""The name of one of ours, a member of a family, or a function."""

Methods = Method | Sequence[Method] | Mapping[str, Method]


def is_one(methods: Methods) -> bool:
    return isinstance(methods, str) or not isinstance(methods, Sequence | Mapping)


def name_of(method: Any) -> str:
    if isinstance(method, str):
        return _SPELLINGS.get(method.strip().lower(), method.strip().lower())
    unnamed = type(method).__name__.replace("partial", "custom")
    return OUR_NAMES.get(type(method)) or getattr(method, "__name__", unnamed)


def looked_up(method: Any, ours: Mapping[str, Callable[[], Any]]) -> Any:
    """What a name stands for in `ours`; anything else as it is."""
    if isinstance(method, str) and name_of(method) not in ours:
        raise InputError(f"A method is your own or one of {', '.join(ours)}, not {method!r}")
    if isinstance(method, type):
        raise InputError(f"{method.__name__} is a class; pass {method.__name__}(...)")
    return ours[name_of(method)]() if isinstance(method, str) else method


def named(methods: Any, ours: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
    """One method or several, each under its name."""
    listed, found = [methods] if is_one(methods) else methods, {}
    for key, each in listed.items() if isinstance(listed, Mapping) else ((None, x) for x in listed):
        if (name := key or name_of(each)) in found:
            raise InputError(f"Two methods are named {name}; pass a mapping from names to methods")
        found[name] = looked_up(each, ours)
    if not found:
        raise InputError("No method is given")
    return found


def takes(method: Any, option: str) -> bool:
    return option in {each.name for each in fields(method)}


def require_takers(
    methods: Sequence[Any], kind: str, ours: Mapping[str, Any], **options: Any
) -> None:
    """Refuse an option that is given, and that none of the methods has."""
    for option, value in options.items():
        if value is not None and not any(takes(method, option) for method in methods):
            takers = " or ".join(name for name, each in ours.items() if takes(each, option))
            raise InputError(f"{option} is for the {kind} {takers}")


def with_options(method: Any, **options: Any) -> Any:
    """The method with those of the options that it has, and that are not None."""
    own = {name: x for name, x in options.items() if x is not None and takes(method, name)}
    try:
        return replace(method, **own) if own else method
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from error
