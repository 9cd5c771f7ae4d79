"""Short programs for the names that need a file or an object. Each runs with both libraries."""

import gzip

import numpy as np

from tests.same_name.call import F32, I32, I64, X
from tests.support import tensorflow


def _sequence_example():
    example = tensorflow().train.SequenceExample()
    example.context.feature["a"].int64_list.value.extend([1, 2])
    example.context.feature["b"].float_list.value.append(0.5)
    for value in (3, 4):
        example.feature_lists.feature_list["c"].feature.add().int64_list.value.append(value)
    return example


def _features(io):
    return {"a": io.VarLenFeature(I64), "b": io.FixedLenFeature([], F32)}


def examples(library, _):
    io = library.io
    record = tensorflow().train.Example(features=_sequence_example().context).SerializeToString()
    features = _features(io) | {
        "absent": io.FixedLenFeature([2], I64, [7, 8]),
        "padded": io.FixedLenSequenceFeature([], F32, True, 1.5),
    }
    return io.parse_example([record, record], features), io.parse_single_example(record, features)


def sequence_examples(library, _):
    io, record = library.io, _sequence_example().SerializeToString()
    features = _features(io), {"c": io.FixedLenSequenceFeature([], I64)}
    return (
        io.parse_sequence_example([record], *features),
        io.parse_single_sequence_example(record, *features),
    )


def whole_files(library, folder):
    library.io.write_file(str(folder / "new" / "file"), library.io.serialize_tensor(X))
    names = library.io.matching_files(str(folder / "*" / "*"))
    return names, library.io.parse_tensor(library.io.read_file(names[0]), F32)


def records(library, folder):
    for name, options in dict(plain=(), packed=("GZIP",)).items():
        with library.io.TFRecordWriter(str(folder / name), *options) as writer:
            writer.write(b"record")
    return (folder / "plain").read_bytes(), gzip.decompress((folder / "packed").read_bytes())


def sparse_tensors(library, _):
    a = library.sparse.SparseTensor([[0, 1], [1, 0]], [5, 6], [2, 3])
    return a, library.io.deserialize_many_sparse(library.io.serialize_many_sparse(a), I32)


def checkpoints(library, folder):
    tf = tensorflow()
    tf.train.Checkpoint(w=tf.Variable(X)).save(folder / "model")
    reader = library.train.load_checkpoint(str(folder))
    return reader.get_variable_to_shape_map(), reader.get_tensor("w/.ATTRIBUTES/VARIABLE_VALUE")


def clock(library, _):
    """Both count the seconds since 1970."""
    return np.bool_(abs(float(library.timestamp()) - float(tensorflow().timestamp())) < 3600)


PROGRAMS = {
    examples: "parse_example parse_single_example FixedLenFeature VarLenFeature",
    sequence_examples: (
        "parse_sequence_example parse_single_sequence_example FixedLenSequenceFeature"
    ),
    whole_files: "write_file read_file matching_files parse_tensor",
    records: "TFRecordWriter",
    sparse_tensors: "SparseTensor deserialize_many_sparse",
    checkpoints: "load_checkpoint",
    clock: "timestamp",
}
"""Each program, and the names that it covers."""
