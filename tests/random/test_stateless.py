"""The stateless samplers against TensorFlow's numbers, at sizes that reach their rare paths."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops._src.random import categories
from tests.support import assert_close, tensorflow

SHAPE = [7, 9001]
SEED = np.int64([-(2**40) - 3, 2**62 + 1])


def on_device(tensor):
    return tensor.numpy().astype(jax.dtypes.canonicalize_dtype(tensor.dtype.as_numpy_dtype))


@pytest.mark.parametrize(
    ("dtype", "x64"),
    [
        (jnp.bfloat16, False),
        (np.float16, False),
        (np.float32, False),
        (np.float64, False),
        (np.float64, True),
    ],
)
@pytest.mark.parametrize("name", ["uniform", "normal", "truncated_normal"])
def test_floats(name, dtype, x64):
    theirs, ours = (getattr(api.random, f"stateless_{name}") for api in (tensorflow(), ops))
    with jax.enable_x64(x64):
        want = on_device(theirs(SHAPE, SEED, dtype=dtype))
        got = ours(SHAPE, SEED, dtype=dtype)
    assert_close(got, want, exact=name == "uniform" and want.dtype == dtype)
    if want.itemsize == 2:
        assert np.mean(np.asarray(got) == want) > 0.999


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16, np.float32])
def test_bounds_are_applied_with_tensorflows_rounding(dtype, run):
    want = tensorflow().random.stateless_uniform([999], [1, 2], -0.3, 7.1, dtype)
    got = run(lambda seed: ops.random.stateless_uniform([999], seed, -0.3, 7.1, dtype), [1, 2])
    assert_close(got, want.numpy(), exact=True)


@pytest.mark.usefixtures("x64")
def test_a_wide_seed_passes_through_jit(run):
    want = tensorflow().random.stateless_uniform([5], SEED).numpy()
    draw = functools.partial(ops.random.stateless_random_uniform, [5])
    assert_close(run(draw, ops.wide(SEED)), want, exact=True)
    assert_close(run(draw, ops.random.stateless_random_get_key_counter(SEED)), want, exact=True)


@pytest.mark.usefixtures("x64")
def test_raw_key_and_counter_feed_version_2(run):
    def draw(seed):
        key, counter = ops.raw_ops.StatelessRandomGetKeyCounter(seed=seed)
        return ops.raw_ops.StatelessRandomUniformV2(shape=[2], key=key, counter=counter, alg=3)

    assert_close(run(draw, np.int32([1, 2])), np.float32([0.8440604, 0.19204533]))


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(-(2**31), 2**31 - 1, np.int32), (-(2**63), 2**62, np.int64), (None, None, np.int64)],
)
def test_the_widest_integers(low, high, dtype):
    want = tensorflow().random.stateless_uniform([99], SEED, low, high, dtype)
    with jax.enable_x64(True):
        assert_close(ops.random.stateless_uniform([99], SEED, low, high, dtype), want.numpy())


def test_all_of_int64_needs_64_bit_types():
    with pytest.raises(ValueError, match="needs jax_enable_x64"):
        ops.random.stateless_uniform([1], SEED, None, None, np.int64)


@pytest.mark.usefixtures("x64")
def test_classes_of_a_large_vocabulary():
    logits = np.random.default_rng(0).normal(size=(1, 50_000)).astype(np.float32)
    want = on_device(tensorflow().random.stateless_categorical(logits, 5000, SEED))
    assert_close(ops.random.stateless_categorical(logits, 5000, SEED), want)


def test_a_long_shuffle():
    rows = np.arange(40_000, dtype=np.int32)
    want = tensorflow().random.experimental.stateless_shuffle(rows, SEED)
    assert_close(ops.random.stateless_shuffle(rows, SEED), want.numpy())


def test_the_raw_ops_of_a_generator_give_its_numbers():
    generator, raw = tensorflow().random.Generator.from_seed(2**70 + 1), ops.raw_ops

    @jax.jit
    def draw(state):
        state, value = raw.RngReadAndSkip(resource=state, alg=1, delta=np.uint64(3))
        bits = raw.Bitcast(input=value, type=np.uint64)
        stream = dict(key=bits[2:], counter=bits[:2], alg=raw.StatelessRandomGetAlg())
        return state, raw.StatelessRandomUniformFullIntV2(shape=[3], **stream)

    with jax.enable_x64(True):
        got = draw(generator.state.numpy())
    numbers = generator.uniform_full_int([3])
    assert_close(got, (generator.state.numpy(), numbers.numpy()))


def test_gradients_of_bounds_and_moments():
    def total(function):
        return jax.grad(lambda a, b: function([5], [1, 2], a, b).sum(), (0, 1))(0.5, 2.0)

    u = ops.random.stateless_uniform([5], [1, 2]).sum()
    np.testing.assert_allclose(total(ops.random.stateless_uniform), [5 - u, u], 1e-6)
    for function in (ops.random.stateless_normal, ops.random.stateless_truncated_normal):
        np.testing.assert_allclose(total(function), [5, function([5], [1, 2]).sum()], 1e-5)


def test_few_draws_from_many_classes_are_those_of_the_running_sums(monkeypatch):
    logits = np.random.default_rng(0).normal(0, 3, (200, 1100)).astype("f")
    logits[0], logits[1, :-1], logits[2, 128:], logits[3] = -np.inf, -np.inf, np.nan, 0
    drawn = []
    for block in (128, 2**20):
        monkeypatch.setattr(categories, "_BLOCK", block)
        categories.from_logits.clear_cache()
        drawn.append(jax.jit(lambda x: ops.random.stateless_categorical(x, 2, [1, 2]))(logits))
    assert_close(*drawn, exact=True)
    assert drawn[0][:2].tolist() == [[1100, 1100], [1099, 1099]]
