import dataclasses

import jax
import numpy as np
import pytest

import jaxops as ops
from tests.every_op import (
    test_constants,
    test_halves,
    test_symbolic,
    test_transformed as transformed,
)
from tests.support import assert_close, tensorflow
from tests.table.entry import Data
from tests.table.linalg_layout import EINSUM

OF_EVERY_OP = [
    *(test for name, test in vars(transformed).items() if name.startswith("test_")),
    test_constants.test_constants_under_jit,
    test_halves.test_halves_are_summed_in_float32,
    test_symbolic.test_exports_with_a_symbolic_batch,
]


@pytest.mark.parametrize("test", OF_EVERY_OP)
def test_einsum_under_each_transformation(test):
    def einsum(equation, inputs):
        return ops.einsum(equation, *inputs)

    def reference(tf, equation, inputs):
        return tf.raw_ops.Einsum(equation=equation, inputs=inputs)

    test(dataclasses.replace(EINSUM, op=einsum, reference=reference))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [("bA...", [(2, 3, 4)]), ("ii", [(3, 3)]), ("ab, bc, cd -> da", [(2, 3), (3, 4), (4, 2)])],
)
def test_einsum_takes_what_numpy_takes(equation, shapes):
    inputs = [Data(0).normal(*shape, dtype=np.int8) for shape in shapes]
    assert_close(ops.einsum(equation, *inputs), np.einsum(equation, *inputs))


def test_einsum_keeps_an_infinity_on_its_diagonal():
    matrix = np.float32([[np.inf, 0], [0, 1]])
    assert_close(ops.einsum("i->ii", np.diag(matrix)), matrix)
    assert_close(ops.einsum("ii->i", matrix[::-1]), np.float32([0, 0]))


@pytest.mark.parametrize("forms", [("transpose_a", "adjoint_b"), ("adjoint_a", "transpose_b")])
def test_matmul_takes_batches_and_adjoints(forms):
    a, b = (Data(0).normal(*shape, dtype=np.complex64) for shape in [(2, 1, 3, 2), (3, 4, 3)])
    options = dict.fromkeys(forms, True)
    want = tensorflow().linalg.matmul(a, b, **options).numpy()
    assert_close(ops.linalg.matmul(a, b, **options), want)


def test_matmul_refuses_two_forms_of_one_operand():
    with pytest.raises(ValueError, match="only one of transpose_b and adjoint_b"):
        ops.linalg.matmul([[1]], [[1]], transpose_b=True, adjoint_b=True)


def test_transpose_reverses_by_default():
    x = Data(0).normal(2, 3, 4, dtype=np.complex64)
    assert_close(ops.linalg.transpose(x), x.T)
    assert_close(ops.linalg.conjugate_transpose(x), x.T.conj())
    assert ops.linalg.transpose([["a", "b"]]).tolist() == [[b"a"], [b"b"]]


def test_bands_are_aligned_as_in_tensorflows_python_api():
    tf, x = tensorflow(), Data(0).normal(3, 4)
    band = ops.linalg.diag_part(x, k=(-1, 2))
    assert_close(band, tf.linalg.diag_part(x, k=(-1, 2)).numpy())
    rebuilt = ops.linalg.diag(band, k=(-1, 2), num_cols=4)
    assert_close(rebuilt, ops.linalg.band_part(x, 1, 2))
    assert_close(ops.linalg.set_diag(0 * x, band, k=(-1, 2)), rebuilt)


def test_a_diagonal_must_be_static():
    with pytest.raises(TypeError, match="diag: k must be static"):
        jax.jit(lambda k: ops.linalg.diag([1], k=k))(1)


def test_einsum_adds_16_bit_floats_in_float32():
    program = jax.make_jaxpr(lambda x: ops.einsum("ij->i", x))(np.ones((2, 3), jax.numpy.bfloat16))
    assert "f32[2] = reduce_sum" in str(program)


def test_products_of_64_bit_integers_do_not_wrap_around():
    big, signs = np.int64([[2**40, 2**40 - 7]]), np.int64([[1], [-1]])
    for product in (ops.matmul, lambda a, b: ops.einsum("ij,jk", a, b)):
        assert product(big, signs).tolist() == [[7]]
        with pytest.raises(ValueError, match="does not fit int32"):
            product(np.int64([[2**30]]), np.int64([[4]]))
