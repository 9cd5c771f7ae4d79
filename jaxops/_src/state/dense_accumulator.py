"""Adds up gradients until there are enough of them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, pytrees, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.tracing import as_jax, evaluated_if_concrete, is_traced, shown
from jaxops._src.state import accumulation, container, partial_shapes
from jaxops._src.state.partial_shapes import PartialShape
from jaxops._src.state.sparse_accumulator import SparseAccumulator


@pytrees.pytree
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Accumulator(container.Fallible):
    """The sum of some gradients: what `conditional_accumulator` makes.

    Attributes:
        num_accumulated: How many gradients it has taken in since it was last emptied.
        global_step: How often it has been emptied. Gradients of earlier steps are stale.
        failed: Whether a traced op was refused. Such an op leaves the contents as they were.
    """

    sums: jax.Array
    num_accumulated: jax.Array
    global_step: jax.Array
    failed: jax.Array
    shape: PartialShape = dataclasses.field(metadata=pytrees.STATIC)
    reduction_type: str = dataclasses.field(metadata=pytrees.STATIC)

    @property
    def dtype(self) -> np.dtype:
        """The type of the gradients."""
        return self.sums.dtype

    def __repr__(self) -> str:
        shape = partial_shapes.described(self.shape)
        if not isinstance(self.sums, jax.Array):
            return f"Accumulator({shape}, sums={self.sums!r})"
        count, failed = shown(self.num_accumulated), shown(self.failed)
        return f"Accumulator({self.dtype}{shape}, num_accumulated={count}, failed={failed})"


AnyAccumulator = TypeVar("AnyAccumulator", Accumulator, SparseAccumulator)


@outputs
class TakenAverage(NamedTuple):
    """The emptied accumulator, and the mean or sum of its gradients."""

    handle: Accumulator
    average: jax.Array


@op("ConditionalAccumulator", kind="container", inert=("container", "shared_name"))
def conditional_accumulator(
    dtype: DTypeLike, shape: Sequence[int | None] | None, *, reduction_type: str = "MEAN"
) -> Accumulator:
    """An empty accumulator of gradients, which gives their `"MEAN"` or `"SUM"`.

    A size of `None` or -1, or a `shape` of `None`, is left for the first gradient of each step to
    decide. The carry of a loop needs the full shape.

    >>> handle = ops.train.conditional_accumulator(jnp.float32, [2])
    >>> for gradient in ([1.0, 2.0], [3.0, 6.0]):
    ...     handle = ops.train.accumulator_apply_gradient(handle, 0, gradient)
    >>> ops.train.accumulator_take_gradient(handle, 2).average
    Array([2., 4.], dtype=float32)
    """
    dtype = dtypes.on_device(static.dtype(dtype, "dtype", dtypes.INEXACT))
    known = partial_shapes.parsed(shape, "shape")
    sums = jnp.zeros(known if partial_shapes.is_full(known) else 0, dtype)
    return Accumulator(sums=sums, shape=known, **accumulation.initial_fields(reduction_type))


@op("AccumulatorApplyGradient", kind="container")
def accumulator_apply_gradient(
    handle: Accumulator, local_step: TensorLike, gradient: TensorLike
) -> Accumulator:
    """Adds a gradient, unless its `local_step` is before the accumulator's `global_step`.

    >>> handle = ops.train.conditional_accumulator(jnp.float32, [2])
    >>> ops.train.accumulator_apply_gradient(handle, 0, [1.0, 2.0])
    Accumulator(float32[2], num_accumulated=1, failed=False)
    """
    container.operand(handle, "handle", Accumulator)
    step = convert.tensor(local_step, "local_step", dtypes.INTEGER, rank=0)
    _, values = convert.matching(dtypes.INEXACT, handle=handle.sums, gradient=gradient)
    convert.require_shape(values, "gradient", handle.shape)
    if values.shape != handle.sums.shape:
        message = f"gradient must have shape {handle.sums.shape} as before, got {values.shape}"
        if is_traced(handle.num_accumulated) and handle.sums.size:
            raise ValueError(message)
        require(lambda count: count == 0, message, handle.num_accumulated)
        handle = dataclasses.replace(handle, sums=jnp.zeros_like(values))
    return evaluated_if_concrete(_applied, handle, step, values)


@op("AccumulatorTakeGradient", kind="container", handle=container.with_dtype("handle"))
def accumulator_take_gradient(handle: Accumulator, num_required: TensorLike) -> TakenAverage:
    """Empties an accumulator that has `num_required` gradients or more, and advances its step.

    If a traced call finds too few gradients, the average is NaN, and `failed` is set.

    >>> handle = ops.train.conditional_accumulator(jnp.float32, [2])
    >>> handle = ops.train.accumulator_apply_gradient(handle, 0, [1.0, 2.0])
    >>> handle, average = ops.train.accumulator_take_gradient(handle, 1)
    >>> average.tolist(), int(handle.num_accumulated), int(handle.global_step)
    ([1.0, 2.0], 0, 1)
    """
    container.operand(handle, "handle", Accumulator)
    return evaluated_if_concrete(_taken, handle, accumulation.required_count(handle, num_required))


@op("AccumulatorNumAccumulated", kind="container")
def accumulator_num_accumulated(handle: Accumulator | SparseAccumulator) -> jax.Array:
    """How many gradients a dense or sparse accumulator holds, as `int32`."""
    _require_accumulator(handle)
    return handle.num_accumulated.astype(np.int32)


@op("AccumulatorSetGlobalStep", kind="container")
def accumulator_set_global_step(
    handle: AnyAccumulator, new_global_step: TensorLike
) -> AnyAccumulator:
    """A dense or sparse accumulator at another step, with the gradients that it held.

    >>> handle = ops.train.conditional_accumulator(jnp.float32, [2])
    >>> handle = ops.train.accumulator_set_global_step(handle, 5)
    >>> ops.train.accumulator_apply_gradient(handle, 4, [1.0, 2.0])  # Step 4 is stale now.
    Accumulator(float32[2], num_accumulated=0, failed=False)
    """
    _require_accumulator(handle)
    step = convert.tensor(new_global_step, "new_global_step", dtypes.INTEGER, rank=0)
    return dataclasses.replace(handle, global_step=as_jax(step.astype(dtypes.index_dtype())))


def _require_accumulator(handle: Any) -> None:
    if not isinstance(handle, Accumulator | SparseAccumulator):
        raise TypeError(f"handle must be an accumulator, got {type(handle).__name__}")
    container.require_sound(handle)


@kernel
def _applied(handle: Accumulator, step: jax.Array, values: jax.Array) -> Accumulator:
    is_fresh = accumulation.is_fresh(handle, step)
    return dataclasses.replace(
        handle,
        sums=handle.sums + jnp.where(is_fresh, values, 0),
        num_accumulated=handle.num_accumulated + is_fresh.astype(int),
    )


@kernel
def _taken(handle: Accumulator, least: jax.Array) -> TakenAverage:
    emptied, values, succeeds = accumulation.taken(handle, least, handle.num_accumulated)
    return TakenAverage(emptied, jnp.where(succeeds, values, jnp.nan))
