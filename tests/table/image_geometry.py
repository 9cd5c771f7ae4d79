import numpy as np

from tests.table.entry import Entry, Refusal, without_tensorflow_gradient

f32, i32 = np.float32, np.int32
CORNERS, HALF_PIXELS = dict(align_corners=True), dict(half_pixel_centers=True)
BAD_RESIZE = [
    Refusal(dict(size=[2]), "size must be a height and a width"),
    Refusal(dict(size=[2, 0]), "each entry of size must be at least 1"),
    Refusal(dict(images=np.zeros((2, 2, 1), f32)), "images must have rank 4"),
    Refusal(dict(images=np.zeros((1, 0, 2, 1), f32)), "must have rows, columns and channels"),
]
BOTH_GRIDS = Refusal(CORNERS | HALF_PIXELS, "align_corners or half_pixel_centers, got both")
BAD_BOXES = [
    Refusal(dict(box_ind=i32([0, -1])), "box_ind -1 is out of range", by_value=True),
    Refusal(dict(boxes=np.full((2, 4), np.inf, f32)), "boxes must be finite", by_value=True),
    Refusal(dict(boxes=np.zeros((3, 4), f32)), r"boxes must have shape \(2, 4\)"),
    Refusal(dict(method="area"), "method must be one of bilinear"),
]
BAD_GRADS = [
    Refusal(dict(grads=np.zeros((2, 2, 2, 5), f32)), "grads must have shape"),
    Refusal(dict(grads=np.zeros((2, 0, 2, 2), f32)), "grads must have rows and columns"),
]
NO_BOXES = dict(boxes=np.zeros((0, 4), f32), box_ind=i32([]))
NO_GRADS = NO_BOXES | dict(grads=np.zeros((0, 2, 3, 2), f32))
# Flipped, partly outside, and on whole pixels.
ODD_BOXES = dict(boxes=f32([[1, 1.25, -0.5, 0], [0, 0, 1, 1]]))


def _images(*shape, dtype=f32, **others):
    return lambda d: dict(images=d.normal(*shape, dtype=dtype), **others)


def _resize(op, variants, refused=(BOTH_GRIDS,), **fields):
    return Entry(
        op,
        _images(2, 5, 3, 2, size=[3, 4]),
        _images(0, 5, 3, 2),
        [*BAD_RESIZE, *refused],
        variants,
        float32_inside=True,
        **fields,
    )


def _resize_gradient(op, refused, **options):
    def images(batch):
        return lambda d: dict(
            grads=d.normal(batch, 3, 4, 1), original_image=d.normal(batch, 5, 3, 1)
        )

    refused = [
        Refusal(dict(grads=np.zeros((2, 3, 4, 2), f32)), "grads must have shape"),
        Refusal(dict(original_image=np.zeros((2, 0, 3, 1), f32)), "original_image must have rows"),
        *refused,
    ]
    return Entry(op, lambda d: images(2)(d) | options, images(0), refused, float32_inside=True)


def _levels(*shape, dtype=np.uint8, **others):
    limits = np.iinfo(dtype)
    return lambda d: dict(images=d.integers(limits.min, limits.max, *shape, dtype=dtype), **others)


def _boxes(d):
    """No sample is near a whole pixel, where the slope changes."""
    corners = f32([[0.125, 0.1, 0.625, 0.9], [0.375, 0.2, 0.875, 0.8]])
    return dict(boxes=corners + d.uniform(-0.01, 0.01, 2, 4), box_ind=i32([1, 0]))


def _glimpse(op, **fields):
    return Entry(
        op,
        lambda d: dict(
            input=d.normal(2, 4, 5, 2),
            size=[3, 2],
            offsets=d.uniform(-1, 1, 2, 2),
            uniform_noise=False,
            noise="zero",
        ),
        dict(size=[0, 2]),
        [
            Refusal(dict(uniform_noise=True), "uniform_noise must be False"),
            Refusal(dict(noise="white"), "noise must be one of"),
            Refusal(dict(offsets=f32([[0, 0]])), r"offsets must have shape \(2, 2\)"),
            Refusal(dict(size=[-1, 2]), "at least 0"),
            Refusal(dict(noise="gaussian", size=[5, 2]), "needs key=", by_value=True),
        ],
        on_host=[dict(centered=False), dict(normalized=False, size=[6, 7])],
        exact=True,
        **fields,
    )


def _projection(d):
    """No sample is near a whole pixel, where the slope changes."""
    transforms = f32([[1, 0.1, -0.5, -0.1, 1, 0.5, 0, 0], [0, -1, 1.4, 1, 0, 0.4, 0.02, -0.02]])
    return dict(
        images=d.normal(2, 3, 2, 2) / 8,
        transforms=transforms + d.uniform(-0.002, 0.002, 2, 8),
        output_shape=[2, 3],
        interpolation="BILINEAR",
    )


PROJECTION = Entry(
    "ImageProjectiveTransformV3",
    lambda d: _projection(d) | dict(fill_value=f32(0.25)),
    _images(2, 0, 2, 2),
    [
        Refusal(dict(transforms=np.zeros((3, 8), f32)), r"must have shape \(1, 8\) or \(2, 8\)"),
        Refusal(dict(output_shape=[2, 0]), "each entry of output_shape must be at least 1"),
        Refusal(dict(interpolation="bilinear"), "interpolation must be one of"),
        Refusal(dict(fill_mode="MIRROR"), "fill_mode must be one of"),
    ],
    [dict(interpolation="NEAREST", fill_mode="REFLECT")],
    exact=True,
    float32_inside=True,
    exempt=dict(tensorflow_gradient="TensorFlow's is the inverse warp, and not the derivative"),
)

