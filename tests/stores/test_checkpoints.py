import itertools
import pickle
from pathlib import Path

import numpy as np
import pytest

from jaxops import saved_model, train
from tests.stores.support import contents, download, upload
from tests.support import tensorflow

DIGITS = Path(__file__).parents[2] / "examples" / "digits_model"


def save(prefix, number):
    train.save(prefix, ["a", "b"], None, [np.full(number, number), str(number)])


def version_at(prefix):
    a, b = train.restore(prefix, ["a", "b"])
    assert a.tolist() == [int(b.item())] * len(a)
    return len(a)


def test_a_checkpoint_is_uploaded_once_under_tensorflows_names(url, network, tmp_path, scratch):
    save(f"{url}/model", 1)
    assert version_at(f"{url}/model") == 1
    network.uploaded = 0
    save(f"{url}/model", 50_000)
    assert not url.startswith("s3") or network.uploaded < 1.01 * 8 * 50_000
    assert sorted(contents(url)) == ["model.data-00000-of-00001", "model.index"]
    assert version_at(f"{url}/model") == 50_000
    assert not list(scratch.iterdir())
    reader = pickle.loads(pickle.dumps(train.load_checkpoint(f"{url}/model")))
    theirs = tensorflow().train.load_checkpoint(str(download(url, tmp_path) / "model"))
    assert reader.get_tensor("b") == theirs.get_tensor("b") == b"50000"


@pytest.mark.usefixtures("memory")
def test_a_checkpoint_at_the_top_of_a_store():
    for number in (1, 2):
        save("memory://model", number)
    assert version_at("memory://model") == 2
    assert len(contents("memory://")) == 2


@pytest.mark.parametrize("is_late", [False, True])
def test_a_save_that_is_cut_off_leaves_a_whole_checkpoint(url, network, is_late):
    save(prefix := f"{url}/model", current := 1)
    for changes in itertools.count():
        network.changes_left, network.is_late = changes, is_late
        try:
            save(prefix, changes + 2)
            break
        except OSError:
            previous, current = current, version_at(prefix)
            assert current in (previous, changes + 2)
    assert changes > 1
    assert version_at(prefix) == changes + 2


def test_checkpoints_merge_between_a_store_and_a_disk(url, tmp_path):
    parts = [f"{url}/one/part", f"{tmp_path}/part", f"{url}/model"]
    for name, prefix in zip("abc", parts, strict=True):
        train.save(prefix, [name], None, [name])
    train.merge_v2_checkpoints(parts, f"{url}/model")
    assert len(contents(url)) == 4
    train.merge_v2_checkpoints([f"{url}/model"], tmp_path / "model")
    assert train.restore(tmp_path / "model", list("abc")) == [b"a", b"b", b"c"]
    assert not contents(url)


def test_v1_files_and_a_folder_that_has_moved(url, tmp_path):
    train.save_slices(f"{url}/old-0", ["w"], None, [np.arange(3)])
    assert train.restore_slice(f"{url}/old-*", "w").tolist() == [0, 1, 2]
    save(tmp_path / "ckpt-7", 7)
    (tmp_path / "checkpoint").write_text(f'model_checkpoint_path: "{tmp_path}/ckpt-7"')
    assert version_at(upload(tmp_path, f"{url}/run") + "/") == 7
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "memory://elsewhere/ckpt-7"')
    assert version_at(tmp_path) == 7


@pytest.fixture(scope="module")
def with_assets(tmp_path_factory):
    tf, folder = tensorflow(), tmp_path_factory.mktemp("assets")
    (folder / "words.txt").write_text("cat\ndog\n")
    root = tf.Module()
    words = tf.lookup.TextFileInitializer(str(folder / "words.txt"), tf.string, -2, tf.int64, -1)
    root.table, root.w = tf.lookup.StaticHashTable(words, 2), tf.Variable([1.0, 2, 3], name="w")
    spec = tf.TensorSpec([], tf.string)
    functions = dict(embed=lambda x: root.w[root.table.lookup(x)], read=tf.io.read_file)
    signatures = {
        k: tf.function(lambda x, f=f: f(x)).get_concrete_function(spec)
        for k, f in functions.items()
    }
    tf.saved_model.save(root, str(folder / "model"), signatures)
    return folder / "model"


def test_a_saved_model_with_assets_goes_there_and_back(url, with_assets, tmp_path):
    saved_model.load(with_assets, signature="embed").save(url)
    model = saved_model.load(f"{url}/", signature="embed")
    assert model("dog")["output_0"] == 2
    model.save(url, {"w": np.float32([4, 5, 6])})
    tf = tensorflow()
    theirs = tf.saved_model.load(str(download(url, tmp_path)))
    assert theirs.signatures["embed"](tf.constant("dog"))["output_0"] == 5


def test_a_graph_reads_no_url_but_its_own_files(memory, with_assets, monkeypatch):
    remote = saved_model.load(upload(with_assets, f"{memory}/model"), signature="read")
    assert remote(f"{memory}/model/assets/words.txt")["output_0"] == b"cat\ndog\n"
    monkeypatch.chdir(with_assets)
    for model in (remote, saved_model.load(with_assets, signature="read")):
        for path in (f"{memory}/other", f"{memory}/model/../other", __file__):
            with pytest.raises(ValueError, match="outside the model's folder"):
                model(path)


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize("url", ["memory"], indirect=True)
def test_a_failed_save_over_another_model_puts_that_back(url, network, with_assets, is_late):
    before = contents(upload(DIGITS, url))
    model = saved_model.load(with_assets, signature="embed")
    for changes in itertools.count():
        network.changes_left, network.is_late, network.heals = changes, is_late, True
        try:
            model.save(url)
            break
        except OSError:
            assert contents(url) == before
    assert changes > 10
    assert saved_model.load(url, signature="embed")("cat")["output_0"] == 1


def test_a_frozen_graph(url):
    tf = tensorflow()
    graph = tf.function(tf.square).get_concrete_function(tf.TensorSpec([1])).graph.as_graph_def()
    saved_model.load_graph(graph.SerializeToString()).save(f"{url}/graph.pbtxt")
    assert saved_model.load_graph(f"{url}/graph.pbtxt")([3])["Identity:0"] == 9
