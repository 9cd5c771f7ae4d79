"""Branches, loops and calls, of TensorFlow 2 and of TensorFlow 1."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import saved_model
from tests.saved_model.support import (
    as_graph,
    assert_agrees,
    assert_gradients_agree,
    export,
    in_session,
    normal,
)
from tests.support import tensorflow

X = normal(3, 4)


def while_loop(count, body, *start, **options):
    tf = tensorflow()
    step = lambda i, *xs: (i + 1, *tf.nest.flatten(body(i, *xs)))  # noqa: E731
    return tf.while_loop(lambda i, *_: i < count, step, (0, *start), **options)[1:]


def cond(tf, x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.sqrt(tf.reduce_sum(x)) * x, lambda: tf.sin(x))


def case(tf, x):
    index = tf.cast(5 * x[0, 0], tf.int32) - 1
    return tf.switch_case(index, [lambda: x, lambda: 2 * x, lambda: x * x])


def nested(tf, x):
    def outer(_, y):
        return while_loop(2, lambda j, z: tf.cond(j > 0, lambda: z * x, lambda: tf.tanh(z)), y)

    return while_loop(tf.shape(x)[0], outer, x)


def indexed(tf, x):
    return while_loop(4, lambda i, y: tf.tanh(y * x[:, i] + x[..., -1 - i]), x[:, 0])


def scanned(tf, x):
    return tf.scan(lambda a, b: tf.tanh(a + b), x), tf.map_fn(tf.reduce_max, x)


def ending_early(tf, x):
    return tf.while_loop(
        lambda y: tf.norm(y) < 20, lambda y: [1.5 * y + x], [x], maximum_iterations=30
    )


def growing(tf, x):
    shapes = tf.TensorShape([]), tf.TensorShape([None, None])
    return while_loop(3, lambda i, y: tf.concat([y, x[:, : i + 1]], 1), x, shape_invariants=shapes)


def dynamic_array(tf, x):
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    return while_loop(4, lambda i, a: a.write(i, x[:, i] ** 2), array)[0].stack()


def unbounded(tf, x):
    return tf.while_loop(lambda y: tf.norm(y) < 20, lambda y: [1.5 * y + x], [x])


SCANS = [nested, indexed, scanned, ending_early]
DIFFERENTIABLE = [cond, case, *SCANS, growing, dynamic_array]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("function", DIFFERENTIABLE, ids=lambda each: each.__name__)
def test_outputs_and_gradients(function, version):
    tf = tensorflow()
    if version == 2:
        model, _ = as_graph(lambda x: function(tf, x), X)
    else:
        model, _ = in_session(lambda x: function(tf, tf.ensure_shape(x, [None, 4])), x=X)

    def loss(x):
        outputs = model(x)
        return sum(map(jnp.sum, outputs.values())), outputs

    compiled = jax.jit(jax.grad(loss, has_aux=True))
    for x in (X, -X):
        with tf.GradientTape() as tape:
            tape.watch(tensor := tf.constant(x))
            want = tf.nest.flatten(function(tf, tensor))
        gradient, outputs = compiled(x)
        assert_agrees(outputs, want)
        assert_agrees(model(x), want)
        assert_agrees([gradient], [tf.convert_to_tensor(tape.gradient(want, tensor))])
    if function in SCANS:
        program = str(jax.make_jaxpr(model)(X))
        assert "scan[" in program
        assert program.count("tanh") <= 1


@pytest.mark.parametrize("version", [1, 2])
def test_a_loop_without_a_bound_compiles_and_maps(version):
    tf = tensorflow()
    function = lambda x: unbounded(tf, x)  # noqa: E731
    model, want = as_graph(function, X) if version == 2 else in_session(function, x=X)
    mapped = jax.jit(jax.vmap(model))(np.stack([X, X / 100]))
    assert_agrees(jax.tree.map(lambda y: y[0], mapped), want)
    assert_agrees(jax.tree.map(lambda y: y[1], mapped), function(X / 100))


def test_a_loop_reads_and_changes_variables(tmp_path):
    tf = tensorflow()
    weights, turns = tf.Variable(normal(4, 4), name="w"), tf.Variable(0, name="turns")

    def turn(i, y):
        tf.cond(tf.reduce_sum(y) > 0, lambda: turns.assign_add(i), lambda: turns.assign_add(10))
        return tf.tanh(y @ weights)

    function = lambda x: while_loop(5, turn, x)  # noqa: E731
    model = assert_gradients_agree(export(tmp_path, function, X, w=weights, turns=turns), X)
    function(X)
    for call in (model, jax.jit(model)):
        assert call(X, state=model.initial_state)[1] == {"turns": turns.numpy()}


def test_each_turn_and_each_node_draws_its_own_numbers():
    tf = tensorflow()
    noisy = lambda row: tf.stack([row + tf.random.uniform([4]) for _ in range(2)])  # noqa: E731
    model, _ = as_graph(lambda x: tf.map_fn(noisy, 0 * x), X)
    [eager], [compiled], [other] = (
        call(X, key=jax.random.key(seed)).values()
        for call, seed in ((model, 0), (jax.jit(model), 0), (model, 1))
    )
    np.testing.assert_array_equal(eager, compiled)
    assert len(np.unique([eager, other])) == 2 * eager.size
    with pytest.raises(TypeError, match=r"\(RandomUniform\) is random; give key="):
        model(X)


def test_what_only_a_gradient_needs_is_left_out():
    tf = tensorflow()

    def function(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = while_loop(3, lambda _, y: cond(tf, y), x)[0]
        tape.gradient(y, x)
        return y

    model, want = as_graph(function, X)
    assert "scan[" in str(jax.make_jaxpr(model)(X))
    assert_agrees(jax.jit(model)(X), want)


def test_custom_gradients_are_tensorflows(tmp_path):
    tf = tensorflow()
    scale = tf.Variable(normal(4), name="scale")

    @tf.custom_gradient
    def rounded(x):
        inside = tf.cast(tf.abs(x) < 1, x.dtype)
        return tf.round(x), lambda dy: 3 * dy * inside * x

    function = lambda x: tf.nn.silu(rounded(x * scale) + x)  # noqa: E731
    assert_gradients_agree(export(tmp_path, function, X, scale=scale), X)


def test_assertions_raise_eagerly_and_do_not_stop_a_trace(tmp_path, capsys):
    tf = tensorflow()

    def function(x):
        tf.debugging.assert_less(x, 10.0, "too large")
        tf.print("sum", tf.reduce_sum(tf.round(x * 0 + 1)))
        return 2 * x

    model = saved_model.load(export(tmp_path, function, X))
    assert_agrees(jax.jit(model)(X), [2 * X])
    assert_agrees(model(X), [2 * X])
    assert "sum 12" in capsys.readouterr().err
    with pytest.raises(ValueError, match="too large"):
        model(X + 100)
