"""Imports the packages that only host features need."""

from __future__ import annotations

import importlib
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"jaxops needs its {extra!r} extra for this ({error}). "
            f'In the jaxops folder, run: pip install ".[{extra}]"'
        ) from error
