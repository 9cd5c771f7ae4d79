"""The ops that parse and write `Example` records, tensors and whole files."""

import gzip
import zlib

import jax.numpy as jnp
import numpy as np

from jaxops import io
from jaxops._src.io.example_format import message_types
from tests.table.checkpoints import file, without_outputs
from tests.table.entry import Entry, Refusal

F32, I64, TEXT = np.dtype(np.float32), np.dtype(np.int64), np.dtype(object)
ROWS = [
    dict(point=[1.5, -2.0], ids=[2**62, -1, 7], name="é", steps=[1, 2, 3, 4], tags=["a", ""]),
    dict(point=[0.0, 3.0], steps=[5, 6], counts=[8, 9]),
    dict(point=[4.0, 5.0], ids=[0], name=b"\0\xff"),
]
SEQUENCES = [
    dict(x=[[1.0, 2.0], [3.0, 4.0]], words=[["a", "b"], ["c"]], ids=[[1], np.int64([])]),
    dict(words=[["d"]], ids=[[2, 3]]),
    {},
]


def strings(*items):
    return np.array(items, object)


def records(rows=ROWS):
    return strings(*map(io.serialize_example, rows))


def sequence_records():
    return strings(*map(io.serialize_sequence_example, ROWS, SEQUENCES))


def features():
    return dict(
        sparse_keys=["ids", "tags"],
        sparse_types=[I64, TEXT],
        dense_keys=["point", "name", "steps"],
        dense_defaults=[np.float32([]), np.array(b"none", object), np.int64(-1)],
        dense_shapes=[[2], [], [None, 2]],
    )


def sequence_features():
    return dict(
        feature_list_dense_missing_assumed_empty=["x"],
        context_sparse_keys=["ids"],
        context_sparse_types=[I64],
        context_dense_keys=["point"],
        context_dense_defaults=[np.float32([])],
        context_dense_shapes=[[2]],
        feature_list_sparse_keys=["words"],
        feature_list_sparse_types=[TEXT],
        feature_list_dense_keys=["x"],
        feature_list_dense_types=[F32],
        feature_list_dense_shapes=[[2]],
    )


def ragged_features(prefix, **types):
    return {
        f"{prefix}_ragged_keys": strings(*map(str.encode, types)),
        f"{prefix}_ragged_value_types": list(types.values()),
        f"{prefix}_ragged_split_types": [np.dtype(np.int32), I64][: len(types)],
    }


def one(record):
    return np.array(record, object)


def written(name, contents):
    io.write_file(path := file(name), contents)
    return path


def pattern_of(*names):
    for name in names:
        written(f"all/{name}", name)
    return file("all/*")


def host(op, sample, empty, *refused, **options):
    return Entry(op, sample, empty, refused, **options)


def packed(record):
    """TensorFlow writes each number from JSON as a field of its own."""
    return message_types().Example.FromString(record).SerializeToString()


def example_in_tensorflow(tf, features):
    lists = {key: {"float_list": {"value": np.ravel(value)}} for key, value in features.items()}
    example = tf.train.Example(features={"feature": lists})
    return tf.constant(example.SerializeToString(deterministic=True))


def sequence_in_tensorflow(tf, context, sequences):
    def feature(value):
        return {"float_list": {"value": np.ravel(value)}}

    example = tf.train.SequenceExample(
        context={"feature": {key: feature(value) for key, value in context.items()}},
        feature_lists={
            "feature_list": {k: {"feature": list(map(feature, v))} for k, v in sequences.items()}
        },
    )
    return tf.constant(example.SerializeToString(deterministic=True))


BATCH_REFUSALS = [
    Refusal(lambda _: dict(serialized=records([{}])), "'point' of example 0 is missing"),
    Refusal(lambda _: dict(serialized=records([dict(point=[1.0])])), "has 1 values, expected 2"),
    Refusal(lambda _: dict(serialized=records([dict(point=[1, 2])])), "int64_list, expected float"),
    Refusal(lambda _: dict(serialized=records([ROWS[0] | dict(steps=[1])])), "a multiple of 2"),
    Refusal(dict(serialized=strings(b"\n\5"), names=["first"]), r"0 \('first'\) is damaged"),
    Refusal(dict(names=["a"]), "there are 1 names for 3 examples"),
    Refusal(dict(sparse_types=[I64]), "expected lists of one length"),
    Refusal(dict(sparse_types=[np.dtype("i4"), TEXT]), "must be np.float32, np.int64 or bytes"),
]
JSON = '{"features": {"feature": {"a": {%s}}}}'

