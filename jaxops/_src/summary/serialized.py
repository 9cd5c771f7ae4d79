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
    """A summary of `values`, as `float32`, each under the tag at its place in `tags`.

    Like every summary op, it gives a scalar string array, which `SummaryWriter.write` takes.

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
    """A summary of the distribution of `values`, which must be finite."""
    name, histogram = checked_tag(tag), histogram_of(host.array(values, "values", LOGGABLE))
    if histogram.counts[-1]:
        raise ValueError(f"{histogram.counts[-1]} values of {name!r} are NaN or infinite")
    return _serialized([protos.histogram_value(name, histogram)])


@op("ImageSummary", kind="host")
def image_summary(
    tag: Any, tensor: TensorLike, *, max_images: int = 3, bad_color: Any = media.RED
) -> np.ndarray:
    """A summary of the first `max_images` images of a batch, as `tag/image/0` and so on.

    Args:
        tag: With `max_images=1`, the image is `tag/image`.
        tensor: Shape `(batch, height, width, channels)`, in grey, RGB or RGBA. `uint8` stays as it
            is. Each float image is scaled to reach 255, with 0 at 128 if it has negative values.
        max_images: At least 1.
        bad_color: The levels, from 0 to 255, of a pixel that holds NaN or an infinity.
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
    """A summary of the first `max_outputs` sounds of a batch, as `tag/audio/0` and so on.

    `tensor` has shape `(batch, frames)` or `(batch, frames, channels)`. Its floats are clipped to
    [-1, 1] and rounded to 16 bits. With `max_outputs=1`, the sound is `tag/audio`.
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
    """A summary of a whole array, with a serialized `SummaryMetadata` that names its plugin."""
    name = "serialized_summary_metadata"
    metadata = protos.parsed(
        protos.message_type("SummaryMetadata"), host.string(serialized_summary_metadata, name), name
    )
    return _serialized(
        [protos.tensor_value(checked_tag(tag), host.array(tensor, "tensor"), metadata)]
    )


@op("MergeSummary", kind="host")
def merge_summary(inputs: Sequence[Any]) -> np.ndarray:
    """One summary with the values of all of `inputs`, among which no tag may repeat."""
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
