"""Every other sparse op beside TensorFlow's, on a million entries with traced indices."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import jaxops as ops
from benchmarks.harness import Side, in_tensorflow, jitted, raw_op, tf
from benchmarks.sparse import SIZE, entries_of, normal, power_law_matrix, triple
from jaxops import sparse
from jaxops.sparse import SparseTensor

ENTRIES = 1_000_000


@functools.cache
def matrix(seed: int = 0) -> SparseTensor:
    return SparseTensor.from_scipy(power_law_matrix(seed, ENTRIES))


def ids(seed: int = 0, limit: int = 1000) -> SparseTensor:
    return matrix(seed).with_values(np.random.default_rng(seed).integers(limit, size=ENTRIES))


def table(rows: int, width: int, seed: int = 0, limit: int = 20) -> np.ndarray:
    return np.random.default_rng(seed).integers(limit, size=(rows, width), dtype=np.int32)


def beside_tensorflow(
    ours: Callable[..., Any], theirs: Callable[..., Any], *args: Any, compiled: bool = True
) -> Iterator[Side]:
    """`theirs` gets a `tf.SparseTensor` for each of ours."""
    if compiled:
        yield jitted("jaxops", ours, *args, view=entries_of)
    else:
        yield Side("jaxops", lambda: ours(*args), view=entries_of)
    is_sparse = [isinstance(arg, SparseTensor) for arg in args]

    def with_sparse_tensors(*parts: Any) -> Any:
        pairs = zip(parts, is_sparse, strict=True)
        return theirs(*(tf.SparseTensor(*part) if flag else part for part, flag in pairs))

    parts = (triple(arg) if flag else arg for arg, flag in zip(args, is_sparse, strict=True))
    yield from in_tensorflow(with_sparse_tensors, *parts, view=entries_of)


def int64(*arrays: Any) -> list[Any]:
    return [np.asarray(array, np.int64) for array in arrays]


def add_gradient() -> Iterator[Side]:
    a, b, total = int64(matrix().indices, matrix(1).indices, (matrix() + matrix(1)).indices)
    g = normal(len(total))
    return raw_op(
        "SparseAddGrad", {}, backprop_val_grad=g, a_indices=a, b_indices=b, sum_indices=total
    )


def slice_gradient() -> Iterator[Side]:
    window = sparse.sparse_slice(matrix(), *WINDOW)
    inputs, start, outputs = int64(matrix().indices, WINDOW[0], window.indices)
    return raw_op(
        "SparseSliceGrad",
        {},
        backprop_val_grad=normal(len(outputs)),
        input_indices=inputs,
        input_start=start,
        output_indices=outputs,
    )


def fill_gradient() -> Iterator[Side]:
    filled = sparse.sparse_fill_empty_rows(matrix(), 1.0)
    return raw_op(
        "SparseFillEmptyRowsGrad",
        {},
        reverse_index_map=np.asarray(filled.reverse_index_map, np.int64),
        grad_values=normal(filled.output.capacity),
    )


def dense_add() -> Iterator[Side]:
    a = SparseTensor.from_dense(normal(2000, 2000) * (table(2000, 2000, limit=4) == 0))
    return beside_tensorflow(
        lambda a, b: a + b, lambda a, b: tf.sparse.add(a, b), a, normal(2000, 2000)
    )


def to_dense() -> Iterator[Side]:
    a = SparseTensor.from_dense(table(2000, 2000, limit=4) == 0).astype(np.float32)
    return beside_tensorflow(
        lambda a: sparse.sparse_to_dense(a.indices, a.shape, a.values),
        lambda a: tf.sparse.to_dense(a),
        a,
    )


def reduction(name: str, axis: int, to_sparse: bool) -> Iterator[Side]:
    ours = getattr(sparse, f"sparse_{name}{'_sparse' * to_sparse}")
    return beside_tensorflow(
        lambda a: ours(a, axis),
        lambda a: getattr(tf.sparse, name)(a, axis, output_is_sparse=to_sparse),
        matrix(),
    )


def union(ours: Callable[..., Any], a: Any, b: Any) -> Iterator[Side]:
    return beside_tensorflow(
        lambda a, b: ours(a, b, "union"), lambda a, b: tf.sets.union(a, b), a, b
    )


def cross() -> Iterator[Side]:
    return beside_tensorflow(
        lambda *x: sparse.sparse_cross(x, hashed_output=True, num_buckets=10**6),
        lambda *x: tf.sparse.cross_hashed([tf.cast(part, tf.int64) for part in x], 10**6),
        ids(),
        table(SIZE, 2),
    )


def lookup() -> Iterator[Side]:
    a = sparse.sparse_fill_empty_rows(ids(limit=SIZE), 0).output
    return beside_tensorflow(
        sparse.embedding_lookup_sparse,
        lambda *args: tf.nn.embedding_lookup_sparse(*args),
        normal(SIZE, 64),
        a,
        a.with_values(abs(normal(a.capacity))),
    )


def sampled_product() -> Iterator[Side]:
    def theirs(a: Any, x: Any, y: Any) -> Any:
        rows, columns = tf.gather(x, a.indices[:, 0]), tf.gather(tf.transpose(y), a.indices[:, 1])
        return a.with_values(tf.reduce_sum(rows * columns, 1))

    return beside_tensorflow(
        sparse.sampled_matmul, theirs, matrix(), normal(SIZE, 64), normal(64, SIZE)
    )


def through_map() -> Iterator[Side]:
    def ours(a: SparseTensor) -> SparseTensor:
        store = ops.state.TensorsMap(a.shape[1:], a.dtype, capacity=SIZE, size=ENTRIES)
        added = sparse.add_many_sparse_to_tensors_map(store, a)
        return sparse.take_many_sparse_from_tensors_map(*added).sparse

    def theirs(a: Any) -> Any:
        handles = tf.raw_ops.AddManySparseToTensorsMap(
            sparse_indices=a.indices,
            sparse_values=a.values,
            sparse_shape=a.dense_shape,
            shared_name="m",
        )
        return tf.raw_ops.TakeManySparseFromTensorsMap(
            sparse_handles=handles, dtype=a.dtype, shared_name="m"
        )[:2]

    return beside_tensorflow(ours, theirs, matrix())


def accumulate() -> Iterator[Side]:
    rows = [np.arange(start, ENTRIES + start) * 2 for start in (0, ENTRIES // 2)]
    values, shape = normal(ENTRIES), (4 * ENTRIES,)

    def ours(rows: Any, values: Any) -> Any:
        handle = sparse.sparse_conditional_accumulator(np.float32, shape, capacity=3 * ENTRIES // 2)
        for part in rows:
            handle = sparse.sparse_accumulator_apply_gradient(handle, 0, part, values)
        return sparse.sparse_accumulator_take_gradient(handle, 2)[1:3]

    yield jitted("jaxops", ours, rows, values)
    if tf:
        # TensorFlow's accumulator runs only in a graph.
        with tf.Graph().as_default() as graph, tf.device("CPU"):
            accumulator = tf.compat.v1.SparseConditionalAccumulator(tf.float32, shape)
            applied = [accumulator.apply_grad(part, values, local_step=2**30) for part in rows]
            with tf.control_dependencies(applied):
                taken = accumulator.take_grad(2)[:2]
        session = tf.compat.v1.Session(graph=graph)
        yield Side("TensorFlow", lambda: session.run(taken))


def serialization(many: bool) -> Iterator[Side]:
    ours = ops.io.serialize_many_sparse if many else ops.io.serialize_sparse
    return beside_tensorflow(
        lambda a: jax.block_until_ready(sparse.deserialize_sparse(ours(a), np.float32)),
        lambda a: tf.raw_ops.DeserializeSparse(
            serialized_sparse=getattr(tf.io, ours.__name__)(a), dtype=tf.float32
        )[:2],
        sparse.sparse_reshape(matrix(), (1000, -1)),
        compiled=False,
    )


WINDOW = (SIZE // 4, SIZE // 4), (SIZE // 2, SIZE // 2)
WORKLOADS: dict[str, Callable[[], Iterator[Side]]] = {
    "sparse add, gradient": add_gradient,
    "maximum": lambda: beside_tensorflow(
        sparse.sparse_sparse_maximum, lambda a, b: tf.sparse.maximum(a, b), matrix(), matrix(1)
    ),
    "minimum": lambda: beside_tensorflow(
        sparse.sparse_sparse_minimum, lambda a, b: tf.sparse.minimum(a, b), matrix(), matrix(1)
    ),
    "add to dense": dense_add,
    "to dense": to_dense,
    "cwise add": lambda: beside_tensorflow(
        lambda a, b: sparse.sparse_dense_cwise_add(a, b).values,
        lambda a, b: tf.raw_ops.SparseDenseCwiseAdd(
            sp_indices=a.indices, sp_values=a.values, sp_shape=a.dense_shape, dense=b
        ),
        matrix(),
        normal(SIZE),
    ),
    "cwise multiply": lambda: beside_tensorflow(
        lambda a, b: (a * b).values, lambda a, b: (a * b).values, matrix(), normal(SIZE)
    ),
    "cwise divide": lambda: beside_tensorflow(
        lambda a, b: (a / b).values, lambda a, b: (a / b).values, matrix(), normal(SIZE, 1)
    ),
    **{
        f"{name.replace('_', ' ')}, axis {axis}{', to sparse' * to_sparse}": functools.partial(
            reduction, name, axis, to_sparse
        )
        for name in ("reduce_sum", "reduce_max")
        for axis, to_sparse in ((1, False), (0, True))
    },
    "concat, axis 1": lambda: beside_tensorflow(
        lambda *x: sparse.sparse_concat(x, 1),
        lambda *x: tf.sparse.concat(1, list(x)),
        matrix(),
        matrix(1),
    ),
    "split in 4": lambda: beside_tensorflow(
        lambda a: sparse.sparse_split(a, 4, 1, size=ENTRIES * 3 // 10),
        lambda a: tf.sparse.split(a, 4, 1),
        matrix(),
    ),
    "slice": lambda: beside_tensorflow(
        lambda a: sparse.sparse_slice(a, *WINDOW), lambda a: tf.sparse.slice(a, *WINDOW), matrix()
    ),
    "slice, gradient": slice_gradient,
    "reshape": lambda: beside_tensorflow(
        lambda a: sparse.sparse_reshape(a, (1000, 10_000, 1000)),
        lambda a: tf.sparse.reshape(a, (1000, 10_000, 1000)),
        matrix(),
    ),
    "fill empty rows": lambda: beside_tensorflow(
        lambda a: sparse.sparse_fill_empty_rows(a, 1.0)[:2],
        lambda a: tf.sparse.fill_empty_rows(a, 1.0),
        matrix(),
    ),
    "fill empty rows, gradient": fill_gradient,
    "union, dense and dense": lambda: union(
        sparse.dense_to_dense_set_operation, table(SIZE, 10), table(SIZE, 10, 1)
    ),
    "union, dense and sparse": lambda: union(
        sparse.dense_to_sparse_set_operation, table(SIZE, 10), ids()
    ),
    "union, sparse and sparse": lambda: union(sparse.sparse_to_sparse_set_operation, ids(), ids(1)),
    "set size": lambda: beside_tensorflow(ops.set_size, lambda a: tf.sets.size(a), ids()),
    "hashed cross": cross,
    "weighted embedding lookup, width 64": lookup,
    "sampled matmul, width 64": sampled_product,
    "`sparse_matmul`, 1000 x 1000": lambda: beside_tensorflow(
        sparse.sparse_matmul,
        lambda a, b: tf.raw_ops.SparseMatMul(a=a, b=b, a_is_sparse=True),
        normal(1000, 1000) * (table(1000, 1000, limit=2) == 0),
        normal(1000, 1000),
    ),
    "tensors map, add and take": through_map,
    "accumulator, apply twice and take": accumulate,
    "serialize and read back": lambda: serialization(many=False),
    "serialize 1000 rows and read back": lambda: serialization(many=True),
}
