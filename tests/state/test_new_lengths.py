"""Eager calls whose lengths come from data share a few programs, and copy no table of strings."""

import copy
import pickle
import tracemalloc

import jax
import numpy as np
import pytest

import jaxops as ops
from jaxops import sparse
from jaxops.state import HashTable, Queue, TensorList, TensorsMap
from tests.lengths import assert_200_lengths_cost_what_10_do, assert_lengths_share_programs

f32 = np.float32


def keys(n):
    return np.arange(n) % (n - 1) << 32


def values(*shape):
    return np.arange(1, 1 + np.prod(shape), dtype=f32).reshape(shape)


def assigned(n):
    table, rows = HashTable(np.int64, np.int32, capacity=32).find_or_assign(keys(n)[:, None])
    table = table.remove(keys(n)[2:4])
    return rows, table.contains(keys(n)), table.export().values, np.asarray(table.export().keys)


def inserted(n):
    table = HashTable(np.int32, f32, capacity=32, value_shape=[2])
    table = table.insert(np.arange(n), values(n, 2), where=np.arange(n) > 0)
    return table.find(np.arange(n), -values(n, 2)), table.find(np.arange(n), 0), table.export()


def imported(n):
    table = ops.mutable_dense_hash_table(0, -1, f32, initial_num_buckets=32)
    table = ops.lookup_table_import(table, keys(n)[:, None], values(n, 1))
    fixed = ops.initialize_table(ops.hash_table(np.int64, f32), np.arange(n), values(n))
    return table.export().values, fixed.find(np.arange(n), 0)


def queued(**options):
    def call(n):
        queue = Queue([f32(0), ops.wide(0)], capacity=20, **options)
        for _ in range(1 if options else 3):
            queue = queue.enqueue_many([-values(n), keys(n)], evict=not options)
        return queue.size, queue.dequeue_many(5).components

    return call


def joined(n):
    held = ops.barrier([f32, f32], [(), ()], capacity=20, key_type=np.int32)
    held = ops.barrier_insert_many(held, np.arange(n), values(n), 0)
    held = ops.barrier_insert_many(held, np.arange(n) + 2, -values(n), 1)
    return held.ready_size, held.incomplete_size, ops.barrier_take_many(held, 3)[1:]


def listed(n):
    items = TensorList([2], f32, capacity=20).scatter(np.arange(n)[::-1], values(n, 2))
    array = ops.tensor_array_unpack(ops.tensor_array(20, f32), values(n, 2))
    return items.stack(), items.concat(), array.concat(), array.gather(np.arange(n))


def accumulated(n):
    held = sparse.sparse_conditional_accumulator(f32, [50, 2], capacity=20)
    held = sparse.sparse_accumulator_apply_gradient(held, 0, np.arange(n) // 2 + 1, values(n, 2))
    return sparse.sparse_accumulator_take_gradient(held, 1)[1:]


def stored(n):
    a = sparse.SparseTensor(np.stack([np.arange(n) // 2] * 2, 1), values(n), (n, n))
    store, handles = sparse.add_many_sparse_to_tensors_map(TensorsMap([20], f32, capacity=20), a)
    rest, taken = sparse.take_many_sparse_from_tensors_map(store, np.asarray(handles)[1:])
    return handles, rest.count, taken


def scattered(n):
    rules = ops.scatter_update, ops.scatter_add, ops.scatter_sub, ops.scatter_mul, ops.scatter_max
    return [rule(values(5, 2), np.arange(n) % 4, values(n, 2)) for rule in rules]


CALLS = {
    "assign": assigned,
    "insert": inserted,
    "import": imported,
    "fifo": queued(),
    "priority": queued(order="priority"),
    "random": queued(order="random", key=jax.random.key(0)),
    "barrier": joined,
    "list": listed,
    "accumulator": accumulated,
    "tensors map": stored,
    "scatter": scattered,
}


@pytest.mark.parametrize("name", CALLS)
def test_lengths_share_programs(name):
    assert_lengths_share_programs(CALLS[name])


def test_200_batches_of_ids_cost_what_10_do():
    table = HashTable(np.int64, np.int32, capacity=333)
    assert_200_lengths_cost_what_10_do(lambda n: table.find_or_assign(keys(n)))


@pytest.mark.parametrize(("key_type", "value_type"), [(bytes, np.int64), (np.int64, bytes)])
def test_a_change_to_a_table_of_strings_allocates_nothing_of_its_size(key_type, value_type):
    def allocated(count):
        numbers = np.arange(count + 10)
        words, held = numbers.astype(key_type), numbers.astype(value_type)
        table = HashTable(key_type, value_type, capacity=2 * count).insert(words[10:], held[10:])
        tracemalloc.start()
        table = table.insert(words[:20], held[:20]).remove(words[5:15])
        table = table.find_or_assign(words[:9]).table if value_type is np.int64 else table
        assert table.find(words[:1], held[1]) == held[0]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert allocated(20_000) < 2 * allocated(200)


def test_every_version_of_a_table_of_strings_keeps_its_contents():
    rng, words = np.random.default_rng(0), np.arange(100).astype(bytes)
    versions = [(HashTable(bytes, np.int64), {})]
    for step in range(300):
        table, model = versions[rng.integers(len(versions)) if step % 4 == 0 else -1]
        batch, numbers = rng.choice(words, 9).tolist(), rng.integers(99, size=9).tolist()
        if step % 3:
            versions.append(
                (table.insert(batch, numbers), model | dict(zip(batch, numbers, strict=True)))
            )
        else:
            versions.append((table.remove(batch), {k: model[k] for k in model.keys() - batch}))
    for number in rng.permutation(len(versions)):
        table, model = versions[number]
        for same in (table, pickle.loads(pickle.dumps(table)), copy.deepcopy(table)):
            assert dict(zip(*same.export(), strict=True)) == model
            assert same.insert(["new"], [1]).size == len(model) + 1
