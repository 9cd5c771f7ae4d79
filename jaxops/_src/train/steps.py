"""Checks an optimizer rule's arguments, and runs its formula on whole variables or on rows."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.checks import require_in_range
from jaxops._src.base.convert import Tensor
from jaxops._src.base.declaration import kernel
from jaxops._src.base.varying import varying_together
from jaxops._src.state.rows import Rows, changed_in_turn
from jaxops._src.train.formulas import Formula

TOUCHED_ROWS: Any = object()
"""As `indices`, for a whole gradient: its rows that are not all zeros. It needs no scatter."""

_FLAGS = ("multiply_linear_by_lr", "update_slots", "use_nesterov")


def step(formula: Formula, variables: Any, grad: Any, **settings: Any) -> Any:
    """The new `variables`: a `NamedTuple` of a variable and its slots, or a lone variable."""
    return _step(formula, variables, grad, None, settings)


def step_rows(formula: Formula, variables: Any, grad: Any, indices: Any, **settings: Any) -> Any:
    if indices is TOUCHED_ROWS:
        return _step(_on_touched_rows(formula), variables, grad, None, settings)
    ids = convert.tensor(indices, "indices", dtypes.INTEGER, rank=1)
    return _step(formula, variables, grad, ids, settings)


@functools.cache
def _on_touched_rows(formula: Formula) -> Formula:
    def compute(*arrays: Any, **settings: Any) -> Rows:
        var, *slots, grad = arrays
        is_touched = (grad != 0).any(tuple(range(1, grad.ndim)), keepdims=True)

        def kept(new: jax.Array, old: jax.Array) -> jax.Array:
            return jnp.where(is_touched, new, old)

        moved, *slots = formula.compute(*arrays, **settings, **{"kept": kept} if slots else {})
        return kept(moved, var), *slots

    return formula._replace(compute=compute)


def _step(
    formula: Formula, variables: Any, grad: Any, ids: Tensor | None, settings: dict[str, Any]
) -> Any:
    has_slots = hasattr(variables, "_asdict")
    named = variables._asdict() if has_slots else {"var": variables}
    *arrays, grad = convert.matching(formula.kind, **named, grad=grad)
    convert.require_same_shape(**dict(zip(named, arrays, strict=True)))
    var = arrays[0]
    if ids is not None:
        convert.require_min_rank(var, "var", 1)
        require_in_range("index", ids, var.shape[0])
    convert.require_shape(grad, "grad", var.shape if ids is None else ids.shape + var.shape[1:])
    flags = {name: static.flag(settings.pop(name), name) for name in _FLAGS if name in settings}
    numbers = {name: _number(value, name, var) for name, value in settings.items()}
    if formula.check is not None:
        formula.check(**numbers, **flags)
    new = _run(tuple(arrays), grad, ids, numbers, formula=formula, flags=tuple(flags.items()))
    return variables._make(new) if has_slots else new[0]


def _number(value: Any, name: str, var: Tensor) -> Tensor:
    """A setting for 16-bit variables may be `float32`: in `bfloat16`, 0.999 is 1."""
    if name == "global_step":
        return convert.tensor(value, name, dtypes.INTEGER, rank=0)
    wide = dtypes.accumulator(var.dtype)
    number = convert.tensor(value, name, dtypes.INEXACT, rank=0, hint=wide)
    if number.dtype != wide:
        convert.require_same_dtype(var=var, **{name: number})
    return number


@kernel
def _run(
    variables: Rows,
    grad: jax.Array,
    ids: jax.Array | None,
    numbers: dict[str, jax.Array],
    *,
    formula: Formula,
    flags: tuple[tuple[str, bool], ...],
) -> Rows:
    dtype, wide = grad.dtype, dtypes.accumulator(grad.dtype)
    grad, *values = varying_together(grad, *(number.astype(wide) for number in numbers.values()))

    def change(parts: Rows, grad: jax.Array, *values: jax.Array) -> Rows:
        settings = dict(zip(numbers, values, strict=True)) | dict(flags)
        new = formula.compute(*(part.astype(wide) for part in (*parts, grad)), **settings)
        return tuple(part.astype(dtype) for part in new)

    if ids is None:
        return change(variables, grad, *values)
    return changed_in_turn(change, variables, ids, grad, *values)
