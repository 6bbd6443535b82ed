"""One scoring, repeated over seeds and levels of difficulty."""

from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from tqdm.auto import tqdm

from netcs_jax.errors import InputError, some
from netcs_jax.studies.edge import Whole

Methods = str | Callable | Sequence[str | Callable] | Mapping[str, str | Callable]
"""The name of one of ours or a function, or a list of them, or a mapping that names them."""

Difficulty = Mapping[str, Sequence[Any] | np.ndarray]
"""One argument of the synthetic world and the values to try, such as {"noise": [0.5, 1, 2]}."""


def named(methods: Methods, ours: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The methods by name. With `ours`, a string becomes the function that it stands for."""
    listed = [methods] if isinstance(methods, str) or callable(methods) else methods
    names = [x if isinstance(x, str) else getattr(x, "__name__", "custom") for x in listed]
    if not 0 < len(set(names)) == len(names):
        raise InputError("Give one or more methods with different names; a mapping names them")
    found = dict(listed if isinstance(listed, Mapping) else zip(names, listed, strict=True))
    for name, method in found.items():
        if ours is not None and isinstance(method, str):
            if method.lower() not in ours:
                raise InputError(
                    f"A method is a function or one of {', '.join(ours)}, not {method!r}"
                )
            found[name] = ours[method.lower()]
    return found


def sweep(
    score: Callable[..., xr.Dataset],
    seeds: Sequence[Whole],
    difficulty: Difficulty | None,
    world: dict[str, Any],
    progress: bool,
    *makers: Callable,
) -> xr.Dataset:
    """`score(seed, **world)` along the new last dimensions: that of `difficulty`, and `seed`.

    The arguments of the world are those of its `makers`.
    """
    known = {x for make in makers for x in signature(make).parameters} - {"seed", "run", "options"}
    if unknown := {*world, *(difficulty or {})} - known:
        raise InputError(f"This world has no {some(unknown)}, only {some(known, 20)}")
    if difficulty is not None and (len(difficulty) != 1 or difficulty.keys() & world.keys()):
        raise InputError("difficulty varies one argument of the world, which is not also fixed")
    [(name, levels)] = (difficulty or {"": [None]}).items()
    if not (len(seeds) and len(levels)):
        raise InputError("Give at least one seed and one level of difficulty")
    levels, rows = levels.tolist() if isinstance(levels, np.ndarray) else levels, []
    with tqdm(desc="Worlds", total=len(levels) * len(seeds), disable=not progress) as bar:
        for level in levels:
            scores = []
            for seed in seeds:
                scores.append(score(int(seed), **world, **({name: level} if name else {})))
                bar.update()
            rows.append(xr.concat(scores, pd.Index(seeds, name="seed")))
    if not name:
        return rows[0].transpose(..., "seed")
    labels = [level if np.isscalar(level) else str(level) for level in levels]
    table = xr.concat(rows, pd.Index(labels, name=name)).transpose(..., name, "seed")
    return table.assign_attrs(difficulty=name)


def by_method(scores: dict[str, dict[str, Any]]) -> xr.Dataset:
    return pd.DataFrame(scores, dtype=float).T.rename_axis("method_name").to_xarray()


def as_text(scores: xr.Dataset) -> str:
    """The mean and standard deviation over seeds, with a row a method."""

    def cell(values: pd.Series) -> str:
        return f"{values.mean():.2f}" + f" ± {values.std():.2f}" * (len(values) > 1)

    dims = [str(dim) for dim in next(iter(scores.values())).dims if dim != "seed"]
    rows = scores.to_dataframe([*dims[::-1], *{"seed"} & scores.sizes.keys()])
    return rows.groupby(dims[::-1], sort=False).agg(cell).to_string()
