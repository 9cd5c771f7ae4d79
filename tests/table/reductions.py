import jax.numpy as jnp
import numpy as np

from tests.table.entry import Entry, Refusal, without_tensorflow_gradient

NAN, INF = np.nan, np.inf
AXIS_REFUSALS = [
    Refusal(dict(axis=[3]), "axis 3 is out of range for rank 3"),
    Refusal(dict(axis=[0, -3]), "must not name an axis twice"),
]


def reduction(op, *variants, dtypes=(np.int8, np.complex64), **options):
    return Entry(
        op,
        lambda d: dict(input=d.normal(2, 3, 2), axis=[0, -1]),
        empty=lambda d: dict(input=d.normal(0, 3, 2)),
        variants=[
            dict(axis=[], keep_dims=True),
            *(
                lambda d, t=dtype: dict(input=d.normal(2, 3, dtype=t), axis=1, keep_dims=True)
                for dtype in dtypes
            ),
            *variants,
        ],
        refused=[*AXIS_REFUSALS, Refusal(dict(input=np.bool_([True])), "input must be of")],
        **options,
    )


def extreme(op):
    return reduction(
        op,
        dict(input=np.float32([[1, NAN], [INF, INF], [-INF, -INF]]), axis=1),
        dict(input=np.zeros((0, 2), np.int16), axis=0),
        dtypes=[jnp.bfloat16],
    )


def logical(op):
    return Entry(
        op,
        lambda d: dict(input=d.normal(2, 5, 1) > 0, axis=[0, -1]),
        empty=dict(input=np.zeros((0, 3, 2), bool)),
        variants=[dict(axis=1, keep_dims=True)],
        refused=[*AXIS_REFUSALS, Refusal(dict(input=np.int32([1])), "input must be of bool")],
        differentiable=False,
    )


def arg_extreme(op):
    return Entry(
        op,
        lambda d: dict(input=d.normal(3, 4), dimension=-1),
        empty=lambda d: dict(input=d.normal(0, 4)),
        variants=[
            dict(input=np.float32([[NAN, 1, 2, 1, 2], [NAN] * 5, [1, NAN, INF, -INF, 0]])),
            lambda d: dict(input=d.normal(3, 4) > 0, dimension=0, output_type=np.dtype(np.int32)),
        ],
        refused=[
            Refusal(lambda d: dict(input=d.normal(3, 0)), "axis 1 must not be empty"),
            Refusal(dict(dimension=2), "dimension 2 is out of range"),
            Refusal(dict(input=np.zeros(129), output_type=np.int8), "do not fit int8"),
        ],
        differentiable=False,
    )


def cumulative(op):
    return Entry(
        op,
        lambda d: dict(x=d.normal(2, 3), axis=-1),
        empty=lambda d: dict(x=d.normal(2, 0), exclusive=True),
        variants=[
            lambda d: dict(x=d.normal(3, 2, dtype=np.int8), axis=0, exclusive=True),
            lambda d: dict(x=d.normal(4, dtype=np.complex64), reverse=True),
            dict(x=np.float16([1, INF, 2]), exclusive=True, reverse=True),
        ],
        refused=[Refusal(dict(x=np.float32(1)), "axis -1 is out of range for rank 0")],
    )


SPECIAL_VALUES = dict(data=np.float32([1, NAN, INF, -INF, -INF]))
SHAPE_REFUSAL = Refusal(lambda d: dict(data=d.normal(4)), "shape of data must start with")


def sorted_segments(op, dtype):
    return Entry(
        op,
        lambda d: dict(data=d.normal(5, 2), segment_ids=np.int32([0, 0, 2, 3, 3])),
        empty=lambda d: dict(data=d.normal(0, 2), segment_ids=d.integers(0, 1, 0)),
        variants=[
            SPECIAL_VALUES,
            lambda d: dict(data=d.normal(5, 1, 2, dtype=np.int16)),
            lambda d: dict(data=d.normal(5, dtype=dtype)),
        ],
        refused=[
            Refusal(dict(segment_ids=np.int32([0, 2, 1, 3, 3])), "must ascend", by_value=True),
            Refusal(dict(segment_ids=np.int32([-1, 0, 1, 3, 3])), "id -1 is out", by_value=True),
            SHAPE_REFUSAL,
        ],
        static=dict(num_segments=4),
        exact=op.endswith(("Max", "Min")),
    )


def with_version(entry, **changes):
    """TensorFlow has no CPU kernel for the second version, which it defines as the unsorted op."""
    return entry, entry.of_version(
        f"{entry.op}V2",
        sample=lambda d: entry.sample(d) | dict(num_segments=5),
        reference=lambda tf, **given: getattr(tf.raw_ops, f"Unsorted{entry.op}")(**given),
        refused=[*entry.refused, Refusal(dict(num_segments=3), "segment id 3 is out of range")],
        **changes,
    )


def unsorted_segments(op, dtype):
    return Entry(
        op,
        lambda d: dict(
            data=d.normal(2, 3, 2), segment_ids=np.int32([[3, 0, -1], [3, 1, 2]]), num_segments=4
        ),
        empty=lambda d: dict(data=d.normal(0, 2), segment_ids=d.integers(0, 1, 0)),
        variants=[
            SPECIAL_VALUES | dict(segment_ids=np.int64([0, 0, 2, 3, 3])),
            lambda d: dict(data=d.normal(2, dtype=np.int16), segment_ids=np.int32(1)),
            lambda d: dict(data=d.normal(2, 3, dtype=dtype)),
        ],
        refused=[
            Refusal(dict(num_segments=3), "id 3 is out of range for 3 segments", by_value=True),
            Refusal(dict(num_segments=-1), "num_segments must be at least 0"),
            SHAPE_REFUSAL,
        ],
        exact=op.endswith(("Max", "Min")),
    )


