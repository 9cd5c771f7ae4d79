import pickle
import uuid

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops import raw_ops
from jaxops._src.state import key_index
from jaxops.state import HashTable
from tests.support import assert_close, tensorflow, to_tensorflow

CAPACITY = 12
IDS = np.array([0, -1, 1, 2**63 - 1, -(2**63), 2**31, *(n << 32 for n in range(1, 15))])
WORDS = np.array(
    [b"", b"a", b"a\0", b"\xff", "é".encode(), *(b"%d" % n for n in range(15))], object
)
INSERT, REMOVE, ASSIGN = range(3)


def contents(table):
    keys, values = table.export()
    return dict(zip(np.asarray(keys).tolist(), np.asarray(values).tolist(), strict=True))


def operations(pool, steps, width=6):
    rng = np.random.default_rng(0)
    shape = (steps, width)
    keys, wanted = rng.choice(pool, shape), rng.random(shape) < 0.8
    return rng.integers(3, size=steps), keys, rng.integers(50, size=shape, dtype=np.int32), wanted


def on_a_dict(kinds, keys, values, wanted, capacity=CAPACITY):
    """The contents after each operation, and whether it was refused."""
    held, greatest = {}, -1
    for kind, *batch, chosen in zip(kinds, keys, values, wanted, strict=True):
        new, top = dict(held), greatest
        for key, value in zip(*(part[chosen].tolist() for part in batch), strict=True):
            if kind == REMOVE:
                new.pop(key, None)
            else:
                new[key] = value if kind == INSERT else new.get(key, top + 1)
                top = max(top, new[key])
        if len(new) <= capacity:
            held, greatest = new, top
        yield held, len(new) > capacity


CHANGES = [
    lambda table, keys, values, wanted: table.insert(keys, values, where=wanted),
    lambda table, keys, _, wanted: table.remove(keys, where=wanted),
    lambda table, keys, _, wanted: table.find_or_assign(keys, where=wanted).table,
]


def assert_follows_a_dict_in_scan(pool, capacity, steps, width):
    def step(table, operation):
        table = jax.lax.switch(operation[0], CHANGES, table, *operation[1:])
        return table, (table.find(ops.wide(pool), -7), table.size, table.failed)

    kinds, keys, *rest = given = operations(pool, steps, width)
    start = HashTable(np.int64, np.int32, capacity=capacity)
    table, seen = jax.lax.scan(step, start, (kinds, ops.wide(keys), *rest))
    states, refused = zip(*on_a_dict(*given, capacity), strict=True)
    assert seen[0].tolist() == [[held.get(key, -7) for key in pool.tolist()] for held in states]
    assert seen[1].tolist() == list(map(len, states))
    assert seen[2].tolist() == np.logical_or.accumulate(refused).tolist()
    assert any(refused)
    table = table.clear_failed()
    assert contents(table) == states[-1]
    return table


@pytest.mark.parametrize(("dtype", "pool"), [(np.int64, IDS), (bytes, WORDS)], ids=["ids", "text"])
def test_follows_a_dict(dtype, pool):
    table, given = HashTable(dtype, np.int32, capacity=CAPACITY), operations(pool, 60)
    for kind, *batch, (held, is_refused) in zip(*given, on_a_dict(*given), strict=True):
        if is_refused:
            with pytest.raises(ValueError, match=r"no room for 1\d keys in a capacity of 12"):
                CHANGES[kind](table, *batch)
        else:
            table = CHANGES[kind](table, *batch)
        assert table.find(pool, -7).tolist() == [held.get(key, -7) for key in pool.tolist()]
        assert table.contains(pool).tolist() == [key in held for key in pool.tolist()]
        assert (table.size, table.failed) == (len(held), False)
    assert contents(table) == held


@pytest.mark.usefixtures("x64")
def test_follows_a_dict_in_scan():
    assert_follows_a_dict_in_scan(IDS, CAPACITY, steps=400, width=6)


def test_large_batches_follow_a_dict_and_removal_leaves_no_trace():
    pool = np.arange(-2500, 2500) << 32
    table = assert_follows_a_dict_in_scan(pool, 3500, steps=40, width=5000)
    assert not table.remove(pool).keys.buckets.any()


