"""Variables. One with a value is an array, and an op that changes it returns the new array."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.array import gathering, shapes
from jaxops._src.array.identities import identity
from jaxops._src.array.slicing import tensor_strided_slice_update
from jaxops._src.base import convert, dtypes, pytrees, static, strings
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import alias, op, outputs, version
from jaxops._src.state import container
from jaxops._src.state.spellings import variable_alias

_NO_VALUE = "the variable has no value yet; assign one first"


@pytrees.pytree
@dataclasses.dataclass(frozen=True)
class Uninitialized:
    """A variable that has no value yet. `assign` gives it one, and reading it is an error."""

    shape: tuple[int, ...] = dataclasses.field(metadata=pytrees.STATIC)
    type_name: str = dataclasses.field(metadata=pytrees.STATIC)

    @property
    def dtype(self) -> np.dtype:
        """The type that its value will have."""
        return jnp.dtype(self.type_name)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(_NO_VALUE)


Variable: TypeAlias = TensorLike | Uninitialized


@outputs
class Counted(NamedTuple):
    """A counter's new value, and the value that it had."""

    ref: jax.Array
    output: jax.Array


@version("TemporaryVariable", inert=("var_name",))
@op("VariableV2", inert=("container", "shared_name"))
def variable(shape: Sequence[int | None], dtype: DTypeLike) -> Uninitialized:
    """A variable without a value. Any array is a variable with one.

    A size of `None` or -1 is left for the first `assign` to decide.

    >>> ops.assign(ops.variable([None], jnp.float32), [1, 2])
    Array([1., 2.], dtype=float32)
    """
    static.require_concrete(shape, "shape")
    sizes = static.integers([-1 if size is None else size for size in shape], "shape", -1)
    return Uninitialized(sizes, container.element_type(dtype).name)


@op("VarHandleOp", inert=("container", "shared_name", "debug_name", "allowed_devices"))
def var_handle_op(dtype: DTypeLike, shape: Sequence[int | None]) -> Uninitialized:
    """`variable`, with the arguments the other way round."""
    return variable(shape, dtype)


@version("VarIsInitializedOp", ref="resource")
@op("IsVariableInitialized")
def is_variable_initialized(ref: Variable) -> np.ndarray:
    """Whether a variable has a value. That is known under `jit` too, so the answer is in NumPy.

    >>> v = ops.variable([2], jnp.float32)
    >>> ops.is_variable_initialized(v), ops.is_variable_initialized(ops.assign(v, [1, 2]))
    (array(False), array(True))
    """
    return np.array(not isinstance(_declared(ref, "ref"), Uninitialized))


@op("VariableShape", dtype="out_type")
def variable_shape(input: Variable, *, dtype: DTypeLike = np.int32) -> np.ndarray:
    """The shape of a variable, with -1 for a size that is not decided yet.

    >>> ops.variable_shape(ops.variable([None, 3], jnp.float32))
    array([-1,  3], dtype=int32)
    """
    if isinstance(input, Uninitialized):
        return np.array(input.shape, dtypes.on_device(static.dtype(dtype, "dtype", dtypes.INDEX)))
    return shapes.shape(input, dtype=dtype)


@version("DestroyTemporaryVariable", resource="ref", inert=("var_name",))
@op("ReadVariableOp", resource=container.with_dtype("resource"))
def read_variable_op(resource: Variable) -> jax.Array:
    """The value of a variable, or an error if it has none.

    >>> ops.read_variable_op(ops.assign(ops.variable([2], jnp.float32), [1, 2]))
    Array([1., 2.], dtype=float32)
    """
    if isinstance(resource, Uninitialized):
        raise TypeError(_NO_VALUE)
    return identity(resource)


@op("DestroyResourceOp")
def destroy_resource_op(resource: Variable, *, ignore_lookup_error: bool = True) -> Uninitialized:
    """The variable without its value, whose memory is freed once nothing else refers to it.

    Without `ignore_lookup_error`, a variable that has no value is an error.
    """
    if not static.flag(ignore_lookup_error, "ignore_lookup_error"):
        read_variable_op(resource)
    declared = _declared(resource, "resource")
    return variable(declared.shape, declared.dtype)


@op("ResourceGather", resource=container.with_dtype("resource"), inert=("validate_indices",))
def resource_gather(resource: TensorLike, indices: TensorLike, *, batch_dims: int = 0) -> jax.Array:
    """Rows of a variable: `gather` along the first axis after `batch_dims`.

    >>> ops.resource_gather([[1, 2], [3, 4]], [1, 0], batch_dims=1).tolist()
    [2, 3]
    """
    return gathering.gather(resource, indices, batch_dims=batch_dims)


