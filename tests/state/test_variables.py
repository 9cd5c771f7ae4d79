import jax
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close

pytestmark = pytest.mark.quick


def test_a_variable_has_a_value_from_assign_until_it_is_destroyed(run):
    empty = ops.variable([None, 2], np.float32)
    assert ops.variable_shape(empty).tolist() == [-1, 2]
    held = run(ops.assign, empty, np.ones((3, 2), np.float32))
    assert_close(ops.read_variable_op(held), np.ones((3, 2), np.float32))
    gone = ops.destroy_resource_op(held, ignore_lookup_error=False)
    states = [run(ops.is_variable_initialized, each) for each in (empty, held, gone)]
    assert states == [False, True, False]


@pytest.mark.parametrize(
    "use",
    [
        ops.read_variable_op,
        lambda ref: ops.assign_add(ref, [1.0]),
        lambda ref: ops.scatter_update(ref, [0], [1.0]),
        lambda ref: ops.train.apply_gradient_descent(ref, 0.1, [1.0]),
        lambda ref: ops.destroy_resource_op(ref, ignore_lookup_error=False),
    ],
)
def test_a_variable_without_a_value_cannot_be_read(use):
    with pytest.raises(TypeError, match="no value yet"):
        use(ops.var_handle_op(np.float32, [1]))


def test_strings_can_be_assigned():
    assert ops.assign(ops.variable([2], bytes), ["é", b""]).tolist() == ["é".encode(), b""]


def test_only_validate_shape_keeps_the_shape():
    assert ops.assign([1.0], [1.0, 2.0], validate_shape=False).shape == (2,)
    assert ops.assign_variable_op([1.0], [1.0, 2.0]).shape == (2,)


def test_a_traced_counter_stops_at_its_limit():
    count, outputs = jax.lax.scan(lambda ref, _: (*ops.count_up_to(ref, 2),), np.int32(0), length=4)
    assert (count, outputs.tolist()) == (2, [0, 1, 2, 2])


@pytest.mark.parametrize("scatter", [ops.scatter_update, ops.scatter_mul, ops.scatter_max])
def test_a_traced_index_out_of_range_is_dropped(scatter):
    got = jax.jit(scatter)(np.int32([1, 1, 1]), np.int32([-1, 1, 3, -1]), np.int32([5, 6, 7, 8]))
    assert got.tolist() == [1, 6, 1]
