"""The gamma distribution, by the method of Marsaglia and Tsang (2000)."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, halves, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.varying import varying_together
from jaxops._src.random import arguments, draws, philox
from jaxops._src.random.rejection import first_accepted


@op("RandomGamma")
def random_gamma(key: jax.Array, shape: TensorLike, alpha: TensorLike) -> jax.Array:
    """Gamma variates of rate 1, with shape `(*shape, *alpha.shape)`.

    An `alpha` of 0 gives 0, and a negative one NaN. The gradient is TensorFlow's: that of the
    quantile at which the variate lies. It has no derivative of its own.
    """
    alpha = convert.tensor(alpha, "alpha", dtypes.FLOAT)
    shape = static.shape(shape, "shape") + alpha.shape
    return _standard_gamma(arguments.single_key(key), alpha, shape=shape)


@op()
def gamma(
    key: jax.Array,
    shape: TensorLike,
    alpha: TensorLike,
    beta: TensorLike | None = None,
    dtype: DTypeLike = np.float32,
) -> jax.Array:
    """Gamma variates of rate `beta`, which are never less than the least normal float.

    The result has `shape`, followed by the shape to which `alpha` and `beta` broadcast. It has
    gradients for both.

    >>> ops.random.gamma(jax.random.key(0), [5], [[1.0], [2.0]], [1.0, 2.0, 3.0]).shape
    (5, 2, 3)
    """
    key, dtype = arguments.single_key(key), static.dtype(dtype, "dtype", dtypes.FLOAT)
    alpha, beta = arguments.parameters(dtype, alpha=alpha, beta=1 if beta is None else beta)
    batch = convert.broadcast_shape(alpha=alpha.shape, beta=beta.shape)
    return _at_rate(random_gamma(key, shape, halves.broadcast_to(alpha, batch)), beta)


@kernel
def _at_rate(x: jax.Array, beta: jax.Array) -> jax.Array:
    return jnp.maximum(x / halves.broadcast_to(beta, x.shape), jnp.finfo(x.dtype).tiny)


@kernel
def _standard_gamma(key: jax.Array, alpha: jax.Array, *, shape: tuple[int, ...]) -> jax.Array:
    given = jnp.broadcast_to(alpha.astype(dtypes.accumulator(alpha.dtype)), shape)
    is_regular = (given > 0) & (given < jnp.inf)
    regular = jnp.where(is_regular, given, 1)
    x = _reparameterized(*varying_together(regular, _draw(key, lax.stop_gradient(regular))))
    degenerate = lax.stop_gradient(jnp.where(given < 0, jnp.nan, given))
    return jnp.where(is_regular, x, degenerate).astype(alpha.dtype)


def _draw(key: jax.Array, alpha: jax.Array) -> jax.Array:
    d = jnp.where(alpha < 1, alpha + 1, alpha) - 1 / 3

    def log_uniform(key: jax.Array) -> jax.Array:
        u = draws.uniform(philox.stream_of_key(key), shape=alpha.shape, dtype=alpha.dtype)
        return jnp.log1p(-u)

    def propose(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        normal_key, uniform_key = jax.random.split(key)
        x = draws.normal(philox.stream_of_key(normal_key), shape=alpha.shape, dtype=alpha.dtype)
        t = x * lax.rsqrt(d) / 3
        # The published bound, whose terms cancel for a large `d`, and there its series instead.
        remainder = jnp.log1p(t) - t * (1 - t * (1 / 2 - t / 3))
        remainder = jnp.where(abs(t) < 0.01, -(t**4) * (1 / 4 - t * (1 / 5 - t / 6)), remainder)
        accepted = (t > -1) & (log_uniform(uniform_key) <= d * (3 * remainder))
        return jnp.where(abs(t) < 0.01, d + d * t * (3 + t * (3 + t)), d * (1 + t) ** 3), accepted

    key, shrink_key = jax.random.split(key)
    x = first_accepted(key, propose)
    return jnp.where(alpha < 1, x * jnp.exp(log_uniform(shrink_key) / alpha), x)


@jax.custom_jvp
def _reparameterized(_alpha: jax.Array, x: jax.Array) -> jax.Array:
    return x


@_reparameterized.defjvp
def _slope_of_quantile(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    return _reparameterized(*primals), lax.random_gamma_grad(*primals) * tangents[0]
