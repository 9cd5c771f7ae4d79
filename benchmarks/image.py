"""Resizes and crops beside TensorFlow's, with traced scales and boxes."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxops as ops
from benchmarks.harness import (
    Side,
    in_tensorflow,
    jitted,
    raw_op,
    tf,
    with_gradients,
)
from benchmarks.indexing import ids
from benchmarks.sparse import normal

RESIZES = {
    "resize_bilinear": "ResizeBilinear",
    "resize_bicubic": "ResizeBicubic",
    "resize_nearest_neighbor": "ResizeNearestNeighbor",
    "resize_area": "ResizeArea",
    "scale_and_translate": "ScaleAndTranslate",
}
SIZES = {
    "8 photos from 720x1280 to 224x224": ((8, 720, 1280, 3), (224, 224)),
    "8 photos from 224x224 to 512x512": ((8, 224, 224, 3), (512, 512)),
    "8 maps of 64 channels from 64x64 to 128x128": ((8, 64, 64, 64), (128, 128)),
}
CROPS = {
    "512 regions of 14x14 in 256 channels": ((2, 64, 64, 256), 512, (14, 14)),
    "32 crops of 224x224 from photos": ((8, 480, 640, 3), 32, (224, 224)),
}


def resize(tf_op: str, shape: tuple[int, ...], size: tuple[int, int]) -> Iterator[Side]:
    arrays, options = dict(images=normal(*shape)), dict(size=size)
    if tf_op == "ScaleAndTranslate":
        arrays |= dict(scale=np.float32(size) / np.float32(shape[1:3]), translation=normal(2))
    elif tf_op != "ResizeArea":
        options |= dict(half_pixel_centers=True)
    return raw_op(tf_op, options, **arrays)


def boxes(count: int) -> np.ndarray:
    corners = np.random.default_rng(0).random((count, 2, 2), np.float32)
    return np.sort(corners, axis=1).reshape(count, 4)


def crop(shape: tuple[int, ...], count: int, size: tuple[int, int]) -> Iterator[Side]:
    arrays = dict(image=normal(*shape), boxes=boxes(count), box_ind=ids(shape[0], count))
    return raw_op("CropAndResize", dict(crop_size=size), **arrays)


def crop_with_gradients(
    shape: tuple[int, ...], count: int, size: tuple[int, int]
) -> Iterator[Side]:
    def ours(box_ind: Any, *arrays: Any) -> Any:
        crop = functools.partial(ops.image.crop_and_resize, box_ind=box_ind, crop_size=size)
        return with_gradients(crop)(*arrays)

    def theirs(box_ind: Any, cotangent: Any, *arrays: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(arrays)
            crops = tf.image.crop_and_resize(*arrays, box_ind, size)
        return crops, *tape.gradient(crops, arrays, cotangent)

    args = ids(shape[0], count), normal(count, *size, shape[3]), normal(*shape), boxes(count)
    # TensorFlow's threads race on the image's gradient and lose terms, so it is not compared.
    yield jitted("jaxops", ours, *args, view=lambda results: results[::2])
    yield from in_tensorflow(theirs, *args, view=lambda results: results[::2])


WORKLOADS = {
    f"{name}, {case}": functools.partial(resize, tf_op, *sizes)
    for name, tf_op in RESIZES.items()
    for case, sizes in SIZES.items()
} | {
    f"crop_and_resize, {case}{suffix}": functools.partial(workload, *sizes)
    for case, sizes in CROPS.items()
    for suffix, workload in (("", crop), (", with both gradients", crop_with_gradients))
}
