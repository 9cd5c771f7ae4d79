import numpy as np

from tests.table.entry import Entry, Refusal, without_tensorflow_gradient

TEXT = np.array([[b"b", b"", b"\xff"], [b"a", b"b", b"a\0"], [b"c", b"d", b"e"]], object)
INDEX = dict(
    begin=[-1, 0, 0, 1],
    end=[0, 0, 0, 2],
    strides=[-2, 0, 1, 1],
    end_mask=1,
    ellipsis_mask=2,
    new_axis_mask=4,
    shrink_axis_mask=8,
)
"""`[-1::-2, ..., None, 1]`, which takes shape (2, 2, 1) from (3, 2, 3)."""

WITH_NAN = dict(
    tensor=np.float32([np.nan, 1]), indices=np.int32([[0], [1]]), updates=np.float32([1, np.nan])
)

BAD_INDICES = [
    Refusal(dict(strides=[0, 1, 1, 1]), "must not hold 0"),
    Refusal(dict(strides=[1, 1, 1, -1]), "positive stride"),
    Refusal(dict(begin=[0, 0, 0, 3]), "index 3 is out of range"),
    Refusal(dict(ellipsis_mask=3), "at most one bit"),
    Refusal(dict(end=[0]), "equally long"),
]


def out_of_range(name, *rows):
    return [
        Refusal({name: np.int32([*rows[:-1], np.full_like(rows[-1], bad)])}, text, by_value=True)
        for bad, text in [(-1, "index -1 is out of range"), (9, "index 9 is out of range")]
    ]


def scatter(tf_op, tensor, **entry):
    def sample(d):
        target = {tensor: d.normal(3, 2, 2)} if tensor else dict(shape=[3, 2, 2])
        return dict(indices=d.pattern((3, 2), 3)[::-1], updates=d.normal(3, 2), **target)

    return Entry(
        tf_op,
        sample,
        empty=lambda d: dict(indices=d.integers(0, 1, 0, 2), updates=d.normal(0, 2)),
        variants=[
            lambda d: dict(
                indices=np.int32([[[2], [0]], [[2], [2]]]), updates=d.normal(2, 2, 2, 2)
            ),
            dict(indices=np.int32([[0, 2], [-1, 0], [1, 1]]), bad_indices_policy="IGNORE"),
        ],
        refused=[
            *out_of_range("indices", [0, 0], [0, 1], [1, 1]),
            Refusal(lambda d: dict(updates=d.normal(3)), r"updates must have shape \(3, 2\)"),
            Refusal(dict(indices=np.zeros((3, 4), np.int32)), "too many"),
            Refusal(dict(bad_indices_policy="CLIP"), "must be one of"),
        ],
        **entry,
    )


def inplace(tf_op):
    return Entry(
        tf_op,
        lambda d: dict(x=d.normal(3, 2), i=np.int32(d.rng.permutation(3)[:2]), v=d.normal(2, 2)),
        empty=lambda d: dict(i=np.int32([]), v=d.normal(0, 2)),
        variants=[dict(i=np.int32([1, 1]))],
        refused=[*out_of_range("i", 0, 1), Refusal(dict(i=np.int32(0)), "rank 1")],
    )


GATHER = Entry(
    "GatherV2",
    lambda d: dict(params=d.normal(2, 2, 4), indices=d.integers(0, 4, 2, 3), axis=-1, batch_dims=1),
    empty=lambda d: dict(params=d.normal(2, 0, 4)),
    variants=[
        dict(indices=np.int16(1), axis=1, batch_dims=0),
        dict(indices=np.int32([[[0], [3]], [[1], [2]]]), batch_dims=-1),
    ],
    on_host=[dict(params=TEXT, indices=np.int32([2, 2, 0]))],
    refused=[
        *out_of_range("indices", [0], [1]),
        Refusal(dict(axis=0), "among the 1 batch_dims"),
        Refusal(dict(indices=np.int32([0, 0, 0])), "must share 1 batch_dims"),
        Refusal(dict(indices=np.float32([0, 0])), "integer type"),
    ],
)

