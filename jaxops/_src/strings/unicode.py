"""Code points, their scripts, and conversions between encodings."""

from __future__ import annotations

import codecs
import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import dtypes, host, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.extras import import_extra
from jaxops._src.ragged import partitions
from jaxops._src.strings.elements import collected, excerpt, integer_array, mapped, text_vector

_LAST_CODE_POINT = 0x10FFFF
_SURROGATES = range(0xD800, 0xE000)
_CONTROL_CHARACTERS = range(0x20)
_ENCODINGS = ("UTF-8", "UTF-16-BE", "UTF-32-BE")
_FAULT, _MORE = "\udfff", "\udffe"
"""They stand for the first and each later byte of a malformed sequence while it is decoded.
Well-formed text has no lone surrogate."""

_BYTE_ORDER_MARKS = {
    "utf-16": (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE),
    "utf-32": (codecs.BOM_UTF32_BE, codecs.BOM_UTF32_LE),
}

_ICU_SCRIPTS = """
Zyyy Zinh Arab Armn Beng Bopo Cher Copt Cyrl Dsrt Deva Ethi Geor Goth Grek Gujr Guru Hani Hang Hebr
Hira Knda Kana Khmr Laoo Latn Mlym Mong Mymr Ogam Ital Orya Runr Sinh Syrc Taml Telu Thaa Thai Tibt
Cans Yiii Tglg Hano Buhd Tagb Brai Cprt Limb Linb Osma Shaw Tale Ugar Hrkt Bugi Glag Khar Sylo Talu
Tfng Xpeo Bali Batk Blis Brah Cham Cirt Cyrs Egyd Egyh Egyp Geok Hans Hant Hmng Hung Inds Java Kali
Latf Latg Lepc Lina Mand Maya Mero Nkoo Orkh Perm Phag Phnx Plrd Roro Sara Syre Syrj Syrn Teng Vaii
Visp Xsux Zxxx Zzzz Cari Jpan Lana Lyci Lydi Olck Rjng Saur Sgnw Sund Moon Mtei Armi Avst Cakm Kore
Kthi Mani Phli Phlp Phlv Prti Samr Tavt Zmth Zsym Bamu Lisu Nkgb Sarb Bass Dupl Elba Gran Kpel Loma
Mend Merc Narb Nbat Palm Sind Wara Afak Jurc Mroo Nshu Shrd Sora Takr Tang Wole Hluw Khoj Tirh Aghb
Mahj Ahom Hatr Modi Mult Pauc Sidd Adlm Bhks Marc Newa Osge Hanb Jamo Zsye Gonm Soyo Zanb Dogr Gong
Maka Medf Rohg Sogd Sogo Elym Hmnp Nand Wcho Chrs Diak Kits Yezi Cpmn Ougr Tnsa Toto Vith Kawi Nagm
Aran Gara Gukh Krai Onao Sunu Todr Tutg
"""
"""The ISO 15924 names of scripts, in the order of their numbers in ICU."""

_SCRIPT_CODES = {name: code for code, name in enumerate(_ICU_SCRIPTS.split())}


class CodePoints(NamedTuple):
    """The row splits that give each string a row, and the code points of all strings."""

    row_splits: np.ndarray
    char_values: np.ndarray


class CodePointsWithOffsets(NamedTuple):
    """As `CodePoints`, with the byte of its string at which each character starts."""

    row_splits: np.ndarray
    char_values: np.ndarray
    char_to_byte_starts: np.ndarray


@op("UnicodeScript", kind="host")
def unicode_script(input: TensorLike) -> np.ndarray:
    """The script of each code point, as ICU's `UScriptCode` in `int32`.

    An unassigned code point gives 103, and an integer that is no code point -1. The data is that
    of the installed fontTools; a script too new to have a number here gives 103 too.

    >>> ops.strings.unicode_script([ord("a"), ord("я"), ord("7"), -1])
    array([25,  8,  0, -1], dtype=int32)
    """
    points = integer_array(input, "input")
    script = import_extra("fontTools.unicodedata", "strings").script

    def code_of(point: int) -> int:
        if not 0 <= point <= _LAST_CODE_POINT:
            return -1
        return _SCRIPT_CODES.get(script(chr(point)), _SCRIPT_CODES["Zzzz"])

    distinct, positions = np.unique(points.ravel(), return_inverse=True)
    return mapped(code_of, distinct, np.int32)[positions].reshape(points.shape)


