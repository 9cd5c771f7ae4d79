import numpy as np

from tests.table.entry import NO_TENSORFLOW_GRADIENT, Refusal
from tests.table.image_augmentation import BAD_KEY, key_data
from tests.table.python_api import composed

f32 = np.float32
NOT_AN_IMAGE = [
    Refusal(dict(image=f32([[1]])), r"image must have shape \(height, width, channels\)"),
    Refusal(dict(image=np.zeros((0, 2, 3), f32)), "must have rows, columns and channels"),
]
WIDE_PIXELS = Refusal(dict(image=np.int64([[[1, 2, 3]]])), "integer type of at most 32 bits")
NO_TARGET = Refusal(dict(target_height=0), "target_height must be at least 1")
BAD_METHOD = Refusal(dict(method="cubic"), "method must be one of bilinear, nearest")
BAD_SEED = Refusal(dict(seed=[1]), r"seed must have shape \(2,\)")


def _on_images(name, refused, options=None, keyword="image", shape=(2, 2, 2, 3), **fields):
    """The entry of a function of a batch of images, and of `options`, which may draw on data."""

    def sample(d):
        more = options(d) if callable(options) else options or {}
        return {keyword: d.uniform(0.1, 0.9, *shape), **more}

    empty = {keyword: np.zeros((0, *shape[1:]), f32)}
    return composed(f"image.{name}", sample, empty, refused, **fields)


def _color_space(name, channels=3):
    refusal = Refusal(dict(images=f32([1, 2])), f"images must have {channels} channel")
    return _on_images(name, [refusal], keyword="images", shape=(2, channels))


def _box(name, target, message):
    def options(d):
        top, left = d.integers(0, 2, 2, dtype=np.int32)
        return dict(offset_height=top, offset_width=left, target_height=target, target_width=target)

    refused = [
        NO_TARGET,
        Refusal(dict(target_width=6 - target), message),
        Refusal(dict(offset_width=np.int32(2)), "offset_width must be from 0 to 1", by_value=True),
    ]
    return _on_images(name, refused, options, shape=(2, 3, 3, 1))


def _similarity(name, first, second, refused=(), **options):
    def sample(d):
        images = d.normal(2, 2, 3, 1)
        return {first: images, second: images + d.normal(2, 2, 3, 1), "max_val": f32(4), **options}

    refused = [
        Refusal({second: np.zeros((2, 2, 1, 1), f32)}, "images of one height, width and depth"),
        Refusal({second: np.zeros((3, 2, 3, 1), f32)}, "expected shapes that broadcast"),
        Refusal(dict(max_val=f32(0)), "max_val must be positive", by_value=True),
        *refused,
    ]
    empty = dict.fromkeys((first, second), np.zeros((0, 2, 3, 1), f32))
    return composed(f"image.{name}", sample, empty, refused, float32_inside=True)


def _augmentations(name, refused, options=None, **stateless):
    """The function that takes a key, and the one that takes a seed."""
    options = options or {}
    return [
        _on_images(
            name, [BAD_KEY, *refused], lambda d: dict(options, key=key_data(d)), role="random"
        ),
        _on_images(
            f"stateless_{name}",
            [BAD_SEED, *refused],
            lambda d: dict(options, seed=d.integers(0, 99, 2, dtype=np.int32)),
            **stateless,
        ),
    ]


NEGATIVE_DELTA = Refusal(dict(max_delta=-0.1), "max_delta must not be negative")
FACTORS = dict(lower=0.5, upper=1.1)
BAD_FACTORS = [
    Refusal(dict(lower=-1.0), "lower must not be negative"),
    Refusal(dict(lower=2.0), "lower 2.0 must be less than upper"),
]

