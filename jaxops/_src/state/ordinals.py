"""Keys and priorities of every type as two `uint32` words that compare as they do."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, float_bits
from jaxops._src.base.declaration import kernel
from jaxops._src.base.tracing import evaluated_if_concrete
from jaxops._src.base.wide import Wide, widened
from jaxops._src.state import components

_SIGN = np.uint32(2**31)


def key_buffer(key_type: Any, capacity: int) -> Any:
    keys = components.buffer(key_type, (capacity,))
    if keys.dtype.kind not in "iuO":
        raise TypeError(f"key_type must be an integer type, ops.Wide or bytes, got {keys.dtype}")
    return keys


def ordinals(*arrays: Any) -> list[Any]:
    """Each array with a new last axis of words. Those of strings hold only among these arrays."""
    if arrays[0].dtype != dtypes.STRING:
        return [evaluated_if_concrete(_words, array) for array in arrays]
    texts = sorted(set().union(*(array.flat for array in arrays)))
    words = {text: (0, rank) for rank, text in enumerate(texts)}
    return [
        np.array([words[text] for text in array.flat], np.uint32).reshape(*array.shape, 2)
        for array in arrays
    ]


def precedes(a: jax.Array, b: jax.Array) -> jax.Array:
    """Compares words along the last axis, the first one foremost."""
    result = a[..., -1] < b[..., -1]
    for word in reversed(range(a.shape[-1] - 1)):
        result = jnp.where(a[..., word] == b[..., word], result, a[..., word] < b[..., word])
    return result


@kernel
def _words(numbers: Any) -> jax.Array:
    if numbers.dtype in dtypes.FLOAT.dtypes:
        numbers = _ordered_bits(lax.stop_gradient(numbers))
    halves = numbers if isinstance(numbers, Wide) else widened(numbers)
    high = halves.high if numbers.dtype.kind == "u" else halves.high ^ _SIGN
    return jnp.stack([high, halves.low], -1)


def _ordered_bits(floats: jax.Array) -> jax.Array:
    """Integers in the order of `floats`, where the two zeros are equal and NaN comes last."""
    bits = float_bits.bits_of(floats)
    most = np.iinfo(bits.dtype).max
    return jnp.where(jnp.isnan(floats), most, jnp.where(bits < 0, -(bits & most), bits))
