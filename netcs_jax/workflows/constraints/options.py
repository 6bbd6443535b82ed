"""The user's choices for a weighting, checked before any long work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.data.tables.distances import NETCS_DIAGNOSTICS, TREND_DIAGNOSTICS, Distances
from netcs_jax.data.tables.predictors import Signed
from netcs_jax.data.tables.reading import name_key
from netcs_jax.errors import InputError
from netcs_jax.workflows import methods
from netcs_jax.workflows.constraints.functions import FromFunction
from netcs_jax.workflows.constraints.headline import Regressors
from netcs_jax.workflows.constraints.problem import Problem
from netcs_jax.workflows.constraints.robustness import MAX_RESAMPLES
from netcs_jax.workflows.edge import Number, Whole
from netcs_jax.workflows.methods import CONSTRAINTS

Weighting = str | Callable | core.Constraint
Shares = str | Sequence[str] | Mapping[str, Number]
Sigma = Number | Mapping[str, Number | Sequence[Number] | Mapping[str, Number]]


@dataclass(frozen=True)
class Options:
    weighting: Weighting = "netcs"
    diagnostics: Shares | None = None
    independence: Shares | None = None
    sigma: Sigma | None = None
    sigma_s: Number | None = None
    resamples: Whole = 1000
    seed: Whole = 0

    def __post_init__(self) -> None:
        shares = self.diagnostics if isinstance(self.diagnostics, Mapping) else None
        given = {name: vars(self)[name] for name in ("independence", "sigma", "sigma_s")}
        methods.require_takers([self.method], "weighting", CONSTRAINTS, shares=shares, **given)
        if self.sigma_s is not None and not 0 < self.sigma_s < np.inf:
            raise InputError(f"sigma_s must be positive, not {self.sigma_s}")
        if not 0 <= self.resamples <= MAX_RESAMPLES or self.seed < 0:
            raise InputError(
                f"resamples must lie between 0 and {MAX_RESAMPLES:,}, and seed not be negative"
            )
        for option in (self.diagnostics, self.independence):
            _shares(option)

    @cached_property
    def method(self) -> core.Constraint:
        found = methods.looked_up(self.weighting, CONSTRAINTS)
        return found if isinstance(found, core.Constraint) else FromFunction(found)

    @property
    def name(self) -> str:
        return "function " * isinstance(self.method, FromFunction) + methods.name_of(self.weighting)

    @property
    def wanted(self) -> list[str] | None:
        """All the diagnostics that are named, if those of performance are."""
        names = [*_shares(self.diagnostics), *_shares(self.independence)]
        return None if self.diagnostics is None else names

    def require_among(self, held: Sequence[str]) -> None:
        if unknown := [
            x for x in (*_shares(self.diagnostics), *_shares(self.independence)) if x not in held
        ]:
            raise InputError(f"diagnostics must be among {', '.join(held)}, not {unknown}")

    def problem(self, source: Distances) -> Problem:
        held = source.diagnostics
        self.require_among(list(held))
        usual = source.usual
        if self.method.chooses_diagnostics and "wwd" in usual:
            trends = (name for name in TREND_DIAGNOSTICS if name in held and held[name].known)
            usual = [*usual, *trends]
        shares = _shares(self.diagnostics) or dict.fromkeys(usual, 1.0)
        paired = {name: share for name, share in shares.items() if held[name].pairwise is not None}
        independence = _shares(self.independence) or paired
        if methods.takes(self.method, "independence") and (
            not independence or any(held[x].pairwise is None for x in independence)
        ):
            raise InputError(
                f"Independence needs the distances between members, which {source.origin} lacks"
            )
        for name in shares | independence:
            each = held[name]
            wrong = ~_is_distance(each.by_reference).all(axis=1)
            if each.pairwise is not None:
                itself = np.eye(len(source.model), dtype=bool)
                wrong |= ~(_is_distance(each.pairwise) | itself).all(axis=1)
            for model in source.model[wrong][:1]:
                raise InputError(f"{source.origin}: a {name} of {model} is missing or negative")
        return Problem(source, shares, independence)

    def method_for(self, problem: Problem, sigma: np.ndarray | None) -> core.Constraint:
        """The method with these options, for one target."""
        shares = np.array(list(problem.shares.values()))
        mixed = isinstance(self.diagnostics, Mapping)
        alike = np.array(list(problem.independence.values()))
        return methods.with_options(
            self.method,
            sigma=sigma,
            sigma_s=self.sigma_s and np.array(self.sigma_s, float),
            shares=shares if mixed else None,
            independence=alike if mixed or self.independence else None,
            labels=xr.Dataset(coords={"diagnostic": list(problem.shares), "model": problem.models}),
        )

    def narrowed(
        self, method: core.Constraint, problem: Problem, shares: dict[str, float]
    ) -> tuple[core.Constraint, Problem]:
        """Both with only these diagnostics of performance."""
        kept = np.array([name in shares for name in problem.shares])
        narrow = replace(problem, shares=shares)
        own: dict = {name: getattr(method, name, None) for name in ("sigma", "shares")}
        own = {name: np.asarray(x)[kept] for name, x in own.items() if np.shape(x) == kept.shape}
        labels = xr.Dataset(coords={"diagnostic": list(shares), "model": problem.models})
        return methods.with_options(method, labels=labels, **own), narrow

    def regressors(self, problem: Problem, own: dict[str, Signed]) -> Regressors:
        """Those of the diagnostics that are named, or else of all; and the user's `own`."""
        held = problem.source.diagnostics
        signed = {name: held[name].signed for name in (*problem.shares, *held)}
        kinds = {name: each for name, each in signed.items() if each} | own
        named = problem.shares if self.diagnostics else held
        # The line takes the first that is a single number.
        order = sorted(
            kinds, key=lambda name: len(kinds[name].names) > 1 or name in NETCS_DIAGNOSTICS
        )
        used = [*(name for name in named if not held[name].by_chance), *own]
        return Regressors({name: kinds[name] for name in order}, used)

    def fixed_sigmas(self, targets: list[str], diagnostics: list[str]) -> dict[str, np.ndarray]:
        sigma: Any = self.sigma
        if sigma is None:
            return {}
        spelling, fixed = {name_key(target): target for target in targets}, {}
        for name, widths in (
            sigma if isinstance(sigma, Mapping) else dict.fromkeys(targets, sigma)
        ).items():
            if name_key(name) not in spelling:
                raise InputError(f"sigma names {name}, but the targets are {', '.join(targets)}")
            if isinstance(widths, Mapping):
                named = {name_key(key): width for key, width in widths.items()}
                widths = [named[d] for d in diagnostics] if set(named) == set(diagnostics) else []
            widths = np.array(widths, float).ravel()
            if len(widths) not in (1, len(diagnostics)) or not np.all(
                (widths > 0) & np.isfinite(widths)
            ):
                raise InputError(
                    f"sigma for {name} must be one positive number, or one for each of "
                    + ", ".join(diagnostics)
                )
            fixed[spelling[name_key(name)]] = np.resize(widths, len(diagnostics))
        return fixed


def _is_distance(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values) & (values >= 0)


def _shares(given: Shares | None) -> dict[str, float]:
    if given is None:
        return {}
    listed = [given] if isinstance(given, str) else given
    pairs = listed.items() if isinstance(listed, Mapping) else ((name, 1) for name in listed)
    shares = {name_key(name): float(share) for name, share in pairs}
    if not shares or not all(0 < share < np.inf for share in shares.values()):
        raise InputError(
            f"diagnostics must be one or more names, with positive shares, not {given}"
        )
    return shares
