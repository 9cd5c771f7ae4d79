import numpy as np
import pytest

import jaxops as ops
from jaxops._src.base.copies import detached


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


@pytest.mark.parametrize("size", [16, 2**16])
@pytest.mark.parametrize(
    "view", [np.asarray, read_only, memoryview, lambda x: np.broadcast_to(x, (1, x.size))]
)
def test_a_later_write_changes_no_result(size, view):
    memory = np.zeros(4 * size + 64, np.uint8)
    x = np.ndarray(size, np.float32, memory, -memory.ctypes.data % 64)
    result = ops.identity(view(x))
    x[:] = 7
    assert not np.any(np.asarray(result))


def test_a_large_array_is_copied_once():
    copy = detached(np.zeros(2**16))
    assert detached(copy) is copy
    assert np.shares_memory(np.asarray(ops.identity(own := detached(np.zeros(2**16, "f4")))), own)
