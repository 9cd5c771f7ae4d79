"""Audio ops."""

from jaxops._src.audio.features import audio_spectrogram, mfcc
from jaxops._src.audio.wav import decode_wav, encode_wav

__all__ = [
    "audio_spectrogram",
    "decode_wav",
    "encode_wav",
    "mfcc",
]
