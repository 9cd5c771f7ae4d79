"""The special functions over their whole domains, against SciPy."""

import jax
import numpy as np
import pytest

import jaxops as ops
from tests.support import import_or_skip

SHAPES = [1e-20, 1e-8, 0.01, 0.5, 1, 3, 14.9, 15, 50, 1e3, 1e5]
NEGATIVE = [-1000.25, -20.25, -1.25, -0.125]
POINTS = [0, 1e-5, 0.5, 1.02, 3, 16, 50, 990, 1e3, 1e5, 1.003e5, np.inf]
WIDE = [1e-20, 0.1, 1.49, 1.5, 3, 14, 1e3, 1e20]


def grid(dtype, *axes):
    return [axis.ravel().astype(dtype) for axis in np.meshgrid(*axes)]


@pytest.mark.parametrize(
    ("name", "scipy_name", "axes", "error_growth"),
    [
        ("zeta", "zeta", [[1.01, 2.5, 10, 1e10], [0.125, 1, 5, 30, 1e5, 1e10]], 10),
        ("zeta", "zeta", [[2, 3, 10], NEGATIVE], 10),
        ("polygamma", "polygamma", [[1, 2, 5], [*NEGATIVE, 0.1, 10, 1e3, np.inf]], 30),
        ("polygamma", "polygamma", [[40, 100], [20, 50]], 1000),
        ("igamma", "gammainc", [SHAPES, POINTS], 1000),
        ("igammac", "gammaincc", [SHAPES, POINTS], 1000),
        ("betainc", "betainc", [SHAPES[:-1], SHAPES[:-1], [0, 1e-3, 0.3, 0.5, 0.9, 1]], 2000),
        ("betainc", "betainc", [[1e5], [1e5], [0.499, 0.5, 0.502]], 1000),
        ("betainc", "betainc", [[0.5], [1e6, 1e8, 1e9], [4e-8]], 1000),
    ],
)
def test_accuracy(name, scipy_name, axes, error_growth, x64):
    """A tail of `exp(-n)`, like a power of `n`, magnifies rounding errors `n` times."""
    dtype = np.float64 if x64 else np.float32
    operands = grid(dtype, *axes)
    want = getattr(import_or_skip("scipy.special"), scipy_name)(*map(np.float64, operands))
    with np.errstate(over="ignore"):
        want = want.astype(dtype)
    got = getattr(ops.math, name)(*operands)
    np.testing.assert_allclose(got, want, error_growth * np.finfo(dtype).eps, 1e-30)


@pytest.mark.parametrize(
    ("name", "scipy_name", "points"),
    [
        *((f"bessel_{name}", name, WIDE) for name in ("k0e", "k1e")),
        *((f"bessel_{name}", name, WIDE[:-2]) for name in ("j0", "j1", "y0", "y1")),
        ("expint", "expi", [*WIDE[:-2], 39.9, 40, 80]),
        ("spence", "spence", [*WIDE, 0.49, 0.5, 0.9999, 1.0001, 2, 2.01]),
        ("erfinv", "erfinv", [1e-20, 0.899, 0.901, -0.9998, 1 - 1e-7]),
        ("ndtri", "ndtri", [1e-37, 1e-9, 0.049, 0.051, 0.4999, 1 - 1e-7]),
    ],
)
def test_both_sides_of_each_change_of_formula(name, scipy_name, points, x64):
    x = np.array(points, np.float64 if x64 else np.float32)
    want = getattr(import_or_skip("scipy.special"), scipy_name)(np.float64(x))
    np.testing.assert_allclose(getattr(ops.math, name)(x), want, 20 * np.finfo(x.dtype).eps)


def test_slopes_that_are_limits():
    for name, x, slope in [("bessel_i1", 0.0, 0.5), ("bessel_j1", 0.0, 0.5), ("spence", 1.0, -1)]:
        np.testing.assert_allclose(jax.grad(getattr(ops.math, name))(x), slope, 1e-6)


@pytest.mark.parametrize(
    ("name", "axes"),
    [("igamma", [[1, 2, 40], [0.5, 5, 42]]), ("betainc", [[1, 3, 40], [1, 2, 40], [0.2, 0.7]])],
)
def test_slopes_at_whole_parameters(name, axes):
    """There the continued fractions end, and those of their derivatives do not."""
    function, operands = getattr(ops.math, name), grid(np.float64, *axes)
    with jax.enable_x64(True):
        slopes = jax.grad(lambda operands: function(*operands).sum())(operands)
        for slope, step in zip(slopes, 1e-6 * np.eye(len(operands))[..., None], strict=True):
            change = function(*(operands + step)) - function(*(operands - step))
            np.testing.assert_allclose(slope, change / 2e-6, 1e-7, 1e-8)


def test_slopes_at_the_ends_of_the_domain():
    a, x = np.float32([0.5, 1, 2, 2]), np.float32([0, 0, 0, np.inf])
    slopes = jax.vmap(jax.grad(ops.math.igamma, (0, 1)))(a, x)
    np.testing.assert_array_equal(slopes, [[0, 0, 0, 0], [np.inf, 1, 0, 0]])
    b, x = np.float32([3, 3, 3, 1]), np.float32([0, 0, 0, 1])
    slopes = jax.vmap(jax.grad(ops.math.betainc, (0, 1, 2)))(a, b, x)
    np.testing.assert_array_equal(slopes, [[0] * 4, [0] * 4, [np.inf, 3, 0, 2]])


def test_a_huge_shape():
    special, a = import_or_skip("scipy.special"), np.float32([[1e6], [1e9], [1e14], [1e30]])
    x = a + np.sqrt(a) * np.float32([-4, -1, 0, 0.5, 4])
    for ours, theirs in [
        (ops.math.igamma, special.gammainc),
        (ops.math.igammac, special.gammaincc),
    ]:
        np.testing.assert_allclose(ours(a, x), theirs(np.float64(a), np.float64(x)), 1e-5)


def test_what_has_no_value_or_too_many_terms_is_nan():
    a, x = np.float32([np.inf, np.inf, 1]), np.float32([np.inf, 1, np.inf])
    np.testing.assert_array_equal(ops.math.igamma(a, x), [np.nan, 0, 1])
    np.testing.assert_array_equal(ops.math.igammac(a, x), [np.nan, 1, 0])
    a, x = np.float32([1e20] * 3), np.float32([0.4, 0.5, 0.6])
    np.testing.assert_array_equal(ops.math.betainc(a, a, x), [0, np.nan, 1])


@pytest.mark.parametrize("tiny", [1e-8, 1e-25])
def test_slopes_at_a_tiny_shape(tiny):
    """The limits are the exponential integral, and for `b = 1` the slope of `x**a`."""
    a, x = np.float32([tiny] * 4), np.float32([1e-6, 0.5, 0.9, 30])
    slopes = jax.vmap(jax.grad(ops.math.igamma, (0, 1)))(a, x)[0]
    np.testing.assert_allclose(slopes, -import_or_skip("scipy.special").exp1(x), 1e-5)
    b, x = np.ones(4, np.float32), np.float32([1e-6, 0.1, 0.5, 0.9])
    slopes = jax.vmap(jax.grad(ops.math.betainc, (0, 1, 2)))(a, b, x)[0]
    np.testing.assert_allclose(slopes, np.log(x), 1e-5)


def test_the_curvature_of_lgamma_far_below_zero():
    want = import_or_skip("scipy.special").polygamma(1, -20.25)
    np.testing.assert_allclose(jax.grad(jax.grad(ops.math.lgamma))(-20.25), want, 1e-6)
