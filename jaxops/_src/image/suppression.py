"""Non-max suppression: of boxes that overlap, the one with the best score stays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, ieee, indexing, raw, static
from jaxops._src.base.checks import require
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs, version
from jaxops._src.base.tracing import as_jax, evaluated_if_concrete, is_traced
from jaxops._src.base.varying import varying_together
from jaxops._src.image import greedy
from jaxops._src.image.greedy import Picks

Extents = list[tuple[jax.Array, jax.Array]]
"""The low and high ends of boxes, along y and along x."""

_BOXES_AT_ONCE = 128


@outputs
class Selection(NamedTuple):
    """The boxes that stay, best first, and how many of them are real."""

    selected_indices: jax.Array
    valid_outputs: jax.Array


@outputs
class ScoredSelection(NamedTuple):
    """The boxes that stay, best first, their scores, and how many of them are real."""

    selected_indices: jax.Array
    selected_scores: jax.Array
    valid_outputs: jax.Array


@outputs
class Detections(NamedTuple):
    """Each image's best boxes with their scores and classes, and how many of them are real."""

    nmsed_boxes: jax.Array
    nmsed_scores: jax.Array
    nmsed_classes: jax.Array
    valid_detections: jax.Array


def _lowest_score(scores: Any) -> Any:
    return jnp.finfo(convert.tensor(scores, "scores", dtypes.FLOAT).dtype).min


_RAW_INDICES: dict[str, Any] = dict(
    pad_to_max_output_size=raw.fixed(False),
    returns=raw.Returns(("selected_indices",), lambda result: result[:1]),
)
_RAW_NO_THRESHOLD = raw.keywords("scores", build=_lowest_score)


@version("NonMaxSuppression", score_threshold=_RAW_NO_THRESHOLD, **_RAW_INDICES)
@version("NonMaxSuppressionV2", score_threshold=_RAW_NO_THRESHOLD, **_RAW_INDICES)
@version("NonMaxSuppressionV3", **_RAW_INDICES)
@op("NonMaxSuppressionV4")
def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: int,
    *,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -np.inf,
    pad_to_max_output_size: bool = False,
) -> Selection:
    """The best boxes, without those that overlap a better one by more than `iou_threshold`.

    Args:
        boxes: `(count, 4)`, each `y1, x1, y2, x2` for any two opposite corners.
        scores: `(count,)`. Only those above `score_threshold` count, and of equal ones the first.
        max_output_size: The most boxes to keep. A traced result is padded to it, with -1.
        iou_threshold: The greatest allowed intersection over union, from 0 to 1.
        pad_to_max_output_size: Pads any result, and with 0, as TensorFlow does.

    >>> boxes = jnp.array([[0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6]])
    >>> jax.jit(lambda s: ops.image.non_max_suppression(boxes, s, 3))(jnp.array([0.2, 0.9, 0.5]))
    Selection(selected_indices=Array([ 1,  2, -1], dtype=int32), valid_outputs=Array(2, ...))
    """
    indices, _, count = non_max_suppression_v5(
        boxes,
        scores,
        max_output_size,
        iou_threshold=iou_threshold,
        score_threshold=score_threshold,
        pad_to_max_output_size=pad_to_max_output_size,
    )
    return Selection(indices, count)


