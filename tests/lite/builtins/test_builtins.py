"""Every builtin, in every form, against the runtimes. One model holds all cases of a builtin."""

import functools
import re
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxops import lite
from jaxops._src.lite import writing
from jaxops._src.lite.builtins.table import BUILTINS
from jaxops._src.lite.graph import Graph, Node
from jaxops._src.lite.tensor_info import TensorInfo
from tests.lite.builtins import computing, drawing, moving, weighted
from tests.lite.networks import constant, schema
from tests.lite.support import RUNTIMES, as_real, assert_agree, listed, session

TESTED_IN_MODELS = {"assign_variable", "broadcast_args", "call_once", "densify", "if", "range"}
TESTED_IN_MODELS |= {"read_variable", "stablehlo_composite", "var_handle", "while"}
TESTED_IN_MODELS |= {"MaxPoolingWithArgmax2D", "MaxUnpooling2D"}


@functools.cache
def model_of(name, runtime):
    return drawing.model_of(name, drawing.drawn(name, runtime))


@pytest.mark.parametrize(
    ("name", "runtime"),
    [
        (name, runtime)
        for name, cases in drawing.CASES.items()
        for runtime in RUNTIMES
        if any(runtime in each[2] for each in cases)
    ],
)
def test_a_builtin_agrees_with_the_runtime(name, runtime):
    data, inputs = model_of(name, runtime)
    model, theirs = lite.load(data, runtime=runtime), session(runtime, data)
    state = model.initial_state
    for _ in range(3 if state else 1):
        outputs, state = model(*inputs, state=state)
        assert_agree(outputs, theirs(*inputs))


@pytest.mark.parametrize("name", [name for name in drawing.CASES if BUILTINS[name].parameters])
def test_tuned_weights_give_in_the_runtime_what_they_gave_in_training(name, tmp_path):
    data, inputs = model_of(name, "xnnpack")
    model = lite.load(data)
    params = jax.tree.map(lambda leaf: 1.2 * np.asarray(leaf) + np.float32(0.003), model.params)
    model.save(tmp_path / "tuned.tflite", params)
    tuned = (tmp_path / "tuned.tflite").read_bytes()
    assert tuned != data
    want = as_real(session("xnnpack", tuned)(*inputs), model.output_params)
    assert_agree(model.apply(params, *as_real(inputs, model.input_params)), want)


def _in_floats(given):
    """The same tensor, with its real values."""
    if given is None or given.info.params is None:
        return given
    values = (
        None
        if given.values is None
        else np.asarray(given.info.params.dequantize(given.values.astype("f")))
    )
    constant = None if given.info.constant is None else values
    return drawing.Given(
        given.info._replace(type="float32", params=None, constant=constant), values
    )


@pytest.mark.parametrize(
    ("name", "function", "kind"),
    [
        ("transpose_conv", weighted.transpose_conv, "quint8"),
        ("conv_2d", weighted.conv_2d, "qint16/qint8/int64"),
        ("fully_connected", weighted.fully_connected, "float32/qint8"),
        ("batch_matmul", weighted.batch_matmul, "qint8"),
        ("unidirectional_sequence_lstm", weighted.plain_lstm, "qint8"),
        ("svdf", weighted.svdf, "qint8/qint16"),
        ("prelu", computing.prelu, "quint8"),
        ("softmax", computing.softmax, "qint16"),
        ("resize_bilinear", computing.resize, "qint8"),
        ("sum", computing.reductions, "qint16"),
        ("hard_swish", computing.of_one, "qint8"),
        ("concatenation", moving.scaled_concatenation, "quint8"),
    ],
)
def test_gradients_are_near_those_of_the_float_form(name, function, kind):
    exact = function(drawing.Draw(name, 0), kind)
    # Only the kernel for floats applies the activation of an SVDF.
    exact = exact._replace(
        options=exact.options | ({"activation": "NONE"} if name == "svdf" else {})
    )
    real = exact._replace(
        inputs=[*map(_in_floats, exact.inputs)], outputs=[*map(_in_floats, exact.outputs)]
    )
    (data, _), (real_data, inputs) = (drawing.model_of(name, [each]) for each in (exact, real))
    model, float_model = lite.load(data), lite.load(real_data)
    got, ours = jax.vjp(model.apply, model.params, *inputs)
    want, theirs = jax.vjp(float_model.apply, float_model.params, *inputs)
    # Where the output is clamped, no gradient passes.
    got, want = np.asarray(got), np.asarray(want)
    is_inside = (got > got.min()) & (got < got.max()) & (abs(got - want) < 0.03 * abs(want).max())
    cotangent = np.float32(np.random.default_rng(0).normal(size=got.shape) * is_inside)
    for a, b in zip(*(jax.tree.leaves(pull(cotangent)) for pull in (ours, theirs)), strict=True):
        assert np.linalg.norm(np.ravel(a - b)) < 0.1 * np.linalg.norm(np.ravel(b))


