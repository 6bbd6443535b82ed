"""How a computation that cannot raise, because it is traced, reports failure."""

import enum

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from netcs_jax.core.arrays import ArrayLike


class Status(enum.IntEnum):
    """Outcome of a core computation. A failure makes the result's numbers NaN.

    `UNORIENTED` alone leaves those that it does not touch.
    """

    OK = 0
    OVERFLOW = 1
    ILL_CONDITIONED = 2
    TOO_FEW_SAMPLES = 3
    FAILED_INPUT = 4
    TOO_FEW_MODELS = 5
    ZERO_MEDIAN = 6
    NO_THRESHOLD = 7
    NOT_CONVERGED = 8
    TOO_MANY_TESTS = 9
    UNORIENTED = 10
    NO_LINKS = 11
    LOW_COVERAGE = 12
    SMALL_DOMAIN = 13

    @property
    def cause(self) -> str:
        """What went wrong, in words."""
        return _CAUSES[self]


_CAUSES = {
    Status.OK: "no failure",
    Status.OVERFLOW: "a capacity, such as max_parents, is too small",
    Status.ILL_CONDITIONED: "the series are constant or collinear at this precision",
    Status.TOO_FEW_SAMPLES: "there are too few samples",
    Status.FAILED_INPUT: "an input is NaN or out of range, as after a failed step",
    Status.TOO_FEW_MODELS: "too few models have the target",
    Status.ZERO_MEDIAN: "the median distance is zero, so distances cannot be scaled by it",
    Status.NO_THRESHOLD: "no pair of cells is significantly correlated, so δ is undefined",
    Status.NOT_CONVERGED: "the iteration did not settle",
    Status.TOO_MANY_TESTS: "the lag-0 graph is too dense to search; lower pc_alpha",
    Status.UNORIENTED: "a lag-0 link has no known direction, so effects that depend on it are NaN",
    Status.NO_LINKS: "no two regions or nodes are linked, so WWD or D_ACE is undefined",
    Status.LOW_COVERAGE: "the field lacks too much of a region",
    Status.SMALL_DOMAIN: "the domain is too small for DEA, which removes its weather; use ridge",
}


class Result(eqx.Module):
    """A frozen result with a `Status` code. Under `vmap` every field gains a leading axis."""

    status: Int[Array, "*batch"]

    @property
    def ok(self) -> Bool[Array, "*batch"]:
        """True where the computation succeeded."""
        return jnp.asarray(self.status) == Status.OK.value


def status_if(failed: ArrayLike, status: Status) -> Array:
    """The code of `status` where `failed`, else that of `OK`."""
    return jnp.where(failed, status.value, Status.OK.value).astype(jnp.int32)


def first_failure(*codes: Array) -> Array:
    """The first code that is not `OK`: list causes before their consequences."""
    status = codes[0]
    for code in codes[1:]:
        status = jnp.where(status == Status.OK.value, code, status)
    return status


def nan_unless_ok(status: Array, values: Array) -> Array:
    """`values`, or NaN throughout after a failure. As a factor, it makes gradients NaN too."""
    return values * jnp.where(status == Status.OK.value, 1, jnp.nan).astype(values.dtype)
