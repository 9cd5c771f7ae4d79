import jax.numpy as jnp
import numpy as np

from tests.table.entry import Entry, Refusal

SPECIAL_VALUES = np.float32([np.nan, -0.0, 0, np.nan, 1, np.inf, 1])


class EntryWithSeveralSizes(Entry):
    """Its result has a count for each part, so `tests/array` tests its `size=`."""

    takes_size = False


def unique(op):
    """Under `grad` the input is traced and needs `size=`, so `tests/array` tests the gradient."""
    shared = dict(
        empty=dict(x=np.float32([])),
        on_host=[lambda d: dict(x=d.values(9, object))],
        differentiable=False,
    )
    vectors = [dict(x=SPECIAL_VALUES), dict(x=np.int64([5, -1, 5]), out_idx=np.dtype(np.int64))]
    refused = [
        Refusal(dict(x=np.zeros((2, 2))), "x must have rank 1"),
        Refusal(dict(out_idx=np.uint32), "dtype must be int32 or int64"),
    ]

    def sample(d):
        return dict(x=d.integers(1, 5, 7).astype(np.float32))

    entry = Entry(
        f"{op}V2",
        lambda d: sample(d) | dict(axis=[]),
        variants=[
            *vectors,
            lambda d: dict(x=d.normal(2, 7, 1) > 0, axis=[-2]),
            dict(x=np.array([[np.nan, 0], [np.nan, 0], [1, -0.0], [1, 0]], jnp.bfloat16), axis=[0]),
            dict(x=np.zeros((3, 0), np.int8), axis=[0]),
        ],
        beyond=[dict(x=np.complex64([1j, 1, 1j]))],
        refused=[*refused, Refusal(dict(axis=[0, 1]), "axis must be a single axis")],
        reference=lambda tf, axis, **given: getattr(tf.raw_ops, f"{op}V2")(
            axis=np.int32(axis), **given
        ),
        **shared,
    )
    return entry, entry.of_version(
        op, sample=sample, variants=vectors, refused=refused, reference=None
    )


def stitch(op, indices):
    def pair(d, dtype):
        return [d.values(3, dtype), d.values(2, dtype).reshape(1, 2)]

    return Entry(
        op,
        lambda d: dict(
            indices=[np.int32(part) for part in indices], data=[d.normal(3, 2), d.normal(1, 2, 2)]
        ),
        empty=lambda d: dict(indices=[np.int32([])], data=[d.normal(0, 2)]),
        variants=[lambda d: dict(indices=[np.int32(0)], data=[d.normal(2) > 0])],
        on_host=[lambda d: dict(data=pair(d, object))],
        refused=[
            Refusal(
                dict(indices=[np.int32([0, -2, 1]), np.int32([[2, 3]])]),
                "must not be negative, got -2",
                by_value=True,
            ),
            Refusal(dict(indices=[], data=[]), "lists of one length, at least 1"),
            Refusal(lambda d: dict(data=[d.normal(3), d.normal(1, 2, 2)]), "must have one shape"),
            Refusal(lambda d: dict(data=[d.normal(3), d.normal(2)]), r"data\[1\] must start with"),
            Refusal(lambda d: dict(data=[d.normal(3), d.integers(0, 1, 1, 2)]), "one dtype"),
        ],
    )


def sequences(d, dtype=np.int32, hypothesis=((3, 5), 8), truth=((4, 4), 9)):
    arguments = d.sparse("hypothesis", *hypothesis, dtype) | d.sparse("truth", *truth, dtype)
    if dtype is not object:
        arguments["hypothesis_values"] %= 3
        arguments["truth_values"] %= 3
    return arguments


ENTRIES = [
    *unique("Unique"),
    *unique("UniqueWithCounts"),
    Entry(
        "ListDiff",
        lambda d: dict(x=d.integers(1, 6, 8).astype(np.float32), y=np.float32([2, 9, 2, 4])),
        empty=dict(x=np.float32([])),
        variants=[
            dict(x=SPECIAL_VALUES, y=np.float32([np.nan, 0]), out_idx=np.dtype(np.int64)),
            dict(y=np.float32([])),
        ],
        on_host=[lambda d: dict(x=d.values(9, object), y=d.values(3, object))],
        refused=[
            Refusal(dict(y=np.float32(1)), "x and y must be vectors"),
            Refusal(dict(y=np.int32([1])), "one dtype"),
        ],
        differentiable=False,
    ),
    EntryWithSeveralSizes(
        "DynamicPartition",
        lambda d: dict(
            data=d.normal(2, 3, 2),
            partitions=d.integers(0, 2, 2, 3, dtype=np.int32),
            num_partitions=3,
        ),
        empty=lambda d: dict(data=d.normal(0, 2), partitions=np.int32([])),
        variants=[lambda d: dict(data=d.normal(2) > 0, partitions=np.int32(1))],
        on_host=[lambda d: dict(data=d.values(6, object).reshape(2, 3))],
        refused=[
            Refusal(dict(partitions=np.int32([0, 3])), "partition 3 is out of", by_value=True),
            Refusal(dict(partitions=np.int32([-1, 0])), "partition -1 is out of", by_value=True),
            Refusal(dict(partitions=np.int32([0])), "shape of data must start with"),
            Refusal(dict(num_partitions=0), "num_partitions must be at least 1"),
        ],
        static=dict(size=6),
    ),
    stitch("DynamicStitch", [[3, 0, 3], [[5, 0]]]),
    stitch("ParallelDynamicStitch", [[3, 0, 1], [[4, 2]]]),
    Entry(
        "EditDistance",
        sequences,
        empty=lambda d: sequences(d, truth=((2, 0), 0)),
        variants=[
            lambda d: (
                sequences(d, np.float32, ((2, 3, 4), 12), ((3, 2, 5), 15)) | dict(normalize=False)
            )
        ],
        on_host=[lambda d: sequences(d, object)],
        refused=[
            Refusal(lambda d: sequences(d, truth=((4,), 2)), "truth must have rank 2 or more"),
            Refusal(lambda d: sequences(d, truth=((2, 2, 2), 2)), "must have one rank"),
            Refusal(lambda d: dict(truth_values=d.normal(9)), "one dtype"),
        ],
        differentiable=False,
    ),
]
