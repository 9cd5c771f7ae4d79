"""Forward mode and transposition for a `jax.custom_vjp`, which has neither.

A linear map is hidden in a primitive. JAX can run that, which is forward mode, or transpose it,
which calls the `custom_vjp`'s own rule. So reverse mode stays as it was tuned.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

Function: TypeAlias = Callable[..., jax.Array]
Places: TypeAlias = tuple[int, ...]


def bilinear(function: Function, first: Sequence[int], second: Sequence[int]) -> Function:
    """A `custom_vjp` that is linear in two groups of operands, with every mode of derivative.

    The operands are arrays, of which only those in the groups are floats. Keywords are static.
    """

    def adapted(*operands: jax.Array, **options: Any) -> jax.Array:
        def apply(*operands: jax.Array) -> jax.Array:
            return function(*operands, *options.values())

        def pull(cotangent: jax.Array, operands: Sequence[Any], places: Places) -> Any:
            return jax.vjp(*with_only(places, apply, operands))[1](cotangent)[0]

        return _Linear(apply, pull, (tuple(first), tuple(second)))(*operands)

    return adapted


def nonlinear(function: Function, bare: Function) -> Function:
    """`bilinear` for any other `custom_vjp`. Forward mode differentiates `bare` in its place."""

    def adapted(*operands: jax.Array, **options: Any) -> jax.Array:
        def reverse(*operands: jax.Array) -> jax.Array:
            return function(*operands, *options.values())

        def forward(*operands: jax.Array) -> jax.Array:
            return bare(*operands, *options.values())

        both = jax.custom_jvp(reverse)
        both.defjvp(functools.partial(_pushed, reverse, forward), symbolic_zeros=True)
        return both(*operands)

    return adapted


def transposable(function: Function, x: jax.Array, *others: jax.Array) -> jax.Array:
    """`function(x, *others)`, which is linear in `x` in a way that JAX cannot transpose."""

    def pull(cotangent: jax.Array, operands: Sequence[Any], places: Places) -> Any:
        if places != (0,):
            raise TypeError("linear_transpose: the op is linear only in its first operand")
        return jax.vjp(*with_only(places, function, operands))[1](cotangent)[0]

    return _Linear(function, pull, groups=())(x, *others)


def with_only(places: Places, function: Any, operands: Sequence[Any]) -> tuple[Any, list[Any]]:
    """`function` as one of a list of the operands at `places`, and that list."""

    def of_some(chosen: list[Any]) -> Any:
        return function(*_replaced(operands, places, chosen))

    return of_some, [operands[place] for place in places]


def pushed_forward(function: Any, operands: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """The tangent of `function`. An operand whose tangent is symbolically zero takes no part."""
    places = _moving(tangents)
    of_some, chosen = with_only(places, function, operands)
    return jax.jvp(of_some, (chosen,), ([tangents[place] for place in places],))[1]


def _pushed(reverse: Function, forward: Function, primals: Any, tangents: Any) -> Any:
    places = _moving(tangents)
    result, pullback = jax.vjp(*with_only(places, reverse, primals))
    residuals, structure = jax.tree.flatten(pullback)
    count = len(primals)
    start = count + len(residuals)

    def apply(*operands: jax.Array) -> jax.Array:
        of_some, chosen = with_only(places, forward, operands[:count])
        return jax.jvp(of_some, (chosen,), (list(operands[start:]),))[1]

    def pull(cotangent: jax.Array, operands: Sequence[Any], wanted: Places) -> Any:
        (cotangents,) = jax.tree.unflatten(structure, operands[count:start])(cotangent)
        return [cotangents[place - start] for place in wanted]

    linear = _Linear(apply, pull, (tuple(range(start, start + len(places))),))
    return result, linear(*primals, *residuals, *(tangents[place] for place in places))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _Linear:
    """`apply` is linear in each of the `groups` of operands, and `pull` transposes it by some."""

    apply: Function
    pull: Callable[[jax.Array, Sequence[Any], Places], Sequence[jax.Array]]
    groups: tuple[Places, ...]

    def __call__(self, *operands: jax.Array) -> jax.Array:
        return _linear_p.bind(*operands, linear=self, jaxpr=jax.make_jaxpr(self.apply)(*operands))


def _moving(tangents: Sequence[Any]) -> Places:
    return tuple(
        place
        for place, tangent in enumerate(tangents)
        if not isinstance(tangent, SymbolicZero | ad.Zero) and tangent.dtype != jax.dtypes.float0
    )


def _replaced(operands: Sequence[Any], places: Places, others: Sequence[Any]) -> list[Any]:
    new = dict(zip(places, others, strict=True))
    return [new.get(place, operand) for place, operand in enumerate(operands)]


def _evaluate(*operands: jax.Array, **params: Any) -> jax.Array:
    return jaxpr_as_fun(params["jaxpr"])(*operands)[0]


def _differentiate(operands: Any, tangents: Any, *, linear: _Linear, jaxpr: Any) -> Any:
    bind = functools.partial(_linear_p.bind, linear=linear, jaxpr=jaxpr)
    others, terms = list(tangents), []
    for group in linear.groups:
        if set(group) & set(_moving(tangents)):
            moved = [ad.instantiate_zeros(tangents[place]) for place in group]
            terms.append(bind(*_replaced(operands, group, moved)))
        others = _replaced(others, group, [ad.Zero(jax.typeof(operands[place])) for place in group])
    if _moving(others):
        terms.append(pushed_forward(linear.apply, operands, others))
    result = bind(*operands)
    return result, functools.reduce(jnp.add, terms or [jnp.zeros_like(result)])


def _transpose(cotangent: Any, *operands: Any, **params: Any) -> list[Any]:
    places = tuple(place for place, x in enumerate(operands) if ad.is_undefined_primal(x))
    nothing = [None] * len(operands)
    if isinstance(cotangent, ad.Zero):
        return nothing
    zeros = [ad.zeros_like_aval(operands[place].aval) for place in places]
    pulled = params["linear"].pull(cotangent, _replaced(operands, places, zeros), places)
    return _replaced(nothing, places, pulled)


def _batch(operands: Any, axes: Any, **params: Any) -> tuple[jax.Array, int]:
    linear = params["linear"]
    apply = jax.vmap(linear.apply, tuple(axes))

    def pull(cotangent: jax.Array, operands: Sequence[Any], places: Places) -> Any:
        each = jax.vmap(lambda g, *xs: linear.pull(g, xs, places), (0, *axes))(cotangent, *operands)
        return [
            part.sum(0) if axes[place] is None else jnp.moveaxis(part, 0, axes[place])
            for place, part in zip(places, each, strict=True)
        ]

    return _Linear(apply, pull, linear.groups)(*operands), 0


class _Opaque(Primitive):
    def is_high(self, *_: Any, **__: Any) -> bool:
        """JAX need not rewrite the `custom_vjp` inside before lowering, which does that itself."""
        return False


_linear_p = _Opaque("linear_map")
_linear_p.def_impl(_evaluate)
_linear_p.def_abstract_eval(lambda *_, **params: params["jaxpr"].out_avals[0])
mlir.register_lowering(_linear_p, mlir.lower_fun(_evaluate, multiple_results=False))
ad.primitive_jvps[_linear_p] = _differentiate
ad.primitive_transposes[_linear_p] = _transpose
batching.primitive_batchers[_linear_p] = _batch
