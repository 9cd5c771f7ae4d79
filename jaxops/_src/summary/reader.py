"""Reads event files back, whichever library wrote them."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxops._src.base import files, host
from jaxops._src.base.declaration import op
from jaxops._src.base.extras import import_extra
from jaxops._src.io import record_format, streams, tensor_proto
from jaxops._src.io.streams import BadRecord
from jaxops._src.summary import animation, embedding, hparams, media, pr_curve, protos


class Event(NamedTuple):
    """One logged value.

    Attributes:
        tag: Its name.
        step: The step at which it was logged.
        value: It depends on the kind.
        kind: A `"scalar"` is a `float`, a `"histogram"` is `Buckets`, and an `"image"` or a figure
            is pixels `(height, width, channels)`. A `"video"` is `(time, height, width, 3)`.
            `"text"` is a `str` or nested lists of them, and a `"tensor"` is an array. `"audio"`,
            `"pr_curve"` and `"embedding"` are `Audio`, `PrCurve` and `Embedding`. `"hparams"` is a
            dict, and `"metrics"` is the list of tags that went with it. Any `"other"` value is its
            `Summary.Value` proto.
        wall_time: Seconds since 1970.
        run: Its file's folder, relative to the one that was read.
    """

    tag: str
    step: int
    value: Any
    kind: str
    wall_time: float
    run: str


class Buckets(NamedTuple):
    """A histogram: `bucket[i]` values lie below `bucket_limit[i]` and not below the limit before.

    The sums are NaN in TensorFlow 2's histograms, which have none.
    """

    bucket: np.ndarray
    bucket_limit: np.ndarray
    min: float
    max: float
    num: float
    sum: float
    sum_squares: float


@op(kind="host")
def read_events(logdir: str | os.PathLike[str]) -> list[Event]:
    """Reads back what has been logged, by jaxops or by another library.

    A file that is cut off or damaged is read up to there, with a warning. The function works on the
    host, and has no gradient.

    Args:
        logdir: One event file, or a folder, which is read with all that is below it. Symbolic links
            are followed.

    Returns:
        An `Event` for each logged value. Files come in the order of their names, which is that of
        their creation, and events in the order of their file.

    >>> with ops.summary.SummaryWriter(logdir) as writer:
    ...     writer.scalar("loss", 0.5, 7)
    >>> ops.summary.read_events(logdir)
    [Event(tag='loss', step=7, value=0.5, kind='scalar', wall_time=..., run='.')]
    """
    root = os.path.expanduser(host.path(logdir, "logdir"))
    if files.is_file(root):
        runs = {root: "."}
    else:
        found = (name.rpartition("/") for name in files.below(root))
        runs = {
            files.join(root, a + slash + b): a or "." for a, slash, b in found if "tfevents" in b
        }
    if not runs:
        raise FileNotFoundError(f"read_events: there is no event file in {root}")
    events: list[Event] = []
    for path, run in runs.items():
        try:
            events.extend(_events_in(path, run))
        except BadRecord as error:
            message = f"read_events: {path} is read only up to byte {error.offset}: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
    return events


def _events_in(path: str, run: str) -> Iterator[Event]:
    crc32c = import_extra("google_crc32c", "summary").value
    # TensorFlow 2 may name a tag's plugin only with its first value.
    plugins: dict[str, str] = {}
    with streams.opened(path, "", 0) as stream:
        runs = record_format.runs(stream, crc32c)
        for record, offset in itertools.chain.from_iterable(zip(*r, strict=False) for r in runs):
            try:
                event = protos.parsed(protos.message_type("Event"), record, "the next record")
            except ValueError as error:
                raise BadRecord(str(error), offset) from error
            for value in event.summary.value:
                tag = value.tag or value.node_name
                plugins[tag] = value.metadata.plugin_data.plugin_name or plugins.get(tag, "")
                for kind, content in _contents(value, plugins[tag]):
                    yield Event(tag, event.step, content, kind, event.wall_time, run)


def _contents(value: Any, plugin: str) -> list[tuple[str, Any]]:
    """What cannot be decoded is handed over as it is."""
    content = value.metadata.plugin_data.content
    try:
        if plugin == hparams.PLUGIN:
            return [hparams.contents_of(content) or ("other", value)]
        match value.WhichOneof("value"):
            case "simple_value":
                return [("scalar", value.simple_value)]
            case "histo":
                counts, limits, *statistics = (getattr(value.histo, f) for f in Buckets._fields)
                return [("histogram", Buckets(np.array(counts), np.array(limits), *statistics))]
            case "image":
                return [_picture(value.image.encoded_image_string)]
            case "audio":
                return [("audio", media.decode_wav(value.audio.encoded_audio_string))]
            case "tensor":
                return _tensor_contents(tensor_proto.array_of(value.tensor), plugin, content)
    except (OSError, EOFError, IndexError, TypeError, ValueError):
        pass
    return [("other", value)]


def _picture(data: bytes) -> tuple[str, np.ndarray]:
    if animation.is_video(data):
        return "video", animation.decode(data)
    return "image", media.decode_image(data)


def _tensor_contents(array: np.ndarray, plugin: str, content: bytes) -> list[tuple[str, Any]]:
    match plugin:
        case "scalars":
            return [("scalar", float(array.item()))]
        case "histograms":
            starts, limits, counts = array.reshape(-1, 3).T
            low, high = starts.min(initial=np.inf), limits.max(initial=-np.inf)
            return [("histogram", Buckets(counts, limits, low, high, counts.sum(), np.nan, np.nan))]
        case "images":  # They follow a width and a height.
            return list(map(_picture, array[2:]))
        case "audio":  # Each has a label beside it.
            return [("audio", media.decode_wav(data)) for data in array[:, 0]]
        case "text":
            return [("text", np.vectorize(bytes.decode, [object])(array).tolist())]
        case pr_curve.PLUGIN:
            return [("pr_curve", pr_curve.PrCurve(*array))]
        case embedding.PLUGIN:
            return [("embedding", embedding.from_event(array, content))]
    return [("tensor", array)]
