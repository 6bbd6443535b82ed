"""From a labelled result back to the core."""

import os
from typing import Any

import jax
import numpy as np
import xarray as xr

from netcs_jax.errors import InputError
from netcs_jax.workflows.adjustment.fits import stored_fit
from netcs_jax.workflows.edge import workflow
from netcs_jax.workflows.netcs.members import core_network
from netcs_jax.workflows.results import open_result


@workflow
def to_core(result: str | os.PathLike | xr.Dataset) -> Any:
    """What a result has learned, as a pytree of NumPy arrays for your own `jit`.

    Of `constrain` that is the network that `core.member_distances` takes. Of `adjust` it is the
    fitted method, which maps a `Sample` to its dynamic part; of several, select a `method_name`.
    """
    if (made_by := (stored := open_result(result)).attrs["workflow"]) == "adjust":
        return stored_fit(stored)
    if made_by != "constrain":
        raise InputError(f"to_core needs a result of constrain or adjust, not of {made_by}")
    return jax.tree.map(np.array, core_network(stored, stored.attrs["min_coverage"]))
