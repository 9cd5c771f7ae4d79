"""TensorFlow's optimizer rules behind Optax's interface."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxops._src.base import dtypes
from jaxops._src.base.declaration import op, outputs
from jaxops._src.base.extras import import_extra
from jaxops._src.train.steps import TOUCHED_ROWS

_FROM_THE_STEP = ("beta1_power", "beta2_power", "global_step")


@outputs
class RuleState(NamedTuple):
    """The state of `as_optax`: the steps taken, and each slot by name as a tree like the params."""

    step: jax.Array
    slots: dict[str, Any]


@op()
def as_optax(
    rule: Callable[..., Any], *, initial: Mapping[str, float] | None = None, **settings: Any
) -> Any:
    """An optimizer rule as an `optax.GradientTransformation`, whose `update` needs the params.

    A sparse rule leaves alone, slots and all, each row whose gradient is all zeros.

    Args:
        rule: One of the `apply_*` or `sparse_apply_*` functions.
        initial: The value at which a slot starts, by its name. The defaults are those of
            `tf.compat.v1.train`: 0.1 for the sums of squares of Adagrad and FTRL, 1 for RMSProp's
            `ms`, and otherwise 0.
        **settings: The rule's other arguments, each a value or a schedule of the step, from 0.
            `beta1_power`, `beta2_power` and `global_step` follow from the step.

    >>> optimizer = ops.train.as_optax(ops.train.apply_momentum, lr=0.5, momentum=0.9)
    >>> params = {"w": jnp.ones(1)}
    >>> optimizer.update({"w": jnp.ones(1)}, optimizer.init(params), params)[0]
    {'w': Array([-0.5], dtype=float32)}
    """
    optax = import_extra("optax", "optax")
    signature = inspect.signature(rule, eval_str=True)
    names = list(signature.parameters)
    gradient = "delta" if "delta" in names else "grad"
    if names[:1] != ["var"] or gradient not in names:
        raise TypeError(f"rule must be an optimizer rule such as train.apply_adam, got {rule!r}")
    slot_names = getattr(signature.return_annotation, "_fields", ())[1:]
    starts = {name: _default_start(rule, name) for name in slot_names}
    if unknown := set(initial or ()) - set(starts):
        raise ValueError(f"initial names {sorted(unknown)}, but the slots are {list(starts)}")
    starts |= initial or {}
    supplied = {"var", *slot_names, gradient, "indices", *_FROM_THE_STEP}.intersection(names)
    signature.bind(**dict.fromkeys(supplied), **settings)

    def init(params: Any) -> RuleState:
        slots = {name: optax.tree.full_like(params, start) for name, start in starts.items()}
        return RuleState(jnp.zeros((), jnp.int32), slots)

    def update(grads: Any, state: RuleState, params: Any = None) -> tuple[Any, RuleState]:
        if params is None:
            raise ValueError("as_optax: update needs the params as its third argument")

        def on_leaf(grad: jax.Array, *variables: jax.Array) -> list[jax.Array]:
            given = _at_step(settings, state.step, supplied, dtypes.accumulator(grad.dtype))
            given |= {"indices": TOUCHED_ROWS} if "indices" in names else {}
            return jax.tree.leaves(rule(*variables, **{gradient: grad}, **given))

        new = jax.tree.map(on_leaf, grads, params, *(state.slots[name] for name in slot_names))
        moved, *slots = (
            jax.tree.map(lambda _, parts, index=index: parts[index], grads, new)
            for index in range(1 + len(slot_names))
        )
        state = RuleState(
            optax.safe_increment(state.step), dict(zip(slot_names, slots, strict=True))
        )
        return optax.tree.sub(moved, params), state

    return optax.GradientTransformation(init, update)


def _default_start(rule: Callable[..., Any], slot: str) -> float:
    sums_squares = slot == "accum" and rule.__name__.endswith(("adagrad", "ftrl"))
    return 0.1 if sums_squares or slot == "gradient_squared_accumulator" else float(slot == "ms")


def _at_step(
    settings: dict[str, Any], step: jax.Array, supplied: set[str], dtype: Any
) -> dict[str, Any]:
    given = {
        name: jnp.asarray(value(step), dtype) if callable(value) else value
        for name, value in settings.items()
    }
    if "beta1_power" in supplied:
        for beta in ("beta1", "beta2"):
            given[f"{beta}_power"] = jnp.asarray(given[beta], dtype) ** (step + 1).astype(dtype)
    return given | ({"global_step": step + 1} if "global_step" in supplied else {})
