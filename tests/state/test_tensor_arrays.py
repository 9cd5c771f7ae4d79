import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close, tensorflow
from tests.table.entry import Data


def ported(raw, x):
    """TensorFlow 1 code, which passes the flow on and keeps the first handle."""

    def array(size, **options):
        handle, flow = raw.TensorArrayV3(
            size=size, dtype=x.dtype, clear_after_read=False, **options
        )
        return dict(handle=handle, flow_in=flow)

    room = dict(capacity=6) if raw is ops.raw_ops else {}
    a, b = array(1, dynamic_size=True, identical_element_shapes=True, **room), array(3)
    a["flow_in"] = raw.TensorArrayWriteV3(index=4, value=x[0], **a)
    a["flow_in"] = raw.TensorArrayScatterV3(indices=[2, 0], value=x[1:3], **a)
    b["flow_in"] = raw.TensorArraySplitV3(value=x, lengths=np.int64([1, 0, 3]), **b)
    results = [
        raw.TensorArrayGatherV3(indices=[4, 0, 2], dtype=x.dtype, **a),
        raw.TensorArrayReadV3(index=2, dtype=x.dtype, **b),
        *raw.TensorArrayConcatV3(dtype=x.dtype, **b),
        raw.TensorArraySizeV3(**a),
    ]
    return results, a


@pytest.mark.parametrize("dtype", [np.float32, object])
def test_follows_tensorflow(dtype):
    tf, x = tensorflow(), Data(0).values(8, dtype).reshape(4, 2)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        want = session.run(ported(tf.raw_ops, tf.constant(x))[0])
    with jax.enable_x64(True):
        assert_close(ported(ops.raw_ops, x)[0], want, exact=True)


def test_gradients_match_tensorflow(request):
    tf, data = tensorflow(), Data(0)
    tf.compat.v1.disable_control_flow_v2()
    request.addfinalizer(tf.compat.v1.enable_control_flow_v2)
    x, weights = data.normal(4, 2), [data.normal(rows, 2) for rows in (3, 3, 4)]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        source = tf.constant(x)
        [want] = session.run(tf.gradients(ported(tf.raw_ops, source)[0][:3], source, weights))
    backward = jax.jit(lambda x: jax.vjp(lambda x: ported(ops.raw_ops, x)[0][:3], x)[1](weights))
    assert_close(backward(x)[0], want)


def test_gradient_arrays_follow_tensorflow():
    def summed(raw, x):
        _, a = ported(raw, x)
        handle, flow = raw.TensorArrayGradV3(source="one", **a)
        flow = raw.TensorArrayScatterV3(handle=handle, indices=[0, 1, 0, 4], value=x, flow_in=flow)
        flow = raw.TensorArrayWriteV3(handle=handle, index=1, value=x[0], flow_in=flow)
        sums = raw.TensorArrayGatherV3(
            handle=handle, indices=[0, 1, 2], flow_in=flow, dtype=x.dtype
        )
        handle, flow = raw.TensorArrayGradWithShape(source="two", shape_to_prepend=[3], **a)
        return sums, raw.TensorArrayReadV3(handle=handle, index=2, flow_in=flow, dtype=x.dtype)

    tf, x = tensorflow(), Data(0).normal(4, 2)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        assert_close(summed(ops.raw_ops, x), session.run(summed(tf.raw_ops, tf.constant(x))))


def test_a_scan_writes_each_element_once():
    def step(array, entry):
        return ops.tensor_array_write(array, *entry), None

    @jax.jit
    def filled(indices):
        start = ops.tensor_array(3, np.float32, element_shape=[])
        array, _ = jax.lax.scan(step, start, (indices, jnp.float32([1, 2, 3])))
        return ops.tensor_array_pack(array), array.failed

    for indices, values, failed in [
        ([2, 0, 1], [2, 3, 1], False),
        ([2, 2, 0], [3, 0, 1], True),
        ([3, -1, 0], [3, 0, 0], True),
    ]:
        assert [part.tolist() for part in filled(np.array(indices))] == [values, failed]


def test_a_traced_split_with_too_few_lengths_fails():
    array = jax.jit(lambda array: ops.tensor_array_split(array, [1.0, 2.0], [1, 1]))(
        ops.tensor_array(3, np.float32, element_shape=[1])
    )
    assert array.failed
    assert not ops.tensor_array_pack(array.clear_failed()).any()


def test_what_an_array_refuses():
    array = ops.tensor_array(2, np.float32, identical_element_shapes=True)
    array = ops.tensor_array_unpack(array, [[1.0, 2.0]])
    with pytest.raises(ValueError, match=r"must have shape \[2\], got \[1\]"):
        ops.tensor_array_write(array, 1, [1.0])
    with pytest.raises(ValueError, match="index 0 is out of range"):
        ops.tensor_array_read(ops.tensor_array_close(array), 0)
    parts = ops.tensor_array(2, np.float32, dynamic_size=True, capacity=3)
    sums = ops.tensor_array_grad(ops.tensor_array_split(parts, [1.0, 2.0, 3.0], [1, 2]))
    with pytest.raises(ValueError, match="element 0 has another length"):
        ops.tensor_array_write(sums, 0, [1.0, 2.0])
    with pytest.raises(ValueError, match="index 2 is out of range"):
        ops.tensor_array_write(sums, 2, [1.0])


def test_a_loop_carries_the_flow_through_identities():
    raw, rows = ops.raw_ops, np.float32([[1, 2], [3, 4]])
    handle, flow = raw.TensorArrayV3(size=2, dtype=np.float32, element_shape=[2])

    def turn(i, flow):
        [flow] = raw.IdentityN(input=[raw.Identity(input=flow)])
        return raw.TensorArrayWriteV3(
            handle=handle, index=i, value=jnp.asarray(rows)[i], flow_in=flow
        )

    filled = jax.lax.fori_loop(0, 2, turn, flow)
    assert_close(filled.stack(), rows)
    assert_close(raw.ZerosLike(x=filled).stack(), 0 * rows)
