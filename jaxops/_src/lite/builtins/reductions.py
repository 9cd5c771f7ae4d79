"""Reductions over axes, windows and segments, and the search for the largest."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import ieee, static
from jaxops._src.lite import layer
from jaxops._src.lite.arithmetic.window import Window
from jaxops._src.lite.builtins.options import Table
from jaxops._src.lite.builtins.record import (
    Builtin,
    Call,
    Compute,
    Form,
    Scales,
    on_integers,
    require_size,
)
from jaxops._src.lite.layers import pooling
from jaxops._src.lite.tensor import QuantizedTensor
from jaxops._src.math import cumulative, reductions, segments
from jaxops._src.nn.average_pooling import avg_pool
from jaxops._src.nn.max_pooling import max_pool
from jaxops._src.nn.ranking import top_k

_NUMBERS = dict.fromkeys(("float32", "int32", "int64"), 1)
_QUANTIZED = dict(quint8=1, qint8=2, qint16=3)
_ORDERED = _NUMBERS | dict(uint8=1, int8=2, int16=3)


def _axes(x: Any, axes: Any) -> tuple[int, ...]:
    """An axis may be named twice, and a scalar ignores them."""
    return tuple({static.axis(each, "axis", x.ndim) for each in axes.ravel().tolist() if x.ndim})


def _over_axes(function: Callable[..., Any]) -> Compute:
    return lambda call, x, axes: function(x, _axes(x, axes), **call.options)


def _integer_mean(call: Call, x: Any, axes: Any) -> jax.Array:
    arguments = call.output, _axes(x, axes), call.options["keep_dims"], call.runtime
    return pooling.reduced(call.tensor(0, x), *arguments, is_mean=True)


def _integer_sum(call: Call, x: Any, axes: Any) -> jax.Array:
    if call.runtime == "xnnpack" and call.inputs[0].type == "int16":
        return on_integers(_optimized_sum_steps, _over_axes(reductions.reduce_sum))(call, x, axes)
    arguments = call.output, _axes(x, axes), call.options["keep_dims"], call.runtime
    return pooling.reduced(call.tensor(0, x), *arguments, is_mean=False)


def _optimized_sum_steps(call: Call, x: QuantizedTensor, axes: Any) -> jax.Array:
    sums = layer.steps_of(x).sum(_axes(x, axes), jnp.int32, keepdims=call.options["keep_dims"])
    return ieee.round_half_away(sums.astype(jnp.float32) * (x.params.scale / call.output.scale))


def _reducer(
    name: str,
    function: Callable[..., Any],
    versions: dict[str, int],
    *first: Form,
    scales: Scales | None = None,
) -> Builtin:
    forms = [*first, Form("T index -> T", _over_axes(function), versions)]
    return Builtin(name, forms, Table("Reducer", "keep_dims"), static=(1,), scales=scales)


def _arg_extreme(name: str, table: str, function: Callable[..., Any]) -> Builtin:
    def compute(_: Call, x: Any, axis: Any) -> jax.Array:
        return function(x.astype(np.uint8) if x.dtype == bool else x, axis.item(), dtype=np.int32)

    form = Form("T index -> index", compute, _NUMBERS | dict(uint8=1, int8=2, bool=3))
    return Builtin(name, [form], Table(table, "output_type"), static=(1,), scales=Scales.SHARED)


def _pool(name: str, real: Callable[..., Any], integers: Compute | None = None) -> Builtin:
    def window_of(call: Call, x: Any) -> Window:
        if x.ndim != 4:
            raise ValueError(f"its input must have rank 4, got shape {x.shape}")
        size, strides, padding = (
            call.options[key] for key in ("filter_size", "strides", "padding")
        )
        window = Window.of(x.shape, size, strides, padding)
        require_size([math.prod(window.size), *window.output_size(x.shape)])
        return window

    def in_floats(call: Call, x: Any) -> jax.Array:
        size, strides, _, padding = window_of(call, x)
        pooled = real(x, (1, *size, 1), (1, *strides, 1), padding)
        return layer.activated(pooled, call.options["activation"])

    def in_integers(call: Call, x: Any) -> jax.Array:
        assert integers is not None
        return integers(
            call,
            call.tensor(0, x),
            window=window_of(call, x),
            activation=call.options["activation"],
        )

    forms = [Form("float32 -> float32", in_floats)]
    forms += [Form("T -> T", in_integers, _QUANTIZED)] * (integers is not None)
    return Builtin(
        name,
        forms,
        Table("Pool2D", "padding strides filter_size activation"),
        scales=Scales.SHARED if integers else None,
    )


def _root_mean_square(x: jax.Array, *window: Any) -> jax.Array:
    squares = avg_pool(x * x, *window)
    return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares)))


def _segment_sum(_: Call, x: Any, ids: Any) -> jax.Array:
    return segments.segment_sum(x, ids, num_segments=int(ids.max(initial=-1)) + 1)


def _unsorted(name: str) -> Builtin:
    def compute(call: Call, x: Any, ids: Any, count: Any) -> jax.Array:
        call.require((ids < count.item()).all(), "a segment id is out of range")
        return getattr(segments, name)(x, ids, count.item())

    return Builtin(
        name, [Form("T int32 int32 -> T", compute, dict(float32=1, int32=1))], static=(2,)
    )


BUILTINS = [
    _reducer(
        "mean",
        reductions.reduce_mean,
        _NUMBERS,
        Form("T index -> T", _integer_mean, _QUANTIZED),
        scales=Scales.OWN,
    ),
    _reducer(
        "sum",
        reductions.reduce_sum,
        _NUMBERS,
        Form("T index -> T", _integer_sum, _QUANTIZED | dict(qint16=1)),
        scales=Scales.OWN,
    ),
    _reducer("reduce_prod", reductions.reduce_prod, _NUMBERS),
    _reducer("reduce_max", reductions.reduce_max, _ORDERED, scales=Scales.SHARED),
    _reducer("reduce_min", reductions.reduce_min, _ORDERED, scales=Scales.SHARED),
    _reducer("reduce_any", reductions.reduce_any, dict(bool=1)),
    _reducer("reduce_all", reductions.reduce_all, dict(bool=1)),
    _arg_extreme("arg_max", "ArgMax", reductions.argmax),
    _arg_extreme("arg_min", "ArgMin", reductions.argmin),
    Builtin(
        "topk_v2",
        [Form("T int32|int16 -> T int32|int16", lambda _, x, k: top_k(x, k.item()), _ORDERED)],
        static=(1,),
        version=lambda site: 3 * ("int16" in (site.inputs[1].type, site.outputs[1].type)),
        scales=Scales.SHARED,
    ),
    Builtin(
        "cumsum",
        [
            Form(
                "T int32 -> T",
                lambda call, x, axis: cumulative.cumsum(x, axis.item(), **call.options),
                _NUMBERS,
            )
        ],
        Table("Cumsum", "exclusive reverse"),
        static=(1,),
    ),
    _pool(
        "average_pool_2d", avg_pool, lambda _, x, **options: pooling.average_pooled(x, **options)
    ),
    _pool(
        "max_pool_2d",
        max_pool,
        lambda call, x, **options: pooling.max_pooled(
            x, **options, runtime=layer.kernels_for(x, call.runtime)
        ),
    ),
    _pool("l2_pool_2d", _root_mean_square),
    Builtin(
        "segment_sum", [Form("T int32 -> T", _segment_sum, dict(float32=1, int32=1))], static=(1,)
    ),
    *(_unsorted(f"unsorted_segment_{name}") for name in ("sum", "prod", "max", "min")),
]
