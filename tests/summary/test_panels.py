"""Figures, videos, curves, embeddings, hyperparameters and runs, as they are read back."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxops as ops
from jaxops.summary import SummaryWriter, read_events
from tests.support import import_or_skip

RNG = np.random.default_rng(0)


def only(writer, logdir, kind):
    writer.flush()
    (event,) = read_events(logdir)
    assert event.kind == kind
    return event.value


def test_a_figure_is_drawn_when_it_is_logged_and_only_if_it_is_due(writer, tmp_path):
    figure = Figure((2, 1), dpi=20, facecolor="red")
    writer.figure("f", figure, 0, every=2)
    figure.savefig = pytest.fail
    writer.figure("f", figure, 1, every=2)
    pixels = only(writer, tmp_path, "image")
    assert pixels.shape == (20, 40, 4)
    assert (pixels == [255, 0, 0, 255]).all()


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("length", [1, 4])
def test_a_video_keeps_equal_frames_and_up_to_256_colors(writer, tmp_path, run, channels, length):
    frames = RNG.integers(256, size=(2, 16, 16, channels), dtype=np.uint8)[[0, 0, 1, 1][:length]]
    frames[..., 3:] = 255
    run(lambda x: writer.video("v", x, 0), frames)
    want = np.broadcast_to(frames[..., :3], (length, 16, 16, 3))
    np.testing.assert_array_equal(only(writer, tmp_path, "video"), want)


def test_the_frames_of_a_video_share_one_scale(writer, tmp_path):
    colors = np.stack(np.meshgrid(*[np.linspace(0, 1, 40)] * 2, [0.5]), -1)[:, :, 0]
    frames = np.stack([colors, colors / 2])
    writer.video("v", frames, 0)
    assert abs(only(writer, tmp_path, "video") - 255 * frames).mean() < 4


def test_a_curve_has_tensorboards_own_numbers(writer, tmp_path, run):
    scores = np.append(RNG.random(500), np.linspace(0, 1, 201)).astype("f")
    labels = RNG.random(len(scores)) < scores
    run(lambda *pair: writer.pr_curve("c", *pair, 0), labels, scores)
    theirs = import_or_skip("tensorboard.plugins.pr_curve.summary").pb("c", labels, scores)
    want = np.frombuffer(theirs.value[0].tensor.tensor_content, "f").reshape(6, 201)
    np.testing.assert_array_equal(only(writer, tmp_path, "pr_curve"), want)


def test_a_curve_of_sharded_scores_leaves_out_what_is_invalid(writer, tmp_path):
    mesh = jax.make_mesh((2,), ("x",), (jax.sharding.AxisType.Explicit,))
    pair = jnp.array([1, 0, 1, 2]), jnp.array([1, 0, jnp.nan, 0.5])
    with jax.set_mesh(mesh), pytest.warns(RuntimeWarning, match=r"pr_curve: leaving.*\['c'\]"):  # noqa: PT031
        jax.jit(lambda *pair: writer.pr_curve("c", *pair, 0))(*jax.device_put(pair, jax.P("x")))
        writer.flush()
    curve = only(writer, tmp_path, "pr_curve")
    assert (curve.true_positives[0], curve.false_positives[0], curve.precision[1]) == (1, 1, 1)


def test_an_embedding_comes_back_whole(writer, tmp_path, run):
    vectors, words = RNG.normal(size=(3, 2)).astype("f"), ["a\tb", "", "é\r\n"]
    ids = ops.wide(np.array([2**40, 1, -1]))
    run(lambda x, ids: writer.embedding("e", x, 0, labels={"word": words, "id": ids}), vectors, ids)
    got = only(writer, tmp_path, "embedding")
    np.testing.assert_array_equal(got.vectors, vectors)
    assert got.labels == {"word": words, "id": [2**40, 1, -1]}
    (table,) = tmp_path.glob("*-labels.tsv")
    assert table.read_text() == 'word\tid\na\\tb\t1099511627776\n""\t1\né\\r\\n\t-1\n'


def test_a_resumed_run_adds_to_the_projectors_list(tmp_path):
    for step in (0, 1, 1):
        with SummaryWriter(tmp_path) as writer:
            writer.embedding("../e", np.eye(2), step)
    assert (tmp_path / "projector_config.pbtxt").read_text().count("../e at step") == 2


def test_hyperparameters_of_any_type(writer, tmp_path):
    values = dict(
        rate=np.float32(0.1), deep=True, seed=2**60 + 1, top=np.inf, sizes=(1, 2), no=None
    )
    writer.hparams(values | {"rule": {"name": "adam", "steps": jnp.array(3)}}, metrics="loss")
    writer.flush()
    metrics, got = read_events(tmp_path)
    assert (metrics.kind, metrics.value, got.kind) == ("metrics", ["loss"], "hparams")
    texts = dict(seed=str(2**60 + 1), top="inf", sizes="(1, 2)", no="None")
    assert got.value == dict(rate=0.1, deep=True, **texts) | {"rule/name": "adam", "rule/steps": 3}


def test_a_sweep_gives_each_method_a_run_for_each_element(writer, tmp_path):
    summary = ops.summary.scalar_summary("write", 1.0)

    def log(i, x):
        for method in (writer.scalar, writer.histogram, writer.tensor):
            method(method.__name__, x, 4, every=2, run=i)
        writer.image("image", jnp.full((2, 2), x), 4, run=i)
        writer.embedding("embedding", jnp.full((2, 2), x), 4, run=i)
        writer.video("video", jnp.full((2, 2, 2, 1), x), 4, run=i)
        writer.audio("audio", x[None], 4, run=i)
        writer.pr_curve("pr_curve", x > 0, x, 4, run=i)
        writer.text("text", "t", 4, run=i)
        writer.figure("figure", Figure((1, 1), dpi=5), 4, run=i)
        writer.write(summary, 4, run=i)
        writer.hparams({"x": x}, run=i)

    jax.jit(jax.vmap(log))(jnp.array([3, 10]), jnp.array([0.25, 0.5]))
    writer.scalar("scalar", 1, 0, run="test/é")
    writer.flush()
    events = read_events(tmp_path)
    assert [event.run for event in events] == ["10"] * 12 + ["3"] * 12 + ["test/é"]
    assert [event.value for event in events if event.tag == "scalar"] == [0.5, 0.25, 1]


def test_more_runs_than_a_process_may_have_open_files(writer, tmp_path):
    before = len(list(ops.io.matching_files("/dev/fd/*")))
    jax.vmap(lambda i: writer.scalar("a", i, 0, run=i))(jnp.arange(300))
    writer.flush()
    assert len(ops.io.matching_files("/dev/fd/*")) < before + 10
    assert all(event.value == int(event.run) for event in read_events(tmp_path))
    assert len(read_events(tmp_path)) == 300


@pytest.mark.parametrize(
    ("method", "arguments", "options", "message"),
    [
        ("scalar", ("a", 1, 0), dict(run="../up"), "run must be a number, or the name of a folder"),
        ("scalar", ("a", 1, 0), dict(run="/top"), "run must be"),
        ("scalar", ("a", 1, 0), dict(run=0.5), "run must be"),
        ("figure", ("a", np.ones((2, 2)), 0), {}, "must be a Matplotlib figure"),
        ("video", ("a", np.ones((2, 3, 8, 8)), 0), {}, r"\(time, height, width, channels\)"),
        ("video", ("a", np.ones((1, 1, 1, 1)), 0), dict(fps=60), "as fast as a GIF plays"),
        ("pr_curve", ("a", [1, 0], [0.5], 0), {}, "must have one shape"),
        ("pr_curve", ("a", [1], [2.5], 0), {}, "for logits, log their sigmoid"),
        ("embedding", ("a", np.ones(3), 0), {}, r"\(points, size\)"),
        ("embedding", ("a", np.eye(2), 0), dict(labels=["x"]), "one label for each of 2"),
        ("hparams", ([1],), {}, "must be a dict"),
        ("hparams", ({"a/b": 1, "a": {"b": 2}},), {}, "two hyperparameters"),
    ],
)
def test_bad_input_is_refused_and_logs_nothing(
    writer, tmp_path, method, arguments, options, message
):
    with pytest.raises((TypeError, ValueError), match=f"SummaryWriter.{method}: .*{message}"):
        getattr(writer, method)(*arguments, **options)
    writer.flush()
    assert read_events(tmp_path) == []
