import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close, tensorflow
from tests.table.entry import Data
from tests.table.linalg_factors import regular, shuffled, spread

RANK_ONE = np.float32([[1, 2, 3], [2, 4, 6], [-1, -2, -3]])
RANK_TWO = np.float32([[1, 2, 3], [2, 4, 6], [0, 1, 5]])


def assert_same_gradient(function, x):
    """`function(linalg, x)` is an array, or several, from either library's namespace."""
    tf = tensorflow()

    def loss(outputs, total):
        weighted = (y * Data(1).normal(*y.shape, dtype=x.dtype) for y in jax.tree.leaves(outputs))
        return sum(map(total, weighted))

    source = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(source)
        theirs = loss(function(tf.linalg, source), lambda y: tf.reduce_sum(tf.math.real(y)))
    ours = jax.jit(jax.grad(lambda x: loss(function(ops.linalg, x), lambda y: y.real.sum())))(x)
    assert_close(ours.conj(), tape.gradient(theirs, source).numpy(), error_growth=20)


def polar_factor(linalg, x):
    _, u, v = linalg.svd(x)
    return linalg.matmul(u, v, adjoint_b=True)


def projector(linalg, x):
    v = linalg.eigh(x)[1][..., :1]
    return linalg.matmul(v, v, adjoint_b=True)


COMPLEX_CASES = {
    "cholesky": (lambda linalg, x: linalg.cholesky(x), regular),
    "det": (lambda linalg, x: linalg.det(x), shuffled),
    "inv": (lambda linalg, x: linalg.inv(x, adjoint=True), shuffled),
    "eigh": (projector, spread),
    "wide qr": (lambda linalg, x: linalg.qr(x[:, :2]), regular),
    "wide svd": (lambda linalg, x: polar_factor(linalg, x[:, :2]), spread),
    "tall svd": (lambda linalg, x: polar_factor(linalg, x[..., :2]), spread),
}


@pytest.mark.parametrize("case", COMPLEX_CASES)
def test_complex_gradients(case):
    function, draw = COMPLEX_CASES[case]
    assert_same_gradient(function, draw(Data(0), np.complex64))


@pytest.mark.parametrize(
    "function",
    [lambda x: ops.lu(x).lu, ops.linalg.slogdet, ops.linalg.sqrtm],
    ids=["lu", "slogdet", "sqrtm"],
)
def test_complex_derivatives_that_tensorflow_lacks(function):
    x, direction = regular(Data(0), np.complex128)
    with jax.enable_x64(True):
        ahead, behind = function(x + 1e-6 * direction), function(x - 1e-6 * direction)
        want = jax.tree.map(lambda a, b: (a - b) / 2e-6, ahead, behind)
        got = jax.jit(lambda x: jax.jvp(function, (x,), (direction,))[1])(x)
    assert_close(got, want, error_growth=1e5)


@pytest.mark.parametrize(
    "function", [lambda linalg, x: linalg.det(x), lambda linalg, x: linalg.slogdet(x)[1]]
)
def test_determinant_gradients_at_singular_matrices(function):
    assert_same_gradient(
        function, np.stack([RANK_ONE, RANK_TWO, 0 * RANK_ONE, np.eye(3, dtype="f")])
    )


def test_determinant_hessian_at_singular_and_at_repeated_values():
    batch = np.float32([[[1, 2], [2, 4]], np.eye(2)])
    got = jax.jit(jax.hessian(lambda x: ops.linalg.det(x).sum()))(batch)
    want = jax.hessian(lambda x: (x[:, 0, 0] * x[:, 1, 1] - x[:, 0, 1] * x[:, 1, 0]).sum())(batch)
    assert_close(got, want)


@pytest.mark.parametrize("function", [projector, polar_factor])
def test_gradients_at_repeated_values(function):
    assert_same_gradient(function, np.diag(np.float32([0, 2, 2])))


