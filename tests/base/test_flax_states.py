import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxops as ops
from jaxops.lite import Calibrator, QuantizationParams
from jaxops.sparse import SparseTensor
from tests.stored import contents
from tests.stored.test_stored_files import assert_hold_their_contents
from tests.support import assert_close, import_or_skip

ROUND_TRIP = """
from flax import serialization
assert serialization.from_bytes(params, serialization.to_bytes(params)).scale == 0.5
"""


@pytest.fixture
def round_trip():
    flax = import_or_skip("flax.serialization", ImportError)
    return lambda target, tree: flax.from_bytes(target, flax.to_bytes(tree))


def test_every_kind_of_pytree(round_trip):
    trees = contents.pytrees()
    restored = round_trip(jax.tree.map(np.zeros_like, trees), trees)
    assert jax.tree.structure(restored) == jax.tree.structure(trees)
    assert_hold_their_contents(restored)


def test_the_target_may_be_a_new_one(round_trip):
    def new():
        return [
            ops.state.HashTable(np.int32, np.int32),
            ops.state.TensorList(None, np.float32, capacity=2),
            QuantizationParams(1.0),
            SparseTensor([[0]], ["a"], (1,)),
        ]

    table, items, *_ = new()
    used = [
        table.insert(np.arange(40, dtype=np.int32), np.arange(40, dtype=np.int32)),
        items.push(np.ones(2, np.float32)),
        QuantizationParams([0.5, 2.0], 0, np.int16, 1),
        SparseTensor([[1], [4]], ["é", b"\xff\0"], (5,)),
    ]
    restored = round_trip(new(), used)
    assert jax.tree.structure(restored) == jax.tree.structure(used)
    assert_close(jax.tree.leaves(restored), jax.tree.leaves(used), exact=True)


def test_a_sharded_matrix(round_trip):
    rows = ops.sparse.RowSharding(jax.sharding.Mesh(jax.devices("cpu")[:2], ("x",)), "x")
    a = rows.partition(contents.sparse_matrix())
    restored = round_trip(jax.tree.map(np.zeros_like, a), a)
    assert (restored @ np.ones((3, 1), np.float32)).tolist() == [[1], [5]]


def test_another_class_is_refused(round_trip):
    with pytest.raises(ValueError, match=r"what is stored at \./a is no Calibrator"):
        round_trip({"a": Calibrator()}, {"a": QuantizationParams(1.0)})


@pytest.mark.usefixtures("round_trip")
@pytest.mark.parametrize(
    ("first", "then"), [("import flax", ""), ("", "assert 'flax' not in sys.modules")]
)
def test_either_may_be_imported_first(first, then):
    lines = [first, "import sys, jaxops", "params = jaxops.lite.QuantizationParams(0.5)", then]
    subprocess.run([sys.executable, "-c", "\n".join([*lines, ROUND_TRIP])], check=True, timeout=300)
