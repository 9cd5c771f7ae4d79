import numpy as np

from tests.table.entry import Entry, Refusal


def _shuffled(shape, nnz, dtype=np.float32):
    return lambda d: (
        d.sparse("input", shape, nnz, dtype)
        | dict(input_indices=d.rng.permutation(d.pattern(shape, nnz)))
    )


ENTRIES = [
    Entry(
        "SparseReorder",
        _shuffled((4, 5), 8),
        empty=_shuffled((4, 5), 0),
        variants=[_shuffled((9,), 5, np.int64), _shuffled((3, 2, 4), 11, bool)],
        on_host=[_shuffled((4, 5), 8, object)],
        refused=[
            Refusal(dict(input_shape=(2, 5)), "out of range for an axis of size 2", by_value=True),
            Refusal(dict(input_shape=(4, 5, 6)), r"indices must have shape \(entries, 3\)"),
            Refusal(dict(input_shape=(4, -5)), "each entry of dense_shape must be at least 0"),
            Refusal(dict(input_values=np.ones(3)), r"values must have shape \(8,\)"),
        ],
        exact=True,
    ),
    Entry(
        "SparseToDense",
        lambda d: dict(
            sparse_indices=d.pattern((3, 4), 5),
            output_shape=(3, 4),
            sparse_values=d.normal(5),
            default_value=d.normal(),
        ),
        empty=lambda d: dict(sparse_indices=d.pattern((3, 4), 0), sparse_values=d.normal(0)),
        variants=[
            dict(sparse_values=np.bool_(True), default_value=np.bool_(False)),
            dict(sparse_indices=np.int32(2), output_shape=(3,), sparse_values=np.float32(7)),
            dict(
                sparse_indices=np.int32([2, 0, 2, 1, 2]), output_shape=(4,), validate_indices=False
            ),
        ],
        on_host=[lambda d: dict(sparse_values=d.values(5, object), default_value=b"none")],
        beyond=[lambda d: dict(sparse_indices=d.pattern((3, 4), 5)[::-1])],
        refused=[
            Refusal(dict(output_shape=(3, 1)), "out of range for an axis of size 1", by_value=True),
            Refusal(
                dict(sparse_indices=np.ones((5, 2), int)), "entry 0 has the same", by_value=True
            ),
            Refusal(dict(default_value=np.float32([0])), "default_value must be a scalar"),
            Refusal(dict(sparse_values=np.float32([0])), r"sparse_values must have shape \(5,\)"),
        ],
        exact=True,
    ),
]
