"""Which line of the user's code an equation comes from."""

from __future__ import annotations

import os
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    os.path.join(Path(__file__).parents[3], ""),
)


def line_of(equations: Sequence[Any]) -> str:
    """For an equation and those that it is inside. Lines of installed packages come last."""
    tracebacks = (equation.source_info.traceback for equation in equations)
    frames = [frame for traceback in tracebacks if traceback for frame in traceback.frames]
    if not frames:
        return "a line that JAX has not recorded"
    frame = min(frames, key=lambda frame: frame.file_name.startswith(_LIBRARIES))
    scopes = "/".join(filter(None, (str(each.source_info.name_stack) for each in equations[::-1])))
    if scopes and frame.file_name.startswith(_LIBRARIES):  # As when a loaded graph is converted.
        return f"the scope {scopes}"
    return f"{frame.file_name}:{frame.line_num} ({frame.function_name})"