ENTRIES = [
    host(
        "ParseExample",
        lambda _: dict(serialized=records(), names=strings()) | features(),
        dict(serialized=strings()),
        *BATCH_REFUSALS,
        variants=[
            lambda _: dict(serialized=records(ROWS * 10)),
            lambda _: {
                k: [one(key) for key in features()[k]] for k in ("sparse_keys", "dense_keys")
            },
        ],
    ),
    host(
        "ParseExampleV2",
        lambda _: (
            dict(serialized=records(), names=strings(), num_sparse=2, ragged_keys=["counts"])
            | dict(ragged_value_types=[I64], ragged_split_types=[np.dtype(np.int32)])
            | features()
        ),
        dict(serialized=strings()),
        *BATCH_REFUSALS,
        Refusal(dict(num_sparse=1), "num_sparse must be the number of keys, 2"),
        variants=[lambda _: dict(serialized=one(records()[0]))],
    ),
    host(
        "ParseSingleExample",
        lambda _: dict(serialized=one(records()[0]), num_sparse=2) | features(),
        lambda _: dict(serialized=one(records()[1])),
        Refusal(lambda _: dict(serialized=records()), "must be a single string"),
        Refusal(dict(serialized=b""), "'point' of the example is missing"),
    ),
    host(
        "ParseSequenceExample",
        lambda _: (
            dict(serialized=sequence_records(), debug_name=strings(), Ncontext_sparse=1)
            | dict(Ncontext_dense=1, Nfeature_list_sparse=1, Nfeature_list_dense=1)
            | sequence_features()
        ),
        lambda _: dict(serialized=sequence_records()[2:]),
        Refusal(dict(feature_list_dense_missing_assumed_empty=[]), "'x' of example 1 is missing"),
        Refusal(dict(feature_list_dense_shapes=[[3]]), "step 0 of feature 'x' .* expected 3"),
        Refusal(dict(Ncontext_dense=2), "Ncontext_dense must be the number of keys"),
    ),
    host(
        "ParseSequenceExampleV2",
        lambda _: (
            dict(serialized=sequence_records(), debug_name=strings(), Ncontext_sparse=1)
            | dict(Nfeature_list_sparse=1, Nfeature_list_dense=1)
            | sequence_features()
            | dict(feature_list_dense_missing_assumed_empty=np.array([True]))
            | ragged_features("context", counts=I64)
            | ragged_features("feature_list", ids=I64, absent=F32)
        ),
        lambda _: dict(serialized=sequence_records()[2:]),
        Refusal(dict(feature_list_dense_missing_assumed_empty=[False]), "'x' of example 1 is miss"),
        Refusal(dict(feature_list_dense_missing_assumed_empty=[]), "lists of one length"),
        Refusal(dict(context_ragged_split_types=[F32]), "each split type must be int32 or int64"),
        variants=[
            lambda _: (
                dict(serialized=one(sequence_records()[0]))
                | ragged_features("context")
                | ragged_features("feature_list")
            )
        ],
    ),
    host(
        "ParseSingleSequenceExample",
        lambda _: dict(serialized=one(sequence_records()[0]), debug_name="") | sequence_features(),
        lambda _: dict(serialized=one(sequence_records()[2])),
        Refusal(dict(serialized=b"\n\5", debug_name="mine"), r"\('mine'\) is damaged"),
        variants=[dict(debug_name=one(b""), context_dense_keys=[one(b"point")])],
    ),
    host(
        io.serialize_example,
        lambda d: dict(features=dict(b=d.normal(2, 3), a=d.normal())),
        dict(features=dict(a=np.float32([]))),
        Refusal(dict(features=[1]), "features must be a dict"),
        Refusal(dict(features={1: 2}), "the keys of features must be str"),
        Refusal(dict(features=dict(a=1j)), "real numbers or strings"),
        Refusal(dict(features=dict(a=[1, 2**63])), "does not fit int64"),
        Refusal(dict(features=dict(a=1e39)), "does not fit float32"),
        reference=example_in_tensorflow,
        view=lambda record: np.array(record, object),
    ),
    host(
        io.serialize_sequence_example,
        lambda d: dict(context=dict(a=d.normal(2)), sequences=dict(b=d.normal(3, 2))),
        dict(sequences=dict(b=np.zeros((0, 2), F32))),
        Refusal(dict(sequences=dict(b=1)), "must be a list of steps"),
        Refusal(dict(sequences=dict(b=[1, "a"])), "must have one type"),
        reference=sequence_in_tensorflow,
        view=lambda record: np.array(record, object),
    ),
    host(
        "DecodeJSONExample",
        lambda _: dict(
            json_examples=strings(
                (JSON % '"int64List": {"value": ["9007199254740993", -1]}').encode(),
                (JSON % '"bytes_list": {"value": ["w6k="]}').encode(),
            )
        ),
        dict(json_examples=strings()),
        Refusal(dict(json_examples=["{}", "{"]), "an Example in JSON as string 1"),
        Refusal(dict(json_examples=JSON % '"bytesList": {"value": ["ab cd"]}'), "is not base64"),
        Refusal(dict(json_examples='{"features": []}'), "an Example in JSON"),
        view=np.vectorize(packed, [object]),
    ),
    host(
        "SerializeTensor",
        lambda d: dict(tensor=d.normal(2, 3)),
        dict(tensor=np.zeros((0, 3), F32)),
        Refusal(dict(tensor=np.array(["2000"], "M8[Y]")), "tensor must be of"),
        variants=[
            lambda d, dtype=dtype: dict(tensor=d.values(3, dtype))
            for dtype in (object, bool, jnp.bfloat16, np.float16, np.int64, np.complex128)
        ],
    ),
    host(
        "ParseTensor",
        lambda d: dict(serialized=io.serialize_tensor(d.normal(2, 3)), out_type=F32),
        lambda _: dict(serialized=io.serialize_tensor(np.zeros((0, 3), F32))),
        Refusal(dict(out_type=I64), "holds float32, expected int64"),
        Refusal(dict(serialized=b"\n\5"), "is damaged"),
        variants=[
            lambda d, t=t: dict(
                serialized=io.serialize_tensor(d.values(3, t)), out_type=np.dtype(t)
            )
            for t in (object, bool, jnp.bfloat16, np.uint64)
        ],
    ),
    host(
        "DecodeCompressed",
        lambda _: dict(bytes=strings(gzip.compress(b"ab" * 10**5)), compression_type="GZIP"),
        dict(bytes=strings()),
        Refusal(dict(bytes=gzip.compress(b"a")[:-3]), "string 0 is cut off"),
        Refusal(dict(bytes=b"plain text"), "string 0 is damaged: expected GZIP"),
        Refusal(dict(compression_type="LZ4"), "compression_type must be"),
        variants=[
            dict(bytes=strings(zlib.compress(b""), zlib.compress(b"a")), compression_type="ZLIB"),
            dict(compression_type=""),
        ],
    ),
    host(
        "ReadFile",
        lambda _: dict(filename=written("é 1.bin", b"\0\xff\r\n")),
        lambda _: dict(filename=written("é 2.bin", b"")),
        Refusal(dict(filename="nowhere://bucket/file"), "Protocol not known"),
        Refusal(dict(filename=["a", "b"]), "must be a single string"),
    ),
    host(
        "WriteFile",
        lambda _: dict(filename=file("made/file"), contents=one(b"a")),
        dict(contents=b""),
        Refusal(dict(contents=3), "contents must"),
        reference=without_outputs("WriteFile"),
    ),
    host(
        "MatchingFiles",
        lambda _: dict(pattern=pattern_of("b1", "a2", ".c")),
        lambda _: dict(pattern=file("none*")),
        Refusal(dict(pattern=[["a"]]), "a string or a vector"),
        variants=[lambda _: dict(pattern=[file("all/[^a]?"), file("all/a[0-9]")])],
    ),
    host(
        "ShardedFilename",
        lambda _: dict(basename=one(b"\xff"), shard=np.int32(3), num_shards=np.int32(123456)),
        dict(basename=""),
        Refusal(dict(shard=1.5), "shard must be an integer"),
    ),
    host(
        "ShardedFilespec",
        lambda _: dict(basename=one(b"train"), num_shards=np.int32(12)),
        dict(basename=""),
        Refusal(dict(basename=["a"]), "must be a single string"),
    ),
    host(
        "ImmutableConst",
        lambda d: dict(
            dtype=F32, shape=[2, 3], memory_region_name=written("mapped", d.normal(6).tobytes())
        ),
        dict(shape=[0, 3]),
        Refusal(dict(shape=[7]), "needs 28 bytes, and .* has 24"),
        reference=lambda tf, dtype, shape, memory_region_name: tf.reshape(
            tf.io.decode_raw(tf.io.read_file(memory_region_name), dtype)[: np.prod(shape)], shape
        ),
    ),
]
