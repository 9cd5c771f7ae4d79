"""Convolutions and pools beside TensorFlow's, at the sizes of ResNet, MobileNet and ConvNeXt."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax

import jaxops as ops
from benchmarks.harness import (
    Side,
    in_tensorflow,
    jitted,
    raw_op,
    tf,
    with_gradients,
)
from benchmarks.sparse import normal


def both_passes(tf_op: str, static: dict[str, Any], **arrays: Any) -> Iterator[Side]:
    def call(raw_ops: Any, *operands: Any) -> Any:
        return getattr(raw_ops, tf_op)(**dict(zip(arrays, operands, strict=True)), **static)

    def on_tape(cotangent: Any, *operands: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(operands)
            result = call(tf.raw_ops, *operands)
        return result, *tape.gradient(result, operands, cotangent)

    forward = partial(call, ops.raw_ops)
    cotangent = normal(*jax.eval_shape(forward, *arrays.values()).shape)
    yield jitted("jaxops", with_gradients(forward), cotangent, *arrays.values())
    yield from in_tensorflow(on_tape, cotangent, *arrays.values())


def convolution(tf_op: str, shape: list[int], filter: list[int], stride: int) -> Any:
    static = dict(strides=[1, stride, stride, 1], padding="SAME")
    return tf_op, static, dict(input=normal(*shape), filter=normal(*filter))


def pool(tf_op: str, operand: str, size: int, stride: int) -> Any:
    static = dict(ksize=[1, size, size, 1], strides=[1, stride, stride, 1], padding="SAME")
    return tf_op, static, {operand: normal(8, 112, 112, 64)}


dense = partial(convolution, "Conv2D")
depthwise = partial(convolution, "DepthwiseConv2dNative")

LAYERS = {
    "conv2d 3x3, 8x56x56x64": partial(dense, [8, 56, 56, 64], [3, 3, 64, 64], 1),
    "conv2d 7x7, stride 2, 8x224x224x3": partial(dense, [8, 224, 224, 3], [7, 7, 3, 64], 2),
    "conv2d 1x1, 8x28x28x256": partial(dense, [8, 28, 28, 256], [1, 1, 256, 128], 1),
    "depthwise 3x3, 8x56x56x144": partial(depthwise, [8, 56, 56, 144], [3, 3, 144, 1], 1),
    "depthwise 3x3, stride 2": partial(depthwise, [8, 56, 56, 144], [3, 3, 144, 1], 2),
    "depthwise 7x7, 8x28x28x192": partial(depthwise, [8, 28, 28, 192], [7, 7, 192, 1], 1),
    "max_pool 2x2, 8x112x112x64": partial(pool, "MaxPool", "input", 2, 2),
    "max_pool 3x3, stride 2": partial(pool, "MaxPool", "input", 3, 2),
    "avg_pool 2x2": partial(pool, "AvgPool", "value", 2, 2),
    "avg_pool 3x3, stride 1": partial(pool, "AvgPool", "value", 3, 1),
}


def workload(sides: Any, layer: Any) -> Iterator[Side]:
    tf_op, static, arrays = layer()
    return sides(tf_op, static, **arrays)


WORKLOADS = {
    name + suffix: partial(workload, sides, layer)
    for name, layer in LAYERS.items()
    for suffix, sides in (("", raw_op), (", with gradients", both_passes))
}
