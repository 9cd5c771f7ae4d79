"""What the ops that save leave in their files is compared in `tests/train`."""

import atexit
import functools
import itertools
import shutil
import tempfile
from pathlib import Path

import numpy as np

from jaxops import train
from tests.table.entry import Entry, Refusal

MATRIX = np.arange(600, dtype=np.float32).reshape(200, 3)
F32, TEXT = np.dtype(np.float32), np.dtype(object)
SAVED = [
    ("whole", "", MATRIX),
    ("sliced", "200 3 0,70:-", MATRIX[:70]),
    ("sliced", "200 3 70,130:-", MATRIX[70:]),
    ("partial", "200 3 0,70:-", MATRIX[:70]),
    ("empty", "", MATRIX[:0]),
    ("words", "", ["a", "é"]),
]
_numbers = itertools.count()


@functools.cache
def folder():
    path = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, path)
    train.save(path / "v2", *zip(*SAVED, strict=True))
    train.save_slices(path / "v1", *zip(*SAVED, strict=True))
    for name, text in dict(old="a\nb c\né\nd\te\n", new="é\nx\nd\te\na\nx", twice="a\na").items():
        (path / name).write_text(text, "utf-8")
    return path


def file(name):
    return str(folder() / name)


def fresh(name="x", value=1):
    """A checkpoint that a merge may use up."""
    train.save(prefix := file(str(next(_numbers))), [name], None, [value])
    return prefix


def without_outputs(tf_op):
    return lambda tf, **arguments: getattr(tf.raw_ops, tf_op)(**arguments) or []


def merged_copies(tf, checkpoint_prefixes, **arguments):
    copies = [f"{prefix} copy" for prefix in checkpoint_prefixes]
    for prefix, copy in zip(checkpoint_prefixes, copies, strict=True):
        for path in folder().glob(f"{Path(prefix).name}.*"):
            shutil.copy(path, copy + path.suffix)
    return without_outputs("MergeV2Checkpoints")(tf, checkpoint_prefixes=copies, **arguments)


def saving(tf_op, path, specs, tensors):
    def sample(d):
        values = [d.normal(1, 3), d.normal(3, 3)]
        slices = ["4 3 0,1:-", "4 3 1,3:-"]
        return {path: file("out"), "tensor_names": ["w", "w"], specs: slices, tensors: values}

    return Entry(
        tf_op,
        sample,
        empty={"tensor_names": ["w"], specs: [""], tensors: [MATRIX[:0]]},
        refused=[
            Refusal({"tensor_names": ["w"]}, "must be lists of one length"),
            Refusal({"tensor_names": ["", "w"]}, "a name cannot be empty"),
            Refusal({"tensor_names": [], specs: [], tensors: []}, "at least one tensor"),
            Refusal({tensors: [MATRIX]}, "got 2 names and 1 tensors"),
            Refusal({tensors: MATRIX[:2]}, "must come in a list"),
            Refusal({tensors: [MATRIX[:1], MATRIX[:2]]}, r"has shape \(2, 3\), but"),
            Refusal({tensors: [MATRIX[:1], np.ones((3, 3))]}, "and as float64"),
            Refusal({specs: ["", ""], tensors: [1, 2]}, "is repeated"),
            Refusal({specs: ["4 3 1,1:-", "4 3 1,3:-"]}, "overlap"),
            Refusal({specs: ["4 3 0,1:-", "5 3 1,3:-"]}, r"of shape \(5, 3\)"),
            Refusal({specs: ["4 3 0,1:-", "4 3 2,3:-"]}, "does not fit its shape"),
            Refusal({specs: ["4 3 0,1", ""]}, "does not fit its shape"),
            Refusal({specs: [f"{10**17} 3 0,1:-", ""]}, "no tensor has the shape"),
            Refusal({specs: ["4 3 0:1", ""]}, "expected a shape and a slice"),
        ],
        reference=without_outputs(tf_op),
    )


def first_matrix(output):
    return output.get_tensor("sliced") if isinstance(output, train.CheckpointReader) else output


