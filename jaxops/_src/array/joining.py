"""Ops that join arrays or take one apart. Concrete input gives a concrete result under `jit`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, raw, static, symbolic
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, version
from jaxops._src.base.tracing import evaluated_if_concrete


@version("Concat", axis="concat_dim")
@op("ConcatV2", strings=("values",), symbolic=symbolic.moved)
def concat(values: Sequence[TensorLike], axis: int) -> jax.Array:
    """Joins arrays of one type along an `axis` that they have.

    >>> ops.concat([np.int8([1, 2]), [3]], 0)
    Array([1, 2, 3], dtype=int8)
    """
    if hasattr(values, "shape"):
        raise TypeError(
            "values must be a list of arrays; to join the rows of one, pass list(values)"
        )
    arrays = _of_one_type(values)
    return evaluated_if_concrete(_concat, arrays, axis=joining_axis(arrays, axis, "axis"))


@op("Pack", strings=("values",), symbolic=symbolic.moved)
def stack(values: Sequence[TensorLike], axis: int = 0) -> jax.Array:
    """Joins arrays of one type and shape along a new `axis`.

    >>> ops.stack([[1, 2], [3, 4]], axis=1).tolist()
    [[1, 3], [2, 4]]
    """
    arrays = _of_one_type(values)
    if len(shapes := {x.shape for x in arrays}) > 1:
        raise ValueError(f"values must have one shape, got {sorted(shapes)}")
    return evaluated_if_concrete(_stack, arrays, axis=static.axis(axis, "axis", arrays[0].ndim + 1))


@op("ParallelConcat", strings=("values",))
def parallel_concat(values: Sequence[TensorLike], shape: Sequence[int]) -> jax.Array:
    """Joins arrays whose first axis has size 1 into an array of `shape`.

    >>> ops.parallel_concat([[[1, 2]], [[3, 4]]], [2, 2]).tolist()
    [[1, 2], [3, 4]]
    """
    arrays, sizes = _of_one_type(values), static.shape(shape, "shape")
    if sizes[:1] != (len(arrays),) or any(x.shape != (1, *sizes[1:]) for x in arrays):
        shapes = [x.shape for x in arrays]
        raise ValueError(f"values must be the single rows of shape {sizes}, got {shapes}")
    return concat(arrays, 0)


@op("Split", strings=("value",), symbolic=symbolic.moved, axis=raw.keyword("axis"))
def split(value: TensorLike, num_split: int | Sequence[int], axis: int = 0) -> list[jax.Array]:
    """Cuts `value` along `axis` into `num_split` equal parts.

    If `num_split` is a list, it holds the parts' sizes, as in `split_v`. NumPy would read such a
    list as the places to cut.

    >>> [part.tolist() for part in ops.split([1, 2, 3, 4], 2)]
    [[1, 2], [3, 4]]
    >>> [part.tolist() for part in ops.split([1, 2, 3, 4], [1, 3])]
    [[1], [2, 3, 4]]
    """
    static.require_concrete(num_split, "num_split")
    if np.ndim(num_split):
        return split_v(value, static.integers(num_split, "num_split"), axis)
    array, count = convert.tensor(value, "value"), static.integer(num_split, "num_split", 1)
    length = array.shape[static.axis(axis, "axis", array.ndim)]
    if length % count:
        raise ValueError(f"num_split {count} does not divide axis {axis} of shape {array.shape}")
    return split_v(array, [length // count] * count, axis)


def _counted(size_splits: Any, num_split: Any) -> tuple[int, ...]:
    sizes = static.integers(size_splits, "size_splits")
    if len(sizes) != static.integer(num_split, "num_split"):
        raise ValueError(f"size_splits must have num_split={num_split} entries, got {sizes}")
    return sizes


@op(
    "SplitV",
    symbolic=symbolic.moved,
    strings=("value",),
    size_splits=raw.keywords("size_splits", "num_split", build=_counted),
    axis=raw.keyword("axis"),
)
def split_v(value: TensorLike, size_splits: Sequence[int], axis: int = 0) -> list[jax.Array]:
    """Cuts `value` along `axis` into parts of the given sizes. One size may be -1, for the rest.

    >>> ops.split_v([1, 2, 3], [1, -1])
    [Array([1], dtype=int32), Array([2, 3], dtype=int32)]
    """
    array, given = convert.tensor(value, "value"), static.integers(size_splits, "size_splits", -1)
    axis = static.axis(axis, "axis", array.ndim)
    rest = array.shape[axis] - sum(size for size in given if size != -1)
    if not given or given.count(-1) > 1 or symbolic.exceeds(0, rest) or (rest and -1 not in given):
        raise ValueError(f"size_splits {given} must add up to axis {axis} of shape {array.shape}")
    sizes = tuple(rest if size == -1 else size for size in given)
    return evaluated_if_concrete(_split, array, sizes=sizes, axis=axis)


@op("Unpack", strings=("value",), symbolic=symbolic.moved, num=raw.keyword("num"))
def unstack(value: TensorLike, num: int | None = None, axis: int = 0) -> list[jax.Array]:
    """Returns a list of the slices of `value` along `axis`, each without that axis.

    If you give `num`, any other number of slices is an error.

    >>> ops.unstack([[1, 2], [3, 4]], axis=1)
    [Array([1, 3], dtype=int32), Array([2, 4], dtype=int32)]
    """
    array = convert.tensor(value, "value")
    axis = static.axis(axis, "axis", array.ndim)
    if num is not None and static.integer(num, "num") != array.shape[axis]:
        raise ValueError(f"num is {num}, but axis {axis} of shape {array.shape} has another size")
    if not array.shape[axis]:
        return []
    return list(evaluated_if_concrete(jnp.unstack, array, axis=axis))


def joining_axis(arrays: Sequence[Tensor | jax.ShapeDtypeStruct], axis: Any, name: str) -> int:
    axis = static.axis(axis, name, arrays[0].ndim)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in arrays}) > 1:
        shapes = [x.shape for x in arrays]
        raise ValueError(f"the shapes of values may differ only along axis {axis}, got {shapes}")
    return axis


def _of_one_type(values: Any) -> list[Tensor]:
    if not hasattr(values, "__len__") or not len(values):
        raise ValueError("values must be a list of one array or more")
    return convert.matching(dtypes.ANY, **{f"values[{i}]": x for i, x in enumerate(values)})


@kernel
def _concat(arrays: list[jax.Array], *, axis: int) -> jax.Array:
    return jnp.concatenate(arrays, axis)


@kernel
def _stack(arrays: list[jax.Array], *, axis: int) -> jax.Array:
    return jnp.stack(arrays, axis)


@kernel
def _split(x: jax.Array, *, sizes: tuple[int, ...], axis: int) -> list[jax.Array]:
    return list(lax.split(x, sizes, axis))
