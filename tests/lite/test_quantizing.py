"""`Model.quantized`, training on its integers, and its table of errors."""

import functools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxops import lite
from jaxops._src.lite.builtins.table import BUILTINS
from tests.lite.builtins import computing, drawing, moving, weighted  # noqa: F401 (they register)
from tests.lite.networks import (
    constant,
    converted,
    exported,
    float_operators,
    looping,
    saved,
    streaming,
    unpacked,
)
from tests.lite.support import as_real, assert_agree, run_in, session
from tests.lite.test_converted import decoder

X = np.random.default_rng(0).normal(size=(32, 5, 5, 2)).astype(np.float32)


@jax.numpy_rank_promotion("allow")
def network(x):
    numbers = ("NHWC", "HWIO", "NHWC")
    x = jax.lax.conv_general_dilated(x, constant(3, 3, 2, 4), (2, 2), "SAME", None, None, numbers)
    x = jnp.concatenate([jax.nn.relu(x + constant(4)), jnp.tanh(x[..., :2])], -1)
    return jax.nn.softmax(x.reshape(len(x), -1) @ constant(54, 3) / 3 + constant(3))


@functools.cache
def model(runtime="xnnpack"):
    return lite.convert(network, X[:1], runtime=runtime)


@functools.cache
def small():
    return model().quantized([X])


@pytest.mark.parametrize(
    ("runtime", "options", "most"),
    [
        ("xnnpack", dict(weights="int4", io="int8"), 0.3),
        ("xnnpack", dict(activations="int16"), 0.02),
        ("xnnpack", dict(activations="float32"), 0.02),
        ("reference", dict(activations="int16", io="int8"), 0.03),
        ("micro", dict(weights="int4"), 0.3),
    ],
)
def test_training_computes_what_the_saved_file_does(runtime, options, most):
    quantized = model(runtime).quantized(iter([X[:16], X[16:]]), **options)
    x = quantized.input_params[0].quantize(X) if "io" in options else X
    (first,) = as_real(run_in(runtime, saved(quantized), x), quantized.output_params)
    assert np.linalg.norm(first - network(X)) < most * np.linalg.norm(first)

    params = jax.tree.map(lambda leaf: 0.7 * np.asarray(leaf) + np.float32(0.02), quantized.params)
    (want,) = as_real(run_in(runtime, saved(quantized, params), x), quantized.output_params)
    is_exact = options.get("activations") != "float32"
    (assert_array_equal if is_exact else assert_agree)(quantized.apply(params, X), want)


def test_the_file_obeys_the_quantization_spec():
    file = unpacked(saved(small()))
    tensors = {tensor.name.decode(): tensor for tensor in file.subgraphs[0].tensors}
    grids = {name: each.quantization for name, each in tensors.items() if each.quantization}
    for operator in file.subgraphs[0].operators:
        inputs = [file.subgraphs[0].tensors[index] for index in operator.inputs]
        output = file.subgraphs[0].tensors[operator.outputs[0]]
        if output.name.startswith((b"conv_2d", b"fully")) and len(inputs) == 3:
            x, weights, bias = (each.quantization for each in inputs)
            levels = (
                file.buffers[inputs[1].buffer].data.view(np.int8).reshape(len(weights.scale), -1)
            )
            assert (abs(levels.astype(int)).max(1) == 127).all()
            assert not weights.zeroPoint.any()
            assert_allclose(bias.scale, x.scale * weights.scale, rtol=1e-6)
        if output.name.startswith(b"concatenation"):
            assert (
                len({(*t.quantization.scale, *t.quantization.zeroPoint) for t in [*inputs, output]})
                == 1
            )
    fixed = {
        name.split("_")[0]: (*grid.scale, *grid.zeroPoint)
        for name, grid in grids.items()
        if not name.endswith("d") or "soft" in name
    }
    assert (fixed["tanh"], fixed["softmax"]) == ((1 / 128, 0), (1 / 256, -128))


def test_params_start_unrounded_and_scales_follow_them():
    quantized = pickle.loads(pickle.dumps(small()))
    assert saved(quantized) == saved(small())
    assert_array_equal(quantized.apply(quantized.params, X), small()(X))
    (name, layer), *_ = model().params.items()
    assert_array_equal(quantized.params[name]["weights"], layer["weights"])
    factors = np.float32([1, 0.01, 5, 0]).reshape(4, 1, 1, 1)
    params = quantized.params | {name: layer | {"weights": layer["weights"] * factors}}
    found = lite.load(saved(quantized, params)).params
    error = abs(next(iter(found.values()))["weights"] - params[name]["weights"])
    assert (error <= abs(params[name]["weights"]).max((1, 2, 3), keepdims=True) / 250).all()


