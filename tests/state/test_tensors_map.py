import jax
import numpy as np
import pytest

from jaxops import raw_ops
from jaxops.sparse import (
    SparseTensor,
    add_many_sparse_to_tensors_map,
    add_sparse_to_tensors_map,
    take_many_sparse_from_tensors_map,
)
from jaxops.state import TensorsMap
from tests.sparse.examples import M
from tests.support import assert_close, call_tensorflow
from tests.table.entry import Data


@pytest.mark.parametrize("dtype", [np.float32, object])
@pytest.mark.usefixtures("x64")
def test_follows_tensorflow(dtype, tmp_path):
    d, store = Data(0), TensorsMap((4, 6), dtype, capacity=5)
    shared, ours, theirs = dict(shared_name=tmp_path.name), [], []
    for _ in range(3):
        for name, shape in [("AddManySparse", (3, 2, 5)), ("AddSparse", (4, 3))]:
            arguments = d.sparse("sparse", shape, 6, dtype) | shared
            store, handles = getattr(raw_ops, f"{name}ToTensorsMap")(tensors_map=store, **arguments)
            ours += np.ravel(handles).tolist()
            theirs += call_tensorflow(f"{name}ToTensorsMap", arguments)[0].ravel().tolist()
        chosen = d.rng.permutation(len(ours))[: len(ours) - 1]
        arguments = dict(dtype=np.dtype(dtype), **shared)
        store, *got = raw_ops.TakeManySparseFromTensorsMap(
            tensors_map=store, sparse_handles=np.array(ours)[chosen], **arguments
        )
        arguments["sparse_handles"] = np.array(theirs)[chosen]
        for part, want in zip(
            got, call_tensorflow("TakeManySparseFromTensorsMap", arguments), strict=True
        ):
            np.testing.assert_array_equal(part, want)
        ours, theirs = (np.delete(handles, chosen).tolist() for handles in (ours, theirs))
        assert store.count == 1


def test_is_a_scan_carry():
    def swap(carry, scale):
        store, held = carry
        store, new = add_sparse_to_tensors_map(store, M * scale)
        store, taken = take_many_sparse_from_tensors_map(store, held[None])
        return (store, new), taken.to_dense()[0]

    start = add_sparse_to_tensors_map(TensorsMap(M.shape, np.float32, capacity=2, size=6), M)
    (store, _), taken = jax.lax.scan(swap, tuple(start), np.float32([2, 3, 4]))
    np.testing.assert_array_equal(taken, np.multiply.outer([1, 2, 3], np.asarray(M.to_dense())))
    assert repr(store) == "TensorsMap(float32[2, 3], count=1, capacity=2, failed=False)"


def test_a_traced_failure_leaves_the_contents_and_sticks():
    store, handles = add_many_sparse_to_tensors_map(TensorsMap([3], np.float32, capacity=2), M)
    with pytest.raises(ValueError, match="no room for 2 more tensors: the map holds 2 of 2"):
        add_many_sparse_to_tensors_map(store, M)
    overfull, refused = jax.jit(add_many_sparse_to_tensors_map)(store, M)
    misread, nothing = jax.jit(take_many_sparse_from_tensors_map)(store, np.array([0, 5]))
    assert refused.tolist() == [-1, -1]
    assert nothing.nnz > nothing.capacity
    for failed in (overfull, misread):
        assert_close(take_many_sparse_from_tensors_map(failed.clear_failed(), handles).sparse, M)
        assert jax.jit(take_many_sparse_from_tensors_map)(failed, handles).tensors_map.failed


def test_a_stale_handle_does_not_find_the_next_tensor_in_its_slot():
    a = SparseTensor([[0]], [1], [1])
    store, stale = add_sparse_to_tensors_map(TensorsMap([1], np.int32, capacity=1), a)
    store, _ = add_sparse_to_tensors_map(take_many_sparse_from_tensors_map(store, [stale])[0], a)
    with pytest.raises(ValueError, match="handle 0 is not in the map"):
        take_many_sparse_from_tensors_map(store, [stale])
