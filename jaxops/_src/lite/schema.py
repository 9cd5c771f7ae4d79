"""How LiteRT's schema spells the builtins and their options."""

from __future__ import annotations

from typing import Any, NamedTuple

from jaxops._src.base.extras import import_extra

IDENTIFIER = b"TFL3"
VERSION = 3


class Builtin(NamedTuple):
    """`version` is the first that takes int8, and `inputs` the numbers of inputs it may have."""

    options: str | None
    version: int
    inputs: range


def _builtin(options: str | None, version: int, least: int = 1, most: int | None = None) -> Builtin:
    return Builtin(options and f"{options}Options", version, range(least, (most or least) + 1))


BUILTINS = {
    "add": _builtin("Add", 2, 2),
    "average_pool_2d": _builtin("Pool2D", 2),
    "concatenation": _builtin("Concatenation", 2, 1, 2**31),
    "conv_2d": _builtin("Conv2D", 3, 2, 3),
    "depthwise_conv_2d": _builtin("DepthwiseConv2D", 3, 2, 3),
    "dequantize": _builtin(None, 2),
    "expand_dims": _builtin(None, 1, 2),
    "fully_connected": _builtin("FullyConnected", 5, 2, 3),
    "logistic": _builtin(None, 2),
    "max_pool_2d": _builtin("Pool2D", 2),
    "mean": _builtin("Reducer", 2, 2),
    "mul": _builtin("Mul", 2, 2),
    "pack": _builtin("Pack", 1, 1, 2**31),
    "pad": _builtin(None, 2, 2),
    "quantize": _builtin(None, 1),
    "reshape": _builtin("Reshape", 1, 1, 2),
    "shape": _builtin(None, 1),
    "softmax": _builtin("Softmax", 2),
    "squeeze": _builtin("Squeeze", 1),
    "strided_slice": _builtin("StridedSlice", 2, 4),
    "sub": _builtin("Sub", 2, 2),
    "tanh": _builtin(None, 2),
    "transpose": _builtin(None, 2, 2),
}

_FIELDS = {
    "activation": "fusedActivationFunction",
    "axis": "axis",
    "begin_mask": "beginMask",
    "beta": "beta",
    "ellipsis_mask": "ellipsisMask",
    "end_mask": "endMask",
    "keep_dims": "keepDims",
    "keep_num_dims": "keepNumDims",
    "multiplier": "depthMultiplier",
    "new_axis_mask": "newAxisMask",
    "padding": "padding",
    "shape": "newShape",
    "shrink_axis_mask": "shrinkAxisMask",
    "squeezed": "squeezeDims",
}
_PAIRS = {
    "dilations": ("dilationHFactor", "dilationWFactor"),
    "filter_size": ("filterHeight", "filterWidth"),
    "strides": ("strideH", "strideW"),
}
_ENUMS = {"activation": "ActivationFunctionType", "padding": "Padding"}


def generated() -> Any:
    """The classes that LiteRT generates from its schema."""
    return import_extra("ai_edge_litert.schema_py_generated", "lite")


def name_in(enum: str, value: int) -> str:
    members = vars(getattr(generated(), enum)).items()
    return next((name for name, each in members if each == value and name.isupper()), f"#{value}")


def value_in(enum: str, name: str) -> int:
    return getattr(getattr(generated(), enum), name)


def decoded_options(table: Any) -> dict[str, Any]:
    """An options table as the layers' keywords."""
    options = {
        key: getattr(table, field) for key, field in _FIELDS.items() if hasattr(table, field)
    }
    for key, fields in _PAIRS.items():
        if hasattr(table, fields[0]):
            options[key] = tuple(getattr(table, field) for field in fields)
    return options | {key: name_in(_ENUMS[key], options[key]) for key in _ENUMS if key in options}


def encoded_options(builtin: str, options: dict[str, Any]) -> Any:
    table = getattr(generated(), f"{BUILTINS[builtin].options}T")()
    for key, value in options.items():
        if key in _PAIRS:
            vars(table).update(zip(_PAIRS[key], value, strict=True))
        else:
            setattr(table, _FIELDS[key], value_in(_ENUMS[key], value) if key in _ENUMS else value)
    return table
