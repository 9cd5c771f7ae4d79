"""The cases of network layers, images and sound."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxops._src.check.case import Case, Data
from jaxops._src.check.dense import in_full_precision


def layers(ops: Any, d: Data) -> Iterator[Case]:
    nn, x, filter = ops.nn, d.normal(2, 16, 16, 8), d.normal(3, 3, 8, 4)
    logits, labels = d.normal(64, 100), d.integers(0, 100, 64)

    def convolved(x: np.ndarray, filter: np.ndarray) -> np.ndarray:
        return np.einsum("bhwcij,ijco->bhwo", _windows(x, 3), filter)

    def convolution(x: Any, filter: Any) -> Any:
        return nn.conv2d(x, filter, 1, "VALID")

    yield Case("conv2d", in_full_precision(convolution), (x, filter), convolved)
    yield Case(
        "conv2d of integers", convolution, (np.int32(99 * x), np.int32(99 * filter)), convolved
    )
    yield Case(
        "depthwise_conv2d_native",
        in_full_precision(lambda x, filter: nn.depthwise_conv2d_native(x, filter, 1, "VALID")),
        (x, filter[..., :1]),
        lambda x, filter: np.einsum("bhwcij,ijc->bhwc", _windows(x, 3), filter[..., 0]),
    )
    for size in (2, 12):
        yield Case(
            f"max_pool of {size} x {size}",
            lambda x, size=size: nn.max_pool(x, size, 1, "VALID"),
            (x,),
            lambda x, size=size: _windows(x, size).max((4, 5)),
        )
    yield Case(
        "avg_pool",
        lambda x: nn.avg_pool(x, 3, 1, "VALID"),
        (x,),
        lambda x: _windows(x, 3).mean((4, 5)),
    )
    yield Case(
        "fused_batch_norm",
        lambda x, scale: nn.fused_batch_norm(x, scale, scale, epsilon=0.01).y,
        (x, d.normal(8)),
        lambda x, s: (x - x.mean((0, 1, 2))) / np.sqrt(x.var((0, 1, 2)) + 0.01) * s + s,
    )
    yield Case("softmax", nn.softmax, (logits,), _softmax)
    yield Case(
        "sparse_softmax_cross_entropy_with_logits",
        lambda *given: nn.sparse_softmax_cross_entropy_with_logits(*given).loss,
        (logits, labels),
        lambda logits, labels: -np.log(_softmax(logits)[np.arange(64), labels]),
    )
    spelled = ops.sparse.SparseTensor.from_dense(d.integers(1, 9, 4, 5))
    yield Case("ctc_loss", lambda x: nn.ctc_loss(x, spelled, [30] * 4).loss, (d.normal(30, 4, 10),))


def images(ops: Any, d: Data) -> Iterator[Case]:
    image, x = ops.image, d.uniform(0, 1, 2, 48, 48, 3)
    corners = d.uniform(0, 0.7, 300, 2)
    boxes, scores = np.hstack([corners, corners + d.uniform(0.1, 0.3, 300, 2)]), d.normal(300)
    yield Case(
        "resize_area",
        lambda x: image.resize_area(x, (3, 3)),
        (x,),
        lambda x: x.reshape(2, 3, 16, 3, 16, 3).mean((2, 4)),
    )
    yield Case("resize_bilinear", lambda x: image.resize_bilinear(x, (31, 70)), (x,))
    yield Case("resize_bicubic", lambda x: image.resize_bicubic(x, (31, 70)), (x,))
    yield Case(
        "scale_and_translate",
        lambda x: ops.scale_and_translate(x, (12, 20), [0.25, 0.4], [0.0, 0.5]),
        (x,),
    )
    yield Case(
        "crop_and_resize",
        lambda x, boxes: image.crop_and_resize(x, boxes, np.arange(8) % 2, (7, 7)),
        (x, boxes[:8]),
    )
    yield Case(
        "rgb_to_hsv and back", lambda x: image.hsv_to_rgb(image.rgb_to_hsv(x)), (x,), np.copy
    )
    yield Case(
        "non_max_suppression",
        lambda *given: image.non_max_suppression(*given, 50, pad_to_max_output_size=True),
        (boxes, scores),
        exact=True,
    )
    yield Case(
        "mfcc",
        lambda sound: ops.audio.mfcc(
            ops.audio.audio_spectrogram(sound, 400, 160, magnitude_squared=True), 16_000
        ),
        (d.uniform(-1, 1, 4000, 1),),
    )


def _windows(x: np.ndarray, size: int) -> np.ndarray:
    return sliding_window_view(x, (size, size), (1, 2))


def _softmax(logits: np.ndarray) -> np.ndarray:
    return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
