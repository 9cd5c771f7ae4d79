"""Flushing, closing, exits, crashes and failed writes."""

import gc
import signal
import subprocess
import sys
import textwrap
import threading

import jax
import pytest

from jaxops._src.summary import event_queue, protos
from jaxops.summary import SummaryWriter, read_events

PROGRAM = """
import os, resource, signal, sys
import jax
from jaxops.summary import SummaryWriter

writer = SummaryWriter(sys.argv[1])

@jax.jit
def train(x):
    def step(i, x):
        x = jax.numpy.tanh(x @ x)
        writer.scalar("x", x.sum() + i, i)
        return x
    return jax.lax.fori_loop(0, 300, step, x)

x = jax.numpy.ones((200, 200))
"""


def run_program(logdir, ending):
    command = [sys.executable, "-c", PROGRAM + textwrap.dedent(ending), logdir]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)


def steps_in(logdir):
    return sorted(event.step for event in read_events(logdir))


def test_a_normal_exit_waits_for_calls_in_flight(tmp_path):
    assert run_program(tmp_path, "train(x)").returncode == 0
    assert steps_in(tmp_path) == list(range(300))


def test_all_that_was_flushed_survives_kill_9(tmp_path):
    result = run_program(tmp_path, "train(x); writer.flush(); os.kill(os.getpid(), signal.SIGKILL)")
    assert result.returncode == -signal.SIGKILL
    assert steps_in(tmp_path) == list(range(300))


def test_children_lose_no_event(tmp_path):
    ending = """
    import multiprocessing
    kept = []
    def log(first, into=writer):
        for step in range(first, first + 50):
            into.scalar("a", 1, step)
    def log_into_a_new_writer(first):
        kept.append(SummaryWriter(sys.argv[1]))
        log(first, kept[0])
    forking = multiprocessing.get_context("fork")
    log(0)
    for target, first in ((log, 50), (log_into_a_new_writer, 100)):
        child = forking.Process(target=target, args=(first,))
        child.start()
        child.join()
    with forking.Pool(1) as pool:
        pool.map(log, [150])
    log(200)
    """
    result = run_program(tmp_path, ending)
    assert steps_in(tmp_path) == list(range(250)), result.stderr


def test_writers_that_nothing_refers_to_are_closed(tmp_path):
    threads, streams = threading.active_count(), []
    for step in range(20):
        writer = SummaryWriter(tmp_path)
        writer.scalar("a", 1, step)
        writer.in_a_cycle = writer if step % 2 else None
        streams.append(writer._queue.folder._files[""].stream)
    del writer
    gc.collect()
    assert threading.active_count() <= threads
    assert all(stream.closed for stream in streams)
    assert steps_in(tmp_path) == list(range(20))


def test_a_jitted_function_keeps_its_writer_open_while_it_lives(tmp_path):
    def make():
        writer = SummaryWriter(tmp_path)
        return jax.jit(lambda i: writer.scalar("i", i, i)), writer._queue.folder._files[""].stream

    log, stream = make()
    for step in range(2):
        gc.collect()
        log(step)
    jax.effects_barrier()
    del log
    gc.collect()
    assert stream.closed
    assert steps_in(tmp_path) == [0, 1]


def test_a_writer_may_be_collected_on_its_own_thread(tmp_path, monkeypatch):
    writers, released, encode = [SummaryWriter(tmp_path)], threading.Event(), protos.scalar_value
    monkeypatch.setattr(
        protos, "scalar_value", lambda *args: (released.wait(), writers.clear(), encode(*args))[2]
    )
    thread = writers[0]._queue._thread
    for step in range(3):
        writers[0].scalar("a", 1, step)
    released.set()
    thread.join()
    assert steps_in(tmp_path) == [0, 1, 2]


def test_a_full_disk_is_an_error_that_says_events_were_lost(tmp_path):
    ending = """
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    def fill():
        for step in range(300):
            writer.scalar("a", 1, step)
        writer.flush()
    for call in (fill, lambda: writer.scalar("a", 1, 0), writer.close):
        try:
            call()
        except OSError as error:
            print(error)
    """
    result = run_program(tmp_path, ending)
    assert result.stdout.count("events were lost") == 3, result.stderr
    assert "File too large" in result.stdout
    with pytest.warns(RuntimeWarning, match="cut off"):
        assert steps_in(tmp_path)[:3] == [0, 1, 2]


def test_a_folder_that_cannot_be_made_is_an_error_at_once(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=r"SummaryWriter: cannot create an event file in .*file"):
        SummaryWriter(tmp_path / "file" / "run")


def test_a_function_that_outlives_its_writer_fails_and_harms_no_other(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        log = jax.jit(lambda i: writer.scalar("i", i, i))
        log(0)
    with pytest.raises(RuntimeError, match="is closed"):
        writer.scalar("i", 1, 1)
    with pytest.raises(Exception, match="A jitted function keeps the writer"):  # noqa: PT012
        log(1)
        jax.effects_barrier()
    with SummaryWriter(tmp_path) as resumed:
        resumed.scalar("i", 2, 2)
    assert steps_in(tmp_path) == [0, 2]


def test_writers_of_one_folder_never_share_a_file(tmp_path):
    writers = [SummaryWriter(tmp_path) for _ in range(3)]
    for step, writer in enumerate(writers):
        writer.scalar("a", step, step)
    for writer in writers:
        writer.close()
        writer.close()
    assert len(list(tmp_path.iterdir())) == 3
    assert [event.step for event in read_events(tmp_path)] == [0, 1, 2]


def test_encoding_is_off_the_callers_thread_behind_a_bounded_queue(writer, tmp_path, monkeypatch):
    released, encode, done = threading.Event(), protos.scalar_value, []
    monkeypatch.setattr(protos, "scalar_value", lambda *args: released.wait() and encode(*args))
    count = event_queue._QUEUE_LENGTH + 10
    caller = threading.Thread(
        target=lambda: [done.append(writer.scalar("a", 1, i)) for i in range(count)]
    )
    caller.start()
    while len(done) < event_queue._QUEUE_LENGTH:
        caller.join(0.01)
    caller.join(0.1)
    queued = len(done)
    released.set()
    caller.join()
    writer.flush()
    assert queued <= event_queue._QUEUE_LENGTH + 1
    assert steps_in(tmp_path) == list(range(count))
