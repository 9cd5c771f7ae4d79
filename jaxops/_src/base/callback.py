"""Takes values from compiled code to the host."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base.float_bits import bits_of
from jaxops._src.base.shares import replicated
from jaxops._src.base.tracing import is_traced

# JAX copies an operand of over 100 KiB on a thread of the pool that runs CPU programs. With the
# other threads waiting for this device in a collective, the callback would wait for ever.
_MOST_OPERAND_BYTES_ON_CPU = 96 * 1024


def call_on_host(function: Callable[..., None], *args: Any) -> None:
    """Calls `function` with `args` in NumPy, each time that the traced code runs.

    Under `vmap` that is once for each element. A recomputation for a gradient does not count.

    Each operand of a callback costs about as much as the call, so the traced leaves travel
    together, as bytes. The others stay on the host, and keep their 64-bit types and their strings.
    """
    leaves, structure = jax.tree.flatten(args)
    traced = {index: leaf for index, leaf in enumerate(leaves) if is_traced(leaf)}
    constants = {index: np.array(leaf) for index, leaf in enumerate(leaves) if index not in traced}
    types = {index: (leaf.dtype, leaf.shape, leaf.size) for index, leaf in traced.items()}

    def unpack_and_call(data: np.ndarray) -> None:
        offset, arrived = 0, dict(constants)
        for index, (dtype, shape, size) in types.items():
            arrived[index] = np.frombuffer(data, dtype, size, offset).reshape(shape)
            offset += size * dtype.itemsize
        function(*jax.tree.unflatten(structure, [arrived[index] for index in range(len(arrived))]))

    parts = [_bytes_of(replicated(leaf).ravel()) for leaf in traced.values()]
    _for_each_row(unpack_and_call, jnp.concatenate(parts) if parts else np.zeros(0, np.uint8))


def _bytes_of(vector: jax.Array) -> jax.Array:
    return (bits_of(vector) if vector.dtype == np.float64 else vector).view(jnp.uint8)


def _for_each_row(function: Callable[[np.ndarray], None], packed: jax.Array | np.ndarray) -> None:
    """Calls `function` with the bytes `packed`, to which each `vmap` adds an axis of rows."""

    def receive(shape: tuple[int, ...], *pieces: jax.Array) -> None:
        data = np.frombuffer(b"".join(np.asarray(piece).data for piece in pieces), np.uint8)
        for row in data.reshape(math.prod(shape[:-1]), shape[-1]):
            function(row)

    # `jax.checkpoint` runs an effect once, but repeats a bare `debug.callback` on purpose. Inside
    # `custom_vmap`, the callback is an effect like any other.
    @jax.custom_batching.custom_vmap
    def send(rows: jax.Array) -> None:
        pieces = _operands(replicated(rows).ravel()) if rows.size else []
        jax.debug.callback(functools.partial(receive, rows.shape), *pieces)

    send.def_vmap(lambda _size, _is_batched, rows: (send(rows), None))
    send(packed)


def _operands(packed: jax.Array) -> list[jax.Array]:
    if jax.default_backend() != "cpu" or jax.device_count() == 1:
        return [packed]
    step = _MOST_OPERAND_BYTES_ON_CPU
    return jnp.split(packed, list(range(step, len(packed), step)))
