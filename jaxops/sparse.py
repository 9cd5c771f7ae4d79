"""Sparse tensors that compile and differentiate."""

from jaxops._src.io.sparse_serialization import deserialize_sparse
from jaxops._src.sparse.aggregation import aggregate
from jaxops._src.sparse.builders import diags, eye
from jaxops._src.sparse.conversion import sparse_reorder, sparse_to_dense
from jaxops._src.sparse.counting import sparse_bincount
from jaxops._src.sparse.cross import sparse_cross
from jaxops._src.sparse.embedding import embedding_lookup_sparse
from jaxops._src.sparse.empty_rows import (
    FilledRows,
    FillGradients,
    sparse_fill_empty_rows,
    sparse_fill_empty_rows_grad,
)
from jaxops._src.sparse.gradients import grad, value_and_grad
from jaxops._src.sparse.matmul import sampled_matmul, sparse_matmul, sparse_tensor_dense_matmul
from jaxops._src.sparse.planning import PlannedMatrix, plan
from jaxops._src.sparse.reductions import (
    sparse_reduce_max,
    sparse_reduce_max_sparse,
    sparse_reduce_sum,
    sparse_reduce_sum_sparse,
)
from jaxops._src.sparse.segments import (
    sparse_segment_mean,
    sparse_segment_mean_grad,
    sparse_segment_mean_with_num_segments,
    sparse_segment_sqrt_n,
    sparse_segment_sqrt_n_grad,
    sparse_segment_sqrt_n_with_num_segments,
    sparse_segment_sum,
    sparse_segment_sum_grad,
    sparse_segment_sum_with_num_segments,
)
from jaxops._src.sparse.sets import (
    dense_to_dense_set_operation,
    dense_to_sparse_set_operation,
    set_size,
    sparse_to_sparse_set_operation,
)
from jaxops._src.sparse.shaping import (
    block_diag,
    sparse_concat,
    sparse_reshape,
    sparse_slice,
    sparse_slice_grad,
    sparse_split,
    stack,
)
from jaxops._src.sparse.sharding import RowSharding, ShardedSparseTensor
from jaxops._src.sparse.softmax import sparse_softmax
from jaxops._src.sparse.tensor import SparseTensor
from jaxops._src.sparse.union import (
    AddGradients,
    sparse_add,
    sparse_add_grad,
    sparse_sparse_maximum,
    sparse_sparse_minimum,
)
from jaxops._src.sparse.with_dense import (
    sparse_dense_cwise_add,
    sparse_dense_cwise_div,
    sparse_dense_cwise_mul,
    sparse_tensor_dense_add,
)
from jaxops._src.sparse.with_sparse import matmul
from jaxops._src.state.sparse_accumulator import (
    TakenGradient,
    sparse_accumulator_apply_gradient,
    sparse_accumulator_take_gradient,
    sparse_conditional_accumulator,
)
from jaxops._src.state.tensors_map import (
    AddedTensor,
    AddedTensors,
    TakenTensors,
    add_many_sparse_to_tensors_map,
    add_sparse_to_tensors_map,
    take_many_sparse_from_tensors_map,
)
from jaxops._src.strings.crossing import sparse_cross_hashed, sparse_cross_joined

__all__ = [
    "AddGradients",
    "AddedTensor",
    "AddedTensors",
    "FillGradients",
    "FilledRows",
    "PlannedMatrix",
    "RowSharding",
    "ShardedSparseTensor",
    "SparseTensor",
    "TakenGradient",
    "TakenTensors",
    "add_many_sparse_to_tensors_map",
    "add_sparse_to_tensors_map",
    "aggregate",
    "block_diag",
    "dense_to_dense_set_operation",
    "dense_to_sparse_set_operation",
    "deserialize_sparse",
    "diags",
    "embedding_lookup_sparse",
    "eye",
    "grad",
    "matmul",
    "plan",
    "sampled_matmul",
    "set_size",
    "sparse_accumulator_apply_gradient",
    "sparse_accumulator_take_gradient",
    "sparse_add",
    "sparse_add_grad",
    "sparse_bincount",
    "sparse_concat",
    "sparse_conditional_accumulator",
    "sparse_cross",
    "sparse_cross_hashed",
    "sparse_cross_joined",
    "sparse_dense_cwise_add",
    "sparse_dense_cwise_div",
    "sparse_dense_cwise_mul",
    "sparse_fill_empty_rows",
    "sparse_fill_empty_rows_grad",
    "sparse_matmul",
    "sparse_reduce_max",
    "sparse_reduce_max_sparse",
    "sparse_reduce_sum",
    "sparse_reduce_sum_sparse",
    "sparse_reorder",
    "sparse_reshape",
    "sparse_segment_mean",
    "sparse_segment_mean_grad",
    "sparse_segment_mean_with_num_segments",
    "sparse_segment_sqrt_n",
    "sparse_segment_sqrt_n_grad",
    "sparse_segment_sqrt_n_with_num_segments",
    "sparse_segment_sum",
    "sparse_segment_sum_grad",
    "sparse_segment_sum_with_num_segments",
    "sparse_slice",
    "sparse_slice_grad",
    "sparse_softmax",
    "sparse_sparse_maximum",
    "sparse_sparse_minimum",
    "sparse_split",
    "sparse_tensor_dense_add",
    "sparse_tensor_dense_matmul",
    "sparse_to_dense",
    "sparse_to_sparse_set_operation",
    "stack",
    "take_many_sparse_from_tensors_map",
    "value_and_grad",
]
