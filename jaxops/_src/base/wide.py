"""64-bit integers as two 32-bit halves, which work with `jax_enable_x64` on or off."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_LOW_BITS = 2**32 - 1


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Wide:
    """An array of 64-bit integers in two's complement, as a pytree of two `uint32` arrays.

    Arithmetic wraps around at 64 bits. `>>`, `%` and `<` read the bits as unsigned.
    """

    high: jax.Array
    low: jax.Array

    @classmethod
    def constant(cls, value: int) -> "Wide":
        high, low = (value >> 32) & _LOW_BITS, value & _LOW_BITS
        return cls(jnp.asarray(high, jnp.uint32), jnp.asarray(low, jnp.uint32))

    @classmethod
    def of(cls, integers: jax.Array) -> "Wide":
        """Extends an array of any integer type, or of bools, to 64 bits."""
        low = integers.astype(jnp.uint32)
        if integers.dtype.itemsize == 8:
            return cls((integers >> 32).astype(jnp.uint32), low)
        return cls(-(integers < jnp.zeros_like(integers)).astype(jnp.uint32), low)

    @classmethod
    def where(cls, condition: jax.Array, a: "Wide", b: "Wide") -> "Wide":
        return cls(jnp.where(condition, a.high, b.high), jnp.where(condition, a.low, b.low))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    def to_numpy(self) -> np.ndarray:
        """The integers as NumPy `int64`."""
        high, low = np.asarray(self.high, np.uint64), np.asarray(self.low, np.uint64)
        return np.asarray((high << np.uint64(32)) | low).view(np.int64)

    def is_negative(self) -> jax.Array:
        return self.high >> 31 == 1

    def is_zero(self) -> jax.Array:
        return self.high | self.low == 0

    def negated_if(self, condition: jax.Array) -> "Wide":
        return Wide.where(condition, Wide.constant(0) - self, self)

    def leading_zeros(self) -> jax.Array:
        count = jnp.where(self.high == 0, 32 + lax.clz(self.low), lax.clz(self.high))
        return count.astype(jnp.int32)

    def multiply_high(self, other: "Wide") -> "Wide":
        """The upper half of the unsigned 128-bit product, of which `*` gives the lower half."""
        first = _product(self.high, other.low) + Wide.of(_product(self.low, other.low).high)
        second = _product(self.low, other.high) + Wide.of(first.low)
        return _product(self.high, other.high) + Wide.of(first.high) + Wide.of(second.high)

    def __getitem__(self, index: Any) -> "Wide":
        return Wide(self.high[index], self.low[index])

    def __add__(self, other: "Wide") -> "Wide":
        low = self.low + other.low
        return Wide(self.high + other.high + (low < self.low).astype(jnp.uint32), low)

    def __sub__(self, other: "Wide") -> "Wide":
        borrow = (self.low < other.low).astype(jnp.uint32)
        return Wide(self.high - other.high - borrow, self.low - other.low)

    def __mul__(self, other: "Wide") -> "Wide":
        lows = _product(self.low, other.low)
        return Wide(lows.high + self.low * other.high + self.high * other.low, lows.low)

    def __or__(self, other: "Wide") -> "Wide":
        return Wide(self.high | other.high, self.low | other.low)

    def __lt__(self, other: "Wide") -> jax.Array:
        return jnp.where(self.high == other.high, self.low < other.low, self.high < other.high)

    # XLA shifts by 32 or more, and so by a negative count, to zero: the idle terms drop out.

    def __lshift__(self, count: Any) -> "Wide":
        n = jnp.asarray(count).astype(jnp.uint32)
        return Wide(self.high << n | self.low >> (32 - n) | self.low << (n - 32), self.low << n)

    def __rshift__(self, count: Any) -> "Wide":
        n = jnp.asarray(count).astype(jnp.uint32)
        return Wide(self.high >> n, self.low >> n | self.high << (32 - n) | self.high >> (n - 32))


def _product(a: jax.Array, b: jax.Array) -> Wide:
    """The full product of two `uint32` arrays."""
    a_high, a_low, b_high, b_low = a >> 16, a & 0xFFFF, b >> 16, b & 0xFFFF
    first = a_high * b_low + (a_low * b_low >> 16)
    second = a_low * b_high + (first & 0xFFFF)
    return Wide(a_high * b_high + (first >> 16) + (second >> 16), a * b)
