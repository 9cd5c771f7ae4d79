"""XLA's CPU scatter goes wrong where its indices are the very value that it updates."""

import itertools

import jax
import numpy as np

from tests.compiler import UNOPTIMIZED
from tests.every_op.support import (
    TRACEABLE,
    element,
    jaxprs_in,
    quick_jit,
    retyped,
    stacked,
    traceable,
)
from tests.table.entry import for_each


def with_integers(entry, seed=0):
    """The op with `int32` for its floats if it takes that, since the indices have that type."""
    function, arrays = traceable(entry, seed=seed)
    integers = retyped(arrays, np.float32, lambda x: np.asarray(3 * x).astype(np.int32))
    try:
        return function, integers, jax.make_jaxpr(function)(integers)
    except (TypeError, ValueError):
        return function, arrays, jax.make_jaxpr(function)(arrays)


def scatters_of_integers(jaxpr):
    return [
        equation
        for _, inner in jaxprs_in(jaxpr)
        for equation in inner.eqns
        if equation.primitive.name.startswith("scatter")
        if equation.invars[0].aval.dtype.kind in "iu"
    ]


def could_update_its_indices(scatter):
    """Whether the two have one type, and one size now or under some `vmap`."""
    operand, indices = (variable.aval for variable in scatter.invars[:2])
    return operand.dtype == indices.dtype and indices.size % max(operand.size, 1) == 0


def pairs_of_one_type(arrays):
    plain = {name: jax.typeof(x) for name, x in arrays.items() if isinstance(x, np.ndarray)}
    return [(a, b) for a, b in itertools.combinations(plain, 2) if plain[a] == plain[b]]


@for_each(TRACEABLE, "scatter")
def test_scatters(entry):
    function, arrays, traced = with_integers(entry)
    scatters = scatters_of_integers(traced.jaxpr)
    assert list(filter(could_update_its_indices, scatters)) == []
    if not scatters:
        return
    name, pairs = list(arrays)[-1], pairs_of_one_type(arrays)
    last = [arrays[name], with_integers(entry, seed=1)[1][name]]

    @jax.jit(compiler_options=UNOPTIMIZED)  # `quick_jit` avoids the emitter with the fault.
    def program(arrays_traced, batch):
        mapped = jax.vmap(lambda x: function(arrays | {name: x}))(batch)
        return mapped, [function(arrays_traced | {b: arrays_traced[a]}) for a, b in pairs]

    mapped, with_one_array = program(arrays, stacked(*last))
    apart = quick_jit(function)
    for index, x in enumerate(last):
        entry.assert_close(element(mapped, index), apart(arrays | {name: x}))
    for got, (a, b) in zip(with_one_array, pairs, strict=True):
        entry.assert_close(got, apart(arrays | {b: arrays[a].copy()}))
