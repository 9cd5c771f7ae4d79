import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import nn, raw_ops
from tests.support import assert_close, tensorflow
from tests.table.entry import Data

f32 = np.float32


@pytest.mark.parametrize("op", ["Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softsign"])
def test_gradients_at_kinks_and_extremes_match_tensorflow(op):
    tf = tensorflow()
    x = f32([-np.inf, -200, -0.0, 0, 6, 200, np.inf, np.nan])
    source = tf.Variable(x)
    with tf.GradientTape() as tape:
        y = getattr(tf.raw_ops, op)(features=source)
    ours = jax.jit(jax.grad(lambda x: getattr(raw_ops, op)(features=x).sum()))(x)
    assert_close(ours, tape.gradient(y, source).numpy())


def test_softmax_along_another_axis():
    x = Data(0).normal(2, 3)
    assert_close(nn.softmax(x, 0), nn.softmax(x.T).T)


def test_nan_of_either_sign_ranks_highest():
    x = f32([1, -np.nan, np.inf, np.nan])
    assert nn.top_k(x, 3).indices.tolist() == [1, 3, 2]
    assert_close([nn.nth_element(x, np.int32(n)) for n in (1, 2)], [f32(np.inf), f32(np.nan)])


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_top_k_of_integers_whose_bits_are_odd_floats(dtype):
    limits = np.iinfo(dtype)
    x = np.array([1, limits.max - 1, limits.min, limits.max, 2, 2**31 - 2, limits.min + 1], dtype)
    assert_close(nn.top_k(x, 6).values, np.sort(x)[:0:-1])


def test_ties_share_the_gradient_of_nth_element():
    assert_close(jax.grad(nn.nth_element)(f32([1, 3, 1]), 1), f32([0.5, 0, 0.5]))


def test_a_traced_rank_out_of_range_gives_nan():
    ranks = jax.vmap(lambda n: nn.nth_element(f32([2, 1]), n))(np.int32([-1, 1, 2]))
    assert_close(ranks, f32([np.nan, 2, np.nan]))


def test_vectorized_channels_move_like_plain_ones():
    def vectorized(x):
        return np.moveaxis(np.reshape(x, (*x.shape[:3], -1, 4)), 3, 1)

    x = Data(0).normal(1, 2, 4, 8)
    deep = nn.space_to_depth(vectorized(x), 2, data_format="NCHW_VECT_C")
    assert_close(deep, vectorized(nn.space_to_depth(x, 2)))
    assert_close(nn.depth_to_space(deep, 2, data_format="NCHW_VECT_C"), vectorized(x))


@pytest.mark.parametrize("is_training", [True, False])
def test_the_reserve_spaces_give_the_gradient_of_batch_norm(is_training):
    d = Data(0)
    x, dy, (scale, offset, *running) = (
        d.normal(2, 3, 2, 2),
        d.normal(2, 3, 2, 2),
        d.uniform(1, 2, 4, 3),
    )
    options = dict(data_format="NCHW", is_training=is_training)

    @jax.jit
    def both_ways(share):
        def forward(*operands):
            out = nn.fused_batch_norm(*operands, *running, exponential_avg_factor=share, **options)
            return out.y, out[3:]

        _, backward, reserves = jax.vjp(forward, x, scale, offset, has_aux=True)
        return nn.fused_batch_norm_grad(dy, x, scale, *reserves, **options)[:3], backward(dy)

    assert_close(*both_ways(0.1))


def test_quantized_batch_norm_does_not_wrap_around():
    def vector(value):
        return np.uint8([0, 0, 0]), value, value

    t = np.uint8([0, 255, 255] * 4).reshape(1, 2, 2, 3)
    operands = t, -1000.0, 1550.0, *vector(0.0), *vector(1.0), *vector(0.0), *vector(1000.0)
    out = nn.quantized_batch_norm_with_global_normalization(*operands, jnp.int32, 0.0, True)
    assert out.result[0, 0, 0].tolist() == [-(10**6) * 2**11, 2**31 - 1, 2**31 - 1]


def test_quantized_relu_of_sums():
    out = nn.quantized_relu6(np.int32([-9, 9, 2**30]), -(2.0**20), 2.0**20, dtype=np.int32)
    assert out.activations.tolist() == [0, 9, 6 * 2**11]


def test_an_empty_batch_gives_batch_norm_gradients_of_zero():
    x, ones = np.zeros((0, 2, 2, 3), np.float32), np.ones(3, np.float32)

    def total(scale, offset, epsilon):
        return nn.fused_batch_norm(x, scale, offset, epsilon=epsilon).y.sum()

    *_, mean, variance = nn.fused_batch_norm(x, ones, ones)
    by_op = nn.fused_batch_norm_grad(x, x, ones, mean, variance)
    for gradient in (*jax.grad(total, (0, 1, 2))(ones, ones, 0.1), *by_op):
        assert not np.asarray(gradient).any()
