"""Models that TensorFlow's converter made."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxops import lite
from tests.lite.networks import converted
from tests.lite.support import RUNTIMES, interpreter, run_in


def constant(*shape):
    return np.random.default_rng(shape).normal(0, 0.4, shape).astype(np.float32)


def convolutions(tf, x):
    x = tf.nn.relu(tf.nn.conv2d(x, constant(3, 2, 3, 5), (2, 1), "SAME") + constant(5))
    x = tf.nn.relu6(tf.nn.depthwise_conv2d(x, constant(2, 3, 5, 2), (1, 1, 1, 1), "VALID"))
    x = x + tf.nn.conv2d(x, constant(2, 2, 10, 10), 1, "SAME", dilations=(2, 3))
    x = tf.nn.avg_pool2d(tf.pad(x, [(0, 0), (1, 2), (0, 1), (0, 0)]), (3, 2), (1, 2), "SAME")
    x = tf.reduce_mean(tf.nn.max_pool2d(x, 2, (2, 1), "VALID"), (1, 2))
    return tf.nn.softmax(x @ constant(10, 7) / 4 + constant(7))


def branches(tf, a, b):
    gate = tf.sigmoid(tf.transpose(a, (0, 2, 1))[:, ::-2, 1:])
    joined = tf.concat([gate * tf.tanh(b[:, None, :3]), (a - constant(5))[:, :3, :3]], 1)
    return joined, tf.reshape(gate, (-1, 9)) @ constant(9, 2)


def flattening(tf, x):
    x = tf.nn.conv1d(x, constant(3, 2, 4), 2, "SAME")
    return tf.reshape(x, (tf.shape(x)[0], -1)) @ constant(16, 3)


@pytest.mark.parametrize(
    ("function", "shapes", "edges"),
    [
        (convolutions, [(1, 11, 9, 3)], "int8"),
        (branches, [(1, 4, 5), (1, 6)], "float32"),
        (flattening, [(None, 7, 2)], "uint8"),
    ],
)
def test_a_batch_has_the_runtimes_outputs(function, shapes, edges, tmp_path):
    data, rng = converted(function, *shapes, edges=edges), np.random.default_rng(0)
    inputs = [
        rng.normal(size=shape).astype("f")
        if edges == "float32"
        else rng.integers(256, size=shape).astype(edges)
        for shape in (
            (50, *each["shape"][1:]) for each in interpreter(data, "reference").get_input_details()
        )
    ]
    for runtime in RUNTIMES[: 2 if edges == "uint8" else 3]:  # Micro has no uint8.
        model, want = lite.load(data, runtime=runtime), run_in(runtime, data, *inputs)
        got = model(*inputs)
        assert type(got) is tuple or not isinstance(want, tuple)
        np.testing.assert_equal(tuple(map(np.asarray, got)), tuple(want))
    model.save(tmp_path / "same.tflite")
    assert (tmp_path / "same.tflite").read_bytes() == data


def test_intermediates_are_the_interpreters_tensors():
    data = converted(convolutions, (1, 11, 9, 3))
    x = np.random.default_rng(0).integers(-128, 128, (1, 11, 9, 3), np.int8)
    litert = interpreter(data, "reference", experimental_preserve_all_tensors=True)
    litert.set_tensor(litert.get_input_details()[0]["index"], x)
    litert.invoke()
    indices = {each["name"]: each["index"] for each in litert.get_tensor_details()}
    tensors = lite.load(data, runtime="reference").intermediates(x)
    assert len(tensors) >= 11
    for name, value in tensors.items():
        assert_array_equal(value, litert.get_tensor(indices[name]), strict=True)


def test_a_float_model_is_refused_with_all_that_it_needs():
    data = converted(lambda tf, x: tf.sin(tf.exp(x @ constant(3, 2))), (1, 3), quantized=False)
    with pytest.raises(
        ValueError, match=r"FULLY_CONNECTED from float32, float32 to float32; EXP; SIN$"
    ):
        lite.load(data)
