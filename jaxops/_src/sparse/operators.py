"""The operators of the sparse types. The ops import those types, so these are added afterwards."""

from __future__ import annotations

from typing import Any

from jaxops._src.sparse import matmul, union, with_dense
from jaxops._src.sparse.sharding import ShardedSparseTensor
from jaxops._src.sparse.tensor import SparseTensor


def _add(a: SparseTensor, other: Any) -> Any:
    if isinstance(other, SparseTensor):
        return union.sparse_add(a, other)
    return with_dense.sparse_tensor_dense_add(a, other)


def _subtract(a: SparseTensor, other: Any) -> Any:
    return a + -other if isinstance(other, SparseTensor) else -(-a + other)


_OPERATORS: dict[type, dict[str, Any]] = {
    SparseTensor: {
        "__matmul__": matmul.sparse_tensor_dense_matmul,
        "__rmatmul__": lambda a, dense: matmul.dense_times_sparse(dense, a),
        "__add__": _add,
        "__radd__": _add,
        "__sub__": _subtract,
        "__rsub__": lambda a, dense: -a + dense,
        "__mul__": with_dense.sparse_dense_cwise_mul,
        "__rmul__": with_dense.sparse_dense_cwise_mul,
        "__truediv__": with_dense.true_divide,
        "__neg__": with_dense.negative,
    },
    ShardedSparseTensor: {"__matmul__": matmul.sparse_tensor_dense_matmul},
}


def install() -> None:
    for cls, operators in _OPERATORS.items():
        for name, operator in operators.items():
            setattr(cls, name, operator)
