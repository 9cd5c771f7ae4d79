import numpy as np
import pytest

from jaxops import linalg, train
from tests.checkpoint.files import (
    TENSORS,
    assert_same,
    contents,
    in_jaxops,
    in_tensorflow,
    restore_v1,
    restore_v2,
    save_v1,
    save_v2,
)
from tests.support import tensorflow

pytestmark = pytest.mark.quick

BIG = np.arange(9000 * 20, dtype=np.float32).reshape(9000, 20)
QUARTERS = {
    "9000 20 0,70:-": BIG[:70],
    "9000 20 70,8930:0,3": BIG[70:, :3],
    "9000 20 70,8200:3,17": BIG[70:8270, 3:],
    "9000 20 8270,730:3,17": BIG[8270:, 3:],
}
formats = pytest.mark.parametrize(
    ("save", "restore"), [(save_v1, restore_v1), (save_v2, restore_v2)], ids=["V1", "V2"]
)
directions = pytest.mark.parametrize(
    ("writer", "reader"),
    [(in_jaxops, in_tensorflow), (in_tensorflow, in_jaxops), (in_jaxops, in_jaxops)],
)


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "mes modèles").mkdir()
    return path


@formats
@directions
def test_every_kind_of_tensor(folder, save, restore, writer, reader):
    is_limited = save is save_v1 and writer is not reader
    lacking = {"bfloat16", "uint32", "uint64"} if is_limited else set()
    tensors = {name: value for name, value in TENSORS.items() if name not in lacking}
    save(writer, folder / "ü 1", list(tensors), [""] * len(tensors), list(tensors.values()))
    for name, value in tensors.items():
        assert_same(restore(reader, folder / "ü 1", name, "", value.dtype), value)
    assert_same(contents(train.load_checkpoint(folder / "ü 1")), tensors)


@formats
@directions
def test_slices_are_cut_anew(folder, save, restore, writer, reader):
    name = b"w\0\xff" if save is save_v2 else "w\0é"
    save(writer, folder / "m", [name] * 4, list(QUARTERS), list(QUARTERS.values()))
    wanted = {"": BIG, "9000 20 60,8300:2,2": BIG[60:8360, 2:4], "9000 20 1,2:-": BIG[1:3]}
    for spec, value in (wanted | QUARTERS).items():
        assert_same(restore(reader, folder / "m", name, spec, BIG.dtype), value)


@formats
@directions
def test_a_table_of_several_blocks(folder, save, restore, writer, reader):
    names = [f"{number:04}/{'layer' * 200}" for number in range(600)]
    save(writer, folder / "m", names, [""] * 600, list(np.arange(600.0).reshape(600, 1)))
    for number in (0, 255, 256, 257, 599):
        assert restore(reader, folder / "m", names[number], "", np.dtype(float)) == number


def test_the_data_file_is_tensorflows(folder):
    for library in (in_jaxops, in_tensorflow):
        values = list(TENSORS.values())
        save_v2(library, folder / library.__name__, list(TENSORS), [""] * len(values), values)
    ours, theirs = sorted(folder.glob("*.data-00000-of-00001"))
    assert ours.read_bytes() == theirs.read_bytes()


def test_strings_in_slices(folder):
    words = TENSORS["words/é"]
    train.save(folder / "m", ["w", "w"], ["3 4 -:0,1", "3 4 -:1,3"], [words[:, :1], words[:, 1:]])
    assert_same(train.restore(folder / "m", ["w"], ["3 4 1,2:0,2"]), [words[1:, :2]])


@directions
@pytest.mark.parametrize("merger", [in_jaxops, in_tensorflow])
def test_merging(folder, writer, merger, reader):
    prefixes = [str(folder / "parts" / str(number)) for number in range(4)]
    for prefix, (spec, value) in zip(prefixes, QUARTERS.items(), strict=True):
        save_v2(writer, prefix, ["w", prefix[-1]], [spec, ""], [value, np.array(prefix, object)])
    merger(
        "MergeV2Checkpoints",
        checkpoint_prefixes=[*prefixes, str(folder / "absent")],
        destination_prefix=str(folder / "m"),
        allow_missing_files=True,
    )
    shards = {f"m.data-0000{number}-of-00004" for number in range(4)}
    assert {path.name for path in folder.iterdir()} == {"m.index", *shards}
    assert_same(restore_v2(reader, folder / "m", "w", "", BIG.dtype), BIG)
    assert restore_v2(reader, folder / "m", "2", "", np.dtype(object)) == prefixes[2].encode()


def test_merging_into_one_of_the_inputs(folder):
    train.save(folder / "a", ["x"], None, [1])
    train.save(folder / "sub" / "b", ["y"], None, [2])
    inputs = [folder / "a", folder / "sub" / "b"]
    train.merge_v2_checkpoints(inputs, f"{folder}/./a", delete_old_dirs=False)
    assert contents(train.load_checkpoint(folder / "a")) == {"x": 1, "y": 2}
    assert list((folder / "sub").iterdir()) == []


