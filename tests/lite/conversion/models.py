"""Ordinary models of Flax and Equinox, each as a function and a batch of inputs for it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.support import import_or_skip

KEY = jax.random.key(0)


def batch(*shape):
    return np.random.default_rng(shape).normal(size=(16, *shape)).astype(np.float32)


def perturbed(tree):
    """No bias is 0, and no scale or variance is 1."""
    rng = np.random.default_rng(0)

    def leaf(x):
        is_float = hasattr(x, "dtype") and jnp.issubdtype(x.dtype, jnp.floating)
        return x + np.float32(rng.uniform(-0.1, 0.1, x.shape)) if is_float else x

    return jax.tree.map(leaf, tree)


def applied(module, x):
    return functools.partial(module.apply, perturbed(jax.jit(module.init)(KEY, x[:1]))), x


def linen_cnn():
    nn = import_or_skip("flax.linen")

    class Network(nn.Module):
        @nn.compact
        def __call__(self, x):
            norm = functools.partial(nn.BatchNorm, use_running_average=True)
            x = nn.relu(norm()(nn.Conv(16, (3, 3), 2, use_bias=False)(x)))
            y = jax.nn.relu6(norm()(nn.Conv(32, (1, 1))(x)))
            y = jax.nn.hard_swish(norm()(nn.Conv(32, (3, 3), feature_group_count=32)(y)))
            y *= nn.sigmoid(nn.Dense(32)(y.mean((1, 2))))[:, None, None]
            x = nn.max_pool(x + norm()(nn.Conv(16, (1, 1))(y)), (2, 2), (2, 2))
            x = nn.avg_pool(nn.Dropout(0.5, deterministic=True)(x), (2, 2), (2, 2))
            return nn.softmax(nn.Dense(10)(x.reshape(len(x), -1)))

    return applied(Network(), batch(32, 32, 3))


def linen_transformer():
    nn = import_or_skip("flax.linen")

    class Network(nn.Module):
        @nn.compact
        def __call__(self, ids):
            x = nn.Embed(50, 32)(ids) + self.param("places", nn.initializers.normal(0.1), (12, 32))
            mask = nn.make_attention_mask(ids > 0, ids > 0)
            for _ in range(2):
                x += nn.MultiHeadDotProductAttention(4)(nn.LayerNorm()(x), mask=mask)
                x += nn.Dense(32)(nn.gelu(nn.Dense(64)(nn.LayerNorm()(x))))
            return nn.Dense(3)(nn.LayerNorm()(x)[:, 0])

    ids = np.random.default_rng(0).integers(1, 50, (16, 12), np.int32)
    return applied(
        Network(), ids * (np.arange(12)[None] < 5 + np.arange(16)[:, None]).astype(np.int32)
    )


def linen_gru():
    nn = import_or_skip("flax.linen")

    class Network(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.Dense(4)(nn.RNN(nn.GRUCell(16))(x).mean(1))

    return applied(Network(), batch(9, 5))


def nnx_decoder():
    # Some releases of Flax cannot import NNX beside the newest JAX.
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)

    class Network(nnx.Module):
        def __init__(self, rngs):
            self.down = nnx.Conv(3, 8, (3, 3), 2, rngs=rngs)
            self.norm = nnx.BatchNorm(8, rngs=rngs)
            self.up = nnx.ConvTranspose(8, 4, (3, 3), 2, rngs=rngs)
            self.last = nnx.Conv(12, 2, (3, 3), kernel_dilation=2, rngs=rngs)

        def __call__(self, x):
            x = nnx.leaky_relu(self.norm(self.down(x)))
            wide = jax.image.resize(x, (len(x), 12, 12, 8), "bilinear")
            return self.last(jnp.concatenate([nnx.elu(self.up(x)), wide], -1))

    network = Network(nnx.Rngs(0))
    nnx.update(network, perturbed(nnx.state(network)))
    network.eval()
    return network, batch(12, 12, 3)


def equinox_cnn():
    nn, keys = import_or_skip("equinox").nn, jax.random.split(KEY, 4)
    layers = [
        nn.Conv2d(3, 8, 3, 2, 1, key=keys[0]),
        nn.Lambda(jax.nn.relu),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(8, 8, 3, padding=1, groups=8, key=keys[1]),
        nn.Lambda(jax.nn.silu),
        nn.Conv2d(8, 16, 1, key=keys[2]),
        nn.AvgPool2d(2, 2),
        nn.Lambda(lambda x: x.mean((1, 2))),
        nn.Linear(16, 5, key=keys[3]),
        nn.Lambda(jax.nn.log_softmax),
    ]
    return jax.vmap(nn.Sequential(layers)), batch(3, 32, 32)


MODELS = {
    each.__name__: functools.cache(each)
    for each in (linen_cnn, linen_transformer, linen_gru, nnx_decoder, equinox_cnn)
}
