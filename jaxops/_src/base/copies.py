"""Parts a NumPy array from its caller, who may write to it later.

JAX reads an array after the call has returned, keeps it by reference in a trace, and on a CPU
makes it the buffer of a result.
"""

from __future__ import annotations

import numpy as np

_ALIGNMENT = 64
_LEAST_ALIGNED_BYTES = 2**16


def detached(array: np.ndarray) -> np.ndarray:
    """The values of `array`, in memory that nobody writes to."""
    if array.nbytes < _LEAST_ALIGNED_BYTES or array.dtype.hasobject:
        return array.copy()
    if not _can_change(array):
        return array
    # A CPU device takes an aligned array as it is, so that this stays the only copy.
    memory = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    copy = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    copy.flags.writeable = memory.flags.writeable = False
    return copy


def _can_change(array: np.ndarray) -> bool:
    """A read-only view changes with what it views, and an owner can be made writable again."""
    owner: object = array
    while isinstance(owner, np.ndarray) and not owner.flags.writeable:
        if owner.base is None:
            return owner is array
        owner = owner.base
    if isinstance(owner, memoryview):
        return not owner.readonly
    return not isinstance(owner, bytes)
