"""The cases of quantization and of LiteRT's layers. Many inputs lie next to a tie."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxops._src.check.case import Case, Data


def quantization(ops: Any, d: Data) -> Iterator[Case]:
    q, ends = ops.quantization, d.uniform(0.01, 9, 256)
    ties = (np.arange(-140, 140, dtype=np.float32)[:, None] + 0.5) * (2 * ends / 255)[None]
    x, end = ties[:, 0], np.asarray(ends[0])
    yield Case(
        "fake quant per channel",
        q.fake_quant_with_min_max_vars_per_channel,
        (ties, -ends, ends),
        functools.partial(_fake_quant, divides=False),
        exact=True,
    )
    yield Case(
        "fake quant per tensor",
        q.fake_quant_with_min_max_vars,
        (np.resize(x, 2**19), np.asarray(-end), end),
        functools.partial(_fake_quant, divides=True),
        exact=True,
    )
    yield Case(
        "quantize, SCALED",
        lambda x, ends: q.quantize(x, -ends, ends, np.int8, 1, mode="SCALED").output,
        (ties, ends),
        lambda x, ends: _half_away(x * (127 / ends)).clip(-128, 127),
        exact=True,
    )
    for mode in ("MIN_COMBINED", "MIN_FIRST"):

        def there_and_back(x: Any, end: Any, mode: str = mode) -> Any:
            quantized = q.quantize(x, -end, end, np.uint8, mode=mode)
            return quantized, q.dequantize(*quantized, mode=mode)

        yield Case(f"quantize and dequantize, {mode}", there_and_back, (x, end), exact=True)
    yield Case(
        "quantize_and_dequantize",
        lambda x, ends: q.quantize_and_dequantize(x, -ends, ends, axis=1),
        (ties, ends),
        exact=True,
    )
    a, b = (d.integers(0, 256, 64, 64, dtype=np.uint8) for _ in range(2))
    yield Case(
        "quantized_matmul",
        lambda a, b: ops.linalg.quantized_matmul(a, b, -5.0, 250.0, -200.0, 55.0).out,
        (a, b),
        lambda a, b: (a.astype(int) - 5) @ (b.astype(int) - 200),
        exact=True,
    )
    yield Case(
        "requantize",
        lambda sums, end: q.requantize(sums, -900 * end, 900 * end, -end, end, np.uint8),
        (d.integers(-(2**21), 2**21, 4096), end),
        exact=True,
    )


def lite(ops: Any, d: Data) -> Iterator[Case]:
    params, tensor = ops.lite.QuantizationParams, ops.lite.QuantizedTensor
    scale, fine, coarse = map(np.float32, (0.0371, 0.0043, 0.21))
    x, weights = d.integers(-128, 128, 2, 12, 12, 8), d.integers(-127, 128, 16, 3, 3, 8)
    x, weights, bias = x.astype(np.float32), weights.astype(np.float32), d.integers(-999, 999, 16)

    def given(values: Any) -> Any:
        return tensor(values, params(scale, 3))

    def rescaled(sums: np.ndarray) -> np.ndarray:
        return (np.rint(np.float32(sums + bias) * (scale * fine / coarse)) - 7).clip(-128, 127)

    def weighted(layer: Any, **options: Any) -> Any:
        output = params(coarse, -7)
        return lambda x, w: layer(given(x), tensor(w, params(fine)), bias, output, **options).values

    def convolved(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        windows = sliding_window_view(np.int64(x - 3), (3, 3), (1, 2))
        return rescaled(np.einsum("bhwcij,oijc->bhwo", windows, np.int64(weights)))

    real = (np.arange(-128, 128, dtype=np.float32)[:, None] + 0.5) * (
        many := d.uniform(0.01, 1, 64)
    )
    yield Case(
        "quantize",
        lambda x, scales: ops.lite.quantize(x, params(scales, axis=1), runtime="reference").values,
        (real, many),
        lambda x, scales: _half_away(x / scales).clip(-128, 127),
        exact=True,
    )
    yield Case(
        "fully_connected",
        weighted(ops.lite.fully_connected),
        (x.reshape(-1, 72), weights.reshape(16, 72)),
        lambda x, weights: rescaled((x - 3).astype(int) @ weights.astype(int).T),
        exact=True,
    )
    convolution = weighted(ops.lite.conv_2d, padding="VALID")
    yield Case("conv_2d", convolution, (x, weights), convolved, exact=True)
    convolution = weighted(ops.lite.conv_2d, strides=2, runtime="reference")
    yield Case("conv_2d, reference", convolution, (x, weights), exact=True)
    convolution = weighted(ops.lite.depthwise_conv_2d, runtime="micro")
    yield Case("depthwise_conv_2d", convolution, (x, weights[:2].reshape(1, 3, 3, 16)), exact=True)
    for name, known in [("tanh", _tanh_levels), ("logistic", _logistic_levels)]:
        yield Case(
            name,
            lambda x, scale, name=name: getattr(ops.lite, name)(tensor(x, params(scale))).values,
            (np.arange(-128, 128, dtype=np.float32), np.asarray(scale)),
            known,
            exact=True,
        )
    layers = {
        "add": lambda x: ops.lite.add(x, ops.lite.transpose(x, (0, 2, 1, 3)), params(0.06, 1)),
        "mul": lambda x: ops.lite.mul(x, x, params(0.15, -128)),
        "mean": lambda x: ops.lite.mean(x, (1, 2), params(0.01)),
        "average_pool_2d": lambda x: ops.lite.average_pool_2d(x, 3),
        "max_pool_2d": lambda x: ops.lite.max_pool_2d(x, 2),
        "softmax": lambda x: ops.lite.softmax(x, runtime="reference"),
    }
    for name, layer in layers.items():
        yield Case(name, lambda x, layer=layer: layer(given(x)).values, (x,), exact=True)


def _half_away(x: np.ndarray) -> np.ndarray:
    return np.trunc(x.astype(np.float64) + np.copysign(0.5, x)).astype(x.dtype)


def _fake_quant(x: np.ndarray, low: np.ndarray, high: np.ndarray, *, divides: bool) -> np.ndarray:
    step, inverse = (high - low) / 255, 255 / (high - low)
    zero = _half_away(-low / step)
    start, stop = -zero * step, (255 - zero) * step
    shifted = x.clip(start, stop) - start
    steps = shifted / step if divides else shifted * inverse
    return np.floor(steps - np.floor(-start * inverse + 0.5) + 0.5) * step


def _tanh_levels(x: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return _half_away(128 * np.tanh(np.float64(x * scale))).clip(-128, 127)


def _logistic_levels(x: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return _half_away(256 / (1 + np.exp(-np.float64(x * scale)))).clip(0, 255) - 128