def test_errors_show_the_layer_that_loses_most():
    def outliers(x):
        return jnp.tanh(
            jnp.tanh(x @ constant(2, 8)) @ (constant(8, 8) * np.float32([[1] * 7 + [300]]))
        )

    real = lite.convert(outliers, X[:1])
    errors = real.quantized([X]).errors(real, X)
    assert max(errors, key=errors.rises.get) == "tanh_3"
    assert errors["tanh_1"] < 0.02 < 0.3 < errors["tanh_3"]
    assert str(errors).splitlines()[0].split() == ["layer", "error", "rise"]
    with pytest.raises(ValueError, match="the float model from which this one was quantized"):
        small().errors(real, X)


@jax.numpy_dtype_promotion("standard")
def test_what_has_no_integer_kernel_is_computed_by_others():
    def normalized(x, is_kept):
        return (x - x.mean(-1, keepdims=True)) / (x.std(-1, keepdims=True) + 0.1) * is_kept

    inputs = X.reshape(32, 50), X.reshape(32, 50) > -1
    data = saved(lite.convert(normalized, *(x[:1] for x in inputs)).quantized([inputs]))
    assert float_operators(data) == []
    assert_allclose(run_in("xnnpack", data, *inputs), normalized(*inputs), atol=0.1)


@pytest.mark.parametrize("fill", [-np.inf, -1e9, -1e4])
@pytest.mark.parametrize("is_added", [False, True])
def test_a_mask_hides_its_logits_and_spoils_no_range(fill, is_added):
    def masked(x, mask):
        return jax.nn.softmax(
            x + jnp.where(mask, 0.0, fill) if is_added else jnp.where(mask, x, fill)
        )

    inputs = X.reshape(32, 50), np.arange(50)[None] <= np.arange(32)[:, None]
    quantized = lite.convert(masked, *(x[:1] for x in inputs)).quantized([inputs])
    got = run_in("xnnpack", saved(quantized), *inputs)
    assert_allclose(got, masked(*inputs), atol=0.02)
    assert not got[~inputs[1]].any()


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: converted(decoder, (1, 4, 4, 16), mode="float16"), (4, 4, 16)),
        (looping, (7, 3)),
    ],
)
def test_a_loaded_float_model(make, shape):
    loaded, x = lite.load(make()), 0.5 * constant(16, *shape)
    quantized = loaded.quantized([x])
    got = run_in("xnnpack", saved(quantized), x)
    assert_array_equal(quantized(x), got)
    assert np.linalg.norm(got - loaded(x)) < 0.1 * np.linalg.norm(got)
    assert float_operators(saved(quantized)) in ([], ["greater"])
    assert quantized.params.keys() == loaded.params.keys()


def test_a_streaming_model_is_calibrated_with_its_state():
    loaded, frames = lite.load(streaming("float32")), X.reshape(-1)[:600].reshape(100, 1, 2, 3)
    ours, theirs = (session("xnnpack", saved(each)) for each in (loaded.quantized(frames), loaded))
    assert_allclose([ours(x) for x in frames], [theirs(x) for x in frames], atol=0.03)


@pytest.mark.parametrize("name", [name for name in drawing.CASES if BUILTINS[name].scales])
def test_the_interpreter_runs_each_builtin_that_is_quantized(name):
    cases = [
        each
        for each in drawing.drawn(name, "xnnpack")
        if {x.info.type for x in each.inputs if x} & {"float32"}
    ]
    data, inputs = drawing.model_of(
        name, [each for each in cases if not any(x and x.info.params for x in each.inputs)][:1]
    )
    want = session("xnnpack", data)(*inputs)
    for activations in ("int8", "int16"):
        try:
            quantized = lite.load(data).quantized([tuple(inputs)], activations=activations)
        except ValueError as error:
            assert (activations, "no float layer" in str(error)) == ("int16", True)  # noqa: PT017
            continue
        for got, expected in zip(session("xnnpack", saved(quantized))(*inputs), want, strict=True):
            is_near = abs(got.astype("f") - expected) <= 0.03 * abs(expected).max(initial=0)
            assert is_near.sum() >= is_near.size / 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: model().quantized([]), "batches must hold at least one batch"),
        (lambda: model().quantized(X), r"expected inputs of shape \(1, 5, 5, 2\), got \(5, 5, 2\)"),
        (lambda: model().quantized([X * np.nan]), "the tensor 'input_0' is not finite"),
        (lambda: model().quantized([X], weights="int2"), "weights must be one of"),
        (
            lambda: lite.load(exported()).cut("add_3").quantized([], activations="float32"),
            "no float layer",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=f"^Model.quantized: .*{message}"):
        call()
