import decimal

import jax.numpy as jnp
import numpy as np
import pytest

from tests.strings.fuzzing import LETTERS, MALFORMED, assert_agrees_with_tensorflow

UNITS = ("BYTE", "UTF8_CHAR")
NUMBER_PIECES = b"0 1 7 9 25 4294967295 2147483648 . - + e 0x p f _ inf nan (1) e38 e-45".split()
REGEX_PIECES = rb"a b . , \s \pL [^a] (a) (b?) * + ? | ^ $ \b (?i) \xff \C".split()
REALS = [np.float16, jnp.bfloat16, np.float32, np.float64]
INTEGERS = [np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64]


def numbers(f, dtype, *shape):
    if dtype in (*INTEGERS, bool):
        return f.rng.integers(-(2**63), 2**63, shape).astype(dtype)
    special = [0.0, -0.0, 0.5, 2.5, 0.1, 1e6, np.inf, -np.inf, np.nan, -np.nan]
    usual = f.rng.standard_normal(shape) * 10.0 ** f.rng.integers(-9, 9, shape)
    with np.errstate(over="ignore"):
        chosen = np.where(f.rng.random(shape) < 0.4, f.rng.choice(special, shape), usual)
        return chosen.astype(dtype)


def random_shape(f):
    return tuple(f.pick(0, 1, 2, 2, 3, 3, 5) for _ in range(f.integer(0, 3)))


def hashed(f):
    """Each range of lengths has its own code in FarmHash."""
    return np.array([f.rng.bytes(f.integer(0, most)) for most in (3, 16, 64, 300)], object)


def buckets(f):
    return f.pick(1, 1000, 2**32 + 15, 2**63 - 1)


def recased(f):
    letters = [*LETTERS[:-1], *MALFORMED, *(letter.encode() for letter in "İǅŉẞ.")]
    return dict(input=f.strings(3, pieces=letters), encoding=f.pick("", "utf-8"))


def substr(f):
    unit = f.pick(*UNITS)
    pos, length = np.int32(f.integer(-5, 5)), np.int32(f.integer(-2 * (unit == "BYTE"), 4))
    return dict(input=f.strings(2), pos=pos, len=length, unit=unit)


def reduce_join(f):
    shape = random_shape(f)
    axes = f.rng.permutation(len(shape))[: f.integer(0, 3)] - f.pick(0, len(shape))
    return dict(
        inputs=f.strings(*shape, most=2),
        reduction_indices=axes.astype(np.int32),
        keep_dims=f.pick(False, True),
        separator=f.pick("", "-"),
    )


def segment_join(f):
    shape = (f.integer(1, 4), f.integer(1, 3), 2)
    ids = f.rng.integers(0, 3, shape[: f.integer(1, 3)])
    return dict(
        inputs=f.strings(*shape, most=1),
        segment_ids=ids,
        num_segments=f.integer(2, 4),
        separator=f.pick("", "-"),
    )


def ngrams(f):
    splits = np.cumsum([0, *f.rng.integers(0, 5, f.integer(1, 3))])
    return dict(
        data=f.strings(splits[-1], most=2),
        data_splits=splits.astype(f.pick(np.int32, np.int64)),
        separator=f.pick("", "|"),
        ngram_widths=[f.integer(1, 6) for _ in range(f.integer(1, 2))],
        left_pad=f.pick("", "<"),
        right_pad=">",
        pad_width=f.integer(-2, 3),
        preserve_short_sequences=f.pick(False, True),
    )


def pattern(f):
    return f.string([*REGEX_PIECES, "é".encode()], 4)


def regex_replace(f):
    return dict(
        input=f.strings(4),
        pattern=b"((?:%b))" % pattern(f),
        rewrite=f.string([b"-", b"1", rb"\0", rb"\1", rb"\\"], 3),
        replace_global=f.pick(False, True, True),
    )


def to_number(f):
    dtype = f.pick(np.float32, np.float64, *INTEGERS[2:])
    text = f.string([*NUMBER_PIECES, b" ", b"1", b"30"], 4)
    return dict(string_tensor=text, out_type=np.dtype(dtype))


def near_halfway(f):
    low = f.pick(np.uint32(f.integer(0, 0x7F7FFFFE)), np.uint32(f.integer(0, 3)))
    halfway = sum(float((low + np.uint32(step)).view(np.float32)) for step in (0, 1)) / 2
    digits, exponent = f"{decimal.Decimal(halfway):e}".split("e")
    texts = [f"{digits}e{exponent}", f"-{digits}00001e{exponent}", f"{digits[:25]}e{exponent}"]
    return dict(string_tensor=np.array([*texts, repr(halfway)], object))


