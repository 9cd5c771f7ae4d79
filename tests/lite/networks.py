"""Models for the tests of files, made with `export` and with TensorFlow's converter."""

import functools
import warnings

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


def converted(function, *shapes, edges="int8", quantized=True):
    """`function(tf, *inputs)` through TensorFlow's converter. A batch size may be `None`."""
    tf, rng = tensorflow(), np.random.default_rng(0)
    module = tf.Module()
    specs = [tf.TensorSpec(shape) for shape in shapes]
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
        if quantized:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            names = [spec.name for spec in concrete.structured_input_signature[0]]
            converter.representative_dataset = lambda: (
                dict(zip(names, s, strict=True)) for s in samples
            )
            converter.inference_input_type = converter.inference_output_type = tf.as_dtype(edges)
        return converter.convert()


def schema():
    return import_or_skip("ai_edge_litert.schema_py_generated")


def unpacked(data):
    return schema().ModelT.InitFromPackedBuf(data)


def packed(model):
    builder = import_or_skip("flatbuffers").Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
