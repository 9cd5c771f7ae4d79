"""Builds the `Summary.Value` messages that TensorBoard reads."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from jaxops._src.base.extras import import_extra
from jaxops._src.codecs import png
from jaxops._src.io import tensor_proto
from jaxops._src.summary import media
from jaxops._src.summary.histogram import Histogram, bucket_limits


@functools.cache
def message_type(name: str) -> Any:
    file = "event" if name == "Event" else "summary"
    return getattr(import_extra(f"tensorboard.compat.proto.{file}_pb2", "summary"), name)


def parsed(message: Any, data: bytes, name: str) -> Any:
    try:
        return message.FromString(data)
    except import_extra("google.protobuf.message", "summary").DecodeError as error:
        raise ValueError(f"{name} is no serialized {message.__name__}") from error


def scalar_value(tag: str, value: float) -> Any:
    return message_type("Summary").Value(tag=tag, simple_value=value)


def histogram_value(tag: str, histogram: Histogram) -> Any:
    counts = histogram.counts[:-1]
    # A run of empty buckets is written as its last one.
    is_written = (counts > 0) | np.append(counts[1:] > 0, True)
    largest = sys.float_info.max
    fields = {
        "min": min(float(histogram.min), largest),
        "max": max(float(histogram.max), -largest),
        "num": float(counts.sum()),
        "sum": float(histogram.sum),
        "sum_squares": float(histogram.sum_squares),
        "bucket_limit": bucket_limits()[is_written].tolist(),
        "bucket": counts[is_written].tolist(),
    }
    return message_type("Summary").Value(tag=tag, histo=fields)


def image_value(tag: str, image: np.ndarray, bad_color: Any = media.RED) -> Any:
    return encoded_image_value(tag, png.encode(media.pixels_of(image, bad_color)), image.shape)


def encoded_image_value(tag: str, data: bytes, shape: tuple[int, ...]) -> Any:
    fields = dict(zip(("height", "width", "colorspace"), shape, strict=True))
    return message_type("Summary").Value(tag=tag, image=dict(fields, encoded_image_string=data))


def audio_value(tag: str, clip: np.ndarray, sample_rate: float) -> Any:
    frames = clip[:, None] if clip.ndim == 1 else clip
    fields = {
        "sample_rate": sample_rate,
        "length_frames": frames.shape[0],
        "num_channels": frames.shape[1],
        "content_type": "audio/wav",
        "encoded_audio_string": media.encode_wav(frames, sample_rate),
    }
    return message_type("Summary").Value(tag=tag, audio=fields)


def tensor_value(tag: str, array: np.ndarray, metadata: Any = None) -> Any:
    fields = tensor_proto.fields_of(array, packs_strings=False)
    return message_type("Summary").Value(tag=tag, tensor=fields, metadata=metadata)


def plugin_value(tag: str, array: np.ndarray, plugin: str, content: bytes = b"") -> Any:
    return tensor_value(tag, array, {"plugin_data": {"plugin_name": plugin, "content": content}})


def text_value(tag: str, strings: np.ndarray) -> Any:
    return plugin_value(tag, strings, "text")