@op("NonMaxSuppressionV5")
def non_max_suppression_v5(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: int,
    *,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -np.inf,
    soft_nms_sigma: TensorLike = 0.0,
    pad_to_max_output_size: bool = False,
) -> ScoredSelection:
    """`non_max_suppression` that gives the scores too, and can lower them and drop no box.

    With `soft_nms_sigma` above 0, each box that is kept multiplies the scores of the others by
    `exp(-iou**2 / (2 * soft_nms_sigma))`, and `iou_threshold` plays no part. `selected_scores` has
    gradients by the scores, the boxes and sigma.
    """
    boxes, scores = convert.matching(dtypes.FLOAT, boxes=boxes, scores=scores)
    convert.require_shape(boxes, "boxes", (None, 4))
    convert.require_shape(scores, "scores", boxes.shape[:1])
    limit = static.integer(max_output_size, "max_output_size", 0)
    padded = static.flag(pad_to_max_output_size, "pad_to_max_output_size")
    sigma = _number(soft_nms_sigma, "soft_nms_sigma", scores)
    require(lambda sigma: sigma >= 0, "soft_nms_sigma must not be negative, got {}", sigma)
    indices, kept_scores, count = evaluated_if_concrete(
        _suppress,
        boxes,
        scores,
        _iou_threshold(iou_threshold, scores),
        _number(score_threshold, "score_threshold", scores),
        sigma if is_traced(sigma) or sigma > 0 else None,
        limit=limit,
        fill=0 if padded else -1,
    )
    if not padded:
        indices, kept_scores = _trimmed(indices, count), _trimmed(kept_scores, count)
    return ScoredSelection(indices, kept_scores, count)


@op("NonMaxSuppressionWithOverlaps")
def non_max_suppression_with_overlaps(
    overlaps: TensorLike,
    scores: TensorLike,
    max_output_size: int,
    *,
    overlap_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -np.inf,
) -> jax.Array:
    """The indices that `non_max_suppression` keeps, for any measure of overlap.

    `i` is dropped if `overlaps[i, j] > overlap_threshold` for a `j` that was kept before it. A
    traced result is padded to `max_output_size` with -1.

    >>> overlaps = [[1.0, 0.8, 0.0], [0.8, 1.0, 0.0], [0.0, 0.0, 1.0]]
    >>> ops.image.non_max_suppression_with_overlaps(overlaps, [0.5, 0.9, 0.1], 3).tolist()
    [1, 2]
    """
    overlaps, scores = convert.matching(dtypes.FLOAT, overlaps=overlaps, scores=scores)
    convert.require_shape(scores, "scores", (None,))
    convert.require_shape(overlaps, "overlaps", scores.shape * 2)
    picks = evaluated_if_concrete(
        _suppress_by_overlaps,
        overlaps,
        scores,
        _number(overlap_threshold, "overlap_threshold", scores),
        _number(score_threshold, "score_threshold", scores),
        limit=static.integer(max_output_size, "max_output_size", 0),
    )
    return _trimmed(*picks)


@op("CombinedNonMaxSuppression")
def combined_non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size_per_class: int,
    max_total_size: int,
    *,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -np.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> Detections:
    """`non_max_suppression` for each image and class, then each image's best over all classes.

    Args:
        boxes: `(batch, count, classes, 4)`, or `(batch, count, 1, 4)` for boxes that classes share.
        scores: `(batch, count, classes)`. A tie goes to the lower class, then to the earlier box.
        max_total_size: The results are padded to this many detections, with zeros.
        pad_per_class: Pads to `max_output_size_per_class * classes` instead, if that is less.
        clip_boxes: Clips the resulting boxes to [0, 1].

    >>> boxes, scores = [[[[0.0, 0.0, 1.0, 1.0]]]], [[[0.25, 0.75]]]  # One box, and two classes.
    >>> found = ops.image.combined_non_max_suppression(boxes, scores, 1, 3)
    >>> found.nmsed_scores.tolist(), found.valid_detections.tolist()
    ([[0.75, 0.25, 0.0]], [2])
    """
    boxes, scores = convert.matching(dtypes.FLOAT, boxes=boxes, scores=scores)
    convert.require_shape(scores, "scores", (None, None, None))
    convert.require_shape(boxes, "boxes", (*scores.shape[:2], None, 4))
    classes = scores.shape[2]
    if boxes.shape[2] not in (1, classes):
        raise ValueError(f"boxes must have 1 or {classes} classes on axis 2, got {boxes.shape}")
    per_class = static.integer(max_output_size_per_class, "max_output_size_per_class", 1)
    size = static.integer(max_total_size, "max_total_size", 1)
    return _detect(
        boxes,
        scores,
        _iou_threshold(iou_threshold, scores),
        _number(score_threshold, "score_threshold", scores),
        per_class=per_class,
        size=min(size, per_class * classes)
        if static.flag(pad_per_class, "pad_per_class")
        else size,
        clip=static.flag(clip_boxes, "clip_boxes"),
    )


