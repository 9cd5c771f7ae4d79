import jax
import jax.numpy as jnp
import numpy as np

from jaxops import audio
from tests.support import assert_close, call_tensorflow


def test_speech_settings_match_tensorflow():
    sound = np.random.default_rng(0).uniform(-1, 1, (1600, 2)).astype(np.float32)
    sound[800:] = 0
    window = dict(window_size=480, stride=160, magnitude_squared=True)
    [power] = call_tensorflow("AudioSpectrogram", dict(input=sound, **window))
    [cepstra] = call_tensorflow("Mfcc", dict(spectrogram=power, sample_rate=16000))
    ours = audio.audio_spectrogram(sound, **window)
    assert_close((ours, audio.mfcc(ours, 16000)), (power, cepstra))


def test_silence_has_a_gradient_of_zero():
    def loss(sound, rate):
        power = audio.audio_spectrogram(sound, 8, 8, magnitude_squared=True)
        cepstra = audio.mfcc(power, 8000) + audio.mfcc(power, rate)
        return cepstra.sum() + audio.audio_spectrogram(sound, 8, 8).sum()

    loud = np.random.default_rng(0).normal(size=(8, 1))
    sound = np.float32(np.concatenate([0 * loud, 1e-18 * loud, 1e-11 * loud, loud]))
    gradient = np.asarray(jax.jit(jax.grad(loss))(sound, 8000))
    assert np.isfinite(gradient).all()
    assert not gradient[:8].any()
    assert gradient[-7:].all()


def test_a_traced_rate_that_is_too_low_gives_nan():
    power = jnp.ones((1, 1, 9)).at[..., 0].set(jnp.nan)
    cepstra = jax.vmap(audio.mfcc, (None, 0))(power, np.array([8000, 4000, 0]))
    assert_close(cepstra[0], audio.mfcc(power, 8000))
    assert np.isfinite(cepstra[0]).all()
    assert np.isnan(cepstra[1:]).all()


def test_a_spectrogram_exports_for_sounds_of_any_length():
    spectrogram = jax.jit(lambda sound: audio.audio_spectrogram(sound, 4, 2))
    any_length = jax.ShapeDtypeStruct(jax.export.symbolic_shape("samples, 1"), np.float32)
    exported = jax.export.export(spectrogram)(any_length)
    for samples in (3, 7):
        sound = np.arange(samples, dtype=np.float32)[:, None]
        np.testing.assert_allclose(exported.call(sound), spectrogram(sound), 1e-6, strict=True)
