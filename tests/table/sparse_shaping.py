import numpy as np

from tests.table.entry import Entry, Refusal, without_tensorflow_gradient

_UNSORTED = np.array([[3, 1], [0, 4], [3, 0], [1, 2], [0, 4], [1, 1], [3, 3]])


def _loose(shape=(4, 5), nnz=7, dtype=np.float32, shape_name="shape", **others):
    return lambda d: {
        "indices": d.pattern(shape, nnz),
        "values": d.values(nnz, dtype),
        shape_name: shape,
        **others,
    }


def _several(shapes=((3, 2), (3, 4)), counts=(3, 5), dtype=np.float32, concat_dim=1):
    return lambda d: dict(
        indices=list(map(d.pattern, shapes, counts)),
        values=[d.values(count, dtype) for count in counts],
        shapes=list(shapes),
        concat_dim=concat_dim,
    )


def _window(*args, start=(1, 1), size=(3, 9), **options):
    return _loose(*args, start=start, size=size, **options)


def _slice_gradient(d, nnz=20):
    inputs = d.pattern((4, 5), nnz)
    outputs = inputs[(inputs >= [1, 2]).all(1) & (inputs < [3, 4]).all(1)] - [1, 2]
    return dict(
        backprop_val_grad=d.normal(len(outputs)),
        input_indices=inputs,
        input_start=np.array([1, 2]),
        output_indices=outputs,
    )


def _reshaped(new_shape, shape=(4, 6), nnz=7):
    return lambda d: dict(
        input_indices=d.pattern(shape, nnz), input_shape=shape, new_shape=new_shape
    )


def _gappy(shape=(9, 3), nnz=7, dtype=np.float32):
    return lambda d: (
        _loose(shape, nnz, dtype, "dense_shape")(d)
        | dict(default_value=d.values(1, dtype).reshape(()))
    )


_FILL = Entry(
    "SparseFillEmptyRows",
    _gappy(),
    empty=_gappy(nnz=0),
    variants=[_gappy((4, 2, 3), dtype=np.int32), _gappy((2, 0), 0), _gappy((0, 3), 0)],
    on_host=[_gappy(dtype=object), dict(indices=_UNSORTED, dense_shape=(5, 5))],
    refused=[
        Refusal(dict(default_value=np.ones(1, np.float32)), "default_value must be a scalar"),
        Refusal(dict(default_value=np.int32(1)), "one dtype"),
        Refusal(dict(default_value="x"), "a must hold strings"),
        Refusal(dict(dense_shape=(1, 3)), "out of range for an axis of size 1", by_value=True),
    ],
    exact=True,
)
_FILL_GRADIENT = Entry(
    "SparseFillEmptyRowsGrad",
    lambda d: dict(reverse_index_map=d.rng.permutation(7)[:4], grad_values=d.normal(7)),
    empty=dict(reverse_index_map=np.zeros(0, int)),
    refused=[
        Refusal(dict(reverse_index_map=np.arange(4, 8)), "position 7 is out", by_value=True),
        Refusal(dict(grad_values=np.ones((7, 1))), "grad_values must have rank 1"),
    ],
)

ENTRIES = [
    Entry(
        "SparseConcat",
        _several(),
        empty=_several(((3, 0), (3, 4)), (0, 5)),
        variants=[_several(((2, 2, 2),) * 3, (3, 0, 4), np.int32, concat_dim=-3)],
        on_host=[_several(dtype=object)],
        refused=[
            Refusal(dict(concat_dim=0), "shapes may differ only in axis 0"),
            Refusal(dict(concat_dim=2), "concat_dim 2 is out of range for rank 2"),
            Refusal(dict(values=[np.ones(3, np.int8), np.ones(5, np.int32)]), "one dtype"),
            Refusal(dict(values=[np.ones(3), np.full(5, b"x")]), "inputs must hold strings"),
            Refusal(dict(shapes=[(3, 2)]), "lists of one length"),
        ],
        exact=True,
    ),
    Entry(
        "SparseSlice",
        _window(),
        empty=_window(nnz=0),
        variants=[
            _window((2, 3, 4), dtype=np.int32, start=(1, -1, 2), size=(1, 3, 2)),
            dict(start=(7, 0)),
            dict(indices=_UNSORTED[:, ::-1] % 4, size=(0, 2)),
        ],
        on_host=[_window(dtype=object), dict(indices=_UNSORTED, start=(0, 1))],
        refused=[
            Refusal(dict(start=(1,)), "start must have 2 entries"),
            Refusal(dict(size=(1,)), "shape must have 2 entries"),
            Refusal(dict(size=(1, -1)), "each entry of shape must be at least 0"),
        ],
        exact=True,
    ),
    Entry(
        "SparseSliceGrad",
        _slice_gradient,
        empty=lambda d: _slice_gradient(d, 0),
        exempt=dict(symbolic="it merges in lanes, whose number depends on that of the entries"),
        variants=[
            dict(
                backprop_val_grad=np.float32([1, 2, 3]),
                input_indices=_UNSORTED,
                input_start=np.array([0, 2]),
                output_indices=np.array([[0, 2], [1, 0], [0, 2]]),
            )
        ],
        refused=[Refusal(dict(input_start=np.array([1])), "input_start must have 2 entries")],
        exact=True,
    ),
    Entry(
        "SparseSplit",
        _loose(split_dim=1, num_split=2),
        empty=_loose(nnz=0),
        variants=[_loose((5, 2, 2), dtype=np.int32, split_dim=-3, num_split=3)],
        on_host=[_loose(dtype=object), dict(indices=_UNSORTED)],
        refused=[
            Refusal(dict(num_split=6), "num_split must be from 1 to 5"),
            Refusal(dict(split_dim=2), "split_dim 2 is out of range"),
        ],
        exact=True,
    ),
    Entry(
        "SparseReshape",
        _reshaped((2, -1, 3)),
        empty=_reshaped((-1, 5), (0, 6), 0),
        variants=[_reshaped((24,)), _reshaped((-1, 10**6, 7), (10**9, 7 * 10**5))],
        beyond=[_reshaped((), (1, 1), 1), _reshaped((1, 1), (), 1)],
        refused=[
            Refusal(dict(new_shape=(5, -1)), r"cannot reshape \(4, 6\), of 24 elements"),
            Refusal(dict(new_shape=(-1, -1)), "cannot infer"),
            Refusal(dict(new_shape=(-2, 12)), "must be at least -1"),
            Refusal(_reshaped((-1,), (10**9,) * 3, 0), "has a size that does not fit int32"),
        ],
        differentiable=False,
    ),
    _FILL,
    _FILL.of_version(
        "RaggedFillEmptyRows",
        sample=lambda d: dict(
            value_rowids=np.int64([0, 1, 3]), values=d.normal(3), nrows=4, default_value=d.normal()
        ),
        empty=dict(value_rowids=np.int64([]), values=np.float32([])),
        variants=[],
        on_host=[
            lambda d: dict(
                value_rowids=np.int64([2, 0, 2]), values=d.values(3, object), default_value="x"
            )
        ],
        refused=[
            Refusal(dict(nrows=2), "index 3 is out of range"),
            Refusal(dict(value_rowids=[[0]]), "value_rowids must have rank 1"),
        ],
    ),
    _FILL_GRADIENT,
    _FILL_GRADIENT.of_version("RaggedFillEmptyRowsGrad"),
]
ENTRIES = without_tensorflow_gradient(
    ENTRIES, "SparseConcat", "SparseSliceGrad", "SparseSplit", "SparseFillEmptyRowsGrad"
)
