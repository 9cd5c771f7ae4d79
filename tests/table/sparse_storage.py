import numpy as np

import jaxops as ops
from jaxops import raw_ops
from tests.table.entry import Entry, Refusal


def _tensor(shape=(3, 4), nnz=5, dtype=np.float32):
    return lambda d: d.sparse("sparse", shape, nnz, dtype)


def _serialized(batch=(2,), shape=(3, 4), nnz=5, dtype=np.float32):
    def sample(d):
        shapes = [tuple(size + i for size in shape) for i in range(int(np.prod(batch)))]
        strings = [raw_ops.SerializeSparse(**_tensor(s, nnz, dtype)(d)) for s in shapes]
        return dict(serialized_sparse=np.reshape(strings, (*batch, 3)), dtype=np.dtype(dtype))

    return sample


_DTYPES = (object, bool, np.int64, np.float16, np.complex128)
_BAD_TENSORS = [
    Refusal(dict(sparse_shape=(1, 4)), "out of range"),
    Refusal(dict(sparse_values=np.ones(2)), "are no sparse tensor"),
    Refusal(dict(out_type=np.dtype(int)), "out_type must be object"),
]
_BAD_STRINGS = [
    Refusal(dict(dtype=np.dtype(np.int32)), r"serialized_sparse\[0\] holds float32, not int32"),
    Refusal(dict(serialized_sparse=np.full((2, 3), b"junk")), r"\[0\] is damaged"),
    Refusal(dict(serialized_sparse=np.full((2, 2), b"")), r"must have shape \(\.\.\., 3\)"),
    Refusal(dict(serialized_sparse=np.ones((2, 3))), "must hold strings"),
]


def _store(d):
    empty = ops.state.TensorsMap((4, 5), np.float32, capacity=6, size=16)
    return raw_ops.AddManySparseToTensorsMap(tensors_map=empty, **_tensor((3, 4, 4), 8)(d))[0]


def _accumulator(d):
    handle = ops.sparse.sparse_conditional_accumulator(np.float32, (9, 2), capacity=6)
    return ops.sparse.sparse_accumulator_apply_gradient(handle, 0, [7, 1, 4], d.normal(3, 2))


def _gradient(count=3):
    return lambda d: dict(
        handle=_accumulator(d),
        local_step=np.int32(0),
        gradient_indices=d.rng.permutation(9)[:count],
        gradient_values=d.normal(count, 2),
        gradient_shape=(9, 2),
        has_known_shape=True,
    )


ENTRIES = [
    Entry(
        "SerializeSparse",
        _tensor(),
        empty=_tensor(nnz=0),
        variants=[_tensor((), 1), *(_tensor(dtype=dtype) for dtype in _DTYPES)],
        refused=_BAD_TENSORS,
    ),
    Entry(
        "SerializeManySparse",
        _tensor(),
        empty=_tensor(nnz=0),
        variants=[_tensor((7, 2, 2), dtype=object)],
        refused=[*_BAD_TENSORS, Refusal(_tensor((9,)), "rank 2 or more")],
    ),
    Entry(
        "DeserializeSparse",
        _serialized(),
        empty=_serialized(nnz=0),
        variants=[
            _serialized(()),
            _serialized((2, 2)),
            _serialized(shape=(), nnz=1),
            *(_serialized(dtype=dtype) for dtype in _DTYPES),
        ],
        refused=_BAD_STRINGS,
    ),
    Entry(
        "DeserializeManySparse",
        _serialized(),
        empty=_serialized(nnz=0),
        refused=[*_BAD_STRINGS, Refusal(_serialized(()), r"shape \(tensors, 3\)")],
    ),
    *(
        Entry(
            name,
            lambda d, shape=shape: dict(tensors_map=_store(d)) | _tensor(shape)(d),
            empty=_tensor(shape, 0),
            refused=[
                Refusal(_tensor(shape, 9), "no room for 9 more entries", by_value=True),
                Refusal(_tensor((*shape[:-1], 6)), "does not fit the map's"),
                Refusal(_tensor(shape, dtype=np.int32), "one dtype"),
                Refusal(dict(tensors_map=None), "tensors_map must be a TensorsMap"),
            ],
        )
        for name, shape in [
            ("AddSparseToTensorsMap", (3, 4)),
            ("AddManySparseToTensorsMap", (2, 3, 4)),
        ]
    ),
    Entry(
        "TakeManySparseFromTensorsMap",
        lambda d: dict(tensors_map=_store(d), sparse_handles=np.array([2, 0]), dtype=np.float32),
        empty=dict(sparse_handles=np.zeros(0, int)),
        exempt=dict(symbolic="the batch is in a static dense_shape"),
        refused=[
            Refusal(dict(sparse_handles=np.array([2, 3])), "handle 3 is not in", by_value=True),
            Refusal(dict(sparse_handles=np.array([1, 1])), "or is repeated", by_value=True),
            Refusal(dict(dtype=np.int32), "holds float32, not int32"),
        ],
        widens=True,
    ),
    Entry(
        "SparseConditionalAccumulator",
        lambda _: dict(dtype=np.float32, shape=(9, 2)),
        empty=dict(shape=(0, 2)),
        refused=[
            Refusal(dict(reduction_type="MAX"), "reduction_type must be one of"),
            Refusal(dict(shape=(None, 2)), "needs capacity="),
            Refusal(dict(dtype=np.int32), "dtype must be"),
        ],
        role="constructor",
    ),
    Entry(
        "SparseAccumulatorApplyGradient",
        _gradient(),
        empty=_gradient(0),
        refused=[
            Refusal(dict(gradient_indices=np.array([0, 1, 9])), "row 9 is out of", by_value=True),
            Refusal(_gradient(9), "no room for 9 distinct rows", by_value=True),
            Refusal(dict(gradient_values=np.ones((3, 3), np.float32)), r"must have shape \(3, 2\)"),
            Refusal(dict(gradient_shape=(8, 2)), "differs from the shape"),
        ],
    ),
    Entry(
        "SparseAccumulatorTakeGradient",
        lambda d: dict(handle=_accumulator(d), num_required=np.int32(1), dtype=np.float32),
        empty=lambda d: dict(handle=raw_ops.SparseAccumulatorApplyGradient(**_gradient(0)(d))),
        refused=[
            Refusal(dict(num_required=np.int32(2)), "2 gradients are required", by_value=True),
            Refusal(dict(num_required=np.int32(0)), "must be at least 1", by_value=True),
        ],
        static=dict(padded=True),
    ),
]
