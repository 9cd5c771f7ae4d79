"""A call as TensorFlow's users write it, and the small arrays that the calls share."""

import numpy as np

from jaxops.sparse import SparseTensor

F32, I32, I64, U8 = map(np.dtype, (np.float32, np.int32, np.int64, np.uint8))


def floats(*shape):
    """Distinct numbers between 0 and 1."""
    return np.random.default_rng(0).uniform(0.1, 0.9, shape).astype(F32)


X, SQUARE, IMAGE, VOLUME = floats(2, 3), floats(3, 3), floats(1, 4, 4, 3), floats(1, 2, 2, 2, 1)
SIGNED = np.float32([[-2.5, 0.5, 7], [1.5, -0.25, 0]])
INTS, DIVISORS = np.int32([[-7, 7, 3], [0, -1, 3]]), np.int32([3, -3, 2])
MASK = INTS > 0
SPARSE = SparseTensor([[0, 0], [0, 1], [1, 0]], np.int32([1, 0, 1]), (2, 2))


class Call:
    """Arguments for both libraries. Unless it is `refused`, the two must answer alike."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs
        self.message, self.field, self.view = None, None, lambda result: result

    def refused(self, message):
        """TensorFlow answers, and jaxops raises an error that matches `message`."""
        self.message = message
        return self

    def answered_in(self, field):
        """TensorFlow's answer is this field of jaxops's `NamedTuple`."""
        self.field = field
        return self

    def seen_as(self, view):
        """Only `view(result)` is compared, where the rest is arbitrary."""
        self.view = view
        return self


def each(names, *calls):
    return dict.fromkeys(names.split(), calls)
