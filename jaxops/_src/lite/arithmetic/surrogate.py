"""An exact value with the derivatives of a smooth one, whose own value is never worked out.

`ieee.straight_through` has to work it out on JAX 0.10, which here would cost a convolution.
"""

from __future__ import annotations

from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxops._src.base.varying import varying_together


def with_slope_of(smooth: jax.Array, exact: jax.Array) -> jax.Array:
    """Both have the same shape and type."""
    return _slope_p.bind(*varying_together(smooth, jax.lax.stop_gradient(exact)))


def _batch(operands: Any, axes: Any) -> tuple[jax.Array, int]:
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    aligned = (
        batching.bdim_at_front(x, axis, size) for x, axis in zip(operands, axes, strict=True)
    )
    return _slope_p.bind(*aligned), 0


_slope_p = Primitive("with_slope_of")
_slope_p.def_impl(lambda _, exact: exact)
_slope_p.def_abstract_eval(lambda _, exact: exact)
mlir.register_lowering(_slope_p, lambda _context, _, exact: [exact])
ad.primitive_jvps[_slope_p] = lambda values, tangents: (_slope_p.bind(*values), tangents[0])
batching.primitive_batchers[_slope_p] = _batch
