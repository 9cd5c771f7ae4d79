"""Models that TensorFlow's converter made."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxops import lite
from tests.lite.networks import constant, converted, unpacked
from tests.lite.support import RUNTIMES, as_real, assert_agree, interpreter, run_in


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
    data = converted(convolutions, (1, 11, 9, 3), edges="int8")
    x = np.random.default_rng(0).integers(-128, 128, (1, 11, 9, 3), np.int8)
    litert = interpreter(data, "reference", experimental_preserve_all_tensors=True)
    litert.set_tensor(litert.get_input_details()[0]["index"], x)
    litert.invoke()
    indices = {each["name"]: each["index"] for each in litert.get_tensor_details()}
    tensors = lite.load(data, runtime="reference").intermediates(x)
    assert len(tensors) >= 11
    for name, value in tensors.items():
        assert_array_equal(value, litert.get_tensor(indices[name]), strict=True)


def decoder(tf, x, least=0.3):
    """Its larger weights are mostly zeros, and large enough for the converter to compress."""
    first = constant(3, 3, 16, 16) * (constant(3, 3, 16, 16) > 0.3)
    last = constant(64, 32) * (constant(16, 32) > least).repeat(4, 0)
    y = tf.nn.leaky_relu(
        tf.nn.conv2d(tf.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], "REFLECT"), first, 2, "VALID")
    )
    y = tf.nn.conv2d_transpose(y, constant(2, 2, 16, 16), (1, 4, 4, 16), 2, "SAME") + constant(16)
    y = tf.image.resize(y * tf.nn.relu6(y + 3) * (1 / 6), (2, 8))
    queries, keys = tf.split(tf.reshape(y, (1, 8, 32)), 2, 2)
    mixed = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) / 8) @ keys
    return tf.reduce_max(tf.reshape(mixed, (1, 2, 64)), 1) @ last


def versions(data):
    codes = unpacked(data).operatorCodes
    return {code.builtinCode: code.version for code in sorted(codes, key=lambda code: code.version)}


@pytest.mark.parametrize(
    "mode", ["float32", "float16", "dynamic", "int8", "int16", "sparse", "sparse float16"]
)
def test_each_way_to_convert_loads_tunes_and_saves(mode, tmp_path):
    # The converter makes a file that the interpreter misreads of a sparse float16 dense layer.
    network = functools.partial(decoder, least=-9) if mode == "sparse float16" else decoder
    data = converted(network, (1, 4, 4, 16), mode=mode)
    x = np.random.default_rng(0).normal(size=(3, 4, 4, 16)).astype("f")
    model = lite.load(data)
    assert_agree(model(x), run_in("xnnpack", data, x))
    assert len(model.params) == 3

    grown = jax.tree.map(lambda leaf: 1.5 * leaf + 0.01, model.params)
    model.save(tmp_path / "tuned.tflite", grown)
    tuned = (tmp_path / "tuned.tflite").read_bytes()
    assert_agree(model.apply(grown, x), as_real(run_in("xnnpack", tuned, x), model.output_params))
    assert len(tuned) < 1.05 * len(data)

    model.cut().save(tmp_path / "rewritten.tflite")
    rewritten = (tmp_path / "rewritten.tflite").read_bytes()
    assert_array_equal(run_in("xnnpack", rewritten, x), run_in("xnnpack", data, x))
    ours, theirs = versions(rewritten), versions(data)
    # The converter leaves 16-bit layers with weights at version 1, which cannot run them.
    assert ours == theirs or (
        mode == "int16" and all(ours[code] >= theirs[code] for code in theirs)
    )


def test_sizes_that_the_file_leaves_open():
    def network(tf, x):
        y = tf.nn.conv2d(x, constant(3, 3, 2, 2), 1, "VALID")
        places = tf.cast(tf.range(tf.shape(y)[2]), "float32")[:, None]
        return tf.image.resize(y + places, 2 * tf.shape(y)[1:3])

    model = lite.load(data := converted(network, (1, None, None, 2), mode="float32"))
    x, litert = constant(2, 5, 7, 2), interpreter(data, "xnnpack", shapes=[(1, 5, 7, 2)])
    assert_agree(model(x)[1:], litert.get_signature_runner()(inputs_0=x[1:])["output_0"])
    with pytest.raises(ValueError, match=r"expected inputs of shape \(1, None, None, 2\)"):
        model(x[..., :1])


def test_a_vector_of_any_length_is_no_batch():
    def network(tf, x):
        return tf.broadcast_to(tf.cumsum(x), tf.broadcast_dynamic_shape(tf.shape(x), [2, 1]))

    model = lite.load(converted(network, (None,), mode="float32"))
    assert_array_equal(model(np.float32([1, 2, 3])), [[1, 3, 6]] * 2)


def test_a_shape_that_depends_on_data_is_refused():
    def network(tf, x):
        return x[: tf.argmax(x, output_type="int32")]

    with pytest.raises(ValueError, match=r"layer strided_slice_.*depends on the model's inputs"):
        lite.load(converted(network, (5,), mode="float32"))
