import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close


def test_arithmetic_on_shapes_stays_static_under_jit():
    @jax.jit
    def flattened(x):
        batch = ops.strided_slice(ops.shape(x), [0], [1])
        rows, *_ = ops.unstack(ops.shape(x))
        x = ops.reverse(x, ops.range(1, ops.rank(x)))
        return ops.reshape(x, ops.concat([batch, [-1]], 0)), ops.zeros(ops.stack([rows, 1]))

    assert [x.shape for x in flattened(jnp.ones((2, 3, 4)))] == [(2, 12), (2, 1)]


def test_the_size_of_a_sparse_tensor_does_not_wrap_around():
    a = ops.sparse.SparseTensor([[0, 0]], [1.0], (2**20, 2**20))
    assert ops.shape(a).tolist() == [2**20, 2**20]
    with pytest.raises(ValueError, match="size: 1099511627776 does not fit int32"):
        ops.size(a)


@pytest.mark.parametrize("copy", [ops.deep_copy, ops.snapshot, ops.guarantee_const])
def test_a_copy_does_not_follow_its_source(copy):
    source = np.zeros(1024, np.float32)
    copied = copy(source).block_until_ready()
    source += 1
    assert not copied.any()


def test_stop_gradient():
    assert jax.grad(lambda x: x * ops.stop_gradient(x))(3.0) == 3


def test_the_defaults_of_tensorflows_python_api():
    assert_close(ops.one_hot(1, 2, dtype=jnp.int8), np.int8([0, 1]))
    assert_close(ops.one_hot(1, 2, off_value=np.int8(-1)), np.int8([-1, 1]))
    assert_close(ops.range(2, dtype=jnp.float32), np.float32([0, 1]))
    assert_close(ops.pad([1, 2], [[1, 0]], mode="reflect"), np.int32([2, 1, 2]))
    assert [len(part) for part in ops.split([1, 2, 3], [2, 1])] == [2, 1]
    assert ops.concat([["a"], ["b", "c"]], 0).tolist() == [b"a", b"b", b"c"]
    with pytest.raises(ValueError, match="pad: mode REFLECT takes no constant_values"):
        ops.pad([1, 2], [[1, 0]], 5, mode="REFLECT")
