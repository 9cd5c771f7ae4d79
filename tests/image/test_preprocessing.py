import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close, tensorflow
from tests.table.entry import Data

PHOTOS = Data(0).integers(0, 256, 6, 7, 5, 3, dtype=np.uint8)
PHOTO = PHOTOS[0]
KEYS = jax.random.split(jax.random.key(0), 400)


def in_both(name, *args, **kwargs):
    theirs = getattr(tensorflow().image, name)(*args, **kwargs)
    return getattr(ops.image, name)(*args, **kwargs), theirs.numpy()


@pytest.mark.parametrize(
    ("method", "antialias"),
    [
        *((method, False) for method in vars(ops.image.ResizeMethod()).values()),
        *((method, True) for method in ("bilinear", "bicubic", "gaussian")),
    ],
)
def test_each_method_of_resize(method, antialias):
    assert_close(*in_both("resize", PHOTO, [3, 8], method, antialias=antialias))


def test_sizes_are_rounded_as_in_tensorflow():
    """In `float32`, the side that limits a padded resize can come out a pixel short."""
    tf = tensorflow()
    for shape, size in [((7, 5), (23, 23)), ((4, 3), (7, 9)), ((2, 4), (9, 5))]:
        image = np.ones((*shape, 1), np.uint8)
        assert_close(*in_both("resize_with_pad", image, *size, "nearest"))
    for height, width, side in itertools.product([3, 6, 14], [4, 7], [5, 21]):
        image, size = np.ones((height, width, 1), np.uint8), (side, side + 1)
        ours = jax.eval_shape(lambda x, size=size: ops.image.resize(x, size, "area", True), image)
        assert ours.shape == tuple(tf.image.resize(image, size, "area", True).shape)


@pytest.mark.parametrize("fraction", [0.1, 0.6, 1])
def test_central_crop(fraction):
    assert_close(*in_both("central_crop", PHOTO, fraction))


@pytest.mark.parametrize("size", [(4, 8), (10, 2)])
def test_an_odd_margin_is_split_as_in_tensorflow(size):
    assert_close(*in_both("resize_with_crop_or_pad", PHOTO, *size))


@pytest.mark.parametrize(
    ("name", "side"), [("crop_to_bounding_box", 1), ("pad_to_bounding_box", 3)]
)
def test_a_traced_box_that_sticks_out_is_nan(name, side):
    def boxed(left):
        return getattr(ops.image, name)(jnp.ones((2, 2, 1)), 0, left, side, side)

    is_nan = np.isnan(jax.vmap(boxed)(np.int32([-1, 0, 1, 2]))).reshape(4, -1)
    assert is_nan.mean(1).tolist() == [1, 0, 0, 1]


def test_rot90():
    turns, square = np.int32([-1, 0, 1, 2, 7]), PHOTO[:5]
    traced = jax.vmap(lambda k: ops.image.rot90(square, k))(turns)
    for k, turned in zip(turns, traced, strict=True):
        assert_close(*in_both("rot90", PHOTO, k))
        assert_close(turned, tensorflow().image.rot90(square, k).numpy())
    with pytest.raises(TypeError, match="rot90: k must be static unless the image is square"):
        jax.jit(ops.image.rot90)(PHOTO, 1)


@pytest.mark.parametrize("saturate", [False, True])
@pytest.mark.parametrize(
    "types",
    [
        "uint8 float32",
        "int16 float32",
        "uint8 uint16",
        "uint16 int8",
        "int16 uint8",
        "int8 uint16",
        "float32 uint8",
        "float32 int32",
    ],
)
def test_convert_image_dtype(types, saturate):
    old, new = map(np.dtype, types.split())
    if old.kind == "f":
        image = np.float32([0, 0.3, 0.5, 0.999, *[1, 1.5, -0.5, -2] * saturate])
    else:
        image = np.linspace(np.iinfo(old).min, np.iinfo(old).max, 256).astype(old)
    assert_close(*in_both("convert_image_dtype", image, new, saturate), exact=True)


def test_white_in_bfloat16_stays_white():
    assert ops.image.convert_image_dtype(jnp.ones(1, jnp.bfloat16), np.uint8).tolist() == [255]


@pytest.mark.parametrize("name", ["brightness", "contrast", "gamma", "hue", "saturation"])
def test_bytes_are_adjusted_as_in_tensorflow(name):
    for amount in (0.37, -0.83 if name in ("brightness", "hue") else 1.83):
        assert_close(*in_both(f"adjust_{name}", PHOTOS, amount))


def test_a_flat_image_is_standardized_to_zeros():
    flat = np.full(PHOTO.shape, 200.3, np.float32)
    result, pullback = jax.vjp(ops.image.per_image_standardization, flat)
    assert not result.any()
    assert np.isfinite(pullback(flat)[0]).all()


def test_similarity_with_the_default_window_and_batches_that_broadcast():
    images = Data(0).integers(0, 256, 2, 1, 12, 13, 3, dtype=np.uint8)
    others = images[:, 0] // 2 + 40
    assert_close(*in_both("psnr", images, others, 255))
    assert_close(*in_both("ssim", images, others, 255))
    assert ops.image.ssim(images[0, 0], images[0, 0], 255) == 1


@pytest.mark.parametrize("images", [PHOTO, PHOTOS], ids=["one", "batch"])
def test_stateless_flips_are_tensorflows(images):
    for number in range(6):
        assert_close(*in_both("stateless_random_flip_left_right", images, [number, 2]))


@pytest.mark.parametrize(("name", "axis"), [("left_right", 1), ("up_down", 0)])
def test_a_key_flips_half_of_the_images(name, axis):
    results = jax.vmap(getattr(ops.image, f"random_flip_{name}"), (0, None))(KEYS, PHOTO)
    flipped, kept = ((results == x[None]).all((1, 2, 3)) for x in (np.flip(PHOTO, axis), PHOTO))
    assert (flipped ^ kept).all()
    assert 160 < flipped.sum() < 240


@pytest.mark.parametrize(
    ("name", "bounds", "amount_of", "ends"),
    [
        ("brightness", [0.2], lambda x: x[:, 0, 0] - 0.4, (-0.2, 0.2)),
        ("contrast", [0.5, 2], lambda x: (x[:, 0, 0] - 0.2) / 0.2, (0.5, 2)),
        ("saturation", [0.5, 2], lambda x: (0.8 - x[:, 0, 0]) / 0.4, (0.5, 2)),
        ("hue", [0.2], lambda x: ops.image.rgb_to_hsv(x[:, 0])[:, 0] - 0.5, (-0.2, 0.2)),
    ],
)
def test_a_key_draws_evenly_over_the_range(name, bounds, amount_of, ends):
    cyan_and_black, change = np.float32([[[0.4, 0.8, 0.8], [0, 0, 0]]]), f"random_{name}"
    results = jax.vmap(lambda key: getattr(ops.image, change)(key, cyan_and_black, *bounds))(KEYS)
    counts, _ = np.histogram(amount_of(np.asarray(results)[:, 0]), 4, ends)
    assert counts.sum() == len(KEYS)
    assert counts.min() > 70


def test_random_crop_takes_a_size_for_each_axis():
    pair = np.stack([np.arange(9).reshape(3, 3, 1)] * 2)
    crops = np.asarray(jax.vmap(lambda key: ops.image.random_crop(key, pair, [2, 2, 2, 1]))(KEYS))
    assert (crops[:, 0] == crops[:, 1]).all()
    assert set(crops[:, 0, 0, 0, 0]) == {0, 1, 3, 4}
