"""Sums, differences, products and powers."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, host, raw, strings, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import alias, kernel, op, version
from jaxops._src.math.elementwise import apply, broadcast, widened, with_derivatives

_SIGNED = dtypes.kind("a signed numeric type", "i1", "i2", "i4", "i8", dtypes.INEXACT)


@version("AddV2")
@op("Add", int64=("x", "y"), symbolic=symbolic.computed(np.add))
def add(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x + y`, broadcast. Both have one dtype; a Python number takes that of the other.

    Strings are joined, on the host.

    >>> ops.math.add(np.int8([1, 2]), 3)
    Array([4, 5], dtype=int8)
    >>> ops.math.add(["a", "b"], "c")
    array([b'ac', b'bc'], dtype=object)
    """
    if not isinstance(x, jax.Array) and (strings.holds_text(x) or strings.holds_text(y)):
        return _joined(host.text(x, "x"), host.text(y, "y"))
    return apply(lax.add, dtypes.NUMBER, x=x, y=y)


def _joined(x: np.ndarray, y: np.ndarray) -> Any:
    return np.add(x, y, out=np.empty(convert.broadcast_shape(x=x.shape, y=y.shape), object))


@op("AddN", int64=("inputs",))
def add_n(inputs: Sequence[TensorLike]) -> jax.Array:
    """The sum of a list of tensors of one shape and dtype.

    >>> ops.math.add_n([[1, 2], [10, 20], [100, 200]])
    Array([111, 222], dtype=int32)
    """
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"inputs must be a list of tensors, got {type(inputs).__name__}")
    if not inputs:
        raise ValueError("inputs must hold at least one tensor")
    named = {f"inputs[{index}]": term for index, term in enumerate(inputs)}
    terms = convert.matching(dtypes.NUMBER, **named)
    convert.require_same_shape(**dict(zip(named, terms, strict=True)))
    return _sum_of(*terms)


@kernel
@widened
def _sum_of(*terms: jax.Array) -> jax.Array:
    return functools.reduce(lax.add, terms)


@op("AccumulateNV2", int64=("inputs",), shape=raw.keyword("shape"))
def accumulate_n(
    inputs: Sequence[TensorLike], shape: Sequence[int | None] | None = None
) -> jax.Array:
    """`add_n`, with a check that the sum has `shape`, in which `None` or -1 is any size.

    >>> ops.math.accumulate_n([[1, 2], [10, 20]], shape=[None])
    Array([11, 22], dtype=int32)
    """
    total = add_n(inputs)
    convert.require_shape(total, "inputs", shape)
    return total


@op("Sub", int64=("x", "y"), float64=True, symbolic=symbolic.computed(np.subtract))
def sub(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x - y`, broadcast. Integers wrap around.

    Concrete `float64` operands, such as two timestamps, are subtracted before they are rounded.

    >>> ops.math.sub(np.float64(1_700_000_000.5), np.float64(1_700_000_000.0)).item()
    0.5
    """
    return apply(lax.sub, dtypes.NUMBER, x=x, y=y)


@op("Neg", int64=("x",), symbolic=symbolic.computed(np.negative))
def neg(x: TensorLike) -> jax.Array:
    """`-x`, for a signed type. The least integer has no opposite, and stays as it is.

    >>> ops.math.neg(np.int8([5, -128]))
    Array([  -5, -128], dtype=int8)
    """
    return apply(lax.neg, _SIGNED, x=x)


@op("Mul", int64=("x", "y"), symbolic=symbolic.computed(np.multiply))
def mul(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x * y`, broadcast. Integers wrap around.

    >>> ops.math.mul(np.uint8([3, 200]), 2)
    Array([  6, 144], dtype=uint8)
    """
    return apply(lax.mul, dtypes.NUMBER, x=x, y=y)


@op("MulNoNan")
def mul_no_nan(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x * y`, but 0 where `y` is 0, even if `x` is infinite or NaN.

    Such an `x` does not reach the gradient either.

    >>> ops.mul_no_nan([np.inf, np.nan, 2.0], [0.0, 0.0, 3.0])
    Array([0., 0., 6.], dtype=float32)
    """
    return apply(_mul_no_nan, dtypes.INEXACT, x=x, y=y)


@with_derivatives(
    lambda dx, _, _x, y: jnp.where(y == 0, 0, dx * y),
    lambda dy, _, x, y: dy * jnp.where((y == 0) & ~jnp.isfinite(x), 0, x),
)
def _mul_no_nan(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.where(y == 0, 0, x * y)


@op("Square", int64=("x",), symbolic=symbolic.computed(np.square))
def square(x: TensorLike) -> jax.Array:
    """The square `x * x` of each element. Integers wrap around.

    >>> ops.square(np.int8([-3, 16]))
    Array([9, 0], dtype=int8)
    """
    return apply(lax.square, dtypes.NUMBER, x=x)


@op("SquaredDifference", int64=("x", "y"))
def squared_difference(x: TensorLike, y: TensorLike) -> jax.Array:
    """`(x - y) * conj(x - y)`, broadcast. Complex operands give a complex result.

    >>> ops.math.squared_difference([1, 5], 3)
    Array([4, 4], dtype=int32)
    """
    return apply(_squared_difference, dtypes.NUMBER, x=x, y=y)


def _squared_difference(x: jax.Array, y: jax.Array) -> jax.Array:
    difference = x - y
    if jnp.iscomplexobj(difference):
        return (difference.real**2 + difference.imag**2).astype(x.dtype)
    return lax.square(difference)


@op("Pow", int64=("x", "y"))
def pow(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x` to the power `y`, broadcast.

    Integers wrap around. A negative integer exponent is an error, or gives 0 where it is traced.
    The gradient by `y` is 0 where a real `x` is not positive, and both gradients of `0 ** 0` are 0.

    >>> ops.math.pow([2, 3], 4)
    Array([16, 81], dtype=int32)
    """
    x, y = convert.matching(dtypes.NUMBER, x=x, y=y)
    if x.dtype in dtypes.INEXACT.dtypes:
        return broadcast(x, y, function=_power, names=("x", "y"))
    if x.size:
        require(lambda y: y >= 0, "an integer exponent must not be negative, got {}", y)
    return broadcast(x, y, function=_integer_power, names=("x", "y"))


def _power_by_base(dx: jax.Array, _: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    return dx * (y * _power(jnp.where((x == 0) & (y == 0), 1, x), y - 1))


def _power_by_exponent(dy: jax.Array, power: jax.Array, x: jax.Array, _: jax.Array) -> jax.Array:
    has_log = x != 0 if jnp.iscomplexobj(x) else x > 0
    return dy * (jnp.where(has_log, power, 0) * jnp.log(jnp.where(has_log, x, 1)))


@with_derivatives(_power_by_base, _power_by_exponent)
def _power(x: jax.Array, y: jax.Array) -> jax.Array:
    return lax.pow(x, y)


def _integer_power(x: jax.Array, y: jax.Array) -> jax.Array:
    """By repeated squaring. `jnp.power` reads only the lowest six bits of an exponent."""

    def use_lowest_bit(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        power, base, bits = state
        return jnp.where(bits & 1 == 1, power * base, power), base * base, bits >> 1

    start: tuple[jax.Array, ...] = ((y >= 0).astype(x.dtype), x, jnp.maximum(y, 0))
    return lax.while_loop(lambda state: state[2].any(), use_lowest_bit, start)[0]


subtract = alias(sub, "subtract")
negative = alias(neg, "negative")
multiply = alias(mul, "multiply")
multiply_no_nan = alias(mul_no_nan, "multiply_no_nan")
