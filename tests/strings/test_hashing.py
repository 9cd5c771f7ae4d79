"""Strings of every length, with zeros and high bytes, have TensorFlow's hashes."""

import numpy as np
import pytest

import jaxops as ops
from tests.support import tensorflow

pytestmark = pytest.mark.quick

BUCKETS = 2**63 - 1
HASHES = {
    "fast": lambda texts: ops.strings.to_hash_bucket_fast(texts, BUCKETS),
    "strong": lambda texts: ops.strings.to_hash_bucket_strong(texts, BUCKETS, [3, -4]),
    "murmur": lambda texts: ops.strings.to_hash_bucket(texts, BUCKETS),
}


def random_strings(count, shortest, longest):
    rng = np.random.default_rng(longest)
    alphabet = np.uint8([0, 0, 1, 97, 127, 128, 200, 255])
    lengths = rng.integers(shortest, longest + 1, count)
    return np.array([rng.choice(alphabet, length).tobytes() for length in lengths], object)


@pytest.mark.parametrize(("shortest", "longest"), [(0, 0), (0, 32), (0, 70), (33, 300)])
def test_a_batch_has_the_fingerprints_of_tensorflow(shortest, longest):
    tf, texts = tensorflow(), random_strings(2000, shortest, longest)
    np.testing.assert_array_equal(ops.fingerprint(texts), tf.fingerprint(texts))
    want = tf.raw_ops.SdcaFprint(input=texts)
    np.testing.assert_array_equal(ops.raw_ops.SdcaFprint(input=texts), want)


@pytest.mark.parametrize("longest", [32, 33, 70])
def test_a_batch_has_the_buckets_of_tensorflow(longest):
    tf = tensorflow()
    texts = random_strings(2000, 0, longest).reshape(100, -1).T
    want = {
        "fast": tf.strings.to_hash_bucket_fast(texts, BUCKETS),
        "strong": tf.strings.to_hash_bucket_strong(texts, BUCKETS, [3, -4]),
        "murmur": tf.strings.to_hash_bucket(texts, BUCKETS),
    }
    for name, hashed in HASHES.items():
        np.testing.assert_array_equal(hashed(texts), want[name], name)


@pytest.mark.parametrize("name", HASHES)
@pytest.mark.parametrize("text", ["né", "né" * 40])
def test_str_among_bytes_is_encoded_and_left_as_it_was(name, text):
    texts = random_strings(2000, 0, 20)
    texts[-1] = text
    assert HASHES[name](texts)[-1] == HASHES[name](text.encode())
    assert texts[-1] is text


@pytest.mark.parametrize("name", HASHES)
@pytest.mark.parametrize("count", [3, 2000])
@pytest.mark.parametrize("stray", [None, 7, np.float64(1)])
def test_an_element_that_is_no_string_is_refused(name, count, stray):
    texts = random_strings(count, 0, 20)
    texts[-1] = stray
    with pytest.raises(TypeError, match=f"to_hash_bucket.*strings, got {type(stray).__name__}"):
        HASHES[name](texts)
