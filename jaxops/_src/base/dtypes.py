"""The families of element types that ops accept, and the 32-bit rules."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Kind(NamedTuple):
    description: str
    dtypes: frozenset[np.dtype]


def kind(description: str, *members: Any) -> Kind:
    """The union of some dtypes and other kinds."""
    sets = (m.dtypes if isinstance(m, Kind) else {np.dtype(m)} for m in members)
    return Kind(description, frozenset().union(*sets))


BOOL = kind("bool", bool)
INTEGER = kind("an integer type", *(f"{sign}{size}" for sign in "iu" for size in (1, 2, 4, 8)))
INDEX = kind("int32 or int64", np.int32, np.int64)
FLOAT = kind("a real floating-point type", jnp.bfloat16, np.float16, np.float32, np.float64)
COMPLEX = kind("a complex type", np.complex64, np.complex128)
INEXACT = kind("a floating-point or complex type", FLOAT, COMPLEX)
REAL = kind("an integer or real floating-point type", INTEGER, FLOAT)
ORDERED = kind("a real numeric type or bool", REAL, BOOL)
NUMBER = kind("a numeric type", INTEGER, INEXACT)
ANY = kind("a numeric type or bool", NUMBER, BOOL)

FLOAT32 = np.dtype(np.float32)
STRING = np.dtype(object)


def on_device(dtype: Any) -> np.dtype:
    """`dtype`, cut to 32 bits where 64-bit types are off."""
    return np.dtype(jax.dtypes.canonicalize_dtype(dtype))


def index_dtype() -> np.dtype:
    """What TensorFlow's `int64` indices and counts are on the device."""
    return on_device(np.int64)


def accumulator(dtype: Any) -> np.dtype:
    """The type to compute in: `float32` for the 16-bit floats, otherwise `dtype`."""
    dtype = np.dtype(dtype)
    return FLOAT32 if dtype in FLOAT.dtypes and dtype.itemsize < 4 else dtype


def missing_value(dtype: Any) -> float | int:
    """What stands for a value that could not be read: NaN, or 0 where the type has none."""
    return np.nan if np.dtype(dtype) in INEXACT.dtypes else 0
