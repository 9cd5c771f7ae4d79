import subprocess
import sys
import time

import numpy as np
import pytest
import recommender

from jaxops import io, train
from jaxops._src.summary import log_folders
from jaxops.summary import SummaryWriter, read_events
from tests.stores.support import contents, download
from tests.support import import_or_skip


def steps_at(url):
    return [(event.run, event.step) for event in read_events(url)]


def test_flushed_events_are_visible_and_no_byte_is_sent_twice(url, network, tmp_path, scratch):
    with SummaryWriter(url) as writer:
        for step in range(12):
            writer.tensor("x", np.zeros(1000), step)
            writer.flush()
            writer.flush()
        assert steps_at(url) == [(".", step) for step in range(12)]
    assert len(contents(url)) == 13
    assert network.uploaded == sum(map(len, contents(url).values())) < 12 * 8300
    assert not list(scratch.iterdir())
    events = import_or_skip("tensorboard.backend.event_processing.event_accumulator")
    theirs = events.EventAccumulator(str(download(url, tmp_path)), {"tensors": 0}).Reload()
    assert [event.step for event in theirs.Tensors("x")] == list(range(12))


@pytest.mark.parametrize("is_late", [False, True])
def test_a_failed_upload_raises_and_a_retry_sends_each_event_once(url, network, is_late, scratch):
    writer = SummaryWriter(url)
    network.changes_left, network.is_late = 1, is_late
    for step, call in enumerate([writer.flush, writer.close]):
        writer.scalar("a", 1, step, run=0)
        writer.embedding("b", np.eye(2), step, labels=["x", "y"], run=1)
        with pytest.raises(OSError, match=f"kept in {scratch}.*connection was reset"):
            call()
    network.mend()
    writer.close()
    assert steps_at(url) == [("0", 0), ("0", 1), ("1", 0), ("1", 1)]
    assert contents(url)["1/projector_config.pbtxt"].count(b"tensor_path") == 2
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("url", ["memory"], indirect=True)
def test_events_are_sent_unasked_and_an_outage_stops_no_training(url, network, monkeypatch, caplog):
    monkeypatch.setattr(log_folders, "_SECONDS_BETWEEN_UPLOADS", 0.01)
    with SummaryWriter(url) as writer:
        network.changes_left = 0
        writer.scalar("a", 1, 0)
        while "will try again" not in caplog.text:
            time.sleep(0.01)
        writer.scalar("a", 1, 1)
        network.mend()
        while len(steps_at(url)) < 2:
            time.sleep(0.01)
    assert steps_at(url) == [(".", 0), (".", 1)]


@pytest.mark.usefixtures("bucket")
def test_a_missing_bucket_is_an_error_at_once(scratch):
    with pytest.raises(OSError, match="s3://none/run: The bucket does not exist"):
        SummaryWriter("s3://none/run")
    assert not list(scratch.iterdir())


def test_writers_that_are_left_open_upload_at_exit_and_in_a_forked_child(s3):
    program = f"""if True:
        import multiprocessing
        import jaxops as ops
        writer = ops.summary.SummaryWriter("{s3}/log")
        records = ops.io.TFRecordWriter("{s3}/records", "ZLIB")
        writer.scalar("a", 1, 0)
        records.write(b"one")
        child = multiprocessing.get_context("fork").Process(target=writer.scalar, args=("a", 1, 1))
        child.start()
        child.join()
        # The next connection must look up the host again.
        import fsspec
        fsspec.filesystem("s3").s3._endpoint.http_session._sessions.clear()
    """
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert sorted(steps_at(f"{s3}/log")) == [(".", 0), (".", 1)], result.stderr
    assert list(io.tfrecord_reader(f"{s3}/records", compression_type="ZLIB")) == [b"one"]


def test_the_recommender_keeps_everything_at_a_url(s3, monkeypatch, capsys):
    def run(*words):
        places = ["--checkpoint", f"{s3}/model", "--logdir", f"{s3}/log"]
        monkeypatch.setattr("sys.argv", ["", *places, *words])
        recommender.main()

    ratings = recommender.generate_ratings(users=80, movies=50, each=30)
    recommender.write_records(f"{s3}/ratings.gz", ratings)
    run("--records", f"{s3}/ratings.gz", "--steps", "2")
    run("--records", f"{s3}/ratings.gz", "--steps", "4")
    assert "resuming after step 2" in capsys.readouterr().out
    assert train.restore(f"{s3}/model", ["step"]) == [4]
    assert [e.step for e in read_events(f"{s3}/log") if e.tag == "train/loss"] == [0, 1, 2, 3]
