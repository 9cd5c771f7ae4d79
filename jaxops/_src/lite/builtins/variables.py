"""The builtins that keep a model's state between its runs. A handle is its variable's name."""

from __future__ import annotations

from typing import Any

from jaxops._src.lite.builtins.options import Table
from jaxops._src.lite.builtins.record import Builtin, Call, Form, any_type


def _handle(call: Call) -> str:
    parts = (call.options[key] or b"" for key in ("container", "shared_name"))
    return b"/".join(part for part in parts if part).decode(errors="backslashreplace")


def _read(call: Call, name: str) -> Any:
    value, info = call.machine.read(name)
    if info.type != call.outputs[0].type:
        raise ValueError(f"the variable {name!r} is of {info.type}, not of {call.outputs[0].type}")
    return value


def _assign(call: Call, name: str, value: Any) -> list[Any]:
    call.machine.assign(name, value, call.inputs[1])
    return []


VAR_HANDLE = Builtin(
    "var_handle", [Form("-> resource", _handle)], Table("VarHandle", "container shared_name")
)
# Its graph gives the initial state, and so has run before any call.
CALL_ONCE = Builtin("call_once", [Form("->", lambda _: [])], Table("CallOnce", "init_subgraph"))

BUILTINS = [
    VAR_HANDLE,
    CALL_ONCE,
    Builtin("read_variable", [Form("resource -> T", _read, any_type())], has_effect=True),
    Builtin("assign_variable", [Form("resource T ->", _assign, any_type())], has_effect=True),
]
