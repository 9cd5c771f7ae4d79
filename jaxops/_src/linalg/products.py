"""Products of matrices and of vectors."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, halves, raw, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, version


def _single_matrix(name: str) -> raw.Source:
    def checked(value: Any) -> Any:
        convert.tensor(value, name, dtypes.NUMBER, rank=2)
        return value

    return raw.keyword(name, build=checked)


@op(
    "MatMul",
    a=_single_matrix("a"),
    b=_single_matrix("b"),
    adjoint_a=raw.fixed(False),
    adjoint_b=raw.fixed(False),
    dtype=raw.fixed(None),
    inert=("grad_a", "grad_b"),
    int64=("a", "b"),
)
def matmul(
    a: TensorLike,
    b: TensorLike,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    dtype: DTypeLike | None = None,
) -> jax.Array:
    """The product of two matrices, or of two batches of them that broadcast.

    Each operand can be transposed first, or transposed and conjugated (its adjoint). With `dtype`,
    the operands may differ in type, and the products are summed in that one. On an accelerator
    the precision is that of `jax.default_matmul_precision`.

    >>> ops.linalg.matmul([[1, 2]], [[3, 4]], transpose_b=True)
    Array([[11]], dtype=int32)
    >>> ops.linalg.matmul(np.int8([[100]]), np.uint8([[200]]), dtype=np.int32)
    Array([[20000]], dtype=int32)
    """
    left, right = _factors(dtype, a=a, b=b)
    return _matmul(
        left,
        right,
        forms=(_form("a", transpose_a, adjoint_a), _form("b", transpose_b, adjoint_b)),
        dtype=_result_dtype(dtype, left, right),
    )


@version("BatchMatMulV3", dtype="Tout", inert=("grad_x", "grad_y"))
@op("BatchMatMulV2", dtype=raw.fixed(None), inert=("grad_x", "grad_y"), int64=("x", "y"))
def batch_matmul_v2(
    x: TensorLike,
    y: TensorLike,
    *,
    adj_x: bool = False,
    adj_y: bool = False,
    dtype: DTypeLike | None = None,
) -> jax.Array:
    """The products of two batches of matrices that broadcast, or of their adjoints.

    See `linalg.matmul` for `dtype` and the precision.

    >>> ops.batch_matmul_v2([[[1, 2]], [[3, 4]]], [[10], [1]]).tolist()
    [[[12]], [[34]]]
    """
    x, y = _factors(dtype, x=x, y=y)
    adj_x, adj_y = static.flag(adj_x, "adj_x"), static.flag(adj_y, "adj_y")
    return matmul(x, y, adjoint_a=adj_x, adjoint_b=adj_y, dtype=dtype)


@op("BatchMatMul", inert=("grad_x", "grad_y"), int64=("x", "y"))
def batch_matmul(
    x: TensorLike, y: TensorLike, *, adj_x: bool = False, adj_y: bool = False
) -> jax.Array:
    """The products of two equally shaped batches of matrices, or of their adjoints.

    >>> ops.linalg.batch_matmul([[[1, 2]], [[3, 4]]], [[[1, 1]], [[0, 2]]], adj_y=True).tolist()
    [[[3]], [[8]]]
    """
    x, y = _factors(None, x=x, y=y)
    if x.shape[:-2] != y.shape[:-2]:
        raise ValueError(
            f"expected equal batch shapes, got x: {x.shape} and y: {y.shape}; "
            "batch_matmul_v2 broadcasts"
        )
    return batch_matmul_v2(x, y, adj_x=adj_x, adj_y=adj_y)


@op("Cross", int64=("a", "b"))
def cross(a: TensorLike, b: TensorLike) -> jax.Array:
    """The cross products of two arrays of the same shape `(..., 3)`.

    >>> ops.linalg.cross([1, 0, 0], [0, 1, 0])
    Array([0, 0, 1], dtype=int32)
    """
    a, b = convert.matching(dtypes.NUMBER, a=a, b=b)
    convert.require_same_shape(a=a, b=b)
    if a.shape[-1:] != (3,):
        raise ValueError(f"the last axis must have size 3, got shape {a.shape}")
    return _cross(a, b)


def _factors(dtype: DTypeLike | None, **operands: TensorLike) -> list[Tensor]:
    if dtype is None:
        arrays = convert.matching(dtypes.NUMBER, **operands)
    else:
        arrays = [convert.tensor(value, name, dtypes.NUMBER) for name, value in operands.items()]
    for name, array in zip(operands, arrays, strict=True):
        convert.require_min_rank(array, name, 2)
    return arrays


def _form(name: str, transpose: bool, adjoint: bool) -> str:
    if transpose is False and adjoint is False:
        return "plain"
    transpose = static.flag(transpose, f"transpose_{name}")
    adjoint = static.flag(adjoint, f"adjoint_{name}")
    if transpose and adjoint:
        raise ValueError(f"only one of transpose_{name} and adjoint_{name} can be set")
    return "adjoint" if adjoint else "transposed" if transpose else "plain"


def _result_dtype(dtype: DTypeLike | None, a: Tensor, b: Tensor) -> np.dtype:
    if dtype is None:
        return a.dtype
    kind = dtypes.NUMBER
    for narrower in (dtypes.INEXACT, dtypes.COMPLEX):
        if {a.dtype, b.dtype} & narrower.dtypes:
            kind = narrower
    return dtypes.on_device(static.dtype(dtype, "dtype", kind))


@kernel
def _cross(a: jax.Array, b: jax.Array) -> jax.Array:
    return halves.repeating(jnp.cross, a, b)


@kernel
def _matmul(a: jax.Array, b: jax.Array, *, forms: tuple[str, str], dtype: np.dtype) -> jax.Array:
    a, b = _in_form(a, forms[0]), _in_form(b, forms[1])
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply matrices of shapes {a.shape[-2:]} and {b.shape[-2:]}")
    convert.broadcast_shape(left=a.shape[:-2], right=b.shape[:-2])
    # Narrow operands are faster as they are, and XLA can widen them within their family.
    widens = a.dtype == b.dtype and a.dtype.kind == dtype.kind and a.itemsize < dtype.itemsize
    if not widens:
        a, b = a.astype(dtype), b.astype(dtype)
    return jnp.matmul(a, b, preferred_element_type=dtype)


def _in_form(a: jax.Array, form: str) -> jax.Array:
    if form == "plain":
        return a
    return a.mT.conj() if form == "adjoint" else a.mT
