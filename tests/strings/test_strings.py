import sys
import unicodedata

import jax
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_canonical, call_tensorflow


def test_scripts_are_tensorflows_wherever_it_knows_the_code_point():
    points = np.arange(0x20000, dtype=np.int32)
    (theirs,) = call_tensorflow("UnicodeScript", dict(input=points))
    is_known = theirs != 103
    np.testing.assert_array_equal(ops.strings.unicode_script(points[is_known]), theirs[is_known])


@pytest.mark.parametrize("tf_op", ["StringLower", "StringUpper"])
def test_case_is_tensorflows_for_every_letter_of_unicode_3(tf_op):
    everything = map(chr, range(1, 0x20000))
    letters = [c for c in everything if unicodedata.ucd_3_2_0.category(c) in ("Lu", "Lt")]
    arguments = dict(input=[c + c.lower() for c in letters], encoding="utf-8")
    (theirs,) = call_tensorflow(tf_op, arguments)
    assert getattr(ops.raw_ops, tf_op)(**arguments).tolist() == theirs.tolist()


def test_a_change_of_case_goes_past_a_zero_byte():
    assert ops.string_upper("é\0é", encoding="utf-8").item().decode() == "É\0É"


@pytest.mark.parametrize("pos", [1, -2])
def test_a_negative_length_takes_the_remaining_characters(pos):
    assert ops.strings.substr("añb", pos, -1, unit="UTF8_CHAR").item().decode() == "ñb"


def test_a_byte_order_mark_alone_is_empty_text():
    assert ops.strings.unicode_transcode(b"\xff\xfe", "UTF-16", "UTF-8").item() == b""


def test_each_string_has_its_own_byte_order():
    texts = [b"\xff\xfea\0", b"\0a", b"\xfe\xff\0a"]
    assert ops.strings.unicode_transcode(texts, "UTF-16", "UTF-8").tolist() == [b"a"] * 3


def test_complex_numbers_are_formatted():
    assert ops.strings.string_format([np.complex64([0.1 - 2j])]).item() == b"[(0.1,-2)]"


def test_reduce_join_takes_everything_in_row_major_order():
    assert ops.strings.reduce_join([["a", "b"], ["c", "d"]]).item() == b"abcd"


def test_a_key_may_be_signed_or_unsigned():
    buckets = [ops.strings.to_hash_bucket_strong("a", 2**62, [k, 1]) for k in (-1, 2**64 - 1)]
    assert buckets[0] == buckets[1]


@pytest.mark.usefixtures("x64")
def test_split_tokens_feed_an_embedding():
    tokens = ops.strings.string_split(["red blue", "", "blue"])
    assert_canonical(tokens)
    ids = tokens.with_values(ops.strings.to_hash_bucket_fast(tokens.values, 1000))
    sums = jax.jit(ops.sparse.embedding_lookup_sparse, static_argnames="combiner")(
        np.arange(1000.0)[:, None], ids, combiner="sum"
    )
    red, blue = ops.strings.to_hash_bucket_fast(["red", "blue"], 1000)
    assert sums.ravel().tolist() == [red + blue, 0, blue]


def test_delimiters_exclude_a_separator():
    with pytest.raises(ValueError, match="string_split: delimiters cannot be combined"):
        ops.strings.string_split(["a"], ",", delimiters=";")


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "re2", None)
    with pytest.raises(ImportError, match="'strings' extra"):
        ops.strings.regex_full_match("a", "a")
