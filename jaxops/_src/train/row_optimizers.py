"""Optax's optimizers on the rows of a table that a batch has touched."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import jaxprs_in_params
from jax.sharding import NamedSharding

from jaxops._src.array.repeats import first_equal
from jaxops._src.base import convert, dtypes, programs, shares
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import add_at, in_range, read, set_at
from jaxops._src.base.running import running
from jaxops._src.sparse.sharding import RowSharding


class RowOptimizer(NamedTuple):
    """What `by_rows` makes.

    Attributes:
        init: `init(table)` gives the optimizer's state for the whole table.
        apply: `apply(table, state, ids, gradient)` gives the new table and the new state.
            `gradient` is that of `table[ids]`. Further keywords go to the optimizer's `update`.
    """

    init: Callable[[TensorLike], Any]
    apply: Callable[..., tuple[jax.Array, Any]]


@op()
def by_rows(optimizer: Any, *, sharding: RowSharding | None = None) -> RowOptimizer:
    """An Optax optimizer that reads and writes only the rows of a table that have a gradient.

    The gradients of a repeated id are summed, and an id of -1 is skipped. Other rows and their
    state stay as they are, so their momentum neither decays nor moves them. A count of steps, as
    for Adam's correction or a schedule, is that of the whole table. If the table and the state are
    donated to a jitted step, its cost does not depend on the number of rows.

    Args:
        optimizer: An `optax.GradientTransformation` that works element by element. Clipping by the
            gradient's global norm is fine too.
        sharding: How the table's rows are spread over devices. A table on an `Explicit` mesh axis
            says that itself, and on an `Auto` one XLA finds it out.

    >>> import optax
    >>> rows, table = ops.train.by_rows(optax.sgd(0.5, momentum=0.9)), jnp.zeros((3, 1))
    >>> table, state = rows.apply(table, rows.init(table), [2, -1, 2], jnp.ones((3, 1)))
    >>> table.ravel().tolist()
    [0.0, 0.0, -1.0]
    """
    if not all(callable(getattr(optimizer, name, None)) for name in ("init", "update")):
        raise TypeError(f"optimizer must be an optax.GradientTransformation, got {optimizer!r}")
    if not isinstance(sharding, RowSharding | None):
        raise TypeError(f"sharding must be a RowSharding, got {type(sharding).__name__}")

    @op(label="by_rows.init")
    def init(table: TensorLike) -> Any:
        rows = jnp.asarray(_table(table))
        _which_have_rows(optimizer.init, rows.shape[1:], rows.dtype)
        return optimizer.init(rows)

    @op(label="by_rows.apply")
    def apply(
        table: TensorLike, state: Any, ids: TensorLike, gradient: TensorLike, **extra: Any
    ) -> tuple[jax.Array, Any]:
        rows, slopes = convert.matching(dtypes.INEXACT, table=_table(table), gradient=gradient)
        numbers = convert.tensor(ids, "ids", dtypes.INTEGER).astype(dtypes.index_dtype())
        convert.require_shape(slopes, "gradient", numbers.shape + rows.shape[1:])
        message = "id {} is out of range for a table of {} rows; only -1 is skipped"
        require(lambda ids, size: (ids >= -1) & (ids < size), message, numbers, rows.shape[0])
        flat = programs.rounded_up(programs.reshaped(numbers, (numbers.size,)), rows, fill=-1)
        slopes = programs.reshaped(slopes, (numbers.size, *rows.shape[1:]))
        slopes = programs.padded(slopes, flat.shape[0])
        spread = sharding.named if sharding else _explicit_rows(rows)
        if spread:
            shares.require_even(spread, rows, "table")
        steps = optimizer.init, optimizer.update
        return _step(rows, state, flat, slopes, extra, steps=steps, spread=spread)

    return RowOptimizer(init, apply)


def _table(table: Any) -> Any:
    rows = convert.tensor(table, "table", dtypes.INEXACT)
    convert.require_min_rank(rows, "table", 1)
    return rows


def _explicit_rows(table: Any) -> NamedSharding | None:
    sharding = jax.typeof(table).sharding
    return sharding.update(spec=jax.P(sharding.spec[0])) if sharding.spec[0] else None


def _which_have_rows(init: Callable[..., Any], row: tuple[int, ...], dtype: Any) -> list[bool]:
    """For each leaf of the state, whether it has the table's shape, as against none of its own."""
    shapes = [(count, *row) for count in (1000, 1001)]
    states = (jax.eval_shape(init, jax.ShapeDtypeStruct(shape, dtype)) for shape in shapes)
    found = [
        [leaf.shape for leaf in each] for each in zip(*map(jax.tree.leaves, states), strict=True)
    ]
    if odd := [each[0] for each in found if each != shapes and each != [(), ()]]:
        raise ValueError(
            "the optimizer must work element by element, "
            f"but for a table of shape {shapes[0]} it keeps a state of shape {odd[0]}"
        )
    return [each == shapes for each in found]


