import jax.numpy as jnp
import numpy as np

from tests.table.entry import NO_TENSORFLOW_GRADIENT, Entry, Refusal


def _product(a_shape, b_shape, nnz=7, dtype=np.float32, **options):
    return lambda d: (
        d.sparse("a", a_shape, nnz, dtype) | dict(b=d.normal(*b_shape, dtype=dtype)) | options
    )


def _bags(d, count=7):
    last_segment = np.full(min(count, 1), 3)
    segment_ids = np.append(np.sort(d.integers(0, 4, max(count - 1, 0))), last_segment)
    return dict(indices=d.integers(0, 5, count), segment_ids=segment_ids)


_SOME_ROWS = dict(indices=np.int32([4, 1, 1, 3, 4, 4, 3]))
_BAD_IDS = [
    Refusal(dict(indices=np.arange(7)), "index 5 is out of range", by_value=True),
    Refusal(dict(indices=np.arange(7) - 2), "index -2 is out of range", by_value=True),
    Refusal(dict(segment_ids=np.arange(7) // 2 - 1), "segment id -1 is out of", by_value=True),
    Refusal(dict(indices=np.arange(3)), "expected equal shapes"),
    Refusal(dict(indices=np.zeros((7, 1), int)), "indices must have rank 1"),
]


def _segment_entries(combiner):
    dtypes = [np.float64, np.float16, jnp.bfloat16] + [np.int32] * (combiner == "Sum")
    shared = dict(
        empty=lambda d: _bags(d, 0),
        variants=[
            lambda d: dict(data=d.normal(5)),
            lambda d: dict(data=d.normal(5, 2, 3), sparse_gradient=True),
            *(lambda d, t=dtype: dict(data=d.normal(5, 3, dtype=t)) for dtype in dtypes),
        ],
    )
    refused = [
        *_BAD_IDS,
        Refusal(dict(segment_ids=np.arange(7) % 4), "must ascend, got 3 before 0", by_value=True),
        Refusal(dict(data=np.float32(1)), "data must have rank 1 or more"),
    ]
    yield Entry(
        f"SparseSegment{combiner}",
        lambda d: dict(data=d.normal(5, 3)) | _bags(d),
        refused=refused,
        static=dict(num_segments=4),
        **shared,
    )
    yield Entry(
        f"SparseSegment{combiner}WithNumSegments",
        lambda d: dict(data=d.normal(5, 3), num_segments=6) | _bags(d),
        refused=[
            *refused,
            Refusal(dict(num_segments=3), "segment id 3 is out of range", by_value=True),
            Refusal(dict(num_segments=-1), "num_segments must be at least 0"),
        ],
        **shared,
    )
    gradient = Entry(
        f"SparseSegment{combiner}Grad",
        lambda d: dict(grad=d.normal(4, 3), output_dim0=5) | _bags(d),
        empty=lambda d: _bags(d, 0),
        variants=[lambda d: dict(grad=d.normal(4, 2, 2, dtype=np.float64))] * (combiner != "Sum"),
        empty_differs=True,
        beyond=[dict(segment_ids=np.arange(7) % 4)],
        refused=_BAD_IDS,
        exempt=NO_TENSORFLOW_GRADIENT,
    )
    yield gradient
    yield gradient.of_version(
        f"SparseSegment{combiner}GradV2",
        sample=lambda d: dict(grad=d.normal(4, 3), dense_output_dim0=5) | _bags(d) | _SOME_ROWS,
        variants=[],
        empty_differs=False,
        refused=[Refusal(refusal.changes, refusal.message) for refusal in _BAD_IDS],
    )


ENTRIES = [
    Entry(
        "SparseTensorDenseMatMul",
        _product((4, 5), (5, 3)),
        empty=_product((4, 5), (5, 3), nnz=0),
        variants=[
            _product((4, 5), (5, 1)),
            _product((4, 5), (5, 0)),
            _product((4, 5), (5, 3), dtype=np.int32),
            _product((4, 5), (5, 3), dtype=np.float16),
            _product((5, 4), (5, 3), dtype=np.float64, adjoint_a=True),
            _product((5, 4), (3, 5), dtype=np.complex64, adjoint_a=True, adjoint_b=True),
            dict(a_indices=np.array([[3, 4], [0, 1], [3, 4], [2, 2], [0, 0], [1, 1], [0, 1]])),
        ],
        beyond=[
            _product((4, 5), (5,)),
            _product((2, 4, 5), (2, 5, 3)),
            _product((4, 0), (0, 3), 0),
        ],
        refused=[
            Refusal(_product((4, 5), (4, 3)), r"cannot multiply a of shape \(4, 5\) by b of shape"),
            Refusal(_product((9,), (9, 3)), "a must have rank 2 or more"),
            Refusal(_product((2, 4, 5), (3, 5, 3)), "shapes that broadcast"),
            Refusal(dict(b=np.ones((5, 3), np.float16)), "one dtype"),
            Refusal(dict(a_shape=(1, 5)), "is out of range for an axis of size 1", by_value=True),
        ],
    ),
    Entry(
        "SparseSoftmax",
        lambda d: d.sparse("sp", (4, 5), 9),
        empty=lambda d: d.sparse("sp", (4, 5), 0),
        variants=[
            lambda d: d.sparse("sp", (2, 30), 40, np.float64),
            lambda d: d.sparse("sp", (3, 2, 4), 11),
            lambda d: d.sparse("sp", (50, 2), 30, np.float16),
            lambda d: dict(sp_values=d.normal(9) * 1000),
        ],
        refused=[
            Refusal(lambda d: d.sparse("sp", (9,), 3), "a must have rank 2 or more"),
            Refusal(lambda d: d.sparse("sp", (4, 5), 3, np.int32), "real floating-point type"),
        ],
    ),
    Entry(
        "SparseMatMul",
        lambda d: dict(a=d.normal(4, 3), b=d.normal(3, 2)),
        empty=lambda d: dict(a=d.normal(4, 0), b=d.normal(0, 2)),
        variants=[
            lambda d: dict(a=d.normal(3, 4, dtype=jnp.bfloat16), transpose_a=True),
            lambda d: dict(b=d.normal(2, 3), transpose_b=True, b_is_sparse=True),
        ],
        refused=[
            Refusal(dict(transpose_a=True), "cannot multiply shapes"),
            Refusal(dict(a=np.ones((4, 3), np.float16)), "float32 or bfloat16"),
        ],
        float32_inside=True,
    ),
    *(entry for combiner in ("Sum", "Mean", "SqrtN") for entry in _segment_entries(combiner)),
]
