"""δ-MAPS regions of a labelled field."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.core.netcs import given_regions
from netcs_jax.core.regions.cells import unit_cells
from netcs_jax.core.regions.network import NETWORK_FDR, NETWORK_LAGS
from netcs_jax.data.archive.ensemble import open_run
from netcs_jax.data.archive.sources import Source
from netcs_jax.data.grids.grid import Grid, nearest_neighbours
from netcs_jax.data.grids.regridding import rectilinear
from netcs_jax.data.results import provenance
from netcs_jax.data.time.months import gaps_note
from netcs_jax.data.units import anomaly_units
from netcs_jax.errors import InputError, naming, require_within
from netcs_jax.workflows.edge import Number, Whole, require_ok, workflow
from netcs_jax.workflows.netcs.reduction import regridded

RESOLUTION = 2.0
MIN_MONTHS = 36
MAX_VALUES = 400_000_000
NO_REGION = "no region found"
NO_LINKS = "No two regions are significantly correlated, so every strength is zero"


@workflow
def find_regions(
    anomalies: Source,
    *,
    delta: Number | None = None,
    k: Whole = 8,
    latitudes: Sequence[Number] = (-60, 60),
    seed: Whole = 0,
) -> xr.Dataset:
    """Find δ-MAPS regions, their signals and their network in monthly anomalies.

    Args:
        anomalies: from `anomalies`; a field that still has its seasonal cycle is refused. A
            curvilinear or unstructured grid is interpolated to 2°.
        delta: the mean pairwise correlation that a region must exceed; estimated if None.
        k: the number of neighbours that start a region and that it can grow into.
        latitudes: the band to search, both ends included.
        seed: draws the pairs of cells from which δ is estimated.

    Returns `mask(region, lat, lon)`, `signal(time, region)`, `strength(region)` and the links,
    with regions numbered from 0 by falling strength.
    """
    run = open_run(anomalies)
    south, north = map(float, latitudes)
    grid = rectilinear(run.grid, RESOLUTION)
    grid = grid.band(grid.rows_within((south, north)))
    with naming(run.label):
        run.require_monthly(None)
        _require_size(len(run.time(None)), grid)
        if delta is not None and not 0 < delta < 1:
            raise InputError(f"delta must lie between 0 and 1, not {delta}")
        field = regridded(run, grid, None)
        # Ties and random pairs follow the order of the cells, so fix it by longitude mod 360.
        shift = int(np.sum(np.array(grid.lon) < -1e-3))
        values = jnp.asarray(np.roll(field.values, -shift, axis=2).reshape(len(field), -1), float)
        # Only the labels are needed from here on, and a fine field is large.
        field = field.copy(deep=False, data=np.broadcast_to(0.0, field.shape))
        _require_anomalies(values)
        neighbours = nearest_neighbours(grid.lat, np.roll(grid.lon, -shift), int(k))
        found = core.delta_maps(
            values, neighbours, grid.area, key=jax.random.key(seed), delta=delta
        )
        require_ok(found.status, "δ-MAPS")
        if not found.count:
            raise InputError(
                f"{NO_REGION}: no neighbourhood is more homogeneous than δ = {found.delta:.2f}"
            )

    def restore(cells: Any) -> np.ndarray:
        return np.roll(np.reshape(np.asarray(cells), (*cells.shape[:-1], *grid.shape)), shift, -1)

    labels = np.arange(int(found.count))
    result = describe_regions(
        field, restore(found.mask), restore(found.valid), labels, found.signal, found.network
    )
    result["homogeneity"] = "region", np.array(found.homogeneity)
    result["delta"] = float(found.delta)
    done = {
        name: field.attrs.get(name) for name in ("period", "baseline", "detrended", "standardized")
    }
    result.attrs |= provenance(
        "regions",
        source=run.origin,
        variable=str(field.name),
        delta_given=delta,
        k=k,
        latitudes=[south, north],
        seed=seed,
        **done,
    )
    notes = (
        "" if result["strength"].any() else f"{NO_LINKS} and the order is by size.",
        gaps_note({run.name: int(result["signal"][:, 0].isnull().sum())}),
    )
    result.attrs["notes"] = "\n".join(filter(None, notes))
    return result


def own_regions(field: xr.DataArray, mask: np.ndarray, labels: np.ndarray) -> xr.Dataset:
    """Signals and network of the user's regions, cut to the valid cells of these anomalies."""
    grid = Grid.of(field)
    _require_size(len(field), grid)
    whole, values = mask, field.values.reshape(len(field), -1).astype(float)
    mask, valid, signal, network = jax.device_get(given_regions(values, whole, grid.area))
    share = np.asarray(core.region_coverage(whole, grid.area, valid))
    for label in labels[~mask.any(axis=1)][:1]:
        raise InputError(f"region {label} holds none of its valid cells")
    mask, valid = mask.reshape(-1, *grid.shape), valid.reshape(grid.shape)
    cut = ", ".join(
        f"{label} ({kept:.0%})" for label, kept in zip(labels, share, strict=True) if kept < 0.5
    )
    note = (
        cut
        and f"Less than half of these regions is valid in the first reference, and is used: {cut}."
    )
    return describe_regions(field, mask, valid, labels, signal, network).assign_attrs(
        region_notes=note
    )


def describe_regions(
    field: xr.DataArray,
    mask: np.ndarray,
    valid: np.ndarray,
    labels: np.ndarray,
    signal: Any,
    network: core.RegionNetwork,
) -> xr.Dataset:
    """Label regions of `field` and their network."""
    units = anomaly_units(field)
    linear, squared = ({"units": units}, {"units": f"{units}2"}) if units.isalpha() else ({}, {})
    pairs = "region", "other_region"
    return xr.Dataset(
        {
            "mask": (("region", "lat", "lon"), mask),
            "valid": (("lat", "lon"), valid),
            "signal": (("time", "region"), np.array(signal), linear),
            "strength": ("region", np.array(network.strength), squared),
            "network_link": (pairs, np.array(network.links)),
            "network_lag": (pairs, np.array(network.lag)),
            "network_weight": (pairs, np.array(network.weight), squared),
        },
        {**field.coords, "region": labels, "other_region": labels},
        {"network_lags": NETWORK_LAGS, "network_fdr": NETWORK_FDR},
    )


def _require_size(months: int, grid: Grid) -> None:
    if months < MIN_MONTHS:
        raise InputError(f"too few samples: regions need {MIN_MONTHS} months, not {months}")
    require_within(months * grid.size, MAX_VALUES, "values for δ-MAPS", 70, "use a coarser grid")


def _require_anomalies(values: jax.Array) -> None:
    # Twelve monthly means explain 11/T of pure noise; a short baseline leaves somewhat more.
    if (share := float(_seasonal_share(values))) > 0.1 + 22 / len(values):
        raise InputError(
            f"it still has its seasonal cycle, which explains {share:.0%} of a cell's variance; "
            "pass it through anomalies(field, detrend=True) first"
        )


@jax.jit
def _seasonal_share(values: Any) -> jax.Array:
    z, valid = unit_cells(values)
    month = jax.nn.one_hot(jnp.arange(z.shape[1]) % 12, 12, dtype=z.dtype)
    return jnp.sum((z @ month) ** 2 @ (1 / month.sum(axis=0))) / valid.sum(dtype=z.dtype)
