"""Views of `bytes` that let NumPy read at many offsets at once."""

import numpy as np


def windows(data: bytes, dtype: str) -> np.ndarray:
    """The element that begins at each byte."""
    return np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=(1,))
