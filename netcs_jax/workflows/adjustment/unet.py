"""The U-Net on disk, and whether a stored one suits the data."""

import os

import jax
import numpy as np
import xarray as xr
from beartype import beartype
from jax.flatten_util import ravel_pytree

from netcs_jax import core
from netcs_jax.core.adjustment.sample import Weather
from netcs_jax.core.adjustment.unet_method import layout, packed, spread
from netcs_jax.data.results import provenance, save_result
from netcs_jax.data.units import anomaly_units
from netcs_jax.errors import InputError
from netcs_jax.workflows.adjustment.preparation import Study, at_one_level
from netcs_jax.workflows.results import open_result

Stored = str | os.PathLike | xr.Dataset
_MOST_RATIO = 3.0


def require_fitting(stored: xr.Dataset, network: core.UNet, study: Study) -> None:
    """Refuse a pretrained network that is for other places, fields or units."""
    train, theirs = study.train, stored.attrs
    positions = train.grid.positions(train.target_lat, train.target_lon)
    fitting = {
        "places": (network.shape, network.fixed[0].shape) == (train.grid.shape, positions.shape)
        and np.allclose(network.fixed[0], positions, atol=1e-3)
    }
    if "valid" in stored and fitting["places"]:
        axes = (
            stored[x].broadcast_like(stored["valid"]).values[stored["valid"].values]
            for x in ("lat", "lon")
        )
        gaps = np.array(list(axes)) - [train.target_lat, train.target_lon]
        units = {
            stored["anomaly_area_mean"].attrs.get("units", ""),
            anomaly_units(study.selection.inputs.temperature.field),
        }
        fitting = {
            "places": np.allclose((gaps + 180) % 360, 180, atol=0.01),
            "units of temperature": len(units - {""}) < 2,
            "kinds of circulation": theirs["circulation_kind"] == study.flow.kind,
            "levels": at_one_level(study.flow, float(theirs["circulation_mean"])),
        }
    for name, scale, values in (
        ("circulation", network.fixed[1], train.circulation),
        ("temperature", network.fixed[2], train.temperature),
    ):
        # A network that was built with no scales has ones.
        ratio = np.asarray(scale).mean() / np.asarray(spread(values)).mean()
        fitting[f"spreads of {name}"] = (
            not np.ptp(np.asarray(scale)) or 1 / _MOST_RATIO < ratio < _MOST_RATIO
        )
    for what in (what for what, fits in fitting.items() if not fits):
        raise InputError(
            f"The pretrained network is for other {what}. Pre-train it by passing the other runs "
            "as train for this data"
        )


@beartype
def save_unet(
    network: core.UNet | xr.Dataset, path: str | os.PathLike, *, overwrite: bool = False
) -> None:
    """Write a `core.UNet`, or that of a result of `adjust`, as NetCDF.

    From a result it keeps what it is for and which years it saw, without which it gets no `r2`.
    """
    if isinstance(network, xr.Dataset):
        open_unet(network)
        kept = [name for name in network if str(name).startswith("unet_")]
        stored = network[[*kept, "valid", "anomaly_area_mean"]].assign_attrs(workflow="unet")
    else:
        stored = xr.Dataset({"unet_parameters": packed(network)}, attrs=provenance("unet"))
    save_result(stored, path, overwrite=overwrite)


@beartype
def open_unet(source: Stored) -> core.UNet:
    """The network in a file of `save_unet`, or in a result of `adjust` with the U-Net."""
    if "unet_parameters" not in (stored := open_result(source)):
        raise InputError("The result holds no U-Net; it needs method='unet'")
    if len((values := stored["unet_parameters"]).dims) > 1:
        raise InputError(f"The result holds several U-Nets; select a {values.dims[0]} with .sel")
    blank = core.UNet(
        jax.random.key(0),
        (int(values.attrs["shape"][0]), int(values.attrs["shape"][1])),
        positions=np.zeros((values.attrs["n_targets"], 2)),
        width=int(values.attrs["width"]),
        depth=int(values.attrs["depth"]),
        wraps=bool(values.attrs["wraps"]),
        dtype=jax.dtypes.canonicalize_dtype(values.dtype),
    )
    flat, restore = ravel_pytree(blank)
    if layout(blank) != values.attrs["layout"] or flat.shape != values.shape:
        raise InputError("The stored U-Net's parameters do not fit its sizes")
    return restore(jax.numpy.asarray(values.values, flat.dtype))


def stored_weather(stored: xr.Dataset) -> tuple[Weather, ...] | None:
    if "unet_seen_run" not in stored:
        return None
    runs, dates, probes = (stored[f"unet_seen_{x}"].values for x in ("run", "date", "weather"))
    return tuple(Weather(dates[runs == run], probes[runs == run]) for run in np.unique(runs))
