"""No fault is silent: lost entries, sums that overflow, and arrays that the caller changes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops import raw_ops, sparse
from jaxops.sparse import SparseTensor
from tests.support import is_sparse

pytestmark = pytest.mark.optimized

X = np.float32([[1, 2, 3], [4, 5, 6]])
SOUND = SparseTensor([[1, 2]], [1.0], X.shape)

# Each takes a faulty tensor and a dense operand.
USES = {
    "to_dense": lambda a, _: a.to_dense(),
    "to_bcoo": lambda a, _: a.to_bcoo().data[:1],
    "with_values": lambda a, x: a.with_values(a.values * x.sum()),
    "astype": lambda a, _: a.astype(np.float16),
    "retain": lambda a, _: a.retain(np.ones(a.capacity, bool)),
    "pad_to": lambda a, _: a.pad_to(9),
    "transpose": lambda a, _: a.T,
    "scale": lambda a, x: a * x,
    "add": lambda a, _: SOUND + a,
    "add dense": lambda a, x: a + x,
    "maximum": lambda a, _: sparse.sparse_sparse_maximum(a, SOUND),
    "product": lambda a, x: a @ x.T,
    "vector": lambda a, x: a @ x[0],
    "left product": lambda a, x: x.T @ a,
    "sampled": lambda a, x: sparse.sampled_matmul(a, x[:, :2], x),
    "sum": lambda a, _: sparse.sparse_reduce_sum(a, 1),
    "max": lambda a, _: sparse.sparse_reduce_max(a, 0),
    "sparse sum": lambda a, _: sparse.sparse_reduce_sum_sparse(a, 1),
    "sparse max": lambda a, _: sparse.sparse_reduce_max_sparse(a, 1),
    "softmax": lambda a, _: sparse.sparse_softmax(a),
    "concat": lambda a, _: sparse.sparse_concat([SOUND, a], 0),
    "slice": lambda a, _: sparse.sparse_slice(a, [0, 0], [1, 3]),
    "reshape": lambda a, _: sparse.sparse_reshape(a, [6]),
    "fill": lambda a, _: sparse.sparse_fill_empty_rows(a, 1.0).output,
    "embedding": lambda a, x: sparse.embedding_lookup_sparse(x, a.astype(np.int32), a),
}
USE_DENSE = {"scale", "add dense", "product", "vector", "left product", "sampled", "embedding"}
FAULTS = {
    "overflow": lambda x, _: SparseTensor.from_dense(x, size=4),
    "stray": lambda x, indices: SparseTensor(indices, x[0], X.shape),
}
STRAYS = np.array([[0, 0], [5, 1], [0, 1]])


@pytest.mark.parametrize("fault", FAULTS)
def test_a_concrete_use_of_lost_entries_is_an_error(fault):
    a = jax.jit(FAULTS[fault])(X, STRAYS)
    others = [
        lambda a, _: a.to_scipy(),
        lambda a, _: a.trim(),
        lambda a, _: -a,
        lambda a, _: ops.edit_distance(SOUND, a),
        lambda a, _: ops.io.serialize_sparse(a),
        lambda a, _: sparse.sparse_cross([a]),
    ]
    for use in [*USES.values(), *others]:
        with pytest.raises(ValueError, match=r"has lost entries .* too small a size="):
            use(a, X)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_traced_use_of_lost_entries_is_nan_and_so_is_its_gradient(fault):
    def outcome(use, indices):
        def result(x, dense):
            y = use(FAULTS[fault](x, indices), dense)
            return y.values[:1] if is_sparse(y) else y

        y, backward = jax.vjp(result, X, X)
        return y, *backward(jnp.ones_like(y))

    outcomes = jax.jit(lambda indices: {name: outcome(use, indices) for name, use in USES.items()})
    for name, (y, by_values, by_dense) in outcomes(STRAYS).items():
        assert np.isnan(y).all(), name
        assert name == "sampled" or np.isnan(by_values[0]).all(), name
        assert name not in USE_DENSE or np.isnan(by_dense[:1, :2]).all(), name


def test_a_row_out_of_range_spoils_its_bag_and_the_gradient():
    def bags(table, ids):
        pattern = SparseTensor([[0, 0], [1, 0]], ids, (2, 1))
        segments = sparse.sparse_segment_sum(table, ids, [0, 1])
        return segments, sparse.embedding_lookup_sparse(table, pattern)

    @jax.jit
    def outcomes(ids):
        return bags(X, ids), [jax.grad(lambda x, i=i: bags(x, ids)[i].sum())(X) for i in range(2)]

    for sums, gradient in zip(*outcomes(np.array([0, 2])), strict=True):
        assert np.isnan(sums).tolist() == [[False] * 3, [True] * 3]
        assert np.isnan(gradient).all()


def test_sound_values_pass_through_bit_for_bit():
    values = np.float32([1e-42, -0.0, np.inf])
    a = SparseTensor([[0], [1], [2]], values, [3])
    dense = jax.jit(lambda a: a.with_values(a.values).to_dense())(a)
    assert np.asarray(dense).tobytes() == values.tobytes()


def sums_of(value):
    indices, values = [[0, 0], [0, 1]], np.int64([value, value])
    a, ones = SparseTensor(indices, values, (1, 2)), np.ones((2, 2), np.int64)
    triple = dict(input_indices=indices, input_values=values, input_shape=[1, 2])
    return [
        lambda: SparseTensor([[0], [0]], values, [1]).values,
        lambda: (a + a).values,
        lambda: a + values[None],
        lambda: (a * 2).values,
        lambda: sparse.sparse_dense_cwise_add(a, values).values,
        lambda: a @ ones,
        lambda: ones @ a.T,
        lambda: sparse.sampled_matmul(a, values[None], ones).values,
        lambda: raw_ops.SparseReduceSum(**triple, reduction_axes=[1]),
        lambda: raw_ops.SparseReduceSumSparse(**triple, reduction_axes=[1]).output_values,
        lambda: sparse.sparse_segment_sum(values, [0, 1], [0, 0]),
        lambda: sparse.sparse_fill_empty_rows_grad([], values).d_default_value,
    ]


def test_concrete_64_bit_sums_are_right_or_an_error():
    for fitting, wrapping in zip(sums_of(2**30 - 1), sums_of(2**30), strict=True):
        assert set(np.ravel(fitting()).tolist()) == {2**31 - 2}
        with pytest.raises(ValueError, match="does not fit int32"):
            wrapping()
    assert SparseTensor([[0]] * 4, np.int64([2**30] * 3 + [-(2**31)]), [1]).values == 2**30


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16])
def test_16_bit_gradients_are_summed_in_float32(dtype):
    n = 4096
    a = SparseTensor(np.stack([np.arange(n), np.zeros(n, int)], 1), np.ones(n, dtype), (n, 2))
    empty = SparseTensor(np.zeros((0, 1), int), np.zeros(0, dtype), [n])
    uses = {
        "scalar": lambda x: (a * x[0]).values,
        "row": lambda x: (a * x).values,
        "vector": lambda x: a @ x,
        "segments": lambda x: sparse.sparse_segment_sum(x, np.zeros(n, int), np.arange(n)),
        "fill": lambda x: sparse.sparse_fill_empty_rows(empty, x[0]).output.values,
        "default": lambda x: sparse.sparse_to_dense(empty.indices, [n], empty.values, x[0]),
    }

    def gradient(use, x):
        return jax.grad(lambda x: use(x).astype(np.float32).sum())(x)[0]

    gradients = jax.jit(lambda x: {name: gradient(use, x) for name, use in uses.items()})
    assert {name: float(g) for name, g in gradients(np.ones(2, dtype)).items()} == dict.fromkeys(
        uses, n
    )


def test_a_later_write_to_an_argument_changes_nothing():
    n = 2**15
    indices, values, words = (
        np.arange(n, dtype=np.int32)[:, None],
        np.ones(n, "f4"),
        np.full(n, b"a", object),
    )
    ids = np.ones(n, np.uint32)
    a = SparseTensor(indices, values, [n], canonical=True)
    made = [a, a.with_values(values), SparseTensor(indices, values, [n])]
    wide, text = a.with_values(ops.wide(ids)), a.with_values(words)
    indices[:], values[:], words[:], ids[:] = 0, 7, b"b", 7
    for tensor in made:
        assert (np.asarray(tensor.values) == 1).all()
        assert np.asarray(tensor.indices)[-1] == n - 1
    assert (wide.values.to_numpy() == 1).all()
    assert (text.values == b"a").all()


def test_a_symbolic_batch_size_exports():
    def model(x, ids):
        bags = sparse.sparse_segment_mean(X, ids, ids, num_segments=2)
        return x @ SOUND, SOUND.T @ x.T, bags

    (n,) = jax.export.symbolic_shape("n")
    shapes = jax.ShapeDtypeStruct((n, 2), np.float32), jax.ShapeDtypeStruct((n,), np.int32)
    arguments = X.T, np.int32([0, 1, 1])
    got = jax.export.export(jax.jit(model))(*shapes).call(*arguments)
    jax.tree.map(np.testing.assert_array_equal, got, model(*arguments))
