"""Each keyed sampler against its distribution. The keys are fixed, so nothing here is flaky."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxops as ops
from jaxops import random
from tests.support import assert_close, tensorflow

COUNT = 50_000
LEVEL = 1e-3


@pytest.fixture
def key():
    return jax.random.key(0)


def assert_follows(sample, distribution):
    assert stats.kstest(np.asarray(sample, float), distribution.cdf).pvalue > LEVEL


def assert_counts_follow(sample, distribution):
    edges = np.unique(distribution.ppf(np.r_[0.001, 0.01, np.arange(0.05, 1, 0.05), 0.99, 0.999]))
    edges = edges[distribution.sf(edges) > 0]
    seen = np.bincount(np.searchsorted(edges, sample), minlength=len(edges) + 1)
    expected = np.diff(distribution.cdf(edges), prepend=0, append=1) * len(sample)
    assert stats.chisquare(seen, expected).pvalue > LEVEL


def test_typed_and_raw_keys_agree(key):
    assert_close(random.uniform(key, [3]), random.uniform(jax.random.PRNGKey(0), [3]), exact=True)
    others = [random.uniform(k, [3]) for k in (jax.random.key(1), jax.random.key(0, impl="rbg"))]
    assert len(np.unique([random.uniform(key, [3]), *others])) == 9


def test_uniform_and_normal(key):
    assert_follows(random.uniform(key, [COUNT], -1, 3), stats.uniform(-1, 4))
    assert_counts_follow(random.uniform(key, [COUNT], -3, 9, np.int32), stats.randint(-3, 9))
    assert_follows(random.normal(key, [COUNT], 1, 3), stats.norm(1, 3))
    truncated = random.truncated_normal(key, [COUNT], mean=1, stddev=3)
    assert_follows(truncated, stats.truncnorm(-2, 2, 1, 3))


def test_multinomial(key):
    chances = np.array([0.5, 0.01, 0, 0.29, 0.2])
    logits = jnp.log(jnp.float32(chances))[None] + 100
    sample = random.categorical(key, logits, COUNT)[0]
    assert 2 not in sample
    assert_counts_follow(sample, stats.rv_discrete(values=(range(5), chances)))


def test_every_order_of_a_shuffle_is_as_likely(key):
    orders = jax.vmap(lambda key: random.shuffle(key, [0, 1, 2]))(jax.random.split(key, 6000))
    assert (np.sort(orders) == [0, 1, 2]).all()
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > LEVEL
    words = np.array([b"a", b"b", b"c", b"d"], object)
    assert_close(random.shuffle(key, words), words[random.shuffle(key, np.arange(4))])


# The mean, the deviation and the bounds.
INTERVALS = np.array(
    [
        (1, 2, -1, 4),
        (0, 1, -np.inf, np.inf),
        (0, 1, -np.inf, 0.5),
        (-7.9, 1, 0, np.inf),
        (-8.1, 1, 0, 0.2),
        (31, 1, -np.inf, 0),
        (-2000, 2, 0, 1),
        (-1000, 1, 0, 0.001),
        (0, 1e9, 1, 2),
        (-3, 1, 0, 0.004),
    ]
).T


@pytest.mark.usefixtures("x64")
def test_truncated_normal_on_any_interval(key):
    samples = random.parameterized_truncated_normal(key, [INTERVALS.shape[1], COUNT], *INTERVALS)
    for sample, (mean, stddev, low, high) in zip(np.asarray(samples), INTERVALS.T, strict=True):
        assert sample.dtype.type(low) <= sample.min() < sample.max() <= sample.dtype.type(high)
        ends = (low - mean) / stddev, (high - mean) / stddev
        assert_follows(sample, stats.truncnorm(*ends, mean, stddev))


def test_gradient_of_a_truncated_normal(key):
    def means(parameters):
        shape = [INTERVALS.shape[1], 4]
        return random.parameterized_truncated_normal(key, shape, *parameters).mean(1)

    gradient = jax.jit(jax.grad(lambda parameters: means(parameters).sum()))
    assert np.isfinite(gradient(INTERVALS.astype(np.float32))).all()
    with jax.enable_x64(True):
        for slopes, step in zip(gradient(INTERVALS), 1e-7 * np.eye(4)[..., None], strict=True):
            differences = (means(INTERVALS + step) - means(INTERVALS - step)) / 2e-7
            np.testing.assert_allclose(slopes, differences, 1e-5, 1e-6)


def test_a_traced_interval_that_is_empty_gives_nan(key):
    draw = jax.jit(lambda high: random.parameterized_truncated_normal(key, [2], 0, 1, 1, high))
    assert np.isnan(draw(np.float32([0, 2]))).tolist() == [True, False]


@pytest.mark.usefixtures("x64")
def test_gamma(key):
    alphas = [0.1, 0.9, 1, 2.5, 300, 1e7]
    samples = random.random_gamma(key, [COUNT], alphas)
    for sample, alpha in zip(samples.T, alphas, strict=True):
        assert_follows(sample, stats.gamma(alpha))


def test_gamma_at_its_limits(key):
    alphas = np.float32([0, -1, np.nan, np.inf, 1e-30])
    assert_close(random.random_gamma(key, [], alphas), np.float32([0, np.nan, np.nan, np.inf, 0]))
    assert random.gamma(key, [], alphas)[-1] == np.finfo(np.float32).tiny
    assert_close(
        jax.grad(lambda a: random.random_gamma(key, [], a).sum())(alphas), np.zeros(5, "f")
    )


def test_gradient_of_gamma_is_tensorflows(key):
    alpha, beta = np.float32([0.3, 1, 20]), np.float32(2)
    x = np.asarray(random.random_gamma(key, [2], alpha))
    slopes = tensorflow().raw_ops.RandomGammaGrad(alpha=alpha[None], sample=x).numpy()
    got = jax.grad(lambda *given: random.gamma(key, [2], *given).sum(), (0, 1))(alpha, beta)
    np.testing.assert_allclose(got[0], slopes.sum(0) / beta, 1e-5)
    np.testing.assert_allclose(got[1], -x.sum() / beta**2, 1e-5)


@pytest.mark.usefixtures("x64")
def test_poisson(key):
    rates = [0.02, 1, 9.5, 50, 399, 401, 1e4, 1e9]
    samples = np.asarray(random.random_poisson(key, [COUNT], rates))
    for sample, rate in zip(samples.T, rates, strict=True):
        assert_counts_follow(sample, stats.poisson(rate))
    assert 0.49 < np.mean(samples[:, -1] % 2) < 0.51


@pytest.mark.usefixtures("x64")
def test_binomial(key):
    trials = [1, 7, 49, 1500, 1700, 10**4, 10**8, 10**8, 10**6]
    chances = np.float32([0.3, 0.9, 0.5, 0.5, 0.6, 0.05, 1e-6, 0.25, 0.99999])
    samples = np.asarray(ops.stateful_random_binomial(key, [COUNT, len(trials)], trials, chances))
    for sample, n, p in zip(samples.T, trials, chances, strict=True):
        assert 0 <= sample.min() < sample.max() <= n
        assert_counts_follow(sample, stats.binom(n, float(p)))


def test_counts_at_their_limits(key):
    rates = np.float32([0, -1, np.nan, np.inf])
    assert_close(random.poisson(key, [], rates), np.float32([0, 0, np.nan, np.inf]))
    traced = jax.jit(lambda rates: random.random_poisson(key, [], rates))(rates)
    assert_close(traced, np.int32([0, 0, 0, 2**31 - 1]))
    trials = np.int32([0, -1, 5, 5, 2**31 - 1, 5])
    successes = ops.stateful_random_binomial(key, [6], trials, [0.5, 0.5, -1, 2, 1, np.nan])
    assert_close(successes, np.int32([0, 0, 0, 5, 2**31 - 1, 0]))


def zipf(range_max):
    classes = np.arange(range_max)
    return np.log((classes + 2) / (classes + 1)) / np.log(range_max + 1)


SAMPLERS = [
    (random.uniform_candidate_sampler, np.full(20, 1 / 20)),
    (random.log_uniform_candidate_sampler, zipf(20)),
]


@pytest.mark.parametrize(("sampler", "chances"), SAMPLERS)
def test_candidates_with_repeats(key, sampler, chances):
    sampled, true_counts, sampled_counts = sampler(key, [[0, 19]], 2, COUNT, False, 20)
    assert stats.chisquare(np.bincount(sampled), chances * COUNT).pvalue > LEVEL
    assert_close(true_counts, np.float32(chances[None, [0, 19]] * COUNT))
    assert_close(sampled_counts, np.float32(chances[sampled] * COUNT))


@pytest.mark.parametrize("count", [3, 20])
@pytest.mark.parametrize(("sampler", "chances"), SAMPLERS)
def test_unique_candidates_are_expected_as_often_as_tensorflows(key, sampler, chances, count):
    arguments = dict(true_classes=[[19]], num_true=1, num_sampled=count, unique=True, range_max=20)
    ours = jax.vmap(lambda key: sampler(key, **arguments))(jax.random.split(key, 1000))
    assert (np.diff(np.sort(ours.sampled_candidates)) > 0).all()
    assert stats.chisquare(np.bincount(ours[0][:, 0]), chances * 1000).pvalue > LEVEL
    their_sampler = getattr(tensorflow().random, sampler.__name__)
    theirs = [their_sampler(**arguments, seed=1)[1].numpy() for _ in range(1000)]
    counts = (np.ravel(side).round(4) for side in (ours.true_expected_count, theirs))
    assert stats.ks_2samp(*counts, method="asymp").pvalue > LEVEL


def test_every_class_of_a_huge_vocabulary_can_be_drawn(key):
    sampled = np.asarray(
        random.log_uniform_candidate_sampler(key, [[0]], 1, COUNT, False, 2**30)[0]
    )
    assert stats.chisquare(np.bincount(sampled[sampled > 2**26] % 16)).pvalue > LEVEL


def test_all_candidates_and_a_traced_class_out_of_range(key):
    classes = np.int32([[2, 3, -1]])
    counts = np.float32([[1, np.nan, np.nan]])
    got = jax.jit(lambda c: random.all_candidate_sampler(key, c, 3, 3, True))(classes)
    assert_close(tuple(got), (np.int32([0, 1, 2]), counts, np.ones(3, np.float32)))
    got = jax.jit(lambda c: random.uniform_candidate_sampler(key, c, 3, 3, False, 3))(classes)
    assert_close(got.true_expected_count, counts)


def test_integers_are_uniform_over_a_range_near_that_of_their_type():
    """One word's remainder would fall in the first third of this range half of the time."""
    drawn = random.uniform(jax.random.key(0), [4000], -(2**31), 2**30, np.int32)
    assert abs((np.asarray(drawn) < -(2**30)).mean() - 1 / 3) < 0.03
