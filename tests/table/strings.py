import jax.numpy as jnp
import numpy as np

from tests.table.entry import Entry, Refusal


def text(*items):
    return np.array(items, object)


def words(d, *shape):
    return d.values(np.prod(shape), object).reshape(shape)


def host_entry(op, sample, *, refused=(), **fields):
    """The sample's first argument holds strings. It is also given none of them, and numbers."""
    first = next(iter(Entry(op, sample, {}, ()).arguments()))
    fields.setdefault("empty", {first: text()})
    refused = [Refusal({first: np.ones(2)}, "must hold strings, got float"), *refused]
    return Entry(op, sample, refused=refused, exact=True, **fields)


def bucket_entry(op, name="input", refused=(), **more):
    return host_entry(
        op,
        lambda d: {name: words(d, 3, 4), "num_buckets": 1000, **more},
        variants=[{name: "é"}],
        refused=[Refusal(dict(num_buckets=0), "num_buckets must be from 1"), *refused],
    )


def case_entry(op):
    return host_entry(
        op,
        lambda _: dict(input=text(["Straße", "ΟΔΟΣ"], ["", "a1Z"])),
        variants=[dict(encoding="utf-8")],
        refused=[Refusal(dict(encoding="latin-1"), "encoding must be 'utf-8'")],
    )


BAD_UNIT = Refusal(dict(unit="CHAR"), "unit must be one of BYTE, UTF8_CHAR")
BAD_PATTERN = Refusal(dict(pattern="a(?=b)"), "not valid in RE2: invalid perl operator")
NO_VECTOR = Refusal(dict(input="a"), "input must have rank 1")

FULL_MATCH = host_entry(
    "RegexFullMatch",
    lambda d: dict(input=words(d, 3, 4), pattern=r"\pL+"),
    refused=[BAD_PATTERN, Refusal(dict(pattern=["a"]), "pattern must be a single string")],
)
REPLACE = host_entry(
    "RegexReplace",
    lambda d: dict(input=words(d, 3, 4), pattern="(o)n|a*", rewrite=r"[\1\0]"),
    variants=[dict(replace_global=False)],
    refused=[
        BAD_PATTERN,
        Refusal(dict(rewrite=r"\2"), "number from 0 to 1"),
        Refusal(dict(rewrite=r"\n"), "a backslash in rewrite"),
        Refusal(dict(rewrite="a\\"), "a backslash in rewrite"),
    ],
)


def decode_entry(op, *refused):
    return host_entry(
        op,
        lambda d: dict(input=words(d, 2, 3), input_encoding="UTF-8"),
        variants=[
            dict(
                input="日本a".encode("shift_jis"),
                input_encoding="shift_jis",
                Tsplits=np.dtype(np.int32),
            )
        ],
        refused=[
            Refusal(dict(input=b"a\xff", errors="strict"), "expected utf-8, got b'a"),
            *refused,
        ],
    )


