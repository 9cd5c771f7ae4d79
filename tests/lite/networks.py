"""Models for the tests of files, made with `export` and with TensorFlow's converter."""

import functools
import tempfile
import warnings
from pathlib import Path

import numpy as np

from jaxops import lite
from jaxops.lite import QuantizationParams
from tests.support import import_or_skip, tensorflow


@functools.cache
def exported():
    """From floats of `(1, 6, 5, 2)` to 4 int8 logits."""
    rng = np.random.default_rng(0)
    first, second, last = (
        rng.normal(0, 0.4, s).astype("f") for s in [(4, 3, 3, 2), (1, 2, 2, 4), (4, 4)]
    )
    bias = rng.normal(0, 0.1, 4).astype("f")
    hidden, logits = QuantizationParams(0.04, -128), QuantizationParams(0.06, 3)

    def network(x):
        x = lite.quantize(x, QuantizationParams(0.03, -2))
        x = lite.conv_2d(x, first, bias, hidden, strides=(2, 1), activation="relu")
        x = lite.add(x, lite.depthwise_conv_2d(x, second, bias, logits), logits)
        x = lite.max_pool_2d(lite.pad(x, [(0, 0), (1, 0), (0, 1), (0, 0)]), 2)
        return lite.fully_connected(lite.mean(x, (1, 2), logits), last, bias, logits)

    return lite.export(network, np.zeros((1, 6, 5, 2), np.float32))


def converted(function, *shapes, mode="int8", edges="float32", held=None):
    """`function(tf, *inputs)` through TensorFlow's converter. A batch size may be `None`.

    `held` is what the function's variables belong to.
    """
    tf, rng = tensorflow(), np.random.default_rng(0)
    module = tf.Module()
    module.held, specs = held, [tf.TensorSpec(shape) for shape in shapes]
    module.call = tf.function(
        lambda *inputs: function(tf, *inputs), input_signature=specs, autograph=False
    )
    samples = [
        [rng.normal(size=[n or 1 for n in shape]).astype("f") for shape in shapes]
        for _ in range(20)
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        concrete = module.call.get_concrete_function()
        converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], module)
        converter.optimizations = [tf.lite.Optimize.DEFAULT] * (mode not in ("float32", "sparse"))
        converter.optimizations += [tf.lite.Optimize.EXPERIMENTAL_SPARSITY] * ("sparse" in mode)
        converter.target_spec.supported_types = [tf.float16] * ("float16" in mode)
        if "int" in mode:
            names = [spec.name for spec in concrete.structured_input_signature[0]]
            converter.representative_dataset = lambda: (
                dict(zip(names, s, strict=True)) for s in samples
            )
            converter.inference_input_type = converter.inference_output_type = tf.as_dtype(edges)
            converter._experimental_variable_quantization = True
        if mode == "int16":
            sets = tf.lite.OpsSet
            converter.target_spec.supported_ops = [
                sets.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8,
                sets.TFLITE_BUILTINS,
            ]
        return converter.convert()


def constant(*shape):
    return np.random.default_rng(shape).normal(0, 0.4, shape).astype(np.float32)


@functools.cache
def streaming(mode):
    """It takes two frames of 3 features, and remembers the last four."""
    tf = tensorflow()
    past = tf.Variable(np.full((1, 4, 3), 0.25, "f"))

    def step(tf, frames):
        window = tf.concat([past, frames], 1)
        past.assign(window[:, 2:])
        hidden = tf.tanh(tf.reshape(window, (1, 18)) @ constant(18, 8) + constant(8))
        return tf.nn.softmax(hidden @ constant(8, 2))

    return converted(step, (1, 2, 3), mode=mode, held=past)


@functools.cache
def looping():
    """A GRU of Keras, which becomes a loop that fills a list, and then a branch."""
    gru = tensorflow().keras.layers.GRU(4, return_sequences=True)
    gru.build((1, 7, 3))
    gru.set_weights([constant(*each.shape) for each in gru.weights])
    frozen = [tensorflow().constant(each.numpy()) for each in gru.weights]
    gru.cell.kernel, gru.cell.recurrent_kernel, gru.cell.bias = frozen

    def network(tf, x):
        y = gru(x)
        return tf.cond(x[0, 0, 0] > 0, lambda: y[:, -1] @ constant(4, 2), lambda: y[:, 2, :2])

    return converted(network, (1, 7, 3), mode="float32")


def schema():
    return import_or_skip("ai_edge_litert.schema_py_generated")


def unpacked(data):
    return schema().ModelT.InitFromPackedBuf(data)


def packed(model):
    builder = import_or_skip("flatbuffers").Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def operators(data):
    """The builtins of a file, in all its graphs."""
    model, names = (
        unpacked(data),
        {code: name for name, code in vars(schema().BuiltinOperator).items()},
    )
    codes = [
        model.operatorCodes[each.opcodeIndex] for part in model.subgraphs for each in part.operators
    ]
    return [names[code.builtinCode].lower() for code in codes]


def float_operators(data):
    """Those that read or give floats, but for the ways in and out of integers."""
    parts = unpacked(data).subgraphs
    ends = ((part, [*each.inputs, *each.outputs]) for part in parts for each in part.operators)
    has_floats = (
        any(i >= 0 and part.tensors[i].type == 0 for i in indices) for part, indices in ends
    )
    pairs = zip(operators(data), has_floats, strict=True)
    return [name for name, is_float in pairs if is_float and "quantize" not in name]


def saved(model, params=None):
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.tflite", params)
        return path.read_bytes()
