import numpy as np

from tests.table.entry import Entry, Refusal, without_tensorflow_gradient

f32 = np.float32
NO_PIXELS = dict(images=np.zeros((0, 2, 3), f32))
# Black, grey, ties, and values out of range.
SPECIAL = f32([[[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 0]], [[0.2, 1, 1], [2, -1, 1], [-1, -2, -3]]])
NOT_FLOAT = Refusal(dict(images=np.zeros((1, 1, 3), np.uint8)), "must be of a real floating")
NOT_RGB = Refusal(dict(images=np.zeros((1, 1, 4), f32)), "images must have 3 channels")
BAD_KEY = Refusal(dict(key=0), "key must be a JAX key")


def _conversion(op):
    return Entry(
        op,
        lambda d: dict(images=d.uniform(0, 1, 2, 3, 3)),
        NO_PIXELS,
        [NOT_FLOAT, NOT_RGB],
        on_host=[dict(images=SPECIAL), dict(images=np.float16([0.25, 0.5, 0.75]))],
    )


def _adjustment(op, name, refused=(NOT_RGB,)):
    return Entry(
        op,
        lambda d: {"images": d.uniform(0, 1, 3, 3, 3), name: d.uniform(1.1, 1.4)},
        NO_PIXELS,
        [
            NOT_FLOAT,
            Refusal(dict(images=np.zeros((2, 3), f32)), "images must have rank 3 or more"),
            Refusal({name: f32([1])}, f"{name} must be a scalar"),
            *refused,
        ],
        on_host=[dict(images=SPECIAL), {"images": SPECIAL, name: f32(-0.3)}],
    )


def _boxes_on_images(channels=3, count=12):
    return lambda d: dict(
        images=d.normal(2, 6, 7, channels),
        boxes=np.concatenate(
            [d.uniform(-0.4, 0.6, 2, count, 2), d.uniform(0.3, 1.4, 2, count, 2)], 2
        ),
    )


def _drawing(op, sample, refused=(), **fields):
    refused = [
        Refusal(_boxes_on_images(2), "images must have 1, 3 or 4 channels"),
        Refusal(dict(boxes=np.zeros((1, 1, 4), f32)), "boxes must have shape"),
        *refused,
    ]
    return Entry(op, sample, dict(boxes=np.zeros((2, 0, 4), f32)), refused, exact=True, **fields)


def key_data(d):
    return d.integers(0, 2**32, 2, dtype=np.uint32)


def _clipped_contrast(tf, images, contrast_factor, min_value, max_value):
    """TensorFlow retired this op."""
    adjusted = tf.image.adjust_contrast(tf.cast(images, tf.float32), contrast_factor)
    return tf.clip_by_value(adjusted, min_value, max_value)


CONTRAST = _adjustment("AdjustContrastv2", "contrast_factor", ())
DISTORTED_BOX = Entry(
    "SampleDistortedBoundingBoxV2",
    lambda d: dict(
        key=key_data(d),
        image_size=d.integers(20, 99, 3, dtype=np.int32),
        bounding_boxes=f32([[[0.1, 0.2, 0.5, 0.9]]]),
        min_object_covered=f32(0.5),
        max_attempts=4,
    ),
    dict(bounding_boxes=np.zeros((1, 0, 4), f32), use_image_if_no_bounding_boxes=True),
    [
        BAD_KEY,
        Refusal(dict(bounding_boxes=np.zeros((1, 0, 4), f32)), "expected a bounding box"),
        Refusal(dict(bounding_boxes=f32([[[0, 0, 1, 2]]])), "from 0 to 1", by_value=True),
        Refusal(dict(min_object_covered=f32(-1)), "must not be negative"),
        Refusal(dict(image_size=[-1, 2, 3]), "must not be negative"),
        Refusal(dict(image_size=[2, 2]), r"image_size must have shape \(3,\)"),
        Refusal(dict(area_range=[0.5, 2]), "area_range must ascend within"),
        Refusal(dict(aspect_ratio_range=[0, 1]), "aspect_ratio_range must be positive"),
        Refusal(dict(max_attempts=0), "max_attempts must be at least 1"),
    ],
    role="random",
    differentiable=False,
)

ENTRIES = [
    _conversion("RGBToHSV"),
    _conversion("HSVToRGB"),
    CONTRAST,
    CONTRAST.of_version(
        "AdjustContrast",
        sample=lambda d: CONTRAST.sample(d) | dict(min_value=f32(0.2), max_value=f32(0.7)),
        refused=[Refusal(dict(max_value=f32([1])), "max_value must be a scalar")],
        on_host=[lambda d: dict(images=d.integers(0, 2, 3, 3, 3, dtype=np.uint8))],
        reference=_clipped_contrast,
    ),
    _adjustment("AdjustHue", "delta"),
    _adjustment("AdjustSaturation", "scale"),
    _drawing(
        "DrawBoundingBoxes",
        _boxes_on_images(count=2),  # Twelve would leave no pixel that has a gradient.
        on_host=[_boxes_on_images(), _boxes_on_images(1), _boxes_on_images(4)],
    ),
    _drawing(
        "DrawBoundingBoxesV2",
        lambda d: dict(_boxes_on_images()(d), colors=d.uniform(0, 1, 5, 4)),
        [Refusal(dict(colors=f32([[1, 1]])), "colors must have 3 columns or more")],
        on_host=[dict(colors=np.zeros((0, 3), f32))],
    ),
    Entry(
        "RandomCrop",
        lambda d: dict(key=key_data(d), image=d.normal(4, 5, 2), size=[2, 3]),
        dict(size=[0, 3]),
        [
            BAD_KEY,
            Refusal(dict(size=[2, 6]), "size must fit an image"),
            Refusal(dict(image=f32([1])), "size must have an entry for each axis"),
        ],
        role="random",
        reference=lambda tf, image, size: tf.image.random_crop(image, [*size, image.shape[2]]),
    ),
    DISTORTED_BOX,
    DISTORTED_BOX.of_version(
        "SampleDistortedBoundingBox",
        sample=lambda d: DISTORTED_BOX.sample(d) | dict(min_object_covered=0.5),
        refused=[BAD_KEY],
    ),
    Entry(
        "StatelessSampleDistortedBoundingBox",
        lambda d: dict(
            image_size=d.integers(20, 99, 3, dtype=np.int32),
            bounding_boxes=f32([[[0.1, 0.2, 0.5, 0.9]]]),
            min_object_covered=f32(0.9),
            seed=d.integers(0, 99, 2, dtype=np.int32),
        ),
        DISTORTED_BOX.empty,
        [*DISTORTED_BOX.refused[1:], Refusal(dict(seed=[1]), r"seed must have shape \(2,\)")],
        on_host=[
            # Three rows are exactly half a pixel too wide.
            dict(
                image_size=np.int32([9, 4, 3]),
                aspect_ratio_range=[1.5, 1.5],
                min_object_covered=f32(0),
                area_range=[0.3, 1],
            ),
            dict(area_range=[0.01, 0.02]),
        ],
        exact=True,
        differentiable=False,
    ),
]
ENTRIES = without_tensorflow_gradient(
    ENTRIES, "HSVToRGB", "AdjustHue", "AdjustSaturation", "DrawBoundingBoxes", "DrawBoundingBoxesV2"
)
