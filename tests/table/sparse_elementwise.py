import numpy as np

from tests.table.entry import Entry, Refusal, without_tensorflow_gradient

_ZERO = np.float32(0)


def _pair(shape=(3, 4), counts=(5, 6), dtype=np.float32):
    return lambda d: d.sparse("a", shape, counts[0], dtype) | d.sparse("b", shape, counts[1], dtype)


def _sum(*args, thresh=_ZERO, **options):
    return lambda d: _pair(*args, **options)(d) | dict(thresh=thresh)


_BAD_PAIRS = [
    Refusal(dict(b_shape=(3, 5)), "expected equal shapes"),
    Refusal(dict(b_values=np.ones(6, np.int32)), "one dtype"),
    Refusal(dict(a_indices=np.full((5, 2), 7)), "index 7 is out of range", by_value=True),
]


def _add_gradient(d, counts=(5, 6)):
    a, b = (d.pattern((3, 4), count) for count in counts)
    sums = np.unique(np.concatenate([a, b]), axis=0)[1:6]
    return dict(backprop_val_grad=d.normal(len(sums)), a_indices=a, b_indices=b, sum_indices=sums)


def _with_dense(shape=(3, 4), dense=(4,), nnz=5, dtype=np.float32):
    def sample(d):
        operand = d.normal(*dense, dtype=dtype)
        return d.sparse("sp", shape, nnz, dtype) | dict(dense=np.where(operand == 0, 1, operand))

    return sample


def _dense_sum(shape=(3, 4), nnz=5, dtype=np.float32):
    return lambda d: d.sparse("a", shape, nnz, dtype) | dict(b=d.normal(*shape, dtype=dtype))


def _reduced(axes=(1,), shape=(3, 2, 4), nnz=9, dtype=np.float32, **options):
    return lambda d: d.sparse("input", shape, nnz, dtype) | dict(reduction_axes=axes) | options


ENTRIES = [
    Entry(
        "SparseAdd",
        _sum(thresh=np.float32(0.4)),
        empty=_sum(counts=(0, 6)),
        variants=[
            _sum((2, 3, 2), dtype=np.complex64),
            _sum((9,), dtype=np.int8, thresh=np.int8(4)),
        ],
        refused=[*_BAD_PAIRS, Refusal(dict(thresh=np.ones(2)), "thresh must be a scalar")],
    ),
    Entry(
        "SparseAddGrad",
        _add_gradient,
        empty=lambda d: _add_gradient(d, (0, 6)),
        exempt=dict(symbolic="it merges in lanes, whose number depends on that of the entries"),
        beyond=[lambda d: dict(a_indices=d.pattern((3, 4), 5)[::-1])],
        refused=[
            Refusal(dict(backprop_val_grad=np.ones(9)), r"must have shape \(5,\)"),
            Refusal(
                dict(a_indices=np.ones((5, 3), int)), r"a_indices must have shape \(entries, 2"
            ),
        ],
        exact=True,
    ),
    *(
        Entry(
            f"SparseSparse{name}",
            _pair(),
            empty=_pair(counts=(0, 0)),
            variants=[_pair((2, 3, 2), dtype=np.int32)],
            refused=[*_BAD_PAIRS, Refusal(_pair(dtype=np.complex64), "real floating-point type")],
            exact=True,
        )
        for name in ("Maximum", "Minimum")
    ),
    *(
        Entry(
            f"SparseDenseCwise{name}",
            _with_dense(),
            empty=_with_dense(nnz=0),
            variants=[
                _with_dense((2, 3, 4), (2, 1, 4), dtype=np.int32),
                _with_dense(dense=(), dtype=np.float64),
            ],
            on_host=[dict(sp_indices=np.array([[2, 1], [0, 3], [2, 1], [1, 1], [0, 0]]))],
            refused=[
                Refusal(_with_dense(dense=(5,)), "shapes that broadcast"),
                Refusal(_with_dense(dense=(2, 3, 4)), "must broadcast to the shape of a"),
                Refusal(dict(dense=np.ones(4, np.float16)), "one dtype"),
            ]
            + [
                Refusal(
                    dict(sp_values=np.ones(5, np.int32), dense=np.zeros(4, np.int32)),
                    "integer division by zero",
                    by_value=True,
                )
            ]
            * (name == "Div"),
        )
        for name in ("Add", "Mul", "Div")
    ),
    Entry(
        "SparseTensorDenseAdd",
        _dense_sum(),
        empty=_dense_sum(nnz=0),
        variants=[_dense_sum((2, 3, 2), dtype=np.int32)],
        beyond=[_dense_sum((), 1)],
        refused=[Refusal(dict(b=np.ones(4, np.float32)), "expected equal shapes")],
    ),
    *(
        Entry(
            f"SparseReduce{name}",
            _reduced(),
            empty=_reduced(nnz=0),
            variants=[
                _reduced((0, -1, 0), dtype=np.int32, keep_dims=True),
                _reduced((2,), dtype=np.float64),
                _reduced((0, 1, 2)),
            ],
            refused=[
                Refusal(dict(reduction_axes=(3,)), "reduction axis 3 is out of range for rank 3"),
                Refusal(_reduced(dtype=bool), "a must be of"),
            ],
        )
        for name in ("Sum", "Max", "SumSparse", "MaxSparse")
    ),
]
ENTRIES = without_tensorflow_gradient(
    ENTRIES,
    "SparseAddGrad",
    "SparseSparseMaximum",
    "SparseSparseMinimum",
    "SparseDenseCwiseAdd",
    "SparseReduceMax",
    "SparseReduceSumSparse",
    "SparseReduceMaxSparse",
)
