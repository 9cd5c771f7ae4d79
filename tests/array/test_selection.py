import jax
import numpy as np
import pytest

import jaxops as ops
from jaxops._src.base.running import LEAST_FOR_LOOP
from tests.support import assert_close, call_tensorflow

LARGE = 2 * LEAST_FOR_LOOP


@pytest.mark.parametrize("shape", [(LARGE,), (LARGE, 3)])
def test_unique_settles_collisions(shape, x64):
    """The values differ only in their highest bits."""
    limit, shift = (LARGE if len(shape) == 1 else 20), (48 if x64 else 16)
    x = np.random.default_rng(0).integers(limit, size=shape) << shift
    x = x.astype(np.int64 if x64 else np.int32)
    want = call_tensorflow("UniqueWithCountsV2", dict(x=x, axis=[0]))
    assert_close(list(ops.unique_with_counts(x, 0)), want)
    assert_close(list(ops.unique_with_counts(x, 0, size=len(want[0])).value), want)


def test_unique_pads_along_its_axis():
    value, count = ops.unique([[1, 2, 1], [3, 4, 3]], 1, size=3)
    assert (value.y.tolist(), count) == ([[1, 2, 0], [3, 4, 0]], 2)


def test_unique_keeps_the_first_zero():
    x = np.float32([-0.0, 0])
    assert np.signbit(ops.unique(x).y[0])
    assert np.signbit(ops.unique(x, size=1).value.y[0])


def test_gradients_reach_the_elements_that_are_kept():
    x, weights = np.float32([5, 7, 5, 8]), np.float32([1, 2, 3, 4])
    distinct = jax.grad(lambda x: ops.unique(x, size=4).value.y @ weights)
    left = jax.grad(lambda x: ops.set_diff1d(x, [7], size=4).value.out @ weights)
    assert distinct(x).tolist() == [1, 2, 0, 3]
    assert left(x).tolist() == [1, 0, 2, 3]


def test_strings_are_padded_with_empty_ones():
    assert ops.unique(["b", "b"], size=2).value.y.tolist() == [b"b", b""]
    assert ops.dynamic_stitch([[1], 0], [["a"], "b"], size=3).value.tolist() == [b"b", b"a", b""]


@pytest.mark.parametrize("shape", [(3, 2, 4), (2, LEAST_FOR_LOOP), (2, 0), ()])
def test_where_is_argwhere(shape):
    mask = np.random.default_rng(0).random(shape) < 0.7
    want = np.argwhere(mask).astype(np.int32)
    assert_close(ops.where(mask), want)
    assert_close(ops.where(mask, size=len(want)).value, want)


@pytest.mark.parametrize("rows", [9, LARGE])
def test_traced_partitions(rows):
    rng = np.random.default_rng(0)
    data, ids = rng.random(rows, np.float32), rng.integers(-1, 4, rows)
    parts = jax.jit(lambda ids: ops.dynamic_partition(data, ids, 3, size=rows))(ids)
    for number, (value, count) in enumerate(parts):
        want = data[ids == number]
        assert count == len(want)
        assert_close(value, np.pad(want, (0, rows - len(want))), exact=True)


def test_a_partition_overflows_alone():
    def partition(ids, size=2):
        return ops.dynamic_partition([1.0, 2.0, 3.0, 4.0], ids, 2, size=size)

    ids = np.int32([1, 0, 1, 1])
    fits, overflows = jax.jit(partition)(ids)
    assert (fits.value.tolist(), fits.count, overflows.count) == ([2, 0], 1, 3)
    assert np.isnan(overflows.value).all()
    with pytest.raises(ValueError, match="3 entries, more than size=2"):
        partition(ids)
    with pytest.raises(ValueError, match="call dynamic_partition with size="):
        jax.jit(lambda ids: partition(ids, None))(ids)


def test_stitch_undoes_a_traced_partition():
    @jax.jit
    def round_trip(data, ids):
        parts = ops.dynamic_partition(data, ids, 2, size=4)
        rows = [ops.where(ids == number, size=4).value[:, 0] for number in range(2)]
        return ops.dynamic_stitch(rows, [part.value for part in parts], size=5).value

    data = np.float32([1, 2, 3, 4, 5])
    assert_close(round_trip(data, np.int32([1, 0, 1, 1, 0])), data)


def test_eager_calls_do_not_compile(caplog):
    ids = np.arange(11, dtype=np.int32) % 7
    x = jax.device_put(ids)
    with jax.log_compiles():
        ops.where(x)
        ops.unique_with_counts(x)
        ops.set_diff1d(x, [3])
        ops.dynamic_stitch(*[ops.dynamic_partition(x, ids % 2, 2)] * 2)
    assert "Compiling" not in caplog.text


def test_loops_under_vmap_shard_map_and_export():
    """The table's samples are too small to reach the loops that a CPU runs."""

    def function(ids):
        weights = ids.astype(np.float32)
        return (
            ops.where(ids, size=LARGE),
            ops.dynamic_partition(weights, ids, 3, size=LARGE),
            jax.grad(lambda x: ops.math.cumsum(x, exclusive=True)[9])(weights),
        )

    batch = np.random.default_rng(0).integers(3, size=(2, LARGE), dtype=np.int32)
    want = jax.tree.map(lambda *parts: np.stack(parts), *map(function, batch))
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], ("devices",))
    spec = jax.P("devices")
    sharded = jax.shard_map(jax.vmap(function), mesh=mesh, in_specs=spec, out_specs=spec)
    assert_close(jax.jit(sharded)(batch), want)
    exported = jax.export.export(jax.jit(jax.vmap(function)), platforms=["cpu", "cuda"])(batch)
    assert_close(exported.call(batch), want)
