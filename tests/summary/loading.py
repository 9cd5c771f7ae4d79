"""Reads event files back with TensorBoard's own loader."""

from pathlib import Path

from tests.support import import_or_skip


def logged(logdir):
    """The `(step, value proto)` of everything in `logdir`."""
    loader = import_or_skip("tensorboard.backend.event_processing.event_file_loader")
    files = sorted(Path(logdir).glob("events.out.tfevents.*"))
    events = [event for file in files for event in loader.LegacyEventFileLoader(str(file)).Load()]
    return [(event.step, value) for event in events for value in event.summary.value]


def scalars(logdir):
    return sorted((value.tag, step, value.simple_value) for step, value in logged(logdir))
