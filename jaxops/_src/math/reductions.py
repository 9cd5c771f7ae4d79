"""Reductions over axes. The functions here hide Python's `sum`, `max`, `min`, `all` and `any`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, static, symbolic
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, respelled
from jaxops._src.base.routes import Detour
from jaxops._src.math.integers import integer_mean, integer_root

Axes: TypeAlias = int | Sequence[int] | np.ndarray | None


def _of_sizes(ufunc: np.ufunc) -> Detour:
    def reduced(sizes: np.ndarray, axis: Axes = None, keep_dims: bool = False) -> Any:
        for each in reversed(_axes(axis, sizes.ndim)):
            sizes = np.asarray(ufunc.reduce(sizes, each, keepdims=keep_dims), object)
        return sizes

    return symbolic.computed(reduced)


@op("Sum", int64=("input",), symbolic=_of_sizes(np.add))
def sum(input: TensorLike, axis: Axes = None, *, keep_dims: bool = False) -> jax.Array:
    """The sum over some axes, in the input's dtype.

    16-bit floats are added up in `float32`. Integers wrap around.

    Args:
        input: The numbers to reduce.
        axis: A static axis, or several that differ. `None` stands for all, and `[]` for none.
        keep_dims: Whether the reduced axes stay, with size 1.

    >>> ops.sum([[1, 2], [3, 4]], 1)
    Array([3, 7], dtype=int32)
    """
    return _reduce(_sum, dtypes.NUMBER, input, axis, keep_dims)


@op("Prod", int64=("input",), symbolic=_of_sizes(np.multiply))
def prod(input: TensorLike, axis: Axes = None, *, keep_dims: bool = False) -> jax.Array:
    """The product over some axes, with the arguments of `sum`. The gradient is exact at zeros.

    >>> ops.prod([[1, 2], [3, 4]], axis=1, keep_dims=True).tolist()
    [[2], [12]]
    """
    return _reduce(_prod, dtypes.NUMBER, input, axis, keep_dims)


@op("Max", int64=("input",), symbolic=_of_sizes(symbolic.maximum))
def max(input: TensorLike, axis: Axes = None, *, keep_dims: bool = False) -> jax.Array:
    """The maximum over some axes, with the arguments of `sum`.

    Any NaN gives NaN. No elements give `-inf`, or the least integer. Ties share the gradient
    evenly.

    >>> ops.max([[1.0, 3.0], [2.0, np.nan]], axis=1).tolist()
    [3.0, nan]
    """
    return _reduce(_max, dtypes.REAL, input, axis, keep_dims)


@op("Min", int64=("input",), symbolic=_of_sizes(symbolic.minimum))
def min(input: TensorLike, axis: Axes = None, *, keep_dims: bool = False) -> jax.Array:
    """The minimum over some axes, with the arguments of `sum`.

    Any NaN gives NaN. No elements give `inf`, or the greatest integer. Ties share the gradient
    evenly.

    >>> ops.min(np.zeros((2, 0), np.float32), axis=1).tolist()
    [inf, inf]
    """
    return _reduce(_min, dtypes.REAL, input, axis, keep_dims)


@op("All")
def all(input: TensorLike, axis: Axes = None, *, keep_dims: bool = False) -> jax.Array:
    """Whether every bool along some axes is true, with the arguments of `sum`.

    >>> ops.all([[True, True], [True, False]], axis=1).tolist()
    [True, False]
    """
    return _reduce(jnp.all, dtypes.BOOL, input, axis, keep_dims)


@op("Any")
def any(input: TensorLike, axis: Axes = None, *, keep_dims: bool = False) -> jax.Array:
    """Whether some bool along some axes is true, with the arguments of `sum`.

    >>> ops.any([[True, False], [False, False]], axis=1).tolist()
    [True, False]
    """
    return _reduce(jnp.any, dtypes.BOOL, input, axis, keep_dims)


@op("Mean", int64=("input",))
def mean(input: TensorLike, axis: Axes = None, *, keep_dims: bool = False) -> jax.Array:
    """The mean over some axes, with the arguments of `sum`.

    A mean of integers is rounded toward zero, and is exact even where their sum would overflow.
    No elements give NaN for real floats, and otherwise 0.

    >>> ops.math.mean(np.int8([100, 100, 101]))
    Array(100, dtype=int8)
    """
    return _reduce(_mean, dtypes.NUMBER, input, axis, keep_dims)


@op("EuclideanNorm", int64=("input",))
def euclidean_norm(input: TensorLike, axis: Axes = None, *, keep_dims: bool = False) -> jax.Array:
    """The root of the sum of squared magnitudes over some axes, with the arguments of `sum`.

    The result has the input's dtype, so a norm of integers is rounded down. The gradient of a norm
    of 0 is 0.

    >>> ops.euclidean_norm([3.0, -4.0])
    Array(5., dtype=float32)
    """
    return _reduce(_norm, dtypes.NUMBER, input, axis, keep_dims)


@op("ArgMax", int64=("input",), dtype="output_type")
def arg_max(
    input: TensorLike, dimension: int | None = 0, *, dtype: DTypeLike = np.int64
) -> jax.Array:
    """The index of the first greatest element along an axis.

    Unlike in NumPy, NaN counts as the least value, and a `dimension` of `None` stands for 0.

    >>> ops.math.arg_max([1.0, np.nan, 3.0, 3.0])
    Array(2, dtype=int32)
    """
    return _find(input, dimension, dtype, greatest=True)


@op("ArgMin", int64=("input",), dtype="output_type")
def arg_min(
    input: TensorLike, dimension: int | None = 0, *, dtype: DTypeLike = np.int64
) -> jax.Array:
    """The index of the first least element along an axis.

    Unlike in NumPy, NaN counts as the greatest value, and a `dimension` of `None` stands for 0.

    >>> int(ops.math.arg_min([np.nan, 1.0, 1.0]))
    1
    """
    return _find(input, dimension, dtype, greatest=False)


class _Reduction(Protocol):
    def __call__(
        self,
        input: TensorLike = ...,
        axis: Axes = None,
        *,
        keep_dims: bool = False,
        input_tensor: TensorLike = ...,
        keepdims: bool = False,
    ) -> jax.Array: ...


class _Search(Protocol):
    def __call__(
        self,
        input: TensorLike,
        dimension: int | None = 0,
        *,
        dtype: DTypeLike = np.int64,
        axis: int | None = 0,
        output_type: DTypeLike = np.int64,
    ) -> jax.Array: ...


_SPELLINGS = {"input_tensor": "input", "keepdims": "keep_dims"}

reduce_sum: _Reduction = respelled(sum, "reduce_sum", **_SPELLINGS)
reduce_prod: _Reduction = respelled(prod, "reduce_prod", **_SPELLINGS)
reduce_max: _Reduction = respelled(max, "reduce_max", **_SPELLINGS)
reduce_min: _Reduction = respelled(min, "reduce_min", **_SPELLINGS)
reduce_all: _Reduction = respelled(all, "reduce_all", **_SPELLINGS)
reduce_any: _Reduction = respelled(any, "reduce_any", **_SPELLINGS)
reduce_mean: _Reduction = respelled(mean, "reduce_mean", **_SPELLINGS)
reduce_euclidean_norm: _Reduction = respelled(euclidean_norm, "reduce_euclidean_norm", **_SPELLINGS)
argmax: _Search = respelled(arg_max, "argmax", axis="dimension", output_type="dtype")
argmin: _Search = respelled(arg_min, "argmin", axis="dimension", output_type="dtype")


def _reduce(
    function: Callable[..., jax.Array], kind: dtypes.Kind, input: Any, axis: Any, keep_dims: Any
) -> jax.Array:
    x = convert.tensor(input, "input", kind)
    keep_dims = static.flag(keep_dims, "keep_dims")
    return _reduced(x, function=function, axes=_axes(axis, x.ndim), keep_dims=keep_dims)


def _axes(axis: Any, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    static.require_concrete(axis, "axis")
    given = static.integers(np.ravel(axis) if hasattr(axis, "dtype") else axis, "axis")
    axes = {static.axis(item, "axis", rank) for item in given}
    if len(axes) < len(given):
        raise ValueError(f"axis must not name an axis twice, got {given} for rank {rank}")
    return tuple(sorted(axes))


@kernel
def _reduced(
    x: jax.Array, *, function: Callable[..., jax.Array], axes: tuple[int, ...], keep_dims: bool
) -> jax.Array:
    result = function(x.astype(dtypes.accumulator(x.dtype)), axes).astype(x.dtype)
    return jnp.expand_dims(result, axes) if keep_dims else result


def _sum(x: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    return x.sum(axes, x.dtype)


def _prod(x: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    return x.prod(axes, x.dtype)


def _max(x: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    # `initial=` would take a share of the gradient where it ties, so only empty inputs get it.
    least = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return x.max(axes, initial=None if x.size else x.dtype.type(least))


def _min(x: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    greatest = np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max
    return x.min(axes, initial=None if x.size else x.dtype.type(greatest))


def _mean(x: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    count = math.prod(x.shape[axis] for axis in axes)
    if count == 0 and x.dtype.kind != "f":
        return _sum(x, axes)
    if x.dtype.kind in "iu":
        return integer_mean(x, lambda digits: _sum(digits, axes), count, most=count)
    return _sum(x, axes) / symbolic.as_float(count, x.dtype)


def _norm(x: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    if x.dtype.kind in "iu":
        return integer_root(_sum(jnp.square(x.astype(dtypes.on_device(np.uint64))), axes))
    squares = _sum((x * x.conj()).real, axes)
    return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares)))


def _find(input: Any, dimension: Any, dtype: Any, *, greatest: bool) -> jax.Array:
    x = convert.tensor(input, "input", dtypes.ORDERED)
    axis = static.axis(0 if dimension is None else dimension, "dimension", x.ndim)
    dtype = dtypes.on_device(static.dtype(dtype, "dtype", dtypes.INTEGER))
    if x.shape[axis] == 0:
        raise ValueError(f"axis {axis} must not be empty, got shape {x.shape}")
    if symbolic.known(x.shape[axis]) - 1 > np.iinfo(dtype).max:
        raise ValueError(f"the indices of an axis of size {x.shape[axis]} do not fit {dtype}")
    return _first_extreme(x, axis=axis, dtype=dtype, greatest=greatest)


@kernel
def _first_extreme(x: jax.Array, *, axis: int, dtype: np.dtype, greatest: bool) -> jax.Array:
    if x.dtype in dtypes.FLOAT.dtypes:
        x = jnp.where(jnp.isnan(x), -np.inf if greatest else np.inf, x)
    return (x.argmax(axis) if greatest else x.argmin(axis)).astype(dtype)
