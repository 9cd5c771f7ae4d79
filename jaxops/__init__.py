"""TensorFlow's op layer as pure JAX functions."""

import importlib
from typing import TYPE_CHECKING

from jaxops._src.base.checks import checks
from jaxops._src.base.scopes import scope_functions
from jaxops._src.base.sizes import Padded
from jaxops._src.base.wide import Wide, wide

_NAMESPACES = ("io", "lite", "math", "nn", "quantization", "raw_ops", "sparse", "state", "summary")

if TYPE_CHECKING:
    from jaxops import io, lite, math, nn, quantization, raw_ops, sparse, state, summary
    from jaxops._core import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Loads a namespace on first use, so that a program pays only for those that it needs."""
        if name not in __all__:
            raise AttributeError(f"module 'jaxops' has no attribute {name!r}")
        if name in _NAMESPACES:
            return importlib.import_module(f"jaxops.{name}")
        return globals().setdefault(name, getattr(importlib.import_module("jaxops._core"), name))

    def __dir__() -> list[str]:
        return __all__


__version__ = "0.1.0"

with_name, with_sub_scope = scope_functions(__name__)

__all__ = [
    "Padded",
    "Wide",
    "batch_to_space",
    "batch_to_space_nd",
    "broadcast_dynamic_shape",
    "broadcast_to",
    "checks",
    "concat",
    "constant",
    "deep_copy",
    "empty",
    "ensure_shape",
    "expand_dims",
    "fill",
    "gather",
    "gather_nd",
    "guarantee_const",
    "identity",
    "identity_n",
    "inplace_add",
    "inplace_sub",
    "inplace_update",
    "invert_permutation",
    "io",
    "linspace",
    "lite",
    "math",
    "mirror_pad",
    "nn",
    "one_hot",
    "ones",
    "ones_like",
    "pad",
    "parallel_concat",
    "quantization",
    "range",
    "rank",
    "raw_ops",
    "reshape",
    "reverse",
    "reverse_sequence",
    "roll",
    "scatter_nd",
    "scatter_nd_non_aliasing_add",
    "set_size",
    "shape",
    "shape_n",
    "size",
    "slice",
    "snapshot",
    "space_to_batch_nd",
    "sparse",
    "split",
    "split_v",
    "squeeze",
    "stack",
    "state",
    "stop_gradient",
    "strided_slice",
    "strided_slice_grad",
    "summary",
    "tensor_scatter_add",
    "tensor_scatter_nd_add",
    "tensor_scatter_nd_sub",
    "tensor_scatter_nd_update",
    "tensor_scatter_sub",
    "tensor_scatter_update",
    "tensor_strided_slice_update",
    "tile",
    "unravel_index",
    "unstack",
    "where",
    "wide",
    "with_name",
    "with_sub_scope",
    "zeros",
    "zeros_like",
]