ENTRIES = [
    _resize(
        "ResizeBilinear", [CORNERS, _images(1, 2, 7, 1, dtype=np.uint8, **HALF_PIXELS)], exact=True
    ),
    _resize("ResizeBicubic", [CORNERS, _images(1, 2, 7, 1, dtype=np.float16, **HALF_PIXELS)]),
    _resize(
        "ResizeNearestNeighbor",
        [CORNERS, _images(1, 2, 7, 1, dtype=np.int8, **HALF_PIXELS)],
        exact=True,
    ),
    _resize("ResizeArea", [_images(1, 1, 41, 1, dtype=i32, **CORNERS)], ()),
    Entry(
        "QuantizedResizeBilinear",
        lambda d: _levels(2, 5, 3, 2, size=[3, 7], min=f32(-1), max=d.uniform(1, 2))(d),
        _levels(0, 5, 3, 2),
        [
            *BAD_RESIZE,
            Refusal(dict(min=f32(9)), "min must not exceed max", by_value=True),
            Refusal(_levels(1, 2, 2, 1, dtype=np.int8), "must be of uint8, int32 or float32"),
        ],
        on_host=[_levels(1, 4, 3, 2, dtype=i32, **HALF_PIXELS), _images(1, 2, 2, 1, **CORNERS)],
        empty_differs=True,
        exact=True,
        quantized=True,
        differentiable=False,
    ),
    Entry(
        "ScaleAndTranslate",
        lambda d: dict(
            images=d.normal(1, 6, 3, 2) / 4,
            size=[3, 4],
            scale=f32([0.6, 1.5]) + d.uniform(0, 0.05, 2),
            translation=d.uniform(-0.1, 0.1, 2),
            kernel_type="mitchellcubic",
        ),
        _images(0, 6, 3, 2),
        [
            *BAD_RESIZE,
            Refusal(dict(scale=f32([1, 0])), "scale must be positive", by_value=True),
            Refusal(dict(translation=f32([1])), r"translation must have shape \(2,\)"),
            Refusal(dict(kernel_type="cubic"), "kernel_type must be one of"),
        ],
        on_host=[
            dict(kernel_type="lanczos3", antialias=False, translation=f32([1, -2])),
            *(dict(kernel_type=name) for name in ("gaussian", "Triangle", "keyscubic")),
            dict(kernel_type="box", scale=f32([1 / 3, 1]), translation=f32([0.5, 0.5])),
        ],
        float32_inside=True,
    ),
    _resize_gradient("ResizeBilinearGrad", [BOTH_GRIDS], **HALF_PIXELS),
    _resize_gradient("ResizeBicubicGrad", [BOTH_GRIDS], **CORNERS),
    Entry(
        "ResizeNearestNeighborGrad",
        lambda d: dict(grads=d.normal(2, 3, 4, 1), size=[5, 3], **HALF_PIXELS),
        lambda d: dict(grads=d.normal(0, 3, 4, 1)),
        [*BAD_RESIZE[:2], BOTH_GRIDS, Refusal(dict(grads=f32([1])), "grads must have rank 4")],
    ),
    _resize_gradient(
        "ScaleAndTranslateGrad",
        [Refusal(dict(scale=f32([1, 0])), "scale must be positive", by_value=True)],
        scale=f32([0.65, 1.45]),
        translation=f32([0.1, -0.05]),
        kernel_type="mitchellcubic",
    ),
    PROJECTION,
    PROJECTION.of_version("ImageProjectiveTransformV2", sample=_projection),
    Entry(
        "CropAndResize",
        lambda d: dict(_boxes(d), image=d.normal(2, 5, 4, 2), crop_size=[2, 3]),
        NO_BOXES,
        [
            *BAD_BOXES,
            Refusal(dict(crop_size=[0, 1]), "at least 1"),
            Refusal(dict(image=np.zeros((2, 0, 4, 2), f32)), "must have rows and columns"),
        ],
        variants=[ODD_BOXES | dict(method="nearest", extrapolation_value=7.0, crop_size=[1, 7])],
        on_host=[lambda d: ODD_BOXES | dict(image=d.normal(2, 5, 4, 2, dtype=np.int16))],
        exact=True,
        float32_inside=True,
    ),
    Entry(
        "CropAndResizeGradImage",
        lambda d: dict(
            _boxes(d), grads=d.normal(2, 2, 3, 2), image_size=[2, 5, 4, 2], T=np.dtype(f32)
        ),
        NO_GRADS,
        [
            *BAD_BOXES,
            *BAD_GRADS,
            Refusal(dict(image_size=[5, 4, 2]), "image_size must have 4 entries"),
            Refusal(dict(T=np.dtype(i32)), "dtype must be"),
        ],
        variants=[ODD_BOXES | dict(method="nearest", T=np.dtype(np.float16))],
        float32_inside=True,
    ),
    Entry(
        "CropAndResizeGradBoxes",
        lambda d: dict(_boxes(d), grads=d.normal(2, 2, 3, 2), image=d.normal(2, 5, 4, 2)),
        NO_GRADS,
        [*BAD_BOXES, *BAD_GRADS],
        variants=[ODD_BOXES],
        float32_inside=True,
    ),
    _glimpse("ExtractGlimpse"),
    _glimpse("ExtractGlimpseV2"),
]
ENTRIES = without_tensorflow_gradient(
    ENTRIES,
    "ResizeArea",
    "ResizeBilinearGrad",
    "ResizeBicubicGrad",
    "ResizeNearestNeighborGrad",
    "ScaleAndTranslateGrad",
    "CropAndResizeGradImage",
    "CropAndResizeGradBoxes",
    "ExtractGlimpse",
    "ExtractGlimpseV2",
)
