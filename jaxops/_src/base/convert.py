"""Turns users' arguments into arrays of checked type and rank.

Concrete input stays concrete, as a NumPy array, so that its values can be checked even under `jit`.
Python numbers, lists of them and weakly typed arrays have no dtype of their own and take the one
that is needed. Nothing else is ever promoted.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops._src.base import dtypes, static, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.copies import detached
from jaxops._src.base.dtypes import Kind
from jaxops._src.base.tracing import is_traced

TensorLike: TypeAlias = ArrayLike | Sequence[Any]
Tensor: TypeAlias = jax.Array | np.ndarray

_WIDENING_ORDER = (dtypes.BOOL, dtypes.INTEGER, dtypes.FLOAT, dtypes.COMPLEX)
_GENERALITY = {dtype: i for i, kind in enumerate(_WIDENING_ORDER) for dtype in kind.dtypes}
_DEFAULTS = tuple(map(np.dtype, (bool, np.int64, np.float64, np.complex128)))


def tensor(
    value: Any, name: str, kind: Kind = dtypes.ANY, *, rank: int | None = None, hint: Any = None
) -> Tensor:
    """`value` as an array of `kind`. `hint` is the dtype that it takes if it has none."""
    array = value
    if type(value) in (int, float) and _fits_every_type(value):
        is_int = type(value) is int
        array = np.asarray(value, _dtype_for_number(is_int, kind, hint, jax.enable_x64.value))
    elif not isinstance(value, jax.Array) or value.weak_type:
        array = _converted(value, name, kind, hint)
    if array.dtype not in kind.dtypes:
        raise TypeError(f"{name} must be of {kind.description}, got {_dtype_name(array)}")
    if rank is not None and array.ndim != rank:
        expected = "be a scalar" if rank == 0 else f"have rank {rank}"
        raise ValueError(f"{name} must {expected}, got shape {array.shape}")
    return array


def scalar(value: Any, name: str, kind: Kind = dtypes.ANY, *, hint: Any = None) -> Tensor:
    """`value` as an array of rank 0. TensorFlow takes a vector of one element for that too."""
    array = tensor(value, name, kind, hint=hint)
    return array[0] if array.shape == (1,) else tensor(array, name, kind, rank=0)


def matching(kind: Kind, **operands: Any) -> list[Tensor]:
    """The operands as arrays of one dtype, which is of `kind`."""
    return matched(kind, operands)


def matched(kind: Kind, operands: dict[str, Any]) -> list[Tensor]:
    """`matching` for a dict, which it may change."""
    *arrays, last = operands.values()
    if type(last) in (int, float) and need_no_conversion(arrays, kind):
        number = tensor(last, [*operands][-1], kind, hint=arrays[0].dtype)
        if number.dtype == arrays[0].dtype:
            return [*arrays, number]
    elif need_no_conversion(operands.values(), kind):
        return [*arrays, last]
    typed = None
    for name, value in operands.items():
        if has_dtype(value):
            typed, operands[name] = name, tensor(value, name, kind)
            dtype = operands[name].dtype
            break
    else:
        alone = (tensor(value, name, kind).dtype for name, value in operands.items())
        dtype = max(alone, key=_GENERALITY.__getitem__)
    for name, value in operands.items():
        operands[name] = value if name == typed else tensor(value, name, kind, hint=dtype)
    if len({array.dtype for array in operands.values()}) > 1:
        require_same_dtype(**operands)
    return [*operands.values()]


def need_no_conversion(values: Iterable[Any], kind: Kind) -> bool:
    """Whether they are JAX arrays of one dtype of `kind` already."""
    dtype = None
    for value in values:
        if not isinstance(value, jax.Array) or value.weak_type:
            return False
        if dtype is None:
            dtype = value.dtype
        elif value.dtype is not dtype:
            return False
    return dtype in kind.dtypes


def typed_tensor(value: Any, name: str, kind: Kind) -> Tensor:
    """`value` as an array whose dtype carries meaning, and so cannot be guessed."""
    if not has_dtype(value):
        raise TypeError(f"{name} must be an array of {kind.description}, got Python numbers")
    return tensor(value, name, kind)


class _StaticInteger(int):
    """Reaches a kernel as a constant, which spares each call a transfer to the device."""

    def __new__(cls, real: int) -> _StaticInteger:
        return int.__new__(cls, real)


# Unlike `register_static`, this needs no call into Python to flatten it.
jax.tree_util.register_dataclass(_StaticInteger, data_fields=[], meta_fields=["real"])


_static_integer = functools.lru_cache(_StaticInteger)


def bounded_integer(value: Any, name: str, low: int, high: int) -> int | Tensor:
    """An integer option that decides no shape, and so may be traced."""
    if type(value) is int or not is_traced(value):
        return _static_integer(static.integer(value, name, low, high))
    array = tensor(value, name, dtypes.INTEGER, rank=0)
    message = f"{name} must be from {low} to {high}, got {{}}"
    require(lambda array: (array >= low) & (array <= high), message, array)
    return array.astype(np.int32)


def has_dtype(value: Any) -> bool:
    if isinstance(value, jax.Array):
        return not value.weak_type
    if isinstance(value, list | tuple):
        return any(has_dtype(item) for item in value)
    return hasattr(value, "dtype")


def require_min_rank(array: Any, name: str, rank: int) -> None:
    if len(array.shape) < rank:
        raise ValueError(f"{name} must have rank {rank} or more, got shape {array.shape}")


def require_shape(array: Any, name: str, shape: Sequence[int | None] | None) -> None:
    """`None` or -1 in `shape` stands for any size, and `None` in its place for any rank."""
    if shape is not None:
        sizes = static.integers([-1 if size is None else size for size in shape], "shape", -1)
        pairs = zip(sizes, array.shape, strict=False)
        if len(sizes) != array.ndim or any(size not in (-1, found) for size, found in pairs):
            raise ValueError(f"{name} must have shape {sizes}, got {array.shape}")


def require_same_shape(**arrays: Any) -> None:
    if len({array.shape for array in arrays.values()}) > 1:
        found = " and ".join(f"{name}: {array.shape}" for name, array in arrays.items())
        raise ValueError(f"expected equal shapes, got {found}")


def require_same_dtype(**arrays: Any) -> None:
    if len({array.dtype for array in arrays.values()}) > 1:
        found = " and ".join(f"{name}: {array.dtype}" for name, array in arrays.items())
        raise TypeError(f"expected operands of one dtype, got {found}; cast one of them")


def broadcast_shape(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    """Unlike NumPy's, it takes symbolic sizes, and shapes that are too large for a dense array."""
    result = []
    for sizes in itertools.zip_longest(*(shape[::-1] for shape in shapes.values()), fillvalue=1):
        stretched = [size for size in sizes if size != 1] or [1]
        if any(size != stretched[0] for size in stretched):
            found = " and ".join(f"{name}: {shape}" for name, shape in shapes.items())
            raise ValueError(f"expected shapes that broadcast, got {found}")
        result.append(stretched[0])
    return tuple(result[::-1])


