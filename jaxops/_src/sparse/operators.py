"""`SparseTensor`'s operators. The ops import that class, so these import the ops when called."""

from typing import TYPE_CHECKING, Any

import jax

from jaxops._src.base.convert import TensorLike

if TYPE_CHECKING:
    from jaxops._src.sparse.tensor import SparseTensor


class Operators:
    __slots__ = ()
    __array_ufunc__ = None  # Makes `ndarray @ a` call `a.__rmatmul__`.

    def __matmul__(self: Any, dense: TensorLike) -> jax.Array:
        from jaxops._src.sparse.matmul import sparse_tensor_dense_matmul

        return sparse_tensor_dense_matmul(self, dense)

    def __rmatmul__(self: Any, dense: TensorLike) -> jax.Array:
        from jaxops._src.sparse.matmul import dense_times_sparse

        return dense_times_sparse(dense, self)

    def __add__(self: Any, other: Any) -> Any:
        from jaxops._src.sparse.union import sparse_add
        from jaxops._src.sparse.with_dense import sparse_tensor_dense_add

        add = sparse_add if isinstance(other, Operators) else sparse_tensor_dense_add
        return add(self, other)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self + -other if isinstance(other, Operators) else -(-self + other)

    def __rsub__(self, dense: TensorLike) -> jax.Array:
        return -self + dense

    def __mul__(self: Any, dense: TensorLike) -> "SparseTensor":
        from jaxops._src.sparse.with_dense import sparse_dense_cwise_mul

        return sparse_dense_cwise_mul(self, dense)

    __rmul__ = __mul__

    def __truediv__(self: Any, dense: TensorLike) -> "SparseTensor":
        from jaxops._src.sparse.with_dense import true_divide

        return true_divide(self, dense)

    def __neg__(self: Any) -> "SparseTensor":
        from jaxops._src.sparse.with_dense import negative

        return negative(self)
