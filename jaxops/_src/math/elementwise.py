"""What the elementwise ops share: broadcasting, precision, and derivatives given by hand."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from jaxops._src.base import convert, dtypes, halves
from jaxops._src.base.declaration import kernel
from jaxops._src.base.varying import varying_together

Elementwise: TypeAlias = Callable[..., jax.Array]


def apply(function: Elementwise, kind: dtypes.Kind, **operands: Any) -> jax.Array:
    """`function` of the operands, which get one shape and must have one dtype of `kind`."""
    return _kernel(function, *operands)(*convert.matched(kind, operands))


def broadcast(*operands: Any, function: Elementwise, names: tuple[str, ...]) -> jax.Array:
    """`apply`, for operands that are converted already. Errors call them by their `names`."""
    return _kernel(function, *names)(*operands)


@functools.lru_cache(maxsize=1024)
def _kernel(function: Elementwise, *names: str) -> Elementwise:
    """One for each function, since static arguments would slow every eager call down."""

    @kernel
    def elementwise(*operands: jax.Array) -> jax.Array:
        shapes = {name: operand.shape for name, operand in zip(names, operands, strict=True)}
        shape = convert.broadcast_shape(**shapes)
        return function(*(halves.broadcast_to(x, shape) for x in varying_together(*operands)))

    return elementwise


def widened(function: Elementwise) -> Elementwise:
    """Has a formula of several steps work on 16-bit floats in `float32`, and round once."""

    @functools.wraps(function)
    def rounded_once(*operands: jax.Array) -> jax.Array:
        dtype = operands[0].dtype
        return function(*(x.astype(dtypes.accumulator(dtype)) for x in operands)).astype(dtype)

    return rounded_once


def polynomial(coefficients: Sequence[float], x: jax.Array) -> jax.Array:
    """Horner's rule without a loop. The constant term comes first."""
    *lower, highest = coefficients
    return functools.reduce(lambda y, term: y * x + term, lower[::-1], jnp.full_like(x, highest))


def with_derivatives(*rules: Elementwise | None) -> Callable[[Elementwise], Elementwise]:
    """Gives a function one `rule(tangent, result, *operands)` for each operand, or `None` for 0.

    Unlike with `defjvps`, the rule of a constant operand never runs, and so an infinite slope there
    cannot spoil the others.
    """

    def decorate(function: Elementwise) -> Elementwise:
        differentiable = jax.custom_jvp(function)

        def jvp(operands: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
            result = differentiable(*operands)
            terms = [
                rule(tangent, result, *operands)
                for rule, tangent in zip(rules, tangents, strict=True)
                if rule is not None and not isinstance(tangent, SymbolicZero)
            ]
            return result, functools.reduce(jnp.add, terms or [jnp.zeros_like(result)])

        differentiable.defjvp(jvp, symbolic_zeros=True)
        return differentiable

    return decorate


def looping_slope(function: Elementwise, index: int, *operands: jax.Array) -> jax.Array:
    """The derivative by operand `index` of a function that has a `while_loop` in it.

    Such a loop has no reverse mode, so this and each higher derivative is taken in forward mode.
    """

    def slope(*operands: jax.Array) -> jax.Array:
        before, operand, after = operands[:index], operands[index], operands[index + 1 :]
        return jax.jvp(
            lambda x: function(*before, x, *after), (operand,), (jnp.ones_like(operand),)
        )[1]

    rules = (
        lambda tangent, _, *operands, i=i: tangent * looping_slope(slope, i, *operands)
        for i in range(len(operands))
    )
    return with_derivatives(*rules)(slope)(*operands)


@jax.custom_jvp
def without_slope_if(_condition: jax.Array, x: jax.Array) -> jax.Array:
    """`x`, with a derivative of NaN where a rule that uses it would give a wrong higher one."""
    return x


@without_slope_if.defjvp
def _nan_slope(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    condition, x = primals
    return without_slope_if(condition, x), tangents[1] * jnp.where(condition, jnp.nan, 1).astype(
        x.dtype
    )
