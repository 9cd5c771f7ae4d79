import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close, temporary_mib, tensorflow
from tests.table.entry import Data

KEYS = jax.random.split(jax.random.key(0), 2000)


@pytest.mark.parametrize(("method", "channels"), [("nearest", 1), ("bilinear", 40)])
def test_gradients_on_whole_pixels_match_tensorflow(method, channels):
    """With many channels a CPU takes one box at a time."""
    tf, data = tensorflow(), Data(0)
    image, cotangent = data.normal(2, 11, 14, channels), data.normal(3, 11, 12, channels)
    boxes = np.float32([[0, 0, 1, 1], [0.1, 0.3, 0.8, 1], [1.2, 0.9, -0.1, 0.2]])

    @jax.jit
    def both_passes(*arrays):
        crops, backward = jax.vjp(
            lambda *arrays: ops.image.crop_and_resize(*arrays, [1, 0, 1], [11, 12], method=method),
            *arrays,
        )
        return [crops, *backward(cotangent)]

    sources = [tf.constant(image), tf.constant(boxes)]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        crops = tf.image.crop_and_resize(*sources, [1, 0, 1], [11, 12], method)
    theirs = [crops, *tape.gradient(crops, sources, tf.constant(cotangent))]
    assert_close(both_passes(image, boxes), [tensor.numpy() for tensor in theirs])


@pytest.mark.cpu_form
def test_gradients_keep_no_copy_of_all_crops():
    def gradients(image, boxes, box_ind, cotangent):
        _, backward = jax.vjp(
            lambda *arrays: ops.image.crop_and_resize(*arrays, box_ind, [14, 14]), image, boxes
        )
        return backward(cotangent)

    shapes = [(1, 16, 16, 256), (512, 4), (512,), (512, 14, 14, 256)]
    arrays = map(jax.ShapeDtypeStruct, shapes, ["f4", "f4", "i4", "f4"])
    assert temporary_mib(gradients, *arrays) < 8


def test_a_bad_traced_box_gives_nan_and_no_gradient():
    def crop(image, boxes, box_ind):
        return ops.image.crop_and_resize(image, boxes, box_ind, [1, 1]).ravel()

    boxes = jnp.array([[0, 0, 1, 1], [0, 0, 1, 1], [0, jnp.nan, 1, 1]])
    arguments = jnp.ones((1, 2, 2, 1)), boxes, jnp.array([0, -1, 0])
    np.testing.assert_array_equal(jax.jit(crop)(*arguments), [1, np.nan, np.nan])
    gradient = jax.jit(jax.grad(lambda *arguments: crop(*arguments).sum()))(*arguments)
    np.testing.assert_array_equal(gradient.ravel(), [0.25] * 4)


@pytest.mark.parametrize(("noise", "means"), [("uniform", [6, 6]), ("gaussian", [1, 11])])
def test_glimpse_noise_follows_the_image(noise, means):
    image = np.float32([[[[0, 10], [2, 12]]]])
    glimpse = ops.image.extract_glimpse_v2(
        image, [60, 60], [[0, 0]], centered=False, noise=noise, key=KEYS[0]
    )
    np.testing.assert_array_equal(glimpse[:, :1, :2], image)
    np.testing.assert_allclose(np.mean(glimpse, (0, 1, 2)), means, atol=0.2)
    assert 0 <= glimpse.min() < 0.1
    assert 11.9 < glimpse.max() <= 12


def test_without_a_key_traced_glimpses_show_nan_for_noise():
    glimpse = jax.jit(lambda at: ops.image.extract_glimpse(jnp.ones((1, 2, 2, 1)), [1, 2], at))
    np.testing.assert_array_equal(glimpse(jnp.array([[0.0, 1.0]])).ravel(), [1, np.nan])


def test_random_crop_takes_every_place_equally_often():
    image = np.arange(12).reshape(3, 4, 1)
    crops = np.asarray(jax.vmap(lambda key: ops.image.random_crop(key, image, [2, 2]))(KEYS))
    assert (crops - crops[:, :1, :1] == image[:2, :2]).all()
    shares = np.bincount(crops[:, 0, 0, 0]) / len(KEYS)
    np.testing.assert_allclose(shares, np.array([1, 1, 1, 0, 1, 1, 1]) / 6, atol=0.03)


def test_distorted_boxes_have_tensorflows_distribution():
    tf = tensorflow()
    arguments = dict(
        image_size=[12, 20, 3],
        bounding_boxes=[[[0.1, 0.1, 0.5, 0.4], [0.5, 0.6, 0.9, 0.9]]],
        min_object_covered=0.7,
        max_attempts=3,
    )
    ours = jax.vmap(lambda key: ops.image.sample_distorted_bounding_box(key, **arguments))(KEYS)
    tf.random.set_seed(0)
    theirs = [tf.image.sample_distorted_bounding_box(**arguments, seed=1) for _ in KEYS]
    begin, size, boxes = map(np.asarray, ours)
    corners = np.concatenate([begin[:, :2], begin[:, :2] + size[:, :2]], axis=1)
    np.testing.assert_allclose(boxes[:, 0, 0], corners / [12, 20, 12, 20], rtol=1e-6)
    expected = np.array([np.concatenate(crop[:2]) for crop in theirs])
    for got, want in zip(np.concatenate([begin, size], axis=1).T, expected.T, strict=True):
        levels = np.arange(-1, 21)[:, None]
        np.testing.assert_allclose((got <= levels).mean(1), (want <= levels).mean(1), atol=0.05)
