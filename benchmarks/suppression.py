"""Non-max suppression beside TensorFlow's, on boxes that crowd around objects."""

import functools
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Side, raw_op


def boxes(*shape: int, objects: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    near = rng.integers(objects, size=shape)
    half = rng.uniform(0.02, 0.1, (objects, 2))[near] * rng.lognormal(0, 0.2, (*shape, 2))
    centre = rng.uniform(0, 1, (objects, 2))[near] + half * rng.normal(0, 0.3, (*shape, 2))
    return np.concatenate([centre - half, centre + half], -1, dtype=np.float32)


def scores(*shape: int) -> np.ndarray:
    """All different, since TensorFlow's combined op breaks ties in no stated order."""
    ranks = np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape)
    return (ranks / ranks.size).astype(np.float32) ** 8


def single(limit: int, sigma: float = 0.0) -> Iterator[Side]:
    options = dict(
        max_output_size=limit,
        iou_threshold=0.5,
        score_threshold=0.0,
        soft_nms_sigma=sigma,
        pad_to_max_output_size=True,
    )
    arrays = dict(boxes=boxes(20_000, objects=200), scores=scores(20_000))
    return raw_op("NonMaxSuppressionV5", options, **arrays)


def combined() -> Iterator[Side]:
    options = dict(
        max_output_size_per_class=100, max_total_size=100, iou_threshold=0.5, score_threshold=0.05
    )
    arrays = dict(boxes=boxes(4, 1917, 1, objects=20), scores=scores(4, 1917, 90))
    return raw_op("CombinedNonMaxSuppression", options, **arrays)


WORKLOADS = {
    "NMS, 20,000 boxes to 100": functools.partial(single, 100),
    "NMS, 20,000 boxes to 2000": functools.partial(single, 2000),
    "soft NMS, 20,000 boxes to 300": functools.partial(single, 300, 0.5),
    "combined NMS, 4 x 1917 boxes x 90 classes": combined,
}
