"""Scripts of code points, and conversions between encodings."""

from __future__ import annotations

import codecs
import functools
from typing import Any

import numpy as np

from jaxops._src.base import host, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.extras import import_extra
from jaxops._src.strings.elements import excerpt, integer_array, mapped

_LAST_CODE_POINT = 0x10FFFF
_SURROGATES = range(0xD800, 0xE000)
_CONTROL_CHARACTERS = range(0x20)
_FAULT = "\udfff"
"""Stands for malformed bytes while they are decoded. Well-formed text has no lone surrogate."""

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
    target = static.choice(output_encoding, "output_encoding", ("UTF-8", "UTF-16-BE", "UTF-32-BE"))
    errors = static.choice(errors, "errors", ("strict", "replace", "ignore"))
    replacement = static.integer(replacement_char, "replacement_char", 0, _LAST_CODE_POINT)
    if replacement in _SURROGATES:
        raise ValueError(f"replacement_char must not be a surrogate, got {replacement:#x}")
    has_no_controls = static.flag(replace_control_characters, "replace_control_characters")
    faults = [ord(_FAULT), *(_CONTROL_CHARACTERS if has_no_controls else ())]
    repairs = dict.fromkeys(faults, replacement if errors == "replace" else None)

    def transcoded(text: bytes) -> bytes:
        decoded = _decoded(text, source)
        repaired = decoded.translate(repairs) if has_no_controls or _FAULT in decoded else decoded
        if errors == "strict" and repaired != decoded:
            wanted = source + " without control characters" * has_no_controls
            raise ValueError(f"expected {wanted}, got {excerpt(text)}")
        return repaired.encode(target)

    return mapped(transcoded, texts)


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
        return _FAULT, error.end

    codecs.register_error(__name__, mark)
    return __name__
