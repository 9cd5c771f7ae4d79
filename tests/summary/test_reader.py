import warnings

import numpy as np
import pytest

from jaxops.summary import SummaryWriter, read_events
from tests.support import import_or_skip, tensorflow

IMAGE = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
SOUND = np.float32([0.5, -0.25, 0])
VALUES = np.float32([1, 2, 2, 9])


def write_with_tensorflow_2(logdir):
    tf = tensorflow()
    writer = tf.summary.create_file_writer(str(logdir))
    with writer.as_default(step=5):
        tf.summary.scalar("s", 1.5)
        tf.summary.histogram("h", VALUES)
        tf.summary.image("i", IMAGE[None])
        tf.summary.audio("a", SOUND[None, :, None], 8000)
        tf.summary.text("t", "é")
    writer.close()


def write_with_tensorflow_1(logdir):
    v1 = tensorflow().compat.v1
    with v1.Graph().as_default() as graph, v1.Session() as session:
        v1.summary.scalar("s", 1.5)
        v1.summary.histogram("h", VALUES)
        v1.summary.image("i", IMAGE[None])
        v1.summary.audio("a", SOUND[None], 8000)
        v1.summary.text("t", v1.constant("é"))
        with v1.summary.FileWriter(str(logdir), graph) as writer:
            writer.add_summary(session.run(v1.summary.merge_all()), 5)


def write_with_pytorch(logdir):
    with import_or_skip("torch.utils.tensorboard").SummaryWriter(logdir) as writer:
        writer.add_scalar("s", 1.5, 5)
        writer.add_histogram("h", VALUES, 5)
        writer.add_image("i", IMAGE, 5, dataformats="HWC")
        writer.add_audio("a", SOUND, 5, 8000)
        writer.add_text("t", "é", 5)


@pytest.mark.parametrize(
    "write", [write_with_tensorflow_1, write_with_tensorflow_2, write_with_pytorch]
)
def test_reads_other_libraries_runs(write, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        write(tmp_path / "deep" / "run")
    events = read_events(tmp_path)
    assert {(event.run, event.step) for event in events} == {("deep/run", 5)}
    found = {event.kind: event.value for event in events}
    assert len(events) == len(found) == 5
    assert (found["scalar"], np.ravel(found["text"]).tolist()) == (1.5, ["é"])
    histogram = found["histogram"]
    assert (histogram.min, histogram.max, histogram.num, histogram.bucket.sum()) == (1, 9, 4, 4)
    np.testing.assert_array_equal(found["image"], IMAGE)
    np.testing.assert_allclose(found["audio"].samples[:, 0], SOUND, atol=2**-15)
    assert found["audio"].sample_rate == 8000


@pytest.fixture
def event_file(writer, tmp_path):
    for step in range(1, 4):
        writer.scalar("a", step, step)
    writer.close()
    return next(tmp_path.iterdir())


def test_a_file_cut_anywhere_is_read_up_to_there_and_says_so(event_file):
    whole, silent = event_file.read_bytes(), []
    for length in range(len(whole) + 1):
        event_file.write_bytes(whole[:length])
        with warnings.catch_warnings(record=True, action="always") as caught:
            steps = [event.step for event in read_events(event_file)]
        assert steps == [1, 2, 3][: len(steps)]
        assert all("last record is cut off" in str(warning.message) for warning in caught)
        silent += [] if caught else [len(steps)]
    assert silent == [0, 0, 1, 2, 3]


def test_a_damaged_byte_is_reported_and_never_read(event_file):
    whole = event_file.read_bytes()
    for place in range(len(whole)):
        event_file.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        with pytest.warns(RuntimeWarning, match="is read only up to byte .* is damaged"):
            events = read_events(event_file.parent)
        assert all(event.value == event.step for event in events)


def test_what_cannot_be_decoded_is_handed_over(writer, tmp_path):
    writer.write(b"\n\t\n\x01i\x22\x04\x22\x02no", 0)
    writer.flush()
    ((_, _, value, kind, *_),) = read_events(tmp_path)
    assert (kind, value.image.encoded_image_string) == ("other", b"no")


def test_a_folder_without_events_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="read_events: there is no event file in"):
        read_events(tmp_path / "absent")


def test_linked_runs_are_listed_and_cycles_end(tmp_path):
    with SummaryWriter(tmp_path / "elsewhere") as writer:
        writer.scalar("a", 1, 0)
    (runs := tmp_path / "runs").mkdir()
    (runs / "linked").symlink_to(tmp_path / "elsewhere")
    (runs / "linked" / "back").symlink_to(runs)
    (runs / "broken").symlink_to(tmp_path / "nothing")
    (runs / "itself").symlink_to(runs / "itself")
    assert [event.run for event in read_events(runs)] == ["linked"]
