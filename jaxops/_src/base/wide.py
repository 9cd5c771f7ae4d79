"""64-bit integers as two 32-bit halves, which work with `jax_enable_x64` on or off."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.declaration import op
from jaxops._src.base.flax_states import register_with_flax
from jaxops._src.base.tracing import as_jax, is_traced

_LOW_BITS = 2**32 - 1


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Wide:
    """An array of 64-bit integers in two's complement, as a pytree of two `uint32` arrays.

    `ops.wide` makes one. Arithmetic wraps around at 64 bits. `>>`, `divmod` and `<` read the bits
    as unsigned.

    >>> ids = ops.wide([2**32 + 5])
    >>> ids.high.tolist(), ids.low.tolist()
    ([1], [5])
    """

    high: jax.Array
    low: jax.Array

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array."""
        return self.low.shape

    @property
    def ndim(self) -> int:
        """The rank."""
        return self.low.ndim

    @property
    def dtype(self) -> np.dtype:
        """`int64`, which the halves stand for."""
        return np.dtype(np.int64)

    def to_numpy(self) -> np.ndarray:
        """The integers as NumPy `int64`.

        >>> ops.wide([2**40, -1]).to_numpy().tolist()
        [1099511627776, -1]
        """
        high, low = np.asarray(self.high, np.uint64), np.asarray(self.low, np.uint64)
        return np.asarray((high << np.uint64(32)) | low).view(np.int64)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.to_numpy(), dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, index: Any) -> Wide:
        return Wide(self.high[index], self.low[index])

    def __add__(self, other: Wide) -> Wide:
        low = self.low + other.low
        return Wide(self.high + other.high + (low < self.low).astype(jnp.uint32), low)

    def __sub__(self, other: Wide) -> Wide:
        borrow = (self.low < other.low).astype(jnp.uint32)
        return Wide(self.high - other.high - borrow, self.low - other.low)

    def __mul__(self, other: Wide) -> Wide:
        lows = _product(self.low, other.low)
        return Wide(lows.high + self.low * other.high + self.high * other.low, lows.low)

    def __or__(self, other: Wide) -> Wide:
        return Wide(self.high | other.high, self.low | other.low)

    def __xor__(self, other: Wide) -> Wide:
        return Wide(self.high ^ other.high, self.low ^ other.low)

    def __divmod__(self, divisor: int) -> tuple[Wide, Wide]:
        """For a static `divisor` from 1 to 2**63, by a product with its reciprocal."""
        quotient = multiply_high(self, constant((2**64 - 1) // divisor))
        rest = self - quotient * constant(divisor)
        is_short = ~(rest < constant(divisor))
        return quotient + widened(is_short), select(is_short, rest - constant(divisor), rest)

    def __lt__(self, other: Wide) -> jax.Array:
        return jnp.where(self.high == other.high, self.low < other.low, self.high < other.high)

    # XLA shifts by 32 or more, and so by a negative count, to zero: the idle terms drop out.

    def __lshift__(self, count: Any) -> Wide:
        n = jnp.asarray(count).astype(jnp.uint32)
        return Wide(self.high << n | self.low >> (32 - n) | self.low << (n - 32), self.low << n)

    def __rshift__(self, count: Any) -> Wide:
        n = jnp.asarray(count).astype(jnp.uint32)
        return Wide(self.high >> n, self.low >> n | self.high << (32 - n) | self.high >> (n - 32))


jax.export.register_pytree_node_serialization(
    Wide,
    serialized_name="jaxops.Wide",
    serialize_auxdata=lambda _: b"",
    deserialize_auxdata=lambda _: (),
)
register_with_flax(Wide, ["high", "low"])


@op()
def wide(ids: Any) -> Wide:
    """Keeps all 64 bits of integer ids, with `jax_enable_x64` on or off.

    Call it before `jit`, which cuts an `int64` argument to 32 bits without a word. Under a trace
    it widens ids that truly have fewer bits. An unsigned id of 2**63 or more keeps its bits, and
    reads back as negative.

    >>> jax.jit(lambda ids: ids[::-1])(ops.wide([2**40, -1])).to_numpy()
    array([           -1, 1099511627776])
    """
    if isinstance(ids, Wide):
        return ids
    if is_traced(*jax.tree.leaves(ids)):
        return widened(jnp.asarray(convert.tensor(ids, "ids", dtypes.INTEGER)))
    array = np.asarray(ids) if hasattr(ids, "dtype") else _exact_bits(ids)
    if array.dtype not in dtypes.INTEGER.dtypes:
        raise TypeError(f"ids must be of {dtypes.INTEGER.description}, got {array.dtype}")
    bits = array.astype(np.uint64)
    return Wide(as_jax((bits >> np.uint64(32)).astype(np.uint32)), as_jax(bits.astype(np.uint32)))


def uncut(ids: Any, name: str) -> Wide:
    """`wide`, for ids that are declared to have 64 bits, and that `jit` may have cut."""
    if isinstance(ids, Wide) or jax.enable_x64.value or not is_traced(*jax.tree.leaves(ids)):
        return wide(ids)
    traced = convert.tensor(ids, name, dtypes.INTEGER)
    if traced.dtype.itemsize == 4:
        raise TypeError(
            f"{name} must be 64-bit ids, got a traced {traced.dtype}, to which jit cuts an int64 "
            "argument. Wrap the ids in ops.wide before jit; or inside it, if they have only 32 bits"
        )
    return wide(traced)


def _exact_bits(ids: Any) -> np.ndarray:
    """NumPy would make floats of a list that holds both 2**63 and a smaller number."""
    items = np.asarray(ids, object)
    numbers = [static.integer(item, "each id", -(2**63), 2**64 - 1) for item in items.flat]
    return np.array([number % 2**64 for number in numbers], np.uint64).reshape(items.shape)


def constant(value: int) -> Wide:
    high, low = (value >> 32) & _LOW_BITS, value & _LOW_BITS
    return Wide(jnp.asarray(high, jnp.uint32), jnp.asarray(low, jnp.uint32))


def widened(integers: jax.Array) -> Wide:
    """Extends an array of any integer type, or of bools, to 64 bits."""
    low = integers.astype(jnp.uint32)
    if integers.dtype.itemsize == 8:
        return Wide((integers >> 32).astype(jnp.uint32), low)
    return Wide(-(integers < jnp.zeros_like(integers)).astype(jnp.uint32), low)


def narrowed(a: Wide) -> jax.Array:
    """`a` in the index type, which it must fit."""
    low = a.low.astype(dtypes.index_dtype())
    return low if low.dtype.itemsize == 4 else a.high.astype(low.dtype) << 32 | low


def select(condition: jax.Array, a: Wide, b: Wide) -> Wide:
    return Wide(jnp.where(condition, a.high, b.high), jnp.where(condition, a.low, b.low))


def is_negative(a: Wide) -> jax.Array:
    return a.high >> 31 == 1


def is_zero(a: Wide) -> jax.Array:
    return a.high | a.low == 0


def negated_if(condition: jax.Array, a: Wide) -> Wide:
    return select(condition, constant(0) - a, a)


def leading_zeros(a: Wide) -> jax.Array:
    return jnp.where(a.high == 0, 32 + lax.clz(a.low), lax.clz(a.high)).astype(jnp.int32)


def multiply_high(a: Wide, b: Wide) -> Wide:
    """The upper half of the unsigned 128-bit product, of which `*` gives the lower half."""
    first = _product(a.high, b.low) + widened(_product(a.low, b.low).high)
    second = _product(a.low, b.high) + widened(first.low)
    return _product(a.high, b.high) + widened(first.high) + widened(second.high)


def high_word(a: jax.Array, b: Any) -> jax.Array:
    """The upper half of the product of two 32-bit integers, signed or not."""
    if jax.__version_info__ >= (0, 12):
        return lax.mulhi(a, b)
    # Earlier, `mulhi` does not compile for several devices.
    return _product(a, b).high


def _product(a: jax.Array, b: jax.Array) -> Wide:
    """The full product of two `uint32` arrays, or two of `int32`."""
    a_high, a_low, b_high, b_low = a >> 16, a & 0xFFFF, b >> 16, b & 0xFFFF
    first = a_high * b_low + ((a_low * b_low >> 16) & 0xFFFF)
    second = a_low * b_high + (first & 0xFFFF)
    return Wide(a_high * b_high + (first >> 16) + (second >> 16), a * b)
