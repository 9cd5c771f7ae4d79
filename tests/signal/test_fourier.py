import jax
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close, tensorflow
from tests.table.entry import Data


@pytest.mark.parametrize("lengths", [None, (4, 2, 7), (2, 5, 3)])
@pytest.mark.parametrize("name", ["rfft", "rfft2d", "rfft3d", "irfft", "irfft2d", "irfft3d"])
def test_lengths_default_crop_and_pad_as_in_tensorflows_python_api(name, lengths):
    x = Data(0).normal(3, 4, 3, dtype=np.complex64 if name.startswith("i") else np.float32)
    lengths = lengths and lengths[-{"2d": 2, "3d": 3}.get(name[-2:], 1) :]
    want = getattr(tensorflow().signal, name)(x, lengths).numpy()
    assert_close(getattr(ops.signal, name)(x, lengths), want)


@pytest.mark.parametrize("length", [3, 8])
def test_the_gradient_of_a_cropped_or_padded_round_trip(length):
    def total(x):
        return ops.signal.irfft(ops.signal.rfft(x, length), length).sum()

    assert_close(jax.grad(total)(Data(0).normal(5)), np.float32(np.arange(5) < length))


def test_empty_signals():
    assert_close(ops.signal.rfft(np.float32([])), np.complex64([]))
    assert_close(ops.signal.rfft(np.float32([]), [4]), np.complex64([0, 0, 0]))
    assert_close(ops.signal.irfft(np.complex64([])), np.float32([]))


def test_the_raw_ops_hold_the_input_to_the_results_type():
    with jax.enable_x64(True), pytest.raises(TypeError, match="input must be of float32"):
        ops.raw_ops.RFFT(input=np.ones(2), fft_length=[2])


def test_the_length_must_be_static():
    with pytest.raises(TypeError, match="rfft: fft_length must be static"):
        jax.jit(ops.signal.rfft)(np.ones(2), np.array([2]))
