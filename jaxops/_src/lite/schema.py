"""The classes that LiteRT generates from its schema, and the names in its enums."""

from __future__ import annotations

import functools
from typing import Any

from jaxops._src.base.extras import import_extra

IDENTIFIER = b"TFL3"
VERSION = 3


def generated() -> Any:
    return import_extra("ai_edge_litert.schema_py_generated", "lite")


def name_in(enum: str, value: int) -> str:
    return _names(enum).get(value, f"#{value}")


def value_in(enum: str, name: str) -> int:
    return getattr(getattr(generated(), enum), name)


@functools.cache
def _names(enum: str) -> dict[int, str]:
    members = vars(getattr(generated(), enum)).items()
    return {value: name for name, value in members if not name.startswith("_")}
