"""Ops that add a border."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, halves, raw, static, symbolic
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, version
from jaxops._src.base.strings import through_codes

Widths = tuple[tuple[int, int], ...]

_MIRRORS = ("REFLECT", "SYMMETRIC")
_MODES = ("CONSTANT", *_MIRRORS)


@through_codes("input", "constant_values")
def _pad_in_mode(input: Any, paddings: Any, constant_values: Any, mode: Any) -> jax.Array:
    mode = mode.upper() if isinstance(mode, str) else mode
    if static.choice(mode, "mode", _MODES) != "CONSTANT":
        if constant_values is not None:
            raise ValueError(f"mode {mode} takes no constant_values")
        return mirror_pad(input, paddings, mode)
    if constant_values is None:
        constant_values = np.zeros((), convert.tensor(input, "input").dtype)
    array, value = convert.matching(dtypes.ANY, input=input, constant_values=constant_values)
    value = convert.scalar(value, "constant_values")
    return _pad(array, value, widths=widths_of(paddings, "paddings", array.ndim))


@version("Pad", constant_values=raw.fixed(None), mode=raw.fixed("CONSTANT"))
@op(
    "PadV2",
    calls=_pad_in_mode,
    constant_values=raw.keyword("constant_values"),
    mode=raw.fixed("CONSTANT"),
)
def pad(
    input: TensorLike,
    paddings: TensorLike,
    constant_values: TensorLike | None = None,
    *,
    mode: str = "CONSTANT",
) -> jax.Array:
    """Puts `paddings[i] == (before, after)` copies of a scalar, by default 0, around each axis `i`.

    The other modes are those of `mirror_pad`.

    >>> ops.pad([1, 2], [[1, 2]], 9)
    Array([9, 1, 2, 9, 9], dtype=int32)
    """
    if isinstance(constant_values, str) and constant_values.upper() in _MODES:
        raise TypeError(
            f"the third argument is constant_values; pass mode={constant_values!r}, "
            "or give bytes to pad strings with that word"
        )
    return _pad_in_mode(input, paddings, constant_values, mode)


@op("MirrorPad", strings=("input",))
def mirror_pad(input: TensorLike, paddings: TensorLike, mode: str) -> jax.Array:
    """Pads with the mirror image of `input`. `SYMMETRIC` repeats the edge, and `REFLECT` does not.

    >>> ops.mirror_pad([1, 2, 3], [[2, 1]], "REFLECT")
    Array([3, 2, 1, 2, 3, 2], dtype=int32)
    """
    array, mode = convert.tensor(input, "input"), static.choice(mode, "mode", _MIRRORS)
    widths = widths_of(paddings, "paddings", array.ndim)
    _require_mirrors(array.shape, widths, mode)
    return _mirror_pad(array, widths=widths, mode=mode.lower())


@op("MirrorPadGrad", int64=("input",))
def mirror_pad_grad(input: TensorLike, paddings: TensorLike, mode: str) -> jax.Array:
    """The transpose of `mirror_pad`: it folds the borders of `input` back in, and adds them.

    >>> ops.mirror_pad_grad([1, 10, 20, 30], [[1, 0]], "REFLECT")
    Array([10, 21, 30], dtype=int32)
    """
    array = convert.tensor(input, "input", dtypes.NUMBER)
    mode, widths = (
        static.choice(mode, "mode", _MIRRORS),
        widths_of(paddings, "paddings", array.ndim),
    )
    inner = tuple(size - sum(pair) for size, pair in zip(array.shape, widths, strict=True))
    if any(symbolic.exceeds(0, size) for size in inner):
        raise ValueError(f"paddings {widths} exceed the shape of input, {array.shape}")
    _require_mirrors(inner, widths, mode)
    return _folded(array, widths=widths, edge=int(mode == "REFLECT"))


def widths_of(pairs: Any, name: str, count: int) -> Widths:
    """Reads `count` pairs of a width before and a width after."""
    static.require_concrete(pairs, name)
    if symbolic.holds(pairs):
        matrix = np.array(pairs, object)
    else:
        matrix = np.asarray(convert.tensor(pairs, name, dtypes.INTEGER))
    if matrix.shape != (count, 2) and (count or matrix.size):
        raise ValueError(f"{name} must have shape ({count}, 2), got {matrix.shape}")
    widths = static.integers(matrix.ravel(), name, 0)
    return tuple(zip(widths[::2], widths[1::2], strict=True))


def _require_mirrors(shape: tuple[int, ...], widths: Widths, mode: str) -> None:
    for axis, (size, pair) in enumerate(zip(shape, widths, strict=True)):
        most = size and size - int(mode == "REFLECT")
        if any(symbolic.exceeds(width, most) for width in pair):
            raise ValueError(f"{mode} can pad axis {axis} of {shape} by {most}, got {pair}")


@kernel
def _pad(x: jax.Array, value: jax.Array, *, widths: Widths) -> jax.Array:
    return halves.repeating(lambda x, value: lax.pad(x, value, [(*p, 0) for p in widths]), x, value)


@kernel
def _mirror_pad(x: jax.Array, *, widths: Widths, mode: str) -> jax.Array:
    return halves.repeating(lambda x: jnp.pad(x, widths, mode), x) if widths else x


@kernel
def _folded(x: jax.Array, *, widths: Widths, edge: int) -> jax.Array:
    """`edge` is how many elements at each end have no mirror image."""
    total = x.astype(dtypes.accumulator(x.dtype))
    for axis, (before, after) in enumerate(widths):
        size = x.shape[axis] - before - after
        head, total, tail = lax.split(total, (before, size, after), axis)
        for border, start in [(head, edge), (tail, size - edge - after)]:
            if width := border.shape[axis]:
                gaps = [
                    (start, size - start - width) if i == axis else (0, 0) for i in range(x.ndim)
                ]
                total += jnp.pad(jnp.flip(border, axis), gaps)
    return total.astype(x.dtype)