ENTRIES = [
    reduction("Sum", dict(input=np.ones(3000, np.float16), axis=0)),
    reduction("Prod"),
    reduction("Mean", dict(input=np.zeros((0, 2), np.int32), axis=0)),
    reduction("EuclideanNorm", dtypes=(np.int32, np.complex64)),
    extreme("Max"),
    extreme("Min"),
    logical("All"),
    logical("Any"),
    arg_extreme("ArgMax"),
    arg_extreme("ArgMin"),
    Entry(
        "ApproxTopK",
        lambda d: dict(input=d.normal(2, 5), k=2),
        empty=lambda d: dict(input=d.normal(0, 5)),
        variants=[dict(input=np.float32([1, 5, 3, 5, 3]), k=3)],
        beyond=[dict(reduction_dimension=0, k=1, is_max_k=False, aggregate_to_topk=False)],
        refused=[
            Refusal(dict(k=6), "k must be from 1 to 5"),
            Refusal(dict(recall_target=0), "recall_target must be above 0"),
            Refusal(dict(reduction_input_size_override=4), "must be -1 or at least 5"),
        ],
    ),
    cumulative("Cumsum"),
    cumulative("Cumprod"),
    Entry(
        "CumulativeLogsumexp",
        lambda d: dict(x=d.normal(2, 3), axis=-1),
        empty=lambda d: dict(x=d.normal(2, 0), exclusive=True),
        variants=[
            dict(x=np.float32([1, INF, INF, 1000, -INF, -INF]), exclusive=True, reverse=True)
        ],
        refused=[Refusal(dict(x=np.int32([1])), "x must be of a real floating-point type")],
    ),
    *with_version(sorted_segments("SegmentSum", np.complex64)),
    *with_version(sorted_segments("SegmentProd", np.complex64)),
    *with_version(sorted_segments("SegmentMax", jnp.bfloat16)),
    *with_version(sorted_segments("SegmentMin", np.float16)),
    sorted_segments("SegmentMean", np.complex64),
    unsorted_segments("UnsortedSegmentSum", np.complex64),
    unsorted_segments("UnsortedSegmentProd", np.complex64),
    unsorted_segments("UnsortedSegmentMax", np.float16),
    unsorted_segments("UnsortedSegmentMin", jnp.bfloat16),
    Entry(
        "Bincount",
        lambda d: dict(arr=d.integers(0, 6, 2, 4, dtype=np.int32), size=4, weights=d.normal(2, 4)),
        empty=dict(arr=np.int32([]), weights=np.float32([])),
        variants=[dict(weights=np.int64([])), dict(size=0)],
        refused=[
            Refusal(dict(arr=np.full(8, -1)), "must not be negative, got -1", by_value=True),
            Refusal(dict(weights=np.float32([1])), "weights must be empty or as many as arr"),
            Refusal(dict(size=-1), "size must be at least 0"),
        ],
    ),
    Entry(
        "DenseBincount",
        lambda d: dict(input=d.integers(0, 6, 2, 4), size=4, weights=d.normal(2, 4)),
        empty=dict(input=np.zeros((0, 2), np.int32), weights=np.float32([])),
        variants=[
            dict(weights=np.int64([]), binary_output=True),
            dict(input=np.int32([1, 1, 9]), weights=np.float32([])),
        ],
        refused=[
            Refusal(dict(input=np.full((2, 4), -1)), "must not be negative, got -1", by_value=True),
            Refusal(dict(input=np.int32([[[1]]])), "rank 2 or less"),
            Refusal(dict(weights=np.float32([1])), "equal shapes"),
            Refusal(dict(binary_output=True), "takes only empty weights"),
        ],
    ),
    Entry(
        "HistogramFixedWidth",
        lambda d: dict(values=d.normal(3, 4), value_range=np.float32([-1, 1]), nbins=5),
        empty=dict(values=np.float32([])),
        variants=[
            dict(
                values=np.float32([-INF, 0, 1e38, 3e38, INF]), value_range=np.float32([-3e38, 3e38])
            ),
            dict(values=np.int32([-(2**31), 0, 9]), value_range=np.int32([-(2**31), 2**31 - 1])),
            dict(values=np.arange(11) / 10, value_range=np.float64([0, 1]), nbins=10),
        ],
        refused=[
            Refusal(dict(values=np.float32([NAN])), "must not hold NaN", by_value=True),
            Refusal(dict(value_range=np.float32([1, 1])), "finite and ascend", by_value=True),
            Refusal(dict(value_range=np.float32([0, INF])), "finite and ascend", by_value=True),
            Refusal(dict(value_range=np.float32([0])), r"must have shape \(2,\)"),
            Refusal(dict(nbins=0), "nbins must be at least 1"),
        ],
        differentiable=False,
    ),
]
ENTRIES = without_tensorflow_gradient(ENTRIES, "Bincount", "DenseBincount")
