"""Parts of a model, for transfer learning."""

import pickle

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxops import lite
from tests.lite.networks import exported, looping, packed, streaming, unpacked
from tests.lite.support import run_in

X = np.random.default_rng(1).normal(size=(8, 6, 5, 2)).astype(np.float32)


def test_tensors_describe_the_intermediates():
    model = lite.load(exported())
    values = model.intermediates(X[:1])
    assert [(name, x.shape, x.dtype) for name, x in values.items()] == [
        (name, tensor.shape, tensor.dtype) for name, tensor in model.tensors.items()
    ]
    assert model.tensors["input_0"].params is None
    assert model.tensors["conv_2d_1"].params.zero_point == -128


def test_two_parts_make_the_whole(tmp_path):
    model = lite.load(exported())
    body, head = model.cut(outputs="add_3"), model.cut(inputs=["add_3"])
    assert [*body.params, *head.params] == [*model.params]
    assert_array_equal(head(body(X)), model(X))

    tuned = jax.tree.map(np.negative, pickle.loads(pickle.dumps(head)).params)
    want = head.output_params[0].quantize(head.apply(tuned, body.apply(body.params, X)))
    model.save(tmp_path / "whole.tflite", model.params | tuned)
    head.save(tmp_path / "head.tflite", tuned)
    assert_array_equal(run_in("xnnpack", (tmp_path / "whole.tflite").read_bytes(), X), want)
    assert_array_equal(run_in("xnnpack", (tmp_path / "head.tflite").read_bytes(), body(X)), want)


def test_a_cut_starts_from_the_params_that_the_model_has_now():
    model = lite.load(exported())
    model.params["conv_2d_1"]["bias"] += 1
    cut = model.cut(outputs=["conv_2d_1", "quantize_0"])
    assert_array_equal(cut.params["conv_2d_1"]["bias"], model.params["conv_2d_1"]["bias"])
    assert [x.shape for x in cut(X)] == [(8, 3, 5, 4), X.shape]


def test_a_cut_keeps_only_the_state_that_it_reads():
    model = lite.load(streaming("int8"))
    logits = model.without_softmax()
    assert logits.initial_state.keys() == model.initial_state.keys()
    assert logits.output_params[0].scale != 1 / 256
    assert logits.cut(inputs=list(logits.tensors)[-2]).initial_state == {}


def test_a_cut_keeps_the_names_of_layers_in_subgraphs():
    model = lite.load(looping())
    loop = next(name for name, tensor in model.tensors.items() if tensor.shape == (7, 1, 4))
    assert set() < model.cut(outputs=loop).params.keys() < model.params.keys()


def with_beta():
    model = unpacked(streaming("float32"))
    for operator in model.subgraphs[0].operators:
        if hasattr(operator.builtinOptions, "beta"):
            operator.builtinOptions.beta = 2.0
    return lite.load(packed(model))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda m: m.cut(outputs="add3"),
            "'add3', which is not in model.tensors; the nearest is 'add_3'",
        ),
        (lambda m: m.cut(outputs=[]), "outputs must be one or more names"),
        (lambda m: m.cut(inputs=[3]), "inputs must be one or more names"),
        (lambda m: m.cut(inputs=["add_3", "add_3"]), "must name each tensor once"),
        (lambda m: m.cut(inputs="depthwise_conv_2d_2"), r"also depend on \['input_0'\]"),
        (lambda m: m.without_softmax(), "no output of the model comes from a softmax"),
        (lambda _: with_beta().without_softmax(), "the logits are 2 times the softmax's input"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(lite.load(exported()))