ENTRIES = [
    host_entry(
        "StringLength",
        lambda d: dict(input=words(d, 3, 4)),
        variants=[dict(unit="UTF8_CHAR")],
        refused=[BAD_UNIT],
    ),
    host_entry(
        "Substr",
        lambda _: dict(
            input=text(["naïve"], ["€12"]), pos=np.int32([0, -2, 3]), len=np.int32([2, 1, 9])
        ),
        empty=dict(input=text(), pos=0, len=1),
        variants=[dict(unit="UTF8_CHAR"), dict(pos=1, len=-1)],
        refused=[
            BAD_UNIT,
            Refusal(dict(pos=-6, len=1), "pos -6 is out of range for .*, of length 5"),
            Refusal(dict(pos=1), "expected equal shapes"),
            Refusal(dict(input=["a", "b"]), "shapes that broadcast"),
        ],
    ),
    host_entry("StringStrip", lambda _: dict(input=text([" a b\r\n", "\t"], ["\xa0c", ""]))),
    case_entry("StringLower"),
    case_entry("StringUpper"),
    Entry(
        "StringJoin",
        lambda d: dict(inputs=[words(d, 2, 3), np.array(b"x", object), words(d, 2, 3)]),
        empty=dict(inputs=[text(), text()]),
        variants=[dict(separator=", "), dict(inputs=[])],
        refused=[
            Refusal(dict(inputs=[["a"], ["b", "c"]]), "of one shape or scalars"),
            Refusal(dict(inputs="ab"), "must be a list of arrays"),
        ],
    ),
    host_entry(
        "ReduceJoin",
        lambda d: dict(inputs=words(d, 2, 3, 2), reduction_indices=np.int32([0, -1])),
        empty=dict(inputs=text([], []), reduction_indices=1),
        variants=[dict(reduction_indices=1, keep_dims=True, separator="/")],
        refused=[
            Refusal(dict(reduction_indices=[2, -1]), "an axis twice"),
            Refusal(dict(reduction_indices=3), "out of range for rank 3"),
        ],
    ),
    host_entry(
        "UnsortedSegmentJoin",
        lambda d: dict(inputs=words(d, 3, 2), segment_ids=np.int32([2, 0, 2]), num_segments=4),
        empty=dict(inputs=text(), segment_ids=np.int32([])),
        variants=[dict(separator="+")],
        refused=[
            Refusal(dict(segment_ids=[0, -1, 0]), "segment id -1 is out of range"),
            Refusal(dict(segment_ids=[0, 1]), "a shape that begins"),
        ],
    ),
    host_entry(
        "StringNGrams",
        lambda d: dict(
            data=words(d, 5),
            data_splits=np.int64([0, 4, 4, 5]),
            separator=" ",
            ngram_widths=[3, 2],
            left_pad="<",
            right_pad=">",
            pad_width=-1,
            preserve_short_sequences=False,
        ),
        empty=dict(data=text(), data_splits=np.int32([0, 0])),
        variants=[dict(pad_width=0, preserve_short_sequences=True)],
        refused=[
            Refusal(dict(data_splits=[0, 4]), "runs from 0 to 5"),
            Refusal(dict(data_splits=[0, 6, 5]), "data_splits must ascend"),
            Refusal(dict(ngram_widths=[0]), "must be at least 1"),
            Refusal(dict(ngram_widths=[], preserve_short_sequences=True), "negative pad_width"),
        ],
    ),
    host_entry(
        "StringSplitV2",
        lambda _: dict(input=text(" a  b,c ", "", "d, e, , f"), sep=""),
        variants=[dict(sep=", "), dict(maxsplit=1)],
        refused=[NO_VECTOR],
    ),
    host_entry(
        "StringSplit",
        lambda _: dict(input=text(" a]b-c ", "", "^d\\"), delimiter="^ -]\\"),
        variants=[dict(skip_empty=False), dict(delimiter="")],
        refused=[NO_VECTOR],
    ),
    FULL_MATCH,
    FULL_MATCH.of_version("StaticRegexFullMatch"),
    REPLACE,
    REPLACE.of_version("StaticRegexReplace"),
    bucket_entry("StringToHashBucket", "string_tensor"),
    bucket_entry("StringToHashBucketFast"),
    bucket_entry(
        "StringToHashBucketStrong",
        key=[98765, -132],
        refused=[Refusal(dict(key=key), "two integers of 64 bits") for key in ([1], [1, 2**64])],
    ),
    Entry(
        "Fingerprint",
        lambda d: dict(data=d.normal(3, 2, 5), method="farmhash64"),
        empty=lambda d: dict(data=d.normal(2, 0)),
        variants=[lambda d: dict(data=words(d, 3, 2)), lambda d: dict(data=words(d, 0, 2))],
        refused=[
            Refusal(dict(method="md5"), "method must be one of farmhash64"),
            Refusal(dict(data="a"), "data must have rank 1 or more"),
            Refusal(dict(data=[1, 2]), "got Python numbers"),
        ],
    ),
    host_entry("SdcaFprint", lambda d: dict(input=words(d, 6)), refused=[NO_VECTOR]),
    host_entry(
        "StringToNumber",
        lambda _: dict(string_tensor=text([" 7", "+007"], ["-2147483648", "16777217\n"])),
        variants=[
            dict(out_type=np.dtype(np.int32)),
            dict(
                string_tensor=["-0x1.8p1", "NaN(1)", "-1e999", "0x1p9999", "3.4028235677973366e38"]
            ),
        ],
        refused=[
            Refusal(dict(string_tensor=[["1", "1_0"]]), r"a number at index \[0, 1\], got b'1_0'"),
            Refusal(dict(out_type=np.uint32), "an integer that fits uint32"),
            Refusal(dict(out_type=np.complex64), "dtype must be an integer type, float32 or"),
        ],
    ),
    Entry(
        "AsString",
        lambda d: dict(input=d.normal(2, 3)),
        empty=lambda d: dict(input=d.normal(0, 3)),
        variants=[dict(input=np.int64(-(2**63)), width=30, fill="0"), dict(scientific=True)],
        refused=[
            Refusal(dict(fill="*"), "fill must be"),
            Refusal(dict(scientific=True, shortest=True), "exclude each other"),
            Refusal(dict(input=[1], precision=2), "are for floats, got int64"),
            Refusal(dict(width=2**30), "width must be from"),
        ],
    ),
    Entry(
        "StringFormat",
        lambda d: dict(inputs=[d.normal(7, 8), words(d, 2)], template="%s and %s."),
        empty=dict(inputs=[], template="nothing"),
        variants=[
            dict(template="%s{}{}", placeholder="{}", summarize=-1),
            dict(inputs=[np.array(True), np.eye(2, dtype=bool)]),
        ],
        refused=[
            Refusal(dict(template="%s"), "1 placeholders for 2 inputs"),
            Refusal(dict(placeholder=""), "placeholder must not be empty"),
        ],
    ),
    Entry(
        "UnicodeScript",
        lambda _: dict(input=np.int32([[97, 0x44F, 0x4E2D, 0x301], [-1, 0x110000, 0xD800, 97]])),
        empty=dict(input=np.int32([])),
        variants=[dict(input=np.int32(0x11F00))],
        refused=[Refusal(dict(input=[1.0]), "must be of an integer type")],
    ),
    host_entry(
        "UnicodeTranscode",
        lambda d: dict(input=words(d, 3, 4), input_encoding="UTF-8", output_encoding="UTF-16-BE"),
        variants=[
            dict(input="日本語".encode(codec), input_encoding=codec)
            for codec in ("shift_jis", "EUC-JP", "gb18030")
        ],
        refused=[
            Refusal(dict(input=b"a\xff", errors="strict"), "expected utf-8, got b'a"),
            Refusal(dict(input_encoding="hex"), "not a known text encoding"),
            Refusal(dict(output_encoding="latin-1"), "output_encoding must be one of"),
            Refusal(dict(replacement_char=0xD800), "must not be a surrogate"),
        ],
    ),
    decode_entry("UnicodeDecode"),
    decode_entry(
        "UnicodeDecodeWithOffsets",
        Refusal(
            dict(input="日本".encode("iso2022_jp"), input_encoding="iso2022_jp"), "of their own"
        ),
    ),
    Entry(
        "UnicodeEncode",
        lambda _: dict(
            input_values=np.int32([97, 0x1F600, -1, 0xD800, 0]),
            input_splits=np.int64([0, 3, 3, 5]),
            output_encoding="UTF-8",
        ),
        empty=dict(input_values=np.int32([]), input_splits=np.int32([0])),
        variants=[dict(errors="ignore", output_encoding="UTF-16-BE"), dict(replacement_char=63)],
        refused=[
            Refusal(dict(errors="strict"), "no surrogates, got -1"),
            Refusal(dict(input_splits=[0, 2**40]), "runs from 0 to 5"),
            Refusal(dict(input_values=[[97]]), "must have rank 1"),
        ],
    ),
    host_entry(
        "DecodeCSV",
        lambda _: dict(
            records=text(['1,"a,""b""",2.5'], [",c,"]),
            record_defaults=[np.int64([-1]), text(), np.array(0.5)],
        ),
        variants=[dict(record_defaults=[text()], select_cols=[1], na_value="1")],
        refused=[
            Refusal(
                dict(records="1;a;2"), "expected 3 fields separated by b',' in record 0, got 1"
            ),
            Refusal(dict(records="1,a,2,"), "expected 3 fields"),
            Refusal(dict(records=["1,a,2", "1,,2"]), "required field 1 of record 1"),
            Refusal(dict(records='1,"a,2'), "field 1 of record 0 to be free of quotes"),
            Refusal(dict(records="1.0,a,2"), "an integer that fits int64 in field 0"),
            Refusal(dict(field_delim="::"), "field_delim must be one byte"),
            Refusal(dict(select_cols=[0, 2, 1]), "must ascend"),
            Refusal(dict(select_cols=[0]), "1 select_cols and 3 record_defaults"),
            Refusal(dict(select_cols=[0, 1, 3]), "4 or more fields"),
            Refusal(dict(record_defaults=[[1, 2]]), "one value or an empty vector"),
            Refusal(dict(record_defaults=[True]), "got bool"),
            Refusal(dict(record_defaults=[]), "an entry for each column"),
        ],
    ),
    host_entry(
        "DecodeRaw",
        lambda _: dict(bytes=text([b"abcd\0\0\0\0"], [b"12345678"]), out_type=np.dtype(np.int64)),
        variants=[
            dict(out_type=np.dtype(jnp.bfloat16), little_endian=False),
            dict(bytes=b"\0\1", out_type=np.dtype(bool)),
        ],
        refused=[
            Refusal(dict(bytes=["a", "abc"]), "of one length, got 1 to 3 bytes"),
            Refusal(dict(bytes="abc"), "a multiple of 8 bytes for int64, got 3"),
        ],
    ),
    host_entry(
        "DecodePaddedRaw",
        lambda d: dict(input_bytes=words(d, 2, 3), fixed_length=4, out_type=np.dtype(np.int16)),
        variants=[dict(little_endian=False)],
        refused=[
            Refusal(dict(fixed_length=3), "a multiple of 2 bytes"),
            Refusal(dict(fixed_length=0), "fixed_length must be at least 1"),
        ],
    ),
    host_entry("EncodeBase64", lambda d: dict(input=words(d, 3, 4)), variants=[dict(pad=True)]),
    host_entry(
        "DecodeBase64",
        lambda _: dict(input=text(["QQ", "QQ=="], ["", "-_8"])),
        refused=[
            Refusal(dict(input="+/8="), "web-safe base64"),
            Refusal(dict(input="QUJDQ"), "cut off or badly padded"),
        ],
    ),
]
