"""Training and fine-tuning of the U-Net."""

from typing import Any, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Real

from netcs_jax.core.adjustment.sample import Sample
from netcs_jax.core.adjustment.unet import UNet
from netcs_jax.core.arrays import ArrayLike, Scalar, check_count, divide, shaped
from netcs_jax.core.checks import compiled
from netcs_jax.core.status import Result, Status, first_failure, nan_unless_ok, status_if

# An epoch must lower the loss by this share to count as progress.
_PROGRESS = 0.002
# A short record is passed over several times an epoch, so that patience means as much for it.
_LEAST_BATCHES = 32


class TrainedUNet(Result):
    network: UNet
    """As it was after its best epoch."""
    loss: Float[Array, "*batch"]
    """Its mean squared error on the validation steps, in units of the output's scale."""
    epochs: Int[Array, "*batch"]
    """How many were run."""

    def __call__(self, sample: Sample) -> Array:
        """The dynamic part; NaN for a target that training had no data for."""
        dynamic = self.network(sample.circulation).astype(float)
        return jnp.where(self.network.output_scale > 0, dynamic, jnp.nan)


@compiled("batch")
def train_unet(
    key: PRNGKeyArray,
    network: UNet,
    circulation: Real[ArrayLike, "time lat lon"],
    temperature: Real[ArrayLike, "time target"],
    validation: Bool[ArrayLike, " time"],
    *,
    learning_rate: Scalar = 4e-3,
    max_epochs: Int[ArrayLike, ""] = 40,
    patience: Int[ArrayLike, ""] = 3,
    batch: int = 32,
) -> TrainedUNet:
    """Minimise the squared error by Adam, until `patience` epochs bring no progress on validation.

    The rate halves after each such epoch. Missing temperatures are masked. To fine-tune, pass a
    trained network and a lower rate. The loop has no reverse-mode derivative.

    Args:
        validation: the steps that are held out, which should be whole years.
        batch: maps a step of the optimiser. Static.
    """
    import optax

    check_count("batch", batch, 1)
    maps = network.as_maps(circulation)
    dtype, n_targets = maps.dtype, len(network.own_output)
    targets = shaped("temperature", temperature, dtype, time=len(maps), target=n_targets)
    present = jnp.isfinite(targets) & jnp.isfinite(maps).any(axis=(1, 2))[:, None]
    targets = divide(jnp.where(present, targets, 0), network.output_scale)
    training, validation = present.any(axis=1) & ~validation, present.any(axis=1) & validation
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())

    def squares(network: UNet, rows: Array, counted: Array) -> tuple[Array, Array]:
        used = present[rows] & counted[:, None]
        misses = jnp.where(used, network.standardised(maps[rows]) - targets[rows], 0)
        return jnp.sum(misses**2), used.sum(dtype=dtype)

    def batches(rows: Array) -> Array:
        return -(-rows.sum() // batch)

    def validate(network: UNet) -> Array:
        order = jnp.argsort(~validation)

        def add(index: Array, sums: Array) -> Array:
            places = index * batch + jnp.arange(batch)
            return sums + jnp.stack(squares(network, order[places], places < validation.sum()))

        return divide(*jax.lax.fori_loop(0, batches(validation), add, jnp.zeros(2, dtype)))

    def epoch(state: tuple) -> tuple:
        done, stale, rate, best, least, current = state
        luck = jax.random.uniform(jax.random.fold_in(key, done), (len(maps),), jnp.float32)
        order = jnp.argsort(jnp.where(training, luck, 2))

        def descend(index: Array, current: tuple[UNet, Any]) -> tuple[UNet, Any]:
            rows = order[(index * batch + jnp.arange(batch)) % jnp.maximum(training.sum(), 1)]
            slope = jax.grad(lambda net: divide(*squares(net, rows, training[rows])))(current[0])
            # Optax mixes its step count with floats.
            with jax.numpy_dtype_promotion("standard"):
                change, moments = optimiser.update(slope, current[1])
            return jax.tree.map(lambda x, dx: x - rate * dx, current[0], change), moments

        count = jnp.maximum(batches(training), _LEAST_BATCHES)
        current = jax.lax.fori_loop(0, count, descend, current)
        loss = validate(current[0])
        progress = loss < (1 - _PROGRESS) * least
        best = jax.tree.map(lambda new, old: jnp.where(loss < least, new, old), current[0], best)
        stale, rate = jnp.where(progress, 0, stale + 1), jnp.where(progress, rate, rate / 2)
        return done + 1, stale, rate, best, jnp.fmin(loss, least), current

    zero, rate = jnp.zeros((), int), jnp.asarray(learning_rate, dtype)
    moments = optimiser.init(cast(Any, network))
    start = zero, zero, rate, network, validate(network), (network, moments)
    epochs, _, _, best, loss, last = jax.lax.while_loop(
        lambda state: (state[0] < max_epochs) & (state[1] < patience), epoch, start
    )
    status = first_failure(
        status_if(~training.any() | ~validation.any(), Status.TOO_FEW_SAMPLES),
        status_if(~jnp.isfinite(last[0].output).all(), Status.NOT_CONVERGED),
    )
    best = jax.tree.map(lambda leaf: nan_unless_ok(status, leaf), best)
    return TrainedUNet(status, best, nan_unless_ok(status, loss), epochs)
