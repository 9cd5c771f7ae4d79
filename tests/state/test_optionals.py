import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import data, raw_ops
from tests.support import assert_close, from_tensorflow, tensorflow


@pytest.mark.quick
def test_follows_tensorflow():
    def results(raw):
        some = raw.OptionalFromValue(components=[np.float32([[1, 2]]), "é", 3])
        values = raw.OptionalGetValue(
            optional=some,
            output_types=[np.float32, object, np.int32],
            output_shapes=[[None, 2], [], []],
        )
        return [*values, *(raw.OptionalHasValue(optional=x) for x in (some, raw.OptionalNone()))]

    assert_close(results(raw_ops), list(map(from_tensorflow, results(tensorflow().raw_ops))))


def last_positive(xs):
    def step(found, x):
        found = jax.lax.cond(x > 0, lambda: data.optional_from_value([x * x]), lambda: found)
        return found, (data.optional_has_value(found), *data.optional_get_value(found))

    none = data.optional_none(like=[jax.ShapeDtypeStruct((), np.float32)])
    return jax.lax.scan(step, none, xs)


def test_is_a_scan_carry_and_a_result_of_cond():
    xs = jnp.float32([-1, 2, -3, 4])
    found, (has_value, values) = last_positive(xs)
    assert repr(found) == "Optional([float32[]], has_value=True)"
    assert has_value.tolist() == [False, True, True, True]
    np.testing.assert_array_equal(values, [np.nan, 4, 4, 16])
    gradient = jax.grad(lambda xs: jnp.nansum(last_positive(xs)[1][1]))(xs)
    assert gradient.tolist() == [0, 8, 0, 8]
