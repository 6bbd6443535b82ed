"""The U-Net as a method of adjustment."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from netcs_jax.core.adjustment.method import Adjustment, Details
from netcs_jax.core.adjustment.normal import nonstationary_normal
from netcs_jax.core.adjustment.sample import Sample, Weather
from netcs_jax.core.adjustment.unet import UNet
from netcs_jax.core.adjustment.unet_training import TrainedUNet, train_unet
from netcs_jax.core.checks import compiled

_VALIDATION_EVERY, _FINE_TUNING_RATE = 5, 1e-3


class UNetAdjustment(Adjustment):
    """`train_unet` on anomalies from a non-stationary normal, validated on every fifth year."""

    epochs: int = eqx.field(static=True, default=40)
    seed: int = eqx.field(static=True, default=0)
    pretrained: UNet | None = None
    """A network to fine-tune or, with no epochs, to apply as it is."""
    pretrained_on: tuple[Weather, ...] | None = None
    takes_covariates: ClassVar[bool] = False

    def __check_init__(self) -> None:
        if self.epochs < (self.pretrained is None):
            raise ValueError("epochs must be at least 1 without pretrained")

    @property
    def already_seen(self) -> tuple[Weather, ...] | None:
        return () if self.pretrained is None else self.pretrained_on

    def fit(self, sample: Sample) -> TrainedUNet:
        anomaly = sample.temperature - nonstationary_normal(
            sample.temperature, sample.smooth_gmst, cycle=sample.n_phases, phase=sample.phase
        )
        start, order = jax.random.split(jax.random.key(self.seed))
        options: dict[str, Any] = {"max_epochs": self.epochs}
        if (network := self.pretrained) is None:
            network = UNet(
                start,
                sample.grid.shape,
                positions=sample.grid.positions(sample.target_lat, sample.target_lon),
                wraps=sample.grid.wraps,
                input_scale=spread(sample.circulation),
                output_scale=spread(anomaly),
                dtype=np.float32,
            )
        else:
            options["learning_rate"] = _FINE_TUNING_RATE
        validation = _validation(anomaly, np.unique(sample.year, return_inverse=True)[1])
        return train_unet(order, network, sample.circulation, anomaly, validation, **options)

    def apply(self, fitted: TrainedUNet, train: Sample, run: Sample) -> tuple[Array, Details]:
        details = {"unet_parameters": packed(fitted.network), "unet_epochs": ((), fitted.epochs)}
        # What it was trained on, so that a later r2 can leave those years out.
        if self.already_seen is not None and (seen := [*self.already_seen, *train.weather]):
            runs = np.repeat(np.arange(len(seen), dtype=np.int32), [len(x.date) for x in seen])
            dates, probes = map(np.concatenate, zip(*seen, strict=True))
            details["unet_seen_run"] = ("unet_step",), runs
            details["unet_seen_date"] = ("unet_step",), dates.astype(np.int32)
            details["unet_seen_weather"] = ("unet_step", "unet_probe"), probes
        return fitted(run), details


@compiled()
def spread(anomaly: Array) -> Array:
    """The root mean square over time; zero where there is no value."""
    return jnp.nan_to_num(jnp.sqrt(jnp.nanmean(anomaly**2, axis=0)))


@compiled()
def _validation(anomaly: Array, year: Any) -> Array:
    has_data = jnp.zeros(len(year), bool).at[year].max(jnp.isfinite(anomaly).any(axis=1))
    return (has_data & (jnp.cumsum(has_data) % _VALIDATION_EVERY == 3))[year]


def layout(network: UNet) -> str:
    leaves = jax.tree.leaves_with_path(network)
    return " ".join(f"{jax.tree_util.keystr(path)}{list(leaf.shape)}" for path, leaf in leaves)


def packed(network: UNet) -> tuple[tuple[str], Array, dict[str, Any]]:
    """Its parameters as one variable, with the sizes that rebuild it."""
    sizes = {
        "shape": list(network.shape),
        "n_targets": len(network.own_output),
        "width": network.output.shape[1] - 1,
        "depth": len(network.up),
        "wraps": int(network.wraps),
        "layout": layout(network),
    }
    return ("unet_parameter",), ravel_pytree(network)[0], sizes
