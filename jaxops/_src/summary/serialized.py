"""TensorFlow's summary ops, which give serialized `Summary` protos. They run on the host."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jaxops._src.base import dtypes, host, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.io import tensor_proto
from jaxops._src.summary import media, protos
from jaxops._src.summary.arguments import LOGGABLE, checked_tag
from jaxops._src.summary.histogram import histogram_of


@op("ScalarSummary", kind="host")
def scalar_summary(tags: Any, values: TensorLike) -> np.ndarray:
    """Makes a summary of some numbers, each under its own tag.

    Like every summary op, it writes no file: pass its result to `SummaryWriter.write`. It works on
    the host, and has no gradient.

    Args:
        tags: A string, or an array of strings.
        values: A number for each tag, in the shape of `tags`. They are stored as `float32`.

    Returns:
        A serialized `Summary` proto, as a scalar string array.

    >>> ops.summary.scalar_summary(["a"], [2.0]).item()
    b'\\n\\x08\\n\\x01a\\x15\\x00\\x00\\x00@'
    """
    names, numbers = host.text(tags, "tags"), host.array(values, "values", LOGGABLE)
    if names.shape != numbers.shape:
        raise ValueError(f"tags of shape {names.shape} do not match values of {numbers.shape}")
    with np.errstate(over="ignore"):
        floats = numbers.astype(np.float32).ravel().tolist()
    return _serialized(map(protos.scalar_value, map(checked_tag, names.flat), floats))


@op("HistogramSummary", kind="host")
def histogram_summary(tag: Any, values: TensorLike) -> np.ndarray:
    """Makes a summary of the distribution of an array.

    It works on the host, and has no gradient.

    Args:
        tag: The name under which TensorBoard shows it.
        values: Numbers, in any shape. NaN or an infinity is an error.

    Returns:
        A serialized `Summary` proto, as a scalar string array.

    >>> with ops.summary.SummaryWriter(logdir) as writer:
    ...     writer.write(ops.summary.histogram_summary("weights", [1.0, 2.0]), 0)
    >>> ops.summary.read_events(logdir)[0].value
    Buckets(..., min=1.0, max=2.0, num=2.0, sum=3.0, sum_squares=5.0)
    """
    name, histogram = checked_tag(tag), histogram_of(host.array(values, "values", LOGGABLE))
    if histogram.counts[-1]:
        raise ValueError(f"{histogram.counts[-1]} values of {name!r} are NaN or infinite")
    return _serialized([protos.histogram_value(name, histogram)])


@op("ImageSummary", kind="host")
def image_summary(
    tag: Any, tensor: TensorLike, *, max_images: int = 3, bad_color: Any = media.RED
) -> np.ndarray:
    """Makes a summary of the first images of a batch.

    It works on the host, and has no gradient.

    Args:
        tag: The images get the tags `tag/image/0` and so on. With `max_images=1`, the image is
            `tag/image`.
        tensor: Shape `(batch, height, width, channels)`, in grey, RGB or RGBA. `uint8` stays as it
            is. Each float image is scaled to reach 255, with 0 at 128 if it has negative values.
        max_images: How many images to keep, at least 1.
        bad_color: The levels, from 0 to 255, of a pixel that holds NaN or an infinity. By default
            it is red.

    Returns:
        A serialized `Summary` proto, as a scalar string array.

    >>> with ops.summary.SummaryWriter(logdir) as writer:
    ...     writer.write(ops.summary.image_summary("x", [[[[0, 1, 3], [0, np.nan, 0]]]]), 0)
    >>> ops.summary.read_events(logdir)[0].value.tolist()
    [[[0, 85, 255], [255, 0, 0]]]
    """
    images = host.array(tensor, "tensor", media.PIXEL)
    media.require_images(images.shape, "tensor")
    is_proto = hasattr(bad_color, "tensor_shape")
    levels = static.integers(
        tensor_proto.array_of(bad_color) if is_proto else bad_color, "bad_color", 0
    )
    if max(levels, default=0) > 255 or (images.dtype != np.uint8 and len(levels) < images.shape[3]):
        raise ValueError(f"bad_color must have a level up to 255 for each channel, got {levels}")
    tags = _numbered(tag, "image", static.integer(max_images, "max_images", 1), len(images))
    pairs = zip(tags, images, strict=False)
    return _serialized(protos.image_value(name, image, levels) for name, image in pairs)


@op("AudioSummaryV2", kind="host")
def audio_summary(
    tag: Any, tensor: TensorLike, sample_rate: float, *, max_outputs: int = 3
) -> np.ndarray:
    """Makes a summary of the first sounds of a batch.

    It works on the host, and has no gradient.

    Args:
        tag: The sounds get the tags `tag/audio/0` and so on. With `max_outputs=1`, the sound is
            `tag/audio`.
        tensor: Shape `(batch, frames)` or `(batch, frames, channels)`. Its floats are clipped to
            [-1, 1] and rounded to 16 bits.
        sample_rate: The frames per second.
        max_outputs: How many sounds to keep, at least 1.

    Returns:
        A serialized `Summary` proto, as a scalar string array.

    >>> with ops.summary.SummaryWriter(logdir) as writer:
    ...     writer.write(ops.summary.audio_summary("x", np.zeros((5, 8)), 8000), 0)
    >>> [event.tag for event in ops.summary.read_events(logdir)]
    ['x/audio/0', 'x/audio/1', 'x/audio/2']
    """
    clips = host.array(tensor, "tensor", dtypes.FLOAT)
    host.require_untraced(sample_rate, "sample_rate")
    rate = static.real(sample_rate, "sample_rate")
    media.require_clips(clips.shape, rate, "tensor")
    tags = _numbered(tag, "audio", static.integer(max_outputs, "max_outputs", 1), len(clips))
    pairs = zip(tags, clips, strict=False)
    return _serialized(protos.audio_value(name, clip, rate) for name, clip in pairs)


@op("TensorSummaryV2", kind="host")
def tensor_summary(tag: Any, tensor: Any, serialized_summary_metadata: Any = b"") -> np.ndarray:
    """Makes a summary of a whole array.

    It works on the host, and has no gradient.

    Args:
        tag: The name of the value.
        tensor: An array of any shape and type.
        serialized_summary_metadata: A serialized `SummaryMetadata` proto, which names the
            TensorBoard plugin that is to show the array.

    Returns:
        A serialized `Summary` proto, as a scalar string array.

    >>> with ops.summary.SummaryWriter(logdir) as writer:
    ...     writer.write(ops.summary.tensor_summary("counts", np.int8([1, 2])), 0)
    >>> ops.summary.read_events(logdir)[0].value
    array([1, 2], dtype=int8)
    """
    name = "serialized_summary_metadata"
    metadata = protos.parsed(
        protos.message_type("SummaryMetadata"), host.string(serialized_summary_metadata, name), name
    )
    return _serialized(
        [protos.tensor_value(checked_tag(tag), host.array(tensor, "tensor"), metadata)]
    )


@op("MergeSummary", kind="host")
def merge_summary(inputs: Sequence[Any]) -> np.ndarray:
    """Makes one summary that holds the values of several.

    It works on the host, and has no gradient.

    Args:
        inputs: A list of serialized summaries, or of arrays of them. No tag may occur twice.

    Returns:
        A serialized `Summary` proto, as a scalar string array.

    >>> a, b = ops.summary.scalar_summary("a", 1.0), ops.summary.scalar_summary("b", 2.0)
    >>> both = ops.summary.scalar_summary(["a", "b"], [1.0, 2.0])
    >>> ops.summary.merge_summary([a, b]).item() == both.item()
    True
    """
    host.require_untraced(inputs, "inputs")
    if not isinstance(inputs, list | tuple | np.ndarray) or not np.iterable(inputs):
        raise TypeError(f"inputs must be a list of summaries, got {type(inputs).__name__}")
    values = [
        value
        for number, strings in enumerate(inputs)
        for string in host.text(strings, f"inputs[{number}]").flat
        for value in protos.parsed(
            protos.message_type("Summary"), string, f"inputs[{number}]"
        ).value
    ]
    counts = collections.Counter(value.tag for value in values if value.tag)
    if repeated := [tag for tag, count in counts.items() if count > 1]:
        raise ValueError(f"the tag {repeated[0]!r} is repeated")
    return _serialized(values)


def _numbered(tag: Any, kind: str, most: int, given: int) -> list[str]:
    name = f"{checked_tag(tag)}/{kind}"
    return [name] if most == 1 else [f"{name}/{number}" for number in range(min(most, given))]


def _serialized(values: Iterable[Any]) -> np.ndarray:
    return np.array(protos.message_type("Summary")(value=values).SerializeToString(), object)
