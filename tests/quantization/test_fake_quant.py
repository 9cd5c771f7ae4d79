import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st

import jaxops as ops
from jaxops.quantization import (
    fake_quant_with_min_max_vars as fake_quant,
    fake_quant_with_min_max_vars_per_channel as per_channel,
)
from tests.support import assert_close, call_tensorflow, temporary_mib

f32 = np.float32


def gradients(function, *args):
    return jax.grad(lambda *args: function(*args).sum(), argnums=(0, 1, 2))(*args)


def test_a_symmetric_range_keeps_its_zero_point_under_every_transformation():
    x, ends = f32([-99, 99]), np.linspace(0.1, 10, 100, dtype=f32)
    np.testing.assert_allclose(fake_quant([-99, 99], -2, 2), [-1.992157, 2.007843], rtol=1e-6)
    step = 2 * ends / f32(255)
    zero = np.floor(ends / step + f32(0.5))
    expected = np.stack([-zero * step, (255 - zero) * step], axis=1)

    def symmetric(end):
        return fake_quant(x, -end, end)

    for function in (symmetric, jax.jit(symmetric)):
        np.testing.assert_array_equal([function(end) for end in ends], expected)
    np.testing.assert_array_equal(jax.vmap(symmetric)(ends), expected)
    with_constant_ends = jax.jit(lambda x: [fake_quant(x, -end, end) for end in ends[::10]])
    np.testing.assert_array_equal(with_constant_ends(x), expected[::10])


@pytest.mark.parametrize("variant", ["Args", "Vars", "VarsPerChannel"])
def test_none_of_four_million_values_differs_from_tensorflow(variant):
    x = np.random.default_rng(0).standard_normal((2048, 2048), f32)
    shape = (2048,) if variant == "VarsPerChannel" else ()
    ends = dict(min=np.full(shape, -2.1, f32), max=np.full(shape, 1.9, f32))
    if variant == "Args":
        ends = dict(min=-2.1, max=1.9)
    name = f"FakeQuantWithMinMax{variant}"
    (expected,) = call_tensorflow(name, dict(inputs=x, **ends))

    def ours(x, ends=ends):
        return getattr(ops.raw_ops, name)(inputs=x, **ends)

    for got in (ours(x), jax.jit(ours)(x), jax.jit(ours)(x, ends), jax.vmap(ours)(x)):
        assert np.array_equal(got, expected)


def test_zero_is_exact(run):
    assert run(fake_quant, 0.0, -1 / 3, 2 / 7) == 0


@pytest.mark.parametrize("end", [0.0, 1.5])
def test_a_range_of_no_width_gives_zeros_and_finite_gradients(end, run):
    arguments = (f32([[1, 1], [-2, 0.3]]), f32([end, -1]), f32([end, 1]))
    assert not np.any(run(per_channel, *arguments)[:, 0])
    assert all(
        np.isfinite(part).all() for part in run(lambda *a: gradients(per_channel, *a), *arguments)
    )


def test_a_range_without_zero_is_shifted_and_not_widened(run):
    np.testing.assert_allclose(run(fake_quant, f32([2, 3.5, 5]), 2, 5), [2, 3, 3], rtol=1e-6)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16])
def test_16_bit_floats_are_computed_in_float32(dtype, run):
    x = np.linspace(-3, 3, 101).astype(dtype)
    expected = fake_quant(x.astype(f32), -2.1, 1.9).astype(dtype)
    assert_close(run(fake_quant, x, -2.1, 1.9), expected, exact=True)
    assert [g.dtype for g in gradients(fake_quant, x, f32(-2), f32(2))] == [dtype, f32, f32]


def test_ties_round_up(run):
    ties = f32([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5])
    np.testing.assert_array_equal(run(fake_quant, ties, -128, 127), [-2, -1, 0, 1, 2, 3])


def test_a_traced_range_the_wrong_way_round_gives_nan():
    assert np.isnan(jax.jit(fake_quant)(f32([0, 1]), 1.0, -1.0)).all()


def test_the_ends_of_the_range_belong_to_the_input():
    by_input, by_min, by_max = gradients(fake_quant, f32([-2, -1, 0, 255, 256, 300]), 0.0, 255.0)
    assert (by_input.tolist(), by_min, by_max) == ([0, 0, 1, 1, 0, 0], 2, 2)


def test_the_hessian_is_straight_through_too():
    hessian = jax.hessian(lambda x: (fake_quant(x, -1, 1) ** 2).sum())(f32([0.3, 5]))
    np.testing.assert_array_equal(hessian, [[2, 0], [0, 0]])


@pytest.mark.parametrize("shape", [(), (300,)])
def test_range_gradients_of_a_large_input_count_each_value_once(shape):
    rng = np.random.default_rng(0)
    x = f32(rng.integers(-300, 300, (2, 1001, 300)))
    low, high = np.full(shape, -128, f32), np.full(shape, 127, f32)
    function = per_channel if shape else fake_quant
    axes = (0, 1) if shape else None
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], ("x",))
    specs = (jax.P("x"), jax.P(), jax.P())
    for form in (
        function,
        jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=jax.P("x")),
    ):
        _, by_min, by_max = jax.jit(gradients, static_argnums=0)(form, x, low, high)
        np.testing.assert_array_equal(by_min, (x < -128).sum(axes))
        np.testing.assert_array_equal(by_max, (x > 127).sum(axes))


@pytest.mark.cpu_form
@pytest.mark.parametrize("shape", [(), (2048,)])
def test_the_backward_pass_holds_no_copy_of_the_input(shape):
    def both_passes(x, low, high, g):
        y, backward = jax.vjp(per_channel if shape else fake_quant, x, low, high)
        return y, backward(g)

    x, end = jax.ShapeDtypeStruct((2048, 2048), f32), jax.ShapeDtypeStruct(shape, f32)
    assert temporary_mib(both_passes, x, end, end, x) < 2


@given(
    st.floats(-100, 0, width=32), st.floats(0.125, 100, width=32), st.integers(2, 12), st.booleans()
)
def test_results_lie_on_a_grid_that_holds_zero(low, high, num_bits, narrow_range):
    x = np.linspace(-110, 110, 4001, dtype=f32)
    options = dict(num_bits=num_bits, narrow_range=narrow_range)
    y = np.asarray(fake_quant(x, low, high, **options))
    levels = y / ((high - low) / (2**num_bits - 1 - narrow_range))
    np.testing.assert_allclose(levels, levels.round(), atol=1e-3)
    assert np.ptp(levels.round()) == 2**num_bits - 1 - narrow_range
    assert (np.diff(y) >= 0).all()
    np.testing.assert_array_equal(fake_quant(y, low, high, **options), y)