@pytest.mark.parametrize("name", ["sqrt", "rsqrt", "log", "l2_normalization"])
def test_gradients_stay_finite_at_zero(name):
    draw = drawing.Draw(name, 0)
    case = drawing.operator([draw.input((1, 2), "qint8")], draw.output("qint8"))
    model = lite.load(drawing.model_of(name, [case])[0])
    assert np.isfinite(jax.grad(lambda x: model.apply({}, x).sum())(np.zeros((1, 2), "f"))).all()


def test_an_index_out_of_range_is_a_fault():
    draw = drawing.Draw("gather", 0)
    operands = [draw.input((4, 2), "float32").constant(), draw.input((1,), "int32")]
    model = lite.load(
        drawing.model_of("gather", [drawing.operator(operands, draw.output("float32"))])[0]
    )
    with pytest.raises(ValueError, match="Model: layer gather_0: an index is out of range"):
        model(np.int32([3, 4]))
    assert np.isnan(jax.jit(model)(np.int32([3, -1]))).tolist() == [[False] * 2, [True] * 2]


def test_a_detector_gives_several_classes_for_a_box():
    draw = drawing.Draw("TFLite_Detection_PostProcess", 1)
    case = computing.post_process(draw, "float32/fast")
    case.options.update(max_classes_per_detection=2)
    data, inputs = drawing.model_of(draw.name, [case])
    assert_agree(listed(lite.load(data)(*inputs)), session("xnnpack", data)(*inputs))


def test_unpooling_puts_values_where_the_largest_were():
    options = dict(padding=2, stride_h=2, stride_w=3, filter_h=2, filter_w=3, activation_code=0)
    shapes = [(1, 4, 6, 5), *[(1, 2, 2, 5)] * 3, (1, 4, 6, 5)]
    nodes = [
        Node("pool", BUILTINS["MaxPoolingWithArgmax2D"], (0,), (1, 2), options),
        Node("unpool", BUILTINS["MaxUnpooling2D"], (3, 2), (4,), options),
    ]
    data = writing.from_graph(
        Graph([TensorInfo("", s, "float32") for s in shapes], nodes, [0, 3], [1, 4])
    )
    inputs = (3 * constant(*shapes[0])).round(), constant(*shapes[3])
    assert_agree(lite.load(data)(*inputs), session("xnnpack", data)(*inputs))


@pytest.mark.quick
def test_every_form_has_a_case():
    assert BUILTINS.keys() - drawing.CASES.keys() == TESTED_IN_MODELS
    for name in drawing.CASES:
        graph, _ = drawing.graph_of(name, drawing.drawn(name, "xnnpack"))
        reached = [node.builtin.form_at(graph.site(node)) for node in graph.nodes]
        assert [form for form in BUILTINS[name].forms if form not in reached] == [], name


@pytest.mark.quick
def test_the_docs_name_each_builtin():
    page = (Path(__file__).parents[3] / "docs" / "lite-builtins.md").read_text(encoding="utf-8")
    supported, left_out = (set(re.findall(r"`(\w+)`", part)) for part in page.split("## Left out"))
    titles = {builtin.title for builtin in BUILTINS.values()}
    known = {
        name
        for name in vars(schema().BuiltinOperator)
        if name.isupper() and "STABLEHLO_" not in name
    }
    assert titles <= supported
    assert known - titles - {"CUSTOM", "PLACEHOLDER_FOR_GREATER_OP_CODES"} <= left_out
