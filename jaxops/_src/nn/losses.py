"""Classification losses, and the penalty on weights."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxops._src.base import convert, dtypes, indexing
from jaxops._src.base.checks import require_in_range
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs


@outputs
class CrossEntropy(NamedTuple):
    """Each example's loss, and the gradient of that loss by the example's logits."""

    loss: jax.Array
    backprop: jax.Array


@op("SoftmaxCrossEntropyWithLogits", logits="features")
def softmax_cross_entropy_with_logits(*, labels: TensorLike, logits: TensorLike) -> CrossEntropy:
    """The cross entropy between the softmax of logits and a distribution over the classes.

    It takes only keywords. TensorFlow's function and its raw op have them in opposite orders, and
    nothing in the arrays would show a swap.

    `backprop` is `softmax(logits) - labels`, which is the gradient only where the labels sum to
    1. Unlike TensorFlow's, the gradient of `loss` is right for other labels too: a row of zeros
    gets none.

    Args:
        labels: Probabilities, of shape `(..., classes)`.
        logits: A logit of `-inf` rules its class out. The two broadcast, to rank 2 or more.

    >>> ops.nn.softmax_cross_entropy_with_logits(labels=[[0.25, 0.75]], logits=[[0.0, 0.0]]).loss
    Array([0.6931472], dtype=float32)
    """
    logits, labels = convert.matching(dtypes.FLOAT, logits=logits, labels=labels)
    if len(shape := convert.broadcast_shape(logits=logits.shape, labels=labels.shape)) < 2:
        raise ValueError(f"logits and labels must broadcast to rank 2 or more, got shape {shape}")
    return _cross_entropy(logits, labels)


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
    logits, labels = scores_and_classes(features=features, labels=labels)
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


@op()
def sigmoid_cross_entropy_with_logits(labels: TensorLike, logits: TensorLike) -> jax.Array:
    """The cross entropy of each logit's sigmoid against its label, for classes that can overlap.

    The labels are probabilities in the shape and type of the logits, and nothing is summed. They
    come first, as in TensorFlow; Optax has the logits first. Large logits do not overflow.

    >>> ops.nn.sigmoid_cross_entropy_with_logits(labels=[1.0, 0.0], logits=[0.0, 500.0])
    Array([  0.6931472, 500.       ], dtype=float32)
    """
    logits, labels = convert.matching(dtypes.FLOAT, logits=logits, labels=labels)
    convert.require_same_shape(labels=labels, logits=logits)
    return _sigmoid_cross_entropy(logits, labels)


@op("L2Loss")
def l2_loss(t: TensorLike) -> jax.Array:
    """Half the sum of the squares of all elements.

    >>> ops.nn.l2_loss([3.0, 4.0])
    Array(12.5, dtype=float32)
    """
    return _l2_loss(convert.tensor(t, "t", dtypes.FLOAT))


def scores_and_classes(**operands: TensorLike) -> tuple[Tensor, Tensor]:
    """Floats and integers, in that order. TensorFlow's Python functions take them the other way."""
    (first, scores), (second, classes) = operands.items()
    try:
        classes = convert.tensor(classes, second, dtypes.INTEGER)
    except TypeError as error:
        raise TypeError(f"{error}; the order here is ({first}, {second})") from None
    return convert.tensor(scores, first, dtypes.FLOAT), classes


@kernel
def _l2_loss(t: jax.Array) -> jax.Array:
    return (jnp.square(t.astype(dtypes.accumulator(t.dtype))).sum() / 2).astype(t.dtype)


@kernel
def _sigmoid_cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    x, p = (each.astype(dtypes.accumulator(logits.dtype)) for each in (logits, labels))
    return (p * jax.nn.softplus(-x) + (1 - p) * jax.nn.softplus(x)).astype(logits.dtype)


@kernel
def _cross_entropy(logits: jax.Array, labels: jax.Array) -> CrossEntropy:
    dtype = logits.dtype
    wide = dtypes.accumulator(dtype)
    logits, labels = jnp.broadcast_arrays(logits.astype(wide), labels.astype(wide))
    log_probabilities = jax.nn.log_softmax(logits)
    is_ruled_out = (labels == 0) & (logits == -jnp.inf)
    loss = 0 - (labels * jnp.where(is_ruled_out, 0, log_probabilities)).sum(-1)
    return CrossEntropy(loss.astype(dtype), (jnp.exp(log_probabilities) - labels).astype(dtype))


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
