import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops._src.base import indexing
from tests.support import assert_close, tensorflow


def test_random_strided_slices_are_tensorflows():
    tf, rng, accepted = tensorflow(), np.random.default_rng(0), 0
    for _ in range(60):
        x, count = rng.normal(size=rng.integers(0, 5, 3)).astype(np.float32), rng.integers(1, 5)
        index = {name: rng.integers(-4, 5, count).tolist() for name in ("begin", "end")}
        index["strides"] = rng.choice([1, 1, 2, -1, -3], count).tolist()
        for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis"):
            index[f"{name}_mask"] = int(rng.integers(2**count) & rng.integers(16))
        try:
            taken = tf.raw_ops.StridedSlice(input=x, **index).numpy()
        except tf.errors.InvalidArgumentError:
            with pytest.raises(ValueError, match="strided_slice: "):
                ops.strided_slice(x, **index)
            continue
        accepted += 1
        assert_close(ops.strided_slice(x, **index), taken)
        update = dict(input=x, value=-taken, **index)
        theirs = tf.raw_ops.TensorStridedSliceUpdate(**update).numpy()
        assert_close(ops.tensor_strided_slice_update(**update), theirs)
    assert accepted > 20


@pytest.mark.parametrize("bad", [-1, 3])
def test_traced_indices_out_of_range_show(bad):
    @jax.jit
    def results(x, i):
        reads = (
            ops.gather(x, i),
            ops.gather_nd(x, i[None]),
            ops.slice(x, [i], [1]),
            ops.reverse_sequence(x[None, :2], [i], 1),
        )
        return reads, ops.tensor_scatter_update(x, [[i]], [9.0]), ops.unravel_index(i, [3])

    reads, written, coordinates = results(jnp.ones(3), bad)
    assert all(np.isnan(read).all() for read in reads)
    assert (written.tolist(), coordinates.tolist()) == ([1, 1, 1], [-1])


def test_gather_nd_with_batch_dims():
    x, indices = np.arange(12, dtype=np.int32).reshape(2, 3, 2), np.int32([[[2]], [[0]]])
    theirs = tensorflow().gather_nd(x, indices, batch_dims=1).numpy()
    assert_close(ops.gather_nd(x, indices, batch_dims=1), theirs)


def test_every_repeated_update_gets_the_gradient():
    def total(x, updates):
        return ops.tensor_scatter_update(x, [[1], [1]], updates) @ jnp.array([2.0, 3.0])

    by_x, by_updates = jax.grad(total, (0, 1))(jnp.ones(2), jnp.ones(2))
    assert (by_x.tolist(), by_updates.tolist()) == ([2, 0], [3, 3])


def test_the_form_for_accelerators_leaves_one_update_for_each_place():
    rows, columns = jnp.array([[1, 0], [1, 1]]), jnp.array([[2, 2], [0, 2]])
    assert indexing.without_overwritten((rows, columns))[0].tolist() == [[-1, 0], [1, 1]]


@pytest.mark.cpu_form
def test_a_donated_array_is_updated_in_place():
    update = jax.jit(ops.tensor_scatter_update, donate_argnums=0)
    compiled = update.lower(
        jnp.ones((10_000, 8)), jnp.ones((2, 1), int), jnp.ones((2, 8))
    ).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 1000


@pytest.mark.parametrize(
    ("masks", "index"),
    [
        (dict(shrink_axis_mask=5, begin_mask=2, end_mask=2), np.s_[1, :, -2]),
        (dict(shrink_axis_mask=5, ellipsis_mask=2), np.s_[1, ..., -2]),
        (dict(shrink_axis_mask=5, new_axis_mask=2), np.s_[1, None, -2]),
        (dict(shrink_axis_mask=4, ellipsis_mask=1, new_axis_mask=2), np.s_[..., None, -2]),
    ],
)
def test_the_integers_of_a_strided_slice_may_be_traced(masks, index):
    x = np.arange(120, dtype="f").reshape(2, 3, 4, 5)
    sliced = jax.jit(lambda begin: ops.strided_slice(x, begin, begin + 1, **masks))
    assert_close(sliced(np.int32([1, 0, -2])), x[index])
    assert np.isnan(sliced(np.int32([1, 0, -6]))).all()
    with pytest.raises(TypeError, match="the bounds of a range must be static"):
        jax.jit(lambda begin: ops.strided_slice(x, begin, begin + 1))(np.int32([1]))


def test_a_large_gather_keeps_every_bit_and_has_a_gradient():
    table = np.float32([[1e-45, -0.0, np.inf, 3], [1, 2, 3, 4]])
    ids = np.arange(2**14) % 2
    rows, backward = jax.vjp(lambda table: ops.gather(table, ids), table)
    assert np.asarray(rows).tobytes() == table[ids].tobytes()
    assert_close(backward(jnp.ones_like(rows))[0], np.full_like(table, 2**13), exact=True)
