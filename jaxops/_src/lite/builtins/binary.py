"""Arithmetic, comparisons and selection, on inputs that broadcast."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert
from jaxops._src.lite import layer
from jaxops._src.lite.arithmetic import fixed_point
from jaxops._src.lite.arithmetic.rescaling import InFixedPoint
from jaxops._src.lite.builtins.options import Table
from jaxops._src.lite.builtins.record import (
    Builtin,
    Call,
    Compute,
    Form,
    Scales,
    Site,
    any_type,
    on_integers,
    plain,
)
from jaxops._src.lite.layers import elementwise
from jaxops._src.lite.params import used_scale
from jaxops._src.lite.tensor import QuantizedTensor
from jaxops._src.math import arithmetic, bitwise, comparison, division, selection, trigonometry

_NUMBERS = dict.fromkeys(("float32", "int32", "int64"), 1)


def aligned_steps(*tensors: QuantizedTensor) -> list[jax.Array]:
    """Each tensor's steps from its zero point, with as many axes as the others."""
    rank = len(convert.broadcast_shape(**{f"input {n}": x.shape for n, x in enumerate(tensors)}))
    return [lax.broadcast_to_rank(jnp.asarray(layer.steps_of(x)), rank) for x in tensors]


def _fused(function: Callable[..., Any]) -> Compute:
    def compute(call: Call, a: Any, b: Any) -> Any:
        return layer.activated(function(a, b), call.options["activation"])

    return compute


def _integer_sum(sign: int) -> Compute:
    def in_powers_of_two(call: Call, a: QuantizedTensor, b: QuantizedTensor) -> jax.Array:
        shifts = (round(math.log2(call.output.scale / x.params.scale)) for x in (a, b))
        left, right = map(fixed_point.shift_right, aligned_steps(a, b), shifts)
        return left + sign * right

    def compute(call: Call, a: Any, b: Any) -> jax.Array:
        if _has_scales_for_shifts(call):
            real = _fused(arithmetic.add if sign == 1 else arithmetic.subtract)
            return on_integers(in_powers_of_two, real)(call, a, b)
        tensors, activation = (call.tensor(0, a), call.tensor(1, b)), call.options["activation"]
        return elementwise.summed(*tensors, call.output, activation, call.runtime, sign=sign)

    return compute


def _has_scales_for_shifts(call: Call) -> bool:
    """The interpreter has an older int16 sum, for scales that are powers of two."""
    if call.outputs[0].type != "int16" or call.runtime == "micro":
        return False
    powers = [math.log2(info.grid.scale.max()) for info in (*call.inputs, *call.outputs)]
    are_whole = all(abs(power - round(power)) < 1e-3 for power in powers)
    return call.options["pot_scale_int16"] and are_whole and round(max(powers)) == round(powers[2])


def _integer_product(call: Call, a: Any, b: Any) -> jax.Array:
    tensors = call.tensor(0, a), call.tensor(1, b)
    return elementwise.multiplied(*tensors, call.output, call.options["activation"], call.runtime)


def _quotient_steps(call: Call, a: QuantizedTensor, b: QuantizedTensor) -> jax.Array:
    top, bottom = jnp.broadcast_arrays(*aligned_steps(a, b))
    call.require((bottom != 0).all(), "it divides by zero")
    top = top * jnp.sign(bottom)
    fraction, bits = fixed_point.reciprocal(abs(bottom))
    headroom = lax.clz(jnp.where(top < 0, ~top, top)) - 1
    ratio = np.float64(a.params.scale) / (
        np.float64(b.params.scale) * np.float64(call.output.scale)
    )
    mantissa, shift = InFixedPoint.of_number(ratio)
    unscaled = fixed_point.multiply(fixed_point.multiply(top << headroom, fraction), mantissa)
    count = bits + headroom - shift
    return jnp.where(count > 31, 0, fixed_point.shift_right(unscaled, count.clip(0, 31)))


def _integer_division(function: Compute) -> Compute:
    def compute(call: Call, a: Any, b: Any) -> Any:
        call.require((b != 0).all(), "it divides by zero")
        return function(call, a, b)

    return compute


def _squared_difference_steps(call: Call, a: QuantizedTensor, b: QuantizedTensor) -> jax.Array:
    headroom, common = 7 * (a.params.dtype == np.int8), 2 * max(a.params.scale, b.params.scale)
    left, right = (
        InFixedPoint.of(x.params.scale, 1.0, common)(steps << headroom)
        for x, steps in zip((a, b), aligned_steps(a, b), strict=True)
    )
    return InFixedPoint.of(common, common, 4**headroom * call.output.scale)((left - right) ** 2)


def _comparison(name: str, function: Callable[..., Any], **later: int) -> Builtin:
    def rescaled(call: Call, *operands: Any) -> Any:
        tensors = [call.tensor(place, x) for place, x in enumerate(operands)]
        pairs = zip(tensors, aligned_steps(*tensors), strict=True)
        return function(*(InFixedPoint.of_number(x.params.scale)(steps << 8) for x, steps in pairs))

    scaled = dict(quint8=1, qint8=2)
    if name in ("equal", "not_equal"):  # The others compare the stored integers of int16.
        scaled["qint16"] = later["int16"]
    raw = Form("T T -> bool", plain(function), any_type(int8=2, **later))
    return Builtin(name, [Form("T T -> bool", rescaled, scaled), raw])


def _when_broadcast_past_rank_4(version: int) -> Callable[[Site], int]:
    return lambda site: version * (site.rank > 4 and site.inputs[0].shape != site.inputs[1].shape)


