"""Sparse tensors, `Padded` results, wide ids, and arrays that change afterwards."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops.sparse import SparseTensor

A = SparseTensor([[0, 1], [1, 0]], [2.0, 3.0], (2, 2))


@pytest.fixture
def values(writer, tmp_path):
    def read():
        writer.flush()
        return {event.tag: event.value for event in ops.summary.read_events(tmp_path)}

    return read


def test_a_histogram_counts_only_what_is_real(writer, values, run):
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], ("x",))
    tree = {
        "sparse": A.pad_to(100),
        "stack": jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), A.pad_to(3)),
        "sharded": ops.sparse.RowSharding(mesh, "x").partition(A),
        "ids": ops.wide([-1, 2**40]),
        "padded": ops.where(np.int32([0, 5, 7]), size=5),
        "unique": ops.unique(np.int32([4, 4, 6]), size=3),
    }
    run(lambda tree: writer.histogram("", tree, 0), tree)
    assert {tag: (found.num, found.min, found.max) for tag, found in values().items()} == {
        "sparse": (2, 2, 3),
        "stack": (4, 2, 3),
        "sharded": (2, 2, 3),
        "ids": (2, -1, 2**40),
        "padded": (2, 1, 2),
        "unique/y": (2, 4, 6),
        "unique/idx": (3, 0, 1),
    }


def test_a_histogram_of_lost_entries_is_not_silent(writer, values):
    lost = jax.jit(lambda x: ops.where(x, size=1))(np.ones(3))
    with pytest.raises(ValueError, match="histogram: 'w' has lost entries: it counts 3"):
        writer.histogram("w", lost, 0)
    with pytest.warns(RuntimeWarning, match="leaving NaN and infinities out"):  # noqa: PT031
        jax.jit(lambda lost: writer.histogram("w", lost, 0))(lost)
        assert values()["w"].num == 0


def test_wide_ids_are_one_array(writer, values, run):
    def log(ids):
        writer.scalar("scalar", {"id": ids[0]}, 0)
        writer.tensor("tensor", ids, 0)

    run(log, ops.wide([-3, 2**40 + 1]))
    assert values()["scalar/id"] == -3
    assert values()["tensor"].tolist() == [-3, 2**40 + 1]


@pytest.mark.parametrize("method", ["scalar", "image", "audio", "tensor"])
def test_the_other_methods_say_what_to_pass(writer, method):
    with pytest.raises(TypeError, match=r"is a SparseTensor; log its to_dense\(\)"):
        getattr(writer, method)("a", A, 0)
    with pytest.raises(TypeError, match="is a Padded; log its real rows"):
        getattr(writer, method)("a", ops.Padded(np.ones(1), 1), 0)


def test_an_array_may_be_overwritten_once_it_is_logged(writer, values, run):
    x = np.ones((1, 1), np.float32)

    def log():
        for method in ("scalar", "histogram", "image", "audio", "tensor"):
            getattr(writer, method)(method, x, 0)

    run(log)
    x[:] = 0
    found = values()
    assert found["scalar"] == found["histogram"].sum == found["tensor"].item() == 1
    assert found["image"].item() == 255
    assert found["audio/audio/0"][0].item() > 0.99
