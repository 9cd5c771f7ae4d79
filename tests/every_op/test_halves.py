"""No op adds up many 16-bit floats in 16 bits, in its result or in its gradient."""

import math

import jax.numpy as jnp
import numpy as np

from tests.every_op.support import (
    TRACEABLE,
    floats_of,
    jaxprs_in,
    retyped,
    traceable,
    with_gradient,
)
from tests.table.entry import for_each

# XLA accumulates matrix products and convolutions in `float32` by itself.
SUMS = {"cumsum", "reduce_sum", "reduce_window_sum", "scatter-add", "select_and_scatter_add"}


def is_long_sum(equation):
    if equation.primitive.name == "reduce_sum":
        return math.prod(equation.invars[0].aval.shape[i] for i in equation.params["axes"]) > 1
    return equation.primitive.name in SUMS and not equation.params.get("unique_indices")


def only_sets(equation, body):
    """Whether it is how JAX differentiates a scatter that sets.

    That scatters the updates' numbers to find each place's winner, zeroes all else, and adds.
    """
    if equation.primitive.name != "scatter-add":
        return False
    operand, places, updates = equation.invars
    masked = [e.outvars[0] for e in body.eqns if e.primitive.name == "select_n"]
    return all(any(term is x for x in masked) for term in (operand, updates)) and any(
        e.primitive.name == "scatter" and e.invars[1] is places for e in body.eqns
    )


def adds_to_a_carry(equation, holder, body):
    return (
        holder in ("scan", "while")
        and equation.primitive.name in ("add", "add_any")
        and any(equation.outvars[0] is output for output in body.outvars)
        and any(term is carry for term in equation.invars for carry in body.invars)
    )


def sums_in_16_bits(jaxpr):
    return [
        equation
        for holder, inner in jaxprs_in(jaxpr)
        for equation in inner.eqns
        if is_long_sum(equation) or adds_to_a_carry(equation, holder, inner)
        if equation.outvars[0].aval.dtype == jnp.bfloat16 and not only_sets(equation, inner)
    ]


@for_each(TRACEABLE, "halves")
def test_halves_are_summed_in_float32(entry):
    for changes in [None, *entry.variants]:
        function, arrays = traceable(entry, changes)
        if all(x.dtype != np.float32 for x in floats_of(arrays)):
            continue
        halves = retyped(arrays, np.float32, lambda x: x.astype(jnp.bfloat16))
        try:
            jaxpr = with_gradient(entry, function, halves)
        except TypeError as error:
            assert str(error).startswith(f"{entry.function.__name__}: ")  # noqa: PT017
            return  # It refuses 16-bit floats.
        assert sums_in_16_bits(jaxpr) == []