def test_cholesky_grad_is_the_gradient_of_cholesky():
    x, grad = regular(Data(0), np.complex64)
    factor, backward = jax.vjp(ops.linalg.cholesky, x)
    want = backward(grad.conj())[0].conj()
    assert_close(ops.linalg.cholesky_grad(factor, grad), want, error_growth=10)


def test_an_indefinite_matrix_spoils_only_its_own_cholesky_factor():
    got = ops.linalg.cholesky(np.float32([[[1, 2], [2, 1]], [[4, np.nan], [2, 2]]]))
    assert_close(got, np.float32([[[np.nan, 0], [np.nan, np.nan]], [[2, 0], [1, 1]]]))


@pytest.mark.parametrize(
    "function",
    [
        ops.linalg.inv,
        lambda x: ops.lu(x).lu,
        lambda x: ops.linalg.solve(x, jnp.eye(2)),
        lambda x: ops.linalg.lstsq(x, jnp.eye(2)),
    ],
    ids=["inv", "lu", "solve", "lstsq"],
)
def test_a_traced_singular_matrix_gives_nan(function):
    got = jax.jit(function)(np.float32([[[1, 0], [0, 0]], np.eye(2)]))
    assert_close(got, np.float32([np.full((2, 2), np.nan), np.eye(2)]))


@pytest.mark.parametrize("fast", [True, False])
def test_least_squares_without_equations(fast):
    got = ops.linalg.lstsq(np.ones((0, 2), "f"), np.ones((0, 1), "f"), fast=fast)
    assert_close(got, np.zeros((2, 1), np.float32))


def test_a_gradient_through_the_pseudoinverse():
    a, b = Data(0).normal(2, 4), Data(1).normal(2, 1)
    slow, fast = (
        jax.grad(lambda a, fast=fast: ops.linalg.lstsq(a, b, fast=fast).sum())(a)
        for fast in (False, True)
    )
    assert_close(slow, fast, error_growth=10)


def test_no_product_is_left_to_an_accelerators_default_precision():
    linalg = ops.linalg

    def loss(x):
        unary = [linalg.cholesky, linalg.det, linalg.eigh, linalg.inv, linalg.qr, linalg.sqrtm]
        results = [function(x) for function in [*unary, linalg.svd, linalg.slogdet]]
        results += [linalg.lu(x).lu, linalg.cholesky_grad(x, x), linalg.triangular_solve(x, x)]
        results += [linalg.lstsq(x, x, fast=fast) for fast in (True, False)]
        return sum(part.sum() for part in jax.tree.leaves(results))

    lowered = (
        jax.jit(jax.value_and_grad(loss)).trace(jnp.eye(3)).lower(lowering_platforms=("cuda",))
    )
    products = re.findall(r"stablehlo\.dot_general.*", lowered.as_text())
    assert products
    assert all("HIGHEST" in product for product in products)


@pytest.mark.parametrize("matrix", [np.zeros((3, 3)), np.ones((3, 3)), np.diag([2, 2, 0]) * 1j])
def test_the_hessian_of_a_singular_determinant_with_repeated_singular_values(matrix):
    def polynomial(a):
        return (a[0] * jnp.cross(a[1], a[2])).sum()

    a = matrix.astype(np.complex64)
    got, want = (jax.hessian(f, holomorphic=True)(a) for f in (ops.linalg.det, polynomial))
    np.testing.assert_allclose(got, want, atol=1e-5)


def test_a_third_derivative_of_a_determinant_is_right_or_nan():
    def third(start):
        def along(t):
            return ops.linalg.det(start + t * jnp.eye(3))

        return jax.jacfwd(jax.jacfwd(jax.jacfwd(along)))(0.0)

    starts = np.float32([np.eye(3), np.diag([2, 1, 0]), np.zeros((3, 3))])
    np.testing.assert_allclose(jax.jit(jax.vmap(third))(starts), [6, 6, np.nan], 1e-5)
