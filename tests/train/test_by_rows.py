import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxops import train
from tests.devices.meshes import largest_message, on_both_axis_types, row_sharding
from tests.support import assert_close
from tests.table.entry import Data

OPTIMIZERS = {
    "adam": optax.adam(0.1),
    "adamw": optax.adamw(optax.linear_schedule(0.1, 0.0, 5), mu_dtype=jnp.bfloat16),
    "clipped": optax.chain(optax.clip_by_global_norm(1.0), optax.adagrad(0.1)),
    "injected": optax.inject_hyperparams(optax.sgd)(0.1, momentum=0.9),
}
IDS = np.int32([[3, -1, 0], [3, 3, 7]])
TABLE = jax.ShapeDtypeStruct((2_000_000, 16), np.float32)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_touched_rows_follow_optax_and_the_others_stay(name):
    optimizer, rows, d = OPTIMIZERS[name], train.by_rows(OPTIMIZERS[name]), Data(0)
    table = d.normal(8, 2)
    state = rows.init(table)

    @jax.jit
    @jax.numpy_dtype_promotion("standard")
    def densely(table, state, ids, gradient):
        weights = jax.nn.one_hot(ids, 8).reshape(-1, 8)
        updates, new = optimizer.update(weights.T @ gradient.reshape(-1, 2), state, table)
        return jax.tree.map(
            lambda new, old: jnp.where(weights.any(0)[:, None], new, old) if new.ndim else new,
            (table + updates, new),
            (table, state),
        )

    for ids in (IDS, IDS[::-1] // 2, IDS):
        gradient = d.normal(2, 3, 2)
        want = densely(table, state, ids, gradient)
        gradient[ids < 0] = np.nan
        with jax.numpy_dtype_promotion("standard"):
            table, state = rows.apply(table, state, ids, gradient)
        assert_close((table, state), want)


@pytest.mark.cpu_form
@jax.numpy_dtype_promotion("standard")
def test_a_donated_step_does_not_copy_the_table():
    rows, ids = train.by_rows(optax.adam(0.1)), np.arange(4096, dtype=np.int32)
    arguments = TABLE, jax.eval_shape(rows.init, TABLE), ids, np.ones((4096, 16), np.float32)
    compiled = jax.jit(rows.apply, donate_argnums=(0, 1)).lower(*arguments).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 4 * 2**20


@pytest.mark.cpu_form
@pytest.mark.parametrize("rule", [train.sparse_apply_adagrad, train.apply_adagrad])
def test_as_optax_needs_no_more_memory_than_optax(rule):
    def temporaries(optimizer):
        def step(table, state, gradient):
            updates, state = optimizer.update(gradient, state, table)
            return optax.apply_updates(table, updates), state

        arguments = TABLE, jax.eval_shape(optimizer.init, TABLE), TABLE
        compiled = jax.jit(step, donate_argnums=(0, 1)).lower(*arguments).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert temporaries(train.as_optax(rule, lr=0.1)) <= temporaries(optax.adagrad(0.1)) + 2**21


@on_both_axis_types
@pytest.mark.parametrize("is_told", [False, True])
def test_a_sharded_table_is_never_gathered(axis_type, is_told):
    sharding, d, optimizer = row_sharding(axis_type), Data(0), OPTIMIZERS["clipped"]
    table, ids, gradient = d.normal(4000, 2), IDS * 500 + (IDS < 0) * 499, d.normal(2, 3, 2)
    plain = train.by_rows(optimizer)
    rows = train.by_rows(optimizer, sharding=sharding if is_told else None)
    spread = jax.device_put(table, sharding.named)
    compiled = jax.jit(rows.apply).lower(spread, rows.init(spread), ids, gradient).compile()
    got = compiled(spread, rows.init(spread), ids, gradient)
    assert_close(got, plain.apply(table, plain.init(table), ids, gradient))
    assert {x.sharding.shard_shape(x.shape) for x in jax.tree.leaves(got)} == {(1000, 2)}
    assert 0 < largest_message(compiled) <= gradient.size


@pytest.mark.quick
@jax.numpy_dtype_promotion("standard")
def test_refusals():
    rows, table = train.by_rows(optax.adam(0.1)), np.ones((4, 200), np.float32)
    state, lars = rows.init(table), train.by_rows(optax.lars(0.1))
    for call, message in [
        (lambda: train.by_rows(optax.adam), "must be an optax.GradientTransformation"),
        (lambda: train.by_rows(optax.adafactor(0.1)).init(table), "element by element"),
        (lambda: lars.apply(table, lars.init(table), [0], table[:1]), "as a trust ratio does"),
        (lambda: rows.apply(table, state, [4], table[:1]), "by_rows.apply: id 4 is out of range"),
        (lambda: rows.apply(table, state, [-2], table[:1]), "only -1 is skipped"),
        (lambda: rows.apply(table, state, [0], table), r"gradient must have shape \(1, 200\)"),
        (lambda: rows.apply(table[:2], state, [0], table[:1]), "state must be what init gave"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
