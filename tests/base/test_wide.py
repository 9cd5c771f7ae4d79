import itertools
import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops._src.base.wide import Wide, high_word, multiply_high

EDGES = [0, 1, 2**16, 2**31, 2**32 - 1, 2**32, 2**63 - 1, 2**63, 2**64 - 1]
NUMBERS = EDGES + np.random.default_rng(0).integers(0, 2**64, 20, np.uint64).tolist()


def as_wide(numbers):
    halves = [n >> 32 for n in numbers], [n % 2**32 for n in numbers]
    return Wide(*(jnp.array(half, jnp.uint32) for half in halves))


def unsigned(wide):
    return wide.to_numpy().view(np.uint64).tolist()


@pytest.mark.parametrize(
    "function", [operator.add, operator.sub, operator.mul, operator.or_, operator.xor]
)
def test_arithmetic_wraps_at_64_bits(function):
    a, b = zip(*itertools.product(NUMBERS, NUMBERS), strict=True)
    expected = [function(x, y) % 2**64 for x, y in zip(a, b, strict=True)]
    assert unsigned(jax.jit(function)(as_wide(a), as_wide(b))) == expected


def test_upper_half_of_a_product():
    a, b = zip(*itertools.product(NUMBERS, NUMBERS), strict=True)
    expected = [x * y >> 64 for x, y in zip(a, b, strict=True)]
    assert unsigned(jax.jit(multiply_high)(as_wide(a), as_wide(b))) == expected


@pytest.mark.parametrize("function", [operator.lshift, operator.rshift])
def test_shifts(function):
    a, counts = zip(*itertools.product(NUMBERS, [0, 1, 31, 32, 33, 63, 64, 99]), strict=True)
    expected = [function(x, count) % 2**64 for x, count in zip(a, counts, strict=True)]
    assert unsigned(jax.jit(function)(as_wide(a), jnp.array(counts))) == expected


@pytest.mark.parametrize("divisor", [1, 2, 1000, 2**32 - 1, 2**32, 10**15 + 3, 2**63 - 1])
def test_division(divisor):
    quotients, rests = divmod(as_wide(NUMBERS), divisor)
    assert list(zip(unsigned(quotients), unsigned(rests), strict=True)) == [
        divmod(n, divisor) for n in NUMBERS
    ]


@pytest.mark.usefixtures("x64")
def test_ids_keep_all_their_bits_through_jit():
    signed = np.array([[-(2**63), -1], [2**40, 2**63 - 1]])
    for ids in (signed, signed.tolist()):
        assert jax.jit(lambda x: x)(ops.wide(ids)).to_numpy().tolist() == signed.tolist()
    assert unsigned(ops.wide(NUMBERS)) == NUMBERS
    assert jax.jit(ops.wide)(np.int8([-3, 4])).to_numpy().tolist() == [-3, 4]
    assert ops.wide([]).shape == (0,)


@pytest.mark.parametrize("ids", [[1.5], np.ones(2), [2**64], ["7"], [True]])
def test_what_is_no_id_is_refused(ids):
    with pytest.raises((TypeError, ValueError), match=r"^wide: .*id"):
        ops.wide(ids)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_the_high_word_of_a_product(dtype):
    edges = np.uint32([0, 1, 2**16 - 1, 2**16, 2**31 - 1, 2**31, 2**32 - 1])
    words = np.append(edges, np.random.default_rng(0).integers(2**32, size=50, dtype=np.uint32))
    a, b = np.meshgrid(*[words.view(dtype)] * 2)
    exact = a.astype(object) * b.astype(object) >> 32
    np.testing.assert_array_equal(jax.jit(high_word)(a, b), exact.astype(dtype), strict=True)
