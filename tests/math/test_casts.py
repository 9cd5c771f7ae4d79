import jax
import numpy as np

import jaxops as ops


def test_bitcast_changes_the_width_of_a_symbolic_number_of_rows():
    x = np.arange(24, dtype=np.uint8).reshape(3, 2, 4) * 11

    def both_ways(x):
        wide = ops.bitcast(x, np.int32)
        return wide, ops.bitcast(wide, np.int16)

    exported = jax.export.export(jax.jit(both_ways))(ops.placeholder(np.uint8, [None, 2, 4]))
    wide, narrow = exported.call(x)
    np.testing.assert_array_equal(wide, x.view(np.int32)[..., 0], strict=True)
    np.testing.assert_array_equal(narrow, x.view(np.int16), strict=True)
