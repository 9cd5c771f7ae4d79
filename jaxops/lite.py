"""LiteRT's arithmetic: `.tflite` files to load, convert, quantize and tune, and int8 layers."""

from jaxops._src.lite.calibration import Calibrator
from jaxops._src.lite.conversion.convert import convert, export
from jaxops._src.lite.layers.activations import logistic, softmax, tanh
from jaxops._src.lite.layers.elementwise import add, dequantize, mul, quantize, sub
from jaxops._src.lite.layers.movement import concatenation, pad, reshape, strided_slice, transpose
from jaxops._src.lite.layers.pooling import average_pool_2d, max_pool_2d, mean
from jaxops._src.lite.layers.weighted import conv_2d, depthwise_conv_2d, fully_connected
from jaxops._src.lite.model import Model, load
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor import QuantizedTensor

__all__ = [
    "Calibrator",
    "Model",
    "QuantizationParams",
    "QuantizedTensor",
    "add",
    "average_pool_2d",
    "concatenation",
    "conv_2d",
    "convert",
    "depthwise_conv_2d",
    "dequantize",
    "export",
    "fully_connected",
    "load",
    "logistic",
    "max_pool_2d",
    "mean",
    "mul",
    "pad",
    "quantize",
    "reshape",
    "softmax",
    "strided_slice",
    "sub",
    "tanh",
    "transpose",
]
