import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from tests.every_op.support import jaxprs_in
from tests.support import assert_close, tensorflow
from tests.table.entry import Data

SAMPLES = Data(0).normal(2, 23)


@pytest.mark.parametrize("pad_end", [False, True])
@pytest.mark.parametrize(("length", "step"), [(4, 4), (2, 5), (7, 3), (19, 2), (70, 1)])
def test_frames_and_their_sum(length, step, pad_end):
    tf, signal = tensorflow(), np.arange(46, dtype=np.int32).reshape(2, 23)
    frames = tf.signal.frame(signal, length, step, pad_end, -1).numpy()
    assert_close(ops.signal.frame(signal, length, step, pad_end, -1), frames)
    total = np.zeros((2, (frames.shape[1] - 1) * step + length), np.int32)
    for index in range(frames.shape[1]):
        total[:, index * step :][:, :length] += frames[:, index]
    assert_close(ops.signal.overlap_and_add(frames, step), total)


def test_a_mask_is_framed_along_a_middle_axis():
    mask = Data(0).normal(2, 5, 3) > 0
    want = tensorflow().signal.frame(mask, 3, 2, True, False, axis=1).numpy()
    assert_close(ops.signal.frame(mask, 3, 2, True, axis=1), want)


def test_the_gradient_of_frames_is_a_short_program_without_a_scatter():
    gradient = jax.grad(lambda x: ops.signal.frame(x, 1024, 1).sum())
    jaxpr = jax.make_jaxpr(gradient)(np.zeros(2000, np.float32)).jaxpr
    names = [equation.primitive.name for _, inner in jaxprs_in(jaxpr) for equation in inner.eqns]
    assert len(names) < 200
    assert not {"gather", "scatter-add"} & set(names)


@pytest.mark.parametrize(
    "options", [{}, dict(fft_length=5, window_fn=None), dict(fft_length=9)], ids=str
)
def test_stft_and_its_inverse(options):
    tf = tensorflow()
    spectra = tf.signal.stft(SAMPLES, 7, 3, pad_end=True, **options).numpy()
    assert_close(ops.signal.stft(SAMPLES, 7, 3, pad_end=True, **options), spectra)
    want = tf.signal.inverse_stft(spectra, 7, 3, **options).numpy()
    assert_close(ops.signal.inverse_stft(spectra, 7, 3, **options), want)


def test_a_round_trip_exports_for_any_number_of_samples():
    def round_trip(x):
        forward = ops.signal.hamming_window
        spectra = ops.signal.stft(x, 7, 3, window_fn=forward, pad_end=True)
        window_fn = ops.signal.inverse_stft_window_fn(3, forward)
        return ops.signal.inverse_stft(spectra, 7, 3, window_fn=window_fn)

    exported = jax.export.export(jax.jit(round_trip))(ops.placeholder(np.float32, [2, None]))
    assert_close(exported.call(SAMPLES)[:, 4:23], SAMPLES[:, 4:])


@pytest.mark.parametrize("name", ["kaiser_window", "kaiser_bessel_derived_window"])
def test_beta_has_tensorflows_gradient(name):
    tf = tensorflow()
    with tf.GradientTape() as tape:
        tape.watch(beta := tf.constant(3.0))
        first = getattr(tf.signal, name)(6, beta)[0]
    ours = jax.jit(jax.grad(lambda beta: getattr(ops.signal, name)(6, beta)[0]))(np.float32(3))
    assert_close(ours, tape.gradient(first, beta).numpy())


def test_a_window_function_of_the_users_names_its_own_errors():
    window_fn = functools.partial(ops.signal.kaiser_window, beta=[1.0, 2.0])
    with pytest.raises(ValueError, match="kaiser_window: beta must be a scalar"):
        ops.signal.stft(SAMPLES, 4, 2, window_fn=window_fn)


def test_the_mel_matrix_of_a_speech_model_in_float64():
    arguments = 80, 257, 16000, 0.0, 8000.0
    want = tensorflow().signal.linear_to_mel_weight_matrix(*arguments, tensorflow().float64)
    with jax.enable_x64(True):
        assert_close(ops.signal.linear_to_mel_weight_matrix(*arguments, np.float64), want.numpy())


def test_log_mel_features_have_a_finite_gradient_in_silence():
    def total(x):
        matrix = ops.signal.linear_to_mel_weight_matrix(2, 5)
        return jnp.log(abs(ops.signal.stft(x, 7, 3)) @ matrix + 1e-6).sum()

    assert np.isfinite(jax.jit(jax.grad(total))(np.zeros_like(SAMPLES))).all()
