"""Bounds the programs that eager calls compile, and those that stay alive.

Each new shape compiles a kernel again. So where a length comes from data, an op takes a `rounded`
one, gives its kernel arrays that are `padded` to it with entries that change nothing, and has the
results `trimmed`. Both are done in NumPy, because a pad or a slice on the device would compile too.
Under a trace the rounded length is the length itself, and nothing is padded.

Any other op compiles a program for each shape, and `releasable` keeps those from piling up.
"""

from __future__ import annotations

import collections
import functools
import itertools
import math
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxops._src.base.errors import current_op
from jaxops._src.base.tracing import as_jax, is_traced, is_tracing

# Padding costs more than a small call does, so a program with a few fixed lengths is spared it.
_MOST_EXACT_LENGTHS = 4
_exact_lengths: dict[str, set[int]] = collections.defaultdict(set)

# Counts of elements: work that costs less than a call does, and work that may be doubled.
_NEGLIGIBLE, _CHEAP = 2**14, 2**19
_NARROWEST = 32
_LONGEST = 2**20


def rounded(length: int, *operands: Any, width: int = 1) -> int:
    """The length at which to run a kernel on `operands`, which does `width` elements for each row.

    An op's first few lengths stay as they are. After those, up to 512 narrow rows share one length,
    and then come the powers of two. Costlier calls grow by at most a quarter. Beyond `2**20` rows a
    call keeps its length, and so is spared the copy.
    """
    exact = _exact_lengths[current_op().label]
    if length in exact or is_tracing() or not 1 < length < _LONGEST:
        return length
    if len(exact) < _MOST_EXACT_LENGTHS:
        exact.add(length)
        return length
    if any(map(_is_spread, jax.tree.leaves(operands))):
        return length
    width = max(width, _NARROWEST)
    power = 1 << (max(length, _NEGLIGIBLE // width) - 1).bit_length()
    if power * width <= _CHEAP:
        return power
    return length + -length % max(power // 8, 1)


def are_exact(lengths: Iterable[int]) -> bool:
    """Whether the op is known to keep all these lengths: a quick way past `rounded`."""
    return _exact_lengths[current_op().label].issuperset(lengths)


def padded(array: Any, length: int, fill: Any = 0) -> Any:
    """An array or `ops.wide` ids, filled up to `length` along the first axis."""
    if array.shape[0] == length:
        return array

    def filled(part: Any) -> Any:
        longer = np.empty((length, *part.shape[1:]), part.dtype)
        longer[: len(part)], longer[len(part) :] = part, fill
        return _placed(longer, part)

    return jax.tree.map(filled, array)


def rounded_up(array: Any, *operands: Any, fill: Any = 0, width: int = 1) -> Any:
    """`array`, `padded` to its own `rounded` length."""
    return padded(array, rounded(array.shape[0], array, operands, width=width), fill)


def trimmed(array: Any, *lengths: int) -> Any:
    """A kernel's result, with its leading axes cut to `lengths`."""
    if array.shape[: len(lengths)] == lengths:
        return array
    return _changed_on_host(array, lambda x: x[tuple(map(slice, lengths))])


def reshaped(array: Any, shape: tuple[int, ...]) -> Any:
    """An array or `ops.wide` ids in another shape, for which nothing is compiled."""
    return array if array.shape == shape else _changed_on_host(array, lambda x: x.reshape(shape))


def by_rows(kernel: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
    """`kernel(*arrays)` at a rounded length, where a row of results needs no later row of them."""
    count, *row = arrays[0].shape
    length = rounded(count, arrays, width=math.prod(row))
    return trimmed(kernel(*(padded(array, length) for array in arrays), **options), count)


def _changed_on_host(array: Any, change: Callable[[Any], Any]) -> Any:
    def changed(part: Any) -> Any:
        if not isinstance(part, jax.Array) or is_traced(part) or _is_spread(part):
            return change(part)
        return as_jax(_placed(change(np.asarray(part)), part))

    return jax.tree.map(changed, array)


def _is_spread(array: Any) -> bool:
    """Whether it lies on several devices, from which it must not be gathered."""
    return isinstance(array, jax.Array) and array.sharding.num_devices > 1


def _placed(new: np.ndarray, old: Any) -> Any:
    """`new` on the device to which `old` is committed, if there is one."""
    if not (isinstance(old, jax.Array) and old.committed):
        return new
    with jax.core.eval_context():
        return jax.device_put(new, old.sharding)


# A program holds from 3 to some hundreds of memory mappings. Linux allows a process 65,530.
_MAPPINGS = Path("/proc/self/maps")
_MOST_MAPPINGS = 2**15
_TRACES_BETWEEN_COUNTS = 32
_traces = itertools.count(1)
_kernels: weakref.WeakSet[Any] = weakref.WeakSet()


def releasable(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit(function, **options)`, whose programs are dropped when memory mappings run short.

    The count is made while a kernel is traced, so a call that is compiled already pays nothing.
    """

    @functools.wraps(function)
    def traced(*args: Any, **kwargs: Any) -> Any:
        if next(_traces) % _TRACES_BETWEEN_COUNTS == 0 and mappings() > _MOST_MAPPINGS:
            for each in list(_kernels):
                each.clear_cache()
        return function(*args, **kwargs)

    jitted = jax.jit(traced, **options)
    _kernels.add(jitted)
    return jitted


def mappings() -> int:
    """How many memory mappings the process has. Only Linux lists them, and limits them."""
    return _MAPPINGS.read_bytes().count(b"\n") if _MAPPINGS.exists() else 0
