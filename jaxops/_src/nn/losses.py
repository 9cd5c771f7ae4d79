"""Classification losses."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxops._src.base import convert, dtypes, indexing
from jaxops._src.base.checks import require_in_range
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs


@outputs
class CrossEntropy(NamedTuple):
    """Each example's loss, and the gradient of that loss by the example's logits."""

    loss: jax.Array
    backprop: jax.Array


@op("SparseSoftmaxCrossEntropyWithLogits")
def sparse_softmax_cross_entropy_with_logits(
    features: TensorLike, labels: TensorLike
) -> CrossEntropy:
    """The cross entropy between the softmax of logits and integer class labels.

    Args:
        features: Logits of shape `(..., classes)`. A logit of `-inf` rules its class out.
        labels: Class numbers of shape `(...)`. A traced one that is out of range gives NaN.

    >>> ops.nn.sparse_softmax_cross_entropy_with_logits([[0.0, 0.0]], [1]).loss
    Array([0.6931472], dtype=float32)
    """
    logits = convert.tensor(features, "features", dtypes.FLOAT)
    labels = convert.tensor(labels, "labels", dtypes.INTEGER)
    convert.require_min_rank(logits, "features", 1)
    if labels.shape != logits.shape[:-1]:
        raise ValueError(
            f"labels must have shape {logits.shape[:-1]} for features of shape {logits.shape}, "
            f"got {labels.shape}"
        )
    if logits.shape[-1] == 0:
        raise ValueError(f"features must have at least one class, got shape {logits.shape}")
    require_in_range("label", labels, logits.shape[-1])
    return _sparse_cross_entropy(logits, labels)


@kernel
def _sparse_cross_entropy(logits: jax.Array, labels: jax.Array) -> CrossEntropy:
    dtype, classes = logits.dtype, logits.shape[-1]
    labels = labels.astype(int)[..., None]
    log_probabilities = jax.nn.log_softmax(logits.astype(dtypes.accumulator(dtype)))
    is_label = labels == jnp.expand_dims(jnp.arange(classes), range(logits.ndim - 1))
    valid = indexing.in_range(labels, classes)
    loss = 0 - jnp.take_along_axis(log_probabilities, labels, axis=-1, mode="clip")
    backprop = jnp.exp(log_probabilities) - is_label.astype(log_probabilities.dtype)
    loss, backprop = (jnp.where(valid, part, jnp.nan).astype(dtype) for part in (loss, backprop))
    return CrossEntropy(loss[..., 0], backprop)