def _number(value: Any, name: str, scores: Tensor) -> Tensor:
    return convert.scalar(value, name, dtypes.FLOAT, hint=scores.dtype).astype(scores.dtype)


def _iou_threshold(value: Any, scores: Tensor) -> Tensor:
    threshold = _number(value, "iou_threshold", scores)
    require(lambda t: (t >= 0) & (t <= 1), "iou_threshold must be from 0 to 1, got {}", threshold)
    return threshold


def _trimmed(padded: jax.Array, count: jax.Array) -> jax.Array:
    if is_traced(count):
        return padded
    return padded[: int(count)] if is_traced(padded) else as_jax(np.asarray(padded)[: int(count)])


def _widened(*arrays: Any) -> list[jax.Array]:
    return varying_together(*(array.astype(dtypes.accumulator(array.dtype)) for array in arrays))


def _extents(boxes: jax.Array) -> Extents:
    ends = ((boxes[..., axis], boxes[..., axis + 2]) for axis in range(2))
    return [(jnp.minimum(*pair), jnp.maximum(*pair)) for pair in ends]


def _iou(a: Extents, b: Extents) -> jax.Array:
    """The intersection over union, or 0 where a box has no area."""
    height, width = (
        jnp.maximum(jnp.minimum(of_a[1], of_b[1]) - jnp.maximum(of_a[0], of_b[0]), 0)
        for of_a, of_b in zip(a, b, strict=True)
    )
    area_a, area_b = (ieee.multiply(y[1] - y[0], x[1] - x[0]) for y, x in (a, b))
    shared = ieee.multiply(height, width)
    return ieee.quotient(
        shared, jnp.where((area_a > 0) & (area_b > 0), area_a + area_b - shared, 1)
    )


def _pairwise_iou(rows: jax.Array, columns: jax.Array) -> jax.Array:
    return _iou(_extents(rows[:, None]), _extents(columns[None]))


def _decay(a: Extents, b: Extents, sigma: jax.Array) -> jax.Array:
    """The logarithm of the factor by which soft suppression lowers a score."""
    return jnp.where(sigma > 0, -0.5 / jnp.where(sigma > 0, sigma, 1), 0) * _iou(a, b) ** 2


