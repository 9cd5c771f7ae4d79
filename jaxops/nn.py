"""Neural-network ops."""

from jaxops._src.nn.losses import CrossEntropy, sparse_softmax_cross_entropy_with_logits

__all__ = [
    "CrossEntropy",
    "sparse_softmax_cross_entropy_with_logits",
]
