"""Exports a function with TensorFlow, and holds the loaded model against it."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxops import saved_model
from tests.support import tensorflow


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def specs_of(inputs):
    """With an unknown batch size."""
    tf = tensorflow()
    tensors = [tf.constant(x) for x in inputs]
    return [
        tf.TensorSpec([None, *x.shape[1:]][: x.shape.rank], x.dtype, f"x{place}")
        for place, x in enumerate(tensors)
    ]


def traced(function, inputs):
    tf = tensorflow()
    flat = tf.function(lambda *xs: tf.nest.flatten(function(*xs), True), autograph=False)
    return flat.get_concrete_function(*specs_of(inputs))


def as_graph(function, *inputs):
    """The function's `GraphDef` as a model, and what TensorFlow gives for the inputs."""
    concrete = traced(function, inputs)
    model = saved_model.load_graph(
        concrete.graph.as_graph_def().SerializeToString(),
        inputs=[each.name for each in concrete.inputs],
        outputs=[each.name for each in concrete.outputs],
    )
    return model, concrete(*map(tensorflow().constant, inputs))


def export(folder, function, *inputs, **objects):
    tf = tensorflow()
    root = tf.train.Checkpoint(**objects)
    tf.saved_model.save(root, str(folder), signatures=traced(function, inputs))
    return folder


def in_session(build, **feeds):
    """A graph of TensorFlow 1, in which `build` takes placeholders: as bytes, and its results."""
    tf = tensorflow()
    v1 = tf.compat.v1
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph, v1.Session() as session:
            results = build(
                *(v1.placeholder(np.asarray(x).dtype, name=name) for name, x in feeds.items())
            )
            names = [tf.identity(each).name for each in tf.nest.flatten(results)]
            want = session.run(names, {f"{name}:0": x for name, x in feeds.items()})
    finally:
        v1.enable_control_flow_v2()
    data = graph.as_graph_def().SerializeToString()
    return saved_model.load_graph(data, inputs=list(feeds), outputs=names), want


def assert_agrees(got, want, tolerance=1e-5):
    """Floats agree to `tolerance` of the largest element, and all else exactly."""
    got, want = (
        [x[k] for k in sorted(x, key=natural)] if isinstance(x, dict) else x for x in (got, want)
    )
    for ours, theirs in zip(got, want, strict=True):
        ours, theirs = (
            np.asarray(ours),
            np.asarray(theirs, object if np.asarray(ours).dtype == object else None),
        )
        assert ours.shape == theirs.shape
        assert ours.dtype in (
            theirs.dtype,
            theirs.dtype.hasobject or jax.dtypes.canonicalize_dtype(theirs.dtype),
        )
        if theirs.dtype.kind in "fc":
            size = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * size)
        else:
            np.testing.assert_array_equal(ours, theirs)


def natural(name):
    return len(name), name


def weighted_sum(outputs, sum_of=jnp.sum):
    """A loss under which each element has its own slope."""
    floats = [y for y in outputs if "float" in str(y.dtype)]
    return sum(sum_of(y * normal(*y.shape, seed=1)) for y in floats)


def assert_gradients_agree(folder, *inputs, tolerance=1e-4):
    """The outputs, and the gradients in the params and the float inputs, in one program."""
    tf = tensorflow()
    model, loaded = saved_model.load(folder), tf.saved_model.load(str(folder))
    signature = loaded.signatures["serving_default"]
    tensors = dict(zip(model.inputs, map(tf.constant, inputs), strict=True))
    floats = {
        name: x for name, x in zip(tensors, inputs, strict=True) if tensors[name].dtype.is_floating
    }
    variables = {
        v.name.removesuffix(":0"): v for v in signature.trainable_variables if v.dtype.is_floating
    }
    assert set(model.params) == set(variables)
    with tf.GradientTape() as tape:
        tape.watch([tensors[name] for name in floats])
        want = signature(**tensors)
        total = weighted_sum([want[name] for name in sorted(want)], tf.reduce_sum)
    wanted = tape.gradient(
        total, (variables, {name: tensors[name] for name in floats}), unconnected_gradients="zero"
    )

    def loss(params, floats):
        outputs = model.apply(params, **dict(zip(tensors, inputs, strict=True)) | floats)
        return weighted_sum([outputs[name] for name in sorted(outputs)]), outputs

    gradients, outputs = jax.jit(jax.grad(loss, (0, 1), has_aux=True))(model.params, floats)
    assert_agrees(outputs, want)
    # A gradient that cancels, as that of attention's key bias does, is noise on both sides.
    ours, theirs = (
        np.concatenate([np.ravel(convert(part[name])) for part in both for name in sorted(part)])
        for both, convert in ((gradients, np.asarray), (wanted, tf.convert_to_tensor))
    )
    assert np.abs(theirs).max() > 0
    assert_agrees([ours], [theirs], tolerance)
    return model
