"""LiteRT's int8 arithmetic: layers to train with, and `.tflite` files to load, tune and export."""

from jaxops._src.lite.activations import logistic, softmax, tanh
from jaxops._src.lite.calibration import Calibrator
from jaxops._src.lite.elementwise import add, dequantize, mul, quantize, sub
from jaxops._src.lite.export import export
from jaxops._src.lite.model import Model, load
from jaxops._src.lite.movement import concatenation, pad, reshape, strided_slice, transpose
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.pooling import average_pool_2d, max_pool_2d, mean
from jaxops._src.lite.tensor import QuantizedTensor
from jaxops._src.lite.weighted import conv_2d, depthwise_conv_2d, fully_connected

__all__ = [
    "Calibrator",
    "Model",
    "QuantizationParams",
    "QuantizedTensor",
    "add",
    "average_pool_2d",
    "concatenation",
    "conv_2d",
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
