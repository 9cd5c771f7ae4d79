"""Ops that make a backward pass, stand in one, or forbid one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.array.identities import identity
from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.errors import running_op
from jaxops._src.math import reductions


@op()
def gradients(function: Callable[..., Any], xs: Any, grad_ys: Any = None) -> list[Any]:
    """The gradients of the sum of `function(*xs)` by each of `xs`, as `tf.gradients` gives them.

    `xs` is a list of arrays or pytrees, or one of them. `grad_ys` weights the outputs, and has
    their structure and shapes. An integer has the gradient `None`. For complex numbers the
    convention is TensorFlow's, which is the conjugate of JAX's.

    >>> ops.gradients(lambda x, n: x**n, [jnp.array([1.0, 3.0]), 2])
    [Array([2., 6.], dtype=float32), None]
    """
    if not callable(function):
        raise TypeError(f"function must be callable, as an array has no graph; got {function!r}")
    ys, backward = jax.vjp(function, *(xs if isinstance(xs, list | tuple) else [xs]))

    def cotangent(y: jax.Array, weight: Any = None) -> Any:
        if not jnp.issubdtype(y.dtype, jnp.inexact):
            return np.zeros(y.shape, jax.dtypes.float0)
        if weight is None:
            return jnp.ones_like(y)
        _, weight = convert.matching(dtypes.ANY, y=y, grad_ys=weight)
        convert.require_same_shape(y=y, grad_ys=weight)
        return jnp.conj(weight)

    slopes = backward(jax.tree.map(cotangent, ys, *[grad_ys] * (grad_ys is not None)))
    return jax.tree.map(lambda s: None if s.dtype == jax.dtypes.float0 else s.conj(), list(slopes))


@op("TileGrad", int64=("input",))
def tile_grad(input: TensorLike, multiples: Sequence[int]) -> jax.Array:
    """The gradient of `tile`: the sum of the `multiples[i]` tiles along each axis `i`."""
    array = convert.tensor(input, "input", dtypes.NUMBER)
    counts = static.integers(multiples, "multiples", 1)
    pairs = list(zip(counts, array.shape, strict=False))
    if len(counts) != array.ndim or any(size % count for count, size in pairs):
        raise ValueError(f"multiples must divide each size of {array.shape}, got {counts}")
    tiles = jnp.reshape(array, [part for count, size in pairs for part in (count, size // count)])
    return reductions.sum(tiles, tuple(range(0, tiles.ndim, 2)))


@op("PreventGradient", strings=("input",))
def prevent_gradient(input: TensorLike, *, message: str = "") -> jax.Array:
    """Returns `input`, and makes any derivative through it a `TypeError` that gives `message`.

    >>> jax.grad(lambda x: ops.train.prevent_gradient(x, message="It is a label."))(1.0)
    Traceback (most recent call last):
    TypeError: prevent_gradient: this value must not be differentiated. It is a label...
    """
    reason = message.decode() if isinstance(message, bytes) else message

    def refuse(*_: Any) -> NoReturn:
        name = "" if running_op.get() else "prevent_gradient: "  # Or the op's wrapper adds it.
        raise TypeError(f"{name}this value must not be differentiated. {reason}".strip())

    guarded = jax.custom_jvp(lambda x: x)
    guarded.defjvp(refuse)
    return guarded(identity(input))
