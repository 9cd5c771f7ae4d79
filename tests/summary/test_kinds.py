"""Each kind of event, read back by TensorBoard's own loader and by `read_events`."""

import io
import wave

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import jaxops as ops
from jaxops.summary import read_events
from tests.summary.loading import logged
from tests.support import import_or_skip, tensorflow

pytestmark = pytest.mark.quick

TAG = "größe / 学習 rate"


def pixels_in(value):
    return np.asarray(Image.open(io.BytesIO(value.image.encoded_image_string))).tolist()


def samples_in(value):
    with wave.open(io.BytesIO(value.audio.encoded_audio_string)) as sound:
        return np.frombuffer(sound.readframes(sound.getnframes()), "<i2").tolist()


def array_in(value):
    return import_or_skip("tensorboard.util.tensor_util").make_ndarray(value.tensor)


def half(values):
    return np.array(values, jnp.bfloat16)


CASES = [
    ("scalar", half(1.5), lambda value: value.simple_value, 1.5),
    ("scalar", np.float32("nan"), lambda value: value.simple_value, np.nan),
    ("histogram", half([1, 2]), lambda value: (value.histo.num, value.histo.sum), (2, 3)),
    ("histogram", half([]), lambda value: value.histo.num, 0),
    ("image", half([[0, 2, np.nan]]), pixels_in, [[0, 255, 255]]),
    ("image", half([[[1, 0, -1], [np.nan, 0, 0]]]), pixels_in, [[[255, 128, 1], [255, 0, 0]]]),
    ("image", np.uint8([[[1, 2, 3, 4]]]), pixels_in, [[[1, 2, 3, 4]]]),
    ("audio", half([0.5, -2, np.nan]), samples_in, [2**14, -(2**15), 0]),
    ("audio", half([]), samples_in, []),
    ("tensor", half([[1, np.nan]]), array_in, [[1, np.nan]]),
    ("tensor", np.zeros((0, 2), np.int8), lambda value: array_in(value).shape, (0, 2)),
]


@pytest.mark.parametrize(("kind", "given", "view", "expected"), CASES)
def test_numbers(kind, given, view, expected, writer, tmp_path):
    log = getattr(writer, kind)
    log(TAG, given, 2**40)
    jax.jit(lambda x, step: log(TAG, x, step, every=3))(given, 6)
    writer.flush()
    found = logged(tmp_path)
    assert [(step, value.tag) for step, value in found] == [(2**40, TAG), (6, TAG)]
    for _, value in found:
        np.testing.assert_array_equal(view(value), expected)
    assert [(e.tag, e.step, e.kind) for e in read_events(tmp_path)] == [
        (TAG, 2**40, kind),
        (TAG, 6, kind),
    ]


@pytest.mark.parametrize("text", ["<b>é</b> *x*\0", "", ["a", "b"], [["a"], ["b"]]])
def test_text_stays_as_it_is_each_time_the_code_runs(text, writer, tmp_path):
    jax.lax.fori_loop(0, 3, lambda i, _: writer.text(TAG, text, i, every=2), None)
    writer.flush()
    assert [(e.step, e.value) for e in read_events(tmp_path)] == [(0, text), (2, text)]
    for _, value in logged(tmp_path):
        assert value.metadata.plugin_data.plugin_name == "text"
        assert array_in(value).shape == np.shape(text)


def test_batches_are_numbered_and_read_back(writer, tmp_path):
    images = np.arange(48, dtype=np.uint8).reshape(4, 2, 2, 3)
    sounds = np.float32([[[0.5, -0.25]], [[0, 0.125]]])
    writer.image("i", images, 0)
    writer.image("none", images[:0], 0)
    writer.audio("a", sounds, 0, sample_rate=8000)
    writer.flush()
    found = {event.tag: event.value for event in read_events(tmp_path)}
    assert list(found) == [*(f"i/image/{n}" for n in range(4)), "a/audio/0", "a/audio/1"]
    np.testing.assert_array_equal(found["i/image/3"], images[3])
    np.testing.assert_array_equal(found["a/audio/1"].samples, sounds[1])
    assert found["a/audio/1"].sample_rate == 8000


