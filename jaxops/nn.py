"""Neural-network ops."""

from jaxops._src.array.blocks import space_to_batch
from jaxops._src.math.exponential import sigmoid, softplus
from jaxops._src.math.trigonometry import tanh
from jaxops._src.nn.cudnn import (
    CanonicalParams,
    cudnn_rnn_canonical_to_params,
    cudnn_rnn_canonical_to_params_v2,
    cudnn_rnn_params_size,
    cudnn_rnn_params_to_canonical,
    cudnn_rnn_params_to_canonical_v2,
)
from jaxops._src.nn.losses import CrossEntropy, sparse_softmax_cross_entropy_with_logits

__all__ = [
    "CanonicalParams",
    "CrossEntropy",
    "cudnn_rnn_canonical_to_params",
    "cudnn_rnn_canonical_to_params_v2",
    "cudnn_rnn_params_size",
    "cudnn_rnn_params_to_canonical",
    "cudnn_rnn_params_to_canonical_v2",
    "sigmoid",
    "softplus",
    "space_to_batch",
    "sparse_softmax_cross_entropy_with_logits",
    "tanh",
]
