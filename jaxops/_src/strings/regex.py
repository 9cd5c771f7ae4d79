"""Regular expressions in RE2's syntax, which match in linear time."""

from __future__ import annotations

import functools
import re
from typing import Any

import numpy as np

from jaxops._src.base import host, static
from jaxops._src.base.declaration import op, version
from jaxops._src.base.extras import import_extra
from jaxops._src.strings.elements import excerpt, mapped

_ESCAPE = re.compile(rb"\\(.?)", re.DOTALL)
_MULTIBYTE_CHARACTER = re.compile(
    rb"(?:[\xc2-\xdf]|\xe0[\xa0-\xbf]|[\xe1-\xef][\x80-\xbf]"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf])[\x80-\xbf]"
)

Rewrite = list[bytes | int]
"""Literal text, and the numbers of groups."""


@version("StaticRegexFullMatch")
@op("RegexFullMatch", kind="host")
def regex_full_match(input: Any, pattern: str | bytes) -> np.ndarray:
    r"""Whether the whole of each string matches an RE2 `pattern`.

    >>> ops.strings.regex_full_match(["année", "année 2"], r"\pL+")
    array([ True, False])
    """
    texts, match = host.text(input, "input"), _compiled(pattern).fullmatch
    return mapped(lambda text: match(text) is not None, texts, bool)


@version("StaticRegexReplace")
@op("RegexReplace", kind="host")
def regex_replace(
    input: Any, pattern: str | bytes, rewrite: str | bytes, *, replace_global: bool = True
) -> np.ndarray:
    r"""Replaces the matches of an RE2 `pattern`, or without `replace_global` each string's first.

    In `rewrite`, `\0` is the match, `\1` to `\9` are its groups, and `\\` is a backslash. An empty
    match right after another match is passed over.

    >>> ops.strings.regex_replace(["a=1, b=2"], r"(\w)=(\d)", r"\2\1")
    array([b'1a, 2b'], dtype=object)
    """
    texts, regex = host.text(input, "input"), _compiled(pattern)
    parts = _parsed(host.string(rewrite, "rewrite"), regex.groups)
    is_global = static.flag(replace_global, "replace_global")
    return mapped(functools.partial(_replaced, regex, parts, is_global), texts)


def _compiled(pattern: Any) -> Any:
    source, re2 = host.string(pattern, "pattern"), import_extra("re2", "strings")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(source, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"pattern {excerpt(source)} is not valid in RE2: {cause}") from None


def _parsed(rewrite: bytes, groups: int) -> Rewrite:
    parts: Rewrite = _ESCAPE.split(rewrite)
    for i, escaped in enumerate(_ESCAPE.findall(rewrite)):
        if escaped.isdigit() and int(escaped) <= groups:
            parts[2 * i + 1] = int(escaped)
        elif escaped != b"\\":
            raise ValueError(
                f"a backslash in rewrite must precede another, or a group's number from 0 to "
                f"{min(groups, 9)}; got {excerpt(rewrite)}"
            )
    return parts


def _replaced(regex: Any, rewrite: Rewrite, is_global: bool, text: bytes) -> bytes:
    """The binding's own `sub` has Python's rules for empty matches, and splits characters."""
    pieces, position, last_end = [], 0, -1
    while position <= len(text) and (match := regex.search(text, position)):
        start, end = match.span()
        if end == last_end:
            character = _MULTIBYTE_CHARACTER.match(text, end)
            position = character.end() if character else end + 1
            continue
        pieces.append(text[max(last_end, 0) : start])
        pieces += [part if isinstance(part, bytes) else match[part] or b"" for part in rewrite]
        position = last_end = end
        if not is_global:
            break
    return b"".join(pieces) + text[max(last_end, 0) :]
