"""Work over members, spread over devices."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from netcs_jax.core.checks import checked


@checked
def over_members(
    function: Callable[..., Any], *, devices: Sequence[Any] | None = None
) -> Callable[..., Any]:
    """`jit(vmap(function))`, with the members split among `devices`, by default all local ones.

    Every argument has the members on its leading axis; bind the rest with `functools.partial`.
    Their number need not be a multiple of that of the devices.
    """

    def mapped(*members: Any) -> Any:
        chosen = np.array(jax.local_devices() if devices is None else devices)
        counts = {jnp.shape(leaf)[:1] for leaf in jax.tree.leaves(members)}
        if len(counts) != 1 or counts & {(), (0,)}:
            raise ValueError(f"All arguments need the same members on their leading axis: {counts}")
        if len(chosen) == 1:
            return jax.vmap(function)(*members)
        ((count,),), split = counts, PartitionSpec("member")
        # Copies of the last member fill up, since zeros could fail or take longer.
        padded = jnp.minimum(jnp.arange(count + -count % len(chosen)), count - 1)
        results = jax.shard_map(
            jax.vmap(function),
            mesh=Mesh(chosen, ("member",)),
            in_specs=split,
            out_specs=split,
            check_vma=False,
        )(*jax.tree.map(lambda leaf: leaf[padded], members))
        return jax.tree.map(lambda leaf: leaf[:count], results)

    return jax.jit(mapped)
