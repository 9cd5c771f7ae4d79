import copy
import io
import os
import pickle
import stat
import zipfile

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxops import lite
from jaxops.lite import QuantizationParams, QuantizedTensor
from tests.lite.networks import exported, packed, schema, unpacked
from tests.lite.support import RUNTIMES, interpreter, run_in

X = np.random.default_rng(1).normal(size=(64, 6, 5, 2)).astype(np.float32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ein Modell für ü.tflite"


def nudged(params):
    return jax.tree.map(lambda leaf: leaf * 0.9 + 0.01, params)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_apply_has_the_integers_of_the_saved_file(runtime, path, x64):
    model = lite.load(exported(), runtime=runtime)
    (output,) = model.output_params
    assert_array_equal(model.apply(model.params, X), output.dequantize(model(X)))
    model.save(path, nudged(model.params))
    want = run_in(runtime, path.read_bytes(), X)
    assert (want != model(X)).mean() > 0.5
    assert_array_equal(output.quantize(jax.jit(model.apply)(nudged(model.params), X)), want)
    assert jax.enable_x64.value == x64


def test_fine_tuning_lowers_the_interpreters_loss(path):
    model, optimizer = lite.load(exported()), optax.sgd(0.1, 0.9)
    labels = (X[..., 0].mean((1, 2)) > 0).astype(np.int32)

    def loss(logits):
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def step(carry, _):
        gradients = jax.grad(lambda params: loss(model.apply(params, X)))(carry[0])
        updates, state = optimizer.update(gradients, carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    (tuned, _), _ = jax.lax.scan(step, (model.params, optimizer.init(model.params)), length=100)
    model.save(path, tuned)
    before, after = (
        loss(model.output_params[0].dequantize(run_in("xnnpack", data, X)))
        for data in (exported(), path.read_bytes())
    )
    assert after < 0.6 * before
    assert all(jax.tree.leaves(jax.tree.map(lambda a, b: (a != b).any(), tuned, model.params)))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_only_the_scale_of_a_channel_that_has_outgrown_it_grows(runtime, path):
    model = lite.load(exported(), runtime=runtime)
    old = model.params["conv_2d_1"]
    # One channel's weights are too large for their scale, and another's bias is.
    new = {"weights": old["weights"].at[1].multiply(3), "bias": old["bias"].at[2].set(-1e6)}
    model.save(path, params := model.params | {"conv_2d_1": new})
    before, after = (
        unpacked(data).subgraphs[0].tensors for data in (exported(), path.read_bytes())
    )
    growth = after[2].quantization.scale / before[2].quantization.scale
    assert_allclose(growth[[0, 1, 3]], [1, 3, 1], rtol=1e-6)
    assert_allclose(after[3].quantization.scale / before[3].quantization.scale, growth, rtol=1e-6)

    saved = lite.load(path).params["conv_2d_1"]
    assert_allclose(saved["weights"][:2], new["weights"][:2], rtol=1e-6)
    assert_allclose(saved["bias"], new["bias"], rtol=1e-6, atol=3e-4)
    want = run_in(runtime, path.read_bytes(), X)
    assert_array_equal(model.output_params[0].quantize(model.apply(params, X)), want)


def test_weights_too_large_for_xnnpack_are_not_saved(path):
    model = lite.load(exported())
    with pytest.raises(ValueError, match=r"save: the weights of layer conv_2d_1 have grown"):
        model.save(path, jax.tree.map(lambda leaf: leaf * 1e6, model.params))


def test_a_bias_that_float32_cannot_hold_is_kept(path):
    params, bias = QuantizationParams(1.0), np.int32([2**30 + 1])
    weights = QuantizedTensor([[5]], QuantizationParams(1e-7))
    x = QuantizedTensor([[1]], params)
    model = lite.load(lite.export(lambda x: lite.fully_connected(x, weights, bias, params), x))
    model.params["fully_connected_0"]["weights"] *= 2
    model.save(path)
    stored = [buffer.data for buffer in unpacked(path.read_bytes()).buffers[1:]]
    assert (stored[0].view(np.int8), stored[1].view("<i4")) == (10, bias)


def test_saving_keeps_metadata_signatures_and_attached_files(path):
    tables, original = schema(), unpacked(exported())
    original.metadata = [tables.MetadataT("notes", len(original.buffers))]
    original.buffers.append(tables.BufferT(list(b"mine")))
    file = io.BytesIO(packed(original))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "ja\nnein\n")
    model = lite.load(file.getvalue())
    model.save(path, nudged(model.params))
    data = path.read_bytes()
    (entry,) = (saved := unpacked(data)).metadata
    assert (entry.name, bytes(saved.buffers[entry.buffer].data)) == (b"notes", b"mine")
    assert zipfile.Path(path, "labels.txt").read_bytes() == b"ja\nnein\n"
    runner = interpreter(data, "xnnpack").get_signature_runner("serving_default")
    assert_array_equal(runner(input_0=X[:1])["output_0"], lite.load(path)(X[:1]))
    start = np.frombuffer(data, np.uint8).ctypes.data
    assert {(buffer.data.ctypes.data - start) % 16 for buffer in saved.buffers[1:]} == {0}


@pytest.mark.parametrize("shared", ["buffer", "tensor"])
def test_layers_that_share_their_weights_are_tuned_apart(shared, path):
    params, weights = QuantizationParams(0.05), np.float32([[1, 0.5], [-0.5, 1]])

    def network(x):
        x = lite.fully_connected(lite.quantize(x, params), weights, None, params)
        return lite.fully_connected(x, weights, None, params)

    original = unpacked(lite.export(network, X[0, 0, :1]))
    (main,) = original.subgraphs
    first, second = (operator.inputs[1] for operator in main.operators[1:])
    main.tensors[second].buffer = main.tensors[first].buffer
    if shared == "tensor":
        main.operators[2].inputs = [*main.operators[2].inputs[:1], first, -1]
    model = lite.load(packed(original))
    model.params["fully_connected_1"]["weights"] *= -1
    model.save(path)
    want = params.quantize(model.apply(model.params, X[0, 0]))
    assert_array_equal(run_in("xnnpack", path.read_bytes(), X[0, 0]), want)
    assert abs(want + model(X[0, 0])).max() <= 1


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    path.write_bytes(b"old")
    model = lite.load(exported())
    with pytest.raises(ValueError, match=r"Model.save: params\['conv_2d_1'\].* must be finite"):
        model.save(path, jax.tree.map(lambda leaf: leaf * jnp.nan, model.params))

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space left.*Modell"):
        model.save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_saving_through_a_link_keeps_the_link_and_the_mode(path):
    path.touch(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    lite.load(exported()).save(link)
    assert (link.is_symlink(), stat.S_IMODE(path.stat().st_mode)) == (True, 0o600)
    assert path.read_bytes() == exported()


def test_print_shows_layers_shapes_and_scales():
    lines = [line.split("  ") for line in str(lite.load(exported())).splitlines()]
    cells = [[cell.strip() for cell in line if cell] for line in lines]
    assert len(cells) == 10
    assert cells[3] == [
        "conv_2d_1",
        "1",
        "4",
        "(1, 3, 5, 4)",
        "int8",
        "0.04",
        "-128",
        "(4, 3, 3, 2)",
        "conv_2d_1",
    ]


def test_a_model_goes_through_transformations():
    model = lite.load(exported())
    assert_array_equal(jax.vmap(model)(X.reshape(2, 32, 6, 5, 2)).reshape(64, 4), model(X))
    lowered = jax.export.export(jax.jit(model), platforms=["cpu", "cuda", "tpu"])(X)
    assert_array_equal(lowered.call(X), model(X))
    assert model(X[:0]).shape == (0, 4)
    assert jax.grad(lambda x: model.apply(model.params, x).sum())(X).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m(X, X), "Model: the model takes 1 inputs, got 2"),
        (lambda m: m(X[0]), r"expected inputs of shape \(1, 6, 5, 2\), got \(6, 5, 2\)"),
        (lambda m: m(X.astype(np.int8)), "input 0 must be of a real floating-point type"),
        (lambda m: m.apply(X, X), "Model.apply: params must be a dict"),
        (lambda m: m.apply({}, X), "must have the keys of model.params"),
        (lambda m: m.apply(jax.tree.map(jnp.ravel, m.params), X), "must have shape"),
        (lambda m: m(X, state=[]), r"state must be a dict with the keys \[\]"),
        (lambda m: m(X * np.nan), "layer quantize_0: its input holds NaN"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(lite.load(exported()))


def test_a_model_can_be_pickled_and_copied():
    model = lite.load(exported(), runtime="micro")
    model.params = nudged(model.params)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert repr(twin) == repr(model)
        assert twin.params is not model.params
        jax.tree.map(assert_array_equal, twin.params, model.params)
    assert_array_equal(twin(X[:1]), model(X[:1]))


def test_no_model_is_written_under_a_trace(path):
    def export():
        lite.export(lambda x: lite.quantize(x, QuantizationParams(1.0)), X[:1], path=path)

    model = lite.load(exported())
    for write in (export, lambda: model.save(path)):
        with pytest.raises(TypeError, match="it changes something on the host"):
            jax.jit(write)()
    assert not path.exists()