def test_a_slice_needs_only_its_shard(folder):
    for number, (spec, value) in enumerate(QUARTERS.items()):
        train.save(folder / str(number), ["w"], [spec], [value])
    train.merge_v2_checkpoints([folder / str(number) for number in range(4)], folder / "m")
    (folder / "m.data-00003-of-00004").unlink()
    assert_same(linalg.load_and_remap_matrix(folder / "m", "w", [9, 3], [], [], 2, 20), BIG[[9, 3]])
    with pytest.raises(FileNotFoundError, match="data-00003-of-00004"):
        train.restore(folder / "m", ["w"])


def test_v1_shards(folder):
    for number, (spec, value) in enumerate(QUARTERS.items()):
        train.save_slices(folder / f"m-{number}", ["w", "shard"], [spec, ""], [value, number])
    assert_same(train.restore_slice(folder / "m-?", "w", preferred_shard=1), BIG)
    assert train.restore_slice(folder / "m-?", "shard", preferred_shard=2) == 2
    with pytest.raises(ValueError, match=r"'shard' .* is repeated"):
        train.restore_slice(folder / "m-?", "shard")


def test_a_name_that_looks_like_a_pattern(folder):
    train.save(folder / "new[1]", ["x"], None, [1])
    train.save_slices(folder / "old[1]", ["x"], None, [1])
    assert train.restore(folder / "new[1]", ["x"]) == train.restore(folder / "old[1]", ["x"]) == [1]


def test_the_folder_of_a_sharded_tf_train_checkpoint(folder):
    tf = tensorflow()
    weights = tf.Variable(BIG)
    checkpoint = tf.train.Checkpoint(w=weights)
    policy = tf.train.experimental.MaxShardSizePolicy(300_000)
    checkpoint.save(str(folder / "é"))
    weights.assign(-BIG)
    options = tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    checkpoint.save(str(folder / "é"), options)
    assert len(list(folder.glob("é-2.data-*"))) > 2
    ours, theirs = train.load_checkpoint(folder), tf.train.load_checkpoint(str(folder))
    assert ours.get_variable_to_shape_map() == theirs.get_variable_to_shape_map()
    assert ours.get_variable_to_dtype_map() == {
        name: dtype.as_numpy_dtype for name, dtype in theirs.get_variable_to_dtype_map().items()
    }
    assert_same(ours.get_tensor("w/.ATTRIBUTES/VARIABLE_VALUE"), -BIG)
    assert ours.has_tensor("_CHECKPOINTABLE_OBJECT_GRAPH")
    assert not ours.has_tensor("w")


def test_an_iterators_state_is_listed_but_not_read(folder):
    tf = tensorflow()
    tf.train.Checkpoint(batches=iter(tf.data.Dataset.range(3))).save(str(folder / "m"))
    reader, name = train.load_checkpoint(folder), "batches/.ATTRIBUTES/ITERATOR_STATE"
    assert reader.get_variable_to_dtype_map()[name] is None
    assert reader.get_tensor("save_counter/.ATTRIBUTES/VARIABLE_VALUE") == 1
    with pytest.raises(ValueError, match="has no NumPy form"):
        reader.get_tensor(name)


@pytest.mark.parametrize("inside", ["", "variables", "variables/variables"])
def test_a_saved_model(folder, inside):
    tf = tensorflow()
    model = tf.Module()
    model.w = tf.Variable(TENSORS["bfloat16"])
    tf.saved_model.save(model, str(folder))
    reader = train.load_checkpoint(folder / inside)
    assert_same(reader.get_tensor("w/.ATTRIBUTES/VARIABLE_VALUE"), TENSORS["bfloat16"])


def test_quantized_tensors_are_integers(folder):
    tf = tensorflow()
    values = tf.bitcast(TENSORS["int8"], tf.qint8)
    save_v2(in_tensorflow, folder / "m", ["q"], [""], [values])
    assert_same(train.restore(folder / "m", ["q"], None, [np.int8]), [TENSORS["int8"]])


@pytest.mark.parametrize("name", ["", "absent"])
def test_no_checkpoint(folder, name):
    with pytest.raises(FileNotFoundError, match="No checkpoint was found"):
        train.load_checkpoint(folder / name)
    with pytest.raises(FileNotFoundError, match="No checkpoint was found"):
        train.merge_v2_checkpoints([folder / name], folder / "m", allow_missing_files=True)


def test_text_files_from_windows(folder):
    (folder / "old").write_bytes("\ufeffé\r\nb\r\nc".encode())
    (folder / "new").write_bytes("c\né\nd\n".encode())
    found = train.generate_vocab_remapping(folder / "new", folder / "old", 0, 3)
    assert (found.remapping.tolist(), found.num_present) == ([2, 0, -1], 2)
    train.save(folder / "m", ["x"], None, [1])
    (folder / "checkpoint").write_bytes('\ufeffmodel_checkpoint_path: "m"\r\n'.encode())
    assert train.restore(folder, ["x"]) == [1]
