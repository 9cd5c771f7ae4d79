"""Turns an entry into a function of its arrays, a loss, or a jaxpr."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params

from tests.compiler import QUICKEST
from tests.support import is_inexact
from tests.table import ENTRIES
from tests.table.entry import split_arrays, transformed

TRACEABLE = transformed(ENTRIES)

# For the tests of what JAX makes of an op, since `test_jit` and the eager calls already show what
# the whole compiler does to it.
quick_jit = functools.partial(jax.jit, compiler_options=QUICKEST)


def traceable(entry, changes=None, seed=0):
    """The op as a function of its array arguments alone, and those arguments."""
    arrays, static = split_arrays(entry.traced_arguments(entry.arguments(changes, seed)))
    return lambda arrays: entry.function(**arrays, **static), arrays


def stacked(*trees):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def element(tree, index):
    return jax.tree.map(lambda leaf: np.asarray(leaf)[index], tree)


def weights_for(outputs):
    """A different factor for each element of the float arrays `outputs`."""
    for number, output in enumerate(outputs):
        dtype = np.dtype(getattr(output.dtype, "name", output.dtype))
        angles = np.arange(np.prod(output.shape, dtype=int)).reshape(output.shape) + number
        yield np.asarray(np.exp(1j * angles) if dtype.kind == "c" else np.cos(angles), dtype)


def weighted_sum(outputs, total=lambda x: jnp.sum(x.real), power=1):
    """A scalar that depends differently on each float among `outputs`."""
    pairs = zip(outputs, weights_for(outputs), strict=True)
    return sum(total(output**power * weights) for output, weights in pairs)


def floats_of(tree):
    return [leaf for leaf in jax.tree.leaves(tree) if is_inexact(leaf)]


def with_floats(tree, floats):
    supply = iter(floats)
    return jax.tree.map(lambda leaf: next(supply) if is_inexact(leaf) else leaf, tree)


def as_loss(function, arguments, power=1):
    """A scalar as a function of the float leaves of `arguments`."""
    return lambda floats: weighted_sum(
        floats_of(function(with_floats(arguments, floats))), power=power
    )


def retyped(arguments, old, new):
    """`arguments`, with `new(array)` in place of each NumPy array of the dtype `old`."""

    def replaced(leaf):
        is_old = isinstance(leaf, np.ndarray | np.generic) and leaf.dtype == old
        return new(leaf) if is_old else leaf

    return jax.tree.map(replaced, arguments)


def jaxprs_in(jaxpr):
    """`jaxpr` and those inside it, each with the name of the primitive that holds it."""
    pending = [(None, jaxpr)]
    for _, outer in pending:
        for equation in outer.eqns:
            pending += [(equation.primitive.name, j) for j in jaxprs_in_params(equation.params)]
    return pending


def with_gradient(entry, function, arrays):
    """The jaxpr of the op and of its gradient, without what neither needs."""

    def both(arrays):
        if not entry.differentiable:
            return function(arrays)
        floats = floats_of(arrays)
        outputs, pullback = jax.vjp(lambda f: floats_of(function(with_floats(arrays, f))), floats)
        return function(arrays), pullback(outputs)

    jaxpr = jax.make_jaxpr(both)(arrays).jaxpr
    return jax.interpreters.partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0]