def test_keys_of_one_hash_go_round_the_end(monkeypatch):
    monkeypatch.setattr(key_index, "_hash", lambda keys, *_: jnp.full_like(keys.low, 9))
    # No other test has this capacity, so nothing compiled is shared.
    assert_follows_a_dict_in_scan(IDS, 11, steps=200, width=7)


@pytest.mark.parametrize(
    ("constructor", "options", "pool", "dtype"),
    [
        ("MutableHashTableV2", dict(key_dtype=np.dtype("i8")), IDS, np.int32),
        ("MutableHashTableV2", dict(key_dtype=np.dtype("i8")), IDS, object),
        (
            "MutableHashTableOfTensorsV2",
            dict(key_dtype=np.dtype("O"), value_shape=[2]),
            WORDS,
            "f8",
        ),
        (
            "MutableDenseHashTableV2",
            dict(
                empty_key=np.int64(5),
                deleted_key=np.int64(6),
                value_shape=[2],
                initial_num_buckets=32,
            ),
            IDS,
            np.float32,
        ),
    ],
    ids=["scalars", "text values", "text keys", "dense"],
)
def test_follows_tensorflow(constructor, options, pool, dtype):
    tf, rng, shape = tensorflow(), np.random.default_rng(0), options.get("value_shape", [])

    def theirs(name, **given):
        given = {name: to_tensorflow(value) for name, value in given.items()}
        return getattr(tf.raw_ops, name)(**given)

    def values(*batch):
        size = (*batch, *shape)
        return (
            rng.choice(WORDS, size)
            if dtype is object
            else rng.integers(99, size=size).astype(dtype)
        )

    options = options | dict(value_dtype=np.dtype(dtype), shared_name=uuid.uuid4().hex)
    table, handle = getattr(raw_ops, constructor)(**options), theirs(constructor, **options)
    types = dict(Tkeys=pool.dtype, Tvalues=np.dtype(dtype))
    for step in range(10):
        keys = rng.choice(pool, 6)
        # After a removal, TensorFlow's dense table can store a key twice.
        if step == 9 or (step % 3 == 2 and "Dense" not in constructor):
            table = table.remove(keys)
            theirs("LookupTableRemoveV2", table_handle=handle, keys=keys)
        else:
            batch = dict(keys=keys, values=values(6))
            table = raw_ops.LookupTableInsertV2(table_handle=table, **batch)
            theirs("LookupTableInsertV2", table_handle=handle, **batch)
        query = dict(keys=pool, default_value=np.asarray(values(1)[0, ...]))
        found = theirs("LookupTableFindV2", table_handle=handle, **query).numpy()
        assert_close(raw_ops.LookupTableFindV2(table_handle=table, **query), found, exact=True)
        size = theirs("LookupTableSizeV2", table_handle=handle).numpy()
        assert raw_ops.LookupTableSizeV2(table_handle=table) == size
    exported = (
        part.numpy() for part in theirs("LookupTableExportV2", table_handle=handle, **types)
    )
    other = table.insert(pool[:6], values(6))
    assert contents(ops.lookup_table_import(other, *exported)) == contents(table)


def test_export_and_import_keep_64_bits_and_row_numbers(x64):
    table, rows = HashTable(np.int64, np.int64).find_or_assign(IDS)
    assert rows.tolist() == list(range(len(IDS)))
    keys, values = ops.lookup_table_export(table)
    assert isinstance(keys, jax.Array) == x64
    assert_close(np.asarray(keys), IDS)
    restored = ops.lookup_table_import(HashTable(np.int64, np.int64), keys, values)
    for copy in (restored, pickle.loads(pickle.dumps(table))):
        assert copy.find_or_assign([77, 2**31]).rows.tolist() == [len(IDS), 5]


def test_all_integer_types_name_the_same_key():
    table = HashTable(np.int64, bool).insert([-1, 2**32 - 1], [True, False])
    find = jax.jit(lambda table, key: table.find(key, False))
    assert find(table, np.int8(-1))
    assert table.find(np.uint64(2**64 - 1), False)
    assert not find(table, ops.wide(np.uint32(2**32 - 1)))
    with pytest.raises(ValueError, match="does not fit int32"):
        HashTable(np.int32, bool).contains([2**32])


