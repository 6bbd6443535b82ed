"""The U-Net as a method of adjustment, and on disk."""

import os
from typing import Any

import jax
import numpy as np
import xarray as xr
from beartype import beartype
from jax.flatten_util import ravel_pytree

from netcs_jax import core
from netcs_jax.data.archive.values import anomaly_units
from netcs_jax.data.results import open_result, provenance, save_result
from netcs_jax.errors import InputError
from netcs_jax.workflows.adjustment.methods import Model, Setup
from netcs_jax.workflows.adjustment.preparation import Study, at_one_level
from netcs_jax.workflows.adjustment.samples import Sample, Weather
from netcs_jax.workflows.edge import require_ok

Stored = str | os.PathLike | xr.Dataset
_VALIDATION_EVERY, _FINE_TUNING_RATE = 5, 1e-3
_MOST_RATIO = 3.0


def learn_unet(train: Sample, setup: Setup) -> Model:
    normal = core.nonstationary_normal(
        train.temperature, train.smooth_gmst, cycle=train.n_phases, phase=train.phase
    )
    anomaly = train.temperature - np.asarray(normal)
    start, order = jax.random.split(jax.random.key(setup.seed))
    options: dict[str, Any] = {} if setup.network is None else {"learning_rate": _FINE_TUNING_RATE}
    if (network := setup.network) is None:
        network = core.UNet(
            start,
            train.grid.shape,
            positions=train.grid.positions(train.target_lat, train.target_lon),
            wraps=train.grid.wraps,
            input_scale=_spread(train.circulation),
            output_scale=_spread(anomaly),
            dtype=np.float32,
        )
    years = np.unique(train.year[np.isfinite(anomaly).any(axis=1)])
    validation = np.isin(train.year, years[2::_VALIDATION_EVERY])
    trained = core.train_unet(
        order, network, train.circulation, anomaly, validation, max_epochs=setup.epochs, **options
    )
    require_ok(trained.status, "Training the U-Net")
    details = {"unet_parameters": _packed(trained.network), "unet_epochs": ((), trained.epochs)}
    untrained = np.where(np.asarray(trained.network.output_scale) > 0, 1, np.nan)
    return lambda run: (np.asarray(trained.network(run.circulation), float) * untrained, details)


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
        ratio = np.mean(np.asarray(scale)) / _spread(values).mean()
        fitting[f"spreads of {name}"] = (
            not np.ptp(np.asarray(scale)) or 1 / _MOST_RATIO < ratio < _MOST_RATIO
        )
    for what in (what for what, fits in fitting.items() if not fits):
        raise InputError(
            f"The pretrained network is for other {what}. Pre-train it by passing the other runs "
            "as train for this data"
        )


def _spread(anomaly: np.ndarray) -> np.ndarray:
    count = np.maximum(np.isfinite(anomaly).sum(axis=0), 1)
    return np.sqrt(np.nansum(anomaly**2, axis=0) / count)


def _layout(network: core.UNet) -> str:
    leaves = jax.tree.leaves_with_path(network)
    return " ".join(f"{jax.tree_util.keystr(path)}{list(leaf.shape)}" for path, leaf in leaves)


def _packed(network: core.UNet) -> tuple[tuple[str], np.ndarray, dict[str, Any]]:
    sizes = {
        "shape": list(network.shape),
        "n_targets": len(network.own_output),
        "width": network.output.shape[1] - 1,
        "depth": len(network.up),
        "wraps": int(network.wraps),
        "layout": _layout(network),
    }
    return ("unet_parameter",), np.asarray(ravel_pytree(network)[0]), sizes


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
        stored = xr.Dataset({"unet_parameters": _packed(network)}, attrs=provenance("unet"))
    save_result(stored, path, overwrite=overwrite)


@beartype
def open_unet(source: Stored) -> core.UNet:
    """The network in a file of `save_unet`, or in a result of `adjust` with the U-Net."""
    if "unet_parameters" not in (stored := open_result(source)):
        raise InputError("The result holds no U-Net; it needs method='unet'")
    values = stored["unet_parameters"]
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
    if _layout(blank) != values.attrs["layout"] or flat.shape != values.shape:
        raise InputError("The stored U-Net's parameters do not fit its sizes")
    return restore(jax.numpy.asarray(values.values, flat.dtype))


def weather_variables(known: list[Weather]) -> dict[str, Any]:
    """What a network was trained on, so that a later r2 can leave those years out."""
    runs = np.repeat(np.arange(len(known)), [len(weather.date) for weather in known])
    return {
        "unet_seen_run": ("unet_step", runs.astype(np.int32)),
        "unet_seen_date": ("unet_step", np.concatenate([w.date for w in known]).astype(np.int32)),
        "unet_seen_weather": (
            ("unet_step", "unet_probe"),
            np.concatenate([w.probes for w in known]),
        ),
    }


def stored_weather(stored: xr.Dataset) -> list[Weather] | None:
    if "unet_seen_run" not in stored:
        return None
    runs, dates, probes = (stored[f"unet_seen_{x}"].values for x in ("run", "date", "weather"))
    return [Weather(dates[runs == run], probes[runs == run]) for run in np.unique(runs)]
