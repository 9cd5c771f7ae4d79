import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jaxops as ops
from jaxops.sparse import SparseTensor, embedding_lookup_sparse, sampled_matmul, sparse_softmax
from tests.devices.meshes import largest_message, on_both_axis_types, row_sharding
from tests.support import assert_close
from tests.table.entry import Data


def skewed(rows, columns=40):
    """The first rows hold most of the entries."""
    d = Data(0)
    chances = 1 / np.sqrt(np.arange(1, rows + 1))[:, None]
    return SparseTensor.from_dense(
        d.normal(rows, columns) * (d.uniform(0, 1, rows, columns) < chances)
    )


def test_devices_hold_whole_rows_and_like_numbers_of_entries():
    a = skewed(200)
    sharded = row_sharding().partition(a.pad_to(2000))
    blocks = [np.asarray(shard.data) for shard in sharded.indices.addressable_shards]
    stored = [block[:count] for block, count in zip(blocks, sharded.nnz.tolist(), strict=True)]
    assert_close(np.concatenate(stored), a.indices)
    assert sum(len(set(block[:, 0])) for block in stored) == len(set(a.indices[:, 0].tolist()))
    assert {len(block) for block in blocks} == {max(sharded.nnz.tolist())}
    assert len(blocks[0]) <= a.nnz / 4 + 40


@on_both_axis_types
@pytest.mark.parametrize("rows", [24, 23])
def test_attention_and_its_gradients_equal_those_on_one_device(axis_type, rows):
    a, d, sharding = skewed(rows), Data(1), row_sharding(axis_type)
    sharded = sharding.partition(a)

    def loss(values, x, y, a):
        a = a.with_values(values * sampled_matmul(a, x, y.T).values)
        result = sparse_softmax(a) @ y
        back = ops.sparse.sparse_tensor_dense_matmul(a, result, adjoint_a=True)
        return (back**2).sum() / 100, result

    differentiate = jax.jit(jax.grad(loss, (0, 1, 2), has_aux=True))
    x, y = d.normal(rows, 3), d.normal(40, 3)
    with jax.set_mesh(sharding.mesh):
        spread = jax.device_put(y, sharding.named)
        (by_values, *by_dense), result = differentiate(sharded.values, x, spread, sharded)
    is_stored = np.asarray(sharded.indices)[:, 0] < rows
    want = differentiate(a.values, x, y, a)
    assert_close(((np.asarray(by_values)[is_stored], *by_dense), result), want, error_growth=4)
    assert not np.asarray(by_values)[~is_stored].any()
    assert result.is_fully_replicated == (rows == 23)


@on_both_axis_types
@pytest.mark.parametrize("indices", [[], [[1, 0], [1, 1]]], ids=["empty", "one row"])
def test_devices_may_have_no_entries(axis_type, indices):
    a = SparseTensor(indices, np.ones(len(indices), np.float32), (4, 2))
    sharded = row_sharding(axis_type).partition(a)
    assert_close(sparse_softmax(sharded) @ [1, 2], sparse_softmax(a) @ [1, 2])
    assert_close(sharded.astype(np.int32) @ [1, 2], a.astype(np.int32) @ [1, 2])


def test_entries_never_travel_and_a_device_holds_a_quarter_of_them():
    a, x = SparseTensor.from_dense(np.ones((64, 64), np.float32)), jnp.ones((64, 2))
    sharded = row_sharding().partition(a)
    gradients = jax.grad(lambda v, x, a: (sparse_softmax(a.with_values(v)) @ x).var(), (0, 1))
    one, four = (jax.jit(gradients).lower(b.values, x, b).compile() for b in (a, sharded))
    assert 0 < largest_message(four) <= x.size
    held = [program.memory_analysis().argument_size_in_bytes for program in (one, four)]
    assert held[1] < 0.27 * held[0]


@on_both_axis_types
def test_a_long_run_of_rows_takes_several_rounds_in_every_mode(axis_type):
    """The first three devices get one row each, and the last one all the others."""
    d, sharding = Data(0), row_sharding(axis_type)
    dense = d.normal(40, 36) * ((np.arange(40) < 3)[:, None] | np.eye(40, 36, -3, bool))
    a, x, y = SparseTensor.from_dense(dense), d.normal(2, 36, 3), d.normal(40, 3)

    def derivatives(a, x, y):
        def product(x, y):
            return a.with_values(sampled_matmul(a, y, x[0].T).values * a.values) @ x

        gradient = jax.grad(lambda x, y: (product(x, y) ** 2).sum() / 100, (0, 1))
        return jax.jvp(product, (x, y), (x, y)), jax.jvp(gradient, (x, y), (x, y))

    with jax.set_mesh(sharding.mesh):
        got = jax.jit(derivatives)(sharding.partition(a), x, y)
    assert_close(got, jax.jit(derivatives)(a, x, y), error_growth=4)


