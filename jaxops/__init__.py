"""TensorFlow's op layer as pure JAX functions."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from jaxops._src.base.checks import checks as checks
from jaxops._src.base.scopes import scope_functions
from jaxops._src.base.sizes import Padded as Padded
from jaxops._src.base.wide import Wide as Wide, wide as wide

__version__ = "0.2.0"

with_name, with_sub_scope = scope_functions(__name__)

if TYPE_CHECKING:
    from jaxops import (
        audio as audio,
        bitwise as bitwise,
        data as data,
        dtypes as dtypes,
        image as image,
        io as io,
        linalg as linalg,
        lite as lite,
        math as math,
        nn as nn,
        quantization as quantization,
        ragged as ragged,
        random as random,
        raw_ops as raw_ops,
        saved_model as saved_model,
        signal as signal,
        sparse as sparse,
        state as state,
        strings as strings,
        summary as summary,
        train as train,
    )
    from jaxops._core import *  # noqa: F403
else:
    _NAMESPACES = {each.name for each in pkgutil.iter_modules(__path__) if each.name[0] != "_"}
    _NAMESPACES.remove("check")  # a command
    _LOADED = ["Padded", "Wide", "checks", "wide", "with_name", "with_sub_scope"]

    def __getattr__(name: str) -> object:
        """Loads a namespace on first use, so that a program pays only for those that it needs."""
        if name in _NAMESPACES:
            return importlib.import_module(f"jaxops.{name}")
        if name == "__all__" or not name.startswith("_"):
            core = vars(importlib.import_module("jaxops._core"))
            ops = {key: value for key, value in core.items() if not key.startswith("_")}
            ops["__all__"] = sorted({*ops, *_NAMESPACES, *_LOADED})
            if name in ops:
                return globals().setdefault(name, ops[name])
        raise AttributeError(f"module 'jaxops' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __getattr__("__all__")
