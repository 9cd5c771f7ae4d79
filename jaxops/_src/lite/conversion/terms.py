"""A model while it is being converted: each tensor is a term, which knows how it is computed."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxops._src.lite.tensor_info import TensorInfo

INPUT, CONSTANT, RESULT = "input", "constant", "result"

Shape = tuple[int, ...]

_numbers = itertools.count()


class Unsupported(Exception):
    """A rule cannot convert this use of its primitive. The message says what about it."""


@dataclasses.dataclass(eq=False)
class Term:
    """`op` is a builtin's name, or else `INPUT`, `CONSTANT`, `RESULT`, or what LiteRT lacks.

    A builtin with several outputs describes them in `results`, and a `RESULT` picks one. `origin`
    is that of the step that made it. A term's `number` is higher than those of its arguments.
    """

    op: str
    args: Sequence[Any]
    info: TensorInfo
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    results: Sequence[TensorInfo] = ()
    origin: Any = None
    number: int = dataclasses.field(default_factory=lambda: next(_numbers), init=False)

    @property
    def shape(self) -> Shape:
        return self.info.shape

    @property
    def value(self) -> Any:
        """A constant's array, and otherwise `None`."""
        return self.info.constant

    def with_args(self, *args: Any, **options: Any) -> Term:
        return dataclasses.replace(self, args=args, options=self.options | options)


class Body(NamedTuple):
    """A graph that is still in terms. `inputs` are `INPUT`s."""

    inputs: Sequence[Term]
    outputs: Sequence[Term]


def type_for(dtype: Any) -> str:
    """All floats become `float32`, and `int64` becomes `int32`."""
    if jnp.issubdtype(dtype, jnp.floating):
        return "float32"
    return {"int64": "int32", "complex128": "complex64"}.get(str(dtype), str(dtype))


def placeholder(info: TensorInfo) -> Term:
    return Term(INPUT, (), info._replace(constant=None))


def constant(array: Any, like: Term | None = None) -> Term:
    array = np.asarray(array)
    kind = type_for(array.dtype) if like is None else like.info.type
    with np.errstate(over="ignore"):
        values = array.astype(kind)
    if values.dtype.kind == "i" and array.dtype.kind == "i" and (values != array).any():
        raise Unsupported(f"with integers that do not fit {kind}")
    return Term(CONSTANT, (), TensorInfo("", array.shape, kind, constant=values))


def node(
    op: str, args: Sequence[Any], shape: Sequence[int], kind: str | None = None, **options: Any
) -> Term:
    """Without a `kind` it has the type and params of the first argument. Lists become `int32`."""
    terms = [
        x if x is None or isinstance(x, Term) else constant(np.asarray(x, np.int32)) for x in args
    ]
    like = next(x for x in args if isinstance(x, Term)).info
    info = TensorInfo("", tuple(map(int, shape)), kind or like.type, None if kind else like.params)
    return Term(op, terms, info, options)


def several(
    op: str, args: Sequence[Term], results: Sequence[TensorInfo], **options: Any
) -> list[Term]:
    infos = [info._replace(constant=None) for info in results]
    whole = Term(op, args, TensorInfo("", (), "none"), options, infos)
    return [Term(RESULT, (whole,), info, {"place": place}) for place, info in enumerate(infos)]


def elementwise(op: str, *args: Any, kind: str | None = None) -> Term:
    """Arguments that are not terms become constants with the type of the last one that is."""
    like = [x for x in args if isinstance(x, Term)][-1]
    terms = [x if isinstance(x, Term) else constant(x, like) for x in args]
    return node(op, terms, np.broadcast_shapes(*(x.shape for x in terms)), kind or like.info.type)


def reshaped(x: Term, shape: Sequence[int]) -> Term:
    if x.value is not None:
        return constant(x.value.reshape(shape))
    x = x.args[0] if x.op == "reshape" else x
    return x if x.shape == tuple(shape) else node("reshape", [x, shape], shape)


def transposed(x: Term, order: Sequence[int]) -> Term:
    if x.value is not None:
        return constant(x.value.transpose(order))
    shape, moved = [x.shape[axis] for axis in order], [axis for axis in order if x.shape[axis] != 1]
    return reshaped(x, shape) if moved == sorted(moved) else node("transpose", [x, order], shape)


def broadcast(x: Term, shape: Sequence[int]) -> Term:
    if x.value is not None:
        return constant(np.broadcast_to(x.value, shape))
    return x if x.shape == tuple(shape) else node("broadcast_to", [x, shape], shape)


def in_order(outputs: Iterable[Term]) -> list[Term]:
    """All that `outputs` are made of, with each term after its arguments."""
    found: set[Term] = set()
    waiting = list(outputs)
    while waiting:
        if (term := waiting.pop()) is not None and term not in found:
            found.add(term)
            waiting += term.args
    return sorted(found, key=lambda term: term.number)
