"""Strings ops."""

from jaxops._src.strings.characters import string_length, string_lower, string_upper, strip, substr
from jaxops._src.strings.formatting import string_format
from jaxops._src.strings.hashing import (
    fingerprint,
    to_hash_bucket,
    to_hash_bucket_fast,
    to_hash_bucket_strong,
)
from jaxops._src.strings.joining import (
    NGrams,
    join,
    reduce_join,
    string_ngrams,
    unsorted_segment_join,
)
from jaxops._src.strings.numbers import to_number
from jaxops._src.strings.regex import regex_full_match, regex_replace
from jaxops._src.strings.splitting import string_split
from jaxops._src.strings.unicode import (
    CodePoints,
    CodePointsWithOffsets,
    unicode_decode,
    unicode_decode_with_offsets,
    unicode_encode,
    unicode_script,
    unicode_transcode,
)

__all__ = [
    "CodePoints",
    "CodePointsWithOffsets",
    "NGrams",
    "fingerprint",
    "join",
    "reduce_join",
    "regex_full_match",
    "regex_replace",
    "string_format",
    "string_length",
    "string_lower",
    "string_ngrams",
    "string_split",
    "string_upper",
    "strip",
    "substr",
    "to_hash_bucket",
    "to_hash_bucket_fast",
    "to_hash_bucket_strong",
    "to_number",
    "unicode_decode",
    "unicode_decode_with_offsets",
    "unicode_encode",
    "unicode_script",
    "unicode_transcode",
    "unsorted_segment_join",
]