def _converted(value: Any, name: str, kind: Kind, hint: Any) -> Tensor:
    array = _array_of(value, name)
    if array.dtype not in _GENERALITY:
        return array
    dtype = array.dtype if has_dtype(value) else _dtype_for_untyped(array, kind, hint)
    if dtype not in kind.dtypes:
        return array
    dtype = dtypes.on_device(dtype)
    if dtype == array.dtype and isinstance(array, np.ndarray):
        return array if isinstance(value, list | tuple) else detached(array)
    if dtype.kind in "iu" and array.size and not is_traced(array):
        _require_fit(np.asarray(array), name, dtype)
    with np.errstate(over="ignore"):
        return array.astype(dtype)


def _fits_every_type(number: float) -> bool:
    return 0 <= number < 128 if type(number) is int else -6e4 < number < 6e4


@functools.cache
def _dtype_for_number(is_int: bool, kind: Kind, hint: Any, _x64: bool) -> np.dtype:
    """The short way for small Python numbers, which eager calls are full of."""
    return _converted(0 if is_int else 0.0, "", kind, hint).dtype


def _array_of(value: Any, name: str) -> Tensor:
    if is_traced(value):
        return value
    try:
        array = np.asarray(value)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(_with_traced_sizes(value))
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array: {error}") from None
    if array.dtype == object and symbolic.holds(value):
        return jnp.asarray(_with_traced_sizes(value))
    return array


def _with_traced_sizes(value: Any) -> Any:
    return jax.tree.map(lambda x: jnp.asarray(x) if symbolic.holds(x) else x, value)


def _dtype_for_untyped(array: Tensor, kind: Kind, hint: Any) -> np.dtype:
    generality = _GENERALITY[array.dtype]
    candidates = [] if hint is None else [np.dtype(hint)]
    candidates += [_DEFAULTS[generality], *_DEFAULTS, *sorted(kind.dtypes, key=str)]
    for dtype in candidates:
        # A number may widen to another number; a bool stays a bool; an empty list is anything.
        holds_it = _GENERALITY.get(dtype, -1) >= generality > 0 or dtype == array.dtype
        if dtype in kind.dtypes and (holds_it or array.size == 0):
            return dtype
    return array.dtype


def _require_fit(array: np.ndarray, name: str, dtype: np.dtype) -> None:
    limits = np.iinfo(dtype)
    for extreme in (int(array.min()), int(array.max())):
        if not limits.min <= extreme <= limits.max:
            cut = dtype.itemsize == 4 and dtypes.index_dtype().itemsize == 4
            remedy = "; 64-bit values need jax_enable_x64, or ops.wide for ids" if cut else ""
            raise ValueError(f"{name} holds {extreme}, which does not fit {dtype}{remedy}")


def _dtype_name(array: Tensor) -> str:
    if array.dtype == object and array.size:
        return type(np.asarray(array).flat[0]).__name__
    return str(array.dtype)