@pytest.mark.parametrize("dtype", [np.int64, bytes])
def test_grows(dtype):
    keys = np.arange(200).astype(dtype)
    table, _ = ops.mutable_hash_table(dtype, np.int32).find_or_assign(
        keys, where=np.arange(200) < 50
    )
    table, rows = table.remove(keys[49]).find_or_assign(keys)
    assert rows.tolist() == [*range(49), *range(50, 201)]
    fixed = table.with_capacity(200)
    assert (fixed.capacity, contents(fixed)) == (200, contents(table))
    with pytest.raises(ValueError, match="200 keys do not fit a capacity of 199"):
        table.with_capacity(199)


def test_a_traced_failure_leaves_the_contents_and_sticks():
    table = HashTable(np.int32, np.int32, capacity=2).insert([1] * 3, [10] * 3)
    keys = np.int32([1, 2, 3])
    assigned, rows = jax.jit(HashTable.find_or_assign)(table, keys)
    assert rows.tolist() == [10, -1, -1]
    dense = ops.mutable_dense_hash_table(3, 4, np.int32, initial_num_buckets=4, max_load_factor=0.5)
    dense = dense.insert([1] * 3, [10] * 3)
    for failed in [
        assigned,
        jax.jit(ops.lookup_table_insert)(table, keys, keys),
        jax.jit(ops.lookup_table_import)(table, keys, keys),
        jax.jit(ops.lookup_table_insert)(dense, ops.wide([1, 3, 3]), keys),
        jax.jit(ops.initialize_table)(table, keys * 0, keys * 0),
    ]:
        assert contents(failed.clear_failed()) == {1: 10}
        assert jax.jit(lambda table: ops.lookup_table_import(table, [5], [5]))(failed).failed
    assert repr(assigned) == "HashTable(int32 -> int32[], size=1, capacity=2, failed=True)"
    with pytest.raises(ValueError, match=r"deleted_key \(3, 4\) cannot be keys"):
        dense.find([4], 0)
    with pytest.raises(ValueError, match="no row numbers are left"):
        table.insert([1] * 3, [2**31 - 1] * 3).find_or_assign([2])


def test_a_hash_table_is_initialized_once():
    keys = np.arange(100, dtype=np.int32) % 90
    values = np.where(keys == 3, np.nan, keys).astype(np.float32)
    table = jax.jit(ops.initialize_table)(ops.hash_table(np.int32, np.float32), keys, values)
    assert (table.size, table.failed) == (90, False)
    assert_close(table.find(keys, 0), values)
    with pytest.raises(TypeError, match="use a mutable_hash_table"):
        table.insert(keys, values)
    with pytest.raises(ValueError, match="already initialized"):
        ops.lookup_table_import(table, keys, values)


def test_the_gradient_reaches_the_last_value_of_a_key_and_the_default(run):
    def total(values, default):
        table = HashTable(np.int32, np.float32).insert([1, 2, 1], values)
        return table.find([1, 1, 2, 9], default).sum()

    by_values, by_default = run(jax.grad(total, (0, 1)), jnp.ones(3), jnp.ones(()))
    assert (by_values.tolist(), by_default) == ([0, 1, 2], 1)


def test_a_table_on_the_host_refuses_tracers():
    table = HashTable(np.int64, bytes).insert([1], ["a"])
    assert repr(table) == "HashTable(int64 -> bytes[], size=1, capacity=64, failed=False)"
    with pytest.raises(TypeError, match="keys is traced, and this op runs on the host"):
        jax.jit(lambda keys: table.find(keys, ""))(jnp.arange(2))


@pytest.mark.cpu_form
def test_a_donated_table_is_changed_in_place_in_a_scan():
    def step(table, keys):
        found = table.find(keys, 0)
        return table.insert(keys, found + 1).remove(keys[:9]), None

    table = jax.eval_shape(lambda: HashTable(np.int32, np.int32, capacity=2**22))
    steps = jax.jit(lambda *given: jax.lax.scan(step, *given), donate_argnums=0)
    memory = steps.lower(table, np.zeros((3, 1000), np.int32)).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 2**20
