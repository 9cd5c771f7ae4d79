"""Softmax over the stored entries of each row."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import dtypes, forward_mode, programs, raw, sizes, static
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import in_range
from jaxops._src.base.varying import varying_together
from jaxops._src.sparse import triples
from jaxops._src.sparse.faults import is_incomplete
from jaxops._src.sparse.groups import Groups
from jaxops._src.sparse.sharding import ShardedSparseTensor, Sparse, sharded_operand
from jaxops._src.sparse.tensor import SparseTensor, assemble, operand, with_room


@op("SparseSoftmax", a=triples.with_repeats("sp"), axis=raw.fixed(-1), returns=triples.VALUES)
def sparse_softmax(a: Sparse, axis: int = -1) -> Sparse:
    """Computes the softmax of the entries along `axis`.

    Implicit zeros take no part, so the pattern stays the same. It is differentiable in the values
    of `a`.

    Args:
        a: A sparse tensor of floats, of rank 2 or more. It may be a sharded matrix.
        axis: The axis along which the results sum to 1. For a sharded matrix it must be the last.

    Returns:
        A sparse tensor with the pattern and dtype of `a`. It is sharded if `a` is.

    >>> a = SparseTensor([[0, 0], [0, 2], [1, 1]], [0.0, 0.0, -5.0], (2, 3))
    >>> ops.sparse.sparse_softmax(a).values
    Array([0.5, 0.5, 1. ], dtype=float32)
    """
    if isinstance(a, ShardedSparseTensor):
        if static.axis(axis, "axis", 2) == 0:
            raise ValueError("the columns of a sharded matrix lie on several devices; use axis=-1")
        return _on_each_device(sharded_operand(a, "a"))
    operand(a, "a", dtypes.FLOAT, min_rank=2)
    roomy = with_room(a, widen=range(a.ndim))
    values = _along(roomy, axis=static.axis(axis, "axis", a.ndim))
    return assemble(
        a.indices, values if roomy is a else programs.trimmed(values, a.capacity), a.nnz, a.shape
    )


@kernel
def _on_each_device(a: ShardedSparseTensor) -> ShardedSparseTensor:
    return a.map_blocks(sparse_softmax)


@kernel
def _along(a: SparseTensor, *, axis: int) -> jax.Array:
    rows = Groups.along(a, axis)
    # Lost values are NaN already, but JAX 0.10 can lose a NaN that is fused with an exponential.
    lost = is_incomplete(a)
    logits = sizes.gradient_spoiled_if(lost, a.values.astype(dtypes.accumulator(a.dtype)))
    probabilities = _differentiable(*varying_together(logits, rows.numbers), size=rows.size)
    return sizes.nan_if(lost, probabilities.astype(a.dtype))


def _softmax(logits: jax.Array, numbers: jax.Array, size: int) -> jax.Array:
    rows = Groups(numbers, size)
    peaks = rows.max(lax.stop_gradient(logits), -jnp.inf)
    weights = jnp.exp(logits - rows.spread(peaks, jnp.inf))
    return weights / rows.spread(rows.sum(weights), 1)


def _forward_rule(logits: jax.Array, numbers: jax.Array, size: int) -> tuple[jax.Array, Any]:
    probabilities = _softmax(logits, numbers, size)
    return probabilities, (probabilities, numbers)


def _backward_rule(size: int, residuals: Any, g: jax.Array) -> tuple[jax.Array, None]:
    probabilities, numbers = residuals
    rows = Groups(numbers, size)
    g = jnp.where(in_range(numbers, size), g, 0)
    return probabilities * (g - rows.spread(rows.sum(g * probabilities))), None


_reverse = jax.custom_vjp(_softmax, nondiff_argnums=(2,))
_reverse.defvjp(_forward_rule, _backward_rule)
_differentiable = forward_mode.nonlinear(_reverse, _softmax)
