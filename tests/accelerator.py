"""Makes the CPU act as an accelerator, for `pytest --accelerator`.

Ops take their form for a TPU or a GPU. Quotients, roots and exponentials of `float32` are a last
bit off, and a scatter makes its updates in reverse order.
"""

import contextlib
import functools
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from jaxops._src.base import indexing

_APPROXIMATED = {
    lax.exp_p: stablehlo.exponential,
    lax.log_p: stablehlo.log,
    lax.rsqrt_p: stablehlo.rsqrt,
    lax.sqrt_p: stablehlo.sqrt,
    lax.tanh_p: stablehlo.tanh,
}

# What the CPU would have computed, from which the rules below start.
_native_p = Primitive("native")
_native_p.def_abstract_eval(lambda *operands, **_: operands[0])
mlir.register_lowering(_native_p, lambda _, *operands, emit: [emit(*operands)])


def install():
    """For the rest of the process, since JAX cannot forget a lowering rule."""
    lax.platform_dependent = _for_accelerators
    indexing._scattered = functools.partial(_reversed, indexing._scattered)
    rules = {p: functools.partial(_nudged, emit) for p, emit in _APPROXIMATED.items()}
    for primitive, rule in (rules | {lax.div_p: _divided}).items():
        mlir.register_lowering(primitive, mlir.lower_fun(rule, multiple_results=False), "cpu")
    jax.clear_caches()


@contextlib.contextmanager
def forms():
    """Only the accelerators' forms, for the length of a block."""
    jax.clear_caches()
    try:
        with mock.patch.object(lax, "platform_dependent", _for_accelerators):
            yield
    finally:
        jax.clear_caches()


def _for_accelerators(*args, default, **platforms):
    return platforms.get("tpu", default)(*args)


def _divided(a, b):
    a, b = jnp.broadcast_arrays(a, b)
    quotient = _native_p.bind(a, b, emit=stablehlo.divide)
    if a.dtype != np.float32:
        return quotient
    inverse = _native_p.bind(jnp.ones_like(b), b, emit=stablehlo.divide)
    return jnp.where(abs(b) < 2.0**126, a * inverse, quotient)


def _nudged(emit, x, **_):
    """One float up or down. As in hardware, powers of two and what is not finite stay right."""
    y = _native_p.bind(x, emit=emit)
    if y.dtype != np.float32:
        return y
    bits = lax.bitcast_convert_type(y, np.int32)
    nudged = lax.bitcast_convert_type(bits + 1 - (bits & 2), np.float32)
    return jnp.where(jnp.isfinite(y) & (bits & (2**23 - 1) != 0), nudged, y)


def _reversed(scattered, scatter, *operands, **options):
    def backwards(array, places, updates, numbers, **options):
        axes = range(places.ndim - 1)
        return scatter(array, lax.rev(places, axes), lax.rev(updates, axes), numbers, **options)

    return scattered(
        backwards if scatter.__name__ != "backwards" else scatter, *operands, **options
    )
