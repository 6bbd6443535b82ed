"""The nodes of an evaluation: each season's rotated modes, and every record's series in them."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.data.grids.grid import Grid
from netcs_jax.errors import InputError, require_within
from netcs_jax.workflows.edge import Whole, require_ok
from netcs_jax.workflows.evaluation.streaming import Record, anomaly_blocks

DEFAULT_ROTATED, DEFAULT_KEPT = 100, 50
MAX_FIELD_VALUES, MAX_PCA_SIDE = 2**29, 16_000
_LEAST_COVER = 0.5


def find_modes(
    record: Record,
    grid: Grid,
    block: int,
    seasons: dict[str, list[int]],
    components: Whole | Sequence[Any] | np.ndarray | None,
    rotated: Whole | None,
    most_by_default: int,
) -> xr.Dataset:
    """`loadings(season, component, lat, lon)`, by PCA and varimax of the record's anomalies."""
    months, n_cells = record.block_months(block), len(grid.area)
    rows = {name: np.flatnonzero(np.isin(months, chosen)) for name, chosen in seasons.items()}
    longest = max(map(len, rows.values()))
    remedy = "choose a coarser resolution, longer blocks or a shorter period"
    require_within(len(months) * n_cells, MAX_FIELD_VALUES, "values for PCA", 12, remedy)
    side = min(longest, n_cells)
    require_within(side, MAX_PCA_SIDE, "steps and cells for PCA", 32 * side, remedy)
    # Single precision halves the one large array, and is finer than the data.
    field = np.concatenate(
        [chunk.astype(np.float32) for chunk in anomaly_blocks(record, grid, block)]
    )
    kept = None if components is None else _indices(components)
    needed = max(int(rotated or 0), 0 if kept is None else int(kept.max()) + 1)
    if rotated is not None and not 2 <= needed <= rotated:
        raise InputError(f"rotated must be at least 2 and hold every component, not {rotated}")
    size = min(int(rotated or max(DEFAULT_ROTATED, needed)), longest, n_cells)

    found = []
    for name, chosen in rows.items():
        padded = np.pad(field[chosen], ((0, longest - len(chosen)), (0, 0)), constant_values=np.nan)
        found.append(jax.device_get(core.varimax(core.pca(padded, size))))
        require_ok(found[-1].status, f"PCA and varimax in season {name}")
        if found[-1].count < max(needed, 2):
            raise InputError(
                f"{max(needed, 2)} components are more than the data's rank, which is "
                f"{found[-1].count} in season {name}"
            )
    if kept is None:
        kept = np.arange(min(DEFAULT_KEPT, most_by_default, *(int(each.count) for each in found)))
    loadings = np.stack([each.loadings.T[kept] for each in found])
    return xr.Dataset(
        {
            "loadings": (
                ("season", "component", "lat", "lon"),
                loadings.reshape(*loadings.shape[:2], *grid.shape),
            ),
            "explained": (
                ("season", "component"),
                [each.variance[kept] / each.total_variance for each in found],
            ),
            "valid": (("lat", "lon"), found[0].valid.reshape(grid.shape)),
        },
        {"season": list(seasons), "component": kept, **grid.coords},
        {"rotated": size, "loadings_from": record.name},
    )


def _indices(components: Whole | Sequence[Any] | np.ndarray) -> np.ndarray:
    kept = np.arange(components) if isinstance(components, Whole) else np.array(components)
    if len(kept) < 2 or kept.dtype.kind != "i" or kept.min() < 0 or len(set(kept)) < len(kept):
        raise InputError(
            f"components must be a number from 2, or distinct indices from 0, not {components}"
        )
    return kept


def component_series(record: Record, grid: Grid, block: int, modes: xr.Dataset) -> np.ndarray:
    """[season, block, component]: the record in each season's modes, at all times of the year."""
    loadings = modes["loadings"].values.reshape(*modes["loadings"].shape[:2], -1).swapaxes(1, 2)
    on_device, valid, series = jax.device_put(loadings), np.zeros(len(grid.area), bool), []
    for chunk in anomaly_blocks(record, grid, block):
        valid |= np.isfinite(chunk).any(axis=0)
        series.append(np.array(_project_seasons(chunk, on_device)))
    cover = valid @ loadings**2
    if cover.min() < _LEAST_COVER:
        season, component = np.unravel_index(cover.argmin(), cover.shape)
        raise InputError(
            f"it lacks most of component {modes['component'].values[component]} in season "
            f"{modes['season'].values[season]}: its valid cells hold {cover.min():.0%} of the "
            "squared loadings. Crop the reference to what all runs cover"
        )
    return np.concatenate(series, axis=1)[:, : record.n_blocks(block)]


_project_seasons = jax.jit(jax.vmap(core.project, in_axes=(None, 0)))