def as_string(f):
    dtype = f.pick(*REALS, *REALS, *INTEGERS, np.complex64, bool, object)
    options = dict(width=f.pick(-1, 0, 3, 14), fill=f.pick("", " ", "+", "-", "0", "#"))
    if dtype not in INTEGERS or f.integer(0, 9) == 0:
        options |= dict(precision=f.pick(-1, 0, 2, 20)) | {f.pick("scientific", "shortest"): True}
        options |= f.pick({}, dict(scientific=False, shortest=False))
    return dict(input=f.strings(4) if dtype is object else numbers(f, dtype, 4), **options)


def string_format(f):
    dtype, shape = f.pick(*REALS, *INTEGERS, object, object), random_shape(f)
    pieces = [*LETTERS, *MALFORMED, b'"', b"'", b"\\", b"\r", b"\x7f", b"1"]
    array = f.strings(*shape, pieces=pieces) if dtype is object else numbers(f, dtype, *shape)
    return dict(inputs=[np.asarray(array)], template="<%s>", summarize=f.integer(-1, 2))


def transcode(f):
    source = f.pick("UTF-8", "utf8", "US-ASCII", "ISO-8859-1", "UTF-16-LE", "UTF-16", "UTF-32")
    codec = f.pick("-be", "-le") if source in ("UTF-16", "UTF-32") else ""
    mark = "\ufeff" * (codec == "-le" or f.integer(0, 1))
    text = (mark + f.string(LETTERS).decode() + "z").encode(source + codec, "ignore")
    return dict(
        input=text + f.pick(b"", f.string(most=3)),
        input_encoding=source,
        output_encoding=f.pick("UTF-8", "UTF-16-BE", "UTF-32-BE"),
        errors=f.pick("strict", "replace", "ignore"),
        replacement_char=f.pick(0xFFFD, 0, 0x1F600),
        replace_control_characters=f.pick(False, True),
    )


def decode(f):
    return {name: value for name, value in transcode(f).items() if name != "output_encoding"}


DRAWS = [
    ("StringLength", lambda f: dict(input=f.strings(3), unit=f.pick(*UNITS))),
    (
        "StringStrip",
        lambda f: dict(input=f.strings(3, pieces=[b"a", b"\x85", b"\x1c", b"\v", b" "])),
    ),
    ("StringLower", recased),
    ("StringUpper", recased),
    ("Substr", substr),
    ("ReduceJoin", reduce_join),
    ("UnsortedSegmentJoin", segment_join),
    ("StringNGrams", ngrams),
    (
        "StringSplitV2",
        lambda f: dict(input=f.strings(4), sep=f.string(most=1), maxsplit=f.integer(-2, 2)),
    ),
    (
        "StringSplit",
        lambda f: dict(
            input=f.strings(4), delimiter=f.string(most=3), skip_empty=f.pick(False, True)
        ),
    ),
    ("RegexFullMatch", lambda f: dict(input=f.strings(9, most=2), pattern=pattern(f))),
    ("RegexReplace", regex_replace),
    ("StringToHashBucket", lambda f: dict(string_tensor=hashed(f), num_buckets=buckets(f))),
    ("StringToHashBucketFast", lambda f: dict(input=hashed(f), num_buckets=buckets(f))),
    (
        "StringToHashBucketStrong",
        lambda f: dict(
            input=hashed(f), num_buckets=buckets(f), key=numbers(f, np.int64, 2).tolist()
        ),
    ),
    ("SdcaFprint", lambda f: dict(input=hashed(f))),
    (
        "Fingerprint",
        lambda f: dict(
            data=f.pick(f.strings(2, f.integer(1, 3)), numbers(f, f.pick(*REALS, bool), 2, 3, 2).T),
            method="farmhash64",
        ),
    ),
    ("StringToNumber", to_number),
    ("StringToNumber", near_halfway),
    ("AsString", as_string),
    ("StringFormat", string_format),
    ("UnicodeTranscode", transcode),
    ("UnicodeDecodeWithOffsets", decode),
]


@pytest.mark.parametrize(("tf_op", "draw"), DRAWS, ids=[tf_op for tf_op, _ in DRAWS])
def test_agrees_with_tensorflow(tf_op, draw):
    assert_agrees_with_tensorflow(tf_op, draw)
