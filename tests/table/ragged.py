import numpy as np

from jaxops import ragged
from tests.support import from_tensorflow, to_tensorflow
from tests.table.entry import NO_TENSORFLOW_GRADIENT, Entry, Refusal

I32, I64, TEXT = np.dtype(np.int32), np.dtype(np.int64), np.dtype(object)
OUTER, INNER = np.int64([0, 2, 2, 3]), np.int64([0, 1, 1, 5])
HUGE = np.int64([0, 2**31 - 1, 2, 5])


def splits(d):
    """Three rows of five values, of which the first has some."""
    return np.int64([0, *np.sort(d.integers(1, 6, 2)), 5])


def damaged(change, whole=True, by_value=True):
    return [
        Refusal(change(HUGE), "must ascend, got 2147483647 before 2", by_value),
        Refusal(change(np.int64([1, 2, 2, 5])), "runs from 0 to .*5, got 1 to 5", by_value),
        Refusal(change(np.int64([0, 2, 2, 4 if whole else 6])), "runs from 0 to", by_value),
        Refusal(change(np.int64([])), r"got shape \(0,\)"),
    ]


def partitioned(**partitions):
    return dict(
        row_partition_types=[kind.upper() for kind in partitions],
        row_partition_tensors=[np.asarray(vector, I64) for vector in partitions.values()],
    )


def crossed(dtype=np.int64, hashed=True, num_buckets=1000):
    return lambda d: dict(
        ragged_values=[d.values(5, dtype)],
        ragged_row_splits=[INNER.astype(I64 if hashed else I32)],
        sparse_indices=[np.int64([[0, 0], [2, 0], [2, 1]])],
        sparse_values=[d.values(3, dtype)],
        sparse_shape=[np.int64([3, 2])],
        dense_inputs=[d.values(3, np.int64).reshape(3, 1)],
        input_order="SDR",
        hashed_output=hashed,
        num_buckets=num_buckets * hashed,
        hash_key=956888297470,
        out_values_type=I64 if hashed else TEXT,
        out_row_splits_type=I64 if hashed else I32,
    )


def described(values, nested_splits):
    return repr([(x.dtype, x.shape, x.tolist()) for x in (values, *nested_splits)]).encode()


def descriptions(encoded):
    """Strings in the place of variants, since TensorFlow's cannot leave it."""

    def of_one(x):
        return x if isinstance(x, bytes) else described(x.values, x.nested_splits)

    return np.vectorize(of_one, [object])(encoded)


def to_variant_in_tensorflow(tf, **given):
    encoded = tf.raw_ops.RaggedTensorToVariant(**given)
    rank = max(len(given["rt_nested_splits"]) - given["batched_input"], 0)
    found = []
    for variant in tf.unstack(tf.reshape(encoded, [-1])):
        nested, values = tf.raw_ops.RaggedTensorFromVariant(
            encoded_ragged=variant,
            input_ragged_rank=rank,
            output_ragged_rank=rank,
            Tvalues=given["rt_dense_values"].dtype,
        )
        found.append(described(from_tensorflow(values), map(from_tensorflow, nested)))
    return tf.constant(found, tf.string, encoded.shape)


def rows_of(nested, values):
    """A list, which reaches the reference as it is."""
    return ragged.ragged_tensor_to_variant(nested, values, batched_input=True).tolist()


def from_variant_in_tensorflow(tf, encoded_ragged, **options):
    def encoded(x):
        return tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=list(map(to_tensorflow, x.nested_splits)),
            rt_dense_values=to_tensorflow(x.values),
            batched_input=False,
        )

    ours = np.array(encoded_ragged, object)
    none = tf.raw_ops.RaggedTensorToVariant(
        rt_nested_splits=[tf.zeros(1, tf.int64)], rt_dense_values=tf.zeros(0), batched_input=True
    )
    flat = tf.stack(list(map(encoded, ours.flat))) if ours.size else none
    return tf.raw_ops.RaggedTensorFromVariant(
        encoded_ragged=tf.reshape(flat, ours.shape), **options
    )


