"""Neural-network ops."""

from jaxops._src.array.blocks import space_to_batch
from jaxops._src.math.exponential import sigmoid, softplus
from jaxops._src.math.trigonometry import tanh
from jaxops._src.nn.losses import CrossEntropy, sparse_softmax_cross_entropy_with_logits

__all__ = [
    "CrossEntropy",
    "sigmoid",
    "softplus",
    "space_to_batch",
    "sparse_softmax_cross_entropy_with_logits",
    "tanh",
]
