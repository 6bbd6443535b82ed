"""A U-Net from circulation maps to temperature (Ronneberger et al. 2015; Cariou et al. 2025)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, Real

from netcs_jax.core.arrays import ArrayLike, check_count, shaped
from netcs_jax.core.checks import checked

_PLACE_CHANNELS, _BATCH = 3, 32


class _Convolution(eqx.Module):
    """Channels come last, which XLA runs much faster on a CPU than Equinox's own order."""

    kernel: Array
    bias: Array

    def __init__(self, key: PRNGKeyArray, side: int, before: int, after: int, dtype: Any) -> None:
        self.kernel = jax.nn.initializers.he_normal()(key, (side, side, before, after), dtype)
        self.bias = jnp.zeros((1, 1, 1, after), dtype)

    def __call__(self, x: Array, wraps: bool) -> Array:
        if wraps:
            x = jnp.concatenate([x[:, :, -1:], x, x[:, :, :1]], axis=2)
        padding, layout = ((1, 1), (0, 0) if wraps else (1, 1)), ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, self.kernel, (1, 1), padding, dimension_numbers=layout)
        return jax.nn.relu(x + self.bias)

    def transposed(self, x: Array) -> Array:
        """With a stride of its own side, each cell becomes a square of cells."""
        grown = jnp.einsum("nhwi,abio->nhawbo", x, self.kernel)
        return grown.reshape(len(x), 2 * x.shape[1], 2 * x.shape[2], -1) + self.bias


class UNet(eqx.Module):
    """Blocks of two 3 × 3 convolutions, 2 × 2 max pooling, transposed convolutions and skips.

    Convolutions cannot tell land from sea, so learned maps of place join the input, and each target
    adds weights of its own to the linear output.
    """

    down: list[tuple[_Convolution, _Convolution]]
    up: list[tuple[_Convolution, _Convolution, _Convolution]]
    place: Array
    output: Array
    own_output: Array
    fixed: tuple[Array, Array, Array]
    """The targets' positions and the input's and output's scales, which training leaves alone."""
    wraps: bool = eqx.field(static=True)

    @checked
    def __init__(
        self,
        key: PRNGKeyArray,
        shape: Sequence[Any],
        *,
        positions: Real[ArrayLike, "target 2"] | None = None,
        width: int = 8,
        depth: int = 2,
        wraps: bool = False,
        input_scale: Real[ArrayLike, "..."] | float = 1.0,
        output_scale: Real[ArrayLike, "..."] | float = 1.0,
        dtype: Any = float,
    ) -> None:
        """
        Args:
            shape: the circulation's rows and columns.
            positions: each target's fractional row and column. By default every cell, row by row.
            width, depth: the channels of the first block, which double at each of `depth` poolings.
            wraps: pad circularly in longitude.
            input_scale, output_scale: the standard deviation of each cell and of each target.
        """
        check_count("width", width, 1)
        check_count("depth", depth, 0)
        dtype = jnp.zeros((), dtype).dtype
        keys = iter(jax.random.split(key, 5 * depth + 3))

        def layer(before: int, after: int, side: int = 3) -> _Convolution:
            return _Convolution(next(keys), side, before, after, dtype)

        channels = [1 + _PLACE_CHANNELS, *(width * 2**level for level in range(depth + 1))]
        self.down = [(layer(a, b), layer(b, b)) for a, b in pairwise(channels)]
        self.up = [(layer(2 * b, b, 2), layer(2 * b, b), layer(b, b)) for b in channels[-2:0:-1]]
        self.place = 0.1 * jax.random.normal(next(keys), (1, *shape, _PLACE_CHANNELS), dtype)
        every = jnp.indices(shape).reshape(2, -1).T
        at = shaped(
            "positions", every if positions is None else positions, dtype, target=None, axis=2
        )
        self.output = jnp.zeros((1, width + 1), dtype)
        self.own_output = jnp.zeros((len(at), width + 1), dtype)
        self.fixed = (
            at,
            jnp.broadcast_to(jnp.asarray(input_scale, dtype), (1, *shape)),
            jnp.broadcast_to(jnp.asarray(output_scale, dtype), (1, len(at))),
        )
        self.wraps = wraps

    @property
    def shape(self) -> tuple[int, int]:
        return self.place.shape[1], self.place.shape[2]

    @property
    def output_scale(self) -> Array:
        return jax.lax.stop_gradient(self.fixed[2])

    @eqx.filter_jit
    def __call__(self, circulation: Real[ArrayLike, "time lat lon"]) -> Float[Array, "time target"]:
        """Temperature anomalies. A missing cell counts as zero, and a missing map gives NaN."""
        maps = self.as_maps(circulation)
        padded = jnp.pad(maps, ((0, -len(maps) % _BATCH), (0, 0), (0, 0)))
        with jax.default_matmul_precision("highest"):
            scaled = jax.lax.map(self.standardised, padded.reshape(-1, _BATCH, *self.shape))
        values = scaled.reshape(len(padded), -1)[: len(maps)] * self.output_scale
        return jnp.where(jnp.isfinite(maps).any(axis=(1, 2))[:, None], values, jnp.nan)

    def as_maps(self, circulation: ArrayLike) -> Array:
        rows, columns = self.shape
        return shaped(
            "circulation", circulation, self.place.dtype, time=None, lat=rows, lon=columns
        )

    def standardised(self, maps: Array) -> Array:
        """The output for one batch, over `output_scale`."""
        at, scale, _ = jax.lax.stop_gradient(self.fixed)
        usable = jnp.isfinite(maps) & (scale > 0)
        x = (jnp.where(usable, maps, 0) / jnp.where(scale > 0, scale, 1))[..., None]
        x = jnp.concatenate([x, jnp.tile(self.place, (len(x), 1, 1, 1))], axis=3)
        skips = []
        for first, second in self.down:
            skips.append(x := second(first(_pooled(x) if skips else x, self.wraps), self.wraps))
        for (grow, first, second), skip in zip(self.up, skips[-2::-1], strict=True):
            x = grow.transposed(x)[:, : skip.shape[1], : skip.shape[2]]
            x = second(first(jnp.concatenate([x, skip], axis=3), self.wraps), self.wraps)
        weights = self.output + self.own_output
        features = _interpolated(x, at, self.wraps)
        return jnp.einsum("tnc,tc->nt", features, weights[:, 1:]) + weights[None, :, 0]


def _pooled(x: Array) -> Array:
    x = jnp.pad(x, ((0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)))
    x = jnp.maximum(x[:, ::2], x[:, 1::2])
    return jnp.maximum(x[:, :, ::2], x[:, :, 1::2])


def _interpolated(x: Array, at: Array, wraps: bool) -> Array:
    """[target, batch, channel], bilinearly."""
    rows, columns = x.shape[1:3]
    cells = x.transpose(1, 2, 0, 3).reshape(rows * columns, len(x), -1)
    low, total = jnp.floor(at), jnp.zeros((), x.dtype)
    for corner in ((0, 0), (0, 1), (1, 0), (1, 1)):
        place = low + jnp.array([corner], at.dtype)
        row, column = place.astype(int).T
        column = column % columns if wraps else jnp.clip(column, 0, columns - 1)
        share = jnp.prod(1 - jnp.abs(at - place), axis=1)[:, None, None]
        total += share * cells[jnp.clip(row, 0, rows - 1) * columns + column]
    return total