def test_no_device_receives_more_than_a_block_of_the_dense_side():
    sharding = row_sharding()
    a = sharding.partition(skewed(64, 64))
    x = jax.device_put(jnp.ones((64, 8)), sharding.named)

    def loss(x, a):
        return (sampled_matmul(a, x, x.T) @ x).var()

    assert largest_message(jax.jit(jax.grad(loss)).lower(x, a).compile()) == x.size / 4


def test_a_block_serves_a_shard_map_of_ones_own():
    a, sharding = skewed(24), row_sharding()
    sharded = sharding.partition(a)

    def mapped(function):
        specs = dict(in_specs=jax.P("devices"), out_specs=jax.P())
        return jax.jit(jax.shard_map(function, mesh=sharding.mesh, **specs))(sharded)

    sums = mapped(lambda a: jax.lax.psum(ops.sparse.sparse_reduce_sum(a.block(), 1), "devices"))
    assert_close(sums, ops.sparse.sparse_reduce_sum(a, 1))
    with pytest.raises(ValueError, match=r"inside a shard_map, call the op on .* block\(\)"):
        mapped(sparse_softmax)


@on_both_axis_types
def test_a_table_is_read_and_updated_without_being_gathered(axis_type):
    d, sharding = Data(0), row_sharding(axis_type)
    table, accum = d.normal(4000, 8), d.uniform(1, 2, 4000, 8)
    bags = SparseTensor(d.pattern((8, 5), 16), np.int32([0, 999, 1000, 3999] * 4), (8, 5))
    weights, ids = d.uniform(1, 2, 16), np.int32([3999, 5, 1000, 5, 2000, 3000, 999, 5])

    def step(table, accum, ids, bags, sharding=None):
        def combined(table):
            return embedding_lookup_sparse(table, bags, weights, max_norm=2.5, sharding=sharding)

        def gathered(table):
            return sharding.gather(table, ids) if sharding else ops.gather(table, ids)

        dense = jax.grad(lambda table: (combined(table) * gathered(table)).sum())(table)
        rule, arguments = ops.train.sparse_apply_adagrad, dict(lr=0.5, grad=gathered(table))
        if sharding:
            return dense, sharding.update(rule, table, accum, indices=ids, **arguments)
        return dense, rule(table, accum, indices=ids, **arguments)

    spread = jax.device_put((table, accum), sharding.named)
    with jax.set_mesh(sharding.mesh):
        jitted = jax.jit(step, static_argnums=4, donate_argnums=(0, 1))
        compiled = jitted.lower(*spread, ids, bags, sharding).compile()
        got = compiled(*spread, ids, bags)
    assert_close(got, jax.jit(step)(table, accum, ids, bags))
    assert {part.sharding.shard_shape(part.shape) for part in jax.tree.leaves(got)} == {(1000, 8)}
    assert 0 < largest_message(compiled) <= 8 * 8


def test_traced_rows_out_of_range_show_and_the_rows_of_other_devices_do_not():
    sharding, table = row_sharding(), np.arange(8, dtype=np.float32)
    assert_close(
        jax.jit(sharding.gather)(table, np.int32([7, 8, -1])), np.float32([7, np.nan, np.nan])
    )

    @jax.jit
    def add(ids):
        return sharding.update(ops.scatter_add, table, indices=ids, updates=np.float32([1, 1]))

    assert add(np.int32([-1, 7])).tolist() == [*range(7), 8]
    with ops.checks():
        errors = [checkify.checkify(add)(np.int32([0, last]))[0].get() for last in (7, 8)]
    assert errors[0] is None
    assert "RowSharding.update: index 8 is out of range" in errors[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: ops.sparse.RowSharding(s.mesh, "rows"), "RowSharding: axis must be"),
        (lambda _: ops.sparse.RowSharding(4, "rows"), "mesh must be a jax.sharding.Mesh"),
        (lambda s: s.partition(SparseTensor([[0]], [1], [2])), "a must be a matrix"),
        (lambda s: jax.jit(s.partition)(skewed(4)), "RowSharding.partition: a must be"),
        (lambda s: s.partition(skewed(4)).block(), "call it inside a shard_map"),
        (lambda s: s.partition(skewed(4)).with_values([1.0]), "values must have shape"),
        (lambda s: s.partition(skewed(4)) @ np.ones(3, "f"), "matmul: cannot multiply"),
        (lambda s: s.gather(np.ones(6), [0]), "table must have a multiple of 4 rows"),
        (lambda s: s.gather(np.ones(8), [8]), "index 8 is out of range"),
        (lambda s: s.update(ops.scatter_add, indices=[0]), "expected the rule's variables"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(row_sharding())
