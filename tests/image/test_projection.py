"""Projective transforms that reach far beyond the image, in each mode."""

import jax
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close, call_tensorflow
from tests.table.entry import Data

# Half pixels, a horizon that crosses the result, and a mirror.
SPECIAL = np.float32(
    [[0.5, 0, -9, 0, 1.5, -7, 0, 0], [1, 0, 0, 0, 1, 0, -0.25, 0], [-1, 0, 3, 0, 1, 0, 0, 0]]
)


@pytest.mark.parametrize(
    ("fill_mode", "interpolation", "dtype"),
    [
        ("CONSTANT", "NEAREST", np.int32),
        ("NEAREST", "BILINEAR", np.uint8),
        ("REFLECT", "BILINEAR", np.float32),
        ("WRAP", "BILINEAR", np.float32),
    ],
)
def test_every_bit_is_tensorflows(fill_mode, interpolation, dtype):
    data = Data(0)
    transforms = np.concatenate([SPECIAL, data.normal(5, 8) * np.float32([2] * 6 + [0.02] * 2)])
    arrays = dict(images=data.uniform(0, 255, 8, 5, 4, 1).astype(dtype), transforms=transforms)
    options = dict(
        output_shape=[12, 40], fill_value=7.0, fill_mode=fill_mode, interpolation=interpolation
    )
    got = jax.jit(lambda arrays: ops.raw_ops.ImageProjectiveTransformV3(**arrays, **options))(
        arrays
    )
    assert_close([got], call_tensorflow("ImageProjectiveTransformV3", arrays | options), exact=True)


def test_one_transform_serves_a_batch_and_a_horizon_spoils_no_gradient():
    def total(images, transforms):
        return ops.image.image_projective_transform(images, transforms, [1, 5], 7.0).sum()

    images = Data(0).normal(2, 2, 3, 1)
    by_images, by_transforms = jax.jit(jax.grad(total, (0, 1)))(images, SPECIAL[1:2])
    assert_close(by_images[1, 0, :, 0], np.float32([1, 2 / 3, 1 / 3]))
    assert np.isfinite(by_transforms).all()
