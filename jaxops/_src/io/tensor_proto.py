"""NumPy arrays as TensorFlow's `TensorProto` messages, and back."""

from __future__ import annotations

import itertools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxops._src.base.extras import import_extra
from jaxops._src.io import varints

# TensorFlow's number for each type, and the field that holds its elements one by one.
_TYPES: dict[int, tuple[Any, str]] = {
    1: (np.float32, "float_val"),
    2: (np.float64, "double_val"),
    3: (np.int32, "int_val"),
    4: (np.uint8, "int_val"),
    5: (np.int16, "int_val"),
    6: (np.int8, "int_val"),
    7: (object, "string_val"),
    8: (np.complex64, "scomplex_val"),
    9: (np.int64, "int64_val"),
    10: (np.bool_, "bool_val"),
    14: (jnp.bfloat16, "half_val"),
    17: (np.uint16, "int_val"),
    18: (np.complex128, "dcomplex_val"),
    19: (np.float16, "half_val"),
    22: (np.uint32, "uint32_val"),
    23: (np.uint64, "uint64_val"),
}
_NUMBERS = {np.dtype(dtype): number for number, (dtype, _) in _TYPES.items()}
_MOST_IMPLIED_ELEMENTS = 2**24
_UNQUANTIZED = {11: 6, 12: 4, 13: 3, 15: 5, 16: 17}


def message_type(extra: str) -> Any:
    return import_extra("tensorboard.compat.proto.tensor_pb2", extra).TensorProto


def type_number(dtype: np.dtype) -> int:
    return _NUMBERS[dtype]


def numbered_type(number: int) -> np.dtype | None:
    """`None` for a type that NumPy lacks, such as `variant`."""
    number = _UNQUANTIZED.get(number, number)
    return np.dtype(_TYPES[number][0]) if number in _TYPES else None


def listing_of(array: np.ndarray) -> dict[str, list[Any]]:
    """The field that holds the elements one by one."""
    flat, field = array.ravel(), _TYPES[_NUMBERS[array.dtype]][1]
    if field == "half_val":
        flat = flat.view(np.uint16)
    elif flat.dtype.kind == "c":
        flat = flat.view(flat.real.dtype)
    return {field: flat.tolist()}


def listed_elements(message: Any, dtype: np.dtype) -> np.ndarray:
    field = _TYPES[_NUMBERS[dtype]][1]
    items = getattr(message, field)
    return _listed(list(items) if field == "string_val" else items, dtype, field)


def fields_of(array: np.ndarray, *, packs_strings: bool) -> dict[str, Any]:
    """The fields of the message. TensorBoard reads only strings that are not packed."""
    if array.dtype not in _NUMBERS:
        raise TypeError(f"TensorFlow has no tensors of {array.dtype}")
    fields = {
        "dtype": _NUMBERS[array.dtype],
        "tensor_shape": {"dim": [{"size": size} for size in array.shape]},
    }
    if array.dtype != object:
        return fields | {"tensor_content": array.tobytes()}
    items = array.ravel().tolist()
    if not packs_strings:
        return fields | {"string_val": items}
    return fields | {"tensor_content": b"".join([varints.encoded(*map(len, items)), *items])}


def array_of(message: Any) -> np.ndarray:
    number = _UNQUANTIZED.get(message.dtype, message.dtype)
    shape = tuple(dim.size for dim in message.tensor_shape.dim)
    if number not in _TYPES or min(shape, default=0) < 0:
        raise ValueError(f"a tensor has the unknown type {number} or the bad shape {shape}")
    dtype, size, content = _TYPES[number][0], math.prod(shape), message.tensor_content
    if content and dtype is object:
        return _unpacked_strings(content, size).reshape(shape)
    if content:
        if len(content) != size * np.dtype(dtype).itemsize:
            raise ValueError(f"a tensor of shape {shape} cannot have {len(content)} bytes")
        return np.frombuffer(content, dtype).reshape(shape).copy()
    listed = listed_elements(message, np.dtype(dtype))
    if len(listed) >= size:
        return listed[:size].reshape(shape)
    # The last element that is listed stands for all the rest.
    if size > _MOST_IMPLIED_ELEMENTS:
        raise ValueError(f"a tensor of shape {shape} lists only {len(listed)} elements")
    last = listed[-1:] if len(listed) else np.array([b"" if dtype is object else 0], dtype)
    return np.concatenate([listed, last.repeat(size - len(listed))]).reshape(shape)


def _listed(items: Any, dtype: np.dtype, field: str) -> np.ndarray:
    if field == "half_val":
        return np.array(items, np.int32).astype(np.uint16).view(dtype)
    if dtype.kind == "c":
        return np.array(items, np.finfo(dtype).dtype).view(dtype)
    return np.array(items, np.int32 if field == "int_val" else dtype).astype(dtype)


def _unpacked_strings(content: bytes, count: int) -> np.ndarray:
    """Packed strings are all their lengths, as varints, and then all their bytes."""
    lengths, start = varints.decoded(content, 0, count)
    if len(lengths) != count or start + sum(lengths) != len(content):
        raise ValueError(f"a tensor of {count} strings has lengths that do not match its bytes")
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=start))
    return np.array([content[first:end] for first, end in bounds], object)
