"""Random strings, and the comparison of results and of refusals with TensorFlow's."""

import jax
import numpy as np

from jaxops import raw_ops
from tests.support import call_tensorflow, tensorflow

ROUNDS = 150
LETTERS = [*(letter.encode() for letter in "abB ,\t\néΣß€😀"), b"\0"]
MALFORMED = [b"\xff", b"\x80", b"\xc3", b"\xe2\x82", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xc0"]


class Fuzzer:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def integer(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def string(self, pieces=(*LETTERS, *MALFORMED), most=6):
        return b"".join(self.pick(*pieces) for _ in range(self.integer(0, most)))

    def strings(self, *shape, **options):
        items = [self.string(**options) for _ in np.ndindex(shape)]
        return np.array(items, object).reshape(shape)


def assert_agrees_with_tensorflow(tf_op, draw):
    """On arguments from `draw(fuzzer)`, both give the same bits or both refuse."""
    tf, fuzzer, accepted = tensorflow(), Fuzzer(), 0
    for _ in range(ROUNDS):
        arguments = draw(fuzzer)
        try:
            want = list(map(_bits, call_tensorflow(tf_op, arguments)))
        except (tf.errors.InvalidArgumentError, UnicodeDecodeError):  # Its message quotes input.
            want = None
        try:
            got = list(map(_bits, jax.tree.leaves(getattr(raw_ops, tf_op)(**arguments))))
        except ValueError:
            got = None
        assert got == want, arguments
        accepted += got is not None
    assert accepted > ROUNDS / 10


def _bits(array):
    return array.dtype, array.shape, array.tolist() if array.dtype == object else array.tobytes()