ENTRIES = [
    saving("SaveV2", "prefix", "shape_and_slices", "tensors"),
    saving("SaveSlices", "filename", "shapes_and_slices", "data"),
    Entry(
        "RestoreV2",
        lambda _: dict(
            prefix=file("v2"),
            tensor_names=["sliced", "words"],
            shape_and_slices=["200 3 60,20:1,2", ""],
            dtypes=[F32, TEXT],
        ),
        empty=dict(tensor_names=["empty", "words"], shape_and_slices=["", ""]),
        variants=[lambda _: dict(prefix=file("v1")), dict(tensor_names=["whole", "words"])],
        refused=[
            Refusal(dict(tensor_names=["absent", "words"]), "has no tensor 'absent'"),
            Refusal(dict(tensor_names=["partial", "words"]), "do not cover '200 3 60,20:1,2'"),
            Refusal(dict(shape_and_slices=["9 3 -:-", ""]), r"expected \(9, 3\)"),
            Refusal(dict(dtypes=[F32, F32]), "is of object, expected float32"),
            Refusal(dict(dtypes=[F32]), "got 2 names and 1 dtypes"),
        ],
        exact=True,
    ),
    Entry(
        "RestoreSlice",
        lambda _: dict(
            file_pattern=file("v[1]"), tensor_name="sliced", shape_and_slice="200 3 -:1,1", dt=F32
        ),
        empty=dict(tensor_name="empty", shape_and_slice=""),
        variants=[dict(tensor_name="words", shape_and_slice="2 1,1", dt=TEXT, preferred_shard=7)],
        refused=[
            Refusal(dict(tensor_name="partial"), "do not cover"),
            Refusal(dict(dt=TEXT), "is of float32, expected object"),
            Refusal(lambda _: dict(file_pattern=file("v2.index")), "goes by its prefix"),
        ],
        exact=True,
    ),
    Entry(
        "MergeV2Checkpoints",
        lambda _: dict(checkpoint_prefixes=[fresh(), fresh("y")], destination_prefix=file("all")),
        empty=lambda _: dict(checkpoint_prefixes=[fresh(value=MATRIX[:0])]),
        refused=[
            Refusal(dict(checkpoint_prefixes=[]), "must list one or more"),
            Refusal(lambda _: dict(checkpoint_prefixes=[fresh(), fresh()]), "is repeated"),
            Refusal(lambda _: dict(checkpoint_prefixes=[fresh(), fresh(value=0.5)]), "is float64"),
        ],
        reference=merged_copies,
    ),
    Entry(
        train.load_checkpoint,
        lambda _: dict(prefix=file("v2")),
        empty=lambda _: dict(prefix=fresh("sliced", MATRIX[:0])),
        variants=[lambda _: dict(prefix=fresh("sliced", MATRIX))],
        refused=[Refusal(dict(prefix=3), "prefix must hold strings")],
        reference=lambda tf, prefix: tf.constant(
            tf.train.load_checkpoint(prefix).get_tensor("sliced")
        ),
        view=first_matrix,
        exact=True,
    ),
    Entry(
        "GenerateVocabRemapping",
        lambda _: dict(
            new_vocab_file=file("new"),
            old_vocab_file=file("old"),
            new_vocab_offset=0,
            num_new_vocab=5,
        ),
        empty=dict(new_vocab_offset=5, num_new_vocab=0),
        variants=[dict(new_vocab_offset=2, num_new_vocab=2), dict(old_vocab_size=3)],
        refused=[
            Refusal(dict(new_vocab_offset=1), "has 5 lines, expected at least 6"),
            Refusal(dict(old_vocab_size=5), "has 4 lines, expected at least 5"),
            Refusal(dict(num_new_vocab=-1), "num_new_vocab must be at least 0"),
            Refusal(lambda _: dict(old_vocab_file=file("twice")), "line 2: b'a' repeats line 1"),
        ],
    ),
    Entry(
        "LoadAndRemapMatrix",
        lambda d: dict(
            ckpt_path=file("v2"),
            old_tensor_name="whole",
            row_remapping=np.int64([150, -1, 2]),
            col_remapping=np.int64([-1, 1]),
            initializing_values=d.normal(4),
            num_rows=3,
            num_cols=2,
        ),
        empty=dict(row_remapping=np.int64([]), initializing_values=np.float32([]), num_rows=0),
        variants=[
            dict(old_tensor_name="sliced", max_rows_in_memory=2),
            dict(old_tensor_name="partial", row_remapping=np.int64([69, -2, 2])),
            dict(col_remapping=[], num_cols=3, initializing_values=np.float32([1, 2, 3])),
            lambda d: dict(row_remapping=np.int64([-1] * 3), initializing_values=d.normal(2, 3)),
        ],
        refused=[
            Refusal(dict(old_tensor_name="words"), "must be a float32 matrix"),
            Refusal(dict(old_tensor_name="partial"), "do not cover"),
            Refusal(dict(num_rows=2), r"give shape \(3, 2\), expected \(2, 2\)"),
            Refusal(dict(initializing_values=[1.0]), "must have 4 elements, got 1"),
            Refusal(dict(row_remapping=[[150, -1, 2]]), "must be a vector"),
            Refusal(dict(row_remapping=[200, -1, 2]), "old row 200 is out of range"),
            Refusal(dict(row_remapping=[2, -1, 2]), "old row 2 is used 2 times"),
        ],
        exact=True,
    ),
]
