import logging
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jaxops as ops
from tests.support import assert_close, tensorflow

pytestmark = pytest.mark.quick


def root_or_negative(x):
    low, high = ops.switch_cond(x, x > 0)
    return ops.merge([low.map(jnp.negative), high.map(jnp.sqrt)])


@pytest.mark.parametrize("x", [-4.0, 4.0])
def test_switch_and_merge_match_a_tensorflow_graph(x, run):
    tf = tensorflow()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        source = tf.constant(x)
        low, high = tf.raw_ops.Switch(data=source, pred=source > 0)
        merged = tf.raw_ops.Merge(inputs=[-low, tf.sqrt(high)])
        theirs = session.run([*merged, *tf.gradients(merged.output, source)])
    slope = run(jax.grad(lambda x: root_or_negative(x).output), np.float32(x))
    assert_close([*run(root_or_negative, np.float32(x)), slope], theirs)


def test_a_dead_branch_stays_dead():
    def nested(pred):
        return ops.merge(ops.switch_cond(ops.switch_cond(1.0, pred).output_true, True))

    assert nested(True) == (1, 1)
    with pytest.raises(ValueError, match="merge: none of the inputs is live"):
        nested(False)
    assert_close(jax.jit(nested)(False), ops.Merged(np.float32(np.nan), np.int32(-1)))


def test_placeholders_share_their_open_sizes():
    x, y = ops.placeholder(np.float32, [None, "width"]), ops.placeholder(np.float32, [-1, 1])
    added = jax.export.export(jax.jit(jnp.add))(x, y)
    assert added.call(jnp.ones((3, 2)), jnp.ones((3, 1))).tolist() == [[2, 2]] * 3


def test_a_fed_value_replaces_the_default():
    assert_close(ops.placeholder_with_default(np.int8([1]), [None], fed=[2, 3]), np.int8([2, 3]))
    with pytest.raises(ValueError, match="fed must have shape"):
        ops.placeholder_with_default([1], [1], fed=[2, 3])


def test_a_session_tensor_lives_until_it_is_deleted():
    original = jnp.arange(3.0)
    handle = ops.get_session_handle(original)
    original.delete()
    read = ops.get_session_tensor(handle, np.float32)
    with pytest.raises(TypeError, match="holds float32, not int32"):
        ops.get_session_tensor(handle, np.int32)
    ops.delete_session_tensor(handle)
    assert read.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="was deleted"):
        ops.get_session_tensor(handle, np.float32)


def test_a_traced_assertion_is_a_check():
    def positive(x):
        ops.assert_that(x > 0, ["{x} is", x], summarize=2)

    with ops.checks():
        checked = checkify.checkify(jax.jit(positive))
        assert checked(jnp.array([1, 2, 3]))[0].get() is None
        assert "failed: [{x} is] [1 -2...]" in checked(jnp.array([1, -2, 3]))[0].get()
    with pytest.raises(ValueError, match=r"failed: \[\?\]"):
        jax.jit(lambda x: ops.assert_that(False, [x]))(1)


def test_print_writes_on_each_run(tmp_path, caplog):
    path = tmp_path / "é log.txt"
    show = jax.jit(lambda x: ops.print(x, output_stream=f"file://{path}", end="é"))
    for number in (1, 2):
        show(jnp.array([number]))
        jax.effects_barrier()
    assert path.read_text("utf-8") == "[1]é[2]é"
    ops.print("100%s", output_stream="log(error)")
    assert caplog.record_tuples == [("jaxops", logging.ERROR, "100%s")]


def test_abort_acts_only_where_it_is_run():
    with pytest.raises(RuntimeError, match="abort: enough"):
        ops.abort("enough")
    with pytest.raises(SystemExit, match="0"):
        ops.abort(exit_without_error=True)
    guard = jax.jit(lambda x: (jax.lax.cond(x < 0, lambda: ops.abort("negative"), lambda: None), x))
    assert guard(1)[1] == 1
    assert guard.trace(1).jaxpr.effects


def test_the_clock_is_read_on_each_run():
    with pytest.raises(ValueError, match="needs jax_enable_x64"):
        jax.jit(ops.timestamp)()
    with jax.enable_x64(True):
        clock = jax.jit(ops.timestamp)
        times = [time.time(), float(clock()), float(ops.timestamp()), float(clock()), time.time()]
    assert times == sorted(times)


def test_a_lone_request_is_padded_as_in_tensorflow():
    tf = tensorflow()
    x = np.float32([[1, 2], [3, 4], [5, 6]])
    options = dict(max_batch_size=8, allowed_batch_sizes=[2, 5, 8], num_batch_threads=1)
    options |= dict(batch_timeout_micros=0, grad_timeout_micros=0)
    ours, theirs = (raw.Batch(in_tensors=[x], **options) for raw in (ops.raw_ops, tf.raw_ops))
    assert_close(ours.batched_tensors[0], theirs.batched_tensors[0].numpy())
    assert_close(ours.batch_index[:, 1:], theirs.batch_index.numpy()[:, 1:])


def test_unbatch_grad_is_the_gradient_of_unbatch():
    (x,), index, _ = ops.batch([[1.0]], 4, allowed_batch_sizes=[4], others=[[[2.0, 3.0]]])
    part, backward = jax.vjp(lambda x: ops.unbatch(x, index, 1), x)
    assert_close(
        [ops.unbatch_grad(x, index, part, 1), *backward(part)], [x * (x > 1).astype("f")] * 2
    )


def test_gradients_follow_tensorflows_complex_convention():
    tf = tensorflow()
    z, weight = np.complex64([1 + 2j]), np.complex64([3 - 1j])
    source = tf.Variable(z)
    with tf.GradientTape() as tape:
        y = source * source
    theirs = tape.gradient(y, source, tf.constant(weight)).numpy()
    assert_close(ops.gradients(lambda z: z * z, z, weight), [theirs])