@kernel
def _suppress(
    boxes: jax.Array,
    scores: jax.Array,
    iou_threshold: jax.Array,
    score_threshold: jax.Array,
    sigma: jax.Array | None,
    *,
    limit: int,
    fill: int,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    dtype = scores.dtype
    arrays = boxes, scores, iou_threshold, score_threshold, scores if sigma is None else sigma
    boxes, scores, iou_threshold, score_threshold, spread = _widened(*arrays)

    def hard(boxes: jax.Array, ranked: jax.Array, _: jax.Array) -> Picks:
        def suppresses(*pair: jax.Array) -> jax.Array:
            later, earlier = (indexing.read_clamped(boxes, candidates) for candidates in pair)
            return _pairwise_iou(later, earlier) > iou_threshold

        return greedy.pick_unsuppressed(ranked, suppresses, limit)

    def soft(boxes: jax.Array, ranked: jax.Array, sigma: jax.Array) -> Picks:
        def decay_of(candidates: jax.Array) -> Callable[[jax.Array], jax.Array]:
            # Ahead of the loop, which can then read them in vectors.
            extents = _extents(indexing.read_clamped(boxes, candidates))
            return lambda pick: jnp.exp(_decay(_extents(boxes[pick]), extents, sigma))

        return greedy.pick_decayed(ranked, decay_of, limit, lax.stop_gradient(score_threshold))

    operands = lax.stop_gradient((boxes, greedy.eligible(scores, score_threshold), spread))
    picks = hard(*operands) if sigma is None else lax.cond(sigma > 0, soft, hard, *operands)
    kept_scores = indexing.read(scores, picks.indices, 0)
    if sigma is not None:
        kept_scores *= _total_decay(indexing.read(boxes, picks.indices, 0), spread)
    return jnp.where(picks.indices < 0, fill, picks.indices), kept_scores.astype(dtype), picks.total


def _total_decay(kept: jax.Array, sigma: jax.Array) -> jax.Array:
    """The factor by which the boxes before each of `kept` have lowered its score."""
    places = jnp.arange(len(kept))

    @jax.checkpoint
    def from_earlier(place: jax.Array) -> jax.Array:
        return jnp.where(
            places < place, _decay(_extents(kept[place]), _extents(kept), sigma), 0
        ).sum()

    if not len(kept):
        return kept[:, 0]
    logarithms = on_cpu_if(
        len(kept) > _BOXES_AT_ONCE,
        cpu=lambda: lax.map(from_earlier, places, batch_size=_BOXES_AT_ONCE),
        plain=lambda: jax.vmap(from_earlier)(places),
    )
    return jnp.exp(logarithms)


@kernel
def _suppress_by_overlaps(
    overlaps: jax.Array,
    scores: jax.Array,
    overlap_threshold: jax.Array,
    score_threshold: jax.Array,
    *,
    limit: int,
) -> Picks:
    arrays = lax.stop_gradient((overlaps, scores, overlap_threshold, score_threshold))
    overlaps, scores, overlap_threshold, score_threshold = varying_together(*arrays)

    def suppresses(later: jax.Array, earlier: jax.Array) -> jax.Array:
        return indexing.read_clamped(overlaps, (later[:, None], earlier[None])) > overlap_threshold

    return greedy.pick_unsuppressed(greedy.eligible(scores, score_threshold), suppresses, limit)


@kernel
def _detect(
    boxes: jax.Array,
    scores: jax.Array,
    iou_threshold: jax.Array,
    score_threshold: jax.Array,
    *,
    per_class: int,
    size: int,
    clip: bool,
) -> Detections:
    """All classes go through one pass in order of score, which stops at `size` detections."""
    dtype, count = scores.dtype, max(scores.shape[1], 1)
    arrays = _widened(boxes, scores, iou_threshold, score_threshold)
    boxes, scores, iou_threshold, score_threshold = arrays

    def in_image(boxes: jax.Array, scores: jax.Array) -> Detections:
        def boxes_of(candidates: jax.Array) -> jax.Array:
            kinds = jnp.minimum(candidates // count, boxes.shape[1] - 1)
            return indexing.read(boxes, (candidates % count, kinds), 0)

        def suppresses(later: jax.Array, earlier: jax.Array) -> jax.Array:
            overlap = _pairwise_iou(*lax.stop_gradient((boxes_of(later), boxes_of(earlier))))
            return (overlap > iou_threshold) & (later[:, None] // count == earlier[None] // count)

        by_class = scores.T.ravel()
        ranked = lax.stop_gradient(greedy.eligible(by_class, score_threshold))
        limit = min(size, per_class * scores.shape[1])
        picks = greedy.pick_unsuppressed(ranked, suppresses, limit, greedy.Quota(per_class, count))
        kept = jnp.pad(picks.indices, (0, size - limit), constant_values=-1)
        return Detections(
            (boxes_of(kept).clip(0, 1) if clip else boxes_of(kept)).astype(dtype),
            indexing.read(by_class, kept, 0).astype(dtype),
            jnp.maximum(kept // count, 0).astype(dtype),
            picks.total,
        )

    # `checkify` cannot go through a `vmap` of a `while_loop`.
    return lax.map(lambda image: in_image(*image), (boxes, scores))
