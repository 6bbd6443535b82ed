"""One scoring, repeated over seeds and levels of difficulty."""

from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from tqdm.auto import tqdm

from netcs_jax.data.results import provenance
from netcs_jax.errors import InputError, some
from netcs_jax.workflows.edge import Whole
from netcs_jax.workflows.scoring.table import score_table

Seeds = Sequence[Whole] | np.ndarray
Difficulty = Mapping[str, Sequence[Any] | np.ndarray]
"""One argument of the synthetic world and the values to try, such as {"noise": [0.5, 1, 2]}."""


def sweep(
    score: Callable[..., xr.Dataset],
    seeds: Seeds,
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
    for years in levels if name == "years" else [world.get("years", (0, 0))]:
        if np.shape(years) != (2,):
            raise InputError(f"years are a first and a last year, not {years}")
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


def recorded(
    scores: xr.Dataset, maker: str, world: dict[str, Any], show: bool, **settings: Any
) -> xr.Dataset:
    """As a result that says what world it is of."""
    call = f"{maker}({', '.join(f'{name}={value!r}' for name, value in world.items())})"
    synthetic = f"The data is synthetic: {call}. It says nothing about the Earth."
    given = {name: value for name, value in settings.items() if value}
    return shown(scores.assign_attrs(provenance("scores", synthetic=synthetic, **given)), show)


def shown(scores: xr.Dataset, show: bool) -> xr.Dataset:
    if show:
        print(f"{score_table(scores)}\n{scores.attrs.get('notes', '')}".rstrip())
    return scores


def along_methods(scores: dict[str, dict[str, Any]]) -> xr.Dataset:
    return pd.DataFrame(scores, dtype=float).T.rename_axis("method_name").to_xarray()
