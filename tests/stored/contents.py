"""What the stored files hold."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxops as ops
from jaxops.lite import QuantizationParams
from jaxops.sparse import SparseTensor

MATRIX = np.arange(12, dtype=np.float32).reshape(4, 3) - 2
PIXELS = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
TENSORS = {
    "bool": np.array([True, False]),
    "complex": np.complex64([1 - 2j]),
    "double": np.array(0.1),
    "empty": np.zeros((0, 2), np.int32),
    "half": np.float16([0.5, -3]),
    "ids": np.int64([2**40, -1]),
    "pixels": PIXELS,
    "words": np.array([b"", "naïve".encode(), b"\xff\0"], object),
}
ONLY_IN_V2 = {"brain": np.array([1.5, -2], jnp.bfloat16), "unsigned": np.uint64([2**63])}
EXAMPLES = [{"id": 2**40 + n, "score": n / 4, "tags": ["é"] * n} for n in range(3)]
RECORD_FILES = {"": "examples.tfrecord", "GZIP": "examples.gzip", "ZLIB": "examples.zlib"}
TEXT_FILES = {"first.txt": b"head\none\ntwo\n", "second.txt": b"head\nthree\r\nfour"}

# Each has read so many records when its position is saved. The names are relative to the files.
READERS = {
    "plain": (lambda: ops.io.tfrecord_reader([RECORD_FILES[""]] * 2), 4),
    "gzip": (lambda: ops.io.tfrecord_reader(RECORD_FILES["GZIP"], compression_type="GZIP"), 1),
    "zlib": (lambda: ops.io.tfrecord_reader(RECORD_FILES["ZLIB"], compression_type="ZLIB"), 2),
    "lines": (lambda: ops.io.text_line_reader(list(TEXT_FILES), skip_header_lines=1), 3),
    "unread": (lambda: ops.io.text_line_reader(list(TEXT_FILES)), 0),
    "fixed": (lambda: ops.io.fixed_length_record_reader(4, "first.txt", header_bytes=5), 1),
    "whole": (lambda: ops.io.whole_file_reader(list(TEXT_FILES)), 1),
    "names": (lambda: ops.io.identity_reader(["a", "b", "c"]), 2),
}


def grain_batches():
    return iter(READERS["lines"][0]().as_grain_dataset().batch(2, batch_fn=list))


def network(x):
    inputs, outputs = QuantizationParams(1 / 64, -3), QuantizationParams(1 / 8, 5)
    return ops.lite.fully_connected(ops.lite.quantize(x, inputs), MATRIX, MATRIX[:, 0], outputs)


def sparse_matrix():
    return SparseTensor([[0, 1], [1, 0], [1, 2]], [1.0, 2.0, 3.0], (2, 3))


def pytrees():
    """One of each kind of pytree, with something in it."""
    state, a, ids = ops.state, sparse_matrix(), ops.wide([2**40, -1])
    pair = np.float32([1, 2])
    fifo = state.Queue({"a": 0.0}, capacity=2).enqueue_many({"a": pair})
    shuffling = ops.io.random_shuffle_queue(jax.random.key(0), [np.float32], [[]], capacity=3)
    padding = ops.io.padding_fifo_queue([np.float32], [[None]], capacity=2, max_shapes=[[3]])
    barrier = ops.barrier([np.float32], [[]], capacity=3, key_type=np.int32)
    dense = ops.train.conditional_accumulator(np.float32, [2])
    sparse = ops.sparse.sparse_conditional_accumulator(np.float32, [4], capacity=2)
    tensors = state.TensorsMap((2, 3), np.float32, capacity=2, size=4)
    adagrad = ops.train.as_optax(ops.train.apply_adagrad, lr=0.1, initial={"accum": 1.0})
    params = QuantizationParams([0.5, 0.25], [3, -1], np.int16, 1, narrow_range=True)
    return {
        "sparse": a.pad_to(4),
        "sparse_ids": SparseTensor([[0], [2]], ids, (3,)),
        "wide": ids,
        "padded": ops.where(np.int32([0, 5, 7]), size=3),
        "branch": ops.switch_cond(4.0, True),
        "optional": ops.data.optional_from_value([pair]),
        "table": state.HashTable(np.int64, np.float32, capacity=4).insert(ids, pair),
        "small_table": state.HashTable(np.int32, np.int32, capacity=4).insert([9, 4], [5, 6]),
        "list": state.TensorList([2], np.float32, capacity=3).push(pair).push(2 * pair),
        "fifo": fifo.enqueue({"a": 3.0}, evict=True),
        "priority": ops.io.priority_queue([[]], [np.float32], capacity=3, priority_type=np.int32)
        .enqueue([8, 1.0])
        .enqueue([3, 2.0]),
        "shuffling": shuffling.enqueue_many([pair]),
        "padding": padding.enqueue([pair]).enqueue([pair[:1]]),
        "area": state.StagingArea([pair], capacity=2).stage([pair]),
        "map": state.StagingMap([0.0], capacity=2, key_type=ops.Wide).stage(ops.wide(2**40), [1.5]),
        "barrier": ops.barrier_insert_many(barrier, [7, 3], pair, 0),
        "accumulator": ops.train.accumulator_apply_gradient(dense, 0, pair),
        "sparse_accumulator": ops.sparse.sparse_accumulator_apply_gradient(sparse, 0, [1, 3], pair),
        "tensors_map": ops.sparse.add_sparse_to_tensors_map(tensors, a).tensors_map,
        "params": params,
        "quantized": ops.lite.QuantizedTensor([[5, 7]], params),
        "calibrator": ops.lite.Calibrator(momentum=0.75).update([-1.0, 4.0]),
        "optimizer": adagrad.update(jnp.asarray(pair), adagrad.init(jnp.ones(2)), jnp.ones(2))[1],
    }
