import itertools

import jax
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close, tensorflow
from tests.table.entry import Data

BLACK_GREY_AND_RED = np.float32([[[0, 0, 0], [0.5, 0.5, 0.5], [1, 0, 0]]])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, _: ops.image.hsv_to_rgb(ops.image.rgb_to_hsv(x)),
        ops.image.adjust_hue,
        ops.image.adjust_saturation,
    ],
    ids=["round trip", "hue", "saturation"],
)
def test_gradients_are_finite_at_black_and_grey(function):
    gradients = jax.jit(jax.grad(lambda *args: (function(*args) ** 2).sum(), (0, 1)))
    assert all(np.isfinite(part).all() for part in gradients(BLACK_GREY_AND_RED, 1.25))


def test_ties_have_tensorflows_gradient():
    tf = tensorflow()
    colors = np.float32(
        [[0, 0, 0], [1, 1, 1], [2, 2, 1], [1, 2, 2], [2, 1, 2], [1, 1, 2], [2, 1, 1]]
    )
    source, cotangent = tf.constant(colors), Data(0).normal(*colors.shape)
    with tf.GradientTape() as tape:
        tape.watch(source)
        hsv = tf.image.rgb_to_hsv(source)
    theirs = tape.gradient(hsv, source, tf.constant(cotangent))
    assert_close(jax.vjp(ops.image.rgb_to_hsv, colors)[1](cotangent)[0], theirs.numpy())


def test_saturation_depends_on_a_channel_that_is_zero():
    gradient = jax.grad(lambda x: ops.image.rgb_to_hsv(x)[1])(np.float32([0.5, 0.25, 0]))
    assert_close(gradient, np.float32([0, 0, -2]))


@pytest.mark.parametrize("adjust", [ops.image.adjust_hue, ops.image.adjust_saturation])
def test_rounding_keeps_colors_in_range(adjust):
    colors = Data(0).uniform(0, 1, 50, 50, 3)
    adjusted = np.asarray(adjust(colors, 7.3))
    assert adjusted.min() >= 0
    np.testing.assert_array_equal(adjusted.max(2), colors.max(2))


TIED = np.float32(list(itertools.product([0, 0.2, 0.8], repeat=3)))


def jacobians(function, colors, *args):
    of_pixel = jax.jacobian(lambda pixel: function(pixel[None, None], *args)[0, 0])
    return np.asarray(jax.vmap(of_pixel)(colors))


@pytest.mark.parametrize(
    ("function", "amount", "shift"),
    [
        (ops.image.adjust_hue, 0.0, 0),
        (ops.image.adjust_hue, -1.0, 0),
        (ops.image.adjust_hue, 1 / 3, 1),
        (ops.image.adjust_saturation, 1.0, 0),
    ],
)
def test_a_change_that_only_moves_channels_has_that_jacobian_at_ties(function, amount, shift):
    expected = np.broadcast_to(np.roll(np.eye(3), shift, 0), (len(TIED), 3, 3))
    np.testing.assert_allclose(jacobians(function, TIED, amount), expected, atol=1e-6)


@pytest.mark.parametrize("amount", [0.1, 0.5, 1.7])
@pytest.mark.parametrize("function", [ops.image.adjust_hue, ops.image.adjust_saturation])
def test_the_jacobian_at_a_tie_is_that_of_the_colors_beside_it(function, amount):
    colors = TIED + 0.1
    beside = colors + np.float32([[2.3e-4, 1e-4, 0]])
    expected = jacobians(function, beside, amount)
    np.testing.assert_allclose(jacobians(function, colors, amount), expected, atol=1e-2)


def test_the_conversions_undo_each_others_jacobians_at_ties():
    colors = TIED[TIED.min(1) < TIED.max(1)]
    found = jacobians(lambda x: ops.image.hsv_to_rgb(ops.image.rgb_to_hsv(x)), colors)
    np.testing.assert_allclose(found, np.broadcast_to(np.eye(3), found.shape), atol=1e-5)
