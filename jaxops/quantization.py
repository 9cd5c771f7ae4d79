"""Quantization, with TensorFlow's integers."""

from jaxops._src.quantization.arithmetic import QuantizedElementwise, QuantizedProduct
from jaxops._src.quantization.fake_quant import (
    FakeQuantGradients,
    fake_quant_with_min_max_args,
    fake_quant_with_min_max_args_gradient,
    fake_quant_with_min_max_vars,
    fake_quant_with_min_max_vars_gradient,
    fake_quant_with_min_max_vars_per_channel,
    fake_quant_with_min_max_vars_per_channel_gradient,
)
from jaxops._src.quantization.quantize import dequantize, quantize
from jaxops._src.quantization.ranges import Quantized
from jaxops._src.quantization.requantize import (
    Range,
    quantize_down_and_shrink_range,
    requantization_range,
    requantize,
)
from jaxops._src.quantization.round_trip import (
    RoundTripGradients,
    quantize_and_dequantize,
    quantize_and_dequantize_grad,
)

__all__ = [
    "FakeQuantGradients",
    "Quantized",
    "QuantizedElementwise",
    "QuantizedProduct",
    "Range",
    "RoundTripGradients",
    "dequantize",
    "fake_quant_with_min_max_args",
    "fake_quant_with_min_max_args_gradient",
    "fake_quant_with_min_max_vars",
    "fake_quant_with_min_max_vars_gradient",
    "fake_quant_with_min_max_vars_per_channel",
    "fake_quant_with_min_max_vars_per_channel_gradient",
    "quantize",
    "quantize_and_dequantize",
    "quantize_and_dequantize_grad",
    "quantize_down_and_shrink_range",
    "requantization_range",
    "requantize",
]
