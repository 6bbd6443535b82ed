"""Spatial modes by PCA and varimax rotation, and the series of a field in them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real

from netcs_jax.core.arrays import ArrayLike, Scalar, check_count, divide, inverse_root
from netcs_jax.core.checks import compiled
from netcs_jax.core.linalg.cholesky import least_pivot
from netcs_jax.core.linalg.solve import inverse_factor, leading_eigenpairs
from netcs_jax.core.series.missing import centred, complete
from netcs_jax.core.status import Result, Status, first_failure, nan_unless_ok, status_if


class Components(Result):
    """Modes by falling variance, each with its largest loading positive.

    Columns from `count` on, past the data's rank, are zero.
    """

    loadings: Float[Array, "*batch cell component"]
    """Orthonormal columns, zero at cells that are not valid."""
    variance: Float[Array, "*batch component"]
    """Of each mode's series, in the field's units squared."""
    total_variance: Float[Array, "*batch"]
    """Summed over the valid cells."""
    count: Int[Array, "*batch"]
    valid: Bool[Array, "*batch cell"]


@compiled("n_components")
def pca(
    field: Real[ArrayLike, "time cell"],
    n_components: int,
    *,
    keep: Bool[ArrayLike, " time"] | None = None,
) -> Components:
    """The leading unit eigenvectors of the covariance between cells.

    Weigh the cells by √cos(latitude) first. Steps that are not kept or are wholly missing are left
    out, and so is any cell with a gap in the rest. Eigenvalues below 1e-10 of the first (1e-4 in
    float32) count as zero. Static: `n_components`.
    """
    check_count("n_components", n_components, 1)
    if n_components > min(field.shape):
        raise ValueError(
            f"{n_components} components are more than a field of shape {field.shape} has"
        )
    rows, valid = complete(field if keep is None else jnp.where(keep[:, None], field, jnp.nan))
    used, samples = rows[:, None] & valid[None, :], rows.sum(dtype=float)
    field = centred(field, used)

    wide = len(field) < field.shape[1]
    gram = field @ field.T if wide else field.T @ field
    squares, vectors = leading_eigenpairs(gram, n_components)
    real = squares > least_pivot(squares.dtype) * squares[0]
    if wide:
        vectors = field.T @ vectors * inverse_root(squares, real)[None, :]
    status = status_if((samples < 2) | ~real[0], Status.TOO_FEW_SAMPLES)
    return Components(
        status=status,
        loadings=nan_unless_ok(
            status, _signed(jnp.where(valid[:, None] & real[None, :], vectors, 0))
        ),
        variance=nan_unless_ok(status, jnp.where(real, squares, 0) / (samples - 1)),
        total_variance=nan_unless_ok(status, jnp.trace(gram) / (samples - 1)),
        count=real.sum(),
        valid=valid,
    )


@compiled()
def varimax(
    components: Components, *, tolerance: Scalar = 1e-10, max_iterations: Scalar = 10_000
) -> Components:
    """Rotate the modes of `pca` so that each is concentrated on few cells.

    With L = VR over p valid cells, R = UQᵀ from the SVD Vᵀ(L³ − L·diag(ΣL²)/p) = USQᵀ, until the
    trace of S changes by less than `tolerance` of itself. There is no scaling by eigenvalues and no
    Kaiser normalisation (Nowack et al. 2020). The loop has no reverse-mode derivative.
    """
    basis = jnp.nan_to_num(components.loadings, nan=0)
    real = jnp.arange(basis.shape[1]) < components.count
    cells = jnp.maximum(components.valid.sum(dtype=float), 1)
    tolerance = jnp.maximum(tolerance, 4 * jnp.finfo(basis.dtype).eps)
    padding = jnp.diag((~real).astype(float))

    def rotate(state: tuple[Array, ...]) -> tuple[Array, ...]:
        step, rotation, trace, _ = state
        # L's columns have unit length and VᵀL = R, which leaves one product over the cells.
        slope = basis.T @ (basis @ rotation) ** 3 - (rotation - padding) / cells
        rotation = _nearest_rotation(divide(slope, jnp.linalg.norm(slope)) + padding)
        new_trace = jnp.sum(rotation * slope)
        return step + 1, rotation, new_trace, jnp.abs(new_trace - trace) <= tolerance * new_trace

    start = jnp.zeros((), int), jnp.eye(len(real)), jnp.zeros(()), components.count < 2
    _, rotation, _, settled = jax.lax.while_loop(
        lambda s: (s[0].astype(float) < max_iterations) & ~s[3], rotate, start
    )
    variance = components.variance @ rotation**2
    order = jnp.argsort(-variance)
    settled &= _is_rotation(rotation)
    status = first_failure(components.status, status_if(~settled, Status.NOT_CONVERGED))
    return Components(
        status=status,
        loadings=nan_unless_ok(status, _signed(basis @ rotation[:, order])),
        variance=nan_unless_ok(status, variance[order]),
        total_variance=nan_unless_ok(status, components.total_variance),
        count=components.count,
        valid=components.valid,
    )


def _nearest_rotation(matrix: Array) -> Array:
    """UQᵀ of a matrix USQᵀ with S ≤ 1, by Newton–Schulz steps.

    An SVD would wake LAPACK's threads, which then spin against XLA's and double the loop's time.
    """

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        count, x = state
        return count + 1, 1.5 * x - 0.5 * x @ (x.T @ x)

    start = jnp.zeros((), int), matrix
    near = jax.lax.while_loop(lambda s: (s[0] < 200) & ~_is_rotation(s[1]), step, start)
    # Convergence is quadratic, so one more step reaches rounding error.
    return step(near)[1]


def _is_rotation(matrix: Array) -> Array:
    """For singular values of at most 1: whether they all are 1, to half the digits."""
    return len(matrix) - jnp.sum(matrix**2) < jnp.sqrt(jnp.finfo(matrix.dtype).eps)


def _signed(loadings: Array) -> Array:
    return jnp.where((loadings.max(axis=0) < -loadings.min(axis=0))[None, :], -loadings, loadings)


@compiled()
def project(
    field: Real[ArrayLike, "time cell"], loadings: Real[ArrayLike, "cell component"]
) -> Float[Array, "time component"]:
    """The series of `field` in the given modes: field @ loadings if those are orthonormal.

    A cell with a gap is always left out. The modes are fitted to the rest by least squares,
    so it never counts as zero. Steps that are wholly missing are NaN, and so is everything if the
    remaining cells cannot tell the modes apart. Linear in `field`.
    """
    rows, valid = complete(field)
    padding = jnp.diag(jnp.all(loadings == 0, axis=0).astype(float))
    loadings = jnp.where(valid[:, None], loadings, 0)
    whitener = inverse_factor(loadings.T @ loadings + padding)
    series = jnp.where(jnp.isfinite(field), field, 0) @ loadings @ whitener.T @ whitener
    return jnp.where(rows[:, None], series, jnp.nan)
