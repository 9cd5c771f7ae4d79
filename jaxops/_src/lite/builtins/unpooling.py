"""MediaPipe's max pool that says where each largest value was, and the layer that puts it back."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from jaxops._src.base import convert
from jaxops._src.lite.builtins.options import Struct
from jaxops._src.lite.builtins.record import Builtin, Call, Form


def _window(call: Call, x: Any) -> tuple[int, int]:
    size, strides = (
        (call.options[f"{key}_h"], call.options[f"{key}_w"]) for key in ("filter", "stride")
    )
    if x.ndim != 4 or size != strides or min(size) < 1 or call.options["activation_code"]:
        raise ValueError("it needs images, windows that do not overlap, and no activation")
    return size


def _pool(call: Call, x: Any) -> list[jax.Array]:
    """A place counts the window's columns first. Only the other layer reads it."""
    rows, columns = _window(call, x)
    batch, height, width, channels = x.shape
    if height % rows or width % columns:
        raise ValueError(f"windows of {(rows, columns)} must divide images of {(height, width)}")
    blocks = x.reshape(batch, height // rows, rows, width // columns, columns, channels)
    taps = jax.lax.collapse(blocks.transpose(0, 1, 3, 5, 4, 2), 4)
    places = taps.argmax(-1, keepdims=True)
    return [jnp.take_along_axis(taps, places, -1)[..., 0], places[..., 0].astype(jnp.float32)]


def _unpool(call: Call, x: Any, places: Any) -> jax.Array:
    rows, columns = _window(call, x)
    convert.require_same_shape(values=x, places=places)
    is_there = jax.nn.one_hot(places.astype(jnp.int32), rows * columns, dtype=bool)
    blocks = jnp.where(is_there, x[..., None], 0).reshape(*x.shape, columns, rows)
    batch, height, width, channels = x.shape
    return blocks.transpose(0, 1, 5, 2, 4, 3).reshape(
        batch, height * rows, width * columns, channels
    )


# Windows that divide the image leave nothing to pad.
_OPTIONS = Struct("padding stride_w stride_h filter_w filter_h activation_code")

BUILTINS = [
    Builtin(
        "MaxPoolingWithArgmax2D",
        [Form("float32 -> float32 float32", _pool)],
        _OPTIONS,
        is_custom=True,
    ),
    Builtin(
        "MaxUnpooling2D", [Form("float32 float32 -> float32", _unpool)], _OPTIONS, is_custom=True
    ),
]