ENTRIES = [
    Entry(
        "RaggedTensorToTensor",
        lambda d: (
            dict(shape=(4, 2, 2), values=d.normal(5, 2), default_value=d.normal(2))
            | partitioned(row_splits=splits(d))
        ),
        empty=lambda d: dict(values=d.normal(0, 2)) | partitioned(row_splits=[0, 0]),
        variants=[partitioned(first_dim_size=3, value_rowids=[0, 0, 0, 2, 2])],
        on_host=[
            lambda d: dict(values=d.values(5, object), default_value="?", shape=np.int64(-1)),
            dict(shape=np.int32([2, -1, 3, -1]))
            | partitioned(row_splits=OUTER, value_rowids=[0, 1, 1, 1, 1]),
            dict(shape=[-1] * 4)
            | partitioned(first_dim_size=4, value_rowids=[0, 2, 2], row_splits=INNER),
            dict(shape=[3, 0, 2]),
        ],
        refused=[
            *damaged(lambda x: partitioned(row_splits=x), whole=False),
            Refusal(partitioned(first_dim_size=3, value_rowids=HUGE[[0] * 4 + [1]]), "row id 2147"),
            Refusal(partitioned(first_dim_size=3, value_rowids=[0, 1, 0, 1, 1]), "must ascend"),
            Refusal(partitioned(first_dim_size=3, value_rowids=[0]), r"must have shape \(5,\)"),
            Refusal(partitioned(value_rowids=[0] * 5), "must follow a FIRST_DIM_SIZE"),
            Refusal(partitioned(first_dim_size=3), "must come first, and before VALUE_ROWIDS"),
            Refusal(partitioned(row_lengths=[5]), "each partition type must be one of"),
            Refusal(dict(row_partition_types=[]), "0 partition types for 1 partitions"),
            Refusal(dict(shape=[4, 2, 3]), r"3 sizes and end with \(2,\)"),
            Refusal(dict(default_value=np.ones((1, 2), np.float32)), "must broadcast to shape"),
        ],
        exact=True,
    ),
    Entry(
        "RaggedTensorToSparse",
        lambda d: dict(
            rt_nested_splits=[[0, 2, 2, 3], [0, 1, 1, 5]], rt_dense_values=d.normal(5, 2)
        ),
        empty=dict(rt_nested_splits=[[0, 0]], rt_dense_values=np.float32([])),
        on_host=[lambda d: dict(rt_nested_splits=[INNER], rt_dense_values=d.values(5, object))],
        refused=[
            *damaged(lambda x: dict(rt_nested_splits=[x]), by_value=False),
            Refusal(dict(rt_nested_splits=[]), "one vector or more"),
            Refusal(dict(rt_nested_splits=INNER), "must be a list of vectors"),
        ],
    ),
    Entry(
        "RaggedGather",
        lambda d: dict(
            params_nested_splits=[splits(d)],
            params_dense_values=d.normal(5, 2),
            indices=np.int32([2, 0, 1, 0]),
            OUTPUT_RAGGED_RANK=1,
        ),
        empty=dict(indices=np.int32([])),
        on_host=[
            dict(indices=np.int64(0), OUTPUT_RAGGED_RANK=0),
            lambda d: dict(
                params_nested_splits=[OUTER, INNER],
                params_dense_values=d.values(5, object),
                indices=np.int64([[[2, 0]], [[1, 2]]]),
                OUTPUT_RAGGED_RANK=4,
            ),
        ],
        refused=[
            *damaged(lambda x: dict(params_nested_splits=[x]), whole=False),
            Refusal(dict(indices=np.int32([0, 0, 0, 3])), "index 3 is out of range", by_value=True),
            Refusal(dict(OUTPUT_RAGGED_RANK=2), "OUTPUT_RAGGED_RANK must be 1"),
        ],
    ),
    Entry(
        "RaggedBincount",
        lambda d: dict(splits=splits(d), values=d.integers(0, 4, 5), size=3, weights=d.normal(5)),
        empty=dict(splits=np.int64([0, 0]), values=np.int32([]), weights=np.float32([])),
        on_host=[dict(weights=np.int64([]), binary_output=True)],
        refused=[
            *damaged(lambda x: dict(splits=x)),
            Refusal(dict(values=np.full(5, -1)), "must not be negative, got -1", by_value=True),
            Refusal(dict(weights=np.float32([1])), "empty or as many as the 5 values"),
            Refusal(dict(binary_output=True), "exclude each other"),
        ],
        exempt=NO_TENSORFLOW_GRADIENT,
    ),
    Entry(
        "RaggedRange",
        lambda _: dict(
            starts=np.int32([2, 5, 9, 0]), limits=np.int32(5), deltas=np.int32([2, 1, -3, -1])
        ),
        empty=dict(starts=np.int32([]), deltas=np.int32(1)),
        variants=[
            dict(
                starts=np.float32([0, 3]), limits=np.float32(1.05), deltas=np.float32([0.1, -0.7])
            ),
            dict(
                starts=np.int64(2**40), limits=np.int64(-3), deltas=np.int64(-(2**39)), Tsplits=I32
            ),
        ],
        refused=[
            Refusal(dict(deltas=0), "deltas other than 0"),
            Refusal(dict(starts=0.0, limits=np.nan, deltas=1), "expected finite"),
            Refusal(dict(limits=[1, 2]), "vectors of one length"),
            Refusal(dict(starts=0, limits=2**40, deltas=1, Tsplits=I32), "does not fit int32"),
        ],
        exact=True,
    ),
    Entry(
        "RaggedCross",
        crossed(),
        empty=dict(ragged_values=[np.int64([])], ragged_row_splits=[np.zeros(4, I64)]),
        variants=[crossed(object, hashed=False), crossed(object, num_buckets=0)],
        refused=[
            *damaged(lambda x: dict(ragged_row_splits=[x]), by_value=False),
            Refusal(dict(input_order="SD"), "must have the letters 'RSD'"),
            Refusal(dict(ragged_row_splits=[[0, 5]]), "one number of rows"),
            Refusal(dict(ragged_row_splits=[]), "1 ragged_values and 0 ragged_row_splits"),
        ],
    ),
    Entry(
        "RaggedTensorToVariant",
        lambda d: dict(
            rt_nested_splits=[OUTER, INNER], rt_dense_values=d.normal(5, 2), batched_input=True
        ),
        empty=dict(rt_nested_splits=[np.int64([0])], rt_dense_values=np.float32([])),
        variants=[
            dict(batched_input=False),
            dict(rt_nested_splits=[]),
            lambda d: dict(rt_nested_splits=[INNER], rt_dense_values=d.values(5, object)),
        ],
        refused=damaged(lambda x: dict(rt_nested_splits=[x]), by_value=False),
        reference=to_variant_in_tensorflow,
        view=descriptions,
    ),
    Entry(
        "RaggedTensorFromVariant",
        lambda d: dict(
            encoded_ragged=[rows := rows_of([OUTER, INNER], d.normal(5, 2)), rows[::-1]],
            input_ragged_rank=1,
            output_ragged_rank=3,
            Tvalues=np.dtype(np.float32),
        ),
        empty=dict(encoded_ragged=[], output_ragged_rank=2),
        variants=[
            lambda d: dict(
                encoded_ragged=rows_of([OUTER, INNER], d.normal(5))[2], output_ragged_rank=1
            ),
            *(
                lambda d, nested=nested: dict(
                    encoded_ragged=rows_of(nested, d.values(5, object)),
                    input_ragged_rank=-1,
                    output_ragged_rank=len(nested),
                    Tvalues=TEXT,
                )
                for nested in ([], [INNER])
            ),
        ],
        refused=[
            Refusal(dict(output_ragged_rank=2), "must be input_ragged_rank plus the rank 2"),
            Refusal(dict(input_ragged_rank=0, output_ragged_rank=2), "ragged rank 1, expected 0"),
            Refusal(dict(Tvalues=I32), "holds float32, expected int32"),
            Refusal(dict(encoded_ragged=[[b"a"]]), "must hold RaggedVariants, got bytes"),
            Refusal(
                lambda d: dict(
                    encoded_ragged=rows_of([INNER], d.normal(5)),
                    input_ragged_rank=0,
                    output_ragged_rank=0,
                ),
                "cannot stack values of the shapes",
            ),
        ],
        reference=from_variant_in_tensorflow,
    ),
]
