"""Non-max suppression, and the custom op with which SSD detectors end."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, ieee
from jaxops._src.base.tracing import is_traced
from jaxops._src.image.suppression import non_max_suppression, non_max_suppression_v5
from jaxops._src.lite import layer
from jaxops._src.lite.builtins.options import Flexbuffer
from jaxops._src.lite.builtins.record import Builtin, Call, Form


def _post_process(call: Call, *operands: Any) -> list[jax.Array]:
    """Boxes, classes, scores and their count, for one image. Places past the count hold zeros."""
    offsets, scores, anchors = (
        layer.real_of(call.tensor(place, x)) if call.inputs[place].is_quantized else jnp.asarray(x)
        for place, x in enumerate(operands)
    )
    options = call.options
    convert.require_shape(anchors, "the anchors", (None, 4))
    convert.require_shape(offsets[..., :4], "the boxes", (1, len(anchors), 4))
    convert.require_shape(scores, "the scores", (1, len(anchors), None))
    if scores.shape[2] - options["num_classes"] not in (0, 1) or options["num_classes"] < 1:
        raise ValueError(f"it has {options['num_classes']} classes, and {scores.shape[2]} scores")
    if min(options["max_detections"], options["max_classes_per_detection"]) < 1:
        raise ValueError("it leaves no room for a detection")
    boxes, scores = _decoded(offsets[0], anchors, options), scores[0, :, -options["num_classes"] :]
    pick = _by_class if options["use_regular_nms"] else _by_best_class
    anchor, classes, count = pick(*lax.stop_gradient((boxes, scores)), options)
    room = options["max_detections"] * options["max_classes_per_detection"]

    def padded(values: jax.Array) -> jax.Array:
        values = jnp.where((anchor >= 0).reshape(-1, *[1] * (values.ndim - 1)), values, 0)
        return jnp.pad(values, [(0, room - len(values))] + [(0, 0)] * (values.ndim - 1))[None]

    results = boxes[anchor], classes.astype(jnp.float32), scores[anchor, classes]
    return [*map(padded, results), count.astype(jnp.float32)[None]]


def _decoded(offsets: jax.Array, anchors: jax.Array, options: Any) -> jax.Array:
    scales = np.array([[options[f"{axis}_scale"] for axis in "yxhw"]], np.float32)
    offsets = ieee.divide(offsets[:, :4], scales)
    centres = offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]
    halves = jnp.exp(offsets[:, 2:]) * anchors[:, 2:] / 2
    return jnp.concatenate([centres - halves, centres + halves], 1)


def _kept(boxes: jax.Array, scores: jax.Array, most: int, options: Any) -> jax.Array:
    """The anchors that stay, best first, and then -1s."""
    eligible = jnp.where(scores >= options["nms_score_threshold"], scores, -jnp.inf)
    indices, count = non_max_suppression(
        boxes,
        eligible,
        most,
        iou_threshold=options["nms_iou_threshold"],
        pad_to_max_output_size=True,
    )
    return jnp.where(jnp.arange(most) < count, indices, -1)


def _by_best_class(boxes: jax.Array, scores: jax.Array, options: Any) -> tuple[jax.Array, ...]:
    """Each box competes with its best score, and then gives its few best classes."""
    anchors = _kept(boxes, scores.max(1), options["max_detections"], options)
    places = options["max_classes_per_detection"]
    classes = lax.top_k(scores[anchors], min(places, scores.shape[1]))[1]
    spare = [(0, 0), (0, places - classes.shape[1])]
    repeated = jnp.pad(jnp.broadcast_to(anchors[:, None], classes.shape), spare, constant_values=-1)
    return repeated.ravel(), jnp.pad(classes, spare).ravel(), (anchors >= 0).sum()


def _by_class(boxes: jax.Array, scores: jax.Array, options: Any) -> tuple[jax.Array, ...]:
    """Boxes compete within each class, and the best of all that are left stay."""
    most = min(options["detections_per_class"], options["max_detections"])
    anchors = jax.vmap(lambda column: _kept(boxes, column, most, options))(scores.T)
    kept = jnp.where(anchors >= 0, jnp.take_along_axis(scores.T, anchors, 1), -jnp.inf)
    order = lax.top_k(kept.ravel(), min(options["max_detections"], kept.size))[1]
    return anchors.ravel()[order], order // most, (anchors.ravel()[order] >= 0).sum()


def _suppress(
    _: Call, boxes: Any, scores: Any, most: Any, overlap: Any, least: Any, sigma: Any = 0.0
) -> Any:
    if np.any(sigma) and (is_traced(overlap) or overlap < 1):
        raise ValueError("soft suppression beside an iou_threshold below 1 is not supported")
    # Unlike TensorFlow, the interpreter drops a box whose overlap equals the threshold.
    below = lax.nextafter(lax.stop_gradient(jnp.asarray(overlap).reshape(())), np.float32(0))
    return non_max_suppression_v5(
        boxes,
        scores,
        most.item(),
        iou_threshold=below,
        score_threshold=least.reshape(()),
        soft_nms_sigma=np.ravel(sigma)[0],
        pad_to_max_output_size=True,
    )


_SUPPRESSION = "float32 float32 int32 float32 float32"

BUILTINS = [
    Builtin(
        "TFLite_Detection_PostProcess",
        [
            Form(
                "T T T -> float32 float32 float32 float32".replace("T", "float32|quint8|qint8"),
                _post_process,
            )
        ],
        Flexbuffer(
            max_detections=0,
            max_classes_per_detection=0,
            detections_per_class=100,
            use_regular_nms=False,
            nms_score_threshold=0.0,
            nms_iou_threshold=0.0,
            num_classes=0,
            y_scale=0.0,
            x_scale=0.0,
            h_scale=0.0,
            w_scale=0.0,
        ),
        is_custom=True,
    ),
    Builtin(
        "non_max_suppression_v4",
        [Form(f"{_SUPPRESSION} -> int32 int32", lambda *operands: _suppress(*operands)[::2])],
        static=(2,),
    ),
    Builtin(
        "non_max_suppression_v5",
        [Form(f"{_SUPPRESSION} float32 -> int32 float32 int32", _suppress)],
        static=(2, 5),
    ),
]
