import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops._src.base.running import LEAST_FOR_LOOP
from tests.support import assert_close, call_tensorflow


def gradient(function, values):
    return jax.jit(jax.grad(lambda x: function(x).sum()))(np.float32(values))


def test_aliases_take_the_python_names():
    assert ops.reduce_sum(input_tensor=[[1, 2]], axis=1, keepdims=True).tolist() == [[3]]
    assert ops.math.reduce_mean([[1.0, 2.0]]) == 1.5
    assert_close(ops.math.argmin([[2, 1]], axis=1, output_type=np.int16), np.int16([1]))
    assert ops.math.argmax([[1, 4], [3, 0]], axis=None).tolist() == [1, 0]


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_integer_means_are_exact(dtype):
    with jax.enable_x64(np.dtype(dtype).itemsize == 8):
        limits = np.iinfo(dtype)
        x = np.random.default_rng(0).integers(limits.min, limits.max, (6, 70_000), dtype)
        x[0], x[1] = limits.max, limits.min
        totals = [sum(row) for row in x.tolist()]
        want = np.array([abs(t) // x.shape[1] * (1 if t > 0 else -1) for t in totals], dtype)
        assert_close(ops.math.mean(x, 1), want)
        assert_close(ops.math.segment_mean(x.ravel(), np.arange(6).repeat(x.shape[1])), want)


def test_integer_norms_are_rounded_down(x64):
    side = 2**31 - 1 if x64 else 2**15 - 1
    x = np.array([[side, 0], [side, side], [-side, math.isqrt(2 * side)], [0, 0], [-3, 4]])
    want = [math.isqrt(a * a + b * b) for a, b in x.tolist()]
    assert ops.euclidean_norm(x, 1).tolist() == want
    assert ops.euclidean_norm(np.int8([60, 80])) == 100


def test_16_bit_floats_accumulate_in_float32():
    ones, ids = np.ones(1024, jnp.bfloat16), np.zeros(1024, np.int32)
    totals = [
        ops.math.cumsum(ones)[-1],
        ops.math.segment_sum(ones, ids)[0],
        ops.math.bincount(ids, 1, ones)[0],
    ]
    assert totals == [1024] * 3
    assert ops.math.mean(np.float16([6e4, 6e4])) == 6e4
    assert ops.euclidean_norm(np.float16([300, 400])) == 500


@pytest.mark.parametrize(
    ("function", "values", "want"),
    [
        (ops.max, [1, 1, 0], [0.5, 0.5, 0]),
        (ops.min, [np.inf, np.inf], [0.5, 0.5]),
        (ops.prod, [2, 0, 3], [0, 6, 0]),
        (ops.prod, [], []),
        (ops.euclidean_norm, [0, 0], [0, 0]),
        (ops.math.cumprod, [2, 0, 3], [1, 8, 0]),
        (lambda x: ops.math.segment_max(x, [0, 0, 0, 2]), [1, 1, 0, -np.inf], [0.5, 0.5, 0, 1]),
        (lambda x: ops.math.segment_prod(x, [0, 0, 0, 1, 1]), [2, 0, 3, 0, 0], [0, 6, 0, 0, 0]),
        (lambda x: ops.math.unsorted_segment_min(x, [0, -1, 0], 1), [1, 1, 1], [0.5, 0, 0.5]),
        (lambda x: ops.math.unsorted_segment_prod(x, [0, -1, 0], 1), [2, np.nan, 3], [3, 0, 2]),
        (lambda x: ops.math.unsorted_segment_sum(x, [-1], 0), [1], [0]),
        (lambda x: ops.math.bincount([1], 0, x), [1], [0]),
    ],
)
def test_gradients_at_ties_and_zeros(function, values, want):
    assert_close(gradient(function, values), np.float32(want))


def test_segment_prod_has_second_derivatives_at_zeros():
    x = np.float32([2, 0, 3, 0, 0, 5, 0, 0, 0])
    ours = jax.hessian(lambda x: ops.math.segment_prod(x, np.arange(9) // 3).sum())
    plain = jax.hessian(lambda x: (x[0::3] * x[1::3] * x[2::3]).sum())
    assert_close(jax.jit(ours)(x), jax.jit(plain)(x))


def test_traced_segment_ids():
    ids = np.int32([1, -1, 0, 2, 1])
    total = jax.jit(ops.math.segment_sum, static_argnames="num_segments")
    assert total(np.int32([1, 2, 4, 8, 16]), ids, num_segments=2).tolist() == [4, 17]
    with pytest.raises(ValueError, match="call segment_sum with num_segments="):
        total(ids, ids)


@pytest.mark.parametrize("op", ["Cumsum", "Cumprod"])
@pytest.mark.parametrize(("exclusive", "reverse"), [(False, False), (True, True)])
def test_long_running_totals(op, exclusive, reverse):
    x = np.random.default_rng(0).uniform(0.9, 1.1, (2, LEAST_FOR_LOOP // 4, 2)).astype(np.float32)
    x[0, 5] = 0
    options = dict(axis=1, exclusive=exclusive, reverse=reverse)

    def total(x):
        return getattr(ops.raw_ops, op)(x=x, **options)

    assert_close(total(x), call_tensorflow(op, dict(x=x, **options))[0])
    # Half of the input is too little for the loop.
    assert_close(gradient(total, x)[:1], gradient(total, x[:1]), error_growth=10)


def test_bincount_finds_its_size():
    assert_close(ops.math.bincount([[3, 0], [3, 3]]), np.int32([1, 0, 0, 3]))
    assert ops.math.bincount([]).shape == (0,)


HISTOGRAM = jax.jit(ops.histogram_fixed_width, static_argnums=2)


@pytest.mark.parametrize("limits", [(0, 1), (-0.3, 0.3), (1e6, 1e6 + 1), (-7, 49)])
@pytest.mark.usefixtures("x64")
def test_histogram_edges_are_tensorflows(limits, run):
    limits = np.float32(limits)
    edges = np.linspace(*limits.tolist(), 15).astype(np.float32)
    values = np.concatenate([edges, *(np.nextafter(edges, end) for end in limits)])
    values = values[(values == 0) | (abs(values) > 1e-30)]
    arguments = dict(values=values, value_range=limits, nbins=14)
    counts = run(lambda x: ops.histogram_fixed_width(x, limits, 14), values)
    assert_close(counts, call_tensorflow("HistogramFixedWidth", arguments)[0])
    assert_close(HISTOGRAM(values, limits, 14), counts)


def test_a_traced_range_of_integers_has_exact_edges():
    limits = np.int32([-(2**30), 2**31 - 1])
    values = (np.linspace(*limits.tolist(), 8)[1:-1, None] + [-1, 0, 1]).astype(np.int32)
    assert_close(HISTOGRAM(values, limits, 7), ops.histogram_fixed_width(values, limits, 7))


def test_traced_histogram_leaves_out_what_has_no_bin():
    histogram = jax.jit(lambda x, limits: ops.histogram_fixed_width(x, limits, 2))
    values = np.float32([0, np.nan, 1])
    assert histogram(values, np.float32([0, 1])).tolist() == [1, 1]
    assert histogram(values, np.float32([1, 0])).tolist() == [0, 0]


@pytest.mark.parametrize("op", ["Sum", "Prod", "Max", "Min"])
def test_long_segments_of_scalars(op):
    rng = np.random.default_rng(0)
    ids = rng.choice(np.int32([-(2**31), -1, 0, 2]), 100)
    arguments = dict(data=rng.random(100, np.float32) + 0.5, segment_ids=ids, num_segments=3)
    name = f"UnsortedSegment{op}"
    want = call_tensorflow(name, arguments)[0]
    np.testing.assert_allclose(getattr(ops.raw_ops, name)(**arguments), want, 1e-5)


def test_a_third_derivative_at_several_zeros_is_nan_and_not_zero():
    def volume(x):
        return ops.math.unsorted_segment_prod(x * np.ones(3, np.float32), [0, 0, 0], 1)[0]

    third = jax.jit(jax.grad(jax.grad(jax.grad(volume))))
    np.testing.assert_allclose([third(0.0), third(2.0)], [np.nan, 6], 1e-6)
