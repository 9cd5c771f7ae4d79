"""The operators and methods of the sparse types. The ops import the types, so these come later."""

from __future__ import annotations

from typing import Any

from jaxops._src.sparse import display, matmul, methods, selection, union, with_dense, with_sparse
from jaxops._src.sparse.sharding import ShardedSparseTensor
from jaxops._src.sparse.tensor import SparseTensor


def _add(a: SparseTensor, other: Any) -> Any:
    if isinstance(other, SparseTensor):
        return union.sparse_add(a, other)
    is_start_of_sum = type(other) is int and other == 0
    return a if is_start_of_sum else with_dense.sparse_tensor_dense_add(a, other)


def _multiply(a: SparseTensor, other: Any) -> SparseTensor:
    if isinstance(other, SparseTensor):
        return with_sparse.multiply(a, other)
    return with_dense.sparse_dense_cwise_mul(a, other)


def _matmul(a: SparseTensor, other: Any) -> Any:
    if isinstance(other, SparseTensor):
        return with_sparse.matmul(a, other)
    return matmul.sparse_tensor_dense_matmul(a, other)


def _subtract(a: SparseTensor, other: Any) -> Any:
    return a + -other if isinstance(other, SparseTensor) else -(-a + other)


_OPERATORS: dict[type, dict[str, Any]] = {
    SparseTensor: {
        "__matmul__": _matmul,
        "__rmatmul__": lambda a, dense: matmul.dense_times_sparse(dense, a),
        "__add__": _add,
        "__radd__": _add,
        "__sub__": _subtract,
        "__rsub__": lambda a, dense: -a + dense,
        "__mul__": _multiply,
        "__rmul__": with_dense.sparse_dense_cwise_mul,
        "__truediv__": with_dense.true_divide,
        "__neg__": with_dense.negative,
        "__abs__": methods.absolute,
        "__pow__": methods.power,
        "__getitem__": selection.get_item,
        "_repr_html_": display.as_html,
        "conj": methods.conj,
        "diagonal": methods.diagonal,
        "map_values": methods.map_values,
        "sum": methods.sum,
        "take": selection.take,
    },
    ShardedSparseTensor: {"__matmul__": matmul.sparse_tensor_dense_matmul},
}


def install() -> None:
    for cls, operators in _OPERATORS.items():
        for name, operator in operators.items():
            setattr(cls, name, operator)
