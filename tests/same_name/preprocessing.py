"""Calls of the functions that TensorFlow composes in Python for sound, images and layers."""

import numpy as np

from tests.same_name.call import F32, I32, IMAGE, SIGNED, U8, Call, X, each, floats
from tests.same_name.networks import NEEDS_KEY, SEED

SAMPLES = floats(2, 7)
PHOTO = (255 * IMAGE[0]).astype(U8)


def ramp(length, dtype):
    return np.arange(1, int(length) + 1).astype(getattr(dtype, "name", dtype))


SIGNALS = {
    **each("dct idct", Call(X), Call(X, 3, 4, -1, "ortho")),
    **each("hamming_window hann_window", Call(6), Call(6, False, F32)),
    **each("kaiser_bessel_derived_window kaiser_window", Call(6), Call(6, 3.0, F32)),
    "frame": [Call(SAMPLES, 3, 2), Call(SAMPLES, 3, 1, True, 9.0, 0)],
    "inverse_stft": [Call(X + 1j, 4, 3), Call(X + 1j, 3, 2, 4, ramp)],
    "inverse_stft_window_fn": [Call(3, ramp).seen_as(lambda window_fn: window_fn(4, F32))],
    "linear_to_mel_weight_matrix": [Call(), Call(3, 9, 16000, 20.0, 7600.0, F32)],
    "mfccs_from_log_mel_spectrograms": [Call(X)],
    "overlap_and_add": [Call(X, 2)],
    "stft": [Call(SAMPLES, 4, 3), Call(SAMPLES, 3, 2, 6, ramp, True)],
    "vorbis_window": [Call(6), Call(6, F32)],
}

IMAGES = {
    **each("flip_left_right flip_up_down per_image_standardization rgb_to_grayscale", Call(PHOTO)),
    **each("rgb_to_yuv yuv_to_rgb", Call(X)),
    "adjust_brightness": [Call(PHOTO, 0.3)],
    "adjust_gamma": [Call(PHOTO), Call(PHOTO, 2, 1.5)],
    "central_crop": [Call(PHOTO, 0.5)],
    "convert_image_dtype": [Call(PHOTO, F32), Call(SIGNED, U8, True)],
    "crop_to_bounding_box": [Call(PHOTO, 0, 1, 2, 3)],
    "grayscale_to_rgb": [Call(PHOTO[..., :1])],
    "pad_to_bounding_box": [Call(PHOTO, 0, 1, 5, 6)],
    "psnr": [Call(PHOTO, PHOTO // 2, 255)],
    "resize": [Call(PHOTO, [2, 3]), Call(PHOTO, [2, 3], "area", True, False)],
    "resize_with_crop_or_pad": [Call(PHOTO, 3, 7)],
    "resize_with_pad": [Call(PHOTO, 2, 5, "area", False)],
    "rot90": [Call(PHOTO), Call(PHOTO, 2)],
    "ssim": [Call(PHOTO, PHOTO // 2, 255, 3, 1.0, 0.02, 0.05, True)],
}

AUGMENTATIONS = {
    **each("random_flip_left_right random_flip_up_down", Call(PHOTO).refused(NEEDS_KEY)),
    **each(
        "random_brightness random_hue",
        Call(PHOTO, 0.2).refused(NEEDS_KEY),
        Call(PHOTO, 0.2, 7).refused(NEEDS_KEY),
    ),
    **each("random_contrast random_saturation", Call(PHOTO, 0.5, 2.0).refused(NEEDS_KEY)),
    **each("stateless_random_flip_left_right stateless_random_flip_up_down", Call(PHOTO, SEED)),
    **each("stateless_random_brightness stateless_random_hue", Call(PHOTO, 0.2, SEED)),
    **each("stateless_random_contrast stateless_random_saturation", Call(PHOTO, 0.5, 2.0, SEED)),
    "stateless_random_crop": [Call(PHOTO, [2, 3, 3], SEED)],
}

LAYERS = {
    "l2_normalize": [Call(X), Call(X, 1, 2.0)],
    "moments": [Call(X, [1]), Call(X, [1], None, True).refused(r"moments\(x, axes, keepdims=")],
    "sequence_mask": [Call([1, 3]), Call([1, 3], 2, I32)],
    "sigmoid_cross_entropy_with_logits": [Call(X, SIGNED)],
}

CALLS = SIGNALS | IMAGES | AUGMENTATIONS | LAYERS