ENTRIES = [
    _on_images(
        "resize",
        [
            BAD_METHOD,
            Refusal(dict(size=[2, 2, 3]), "size must be a height and a width"),
            Refusal(dict(images=f32([[1]])), "images must have shape"),
            Refusal(
                dict(images=np.zeros((1, 9, 1), f32), preserve_aspect_ratio=True), "shrink to 0 x 3"
            ),
        ],
        dict(size=[1, 3]),
        keyword="images",
        float32_inside=True,
    ),
    _on_images(
        "resize_with_pad",
        [BAD_METHOD, NO_TARGET],
        dict(target_height=1, target_width=3),
        float32_inside=True,
    ),
    _on_images("resize_with_crop_or_pad", [NO_TARGET], dict(target_height=1, target_width=5)),
    _on_images(
        "central_crop",
        [Refusal(dict(central_fraction=0), "central_fraction must be above 0"), *NOT_AN_IMAGE],
        dict(central_fraction=0.5),
        shape=(2, 4, 5, 1),
    ),
    _box("crop_to_bounding_box", 2, "the target size must fit an image"),
    _box("pad_to_bounding_box", 4, "the target size must hold an image"),
    _on_images("flip_left_right", NOT_AN_IMAGE),
    _on_images("flip_up_down", NOT_AN_IMAGE),
    _on_images(
        "rot90",
        [Refusal(dict(k=0.5), "k must be of an integer type"), *NOT_AN_IMAGE],
        lambda d: dict(k=d.integers(-4, 4, dtype=np.int32)),
    ),
    _on_images(
        "convert_image_dtype",
        [WIDE_PIXELS, Refusal(dict(dtype=bool), "dtype must be a real floating-point type, or")],
        dict(dtype=np.dtype(np.uint8)),
        differentiable=False,
    ),
    _on_images(
        "per_image_standardization",
        [Refusal(dict(image=f32([[1]])), "image must have rank 3 or more")],
        lambda d: dict(image=d.normal(2, 2, 2, 3)),  # Their variance is above the least.
        float32_inside=True,
    ),
    _color_space("rgb_to_grayscale"),
    _color_space("grayscale_to_rgb", 1),
    _color_space("rgb_to_yuv"),
    _color_space("yuv_to_rgb"),
    _on_images(
        "adjust_brightness",
        [WIDE_PIXELS, Refusal(dict(delta=f32([1])), "delta must be a scalar")],
        lambda d: dict(delta=d.normal()),
    ),
    _on_images(
        "adjust_gamma",
        [WIDE_PIXELS, Refusal(dict(gamma=f32(-1)), "gamma must not be negative", by_value=True)],
        lambda d: dict(gamma=d.uniform(0.5, 2), gain=d.uniform(0.5, 2)),
    ),
    _similarity("psnr", "a", "b"),
    _similarity(
        "ssim",
        "img1",
        "img2",
        [
            Refusal(dict(filter_size=3), "filter_size must fit an image"),
            Refusal(dict(filter_sigma=0), "filter_sigma must be positive"),
        ],
        filter_size=2,
    ),
    *_augmentations("random_flip_left_right", NOT_AN_IMAGE),
    *_augmentations("random_flip_up_down", NOT_AN_IMAGE),
    *_augmentations("random_brightness", [NEGATIVE_DELTA], dict(max_delta=0.2)),
    *_augmentations("random_contrast", BAD_FACTORS, FACTORS),
    *_augmentations("random_saturation", BAD_FACTORS, FACTORS, exempt=NO_TENSORFLOW_GRADIENT),
    *_augmentations(
        "random_hue",
        [NEGATIVE_DELTA, Refusal(dict(max_delta=0.6), "max_delta must be at most 0.5")],
        dict(max_delta=0.2),
        exempt=NO_TENSORFLOW_GRADIENT,
    ),
    composed(
        "image.stateless_random_crop",
        lambda d: dict(
            value=d.normal(4, 5), size=[2, 3], seed=d.integers(0, 99, 2, dtype=np.int32)
        ),
        dict(size=[0, 3]),
        [
            BAD_SEED,
            Refusal(dict(size=[2, 6]), "size must fit an image"),
            Refusal(dict(size=[2]), "size must have an entry for each axis"),
        ],
    ),
]
