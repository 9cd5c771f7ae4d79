import jax
import numpy as np
import pytest
from scipy import stats

from jaxops import nn
from tests.support import assert_close, call_tensorflow

KEY = jax.random.key(0)
DRAWS = 20_000
EVERY_CLASS = np.arange(4)[None]


def assert_follows(candidates, weights):
    expected = np.divide(weights, sum(weights)) * DRAWS
    found = np.bincount(candidates.sampled_candidates, minlength=len(weights))
    assert not found[expected == 0].any()
    assert stats.chisquare(found[expected > 0], expected[expected > 0]).pvalue > 0.01
    assert_close(candidates.true_expected_count[0], np.float32(expected))


def fixed(**options):
    return nn.fixed_unigram_candidate_sampler(KEY, EVERY_CLASS, 4, DRAWS, False, 4, **options)


def test_fixed_weights_are_sharded_and_distorted_as_in_tensorflow():
    options = dict(
        unigrams=[9, 5, 1, 5, 400], distortion=0.5, num_reserved_ids=3, num_shards=2, shard=1
    )
    ours = fixed(**options)
    assert_follows(ours, [0, 3, 1, 20])
    sizes = dict(num_true=4, num_sampled=DRAWS, unique=False, range_max=4)
    theirs = call_tensorflow(
        "FixedUnigramCandidateSampler", dict(true_classes=EVERY_CLASS, **sizes, **options)
    )
    assert_close(ours.true_expected_count, theirs[1])


def test_weights_from_a_file(tmp_path):
    path = tmp_path / "vocabulary.csv"
    path.write_bytes(b"\xef\xbb\xbf5\r\n\xff,a,b,2.5\n\n1\nrare,0")
    assert_follows(fixed(vocab_file=path), [5, 2.5, 1, 0])
    path.write_bytes(b"a\rx,5\r\r\nb,2.5\nc,1\nd,0\n")
    assert_follows(fixed(vocab_file=path), [5, 2.5, 1, 0])
    path.write_text("the,5", "utf-16")
    with pytest.raises(ValueError, match="is UTF-16"):
        fixed(vocab_file=path)
    path.write_text("the,often")
    with pytest.raises(ValueError, match="line 1: it must end in a weight, got b'the,often'"):
        fixed(vocab_file=path)


@pytest.mark.parametrize(("counts", "weights"), [(None, [1] * 4), ([0, 3, 0, 9], [1, 4, 1, 10])])
def test_learned_counts(counts, weights):
    arguments = KEY, EVERY_CLASS, 4, DRAWS, False, 4
    assert_follows(nn.learned_unigram_candidate_sampler(*arguments, counts=counts), weights)


def test_traced_weights_that_allow_no_sample_give_nan():
    def sample(weights):
        return nn.fixed_unigram_candidate_sampler(KEY, [[0]], 1, 2, True, 3, unigrams=weights)

    out = jax.jit(jax.vmap(sample))(np.float32([[1, 0, 9], [0, 0, 1], [1, -1, 1], [0, 0, 0]]))
    assert sorted(out.sampled_candidates[0].tolist()) == [0, 2]
    assert np.isnan(out.sampled_expected_count).all(1).tolist() == [False, True, True, True]
