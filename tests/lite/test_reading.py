"""Files that are damaged, or that need more than the layers can do."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxops import lite
from tests.lite.networks import exported, packed, schema, unpacked

X = np.ones((1, 6, 5, 2), np.float32)


@pytest.mark.parametrize(
    "content", [b"", b"TFL3", b"not a model at all", b"\x1c\0\0\0TFL3" + bytes(99)]
)
def test_other_files(content, tmp_path):
    (path := tmp_path / "other.tflite").write_bytes(content)
    with pytest.raises(ValueError, match=r"^load: .*other.tflite: "):
        lite.load(path)


def test_every_cut_is_noticed():
    whole = len(exported().rstrip(b"\0"))
    for length in [*range(0, whole, 7), whole - 1]:
        with pytest.raises(ValueError, match=r"cut off or damaged|not a .tflite"):
            lite.load(exported()[:length])


def weights(model):
    return model.subgraphs[0].tensors[2]


def convolution(model):
    return model.subgraphs[0].operators[1]


@pytest.mark.parametrize(
    ("part", "changes", "message"),
    [
        (weights, dict(shape=[2**10, 3, 3, 2]), "but has 72 bytes"),
        (weights, dict(shape=[2**20, 2**20, 3, 2]), "constants and variables have over"),
        (weights, dict(buffer=99), "names buffer 99"),
        (lambda m: m.buffers[1], dict(offset=2**40, size=72), "past its end"),
        (lambda m: weights(m).quantization, dict(scale=[1.0] * 3), "3 scales do not fit"),
        (lambda m: weights(m).quantization, dict(scale=[-1.0] * 4), "must be positive"),
        (convolution, dict(inputs=[7, 2, 3]), "tensor 7 is read before it has a value"),
        (convolution, dict(outputs=[1]), "tensor 1 gets a second value"),
        (convolution, dict(inputs=[1]), "CONV_2D from qint8 to qint8"),
        (lambda m: convolution(m).builtinOptions, dict(strideH=0), "layer conv_2d_1: .*strides"),
        (lambda m: m.subgraphs[0].tensors[0], dict(shape=[1, 2**20, 2**20, 2]), "too large"),
    ],
)
def test_damage_is_named(part, changes, message):
    model = unpacked(exported())
    vars(part(model)).update(changes)
    with pytest.raises(ValueError, match=message):
        lite.load(packed(model))


def test_all_that_is_unsupported_is_listed():
    tables, model = schema(), unpacked(exported())
    convolution(model).builtinOptions.fusedActivationFunction = tables.ActivationFunctionType.TANH
    model.operatorCodes[3] = tables.OperatorCodeT(32, "Mine", builtinCode=32)
    model.operatorCodes[4] = tables.OperatorCodeT(builtinCode=tables.BuiltinOperator.UNIQUE)
    model.subgraphs[0].tensors[-1].type = tables.TensorType.STRING
    model.subgraphs[0].operators[-1].builtinOptions.weightsFormat = 1
    with pytest.raises(ValueError, match="not supported") as caught:
        lite.load(packed(model))
    assert str(caught.value).split("supported: ")[1].split("; ") == [
        "CONV_2D with the activation TANH",
        "the custom op Mine",
        "UNIQUE",
        "FULLY_CONNECTED from qint8, qint8, int32 to string",
        "FULLY_CONNECTED with the option weights_format",
        "inputs or outputs of string",
    ]


def test_buffers_that_follow_the_flatbuffer(tmp_path):
    model = unpacked(exported())
    tail, model.buffers[1] = bytes(model.buffers[1].data), schema().BufferT(offset=8192, size=72)
    loaded = lite.load(packed(model).ljust(8192, b"\0") + tail)
    assert_array_equal(loaded(X), lite.load(exported())(X))
    loaded.params["fully_connected_7"]["bias"] += 1e-3
    loaded.save(tmp_path / "inside.tflite")
    assert bytes(unpacked((tmp_path / "inside.tflite").read_bytes()).buffers[1].data) == tail
