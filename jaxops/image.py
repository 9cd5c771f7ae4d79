"""Image ops."""

from jaxops._src.codecs.decoding import (
    decode_and_crop_jpeg,
    decode_bmp,
    decode_gif,
    decode_image,
    decode_jpeg,
    decode_png,
    extract_jpeg_shape,
)
from jaxops._src.codecs.encoding import encode_jpeg, encode_jpeg_variable_quality, encode_png
from jaxops._src.image.augmentation import (
    random_brightness,
    random_contrast,
    random_flip_left_right,
    random_flip_up_down,
    random_hue,
    random_saturation,
    stateless_random_brightness,
    stateless_random_contrast,
    stateless_random_flip_left_right,
    stateless_random_flip_up_down,
    stateless_random_hue,
    stateless_random_saturation,
)
from jaxops._src.image.color import (
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    hsv_to_rgb,
    rgb_to_hsv,
)
from jaxops._src.image.crop_and_resize import (
    crop_and_resize,
    crop_and_resize_grad_boxes,
    crop_and_resize_grad_image,
)
from jaxops._src.image.cropping import (
    central_crop,
    crop_to_bounding_box,
    pad_to_bounding_box,
    resize_with_crop_or_pad,
)
from jaxops._src.image.drawing import draw_bounding_boxes, draw_bounding_boxes_v2
from jaxops._src.image.glimpses import extract_glimpse, extract_glimpse_v1, extract_glimpse_v2
from jaxops._src.image.intensity import adjust_brightness, adjust_gamma, per_image_standardization
from jaxops._src.image.luma import grayscale_to_rgb, rgb_to_grayscale, rgb_to_yuv, yuv_to_rgb
from jaxops._src.image.orientation import flip_left_right, flip_up_down, rot90
from jaxops._src.image.pixels import convert_image_dtype
from jaxops._src.image.projection import image_projective_transform
from jaxops._src.image.quantized_resize import QuantizedResize, quantized_resize_bilinear
from jaxops._src.image.random_crops import (
    DistortedBoundingBox,
    random_crop,
    sample_distorted_bounding_box,
    stateless_random_crop,
    stateless_sample_distorted_bounding_box,
)
from jaxops._src.image.resize import (
    resize_area,
    resize_bicubic,
    resize_bilinear,
    resize_nearest_neighbor,
)
from jaxops._src.image.resize_gradients import (
    resize_bicubic_grad,
    resize_bilinear_grad,
    resize_nearest_neighbor_grad,
    scale_and_translate_grad,
)
from jaxops._src.image.resize_methods import ResizeMethod, resize, resize_with_pad
from jaxops._src.image.scaling import scale_and_translate
from jaxops._src.image.similarity import psnr, ssim
from jaxops._src.image.suppression import (
    Detections,
    ScoredSelection,
    Selection,
    combined_non_max_suppression,
    non_max_suppression,
    non_max_suppression_v5,
    non_max_suppression_with_overlaps,
)
from jaxops._src.nn.patches import extract_image_patches

__all__ = [
    "Detections",
    "DistortedBoundingBox",
    "QuantizedResize",
    "ResizeMethod",
    "ScoredSelection",
    "Selection",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "central_crop",
    "combined_non_max_suppression",
    "convert_image_dtype",
    "crop_and_resize",
    "crop_and_resize_grad_boxes",
    "crop_and_resize_grad_image",
    "crop_to_bounding_box",
    "decode_and_crop_jpeg",
    "decode_bmp",
    "decode_gif",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "draw_bounding_boxes",
    "draw_bounding_boxes_v2",
    "encode_jpeg",
    "encode_jpeg_variable_quality",
    "encode_png",
    "extract_glimpse",
    "extract_glimpse_v1",
    "extract_glimpse_v2",
    "extract_image_patches",
    "extract_jpeg_shape",
    "flip_left_right",
    "flip_up_down",
    "grayscale_to_rgb",
    "hsv_to_rgb",
    "image_projective_transform",
    "non_max_suppression",
    "non_max_suppression_v5",
    "non_max_suppression_with_overlaps",
    "pad_to_bounding_box",
    "per_image_standardization",
    "psnr",
    "quantized_resize_bilinear",
    "random_brightness",
    "random_contrast",
    "random_crop",
    "random_flip_left_right",
    "random_flip_up_down",
    "random_hue",
    "random_saturation",
    "resize",
    "resize_area",
    "resize_bicubic",
    "resize_bicubic_grad",
    "resize_bilinear",
    "resize_bilinear_grad",
    "resize_nearest_neighbor",
    "resize_nearest_neighbor_grad",
    "resize_with_crop_or_pad",
    "resize_with_pad",
    "rgb_to_grayscale",
    "rgb_to_hsv",
    "rgb_to_yuv",
    "rot90",
    "sample_distorted_bounding_box",
    "scale_and_translate",
    "scale_and_translate_grad",
    "ssim",
    "stateless_random_brightness",
    "stateless_random_contrast",
    "stateless_random_crop",
    "stateless_random_flip_left_right",
    "stateless_random_flip_up_down",
    "stateless_random_hue",
    "stateless_random_saturation",
    "stateless_sample_distorted_bounding_box",
    "yuv_to_rgb",
]
