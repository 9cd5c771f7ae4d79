"""The three ways in which a file stores an operator's options. To a builtin they are a dict."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxops._src.base.extras import import_extra
from jaxops._src.lite import schema

_FIELDS = {
    "activation": ("fusedActivationFunction",),
    "dilations": ("dilationDFactor", "dilationHFactor", "dilationWFactor"),
    "filter_size": ("filterHeight", "filterWidth"),
    "strides": ("strideD", "strideH", "strideW"),
}
_ENUMS = {
    "activation": "ActivationFunctionType",
    "mode": "MirrorPadMode",
    "padding": "Padding",
    "in_data_type": "TensorType",
    "out_data_type": "TensorType",
    "out_type": "TensorType",
    "output_type": "TensorType",
    "quantized_bias_type": "TensorType",
}


class Options:
    """Those of a builtin that has none."""

    def defaults(self) -> dict[str, Any]:
        return {}

    def read(self, _operator: Any) -> tuple[dict[str, Any], list[str]]:
        """The options, and the names of any others that the operator sets."""
        return {}, []

    def write(self, _operator: Any, _options: Mapping[str, Any]) -> None:
        return None


class Table(Options):
    """The schema's table `<name>Options`, of which `keys` are the fields that a builtin heeds.

    Keys are in snake case. `strides` and its like gather a field for each axis, enums have their
    names, and a key that ends in `_subgraph` stands for the field with that subgraph's index.
    """

    def __init__(self, name: str, keys: str, union: str = "builtinOptions") -> None:
        self._name, self._keys, self._union = f"{name}Options", keys.split(), union

    def defaults(self) -> dict[str, Any]:
        return self._decoded(self._empty())

    def read(self, operator: Any) -> tuple[dict[str, Any], list[str]]:
        table, empty = getattr(operator, self._union), self._empty()
        # As in the runtimes, a table of another kind counts as none.
        table = table if isinstance(table, type(empty)) else empty
        heeded = {field for key in self._keys for field in _fields(table, key)}
        others = [
            re.sub("[A-Z]", r"_\g<0>", field).lower()
            for field, value in vars(table).items()
            if field not in heeded and not np.array_equal(value, getattr(empty, field))
        ]
        return self._decoded(table), others

    def write(self, operator: Any, options: Mapping[str, Any]) -> None:
        table = self._empty()
        for key, value in options.items():
            fields = _fields(table, key)
            stored: Any = schema.value_in(_ENUMS[key], value) if key in _ENUMS else value
            vars(table).update(zip(fields, stored if len(fields) > 1 else [stored], strict=True))
        setattr(operator, self._union, table)
        union = self._union[0].upper() + self._union[1:]
        setattr(operator, f"{self._union}Type", schema.value_in(union, self._name))

    def _empty(self) -> Any:
        return getattr(schema.generated(), f"{self._name}T")()

    def _decoded(self, table: Any) -> dict[str, Any]:
        options = {}
        for key in self._keys:
            values = tuple(getattr(table, field) for field in _fields(table, key))
            value = values if len(values) > 1 else values[0]
            options[key] = schema.name_in(_ENUMS[key], values[0]) if key in _ENUMS else value
        return options


class Flexbuffer(Options):
    """A custom op's map of numbers, with a default for each that also gives its type."""

    def __init__(self, **defaults: float) -> None:
        self._defaults = defaults

    def defaults(self) -> dict[str, Any]:
        return dict(self._defaults)

    def read(self, operator: Any) -> tuple[dict[str, Any], list[str]]:
        options = self.defaults()
        try:
            entries = _flexbuffers().GetRoot(_custom_bytes(operator)).AsMap
            for key in options.keys() & {each.AsKey for each in entries.Keys}:
                options[key] = type(options[key])(entries[key].AsFloat)
        except (ArithmeticError, LookupError, TypeError, ValueError, struct.error) as error:
            raise ValueError(f"its options cannot be read: {error}") from error
        return options, []

    def write(self, operator: Any, options: Mapping[str, Any]) -> None:
        operator.customOptions = np.frombuffer(_flexbuffers().Dumps(dict(options)), np.uint8)


class Struct(Options):
    """A custom op's C structure, which starts with an `int32` for each of `keys`."""

    def __init__(self, keys: str) -> None:
        self._keys = keys.split()

    def defaults(self) -> dict[str, Any]:
        return dict.fromkeys(self._keys, 0)

    def read(self, operator: Any) -> tuple[dict[str, Any], list[str]]:
        size = 4 * len(self._keys)
        values = np.frombuffer(_custom_bytes(operator)[:size].ljust(size, b"\0"), "<i4")
        return dict(zip(self._keys, values.tolist(), strict=True)), []

    def write(self, operator: Any, options: Mapping[str, Any]) -> None:
        values = np.array([options[key] for key in self._keys], "<i4")
        operator.customOptions = values.view(np.uint8)


def _fields(table: Any, key: str) -> list[str]:
    name = re.sub(
        "_(.)", lambda match: match[1].upper(), key.replace("_subgraph", "_subgraph_index")
    )
    return [field for field in _FIELDS.get(key, [name]) if hasattr(table, field)]


def _custom_bytes(operator: Any) -> bytes:
    return b"" if operator.customOptions is None else bytes(operator.customOptions)


def _flexbuffers() -> Any:
    return import_extra("flatbuffers.flexbuffers", "lite")
