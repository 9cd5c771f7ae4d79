"""Builds the `Summary.Value` messages that TensorBoard reads."""

import functools
import sys
from typing import Any

import numpy as np

from jaxops._src.base.extras import import_extra
from jaxops._src.summary.histogram import Histogram, bucket_limits


@functools.cache
def message_type(name: str, file: str = "summary") -> Any:
    return getattr(import_extra(f"tensorboard.compat.proto.{file}_pb2", "summary"), name)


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
