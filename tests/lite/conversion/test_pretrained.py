"""timm's ResNet-18 (Wightman et al., 2021; Apache-2.0), in plain JAX with its channels first."""

import jax
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal

from jaxops import lite
from tests.lite.networks import float_operators, operators, saved
from tests.lite.support import assert_agree, run_in
from tests.support import import_or_skip

pytestmark = pytest.mark.usefixtures("as_users_have_it")


def resnet(weights, x):
    def layer(x, convolution, norm, stride):
        filters = weights[f"{convolution}.weight"]
        x = lax.conv_general_dilated(
            x, filters, (stride, stride), [(filters.shape[2] // 2,) * 2] * 2
        )
        keys = "running_mean", "running_var", "weight", "bias"
        mean, variance, scale, shift = (weights[f"{norm}.{key}"][:, None, None] for key in keys)
        return (x - mean) / np.sqrt(variance + 1e-5) * scale + shift

    x = jax.nn.relu(layer(x, "conv1", "bn1", 2))
    x = lax.reduce_window(
        x, -np.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), [(0, 0)] * 2 + [(1, 1)] * 2
    )
    for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = jax.nn.relu(layer(x, f"{block}.conv1", f"{block}.bn1", stride))
        y = layer(y, f"{block}.conv2", f"{block}.bn2", 1)
        x = x if stride == 1 else layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = jax.nn.relu(x + y)
    return x.mean((2, 3)) @ weights["fc.weight"].T + weights["fc.bias"]


def photographs():
    """Crops of scikit-learn's two photographs, normalized as for ImageNet."""
    images = import_or_skip("sklearn.datasets").load_sample_images().images
    crops = [
        image[top : top + 224, left : left + 224]
        for image in images
        for top, left in [(90, 60), (100, 210)]
    ]
    return np.float32(
        (np.stack(crops) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    ).transpose(0, 3, 1, 2)


@pytest.mark.optimized
def test_a_pretrained_resnet_converts_and_quantizes():
    path = import_or_skip("huggingface_hub").hf_hub_download(
        "timm/resnet18.a1_in1k", "model.safetensors"
    )
    weights, x = import_or_skip("safetensors.numpy").load_file(path), photographs()
    model, want = (
        lite.convert(lambda x: resnet(weights, x), x[:1]),
        jax.jit(lambda x: resnet(weights, x))(x),
    )
    assert_agree(want, run_in("xnnpack", saved(model), x))
    assert operators(saved(model)).count("transpose") == 1
    assert "mul" not in operators(saved(model))

    small = model.quantized([x], io="int8")
    integers, data = small.input_params[0].quantize(x), saved(small)
    assert_array_equal(small(integers), got := run_in("xnnpack", data, integers))
    assert float_operators(data) == []
    assert_array_equal(got.argmax(1), want.argmax(1))