SEARCH = Entry(
    "LowerBound",
    lambda d: dict(sorted_inputs=np.sort(d.normal(2, 3)), values=d.normal(2, 4)),
    empty=lambda d: dict(sorted_inputs=d.normal(2, 0)),
    variants=[
        dict(
            sorted_inputs=np.float32([[-np.inf, -0.0, 0]] * 2),
            values=np.float32([[np.nan, 0, -0.0, -np.inf]] * 2),
            out_type=np.dtype(np.int64),
        )
    ],
    refused=[
        Refusal(lambda d: dict(values=d.normal(3, 4)), "only in their last size"),
        Refusal(dict(values=np.int32([[1], [2]])), "one dtype"),
        Refusal(dict(out_type=np.int8), "int32 or int64"),
    ],
    differentiable=False,
)

ENTRIES = [
    Entry(
        "Slice",
        lambda d: dict(input=d.normal(3, 4), begin=d.integers(0, 2, 2), size=[2, 3]),
        empty=dict(begin=[3, 1], size=[-1, -1]),
        on_host=[dict(input=TEXT, begin=[1, 1], size=[-1, 1])],
        refused=[
            Refusal(dict(begin=np.int32([2, 0])), "begin 2 is not from 0 to 1", by_value=True),
            Refusal(dict(begin=np.int32([0, -1])), "begin -1 is not", by_value=True),
            Refusal(dict(size=[4, 1]), "exceeds shape"),
            Refusal(dict(size=[1]), "one entry for each axis"),
        ],
    ),
    Entry(
        "StridedSlice",
        lambda d: dict(input=d.normal(3, 2, 3), **INDEX),
        empty=dict(end_mask=0, end=[2, 0, 0, 2]),
        on_host=[dict(input=TEXT)],
        refused=BAD_INDICES,
    ),
    Entry(
        "StridedSliceGrad",
        lambda d: dict(shape=[3, 2, 3], dy=d.normal(2, 2, 1), **INDEX),
        empty=lambda d: dict(shape=[3, 0, 3], dy=d.normal(2, 0, 1)),
        refused=[*BAD_INDICES, Refusal(lambda d: dict(dy=d.normal(2, 2)), "slice's shape")],
    ),
    Entry(
        "TensorStridedSliceUpdate",
        lambda d: dict(input=d.normal(3, 2, 3), value=d.normal(2, 1), **INDEX),
        empty=dict(end_mask=0, end=[2, 0, 0, 2]),
        variants=[lambda d: dict(strides=[-1, 1, 1, 1], value=d.normal(1, 3, 2, 1))],
        on_host=[dict(input=TEXT, value=TEXT[:2, :1])],
        refused=[*BAD_INDICES, Refusal(lambda d: dict(value=d.normal(2)), "broadcast")],
    ),
    GATHER,
    GATHER.of_version(
        "Gather",
        sample=lambda d: dict(params=d.normal(4, 2), indices=d.integers(0, 4, 2, 3)),
        empty=dict(indices=np.int32([])),
        variants=[],
        refused=out_of_range("indices", 0, 1),
    ),
    Entry(
        "GatherNd",
        lambda d: dict(params=d.normal(3, 3, 2), indices=d.integers(0, 3, 2, 2, 2)),
        empty=lambda d: dict(indices=d.integers(0, 1, 0, 2)),
        variants=[
            dict(indices=np.zeros((2, 0), np.int32)),
            dict(indices=np.int32([[0, 3], [-1, 0], [1, 1]]), bad_indices_policy="IGNORE"),
        ],
        on_host=[dict(params=TEXT)],
        refused=[
            *out_of_range("indices", [0], [1]),
            Refusal(dict(indices=np.int32([0, 0, 0, 0])), "too many"),
            Refusal(dict(indices=np.int32(0)), "rank 1 or more"),
        ],
    ),
    scatter(
        "ScatterNd",
        None,
        on_host=[
            dict(indices=np.int32([[1], [0], [1]]), updates=x, shape=[2, 3])
            for x in (TEXT, TEXT > b"a")
        ],
    ),
    scatter("TensorScatterUpdate", "tensor", on_host=[dict(tensor=TEXT, updates=TEXT[0])]),
    scatter("TensorScatterAdd", "tensor"),
    scatter("TensorScatterSub", "tensor"),
    *(scatter(op, "tensor", on_host=[WITH_NAN]) for op in ("TensorScatterMax", "TensorScatterMin")),
    scatter("ScatterNdNonAliasingAdd", "input"),
    SEARCH,
    SEARCH.of_version("UpperBound"),
    *map(inplace, ("InplaceUpdate", "InplaceAdd", "InplaceSub")),
]
ENTRIES = without_tensorflow_gradient(ENTRIES, "InplaceUpdate", "InplaceAdd", "InplaceSub")