def test_write_takes_what_the_ops_give(writer, tmp_path):
    parts = [ops.summary.scalar_summary("s", 2), ops.summary.tensor_summary("t", np.int64([2**60]))]
    merged = ops.summary.merge_summary(parts)
    writer.write(merged, 1)
    jax.jit(lambda step: writer.write(merged.item(), step))(2)
    writer.flush()
    found = [(event.step, event.tag, event.value) for event in read_events(tmp_path)]
    assert found == [(step, *pair) for step in (1, 2) for pair in [("s", 2), ("t", 2**60)]]


def test_the_caller_may_reuse_its_buffer(writer, tmp_path):
    buffer = np.zeros(3)
    for step in range(50):
        buffer[:] = step
        writer.tensor("t", buffer, step)
    writer.flush()
    assert [event.value[0] for event in read_events(tmp_path)] == list(range(50))


def test_bad_color_equals_tensorflows_also_as_a_proto():
    tf, images = tensorflow(), np.float32([[[[np.nan, 0, 0], [1, 2, 3]]]])
    color = tf.make_tensor_proto(np.uint8([9, 8, 7]))
    for summary in (
        tf.function(
            lambda: tf.raw_ops.ImageSummary(tag="i", tensor=images, bad_color=color)
        )().numpy(),
        ops.raw_ops.ImageSummary(tag="i", tensor=images, bad_color=color).item(),
        ops.summary.image_summary("i", images, bad_color=[9, 8, 7]).item(),
    ):
        value = tf.compat.v1.Summary.FromString(summary).value[0]
        assert pixels_in(value) == [[[9, 8, 7], [85, 170, 255]]]


@pytest.mark.parametrize("image", [np.float16([[0, 2**-12]]), np.float64([[0, 1e300]])])
def test_a_scale_that_does_not_fit_the_type_still_spans_the_levels(image, writer, tmp_path):
    writer.image("i", image, 0)
    writer.flush()
    assert read_events(tmp_path)[0].value.ravel().tolist() == [0, 255]


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("scalar", ("a", [np.ones(2)], 0), "'a/0' must be a scalar"),
        ("scalar", ("a", "1", 0), "must be of a real numeric type"),
        ("scalar", (3, 1, 0), "tag must hold strings"),
        ("scalar", ("\ud800", 1, 0), "can't encode"),
        ("scalar", ("a", 1, 0.5), "step must be an integer"),
        ("histogram", ("a", None, 0), "got None"),
        ("image", ("a", np.ones((3, 8, 8)), 0), "1, 3 or 4 channels"),
        ("audio", ("a", np.ones((99, 2)), 0), r"pass value\[None\]"),
        ("audio", ("a", np.ones(9, np.int16), 0), "floating-point"),
        ("tensor", ("a", {"b": 1}, 0), "must be of a numeric type"),
        ("text", ("a", 1.5, 0), "must hold strings"),
        ("text", ("a", b"\xff", 0), "can't decode"),
        ("write", (b"junk", 0), "no serialized Summary"),
    ],
)
def test_bad_input_is_refused_at_the_call_and_the_writer_goes_on(
    kind, arguments, message, writer, tmp_path
):
    with pytest.raises((TypeError, ValueError), match=rf"^SummaryWriter\.{kind}: .*{message}"):
        getattr(writer, kind)(*arguments)
    writer.scalar("later", 1, 0)
    writer.flush()
    assert [event.tag for event in read_events(tmp_path)] == ["later"]


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16, np.uint32, np.complex64])
def test_a_traced_tensor_keeps_its_type(dtype, writer, tmp_path):
    array = np.arange(6).reshape(2, 3).astype(dtype)
    jax.jit(lambda x, step: writer.tensor("t", x, step))(array, -5)
    writer.flush()
    (event,) = read_events(tmp_path)
    assert event.step == -5
    np.testing.assert_array_equal(event.value, array, strict=True)
