import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxops as ops
from jaxops._src.base import float_bits, ieee

TINY = np.finfo(np.float32).tiny
EDGES = np.float32([0, 1e-40, TINY, TINY * 1.0000001, 0.99999994, 1, 2, 3, 3.4028235e38, np.inf])
EDGES = np.concatenate([EDGES, -EDGES, [np.nan]], dtype=np.float32)


def any_floats(seed, dtype=np.float32, count=2**20):
    size = np.dtype(dtype).itemsize
    floats = np.random.default_rng(seed).integers(0, 256, count * size, np.uint8).view(dtype)
    return np.where(floats != floats, dtype(np.nan), floats)


def flushed(x):
    return np.where(abs(x) < np.finfo(x.dtype).tiny, np.copysign(0, x), x)


def assert_same_bits(got, want):
    assert_array_equal(got, want, strict=True)
    assert_array_equal(np.signbit(got)[want == 0], np.signbit(want)[want == 0])


def test_a_product_that_cannot_be_nan_is_rounded_before_a_constant_is_added(x64):
    dtype = np.float64 if x64 else np.float32
    levels, scale, shift = np.arange(1000, dtype=np.int32), dtype(0.7), dtype(0.3)
    compiled = jax.jit(lambda levels: ieee.multiply(levels.astype(dtype), scale) + shift)
    assert_array_equal(compiled(levels), levels.astype(dtype) * scale + shift)


@np.errstate(all="ignore")
def test_quotients_are_correctly_rounded():
    pairs = [
        (any_floats(seed), part.ravel()) for seed, part in enumerate(np.meshgrid(EDGES, EDGES))
    ]
    a, b = map(np.concatenate, pairs)
    # A CPU rounds to 24 digits first, and then flushes what is still too small.
    wide = flushed(a).astype(np.float64) / flushed(b)
    is_small = abs((wide * 2.0**60).astype(np.float32)) < TINY * 2.0**60
    want = np.where(is_small, np.copysign(0, wide), wide).astype(np.float32)
    assert_same_bits(ops.math.real_div(a, b), want)
    assert_same_bits(float_bits.quotient(a, b), want)


@np.errstate(all="ignore")
def test_roots_are_correctly_rounded():
    every_digit = np.arange(127 << 23, 129 << 23, dtype=np.int32).view(np.float32)
    x = np.concatenate([every_digit, any_floats(0), EDGES])
    assert_same_bits(float_bits.root(x), np.sqrt(flushed(x)))
    x = x[abs(x) >= TINY]
    assert_same_bits(ops.math.sqrt(x), np.sqrt(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, jnp.bfloat16])
def test_a_number_goes_into_itself_once(dtype, run):
    n = np.arange(1, 1001).astype(dtype)
    assert (np.asarray(run(ops.math.floor_div, n, n)) == 1).all()
    exact = (n.astype(np.float64) / 7).astype(dtype)
    assert_array_equal(run(lambda n: ops.math.divide(n, 7), n), exact, strict=True)
    assert_array_equal(run(ops.math.reciprocal, n), (1 / n.astype(np.float64)).astype(dtype))


@pytest.mark.cpu_form
def test_a_cpu_compiles_no_correction():
    program = jax.jit(ieee.divide).trace(EDGES, EDGES)
    assert "shift_right" not in program.lower(lowering_platforms=("cpu",)).as_text()
    assert "shift_right" in program.lower(lowering_platforms=("cuda",)).as_text()


def test_the_bits_of_float64_come_from_arithmetic_too():
    x = flushed(np.concatenate([any_floats(0, np.float64, 10_000), EDGES, [1e308, 2.3e-308]]))
    with jax.enable_x64(True):
        assert_array_equal(jax.jit(float_bits._spelled)(x), x.view(np.int64))
        assert_same_bits(jax.jit(float_bits._worked_out)(x.view(np.int64)), x)
