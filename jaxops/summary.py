"""TensorBoard summaries, from eager and from compiled code."""

from jaxops._src.summary.embedding import Embedding
from jaxops._src.summary.media import Audio
from jaxops._src.summary.pr_curve import PrCurve
from jaxops._src.summary.reader import Buckets, Event, read_events
from jaxops._src.summary.serialized import (
    audio_summary,
    histogram_summary,
    image_summary,
    merge_summary,
    scalar_summary,
    tensor_summary,
)
from jaxops._src.summary.writer import SummaryWriter

__all__ = [
    "Audio",
    "Buckets",
    "Embedding",
    "Event",
    "PrCurve",
    "SummaryWriter",
    "audio_summary",
    "histogram_summary",
    "image_summary",
    "merge_summary",
    "read_events",
    "scalar_summary",
    "tensor_summary",
]
