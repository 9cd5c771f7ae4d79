"""Sparse tensors that compile and differentiate."""

from jaxops._src.sparse.conversion import sparse_reorder, sparse_to_dense
from jaxops._src.sparse.matmul import sparse_tensor_dense_matmul
from jaxops._src.sparse.segments import (
    sparse_segment_mean,
    sparse_segment_mean_grad,
    sparse_segment_mean_with_num_segments,
    sparse_segment_sqrt_n,
    sparse_segment_sqrt_n_grad,
    sparse_segment_sqrt_n_with_num_segments,
    sparse_segment_sum,
    sparse_segment_sum_with_num_segments,
)
from jaxops._src.sparse.softmax import sparse_softmax
from jaxops._src.sparse.tensor import SparseTensor

__all__ = [
    "SparseTensor",
    "sparse_reorder",
    "sparse_segment_mean",
    "sparse_segment_mean_grad",
    "sparse_segment_mean_with_num_segments",
    "sparse_segment_sqrt_n",
    "sparse_segment_sqrt_n_grad",
    "sparse_segment_sqrt_n_with_num_segments",
    "sparse_segment_sum",
    "sparse_segment_sum_with_num_segments",
    "sparse_softmax",
    "sparse_tensor_dense_matmul",
    "sparse_to_dense",
]