@op("UnicodeTranscode", kind="host")
def unicode_transcode(
    input: Any,
    input_encoding: str,
    output_encoding: str,
    *,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
) -> np.ndarray:
    """Each string in another encoding.

    Args:
        input: The strings.
        input_encoding: Any that Python's codecs know. `UTF-16` and `UTF-32` take their byte order
            from a mark, which is dropped, and are big-endian without one.
        output_encoding: `UTF-8`, `UTF-16-BE` or `UTF-32-BE`.
        errors: Malformed bytes are replaced with `replace`, dropped with `ignore`, and an error
            with `strict`.
        replacement_char: The code point that replaces them.
        replace_control_characters: Treats U+0000 to U+001F as malformed too.

    >>> ops.strings.unicode_transcode([b"caf\\xe9"], "latin-1", "UTF-8")[0].decode()
    'café'
    """
    texts, source = host.text(input, "input"), _codec(input_encoding)
    target = static.choice(output_encoding, "output_encoding", _ENCODINGS)
    repairs = _Repairs(errors, replacement_char, replace_control_characters)

    def transcoded(text: bytes) -> bytes:
        decoded = _decoded(text, source)
        if repairs.is_strict and repairs.are_needed(decoded):
            wanted = source + " without control characters" * repairs.has_no_controls
            raise ValueError(f"expected {wanted}, got {excerpt(text)}")
        return repairs.applied(decoded).encode(target)

    return mapped(transcoded, texts)


_FLATTENED = raw.keyword("input", build=lambda input: host.text(input, "input").ravel())


@op("UnicodeDecode", kind="host", input=_FLATTENED, splits_dtype="Tsplits")
def unicode_decode(
    input: Any,
    input_encoding: str,
    *,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    splits_dtype: DTypeLike = np.int64,
) -> CodePoints:
    """The `int32` code points of a vector of strings, as a ragged tensor with a row for each.

    The options are those of `unicode_transcode`, but `strict` replaces control characters.

    >>> ops.strings.unicode_decode(["né", "a"], "UTF-8")
    CodePoints(row_splits=array([0, 2, 3]), char_values=array([110, 233, 97], dtype=int32))
    """
    repairs = _Repairs(errors, replacement_char, replace_control_characters)
    rows = _decoded_rows(text_vector(input, "input"), _codec(input_encoding), repairs)
    return _code_points(rows, repairs, splits_dtype)


@op("UnicodeDecodeWithOffsets", kind="host", input=_FLATTENED, splits_dtype="Tsplits")
def unicode_decode_with_offsets(
    input: Any,
    input_encoding: str,
    *,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    splits_dtype: DTypeLike = np.int64,
) -> CodePointsWithOffsets:
    """`unicode_decode`, and the `int64` offset in bytes of each character in its string.

    Text that shifts between states, as that of ISO 2022 does, is refused.

    >>> ops.strings.unicode_decode_with_offsets(["été"], "UTF-8").char_to_byte_starts
    array([0, 2, 3])
    """
    texts, source = text_vector(input, "input"), _codec(input_encoding)
    repairs = _Repairs(errors, replacement_char, replace_control_characters)
    rows = _decoded_rows(texts, source, repairs)
    starts = [
        start
        for text, row in zip(texts, rows, strict=True)
        for start, character in zip(_starts(text, row, source), row, strict=True)
        if repairs.keeps(character)
    ]
    points = _code_points(rows, repairs, splits_dtype)
    return CodePointsWithOffsets(*points, np.array(starts, np.int64))


