"""Precision against recall, in the layout of TensorBoard's plugin."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base.convert import Tensor
from jaxops._src.base.declaration import kernel
from jaxops._src.base.extras import import_extra
from jaxops._src.base.indexing import add_at
from jaxops._src.base.shares import replicated
from jaxops._src.summary import protos

PLUGIN = "pr_curves"


class PrCurve(NamedTuple):
    """Each field has a value for each threshold. These run evenly from 0 to 1."""

    true_positives: np.ndarray
    false_positives: np.ndarray
    true_negatives: np.ndarray
    false_negatives: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


@kernel
def counted(labels: Tensor, scores: Tensor, *, thresholds: int) -> jax.Array:
    """The negatives and the positives that reach just each threshold, and last, the invalid."""
    labels, scores = (replicated(jnp.asarray(x)).ravel() for x in (labels, scores))
    scores = scores.astype(np.float32)
    is_positive = labels.astype(bool)
    is_valid = (scores >= 0) & (scores <= 1) & (labels == is_positive.astype(labels.dtype))
    reached = jnp.floor(scores * (thresholds - 1)).astype(np.int32)
    buckets = jnp.where(is_valid, 2 * reached + is_positive.astype(np.int32), 2 * thresholds)
    return add_at(jnp.zeros(2 * thresholds + 1, int), buckets, 1)


def value_of(tag: str, counts: np.ndarray) -> Any:
    false_positives, true_positives = counts[:-1].reshape(-1, 2)[::-1].cumsum(0)[::-1].T
    curve = PrCurve(
        true_positives,
        false_positives,
        false_positives[0] - false_positives,
        true_positives[0] - true_positives,
        true_positives / np.maximum(true_positives + false_positives, 1),
        true_positives / max(true_positives[0], 1),
    )
    data = import_extra("tensorboard.plugins.pr_curve.plugin_data_pb2", "summary")
    content = data.PrCurvePluginData(num_thresholds=len(true_positives)).SerializeToString()
    return protos.plugin_value(tag, np.array(curve, np.float32), PLUGIN, content)
