"""No fault is silent: containers that failed, ids that were cut, and sums that overflow."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops import sparse, train
from jaxops.state import HashTable, Queue, StagingArea, StagingMap, TensorList, TensorsMap

pytestmark = pytest.mark.optimized

f32 = np.float32
VECTOR = sparse.SparseTensor([[0]], [1.0], [2])
IDS = np.int64([7, 2**32 + 7])

# A container with something in it, a change that it must refuse, and the uses of its contents.
CONTAINERS = {
    "table": (
        lambda: HashTable(np.int32, np.int32, capacity=1).insert([1], [5]),
        lambda held: held.insert([2], [6]),
        [
            lambda held: held.find([1], 0),
            lambda held: held.contains([1]),
            lambda held: held.insert([1], [2]),
            lambda held: held.find_or_assign([1]),
            lambda held: held.remove([1]),
            lambda held: held.with_capacity(2),
            lambda held: ops.lookup_table_import(held, [1], [2]),
            HashTable.export,
            HashTable.clear,
            ops.lookup_table_size,
        ],
    ),
    "queue": (
        lambda: Queue(0.0, capacity=2).enqueue(1.0),
        lambda held: held.dequeue_many(2).handle,
        [
            lambda held: held.enqueue(1.0),
            lambda held: held.dequeue_up_to(1),
            lambda held: held.sample(jax.random.key(0), 1),
            Queue.dequeue,
            Queue.peek,
            Queue.close,
            Queue.clear,
            ops.io.queue_size,
        ],
    ),
    "area": (
        lambda: StagingArea(0.0, capacity=1).stage(1.0),
        lambda held: held.stage(2.0),
        [StagingArea.unstage, StagingArea.peek, StagingArea.clear, ops.stage_size],
    ),
    "map": (
        lambda: StagingMap(0.0, capacity=2).stage(1, 1.0),
        lambda held: held.stage(1, 2.0),
        [
            lambda held: held.stage(2, 2.0),
            lambda held: held.unstage(1),
            lambda held: held.peek(1),
            lambda held: held.contains(1),
            StagingMap.unstage_no_key,
            StagingMap.clear,
            ops.map_size,
        ],
    ),
    "barrier": (
        lambda: ops.barrier_insert_many(
            ops.barrier([f32], [()], capacity=2, key_type=int), [1], [1.0], 0
        ),
        lambda held: ops.barrier_take_many(held, 2).handle,
        [
            lambda held: ops.barrier_insert_many(held, [2], [1.0], 0),
            lambda held: ops.barrier_take_many(held, 1),
            ops.barrier_close,
            ops.barrier_ready_size,
        ],
    ),
    "list": (
        lambda: TensorList([1], f32, capacity=2).push([1.0]),
        lambda held: held.set(1, [2.0]),
        [
            lambda held: held.push([1.0]),
            lambda held: held.get(0),
            lambda held: held.set(0, [1.0]),
            lambda held: held.scatter([0], [[1.0]]),
            lambda held: held.stack(size=2),
            lambda held: held.resize(2),
            lambda held: held.with_capacity(3),
            lambda held: held.extend(held.clear_failed()),
            lambda held: held.clear_failed().extend(held),
            TensorList.pop,
            TensorList.concat,
            ops.tensor_list_length,
            ops.tensor_array_pack,
            ops.tensor_array_grad,
        ],
    ),
    "accumulator": (
        lambda: train.accumulator_apply_gradient(train.conditional_accumulator(f32, []), 0, 1.0),
        lambda held: train.accumulator_take_gradient(held, 2).handle,
        [
            lambda held: train.accumulator_apply_gradient(held, 0, 1.0),
            lambda held: train.accumulator_take_gradient(held, 1),
            lambda held: train.accumulator_set_global_step(held, 1),
            train.accumulator_num_accumulated,
        ],
    ),
    "sparse accumulator": (
        lambda: sparse.sparse_accumulator_apply_gradient(
            sparse.sparse_conditional_accumulator(f32, [2]), 0, [1], [1.0]
        ),
        lambda held: sparse.sparse_accumulator_take_gradient(held, 2).handle,
        [
            lambda held: sparse.sparse_accumulator_apply_gradient(held, 0, [1], [1.0]),
            lambda held: sparse.sparse_accumulator_take_gradient(held, 1),
        ],
    ),
    "tensors map": (
        lambda: sparse.add_sparse_to_tensors_map(TensorsMap([2], f32, capacity=2), VECTOR)[0],
        lambda held: sparse.take_many_sparse_from_tensors_map(held, [1])[0],
        [
            lambda held: sparse.add_sparse_to_tensors_map(held, VECTOR),
            lambda held: sparse.take_many_sparse_from_tensors_map(held, [0]),
        ],
    ),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_concrete_use_of_a_failed_container_is_an_error(name):
    make, refused, uses = CONTAINERS[name]
    failed = jax.jit(refused)(make())
    assert "failed=True" in repr(failed)
    for use in uses:
        with pytest.raises(ValueError, match=r"has failed.*clear_failed\(\)"):
            use(failed)
    jax.tree.map(np.testing.assert_array_equal, failed.clear_failed(), make())
    uses[0](failed.clear_failed())


def test_a_table_that_grows_refuses_traced_keys():
    table, ids = HashTable(np.int32, np.int32), np.arange(100, dtype=np.int32)
    for change, argument in [
        (table.find_or_assign, ids),
        (lambda ids: table.insert(ids, ids), ids),
        (lambda table: table.insert([1], [1]), table),
    ]:
        with pytest.raises(ValueError, match=r"cannot grow.*capacity="):
            jax.eval_shape(change, argument)


def test_a_table_without_a_capacity_makes_room_where_it_can_under_a_trace():
    ids = np.arange(100, dtype=np.int32)

    @jax.jit
    def found(keys, values):
        imported = ops.lookup_table_import(HashTable(np.int32, np.int32), keys, values)
        grown = HashTable(np.int32, np.int32).insert(ids, values)
        return [table.find(keys, -1) for table in (imported, grown)]

    np.testing.assert_array_equal(found(ids, ids), [ids, ids])


def test_ids_that_jit_may_have_cut_are_refused():
    table = HashTable(np.int64, np.int32, capacity=4)
    crossed = dict(indices=[], values=[], shapes=[], hashed_output=True, num_buckets=9, hash_key=0)
    for use in [
        table.find_or_assign,
        table.contains,
        table.remove,
        lambda ids: table.find([ids[0], ids[1]], 0),
        lambda ids: table.insert(ids.astype(np.uint32), [1, 2]),
        Queue(ops.wide(0), capacity=2).enqueue_many,
        lambda ids: StagingMap(0.0, capacity=2, key_type=ops.Wide).stage(ids[0], 1.0),
        lambda ids: ops.raw_ops.SparseCross(
            dense_inputs=[ids[None]], out_type=np.int64, internal_type=np.int64, **crossed
        ),
    ]:
        with pytest.raises(TypeError, match=r"jit cuts an int64.*ops\.wide"):
            jax.eval_shape(use, IDS)
    table, rows = table.find_or_assign([*IDS, -1])
    assert rows.tolist() == [0, 1, 2]
    assert jax.jit(lambda ids: table.find(ops.wide(ids), 9))(np.int32([-1, 7])).tolist() == [2, 0]


def test_concrete_64_bit_updates_are_right_or_an_error():
    for update in [
        lambda x: ops.assign_add(x, x),
        lambda x: ops.assign_add(ops.assign(x, x), x),
        lambda x: ops.assign_sub(x, -x),
        lambda x: ops.scatter_add(0 * x, [0, 0], np.tile(x, 2)),
        lambda x: ops.scatter_sub(x, [0], -x),
        lambda x: ops.scatter_mul(x, [0], 2),
        lambda x: ops.scatter_nd_add(x, [[0]], x),
        lambda x: ops.count_up_to(2 * x[0] - 1, np.int64(2**40)).ref[None],
    ]:
        assert update(np.int64([2**30 - 1])).tolist() == [2**31 - 2]
        with pytest.raises(ValueError, match="does not fit int32"):
            update(np.int64([2**30]))


def test_the_step_of_an_accumulator_does_not_wrap_around():
    handle = train.accumulator_set_global_step(train.conditional_accumulator(f32, []), 2**31 - 1)
    with pytest.raises(ValueError, match="no global step is left"):
        train.accumulator_take_gradient(train.accumulator_apply_gradient(handle, 2**31 - 1, 1.0), 1)


def test_16_bit_floats_are_summed_in_float32():
    ids, one = np.zeros(4096, np.int32), np.ones((), jnp.bfloat16)
    table = HashTable(np.int32, one.dtype, capacity=1)
    accumulator = sparse.sparse_conditional_accumulator(one.dtype, [1], reduction_type="SUM")
    uses = {
        "found": lambda x: table.insert([0], x[None]).find(ids, 0),
        "default": lambda x: table.find(ids, x),
        "scatter": lambda x: ops.scatter_add(0 * one[None], ids, x),
        "gather": lambda x: ops.tensor_list_from_tensor(x[None]).gather(ids),
        "accumulator": lambda x: (
            sparse.sparse_accumulator_apply_gradient(
                accumulator, 0, ids, jnp.full(ids.shape, x.astype(f32)).astype(x.dtype)
            ).sums
        ),
    }

    def outcome(use, x):
        return jax.value_and_grad(lambda x: use(x).astype(f32).sum())(x)

    outcomes = jax.jit(lambda x: {name: outcome(use, x) for name, use in uses.items()})(one)
    assert jax.tree.map(float, outcomes) == dict.fromkeys(uses, (4096, 4096))


@pytest.mark.parametrize(("dtype", "old", "new"), [(f32, 1, 7), (object, b"a", b"b")])
def test_a_later_write_to_an_argument_changes_nothing(dtype, old, new):
    x = np.full(2**15, old, dtype)
    table = HashTable(np.int32, dtype, capacity=1, value_shape=x.shape).insert(0, x)
    words = HashTable(bytes, dtype, capacity=1, value_shape=x.shape).insert("a", x)
    queue, items = Queue([x], capacity=1).enqueue([x]), TensorList(None, dtype, capacity=1).push(x)
    optional, variable, default = (
        ops.data.optional_from_value([x]),
        ops.assign(x, x),
        words.find("b", x),
    )
    x[:] = new
    found = table.find(0, new), words.find("a", new), *queue.peek(), items.get(0)
    for held in (*found, *optional.components, variable, default):
        assert (np.asarray(held) == old).all()


def test_a_lookup_exports_with_a_symbolic_batch_size():
    table = HashTable(np.int32, f32, capacity=4).insert([3, 4], [1.0, 2.0])
    ids = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 2"), np.int32)
    exported = jax.export.export(jax.jit(lambda ids: table.find(ids, 0)))(ids)
    assert exported.call(np.int32([[4, 5], [3, 3]])).tolist() == [[2, 0], [1, 1]]