@op("UnicodeEncode", kind="host")
def unicode_encode(
    input_values: TensorLike,
    input_splits: TensorLike,
    output_encoding: str,
    *,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
) -> np.ndarray:
    """A vector with a string for each row of a ragged tensor of code points.

    The options are those of `unicode_transcode`. Here a surrogate is malformed, and so is an
    integer that is no code point.

    >>> ops.strings.unicode_encode([104, 105, 33], [0, 2, 3], "UTF-8")
    array([b'hi', b'!'], dtype=object)
    """
    points = integer_array(input_values, "input_values")
    if points.ndim != 1:
        raise ValueError(f"input_values must have rank 1, got shape {points.shape}")
    splits = partitions.host_splits(input_splits, "input_splits", len(points))
    target = static.choice(output_encoding, "output_encoding", _ENCODINGS)
    repairs = _Repairs(errors, replacement_char, False)
    is_surrogate = (points >= _SURROGATES.start) & (points < _SURROGATES.stop)
    is_bad = is_surrogate | (points < 0) | (points > _LAST_CODE_POINT)
    if repairs.is_strict and is_bad.any():
        raise ValueError(f"expected code points that are no surrogates, got {points[is_bad][0]}")
    marked = np.where(is_bad, ord(_FAULT), points.astype(np.int64))
    text = "".join(map(chr, marked.tolist()))
    rows = (repairs.applied(text[start:end]) for start, end in itertools.pairwise(splits.tolist()))
    return collected((row.encode(target) for row in rows), (len(splits) - 1,))


class _Repairs:
    """What becomes of malformed text."""

    def __init__(self, errors: Any, replacement_char: Any, replace_control_characters: Any) -> None:
        errors = static.choice(errors, "errors", ("strict", "replace", "ignore"))
        replacement = static.integer(replacement_char, "replacement_char", 0, _LAST_CODE_POINT)
        if replacement in _SURROGATES:
            raise ValueError(f"replacement_char must not be a surrogate, got {replacement:#x}")
        self.is_strict = errors == "strict"
        self.has_no_controls = static.flag(replace_control_characters, "replace_control_characters")
        faults = [ord(_FAULT), *(_CONTROL_CHARACTERS if self.has_no_controls else ())]
        substitute = None if errors == "ignore" else replacement
        self._table = dict.fromkeys(faults, substitute) | {ord(_MORE): None}

    def are_needed(self, text: str) -> bool:
        return _FAULT in text or (self.has_no_controls and min(text, default=" ") < " ")

    def applied(self, text: str) -> str:
        return text.translate(self._table) if self.are_needed(text) else text

    def keeps(self, character: str) -> bool:
        return self._table.get(ord(character), 0) is not None


def _decoded_rows(texts: np.ndarray, codec: str, repairs: _Repairs) -> list[str]:
    rows = [_decoded(text, codec) for text in texts.tolist()]
    for text, row in zip(texts, rows, strict=True):
        if repairs.is_strict and _FAULT in row:
            raise ValueError(f"expected {codec}, got {excerpt(text)}")
    return rows


def _code_points(decoded: list[str], repairs: _Repairs, splits_dtype: Any) -> CodePoints:
    dtype = static.dtype(splits_dtype, "splits_dtype", dtypes.INDEX)
    rows = list(map(repairs.applied, decoded))
    points = np.frombuffer("".join(rows).encode("utf-32-le"), "<i4").astype(np.int32)
    return CodePoints(partitions.from_lengths(list(map(len, rows)), dtype), points)


def _starts(text: bytes, decoded: str, codec: str) -> list[int]:
    """Where each character of `decoded` starts in `text`. A byte-order mark is in the first."""
    marks = _BYTE_ORDER_MARKS.get(codec, ())
    unmarked = codec + "-be" * bool(marks)
    widths = [1 if each in (_FAULT, _MORE) else len(each.encode(unmarked)) for each in decoded]
    if widths and text.startswith(marks):
        widths[0] += len(_BYTE_ORDER_MARKS[codec][0])
    *starts, end = itertools.accumulate(widths, initial=0)
    if widths and end != len(text):
        raise ValueError(f"the characters of {excerpt(text)} have no bytes of their own in {codec}")
    return starts


def _codec(encoding: Any) -> str:
    name = host.string(encoding, "input_encoding").decode()
    try:
        "".encode(name)  # Refuses the codecs that are not for text, too.
    except LookupError:
        raise ValueError(f"input_encoding {name!r} is not a known text encoding") from None
    return codecs.lookup(name).name


def _decoded(text: bytes, codec: str) -> str:
    if codec in _BYTE_ORDER_MARKS and not text.startswith(_BYTE_ORDER_MARKS[codec]):
        codec += "-be"
    return text.decode(codec, _fault_handler())


@functools.cache
def _fault_handler() -> str:
    def mark(error: Any) -> tuple[str, int]:
        return _FAULT + _MORE * (error.end - error.start - 1), error.end

    codecs.register_error(__name__, mark)
    return __name__
