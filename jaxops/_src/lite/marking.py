"""Lets a layer or a model stand in a jaxpr as itself, while `convert` traces a function."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, TypeVar

import jax

from jaxops._src.base.tracing import is_traced

Result = TypeVar("Result")

SAME_INTEGERS = "same integers"
"""In place of a builtin, for a step that only changes how JAX holds a tensor."""
MODEL = "model"

converting = jax.make_user_context(False)
"""It is a part of the key of `jit`'s cache, so that no other trace is taken for this one."""


@dataclasses.dataclass(frozen=True, eq=False)
class Mark:
    """The equation's inputs are the leaves of `structure`: the operands and the result's params."""

    builtin: str
    options: dict[str, Any]
    structure: Any
    results: list[Any]


def marked(result: Result, builtin: str, *operands: Any, **options: Any) -> Result:
    """`result`, which is arrays or a `QuantizedTensor`, as the output of a builtin.

    For `convert`, one equation takes the place of all that has computed it.
    """
    if not converting.value:
        return result
    params = getattr(result, "params", None)
    leaves, structure = jax.tree.flatten((operands, params))
    if not is_traced(*leaves):
        return result
    arrays, outer = jax.tree.flatten(result)
    count = len(arrays) if params is None else 1
    mark = Mark(builtin, options, structure, [jax.typeof(array) for array in arrays[:count]])
    return jax.tree.unflatten(outer, [*_primitive().bind(*leaves, mark=mark), *arrays[count:]])


@functools.cache
def _primitive() -> Any:
    from jax.extend.core import Primitive
    from jax.interpreters import ad, batching

    def refuse(*_: Any, mark: Mark) -> Any:
        raise TypeError(f"a {mark.builtin} of lite cannot be converted under vmap or grad")

    primitive = Primitive("lite_layer")
    primitive.multiple_results = True
    primitive.def_abstract_eval(lambda *_, mark: mark.results)
    ad.primitive_jvps[primitive] = batching.primitive_batchers[primitive] = refuse
    return primitive
