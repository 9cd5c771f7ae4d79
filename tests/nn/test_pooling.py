from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close, call_tensorflow
from tests.table.entry import Data

PAIRS = np.float32([np.nan, 1, 1, np.nan, -np.inf, -np.inf, 2, 2, 2, 2.000001]).reshape(1, 1, -1, 1)
BY_PAIRS = dict(ksize=[1, 1, 2, 1], strides=[1, 1, 2, 1], padding="VALID")


def with_gradient(function, x):
    result, backward = jax.vjp(function, x)
    grad = np.arange(1, result.size + 1, dtype=x.dtype).reshape(result.shape)
    return result, grad, backward(grad)[0]


@pytest.mark.parametrize(
    ("x", "window"),
    [
        (PAIRS, BY_PAIRS),
        (
            Data(0).integers(0, 40, 1, 12, 11, 2, dtype=np.float32),
            dict(ksize=[1, 9, 8, 1], strides=[1, 2, 3, 1], padding="SAME"),
        ),
    ],
    ids=["special values", "large window"],
)
def test_values_and_gradients_match_tensorflow(x, window):
    result, grad, gradient = with_gradient(partial(ops.nn.max_pool, **window), x)
    (want,) = call_tensorflow("MaxPool", dict(input=x, **window))
    arguments = dict(orig_input=x, orig_output=want, grad=grad, **window)
    assert_close([result, gradient], [want, *call_tensorflow("MaxPoolGrad", arguments)], exact=True)

    result, grad, gradient = with_gradient(partial(ops.nn.avg_pool, **window), x)
    want = call_tensorflow("AvgPool", dict(value=x, **window))
    want += call_tensorflow("AvgPoolGrad", dict(orig_input_shape=x.shape, grad=grad, **window))
    assert_close([result, gradient], want)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("strides", [[1, 1, 1, 1], [1, 2, 3, 1], [1, 4, 1, 1]])
def test_overlapping_means_in_both_modes(strides, padding):
    window = dict(ksize=[1, 3, 2, 1], strides=strides, padding=padding)
    pool, x = partial(ops.nn.avg_pool, **window), Data(0).normal(2, 8, 7, 3)
    result, grad, gradient = with_gradient(pool, x)
    want = call_tensorflow("AvgPoolGrad", dict(orig_input_shape=x.shape, grad=grad, **window))
    assert_close([gradient], want)
    assert_close(jax.jvp(pool, [x], [x])[1], result)


def test_every_tie_in_a_volume_gets_the_gradient():
    pool = partial(ops.nn.max_pool3d, ksize=[1, 1, 1, 2, 1], strides=2, padding="VALID")
    _, _, gradient = with_gradient(pool, PAIRS[None])
    assert gradient.ravel().tolist() == [0, 1, 2, 0, 0, 0, 4, 4, 5, 5]


def test_dilation_gradients_at_special_values():
    options = dict(filter=np.zeros((1, 2, 1), np.float32), strides=[1, 1, 2, 1], padding="SAME")
    options["rates"] = [1, 1, 1, 1]
    result, grad, gradient = with_gradient(partial(ops.nn.dilation2d, **options), PAIRS)
    want = call_tensorflow("Dilation2D", dict(input=PAIRS, **options))
    arguments = dict(input=PAIRS, out_backprop=grad, **options)
    want += call_tensorflow("Dilation2DBackpropInput", arguments)
    assert_close([result, gradient], want, exact=True)


@pytest.mark.parametrize("pool", [ops.nn.max_pool, ops.nn.avg_pool])
def test_channels_first(pool):
    x = Data(0).normal(2, 5, 4, 3)
    got = pool(np.moveaxis(x, 3, 1), [1, 1, 3, 2], [1, 1, 2, 1], "SAME", data_format="NCHW")
    assert_close(np.moveaxis(got, 1, 3), pool(x, [1, 3, 2, 1], [1, 2, 1, 1], "SAME"))


@pytest.mark.cpu_form
def test_program_does_not_grow_with_a_large_window():
    def length(size):
        gradient = jax.grad(lambda x: ops.nn.max_pool(x, size, 1, "SAME").sum())
        return jax.jit(gradient).lower(jnp.zeros((1, 64, 64, 1))).as_text().count("\n")

    assert length(41) == length(9)


@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize(
    ("pool", "reduce"),
    [(ops.nn.fractional_max_pool, np.max), (ops.nn.fractional_avg_pool, np.mean)],
)
def test_fractional_pools_reduce_their_cells(pool, reduce, overlapping):
    x = Data(0).integers(0, 3, 2, 7, 9, 2, dtype=np.float32)
    pooled = partial(
        pool, jax.random.key(1), pooling_ratio=[1, 2.2, 1.4, 1], overlapping=overlapping
    )
    _, rows, columns = map(np.asarray, pooled(x))
    result, grad, gradient = with_gradient(lambda x: pooled(x).output, x)

    want = np.empty_like(result)
    for i, j in np.ndindex(result.shape[1:3]):
        cell = x[:, rows[i] : rows[i + 1] + overlapping, columns[j] : columns[j + 1] + overlapping]
        want[:, i, j] = reduce(cell, axis=(1, 2))
    assert_close(result, want)

    arguments = dict(out_backprop=grad, overlapping=overlapping)
    arguments |= dict(row_pooling_sequence=rows.tolist(), col_pooling_sequence=columns.tolist())
    if reduce is np.max:
        op, original = "FractionalMaxPoolGrad", dict(orig_input=x, orig_output=want)
    else:
        op, original = "FractionalAvgPoolGrad", dict(orig_input_tensor_shape=x.shape)
    assert_close([gradient], call_tensorflow(op, arguments | original))


def row_grids(x, **options):
    def rows(key):
        return ops.nn.fractional_max_pool(key, x, **options).row_pooling_sequence

    bounds = jax.jit(jax.vmap(rows))(jax.random.split(jax.random.key(0), 300))
    return set(map(tuple, bounds.tolist()))


@pytest.mark.parametrize("pseudo_random", [False, True])
def test_fractional_grids_are_tensorflows(pseudo_random):
    x = np.ones((1, 12, 1, 1), np.float32)
    options = dict(pooling_ratio=[1, 2.3, 1, 1], pseudo_random=pseudo_random)
    seeded = (dict(options, value=x, deterministic=True, seed=seed) for seed in range(1, 100))
    theirs = {tuple(call_tensorflow("FractionalMaxPool", each)[1]) for each in seeded}
    assert row_grids(x, **options) == theirs


def test_same_padding_never_moves_a_window_inwards():
    x = np.arange(6, dtype=np.float32).reshape(1, 1, 1, 6, 1)
    assert ops.nn.max_pool3d(x, 1, 3, "SAME").ravel().tolist() == [0, 3]


def test_second_derivative_inside_a_loop():
    def step(total, x):
        return total + (ops.nn.max_pool(x.reshape(1, 1, 2, 1), 2, 2, "SAME") ** 3).sum(), None

    hessian = jax.hessian(lambda x: jax.lax.scan(step, 0.0, x[None])[0])(jnp.array([1.0, 2.0]))
    assert hessian.tolist() == [[0, 0], [0, 12]]
