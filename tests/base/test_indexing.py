"""The one scatter, and sums of 16-bit floats."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close


def test_indices_that_equal_the_zeros_that_they_update():
    totals = jax.jit(jax.vmap(lambda v: ops.scatter_nd([[0]] * 3, v, [1])))
    assert totals(jnp.array([[1, 2, 4]] * 3)).tolist() == [[7]] * 3


def test_indices_that_are_the_array_that_they_update(x64):
    invert = jax.jit(lambda p: ops.tensor_scatter_update(p, p, jnp.arange(4)[:, None]))
    result = invert(jnp.array([[1], [2], [3], [0]]))
    assert (result.ravel().tolist(), result.itemsize) == ([3, 0, 1, 2], 8 if x64 else 4)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16])
def test_gradients_of_repeated_halves(dtype):
    ids, one = np.zeros(4096, np.int32), jnp.ones(1, dtype)
    uses = [
        lambda x: ops.gather(x, ids),
        lambda x: ops.gather_nd(x, ids[:, None]),
        lambda x: ops.add(ids.astype(dtype), x),
        lambda x: ops.tile(x, [4096]),
        lambda x: ops.fill([4096], x[0]),
    ]
    gradients = jax.jit(lambda x: [jax.grad(lambda x, f=f: f(x).sum())(x) for f in uses])(one)
    assert [float(gradient[0]) for gradient in gradients] == [4096] * len(uses)


@pytest.mark.parametrize("rows", [8, 100_000])
def test_halves_added_to_a_short_and_to_a_long_table(rows):
    ids = jnp.array([5] * 4096 + [-1, rows, 7])[:, None]
    table, ones = jnp.zeros((rows, 2), jnp.bfloat16), jnp.ones((len(ids), 2), jnp.bfloat16)

    @jax.jit
    def with_gradients(ids):
        result, pullback = jax.vjp(lambda t, u: ops.tensor_scatter_add(t, ids, u), table, ones)
        return result, pullback(table + 1)

    want = table.at[5].set(4096).at[7].set(1), (table + 1, ones.at[-3:-1].set(0))
    assert_close(with_gradients(ids), want, exact=True)


def test_the_nan_of_a_fault_survives_an_exponential():
    @jax.jit
    def exponentials(table, ids):
        faulty = [
            ops.gather(table, ids)[1],
            ops.gather(table, ids[1], 1),
            ops.gather_nd(table, ids[1:, None]),
            ops.slice(table, ids, [2, 32]),
            ops.clip_by_value(table, table[0, 0], -table[0, 0]),
            ops.sparse.SparseTensor(ids[None], table[0, :1], (2, 2)).to_dense(),
        ]
        return ops.exp(ops.gather(table, ids)), list(map(ops.exp, faulty))

    rows, others = exponentials(jnp.ones((3, 64)), jnp.array([0, 99]))
    assert np.isfinite(rows[0]).all()
    assert all(np.isnan(x).all() for x in (rows[1], *others))
