"""Arithmetic on shapes stays static under a trace, with known sizes and with symbolic ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close

X = np.arange(30, dtype=np.float32).reshape(5, 3, 2)

PORTED = {
    "shape": lambda _, s: s,
    "size": lambda x, _: ops.size(x) + jnp.int32(0),
    "product": lambda x, s: ops.reshape(x, [ops.reduce_prod(s)]),
    "tail": lambda x, s: ops.reshape(x, [-1, ops.reduce_prod(s[1:])]),
    "concat": lambda x, s: ops.reshape(x, ops.concat([s[:1], [-1]], 0)),
    "stack": lambda x, s: ops.reshape(x, ops.stack([s[0] * 3, 2])),
    "unstack": lambda _, s: ops.ones(ops.unstack(s)[:2]),
    "gather": lambda x, s: ops.tile(x[:1], [ops.gather(s, 0), 1, 1]),
    "index": lambda _, s: ops.ones([ops.strided_slice(s, [0], [1], shrink_axis_mask=1)]),
    "operators": lambda _, s: ops.zeros((ops.multiply(s, 2) + 1)[::-1]),
    "halved": lambda _, s: ops.ones([ops.maximum(s[0], 2), ops.math.floor_div(s[0] + 1, 2)]),
    "cast": lambda x, s: ops.fill(ops.cast(s, np.int64), x[0, 0, 1]) / ops.cast(s[0], np.float32),
    "range": lambda _, s: ops.range(s[0]),
    "equal": lambda _, s: ops.equal(s, 5),
    "pad": lambda x, s: ops.pad(x, [[0, s[0]], [1, 1], [0, 0]]),
    "slice": lambda x, s: ops.slice(x, [1, 1, 0], [s[0] - 1, -1, 2]),
    "broadcast": lambda _, s: ops.broadcast_to(1.0, ops.broadcast_dynamic_shape(s, [1, 2])),
    "mean": lambda x, _: ops.reduce_mean(ops.cast(ops.add(x, x), np.int32), 0),
}


def ported(x):
    return {name: function(x, ops.shape(x)) for name, function in PORTED.items()}


def exported(function):
    serialized = jax.export.export(jax.jit(function))(
        ops.placeholder("f4", [None, 3, 2])
    ).serialize()
    return jax.export.deserialize(serialized).call


@pytest.mark.parametrize("transform", [jax.jit, exported])
def test_ported_arithmetic_on_shapes(transform):
    assert_close(transform(ported)(X), ported(X))


@pytest.mark.parametrize("batch", [1, 4, 5])
def test_strided_slices_of_a_symbolic_axis(batch):
    indices = np.s_[1:, :2, :-1, ::2, ::-1, 1:3, -2:, ::-2, : 2**31 - 1]

    def slices(x):
        return [
            ops.strided_slice(
                x,
                [index.start or 0],
                [index.stop or 0],
                [index.step or 1],
                begin_mask=int(index.start is None),
                end_mask=int(index.stop is None),
            )
            for index in indices
        ]

    assert_close(exported(slices)(X[:batch]), [X[:batch][index] for index in indices])


def test_an_index_beyond_a_symbolic_size_reads_nan():
    third = exported(lambda x: ops.strided_slice(x, [2], [3], shrink_axis_mask=1))
    assert_close(third(X), X[2])
    assert np.isnan(third(X[:2])).all()


def test_only_small_integers_and_bools_from_concrete_arguments_are_numpy():
    def program(traced):
        assert type(ops.range(64)) is type(ops.less(1, 2)) is np.ndarray
        assert type(ops.nn.top_k([1.0, 2.0], 1).indices) is np.ndarray
        for result in (ops.range(65), ops.add(1.0, 2.0), ops.add(traced, 1)):
            assert isinstance(result, jax.Array)

    jax.eval_shape(program, 1)
    assert isinstance(ops.range(3), jax.Array)
