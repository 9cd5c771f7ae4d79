import jax
import numpy as np
import pytest

import jaxops as ops
from jaxops._src.linalg.schur import by_qr_iteration
from tests.support import assert_close
from tests.table.entry import Data

NONE = np.full((2, 2), np.nan)


@pytest.mark.parametrize(
    ("matrix", "root"),
    [
        ([[0, -2], [2, 0]], [[1, -1], [1, 1]]),
        ([[1, 0], [1, 1]], [[1, 0], [0.5, 1]]),
        ([[0, 0], [0, 4]], [[0, 0], [0, 2]]),
        ([[0, 0], [0, 0]], [[0, 0], [0, 0]]),
        ([[0, 1], [0, 0]], NONE),
        ([[-1, 1], [0, 4]], NONE),
        ([[1, np.inf], [1, 1]], NONE),
    ],
)
def test_special_matrices(matrix, root):
    assert_close(ops.linalg.sqrtm(np.float32(matrix)), np.float32(root))


def test_a_negative_eigenvalue_of_a_complex_matrix_has_its_root_above_the_axis():
    basis = np.linalg.qr(Data(0).normal(3, 3, dtype=np.complex64)).Q
    matrix, root = (basis * np.complex64(e) @ basis.conj().T for e in ([-1, -1, 4], [1j, 1j, 2]))
    assert_close(ops.linalg.sqrtm(matrix), root, error_growth=10)


def test_a_covariance_of_low_rank_has_a_root():
    samples = Data(0).normal(8, 3)
    covariance = samples @ samples.T
    root = np.asarray(ops.linalg.sqrtm(covariance))
    assert_close(root @ root, covariance, error_growth=10)


def test_the_gradient_is_finite_at_a_singular_matrix():
    gradient = jax.grad(lambda x: ops.linalg.sqrtm(x).sum())(np.float32([[0, 0], [0, 4]]))
    assert_close(gradient, np.float32([[0, 0.5], [0.5, 0.25]]))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_the_schur_form_for_accelerators(dtype):
    data, n = Data(0), 8
    random, basis = data.normal(n, n), np.linalg.qr(data.normal(n, n, dtype=np.float64)).Q
    cycle, jordan = np.roll(np.eye(n), 1, axis=0), np.eye(n) + np.eye(n, k=-1)
    special = [cycle, cycle + cycle.T, jordan, basis @ jordan @ basis.T, np.ones((n, n)), 0 * cycle]
    scaled = [random * scale for scale in (1e-20, 1, 1e20)]
    batch = np.array([*special, *scaled, data.normal(n, n, dtype=dtype)], dtype)
    with jax.enable_x64(dtype is np.complex128):
        triangles, bases = map(np.asarray, jax.jit(jax.vmap(by_qr_iteration))(batch))
    for matrix, t, q in zip(batch, triangles, bases, strict=True):
        assert not np.tril(t, -1).any()
        assert_close(q @ q.conj().T, np.eye(n, dtype=dtype), error_growth=10)
        assert_close(q @ t @ q.conj().T, matrix, error_growth=10)