@op("ResourceGatherNd", resource=container.with_dtype("resource"))
def resource_gather_nd(resource: TensorLike, indices: TensorLike) -> jax.Array:
    """Elements or slices of a variable: see `gather_nd`."""
    return gathering.gather_nd(resource, indices)


@op("Assign", inert=("use_locking",), use_locking=True)
def assign(ref: Variable, value: TensorLike, *, validate_shape: bool = True) -> jax.Array:
    """Returns `value` as the new value of the variable `ref`, which itself does not change.

    `value` must have the dtype of `ref`, and with `validate_shape` its shape too.

    >>> ops.assign(np.float32([0, 0]), [1, 2])
    Array([1., 2.], dtype=float32)
    """
    old = _declared(ref, "ref")
    new = _declared(value, "value", old.dtype)
    convert.require_same_dtype(ref=old, value=new)
    if static.flag(validate_shape, "validate_shape"):
        convert.require_shape(new, "value", old.shape)
    return identity(new)


@op("AssignVariableOp")
def assign_variable_op(
    resource: Variable, value: TensorLike, *, validate_shape: bool = False
) -> jax.Array:
    """`assign`, which here by default lets the shape change.

    >>> ops.assign_variable_op(np.float32([0, 0]), [1, 2, 3])
    Array([1., 2., 3.], dtype=float32)
    """
    return assign(resource, value, validate_shape=validate_shape)


@version("AssignAddVariableOp", ref="resource")
@op("AssignAdd", int64=("ref", "value"), inert=("use_locking",))
def assign_add(ref: TensorLike, value: TensorLike) -> jax.Array:
    """Returns `ref + value`. The two must have the same shape: they do not broadcast.

    >>> ops.assign_add([1, 2], [10, 20])
    Array([11, 22], dtype=int32)
    """
    return jnp.add(*_same_shaped(ref, value))


@version("AssignSubVariableOp", ref="resource")
@op("AssignSub", int64=("ref", "value"), inert=("use_locking",))
def assign_sub(ref: TensorLike, value: TensorLike) -> jax.Array:
    """Returns `ref - value`. The two must have the same shape: they do not broadcast.

    >>> ops.assign_sub([10, 20], [1, 2])
    Array([ 9, 18], dtype=int32)
    """
    return jnp.subtract(*_same_shaped(ref, value))


@version("ResourceCountUpTo", ref="resource", inert=("T",))
@op("CountUpTo", int64=("ref", "limit"))
def count_up_to(ref: TensorLike, limit: TensorLike) -> Counted:
    """Adds 1 to an integer scalar that is below `limit`.

    At the limit it is an error. Traced, the counter then stays, so that `output >= limit` shows it.

    >>> counter, before = ops.count_up_to(2, limit=3)
    >>> int(counter), int(before)
    (3, 2)
    """
    count = convert.tensor(ref, "ref", dtypes.INDEX, rank=0)
    end = convert.scalar(limit, "limit", dtypes.INTEGER, hint=count.dtype).astype(count.dtype)
    require(lambda count, end: count < end, "the count {} has reached its limit of {}", count, end)
    return Counted(jnp.where(count < end, count + 1, count), identity(count))


@version("ResourceStridedSliceAssign")
@op("StridedSliceAssign")
def strided_slice_assign(
    ref: TensorLike,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    value: TensorLike,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> jax.Array:
    """`ref`, with `value` broadcast into the place of its `strided_slice`.

    >>> ops.strided_slice_assign([1, 2, 3, 4], [0], [4], [2], 0)
    Array([0, 2, 0, 4], dtype=int32)
    """
    return tensor_strided_slice_update(
        ref,
        begin,
        end,
        strides,
        value,
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
    )


temporary_variable = alias(variable, "temporary_variable")
destroy_temporary_variable = variable_alias(
    read_variable_op, "destroy_temporary_variable", ref="resource"
)
var_is_initialized_op = variable_alias(
    is_variable_initialized, "var_is_initialized_op", resource="ref"
)
assign_add_variable_op = variable_alias(assign_add, "assign_add_variable_op", resource="ref")
assign_sub_variable_op = variable_alias(assign_sub, "assign_sub_variable_op", resource="ref")
resource_count_up_to = variable_alias(count_up_to, "resource_count_up_to", resource="ref")
resource_strided_slice_assign = alias(strided_slice_assign, "resource_strided_slice_assign")


def _declared(value: Any, name: str, hint: np.dtype | None = None) -> Any:
    """Something with a variable's `shape` and `dtype`."""
    if isinstance(value, Uninitialized):
        return value
    if strings.holds_text(value):
        return strings.as_text(value, name)
    return convert.tensor(value, name, hint=hint)


def _same_shaped(ref: Any, value: Any) -> list[convert.Tensor]:
    old, change = convert.matching(dtypes.NUMBER, ref=ref, value=value)
    convert.require_same_shape(ref=old, value=change)
    return [old, change]
