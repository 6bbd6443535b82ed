"""The options of `constrain`, by the step that they are for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from netcs_jax import core
from netcs_jax.data.time.months import Years
from netcs_jax.errors import InputError
from netcs_jax.workflows.edge import Number, Whole

Nodes = Whole | Sequence[Any] | np.ndarray | xr.DataArray


@dataclass(frozen=True)
class Measuring:
    """What a run's distances depend on, beside the network."""

    period: Years
    min_coverage: Number
    discovery: core.Discovery
    varied: bool | np.bool_
    """Whether δ and the nodes are varied too."""

    def __post_init__(self) -> None:
        if not 0 < self.min_coverage <= 1:
            raise InputError(f"min_coverage must lie in (0, 1], not {self.min_coverage}")


@dataclass(frozen=True)
class Search:
    """How regions and nodes are chosen."""

    masks: tuple | None
    """The user's own, as `read_masks` gives them."""
    dropped: Sequence[Any]
    nodes: Nodes | None
    delta: Number | None
    k: Whole
    latitudes: Sequence[Number]
    seed: Whole

    @property
    def key(self) -> list[Any]:
        """As plain values, for the cache."""
        masks, *others = vars(self).values()
        return [masks and (masks[0].axes, *masks[1:]), *(np.asarray(x).tolist() for x in others)]
