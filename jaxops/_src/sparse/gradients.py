"""`jax.grad` for functions of sparse tensors, whose indices are integers that it would refuse."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxops._src.base import static
from jaxops._src.base.declaration import op
from jaxops._src.base.forward_mode import with_only
from jaxops._src.sparse.planning import PlannedMatrix
from jaxops._src.sparse.sharding import ShardedSparseTensor
from jaxops._src.sparse.tensor import SparseTensor


@op()
def value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., tuple[Any, Any]]:
    """`jax.value_and_grad`, for arguments that are pytrees with sparse tensors in them.

    A sparse tensor is differentiated by its values, and its gradient is a tensor with the same
    pattern. The options are those of JAX's function.

    Args:
        fun: A function that returns a scalar. Its arguments may be pytrees that hold a
            `SparseTensor`, a `PlannedMatrix` or a `ShardedSparseTensor`.
        argnums: The position of the argument to differentiate by, or a sequence of positions.
        has_aux: Whether `fun` returns a pair of the scalar and other data, which is not
            differentiated.
        holomorphic: A promise that `fun` is holomorphic, with complex inputs and a complex result.
        allow_int: Whether to accept integer arguments and values. Their gradient has the dtype
            `float0`.

    Returns:
        A function with the arguments of `fun`, which returns `(value, gradient)`, or with `has_aux`
        `((value, aux), gradient)`. The gradient has the structure of its argument, and a sequence
        of `argnums` gives a tuple of gradients.

    >>> a = SparseTensor([[0, 1], [1, 0]], [2.0, 3.0], (2, 2))
    >>> value, gradient = ops.sparse.value_and_grad(lambda a: (a @ jnp.array([1.0, 10.0])).sum())(a)
    >>> float(value), gradient.to_dense().tolist()
    (23.0, [[0.0, 10.0], [1.0, 0.0]])
    """
    if not callable(fun):
        raise TypeError(f"fun must be callable, got {fun!r}")
    places = static.integers(argnums, "argnums")
    options: dict[str, Any] = dict(has_aux=has_aux, holomorphic=holomorphic, allow_int=allow_int)

    @functools.wraps(fun)
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        chosen = tuple(place % max(len(args), 1) for place in places)
        if not all(-len(args) <= place < len(args) for place in places):
            raise TypeError(f"argnums is {argnums}, but there are {len(args)} positional arguments")
        if len(set(chosen)) < len(chosen):
            raise TypeError(f"argnums must not name an argument twice, got {argnums}")
        of_some, trees = with_only(chosen, functools.partial(fun, **kwargs), args)
        values = jax.tree.map(lambda x: x.values if _is_sparse(x) else x, trees, is_leaf=_is_sparse)

        def in_patterns(values: list[Any]) -> list[Any]:
            return jax.tree.map(_in_pattern, trees, values, is_leaf=_is_sparse)

        value, slopes = jax.value_and_grad(lambda v: of_some(in_patterns(v)), **options)(values)
        gradients = in_patterns(slopes)
        return value, tuple(gradients) if isinstance(argnums, Sequence) else gradients[0]

    return differentiated


@op()
def grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """`jax.grad`, for arguments that are pytrees with sparse tensors in them.

    JAX's function refuses a sparse tensor, because its indices are integers. This one
    differentiates it by its values, and its gradient is a tensor with the same pattern.

    Args:
        fun: A function that returns a scalar. Its arguments may be pytrees that hold a
            `SparseTensor`, a `PlannedMatrix` or a `ShardedSparseTensor`.
        argnums: The position of the argument to differentiate by, or a sequence of positions.
        has_aux: Whether `fun` returns a pair of the scalar and other data, which is not
            differentiated.
        holomorphic: A promise that `fun` is holomorphic, with complex inputs and a complex result.
        allow_int: Whether to accept integer arguments and values. Their gradient has the dtype
            `float0`.

    Returns:
        A function with the arguments of `fun`, which returns the gradient, or with `has_aux`
        `(gradient, aux)`. The gradient has the structure of its argument, and a sequence of
        `argnums` gives a tuple of gradients.

    >>> a = SparseTensor([[0, 1], [1, 0]], [2.0, 3.0], (2, 2))
    >>> ops.sparse.grad(lambda params: (params["a"] ** 2).sum())({"a": a})["a"].values
    Array([4., 6.], dtype=float32)
    """
    both = value_and_grad(fun, argnums, has_aux, holomorphic, allow_int)

    @functools.wraps(fun)
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return differentiated


def _is_sparse(node: Any) -> bool:
    return isinstance(node, SparseTensor | ShardedSparseTensor | PlannedMatrix)


def _in_pattern(node: Any, values: Any) -> Any:
    if not _is_sparse(node):
        return values
    if values.dtype == jax.dtypes.float0:
        return jax.tree.map(lambda leaf: np.zeros(leaf.shape, values.dtype), node)
    return node.with_values(values)
