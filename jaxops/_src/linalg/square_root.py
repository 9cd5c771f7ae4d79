"""The principal square root of a matrix, by way of its Schur form."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.linalg import matrices
from jaxops._src.linalg.matrices import adjoint, product
from jaxops._src.linalg.schur import schur


@op("MatrixSquareRoot")
def sqrtm(input: TensorLike) -> jax.Array:
    """The principal square root of each square matrix: `root @ root == input`.

    The result is NaN where there is none, as for a real matrix with a negative eigenvalue. On a
    GPU or TPU the time grows with the fourth power of the size.

    >>> ops.linalg.sqrtm([[4.0, 5.0], [0.0, 9.0]])
    Array([[2., 1.],
           [0., 3.]], dtype=float32)
    """
    return _sqrtm(matrices.square_argument(input, "input"))


@kernel
def _sqrtm(input: jax.Array) -> jax.Array:
    if input.size == 0:
        return input
    roots = jnp.vectorize(_root, signature="(n,n)->(n,n)")(matrices.widened(input))
    return roots.astype(input.dtype)


def _root(a: jax.Array) -> jax.Array:
    finite = matrices.is_finite(a)  # LAPACK may never return from an infinity.
    fixed = matrices.select(finite, lax.stop_gradient(a), 0)
    triangle, basis = schur(lax.complex(fixed.real, fixed.imag))
    triangle = _triangular_root(triangle)
    root = product(basis, triangle, adjoint(basis))
    exists = finite & matrices.is_finite(root)
    if not jnp.iscomplexobj(a):
        # An eigenvalue that only rounding made negative leaves this much of an imaginary part.
        exists &= abs(root.imag).max() <= (10 * _rounding(a)) ** 0.5 * abs(root).max()
        root = root.real
    return _with_derivative(a, jnp.where(exists, root, jnp.nan), triangle, basis)


def _rounding(a: jax.Array) -> float:
    return len(a) * float(jnp.finfo(a.dtype).eps)


def _triangular_root(t: jax.Array) -> jax.Array:
    index, values = jnp.arange(len(t)), jnp.diagonal(t)
    # Rounding must not decide on which side of the branch cut a negative eigenvalue lies.
    on_cut = (values.real < 0) & (abs(values.imag) <= _rounding(t) * abs(values.real))
    roots = jnp.where(on_cut, 1j * jnp.sqrt(-values), jnp.sqrt(values))

    def fill_column(j: jax.Array, u: jax.Array) -> jax.Array:
        column, undetermined = _shifted_solve(u, roots[j], jnp.where(index < j, t[:, j], 0))
        column = jnp.where(undetermined & (column != 0), jnp.nan, column)
        return lax.dynamic_update_index_in_dim(u, u[:, j] + column, j, 1)

    return lax.fori_loop(0, len(t), fill_column, jnp.diag(roots))


def _shifted_solve(u: jax.Array, shift: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Solves `(u + shift * I) @ x == b`, with 1 for each zero pivot, and says where those are."""
    pivots = jnp.diagonal(u) + shift
    shifted = jnp.where(matrices.on_diagonal(u), jnp.where(pivots == 0, 1, pivots)[None], u)
    return matrices.solve_triangular(shifted, b[:, None], lower=False)[:, 0], pivots == 0


@jax.custom_jvp
def _with_derivative(_: jax.Array, root: jax.Array, *_schur_form: jax.Array) -> jax.Array:
    """`root` as a function of its square, which is the first argument."""
    return root


@_with_derivative.defjvp
def _root_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    root, (triangle, basis) = _with_derivative(*primals), primals[2:]
    return root, lax.custom_linear_solve(
        lambda x: product(root, x) + product(x, root),
        tangents[0],
        solve=lambda _, c: _solve_sylvester(triangle, basis, c),
        transpose_solve=lambda _, c: _solve_sylvester(triangle, basis, c.T).T,
    )


def _solve_sylvester(u: jax.Array, basis: jax.Array, c: jax.Array) -> jax.Array:
    """The `x` with `root @ x + x @ root == c`. Where the slope is infinite, it is left out."""
    target = product(adjoint(basis), c.astype(u.dtype), basis)

    def fill_column(j: jax.Array, x: jax.Array) -> jax.Array:
        column, undetermined = _shifted_solve(u, u[j, j], target[:, j] - product(x, u[:, j]))
        return lax.dynamic_update_index_in_dim(x, jnp.where(undetermined, 0, column), j, 1)

    x = lax.fori_loop(0, len(u), fill_column, jnp.zeros_like(target))
    x = product(basis, x, adjoint(basis))
    return x if jnp.iscomplexobj(c) else x.real
