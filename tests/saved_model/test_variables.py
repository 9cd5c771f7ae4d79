"""Variables, tables and assets of both TensorFlows: loading them, changing them and saving them."""

import copy
import os
import pickle
import shutil

import jax
import numpy as np
import pytest

from jaxops import saved_model
from tests.saved_model.support import assert_agrees, export, in_session, normal, traced
from tests.support import tensorflow

X = normal(3, 4)
WORDS = np.array(["dog", "eel", "cat"], object)


def contents(folder):
    files = (each for each in folder.rglob("*") if each.is_file())
    return {str(each.relative_to(folder)): each.read_bytes() for each in files}


def vocabulary_table(tf, folder):
    (folder / "words.txt").write_text("cat\ndog\n")
    initializer = tf.lookup.TextFileInitializer(
        str(folder / "words.txt"), tf.string, -2, tf.int64, -1
    )
    return tf.lookup.StaticHashTable(initializer, 2)


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    """Of TensorFlow 2, with a signature that only reads and one that also changes its state."""
    tf, folder = tensorflow(), tmp_path_factory.mktemp("second")
    root = tf.Module()
    root.w, root.shift = tf.Variable(X, name="w"), tf.Variable(1.0, trainable=False, name="shift")
    root.calls = tf.Variable(2**40, dtype=tf.int64, name="calls")
    root.words = vocabulary_table(tf, folder)
    root.seen = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)
    root.seen.insert(np.int64([2**40]), np.int64([2**50]))

    def embed(words):
        return tf.gather(root.w, root.words.lookup(words)) + root.shift

    def remember(ids):
        before = root.seen.lookup(ids)
        root.seen.insert(ids, ids * 0 + root.calls.assign_add(1))
        return before

    signatures = dict(embed=traced(embed, [WORDS]), remember=traced(remember, [np.int64([1])]))
    tf.saved_model.save(root, str(folder / "made"), signatures)
    (folder / "words.txt").unlink()
    return (folder / "made").rename(folder / "moved é")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """Of TensorFlow 1, with reference variables, of which one is in parts."""
    tf, folder = tensorflow(), tmp_path_factory.mktemp("first")
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        words = v1.placeholder(tf.string, [None])
        parts = v1.fixed_size_partitioner(2)
        w = v1.get_variable("w", [3, 4], partitioner=parts, use_resource=False)
        total = v1.get_variable("total", initializer=0.0, trainable=False, use_resource=False)
        rows = tf.gather(w, vocabulary_table(tf, folder).lookup(words))
        outputs = dict(rows=rows, total=v1.assign_add(total, tf.reduce_sum(rows)))
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(
            session, str(folder / "model"), dict(words=words), outputs, v1.tables_initializer()
        )
    (folder / "words.txt").unlink()
    return folder / "model"


def in_tensorflow_1(folder):
    tf = tensorflow()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def
        inputs, outputs = signature["serving_default"].inputs, signature["serving_default"].outputs
        return session.run({k: v.name for k, v in outputs.items()}, {inputs["words"].name: WORDS})


def test_a_model_of_tensorflow_1_runs_changes_its_state_and_saves(first, tmp_path):
    model = saved_model.load(first)
    assert (list(model.params), list(model.initial_state)) == (["w/part_0", "w/part_1"], ["total"])
    assert_agrees(model(words=WORDS), in_tensorflow_1(first))
    params = jax.tree.map(lambda x: x + 1, model.params)
    _, state = model.apply(params, WORDS, state=model.initial_state)
    model.save(tmp_path / "tuned", params | state)
    outputs, after = model.apply(params, WORDS, state=state)
    assert after["total"] == outputs["total"] == 2 * state["total"] != 0
    assert_agrees(outputs, in_tensorflow_1(tmp_path / "tuned"))


def test_a_model_shows_itself(second):
    model = saved_model.load(second, signature="embed")
    rows = [line.split(maxsplit=2) for line in str(model).splitlines()]
    assert ["input", "x0", "string[None]"] in rows
    assert ["output", "output_0", "float32[None, 4]"] in rows
    assert ["param", "w", "float32[3, 4]"] in rows
    assert ["fixed", "shift", "float32[]"] in rows
    assert model.initial_state == {}
    assert model(WORDS, state={})[1] == {}


def test_the_graph_can_be_cut_inside_a_function(second):
    whole = saved_model.load(second, signature="embed")
    [ids] = [name for name, op in whole.tensors.items() if op == "LookupTableFindV2"]
    front = saved_model.load(second, signature="embed", outputs=ids)
    back = saved_model.load(second, signature="embed", inputs=[ids])
    assert (front.params, list(back.params)) == ({}, ["w"])
    assert_agrees(jax.jit(back)(front(WORDS)[ids]), [X[[1, 2, 0]] + 1])


def test_state_keeps_its_64_bits_and_can_be_saved(second, tmp_path):
    model, ids = saved_model.load(second, signature="remember"), np.int64([2**40, 2**41])
    outputs, state = model(ids, state=model.initial_state)
    assert outputs["output_0"].tolist() == model(ids)["output_0"].tolist() == [2**50, -1]
    assert model(ids, state=state)[0]["output_0"].tolist() == [2**40 + 1] * 2
    model.save(tmp_path, state)
    loaded = tensorflow().saved_model.load(str(tmp_path))
    assert loaded.calls.numpy() == 2**40 + 1
    assert loaded.signatures["remember"](x0=ids)["output_0"].numpy().tolist() == [2**40 + 1] * 2


