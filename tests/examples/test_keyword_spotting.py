import keyword_spotting
import numpy as np
import pytest

from tests.audio.files import wav
from tests.examples.test_scripts import run_example


@pytest.fixture
def folder(tmp_path):
    files = {
        "no/a.wav": wav([[2**14]] * 3),
        "no/more/b.WAV": wav([[2**14, 0]] * 2, extensible=True),
        "no/._a.wav": b"resource fork",
        "yes/a.wav": wav([[0], [0], [1], [2**13], [2**14], [2**13], [2**13], [0]]),
        "yes/b.wav": wav([[0]]),
        "yes/notes.txt": b"",
        "_background_noise_/hum.wav": wav([[0]]),
        "README.md": b"",
    }
    for name, contents in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(contents)
    return tmp_path


def test_it_learns_its_own_tones():
    result = run_example("keyword_spotting.py", "--steps", "80")
    assert result.returncode == 0, result.stderr
    assert float(result.stdout.splitlines()[-1].removeprefix("held-out accuracy ")) > 0.85


def test_every_file_of_a_folder_is_read_or_named(folder, capsys):
    recordings = keyword_spotting.read_folder(folder)
    assert [each.label for each in recordings] == ["no", "no", "yes", "yes"]
    clips = keyword_spotting.clips_of(recordings, 4)
    assert (clips * 4).tolist() == [[2, 2, 2, 0], [1, 1, 0, 0], [1, 2, 1, 1], [0, 0, 0, 0]]
    messages = capsys.readouterr().err
    for name in ("._a.wav", "notes.txt", "_background_noise_", "README.md", "a.wav to its loudest"):
        assert name in messages


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("yes/c.wav", wav([[1]] * 9)[:-4], r"c\.wav: .*cut off"),
        ("yes/c.wav", wav([[1]], rate=44100), r"8000 Hz:\n.*c\.wav has 44100 Hz"),
        ("yes/c.wav", wav(np.zeros((0, 1))), r"c\.wav has no samples"),
        ("stop/c.mp3", b"", "stop needs two WAV files"),
    ],
    ids=["cut", "rate", "empty", "lonely"],
)
def test_a_bad_file_is_named(folder, name, contents, message):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(contents)
    with pytest.raises(ValueError, match=message):
        keyword_spotting.common_rate(keyword_spotting.read_folder(folder))


def test_a_speaker_is_held_out_whole():
    recordings = [
        keyword_spotting.Recording(f"{word}/{speaker}_nohash_{take}.wav", word, None, 8000)
        for speaker in "abcde"
        for word in ("no", "yes")
        for take in range(2)
    ]
    is_held_out = keyword_spotting.held_out(recordings, np.random.default_rng(0))
    assert sorted(is_held_out.reshape(5, 4).sum(axis=1)) == [0, 0, 0, 0, 4]
