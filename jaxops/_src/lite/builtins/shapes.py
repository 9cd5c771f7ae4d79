"""The builtins that read a shape, or make a tensor of one."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.array import creation, reshaping
from jaxops._src.base import static
from jaxops._src.lite.builtins.options import Table
from jaxops._src.lite.builtins.record import (
    Builtin,
    Call,
    Form,
    Scales,
    any_type,
    plain,
    require_size,
)


def _reshape(call: Call, x: Any, shape: Any) -> Any:
    if shape is None or shape.ndim != 1:
        shape = np.ravel([] if call.options["new_shape"] is None else call.options["new_shape"])
        shape = shape[:0] if shape.tolist() == [0] else shape  # An old spelling of a scalar's.
    return reshaping.reshape(x, shape.astype(np.int64))


def _squeeze(call: Call, x: Any) -> Any:
    named = call.options["squeeze_dims"]
    axes = set() if named is None else {static.axis(axis, "axis", x.ndim) for axis in named}
    return reshaping.squeeze(x, sorted(axes) or None)


def _zeros_like(call: Call, x: Any) -> jax.Array:
    return jnp.zeros(x.shape, jax.dtypes.canonicalize_dtype(call.outputs[0].dtype))


def _fill(_: Call, shape: Any, value: Any) -> jax.Array:
    return jnp.full(static.shape(shape, "the shape"), value.reshape(()))


def _range(call: Call, *ends: Any) -> Any:
    start, limit, delta = (end.item() for end in ends)
    if not (delta and math.isfinite(count := (limit - start) / delta)):
        raise ValueError(f"no range goes from {start} to {limit} in steps of {delta}")
    require_size([count])
    dtype = jax.dtypes.canonicalize_dtype(call.outputs[0].dtype)
    return start + delta * jax.lax.iota(
        dtype, max(math.ceil(dtype.type(count) if dtype.kind == "f" else count), 0)
    )


def _one_hot(call: Call, indices: Any, depth: Any, on: Any, off: Any) -> jax.Array:
    require_size([depth.item()])
    return creation.one_hot(indices, depth.item(), on.reshape(()), off.reshape(()), **call.options)


def _broadcast_args(_: Call, a: Any, b: Any) -> np.ndarray:
    return np.array(jnp.broadcast_shapes(static.shape(a, "a"), static.shape(b, "b")), a.dtype)


BUILTINS = [
    Builtin(
        "shape",
        [Form("any -> index", lambda call, x: np.array(x.shape, call.outputs[0].dtype))],
        Table("Shape", "out_type"),
        reads_values=False,
        scales=Scales.SHARED,
    ),
    Builtin(
        "rank",
        [Form("any -> int32", lambda _, x: np.array(x.ndim))],
        reads_values=False,
        scales=Scales.SHARED,
    ),
    Builtin("zeros_like", [Form("T -> T", _zeros_like, any_type())], reads_values=False),
    Builtin(
        "reshape",
        [Form("T index? -> T", _reshape, any_type())],
        Table("Reshape", "new_shape"),
        static=(1,),
        scales=Scales.SHARED,
    ),
    Builtin(
        "squeeze",
        [Form("T -> T", _squeeze, any_type())],
        Table("Squeeze", "squeeze_dims"),
        scales=Scales.SHARED,
    ),
    Builtin(
        "expand_dims",
        [
            Form(
                "T index -> T", lambda _, x, axis: reshaping.expand_dims(x, axis.item()), any_type()
            )
        ],
        static=(1,),
        scales=Scales.SHARED,
    ),
    Builtin(
        "broadcast_to",
        [Form("T index -> T", plain(reshaping.broadcast_to), any_type(int8=3, int16=3))],
        static=(1,),
        version=lambda _: 2,
        scales=Scales.SHARED,
    ),
    Builtin(
        "broadcast_args", [Form("T T -> T", _broadcast_args, dict(int32=1, int64=1))], static=(0, 1)
    ),
    Builtin(
        "fill",
        [Form("index T -> T", _fill, any_type(bool=2, int8=3, int16=3, float16=4))],
        static=(0,),
        scales=Scales.SHARED,
    ),
    Builtin(
        "range", [Form("T T T -> T", _range, dict(int32=1, float32=1, int64=2))], static=(0, 1, 2)
    ),
    Builtin(
        "one_hot",
        [Form("index int32 T T -> T", _one_hot, any_type())],
        Table("OneHot", "axis"),
        static=(1,),
    ),
]
