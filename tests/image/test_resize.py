import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close, call_tensorflow
from tests.table.entry import Data


def row(values):
    return np.float32(values).reshape(1, 1, -1, 1)


def test_a_nan_stays_local(run):
    def resize(x):
        return ops.image.resize_bilinear(x, [1, 8], half_pixel_centers=True)

    expected = row([np.nan] * 3 + [1.25, 1.75, 2.25, 2.75, 3])
    assert_close(run(resize, row([np.nan, 1, 2, 3])), expected, exact=True)


def test_area_has_a_gradient():
    gradient = jax.grad(lambda x: ops.image.resize_area(x, [1, 3]).sum())(row(range(8)))
    assert_close(gradient, row([3 / 8] * 8))


def test_area_keeps_an_infinity_in_its_own_area():
    resized = ops.image.resize_area(row([0, np.inf, 0, 5, 5]), [1, 3])
    assert_close(resized, row([np.inf, np.inf, 5]))


@pytest.mark.parametrize("options", [{}, dict(half_pixel_centers=True)])
def test_nearest_pixels_are_those_of_float32_arithmetic(options):
    """Exact arithmetic picks other pixels at these sizes."""
    images = np.arange(26 * 14, dtype=np.int32).reshape(1, 26, 14, 1)
    arguments = dict(size=[22, 41], **options)
    ours = jax.jit(lambda x: ops.image.resize_nearest_neighbor(x, **arguments))(images)
    assert_close([ours], call_tensorflow("ResizeNearestNeighbor", dict(arguments, images=images)))


def test_a_traced_scale_keeps_a_nan_local():
    images = row(range(40)).copy()
    images[0, 0, 20] = np.nan
    arguments = dict(size=[1, 9], translation=np.float32([0, 0]), kernel_type="lanczos1")
    scales = np.float32([[1, 0.2], [1, 0.45]])
    ours = jax.vmap(lambda scale: ops.scale_and_translate(images, scale=scale, **arguments))(scales)
    for got, scale in zip(ours, scales, strict=True):
        theirs = call_tensorflow("ScaleAndTranslate", dict(arguments, images=images, scale=scale))
        assert_close([got], theirs)
        assert 0 < np.isnan(got).sum() < 4


def test_a_traced_scale_that_is_not_positive_gives_nan():
    scaled = jax.jit(
        lambda s: ops.scale_and_translate(row([1, 2]), [1, 2], s, [0, 0], kernel_type="box")
    )
    assert np.isnan(scaled(jnp.array([1.0, -1.0]))).all()


def test_the_gradient_of_lanczos_is_finite_on_a_pixel():
    def total(scale, translation):
        return ops.scale_and_translate(Data(0).normal(1, 3, 3, 1), [3, 5], scale, translation).sum()

    assert np.isfinite(jax.jit(jax.grad(total, (0, 1)))(jnp.ones(2), jnp.zeros(2))).all()
