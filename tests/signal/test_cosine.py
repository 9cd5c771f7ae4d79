import pytest

import jaxops as ops
from tests.support import assert_close, tensorflow
from tests.table.entry import Data

SIGNALS = Data(0).normal(2, 5)
KINDS = [(1, None), *((type, norm) for type in (2, 3, 4) for norm in (None, "ortho"))]


@pytest.mark.parametrize("n", [None, 2, 8])
@pytest.mark.parametrize(("type", "norm"), KINDS)
def test_each_type_length_and_norm(type, norm, n):
    for name in ("dct", "idct"):
        want = getattr(tensorflow().signal, name)(SIGNALS, type, n, norm=norm).numpy()
        assert_close(getattr(ops.signal, name)(SIGNALS, type, n, norm=norm), want)


def test_another_axis():
    assert_close(ops.signal.dct(SIGNALS.T, axis=0), tensorflow().signal.dct(SIGNALS).numpy().T)
