import jax
import numpy as np
import pytest

import jaxops as ops
from jaxops import train
from tests.support import assert_close, tensorflow
from tests.table.entry import Data


@pytest.mark.quick
@pytest.mark.parametrize(("reduction_type", "shape"), [("MEAN", (2,)), ("SUM", None)])
def test_follows_tensorflow(reduction_type, shape):
    tf, data = tensorflow(), Data(0)
    handle = train.conditional_accumulator(np.float32, shape, reduction_type=reduction_type)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        theirs = tf.compat.v1.ConditionalAccumulator(
            tf.float32, shape, reduction_type=reduction_type
        )
        for turn in range(3):
            if turn == 2:
                handle = train.accumulator_set_global_step(handle, 0)
                session.run(theirs.set_global_step(0))
            for step in range(3):
                gradient = data.normal(*shape or (turn + 1,))
                handle = train.accumulator_apply_gradient(handle, step, gradient)
                session.run(theirs.apply_grad(gradient, step))
            count = train.accumulator_num_accumulated(handle)
            handle, average = train.accumulator_take_gradient(handle, 2)
            assert_close(count, session.run(theirs.num_accumulated()))
            assert_close(average, session.run(theirs.take_grad(2)))


def test_follows_a_python_list_in_a_scan():
    def step(handle, operands):
        handle = train.accumulator_apply_gradient(handle, *operands)
        return tuple(train.accumulator_take_gradient(handle, 3))

    data = Data(0)
    steps, gradients = data.integers(0, 6, 40), data.normal(40)
    start = train.conditional_accumulator(np.float32, [])
    handle, averages = jax.lax.scan(step, start, (steps, gradients))
    held, global_step, wanted = [], 0, []
    for local_step, gradient in zip(steps, gradients, strict=True):
        held += [gradient] * int(local_step >= global_step)
        wanted.append(np.mean(held) if len(held) == 3 else np.nan)
        if len(held) == 3:
            held, global_step = [], global_step + 1
    assert_close(averages, np.float32(wanted))
    assert repr(handle) == f"Accumulator(float32[], num_accumulated={len(held)}, failed=True)"


def test_the_gradients_of_one_step_share_a_shape(run):
    handle = train.conditional_accumulator(np.float32, [None])
    handle = run(train.accumulator_apply_gradient, handle, 0, np.float32([1, 2]))
    with pytest.raises(ValueError, match=r"must have shape \(2,\) as before, got \(1,\)"):
        run(train.accumulator_apply_gradient, handle, 0, np.float32([1]))


def test_the_sparse_accumulator_has_a_count_and_a_step_too():
    handle = ops.sparse.sparse_conditional_accumulator(np.float32, [3])
    handle = train.accumulator_set_global_step(handle, 5)
    for step in (4, 5):
        handle = ops.sparse.sparse_accumulator_apply_gradient(handle, step, [1], [2.0])
    assert train.accumulator_num_accumulated(handle) == 1
