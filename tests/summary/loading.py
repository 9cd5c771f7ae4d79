"""Reads event files back with TensorBoard's own loader."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from tests.support import import_or_skip


def logged(logdir):
    """The `(step, value proto)` of everything in `logdir`."""
    loader = import_or_skip("tensorboard.backend.event_processing.event_file_loader")
    files = sorted(Path(logdir).glob("events.out.tfevents.*"))
    events = [event for file in files for event in loader.LegacyEventFileLoader(str(file)).Load()]
    return [(event.step, value) for event in events for value in event.summary.value]


def scalars(logdir):
    return sorted((value.tag, step, value.simple_value) for step, value in logged(logdir))


def comparable(serialized):
    """A serialized summary in parts. A PNG's bytes and the last bit of a sum may differ."""
    summary = import_or_skip("tensorboard.compat.proto.summary_pb2").Summary.FromString(
        serialized.item()
    )
    parts = []
    for value in summary.value:
        if value.HasField("image"):
            parts.append(np.asarray(Image.open(io.BytesIO(value.image.encoded_image_string))))
            value.image.ClearField("encoded_image_string")
        if value.HasField("histo"):
            parts += [np.array(value.histo.sum), np.array(value.histo.sum_squares)]
            value.histo.sum = value.histo.sum_squares = 0
    return [*parts, np.array(summary.SerializeToString(), object)]
