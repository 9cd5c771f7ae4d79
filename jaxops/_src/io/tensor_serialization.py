"""Single tensors as TensorFlow serializes them."""

from __future__ import annotations

from typing import Any

import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, host, strings
from jaxops._src.base.declaration import op
from jaxops._src.io import messages, tensor_proto


@op("SerializeTensor", kind="host")
def serialize_tensor(tensor: Any) -> np.ndarray:
    """An array of numbers or strings as a `TensorProto`, in a scalar string array.

    It keeps the shape and the type, which an `Example`'s own lists do not. Python numbers take
    JAX's default types.

    >>> serialized = ops.io.serialize_tensor(jnp.eye(2, dtype=jnp.bfloat16))
    >>> ops.io.parse_tensor(serialized, jnp.bfloat16).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    host.require_untraced(tensor, "tensor")
    is_typed = strings.holds_text(tensor) or convert.has_dtype(tensor)
    array = host.array(tensor if is_typed else convert.tensor(tensor, "tensor"), "tensor")
    message = tensor_proto.message_type("io")(**tensor_proto.fields_of(array, packs_strings=False))
    return np.array(message.SerializeToString(), object)


@op("ParseTensor", kind="host", dtype="out_type")
def parse_tensor(serialized: Any, dtype: DTypeLike) -> np.ndarray:
    """The array in a serialized `TensorProto`, which must be of `dtype`: `bytes` for strings.

    >>> ops.io.parse_tensor(ops.io.serialize_tensor(["cat", "dog"]), bytes)
    array([b'cat', b'dog'], dtype=object)
    """
    data = host.string(serialized, "serialized")
    message = messages.parsed(tensor_proto.message_type("io"), data, "serialized")
    try:
        array = tensor_proto.array_of(message)
    except ValueError as error:
        raise ValueError(f"serialized is damaged: expected a whole tensor, but {error}") from error
    expected = np.dtype(object if np.dtype(dtype).kind in "STU" else dtype)
    if array.dtype != expected:
        raise TypeError(f"serialized holds {array.dtype}, expected {expected}")
    return array
