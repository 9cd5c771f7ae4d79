import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxops as ops
from jaxops import train
from tests.support import assert_close, tensorflow
from tests.table import optimizers
from tests.table.entry import Data

STEPS = 100


@pytest.mark.quick
@pytest.mark.parametrize("tf_op", [r for r in optimizers.RULES if r.startswith("Resource")])
def test_100_steps_follow_tensorflow(tf_op):
    tf, data = tensorflow(), Data(0)
    start, names = optimizers.sample(tf_op, data), optimizers.variables(tf_op)
    gradient = "delta" if "delta" in start else "grad"
    steps = np.arange(1, STEPS + 1)
    changing = {
        gradient: data.normal(STEPS, *start[gradient].shape),
        "indices": data.integers(0, 5, STEPS, 6, dtype=np.int32),
        "beta1_power": np.float32(0.9**steps),
        "beta2_power": np.float32(0.99**steps),
        "global_step": steps,
    }
    changing = {name: values for name, values in changing.items() if name in start}

    def step(held, given):
        new = getattr(ops.raw_ops, tf_op)(**start | dict(zip(names, held, strict=True)) | given)
        return jax.tree.leaves(new), None

    got, _ = jax.lax.scan(step, [start[name] for name in names], changing)
    held = {name: tf.Variable(start[name]) for name in names}
    handles = {name: variable.handle for name, variable in held.items()}
    for index in range(STEPS):
        given = {name: values[index] for name, values in changing.items()}
        getattr(tf.raw_ops, tf_op)(**start | handles | given)
    assert_close(got, [variable.numpy() for variable in held.values()], error_growth=STEPS**0.5)


@pytest.mark.parametrize("width", [3, 64])
def test_many_repeats_and_padding_take_their_turns(width):
    data = Data(0)
    ids = np.where(data.uniform(0, 1, 600) < 0.1, -1, data.rng.zipf(1.3, 600) % 50).astype(np.int32)
    var, accum, grad = (
        data.normal(50, width),
        data.uniform(1, 2, 50, width),
        data.normal(600, width),
    )
    got = jax.jit(train.sparse_apply_adagrad)(var, accum, 0.1, grad, ids)
    var, accum = var.copy(), accum.copy()
    for row, gradient in zip(ids[ids >= 0], grad[ids >= 0], strict=True):
        accum[row] += gradient**2
        var[row] -= 0.1 * gradient / np.sqrt(accum[row])
    assert_close(tuple(got), (var, accum))


@pytest.mark.cpu_form
def test_a_sparse_step_on_donated_tables_copies_none():
    table = jax.ShapeDtypeStruct((10**6, 8), np.float32)

    def step(tables, grad, ids):
        return train.sparse_apply_ftrl(*tables, grad, ids, 0.1, 0.0, 0.0, 0.0, -0.5)

    arguments = (table,) * 3, np.ones((64, 8), np.float32), np.arange(64, dtype=np.int32)
    memory = jax.jit(step, donate_argnums=0).lower(*arguments).compile().memory_analysis()
    assert memory.alias_size_in_bytes == 3 * 8 * 4 * 10**6
    assert memory.temp_size_in_bytes < 2**20


def test_empty_slots_and_zero_gradients_give_finite_derivatives():
    def moved(x):
        adam = train.apply_adam(x, x, x, 0.9, 0.99, 0.1, 0.9, 0.99, 1e-7, x)
        return (adam.var + train.apply_ftrl(x, x, x, x, 0.1, 0.0, 0.0, 0.0, -0.5).var).sum()

    assert np.isfinite(jax.tree.leaves(jax.value_and_grad(moved)(jnp.zeros(())))).all()


def test_python_settings_keep_their_precision_beside_bfloat16():
    zero, one = jnp.zeros(1, jnp.bfloat16), jnp.ones(1, jnp.bfloat16)
    new = train.apply_adam(zero, zero, zero, 0.9, 0.999, 0.5, 0.9, 0.999, 0.0, one)
    assert_close(new.var, -one / 2)


@pytest.mark.parametrize(
    ("rule", "settings", "name", "arguments"),
    [
        (train.apply_adam, dict(beta1=0.9, beta2=0.999, epsilon=1e-8), "Adam", {}),
        (train.apply_rmsprop, dict(rho=0.9, momentum=0.0, epsilon=1e-10), "RMSProp", {}),
        (train.apply_momentum, dict(momentum=0.9), "Momentum", dict(momentum=0.9)),
        (
            train.resource_apply_ftrl,
            dict(l1=0.5, l2=0.0, l2_shrinkage=0.0, lr_power=-0.5),
            "Ftrl",
            dict(l1_regularization_strength=0.5),
        ),
    ],
)
def test_as_optax_keeps_the_trajectory_of_tensorflows_optimizer(rule, settings, name, arguments):
    tf, data = tensorflow(), Data(0)
    params = {"w": data.normal(3, 2), "b": (data.normal(),)}
    grads = jax.tree.map(lambda leaf: data.normal(STEPS, *leaf.shape), params)
    ours = train.as_optax(rule, lr=lambda step: 0.1 / (1 + step.astype(float)), **settings)

    def step(carry, grads):
        updates, state = ours.update(grads, carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), None

    (got, _), _ = jax.lax.scan(step, (params, ours.init(params)), grads)
    held, rate = list(map(tf.Variable, jax.tree.leaves(params))), tf.Variable(0.0)
    theirs = getattr(tf.compat.v1.train, f"{name}Optimizer")(rate, **arguments)
    for index in range(STEPS):
        rate.assign(0.1 / (1 + index))
        given = [tf.constant(leaf[index]) for leaf in jax.tree.leaves(grads)]
        theirs.apply_gradients(zip(given, held, strict=True))
    assert_close(jax.tree.leaves(got), [v.numpy() for v in held], error_growth=STEPS**0.5)


def test_as_optax_with_a_sparse_rule_leaves_rows_without_a_gradient():
    optimizer = train.as_optax(
        train.sparse_apply_momentum, lr=1, momentum=0.5, initial={"accum": 2}
    )
    params = jnp.zeros((2, 2))
    updates, state = optimizer.update(jnp.array([[0, 0], [0, 3.0]]), optimizer.init(params), params)
    assert updates.tolist() == [[0, 0], [-1, -4]]
    assert state.slots["accum"].tolist() == [[2, 2], [1, 4]]


def test_prevent_gradient_gives_its_message():
    with pytest.raises(TypeError, match=r"prevent_gradient: .* it is a label"):
        jax.grad(lambda x: train.prevent_gradient(x, message="it is a label"))(1.0)
