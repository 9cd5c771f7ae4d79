"""Sums of products, written in Einstein's notation."""

from __future__ import annotations

import collections
import functools
from collections.abc import Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, full_width
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.routes import routed

# A letter of the equation, or the place of an axis under an ellipsis, counted from its end.
_Label: TypeAlias = str | int


def _of_list(equation: str | bytes, inputs: Sequence[TensorLike]) -> jax.Array:
    return einsum(equation, *inputs)


@op("Einsum", calls=_of_list)
def einsum(equation: str | bytes, *inputs: TensorLike) -> jax.Array:
    """Multiplies arrays and sums over axes, as an equation such as `"ij,jk->ik"` says.

    A label that an input repeats takes its diagonal, and one that the output repeats makes a
    diagonal. The axes under `...` broadcast; those with a label do not. Without `->`, the output
    has the labels that occur once, sorted. On an accelerator the precision is that of
    `jax.default_matmul_precision`.

    >>> ops.einsum("ij,j->ii", [[1, 2], [3, 4]], [1, 1])
    Array([[3, 0],
           [0, 7]], dtype=int32)
    """
    equation = equation.decode() if isinstance(equation, bytes) else equation
    if not isinstance(equation, str):
        raise TypeError(f"equation must be a string, got {type(equation).__name__}")
    if not inputs:
        raise ValueError("expected at least one input")
    return _in_full_width("".join(equation.split()), inputs)


def _of_one_type(equation: str, inputs: Sequence[TensorLike]) -> jax.Array:
    named = {f"inputs[{i}]": value for i, value in enumerate(inputs)}
    return _einsum(convert.matching(dtypes.NUMBER, **named), equation=equation)


_in_full_width = routed(_of_one_type, full_width.route(("inputs",)))


@kernel
def _einsum(inputs: list[jax.Array], *, equation: str) -> jax.Array:
    terms, output = _parsed(equation, [x.ndim for x in inputs])
    sizes = _sizes(terms, [x.shape for x in inputs])
    numbers = {label: number for number, label in enumerate(sizes)}
    dtype = inputs[0].dtype
    working = dtype if _is_made_of_products(terms, output) else dtypes.accumulator(dtype)
    operands: list = []
    for x, term in zip(inputs, terms, strict=True):
        kept = [label for label, size in zip(term, x.shape, strict=True) if size == sizes[label]]
        shape = [sizes[label] for label in kept]
        operands += [x.reshape(shape).astype(working), [numbers[label] for label in kept]]
    distinct = [numbers[label] for label in dict.fromkeys(output)]
    result = jnp.einsum(*operands, distinct, preferred_element_type=working)
    return _on_diagonals(result, output, tuple(sizes[label] for label in output)).astype(dtype)


def _is_made_of_products(terms: list[list[_Label]], output: list[_Label]) -> bool:
    """Whether all sums, in gradients too, are in matrix products, which add in `float32` anyway."""
    places = [*terms, output]
    counts = collections.Counter(label for place in places for label in place)
    return 1 not in counts.values() and all(len(set(place)) == len(place) for place in places)


def _parsed(equation: str, ranks: list[int]) -> tuple[list[list[_Label]], list[_Label]]:
    """The label of each axis of each input, and of the output."""
    left, arrow, right = equation.partition("->")
    texts = left.split(",")
    for text in [*texts, right]:
        if set(text.replace("...", "", 1)) & set(".,->"):
            raise ValueError(f"{text!r} in equation {equation!r} is not labels with one ellipsis")
    if len(texts) != len(ranks):
        raise ValueError(f"equation {equation!r} has {len(texts)} inputs, got {len(ranks)}")
    spare = [rank - len(text.replace("...", "")) for text, rank in zip(texts, ranks, strict=True)]
    for text, rank, count in zip(texts, ranks, spare, strict=True):
        if count < 0 or (count and "..." not in text):
            raise ValueError(f"{text!r} in equation {equation!r} does not fit rank {rank}")
    counts = collections.Counter(left.replace(".", "").replace(",", ""))
    if not arrow:
        right = "..." + "".join(sorted(label for label, count in counts.items() if count == 1))
    if unknown := set(right) - {".", *counts}:
        raise ValueError(f"the output of {equation!r} has labels {sorted(unknown)} of no input")
    if max(spare) and "..." not in right:
        raise ValueError(f"the output of {equation!r} needs an ellipsis for the broadcast axes")
    return list(map(_labels, texts, spare)), _labels(right, max(spare))


def _labels(text: str, broadcast_rank: int) -> list[_Label]:
    before, _, after = text.partition("...")
    return [*before, *range(-broadcast_rank, 0), *after]


def _sizes(terms: list[list[_Label]], shapes: list[tuple[int, ...]]) -> dict[_Label, int]:
    sizes: dict[_Label, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for label, size in zip(term, shape, strict=True):
            known = sizes.setdefault(label, size)
            if known == size:
                continue
            if isinstance(label, str):
                raise ValueError(f"label {label!r} has both size {known} and size {size}")
            if 1 not in (known, size):
                raise ValueError(f"the axes under the ellipsis must broadcast, got shapes {shapes}")
            sizes[label] = known * size
    return sizes


def _on_diagonals(values: jax.Array, labels: list[_Label], shape: tuple[int, ...]) -> jax.Array:
    """`values`, which has one axis for each distinct label, with one for each of `labels`."""
    firsts = [labels.index(label) for label in labels]
    result = lax.broadcast_in_dim(values, shape, sorted(set(firsts)))
    positions = functools.partial(lax.broadcasted_iota, int, shape)
    for axis, first in enumerate(firsts):
        if axis != first:
            result = jnp.where(positions(axis) == positions(first), result, 0)
    return result