@pytest.mark.parametrize("target", ["new/folder", "own", "other"])
def test_tensorflow_loads_what_was_saved(second, first, tmp_path, target):
    shutil.copytree(second, tmp_path / "own")
    shutil.copytree(first, tmp_path / "other")
    model = saved_model.load(tmp_path / "own", signature="embed")
    if target != "own":
        shutil.rmtree(tmp_path / "own")
    (tmp_path / "other" / "notes.txt").write_text("mine")
    model.save(tmp_path / target, {"w": 2 * X})
    loaded = tensorflow().saved_model.load(str(tmp_path / target))
    got = loaded.signatures["embed"](x0=WORDS)
    assert_agrees(model.apply({"w": 2 * X}, WORDS), got)
    assert_agrees(saved_model.load(tmp_path / target, signature="embed")(WORDS), got)
    assert (tmp_path / "other" / "notes.txt").read_text() == "mine"
    assert not list((tmp_path / target).glob(".*"))


@pytest.mark.parametrize("is_own", [True, False])
def test_a_failed_save_leaves_the_old_model_whole(second, first, tmp_path, monkeypatch, is_own):
    """Each write to the disk and each move fails in its turn."""
    model = saved_model.load(second, signature="embed")
    target = shutil.copytree(second if is_own else first, tmp_path / "target")
    before, countdown = contents(target), [0]

    def failing(function):
        def call(*arguments, **options):
            countdown[0] -= 1
            if countdown[0] == 0:
                raise OSError("the disk is full")
            return function(*arguments, **options)

        return call

    for name in ("fsync", "rename", "replace"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    for failures in range(50):
        countdown[0] = failures + 1
        try:
            model.save(target, {"w": 2 * X})
            break
        except OSError:
            if is_own:  # A failure after the switch leaves the new checkpoint.
                w = saved_model.load(target, signature="embed").params["w"]
                assert np.array_equal(w, X) or np.array_equal(w, 2 * X)
            else:
                assert contents(target) == before
    assert 1 < failures < 49
    np.testing.assert_array_equal(saved_model.load(target, signature="embed").params["w"], 2 * X)


def test_wrong_params_are_refused_before_anything_is_written(second, tmp_path):
    model = saved_model.load(second, signature="embed")
    for params, message in [
        ({"ww": X}, "params has 'ww', which the model lacks; the nearest is 'w'"),
        ({"w": X.T}, r"params\['w'\] must have shape \(3, 4\), got \(4, 3\)"),
        ({"w": np.int32(X)}, r"params\['w'\] must be float32, got int32"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            model.save(tmp_path / "new", params)
    assert contents(tmp_path) == {}


def test_pickle_and_deepcopy_keep_the_params(second):
    model = saved_model.load(second, signature="embed")
    model.params["w"] *= 3
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_agrees(other(WORDS), [3 * X[[1, 2, 0]] + 1])


def test_variables_of_one_name_stay_apart_and_an_input_may_be_named_state(tmp_path):
    tf = tensorflow()
    root = tf.train.Checkpoint(a=tf.Variable(2.0), b=tf.Variable(3.0))
    function = tf.function(lambda state, key: root.a * state + root.b * key, autograph=False)
    concrete = function.get_concrete_function(tf.TensorSpec([]), tf.TensorSpec([]))
    tf.saved_model.save(root, str(tmp_path), concrete)
    model = saved_model.load(tmp_path / "saved_model.pb")
    assert sorted(model.params.values()) == [2, 3]
    assert model(state=1, key=10) == model(10, 1) == {"output_0": 32}


@pytest.mark.parametrize("name", ["tuned.pb", "tuned.pbtxt"])
def test_a_frozen_graph_has_its_weights_as_params(tmp_path, name):
    tf = tensorflow()

    def network(x):
        size = tf.cast(tf.constant([2.0, 2.0], name="factors") * 3, tf.int32)
        x = tf.image.resize(tf.ensure_shape(x, [None, 4, 4, 1]), size)
        x = tf.while_loop(
            lambda i, _: i < 2, lambda i, x: (i + 1, x * tf.constant([2.0], name="gain")), (0, x)
        )[1]
        vectors = [tf.constant([2.0], name=each) for each in ("scale", "offset", "mean", "var")]
        return 0.5 * tf.compat.v1.nn.fused_batch_norm(x, *vectors, is_training=False)[0]

    x = normal(2, 4, 4, 1)
    model, want = in_session(network, x=x)
    assert list(model.params) == ["offset", "scale", "while/gain"]
    assert_agrees(model(x), want)
    gradient = jax.jit(jax.grad(lambda p: sum(model.apply(p, x).values()).sum()))(model.params)
    assert all(each != 0 for each in gradient.values())
    model.save(tmp_path / name, gradient)
    again = saved_model.load_graph(tmp_path / name)
    assert (list(again.inputs), list(again.outputs)) == (["x:0"], list(model.outputs))
    assert_agrees(again(x), model.apply(gradient, x))
    if name == "tuned.pb":
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            tf.import_graph_def(
                tf.compat.v1.GraphDef.FromString((tmp_path / name).read_bytes()), name=""
            )
            assert_agrees(again(x), session.run(list(model.outputs), {"x:0": x}))


def test_a_signature_can_train(tmp_path):
    tf = tensorflow()
    w, optimizer = tf.Variable(normal(4, 2), name="w"), tf.compat.v1.train.AdamOptimizer(0.1)

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.tanh(x @ w) ** 2)
        optimizer.apply_gradients([(tape.gradient(loss, w), w)])
        return loss

    step(X)
    model = saved_model.load(export(tmp_path, step, X, w=w, slots=optimizer.variables()))
    state, losses = jax.lax.scan(
        lambda state, _: model(X, state=state)[::-1], model.initial_state, length=3
    )
    assert_agrees(losses, [np.float32([step(X) for _ in range(3)])])
    assert_agrees([state["w"]], [w])
