"""TensorFlow 1's control flow, in which a value travels with a flag that says if it is live."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, indexing, pytrees
from jaxops._src.base.checks import require, require_in_range
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import alias, op, outputs, version
from jaxops._src.base.tracing import as_jax, on_host
from jaxops._src.base.varying import varying_like


@pytrees.pytree
@dataclasses.dataclass(frozen=True)
class Branch:
    """One output of `switch_cond`: a `value`, which counts only if it is `live`.

    >>> [bool(branch.live) for branch in ops.switch_cond(4.0, True)]
    [False, True]
    """

    value: jax.Array
    live: jax.Array

    def map(self, function: Callable[[jax.Array], jax.Array]) -> Branch:
        """Applies `function` to the value of a live branch. A dead one gets zeros, and no gradient.

        >>> dead = ops.switch_cond(-4.0, True).output_false
        >>> float(dead.map(jnp.sqrt).value)
        0.0
        """
        result = jax.eval_shape(function, self.value)

        def skipped(value: jax.Array) -> jax.Array:
            return varying_like(jnp.zeros(result.shape, result.dtype), value)

        return Branch(lax.cond(self.live, function, skipped, self.value), self.live)


@outputs
class Switched(NamedTuple):
    """The two branches, of which at most one is live."""

    output_false: Branch
    output_true: Branch


@outputs
class Merged(NamedTuple):
    """The live value, and its place among the inputs."""

    output: jax.Array
    value_index: jax.Array


@version("RefSwitch")
@op("Switch")
def switch_cond(data: TensorLike | Branch, pred: TensorLike) -> Switched:
    """Sends `data` down the branch that `pred` picks. If `data` is a dead branch, both are dead.

    >>> low, high = ops.switch_cond(4.0, True)
    >>> ops.merge([low.map(jnp.negative), high.map(jnp.sqrt)])
    Merged(output=Array(2., dtype=float32), value_index=Array(1, dtype=int32))
    """
    branch = _branch(data, "data")
    taken = on_host(convert.tensor(pred, "pred", dtypes.BOOL, rank=0))
    live = on_host(branch.live)
    return Switched(*(Branch(branch.value, as_jax(live & side)) for side in (~taken, taken)))


@op("Merge")
def merge(inputs: Sequence[TensorLike | Branch]) -> Merged:
    """Returns the first live one of `inputs`, and its place among them.

    The inputs have one shape and type, and a plain array is always live. It is an error if none is
    live. Under a trace the result is then NaN, or 0 for integers, with an index of -1.

    >>> dead = ops.switch_cond(4.0, True).output_false
    >>> ops.merge([dead, 7.0])
    Merged(output=Array(7., dtype=float32), value_index=Array(1, dtype=int32))
    """
    branches = [_branch(each, "inputs") for each in inputs]
    values = _stacked([branch.value for branch in branches])
    is_any = functools.reduce(lambda a, b: a | b, (on_host(branch.live) for branch in branches))
    require(lambda is_any: is_any, "none of the inputs is live", is_any)
    first = jnp.stack([branch.live for branch in branches]).argmax().astype(jnp.int32)
    index = jnp.where(is_any, first, -1)
    return Merged(indexing.read(values, index), index)


@op("RefSelect")
def ref_select(index: TensorLike, inputs: Sequence[TensorLike]) -> jax.Array:
    """`inputs[index]` for an `index` that may be traced. The inputs have one shape and type.

    >>> ops.ref_select(1, [[1, 2], [3, 4]])
    Array([3, 4], dtype=int32)
    """
    values, index = _stacked(inputs), convert.tensor(index, "index", dtypes.INTEGER, rank=0)
    require_in_range("index", index, len(values))
    return indexing.read(values, jnp.asarray(index))


@op("LoopCond")
def loop_cond(input: TensorLike) -> jax.Array:
    """`input` as what the condition of `lax.while_loop` must return: one `bool`."""
    return as_jax(convert.scalar(input, "input", dtypes.BOOL))


@version("RefNextIteration")
@op("NextIteration")
def next_iteration(data: TensorLike) -> jax.Array:
    """`data` as a loop's carry: an array whose type is fixed, so that no iteration can promote it.

    >>> start = ops.next_iteration(1)
    >>> jax.lax.while_loop(lambda n: ops.loop_cond(n < 9), lambda n: 2 * n, start)
    Array(16, dtype=int32)
    """
    return as_jax(convert.tensor(data, "data"))


ref_switch = alias(switch_cond, "ref_switch")
ref_next_iteration = alias(next_iteration, "ref_next_iteration")


def _branch(value: Any, name: str) -> Branch:
    if isinstance(value, Branch):
        return value
    return Branch(as_jax(convert.tensor(value, name)), as_jax(True))


def _stacked(inputs: Sequence[Any]) -> jax.Array:
    if not len(inputs):
        raise ValueError("inputs must not be empty")
    names = [f"inputs[{number}]" for number in range(len(inputs))]
    arrays = convert.matching(dtypes.ANY, **dict(zip(names, inputs, strict=True)))
    convert.require_same_shape(**dict(zip(names, arrays, strict=True)))
    return jnp.stack(arrays)
