"""The tests that every op gets from its entry in `tests/table`: JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np

from tests import compiler
from tests.every_op.support import (
    TRACEABLE,
    as_loss,
    element,
    floats_of,
    quick_jit,
    stacked,
    traceable,
    weighted_sum,
    weights_for,
    with_floats,
)
from tests.support import (
    assert_close,
    from_tensorflow,
    tensorflow,
    to_tensorflow,
)
from tests.table.entry import for_each, in_each_mode, of_kind, split_arrays


def directional_difference(function, point, direction, step):
    ahead, behind = (
        function([x + sign * step * d for x, d in zip(point, direction, strict=True)])
        for sign in (1, -1)
    )
    return jax.tree.map(lambda a, b: (np.asarray(a) - np.asarray(b)) / (2 * step), ahead, behind)


def random_like(floats):
    rng = np.random.default_rng(1)
    turns = [0.6 + 0.8j if np.iscomplexobj(x) else 1 for x in floats]
    pairs = zip(floats, turns, strict=True)
    return [np.asarray(rng.uniform(0.5, 1, np.shape(x)) * turn, x.dtype) for x, turn in pairs]


def in_precision(floats, dtype):
    return [
        np.asarray(x, np.result_type(dtype, 1j) if np.iscomplexobj(x) else dtype) for x in floats
    ]


def differences_for(entry):
    """The type to take differences in, their step, and how close they come."""
    return (np.float32, 5e-3, 2e-3) if entry.float32_inside else (np.float64, 1e-6, 1e-6)


DIFFERENTIABLE = [entry for entry in TRACEABLE if entry.differentiable]


@for_each(TRACEABLE)
def test_jit(entry):
    """The main sample goes through the optimizer, as all variants of an exact op do."""
    variants = {False: [], True: []}
    for changes, x64 in in_each_mode(entry, [entry.empty, *entry.variants, *entry.beyond]):
        with jax.enable_x64(x64):
            function, arrays = traceable(entry, changes)
            if entry.exact or (changes is None and not x64):
                entry.assert_close(jax.jit(function)(arrays), function(arrays))
            else:
                variants[x64].append((function, arrays))
    compiler.set_effort(jax.default_backend() != "cpu")
    for x64, calls in variants.items():
        with jax.enable_x64(x64):
            for got, (function, arrays) in zip(in_one_program(calls), calls, strict=True):
                entry.assert_close(got, function(arrays))


def in_one_program(calls):
    def program(arguments):
        return [function(arrays) for (function, _), arrays in zip(calls, arguments, strict=True)]

    return quick_jit(program)([arrays for _, arrays in calls]) if calls else []


@for_each(TRACEABLE)
def test_vmap_and_scan(entry):
    function, first = traceable(entry)
    samples = [first, traceable(entry, seed=1)[1]]

    @quick_jit
    def both(batch):
        return jax.vmap(function)(batch), jax.lax.map(function, batch)

    for results in both(stacked(*samples)):
        for index, sample in enumerate(samples):
            entry.assert_close(element(results, index), function(sample))


@for_each(TRACEABLE)
def test_shard_map(entry):
    """One argument differs between devices and the others are shared, in the gradient too."""
    function, shared = traceable(entry)
    name = max(shared, key=lambda name: sum(map(np.size, jax.tree.leaves(shared[name]))))
    shards = [shared[name], traceable(entry, seed=1)[1][name]]
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], ("devices",))

    def alone(shard, shared):
        result = function(shared | {name: shard})
        return jnp.asarray(weighted_sum(floats_of(result)), float), result

    @jax.shard_map(mesh=mesh, in_specs=(jax.P("devices"), jax.P()), out_specs=jax.P("devices"))
    def on_each_device(shard, shared):
        result = alone(jax.tree.map(lambda leaf: leaf[0], shard), shared)
        return jax.tree.map(lambda leaf: leaf[None], result)

    def differentiated(mapped):
        def program(*arguments):
            def loss(floats):
                losses, result = mapped(*with_floats(arguments, floats))
                return losses.sum(), result

            floats = floats_of(arguments)
            if not entry.differentiable:
                return [], loss(floats)[1]
            return jax.grad(loss, has_aux=True)(floats)

        return quick_jit(program)

    gradients, results = differentiated(on_each_device)(stacked(*shards), shared)
    if entry.differentiable:
        in_turn, own = differentiated(alone), len(floats_of(shards[0]))
        slopes, want = zip(*(in_turn(shard, shared) for shard in shards), strict=True)
        slopes = stacked(*slopes)
        slopes[own:] = [both.sum(0) for both in slopes[own:]]
    else:  # These eager calls are compiled already.
        slopes, want = [], [function(shared | {name: shard}) for shard in shards]
    got = [element(results, index) for index in range(2)]
    assert_close((got, gradients), (list(want), slopes), error_growth=entry.error_growth)


@for_each(TRACEABLE)
def test_export(entry):
    function, arrays = traceable(entry)
    exported = jax.export.export(jax.jit(function), platforms=["cpu", "cuda", "tpu"])(arrays)
    restored = jax.export.deserialize(exported.serialize())
    assert not restored.ordered_effects + restored.unordered_effects
    entry.assert_close(quick_jit(restored.call)(arrays), function(arrays))


@for_each(of_kind(DIFFERENTIABLE, "device"), "tensorflow_gradient")
def test_gradient_matches_tensorflow(entry):
    tf = tensorflow()
    arrays, static = split_arrays(entry.arguments())
    sources = [tf.constant(leaf) for leaf in floats_of(arrays)]
    arguments = with_floats(arrays, sources) | static
    converted = {name: to_tensorflow(value, entry.quantized) for name, value in arguments.items()}
    with tf.GradientTape() as tape:
        tape.watch(sources)
        outputs = tf.nest.flatten(entry.call_tensorflow(tf, converted))
        floats = [t for t in outputs if t.dtype.is_floating or t.dtype.is_complex]
        total = weighted_sum(floats, lambda x: tf.reduce_sum(tf.math.real(x)))
    theirs = tape.gradient(total, sources)
    assert any(gradient is not None for gradient in theirs)
    ours, pullback = jax.vjp(
        lambda floats: floats_of(entry.raw(**with_floats(arrays, floats), **static)),
        floats_of(arrays),
    )
    for got, want in zip(*pullback(list(weights_for(ours))), theirs, strict=True):
        if want is not None:
            # For a complex input, TensorFlow's convention is the conjugate of JAX's.
            assert_close(np.conj(got), from_tensorflow(want), error_growth=entry.error_growth)
        elif entry.straight_through:
            assert not np.any(got)


@for_each(entry for entry in DIFFERENTIABLE if not entry.straight_through)
def test_gradient_matches_differences(entry):
    dtype, step, tolerance = differences_for(entry)
    with jax.enable_x64(True):
        function, arrays = traceable(entry)
        point = in_precision(floats_of(arrays), dtype)
        both = quick_jit(jax.value_and_grad(as_loss(function, arrays)))
        gradients = both(point)[1]
        for index, along in enumerate(random_like(point)):
            direction = [along if i == index else np.zeros_like(x) for i, x in enumerate(point)]
            slope = directional_difference(lambda x: both(x)[0], point, direction, step)
            np.testing.assert_allclose(
                np.sum(np.asarray(gradients[index]) * along).real, slope, tolerance, tolerance
            )


@for_each(DIFFERENTIABLE)
def test_forward_mode_and_second_derivative(entry):
    dtype, step, tolerance = differences_for(entry)
    with jax.enable_x64(True):
        function, arrays = traceable(entry)
        point = in_precision(floats_of(arrays), dtype)
        direction = random_like(point)
        loss = as_loss(function, arrays, power=2)
        gradient = jax.jit(jax.grad(loss))

        @quick_jit
        def hessian_products(point):
            at_point, forward = jax.jvp(gradient, (point,), (direction,))
            slope = jax.jvp(loss, (point,), (direction,))[1]
            return at_point, slope, forward, jax.vjp(gradient, point)[1](direction)[0]

        at_point, slope, forward, reverse = hessian_products(point)
        expected = reverse
        if not entry.straight_through:
            expected = directional_difference(
                lambda x: hessian_products(x)[0], point, direction, step
            )
    terms = [
        np.sum(np.asarray(g) * along).real for g, along in zip(at_point, direction, strict=True)
    ]
    np.testing.assert_allclose(slope, sum(terms), tolerance, tolerance, equal_nan=False)
    assert any(np.asarray(part).any() for part in forward)
    for got, want in zip([*forward, *reverse], [*expected, *expected], strict=True):
        np.testing.assert_allclose(got, want, 10 * tolerance, 10 * tolerance, equal_nan=False)
