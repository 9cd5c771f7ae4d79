"""Tensors and strategies that the sparse tests share."""

import numpy as np
from hypothesis import strategies as st

from jaxops.sparse import SparseTensor

M = SparseTensor([[0, 0], [0, 2], [1, 1]], np.float32([3, -1, 4]), (2, 3))
HUGE = (10**9, 10**9)
# Each new shape costs a compilation, so there are few.
SHAPES = [(5,), (3, 4), (2, 3, 2), (0, 3), (2, 0)]


@st.composite
def loose_entries(draw, shapes=SHAPES):
    """Unsorted indices with repeats, small whole values, and a shape."""
    shape = draw(st.sampled_from(shapes))
    count = draw(st.sampled_from([8, 8, 8, 0])) if all(shape) else 0
    index = st.tuples(*(st.integers(0, max(size - 1, 0)) for size in shape))
    indices = draw(st.lists(index, min_size=count, max_size=count))
    values = draw(st.lists(st.integers(-4, 4), min_size=count, max_size=count))
    return np.array(indices, int).reshape(count, len(shape)), np.float32(values), shape


def summed_densely(indices, values, shape):
    dense = np.zeros(shape, values.dtype)
    np.add.at(dense, tuple(indices.T), values)
    return dense