@kernel
def _step(
    table: jax.Array,
    state: Any,
    ids: jax.Array,
    gradient: jax.Array,
    extra: dict[str, Any],
    *,
    steps: tuple[Callable[..., Any], Callable[..., Any]],
    spread: NamedSharding | None,
) -> tuple[jax.Array, Any]:
    init, update = steps
    leaves, structure = jax.tree.flatten((table, state))
    has_rows = [True, *_which_have_rows(init, table.shape[1:], table.dtype)]
    if [jnp.shape(leaf) for leaf in leaves] != [table.shape * flag for flag in has_rows]:
        raise ValueError(
            "state must be what init gave for this optimizer and a table of this shape"
        )
    ids, gradient = _summed(shares.replicated(ids), shares.replicated(gradient), table.shape[0])

    def with_rows(change: Callable[..., jax.Array], *others: Any) -> Any:
        parts = zip(has_rows, leaves, *others, strict=True)
        return jax.tree.unflatten(
            structure, [change(*xs) if flag else xs[-1] for flag, *xs in parts]
        )

    rows, row_state = with_rows(lambda leaf: _gathered(leaf, ids, spread))
    _require_no_norm(lambda rows: update(gradient, row_state, rows, **extra)[0], rows)
    updates, row_state = update(gradient, row_state, rows, **extra)
    # Behind the barrier all reads are over, so that XLA can write in place.
    new = lax.optimization_barrier(jax.tree.leaves((rows + updates.astype(rows.dtype), row_state)))
    return with_rows(functools.partial(_written, ids, spread), new)


def _require_no_norm(update: Callable[[jax.Array], Any], rows: jax.Array) -> None:
    """The touched rows have the norm of the whole gradient, but not that of the whole table."""
    dependence = jax.linearize(update, rows)[1]
    pending = [jax.make_jaxpr(dependence)(rows).jaxpr]
    for jaxpr in pending:
        for equation in jaxpr.eqns:
            if equation.primitive.name in ("reduce_sum", "dot_general"):
                raise ValueError(
                    "the optimizer must work element by element, but its step depends on a sum "
                    "over the table, as a trust ratio does"
                )
            pending += jaxprs_in_params(equation.params)


def _summed(ids: jax.Array, gradient: jax.Array, size: int) -> tuple[jax.Array, jax.Array]:
    """Each id once, with its whole gradient, and then -1 with zeros.

    With the -1 in between, a CPU would mispredict its branches and wait for each row in turn.
    """
    firsts = jnp.where(in_range(ids, size), first_equal(ids[:, None]), -1)
    ranks = running((firsts == jnp.arange(ids.size)).astype(int), exclusive=True)
    places = read(ranks, firsts, -1)
    return set_at(jnp.full_like(ids, -1), places, ids), add_at(
        jnp.zeros_like(gradient), places, gradient
    )


def _gathered(table: jax.Array, ids: jax.Array, spread: NamedSharding | None) -> jax.Array:
    def own(share: jax.Array, ids: jax.Array) -> jax.Array:
        assert spread
        return read(share, ids - shares.first_row(spread, share), 0)

    return (
        shares.replicated(shares.summed(spread, own, table, ids)) if spread else read(table, ids, 0)
    )


def _written(
    ids: jax.Array, spread: NamedSharding | None, table: jax.Array, rows: jax.Array
) -> jax.Array:
    def own(share: jax.Array, ids: jax.Array, rows: jax.Array) -> jax.Array:
        assert spread
        return set_at(share, ids - shares.first_row(spread, share), rows)

    return shares.mapped(spread, own, table, ids, rows) if spread else set_at(table, ids, rows)
