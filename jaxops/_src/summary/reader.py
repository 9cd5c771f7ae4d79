"""Reads event files back, whichever library wrote them."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxops._src.base.declaration import op
from jaxops._src.base.extras import import_extra
from jaxops._src.io import record_format, tensor_proto
from jaxops._src.io.streams import BadRecord, Stream
from jaxops._src.summary import media, protos


class Event(NamedTuple):
    """One logged value.

    Attributes:
        tag: Its name.
        step: The step at which it was logged.
        value: By `kind`: a `float`; `Buckets`; pixels of shape `(height, width, channels)`;
            `Audio`; a `str`, or nested lists of them; an array; or else the `Summary.Value` proto.
        kind: `"scalar"`, `"histogram"`, `"image"`, `"audio"`, `"text"`, `"tensor"` or `"other"`.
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
    """Everything that is logged in a folder and below it, or in one event file.

    Symbolic links are followed. Files come in the order of their names, which is that of their
    creation, and events in the order of their file. A file that is cut off or damaged is read up
    to there, with a warning.

    >>> with ops.summary.SummaryWriter(logdir) as writer:
    ...     writer.scalar("loss", 0.5, 7)
    >>> ops.summary.read_events(logdir)
    [Event(tag='loss', step=7, value=0.5, kind='scalar', wall_time=..., run='.')]
    """
    root = Path(logdir).expanduser()
    files = [root] if root.is_file() else sorted(_event_files(root, frozenset()))
    if not files:
        raise FileNotFoundError(f"read_events: there is no event file in {root}")
    events: list[Event] = []
    for path in files:
        run = "." if path == root else path.parent.relative_to(root).as_posix()
        try:
            events.extend(_events_in(path, run))
        except BadRecord as error:
            message = f"read_events: {path} is read only up to byte {error.offset}: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
    return events


def _event_files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Follows links, except those back into a folder that it is in."""
    if not folder.is_dir() or (real := folder.resolve()) in above:
        return
    for path in folder.glob("*"):
        if "tfevents" in path.name and path.is_file():
            yield path
        else:
            yield from _event_files(path, above | {real})


def _events_in(path: Path, run: str) -> Iterator[Event]:
    crc32c = import_extra("google_crc32c", "summary").value
    # TensorFlow 2 may name a tag's plugin only with its first value.
    plugins: dict[str, str] = {}
    with path.open("rb") as file:
        runs = record_format.runs(Stream(file), crc32c)
        for record, offset in itertools.chain.from_iterable(zip(*r, strict=False) for r in runs):
            try:
                event = protos.parsed("Event", record, "the next record")
            except ValueError as error:
                raise BadRecord(str(error), offset) from error
            for value in event.summary.value:
                tag = value.tag or value.node_name
                plugins[tag] = value.metadata.plugin_data.plugin_name or plugins.get(tag, "")
                for kind, content in _contents(value, plugins[tag]):
                    yield Event(tag, event.step, content, kind, event.wall_time, run)


def _contents(value: Any, plugin: str) -> list[tuple[str, Any]]:
    """What cannot be decoded is handed over as it is."""
    try:
        match value.WhichOneof("value"):
            case "simple_value":
                return [("scalar", value.simple_value)]
            case "histo":
                counts, limits, *statistics = (getattr(value.histo, f) for f in Buckets._fields)
                return [("histogram", Buckets(np.array(counts), np.array(limits), *statistics))]
            case "image":
                return [("image", media.decode_image(value.image.encoded_image_string))]
            case "audio":
                return [("audio", media.decode_wav(value.audio.encoded_audio_string))]
            case "tensor":
                return _tensor_contents(tensor_proto.array_of(value.tensor), plugin)
    except (OSError, EOFError, IndexError, TypeError, ValueError):
        pass
    return [("other", value)]


def _tensor_contents(array: np.ndarray, plugin: str) -> list[tuple[str, Any]]:
    match plugin:
        case "scalars":
            return [("scalar", float(array.item()))]
        case "histograms":
            starts, limits, counts = array.reshape(-1, 3).T
            low, high = starts.min(initial=np.inf), limits.max(initial=-np.inf)
            return [("histogram", Buckets(counts, limits, low, high, counts.sum(), np.nan, np.nan))]
        case "images":  # They follow a width and a height.
            return [("image", media.decode_image(data)) for data in array[2:]]
        case "audio":  # Each has a label beside it.
            return [("audio", media.decode_wav(data)) for data in array[:, 0]]
        case "text":
            return [("text", np.vectorize(bytes.decode, [object])(array).tolist())]
    return [("tensor", array)]
