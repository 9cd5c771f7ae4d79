"""The sparse hot path, on a 100,000 x 100,000 matrix of 2 million entries with power-law rows."""

import functools
import warnings
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.experimental.sparse import BCOO, BCSR

import jaxops as ops
from benchmarks.harness import (
    Side,
    in_tensorflow,
    jitted,
    tf,
    torch,
    with_gradients,
)
from jaxops.sparse import SparseTensor

SIZE, ENTRIES, WIDTH = 100_000, 2_000_000, 64
SHAPE = (SIZE, SIZE)


@functools.cache
def power_law_matrix(
    seed: int = 0, entries: int = ENTRIES, size: int = SIZE
) -> scipy.sparse.csr_array:
    rng = np.random.default_rng(seed)
    weights = rng.permutation(np.arange(1, size + 1) ** -0.8)
    rows = rng.choice(size, entries * 11 // 10, p=weights / weights.sum())
    places = rng.choice(np.unique(rows * size + rng.integers(size, size=len(rows))), entries, False)
    values = rng.standard_normal(entries, np.float32)
    return scipy.sparse.csr_array((values, np.divmod(places, size)), (size, size))


def triple(a: SparseTensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.asarray(a.indices, np.int64), np.asarray(a.values), np.array(a.shape, np.int64)


def entries_of(result: Any) -> Any:
    """`result`, with the indices and values in place of each sparse tensor of either library."""

    def parts(node: Any) -> Any:
        node = node.trim() if isinstance(node, SparseTensor) else node
        return (node.indices, node.values) if hasattr(node, "dense_shape") else node

    return jax.tree.map(parts, result, is_leaf=lambda node: isinstance(node, SparseTensor))


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def torch_csr(matrix: scipy.sparse.csr_array) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return torch.sparse_csr_tensor(
            *map(torch.tensor, (matrix.indptr, matrix.indices, matrix.data)), matrix.shape
        )


def tensorflow_product(indices: Any, values: Any, shape: Any, b: Any) -> Any:
    return tf.raw_ops.SparseTensorDenseMatMul(
        a_indices=indices, a_values=values, a_shape=shape, b=b
    )


def product() -> Iterator[Side]:
    matrix, b = power_law_matrix(), normal(SIZE, WIDTH)
    a = SparseTensor.from_scipy(matrix)
    yield jitted("jaxops", lambda a, b: a @ b, a, b)
    yield from in_tensorflow(tensorflow_product, *triple(a), b)
    yield jitted("BCOO", lambda a, b: a @ b, a.to_bcoo(), b)
    yield jitted("BCSR", lambda a, b: a @ b, BCSR.from_scipy_sparse(matrix), b)
    if torch:
        operands = torch_csr(matrix), torch.tensor(b)
        yield Side("PyTorch", lambda: torch.matmul(*operands))


def product_and_gradients() -> Iterator[Side]:
    matrix, (g, b) = power_law_matrix(), normal(2, SIZE, WIDTH)
    a = SparseTensor.from_scipy(matrix)

    def ours(a: SparseTensor, g: Any, b: Any) -> Any:
        return with_gradients(lambda values, b: a.with_values(values) @ b)(g, a.values, b)

    def bcoo(a: BCOO, g: Any, b: Any) -> Any:
        options: dict[str, Any] = dict(shape=SHAPE, indices_sorted=True, unique_indices=True)
        return with_gradients(lambda data, b: BCOO((data, a.indices), **options) @ b)(g, a.data, b)

    def theirs(indices: Any, values: Any, shape: Any, g: Any, b: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch([values, b])
            y = tensorflow_product(indices, values, shape, b)
        return y, tape.gradient(y, [values, b], g)

    yield jitted("jaxops", ours, a, g, b)
    yield from in_tensorflow(theirs, *triple(a), g, b)
    yield jitted("BCOO", bcoo, a.to_bcoo(), g, b)
    if torch:
        operands = torch_csr(matrix).requires_grad_(), torch.tensor(b, requires_grad=True)
        cotangent = torch.tensor(g)

        def in_pytorch() -> Any:
            y = torch.sparse.mm(*operands)
            by_a, by_b = torch.autograd.grad(y, operands, cotangent)
            return y, by_a.values(), by_b

        yield Side("PyTorch", in_pytorch)


def segment_sum() -> Iterator[Side]:
    rng, bags = np.random.default_rng(0), 16_384
    table, ids = normal(10**6, WIDTH), rng.integers(10**6, size=400_000, dtype=np.int32)
    segments = np.sort(rng.integers(bags, size=len(ids), dtype=np.int32))
    operands = table, ids, segments
    yield jitted(
        "jaxops",
        functools.partial(ops.sparse.sparse_segment_sum, num_segments=bags),
        *operands,
        moved_bytes=4 * (WIDTH * (len(ids) + bags) + 2 * len(ids)),
    )
    yield from in_tensorflow(lambda *operands: tf.sparse.segment_sum(*operands), *operands)
    yield jitted(
        "`jax.numpy`",
        lambda table, ids, segments: jax.ops.segment_sum(table[ids], segments, bags, True),
        *operands,
    )
    if torch:
        offsets = np.searchsorted(segments, np.arange(bags)).astype(np.int32)
        tensors = [torch.tensor(array) for array in (ids, table, offsets)]
        yield Side("PyTorch", lambda: torch.nn.functional.embedding_bag(*tensors, mode="sum"))


def softmax() -> Iterator[Side]:
    a = SparseTensor.from_scipy(power_law_matrix())

    def plain(rows: jax.Array, values: jax.Array) -> jax.Array:
        weights = jnp.exp(values - jax.ops.segment_max(values, rows, SIZE, True)[rows])
        return weights / jax.ops.segment_sum(weights, rows, SIZE, True)[rows]

    yield jitted("jaxops", lambda a: ops.sparse.sparse_softmax(a).values, a)
    yield from in_tensorflow(
        lambda i, v, s: tf.raw_ops.SparseSoftmax(sp_indices=i, sp_values=v, sp_shape=s), *triple(a)
    )
    yield jitted("`jax.numpy`", plain, a.indices[:, 0], a.values)


def add() -> Iterator[Side]:
    matrices = power_law_matrix(), power_law_matrix(1)
    a, b = map(SparseTensor.from_scipy, matrices)

    def bcoo(a: BCOO, b: BCOO) -> BCOO:
        return (a + b).sum_duplicates(nse=2 * ENTRIES, remove_zeros=False)

    def non_zeros(total: Any) -> np.ndarray:
        """SciPy drops the sums that cancel."""
        values = np.asarray(total.values if hasattr(total, "values") else total.data)
        return values[values != 0]

    yield jitted("jaxops", lambda a, b: a + b, a, b, view=non_zeros)
    yield from in_tensorflow(
        lambda a, b: tf.sparse.add(tf.SparseTensor(*a), tf.SparseTensor(*b)),
        *map(triple, (a, b)),
        view=non_zeros,
    )
    yield Side("SciPy", lambda: matrices[0] + matrices[1], view=non_zeros)
    yield jitted("BCOO", bcoo, a.to_bcoo(), b.to_bcoo(), view=non_zeros)


def reorder() -> Iterator[Side]:
    indices, values, shape = triple(SparseTensor.from_scipy(power_law_matrix()))
    shuffle = np.random.default_rng(0).permutation(ENTRIES)
    indices, values = indices[shuffle], values[shuffle]

    def plain(indices: jax.Array, values: jax.Array) -> Any:
        *columns, values = jax.lax.sort((*indices.T, values), num_keys=2)
        return jnp.stack(columns, axis=1), values

    yield jitted("jaxops", lambda i, v: ops.sparse.sparse_reorder(i, v, SHAPE), indices, values)
    yield from in_tensorflow(
        lambda i, v, s: tf.raw_ops.SparseReorder(input_indices=i, input_values=v, input_shape=s),
        *(indices, values, shape),
    )
    yield jitted("`lax.sort`", plain, indices, values)


WORKLOADS = {
    "sparse @ dense, width 64": product,
    "sparse @ dense, with both gradients": product_and_gradients,
    "embedding bags, by segment sum": segment_sum,
    "softmax": softmax,
    "add": add,
    "reorder": reorder,
}
