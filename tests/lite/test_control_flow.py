"""Models whose operators run other graphs."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxops import lite
from jaxops._src.lite import writing
from jaxops._src.lite.builtins.table import BUILTINS
from jaxops._src.lite.graph import Graph, Node
from jaxops._src.lite.tensor_info import TensorInfo
from tests.lite.networks import constant, converted, looping, packed, unpacked
from tests.lite.support import assert_agree, run_in

X = constant(6, 7, 3)


def loop(condition, body, shape=(2,), invariant=None):
    def network(tf, x):
        invariants = invariant and (tf.TensorShape(()), tf.TensorShape(invariant))
        return tf.while_loop(condition, lambda i, x: (i + 1, body(tf, i, x)), (0, x), invariants)[1]

    return converted(network, shape, mode="float32")


def test_a_recurrent_layer_of_keras_is_one_scan_that_trains(tmp_path):
    model = lite.load(looping())
    assert_agree(model(X), run_in("xnnpack", looping(), X))
    assert str(jax.make_jaxpr(model)(X)).count("dot_general") == 3
    gradients = jax.grad(lambda params: (model.apply(params, X) ** 2).sum())(model.params)
    assert len(gradients) == 3
    model.save(
        tmp_path / "tuned.tflite", jax.tree.map(lambda p, g: p - 0.05 * g, model.params, gradients)
    )
    after = run_in("xnnpack", (tmp_path / "tuned.tflite").read_bytes(), X)
    assert (after**2).sum() < 0.8 * (model(X) ** 2).sum()


def test_a_loop_whose_count_depends_on_data():
    data = loop(lambda _, x: x[0, 0] < 100, lambda _tf, _, x: x * 2, (1, 2))
    model, x = lite.load(data), np.float32([[1, 3], [70, 1], [200, 5]])
    assert_agree(model(x), run_in("xnnpack", data, x))
    with pytest.raises(ValueError, match="loops take more than 1048576 turns"):
        model(-x[:1])
    assert np.isnan(jax.jit(model)(-x[:1])).all()


def test_a_loop_whose_shapes_change_is_unrolled():
    data = loop(
        lambda i, _: i < 3, lambda tf, i, x: tf.concat([x, 2 * x[: i + 1]], 0), invariant=[None]
    )
    model = lite.load(data)
    assert_agree(model(X[0, 0, :2]), run_in("xnnpack", data, X[0, 0, :2]))
    assert_allclose(jax.grad(lambda x: model.apply({}, x).sum())(X[0, 0, :2]), [11, 5])


@pytest.mark.parametrize(
    ("count", "body", "message"),
    [
        (2**30, lambda tf, _, x: tf.sin(x), "more than 1048576 turns"),
        (
            2**11,
            lambda tf, _, x: tf.while_loop(
                lambda j, _: j < 2**11, lambda j, y: (j + 1, tf.sin(y)), (0, x)
            )[1],
            "more than 1048576 turns",
        ),
        (2**19, lambda tf, _, x: tf.concat([x, x[:1]], 0), "with its loops unrolled"),
    ],
)
def test_a_loop_past_the_limits_is_refused(count, body, message):
    with pytest.raises(ValueError, match=message):
        lite.load(loop(lambda i, _: i < count, body, invariant=[None]))


def nested(depth, calls=1):
    """Composites within composites, each of which runs the next `calls` times, around a sine."""
    tensors = [TensorInfo(f"tensor_{index}", (2,), "float32") for index in range(calls + 1)]
    graph = Graph(tensors, [Node("sin", BUILTINS["sin"], (0,), (1,), {})], [0], [1])
    composite = BUILTINS["stablehlo_composite"]
    for _ in range(depth):
        options = dict(name="mine", decomposition_subgraph=graph, composite_attributes=[0])
        nodes = [Node(f"call_{n}", composite, (n,), (n + 1,), options) for n in range(calls)]
        graph = Graph(tensors, nodes, [0], [calls])
    return writing.from_graph(graph)


def test_a_composite_runs_its_decomposition():
    assert_agree(lite.load(nested(2, 2))(X[0, 0, :2]), run_in("xnnpack", nested(2, 2), X[0, 0, :2]))


def test_subgraphs_past_the_limits_are_refused():
    with pytest.raises(ValueError, match="nested more than 16 deep"):
        lite.load(nested(17))
    with pytest.raises(ValueError, match="over 131072 operators"):
        lite.load(nested(12, 4))
    circle = unpacked(nested(3))
    circle.subgraphs[2].operators[0].builtinOptions2.decompositionSubgraphIndex = 1
    with pytest.raises(ValueError, match="subgraph 1 runs itself"):
        lite.load(packed(circle))
