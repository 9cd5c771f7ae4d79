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
from jaxops._src.image.drawing import draw_bounding_boxes, draw_bounding_boxes_v2
from jaxops._src.image.glimpses import extract_glimpse, extract_glimpse_v1, extract_glimpse_v2
from jaxops._src.image.projection import image_projective_transform
from jaxops._src.image.quantized_resize import QuantizedResize, quantized_resize_bilinear
from jaxops._src.image.random_crops import (
    DistortedBoundingBox,
    random_crop,
    sample_distorted_bounding_box,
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
from jaxops._src.image.scaling import scale_and_translate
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
    "ScoredSelection",
    "Selection",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "combined_non_max_suppression",
    "crop_and_resize",
    "crop_and_resize_grad_boxes",
    "crop_and_resize_grad_image",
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
    "hsv_to_rgb",
    "image_projective_transform",
    "non_max_suppression",
    "non_max_suppression_v5",
    "non_max_suppression_with_overlaps",
    "quantized_resize_bilinear",
    "random_crop",
    "resize_area",
    "resize_bicubic",
    "resize_bicubic_grad",
    "resize_bilinear",
    "resize_bilinear_grad",
    "resize_nearest_neighbor",
    "resize_nearest_neighbor_grad",
    "rgb_to_hsv",
    "sample_distorted_bounding_box",
    "scale_and_translate",
    "scale_and_translate_grad",
    "stateless_sample_distorted_bounding_box",
]
