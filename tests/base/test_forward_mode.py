"""What the table leaves out: `linear_transpose` of an op itself, and whole Jacobians."""

import jax
import numpy as np
import pytest

import jaxops as ops
from tests.every_op.support import quick_jit
from tests.sparse.examples import M
from tests.support import assert_close
from tests.table.entry import Data

IMAGE = Data(0).normal(1, 3, 4, 2)
LINEAR = {
    "div": lambda x: ops.math.divide(x, [3.0, 7.0]),
    "sparse / dense": lambda x: (M.with_values(x.ravel()[:3]) / 3.0).values,
    "resize_bilinear": lambda x: ops.image.resize_bilinear(x, (5, 3)),
    "crop_and_resize": lambda x: ops.image.crop_and_resize(x, [[0, 0.1, 1, 0.8]], [0], (2, 2)),
    "scale_and_translate": lambda x: ops.scale_and_translate(x, (2, 2), [0.6, 0.5], [0, 0]),
    "segment mean": lambda x: ops.sparse.sparse_segment_mean(x[0], [2, 0, 2], [0, 0, 1]),
    "sampled_matmul": lambda x: ops.sparse.sampled_matmul(M, x[0, 0, :2], IMAGE[0, 0, :3].T).values,
}


@pytest.mark.parametrize("name", LINEAR)
def test_a_linear_op_has_a_transpose(name):
    @quick_jit
    def both(x):
        result, pullback = jax.vjp(LINEAR[name], x)
        return jax.linear_transpose(LINEAR[name], x)(result), pullback(result)

    assert_close(*both(IMAGE))


def test_a_divisor_has_none():
    with pytest.raises(TypeError, match="linear only in its first operand"):
        jax.linear_transpose(lambda y: ops.math.divide(IMAGE, y), IMAGE)(IMAGE)


def test_the_jacobians_of_fake_quantization_are_the_same_in_both_modes():
    function = ops.quantization.fake_quant_with_min_max_vars_per_channel
    arguments = IMAGE[0, 0], np.float32([-0.5, -1]), np.float32([0.5, 0.2])
    jacobians = (quick_jit(mode(function, (0, 1, 2))) for mode in (jax.jacfwd, jax.jacrev))
    forward, reverse = (jacobian(*arguments) for jacobian in jacobians)
    assert all(np.any(part) for part in forward)
    assert_close(forward, reverse, exact=True)
