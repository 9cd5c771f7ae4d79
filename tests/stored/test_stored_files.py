"""The files that version 0.1.0 wrote open, with all that they hold."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from tests.stored import contents
from tests.stored.contents import MATRIX, TENSORS
from tests.support import assert_close, import_or_skip

FOLDER = Path(__file__).parent / "0.1.0"
POSITIONS = json.loads((FOLDER / "positions.json").read_text())
DENSE = [[0, 1, 0], [2, 0, 3]]


@pytest.fixture(autouse=True)
def _among_the_files(monkeypatch):
    monkeypatch.chdir(FOLDER)


def test_events():
    events = ops.summary.read_events(".")
    assert [(event.tag, event.step, event.kind) for event in events] == [
        ("loss/train", 2**40, "scalar"),
        ("weights", 1, "histogram"),
        ("picture", 2, "image"),
        ("sound", 3, "audio"),
        ("ids", 4, "tensor"),
        ("note", 5, "text"),
        ("rate", 6, "scalar"),
    ]
    loss, buckets, picture, (samples, sample_rate), ids, note, rate = (e.value for e in events)
    assert (loss, note, rate, sample_rate) == (0.5, "naïve", 0.25, 8000)
    assert buckets[2:] == (-2, 9, 12, 42, 290)
    places = np.searchsorted(buckets.bucket_limit, MATRIX.ravel(), side="right")
    assert buckets.bucket[places].tolist() == [1] * 12
    assert_close([picture, ids], [contents.PIXELS, TENSORS["ids"]])
    np.testing.assert_allclose(samples.ravel(), [0, 1, -1], atol=2**-15)


@pytest.mark.parametrize("compression", contents.RECORD_FILES)
def test_records(compression):
    name = contents.RECORD_FILES[compression]
    features = {
        "id": ops.io.FixedLenFeature([], np.int64),
        "score": ops.io.FixedLenFeature([], np.float32),
        "tags": ops.io.VarLenFeature(bytes),
    }
    records = list(ops.io.tfrecord_reader(name, compression_type=compression))
    batch = ops.io.parse_example(records, features)
    assert batch["id"].tolist() == [2**40, 2**40 + 1, 2**40 + 2]
    assert batch["score"].tolist() == [0, 0.25, 0.5]
    assert batch["tags"].indices.tolist() == [[1, 0], [2, 0], [2, 1]]
    assert batch["tags"].values.tolist() == ["é".encode()] * 3


def test_a_sequence_example():
    context, sequences = ops.io.parse_single_sequence_example(
        Path("sequence_example").read_bytes(),
        {"id": ops.io.FixedLenFeature([], np.int64)},
        {"steps": ops.io.FixedLenSequenceFeature([2], np.float32)},
    )[:2]
    assert (context["id"], sequences["steps"].tolist()) == (7, [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("prefix", "whole"), [("v1", TENSORS), ("v2", TENSORS | contents.ONLY_IN_V2), ("merged", {})]
)
def test_checkpoints(prefix, whole):
    reader = ops.train.load_checkpoint(prefix)
    found = {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
    assert_close(found, whole | {"sliced": MATRIX}, exact=True)


@pytest.mark.parametrize(("name", "sign"), [("exported", 1), ("negated", -1)])
def test_models(name, sign):
    model = ops.lite.load(f"{name}.tflite")
    (params,), (output,) = model.params.values(), model.output_params
    np.testing.assert_allclose(params["weights"], sign * MATRIX, atol=9 / 254)
    np.testing.assert_allclose(params["bias"], sign * MATRIX[:, 0], atol=1e-3)
    assert (output.scale, output.zero_point) == (1 / 8, 5)
    assert model(np.float32([[1, -1, 0.5]])).tolist() == [[5 + sign * n for n in (-24, 12, 48, 84)]]


@pytest.mark.parametrize("name", contents.READERS)
def test_positions_of_readers(name):
    make, count = contents.READERS[name]
    reader, iterator = make(), ops.data.make_iterator(make())
    reader.restore_state(POSITIONS[name])
    ops.data.deserialize_iterator(iterator, POSITIONS[f"iterator of {name}"])
    assert reader.num_records_produced == count
    assert list(reader) == list(iterator) == list(make())[count:] != []


def test_positions_in_a_list_and_in_grain():
    numbers = ops.data.make_iterator([5, 6, 7])
    ops.data.deserialize_iterator(numbers, POSITIONS["iterator of a list"])
    assert list(numbers) == [6, 7]
    import_or_skip("grain")
    batches = contents.grain_batches()
    batches.set_state(POSITIONS["grain"])
    assert list(batches) == [[b"three", b"four"]]


def test_serialized_tensors():
    strings = np.array(list(ops.io.tfrecord_reader("tensors.tfrecord")), object)
    dense, whole, rows = np.split(strings, [len(TENSORS), len(TENSORS) + 3])
    for string, tensor in zip(dense, TENSORS.values(), strict=True):
        assert_close(ops.io.parse_tensor(string, tensor.dtype), tensor, exact=True)
    assert ops.sparse.deserialize_sparse(whole, "f").to_dense().tolist() == DENSE
    assert ops.io.deserialize_many_sparse(rows.reshape(2, 3), "f").to_dense().tolist() == DENSE


def test_pytrees_in_orbax():
    ocp = import_or_skip("orbax.checkpoint")
    with ocp.StandardCheckpointer() as checkpointer:
        empty = jax.tree.map(lambda leaf: jax.device_put(np.zeros_like(leaf)), contents.pytrees())
        assert_hold_their_contents(checkpointer.restore(FOLDER / "orbax", empty))


def assert_hold_their_contents(trees):
    assert trees.keys() == IN_PYTREES.keys()
    for name, (read, expected) in IN_PYTREES.items():
        found = jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), read(trees[name]))
        assert json.loads(json.dumps(found)) == expected, name


def test_pytrees_in_an_exported_function():
    trees = contents.pytrees()
    identity = jax.export.deserialize(bytearray(Path("identity.exported").read_bytes()))
    assert identity.out_tree == jax.tree.structure(trees)
    assert_close(jax.tree.leaves(identity.call(trees)), jax.tree.leaves(jax.device_put(trees)))


def both(queue):
    return queue.dequeue_many(2).components


def params_of(params):
    return params.scale, params.zero_point, params.axis, params.limits


IN_PYTREES = {
    "sparse": (lambda a: (a.to_dense(), a.nnz), [DENSE, 3]),
    "sparse_ids": (lambda a: (a.indices, a.values.to_numpy()), [[[0], [2]], [2**40, -1]]),
    "wide": (lambda ids: ids.to_numpy(), [2**40, -1]),
    "padded": (tuple, [[[1], [2], [-1]], 2]),
    "branch": (ops.merge, [4, 1]),
    "optional": (ops.data.optional_get_value, [[1, 2]]),
    "table": (lambda table: (table.size, table.find(ops.wide([-1, 0, 2**40]), 9)), [2, [2, 9, 1]]),
    "small_table": (lambda table: table.find_or_assign([4, 0, 9]).rows, [6, 7, 5]),
    "list": (lambda items: items.stack(), [[1, 2], [2, 4]]),
    "fifo": (both, {"a": [2, 3]}),
    "priority": (both, [[3, 8], [2, 1]]),
    "shuffling": (lambda queue: jnp.sort(both(queue)[0]), [1, 2]),
    "padding": (both, [[[1, 2], [1, 0]]]),
    "area": (lambda area: (area.size, area.peek()), [1, [[1, 2]]]),
    "map": (lambda parts: (parts.size, parts.peek(ops.wide(2**40))), [1, [1.5]]),
    "barrier": (lambda barrier: ops.barrier_take_many(barrier, 2)[2:], [[7, 3], [[1, 2]]]),
    "accumulator": (lambda sums: ops.train.accumulator_take_gradient(sums, 1).average, [1, 2]),
    "sparse_accumulator": (
        lambda sums: ops.sparse.sparse_accumulator_take_gradient(sums, 1)[1:],
        [[1, 3], [1, 2], [4]],
    ),
    "tensors_map": (
        lambda held: ops.sparse.take_many_sparse_from_tensors_map(held, [0]).sparse.to_dense(),
        [DENSE],
    ),
    "params": (params_of, [[0.5, 0.25], [3, -1], 1, [-32767, 32767]]),
    "quantized": (lambda x: (x.to_integers(), x.dequantize()), [[[5, 7]], [[1, 2]]]),
    "calibrator": (lambda calibrator: jax.tree.leaves(calibrator.update([-5.0, 0.0])), [-2, 3]),
    "optimizer": (tuple, [1, {"accum": [2, 5]}]),
}
