import jax
import numpy as np

from jaxops._src.base import ieee


def test_a_product_that_cannot_be_nan_is_rounded_before_a_constant_is_added():
    levels, scale, shift = np.arange(1000, dtype=np.int32), np.float32(0.7), np.float32(0.3)
    compiled = jax.jit(lambda levels: ieee.multiply(levels.astype("float32"), scale) + shift)
    np.testing.assert_array_equal(compiled(levels), np.float32(levels) * scale + shift)