def _sum_version(in_int16: int, past_rank_4: int) -> Callable[[Site], int]:
    def version(site: Site) -> int:
        is_general = site.outputs[0].kind == "qint16" and not site.options["pot_scale_int16"]
        return max(in_int16 * is_general, _when_broadcast_past_rank_4(past_rank_4)(site))

    return version


def _product_version(site: Site) -> int:
    if not site.outputs[0].is_quantized:
        return 1
    a, b, output = (used_scale(info.grid) for info in (*site.inputs, *site.outputs))
    return 3 * bool(np.all(a * b >= output))


def _select(_: Call, condition: Any, a: Any, b: Any) -> jax.Array:
    """A condition of rank 1 picks along the first axis."""
    ones = (1,) * (a.ndim - 1) * (condition.ndim == 1)
    return selection.select_v2(condition.reshape(condition.shape + ones), a, b)


def _simple(
    name: str, function: Callable[..., Any], versions: dict[str, int], **more: Any
) -> Builtin:
    return Builtin(name, [Form("T T -> T", plain(function), versions)], **more)


def _whole_division(
    name: str, function: Callable[..., Any], in_floats: int, in_bytes: int
) -> Builtin:
    integers = dict(int32=1, int64=1, int8=in_bytes, int16=in_bytes)
    forms = [
        Form("float32 float32 -> float32", plain(function), in_floats),
        Form("T T -> T", _integer_division(plain(function)), integers),
    ]
    return Builtin(name, forms)


_extreme = functools.partial(
    _simple,
    versions=_NUMBERS | dict(uint8=1, int8=2, int16=4),
    version=_when_broadcast_past_rank_4(3),
    scales=Scales.SHARED,
)

BUILTINS = [
    Builtin(
        "add",
        [
            Form("T T -> T", _integer_sum(1), dict(quint8=1, qint8=2, qint16=1)),
            Form("T T -> T", _fused(arithmetic.add), _NUMBERS | dict(int64=4, int16=5)),
        ],
        Table("Add", "activation pot_scale_int16"),
        version=_sum_version(in_int16=3, past_rank_4=1),
        scales=Scales.OWN,
    ),
    Builtin(
        "sub",
        [
            Form("T T -> T", _integer_sum(-1), dict(quint8=1, qint8=2, qint16=1)),
            Form("T T -> T", _fused(arithmetic.subtract), _NUMBERS | dict(int64=4)),
        ],
        Table("Sub", "activation pot_scale_int16"),
        version=_sum_version(in_int16=5, past_rank_4=3),
        scales=Scales.OWN,
    ),
    Builtin(
        "mul",
        [
            Form("T T -> T", _integer_product, dict(quint8=1, qint8=2, qint16=4)),
            Form(
                "T T -> T",
                _fused(arithmetic.multiply),
                _NUMBERS | dict(int64=5, complex64=6, int16=7, uint32=7),
            ),
        ],
        Table("Mul", "activation"),
        version=_product_version,
        scales=Scales.OWN,
    ),
    Builtin(
        "div",
        [
            Form("float32 float32 -> float32", _fused(division.div)),
            Form("int32 int32 -> int32", _integer_division(_fused(division.truncate_div))),
            Form(
                "T T -> T",
                on_integers(_quotient_steps, _fused(division.div)),
                dict(quint8=1, qint8=1, qint16=1),
            ),
        ],
        Table("Div", "activation"),
        version=_when_broadcast_past_rank_4(2),
    ),
    Builtin(
        "squared_difference",
        [
            Form("T T -> T", plain(arithmetic.squared_difference), dict(float32=1, int32=1)),
            Form(
                "T T -> T",
                on_integers(_squared_difference_steps, plain(arithmetic.squared_difference)),
                dict(qint8=2, qint16=2),
            ),
        ],
        scales=Scales.OWN,
        takes_int16=False,
    ),
    _whole_division("floor_div", division.floor_div, in_floats=2, in_bytes=3),
    _whole_division("floor_mod", division.floor_mod, in_floats=1, in_bytes=2),
    _extreme("maximum", selection.maximum),
    _extreme("minimum", selection.minimum),
    _simple("pow", arithmetic.pow, dict(float32=1, int32=1)),
    _simple("atan2", trigonometry.atan2, dict(float32=1)),
    _simple("logical_and", comparison.logical_and, dict(bool=1)),
    _simple("logical_or", comparison.logical_or, dict(bool=1)),
    *(
        _simple(
            name,
            function,
            dict.fromkeys(("int8", "uint8", "int16", "uint16", "int32", "uint32"), 1),
        )
        for name, function in dict(
            bitwise_xor=bitwise.bitwise_xor, right_shift=bitwise.right_shift
        ).items()
    ),
    Builtin(
        "add_n",
        [Form("T T T* -> T", lambda _, *xs: arithmetic.add_n(xs), dict(float32=1, int32=1))],
    ),
    _comparison("equal", comparison.equal, int16=5),
    _comparison("not_equal", comparison.not_equal, int16=4),
    _comparison("less", comparison.less, int16=3),
    _comparison("less_equal", comparison.less_equal),
    _comparison("greater", comparison.greater),
    _comparison("greater_equal", comparison.greater_equal, int16=3),
    Builtin(
        "select",
        [Form("bool T T -> T", _select, any_type(int8=2, uint32=4))],
        version=lambda site: 3 * (site.rank == 5),
        scales=Scales.SHARED,
    ),
    Builtin(
        "select_v2",
        [Form("bool T T -> T", plain(selection.select_v2), any_type(uint32=2))],
        scales=Scales.SHARED,
    ),
]
