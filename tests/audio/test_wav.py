import numpy as np
import pytest

from jaxops import audio
from tests.audio.files import chunk, wav
from tests.mutations import assert_decoded_or_refused, mutated

SAMPLES = np.array([[0, 1], [-(2**15), 2**15 - 1], [5, -7], [0, 0], [9, 9]])
PLAIN = wav(SAMPLES)
ODD = chunk(b"LIST", b"odd")


def with_data_size(size):
    return PLAIN[:40] + size.to_bytes(4, "little") + PLAIN[44:]


FORMS = {
    "extensible": wav(SAMPLES, extensible=True),
    "odd chunks": wav(SAMPLES, around=(ODD, ODD, ODD)),
    "unpadded chunks": wav(SAMPLES, around=(ODD[:-1],) * 3),
    "a tag behind": PLAIN + b"TAG" + bytes(125),
    "zeros behind": PLAIN + bytes(3),
    "a block of zeros behind": PLAIN + bytes(448),
    "erased flash behind": PLAIN + b"\xff" * 448,
    "zeros before a tag": PLAIN + bytes(13) + ODD + bytes(40),
    "zeros as a chunk": wav(SAMPLES, around=(b"", bytes(16), bytes(16))),
    "a second format behind": PLAIN + PLAIN[12:36],
    "from a pipe": with_data_size(2**32 - 1),
}
FAULTS = {
    "got 24-bit PCM": wav(SAMPLES, bits=24, extensible=True),
    "got 32-bit floating-point": wav(SAMPLES, bits=32, encoding=3, extensible=True),
    "more than one 'data' chunk": PLAIN + chunk(b"data", b""),
    "more samples than its header counts": with_data_size(0),
    "inside a frame": with_data_size(18),
    "header is damaged": wav(SAMPLES, rate=0),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_programs_write_them(form):
    decoded = audio.decode_wav(FORMS[form])
    np.testing.assert_array_equal(decoded.audio, np.float32(SAMPLES / 2**15), strict=True)
    assert decoded.sample_rate == 8000


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(message):
    with pytest.raises(ValueError, match=message):
        audio.decode_wav(FAULTS[message])


def test_every_cut_is_noticed():
    for size in range(12, len(PLAIN)):
        with pytest.raises(ValueError, match="cut off"):
            audio.decode_wav(PLAIN[:size])


def test_mutations():
    file = wav(SAMPLES, extensible=True, around=(ODD, ODD, ODD))
    assert_decoded_or_refused(audio.decode_wav, mutated(file, 1000))
