"""Ops that assert, print, stop the program or read the clock."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import numpy as np

from jaxops._src.base import convert, dtypes, float_bits, host, static, strings
from jaxops._src.base.callback import call_on_host
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import is_traced, is_tracing, on_host

_LOG_LEVELS = {
    "log(info)": logging.INFO,
    "log(warning)": logging.WARNING,
    "log(error)": logging.ERROR,
}
_FILE = "file://"


@op("Assert")
def assert_that(condition: TensorLike, data: Sequence[Any] = (), *, summarize: int = 3) -> None:
    """Raises `ValueError` unless `condition` holds everywhere.

    The message shows `data`, strings and arrays, with the first `summarize` elements of each, or
    all for -1. Like every check, a traced one is made only inside `ops.checks()`.

    >>> ops.assert_that(False, ["too large:", jnp.arange(5)])
    Traceback (most recent call last):
    ValueError: assert_that: the assertion failed: [too large:] [0 1 2...]
    """
    holds = on_host(convert.tensor(condition, "condition", dtypes.BOOL)).all()
    most = static.integer(summarize, "summarize", -1)
    parts, numbers = [], []
    for item in [data] if isinstance(data, str | bytes) else data:
        is_text = strings.holds_text(item)
        flat = (host.text(item, "data") if is_text else on_host(_numbers(item))).ravel()
        shown = flat if most == -1 else flat[:most]
        if is_text:
            words = [_decoded(word).replace("{", "{{").replace("}", "}}") for word in shown]
        else:
            words = ["{}"] * len(shown)
            numbers += list(shown)
        parts.append(f"[{' '.join(words)}{'...' * (len(shown) < len(flat))}]")
    message = "the assertion failed" + ":" * bool(parts) + "".join(f" {part}" for part in parts)
    if is_traced(*numbers) and not is_traced(holds) and not holds:
        raise ValueError(message.format(*["?"] * len(numbers)))
    require(lambda *operands: operands[-1], message, *numbers, holds)


@op("PrintV2", kind="host")
def print(input: Any, *, output_stream: str = "stderr", end: str = "\n") -> None:
    """Writes a string or an array, followed by `end`. Under a trace it does so on each run.

    `output_stream` is `stdout`, `stderr`, `log(info)`, `log(warning)` or `log(error)` for the
    logger `jaxops`, or `file://` and a path to append to. As with `jax.debug.print`, the lines of
    one compiled program can come in any order.

    >>> ops.print("naïve", output_stream="stdout", end="!\\n")
    naïve!
    """
    write, ending = _writer(output_stream), _decoded(host.string(end, "end"))
    if strings.holds_text(input):
        text = _decoded(host.string(input, "input"))
        _on_each_run(lambda: write(text, ending))
    else:
        _on_each_run(lambda array: write(str(array), ending), _numbers(input))


@op("Abort", kind="host")
def abort(error_msg: str = "", *, exit_without_error: bool = False) -> None:
    """Stops the program with `RuntimeError`, or with `exit_without_error`, with `SystemExit(0)`.

    Under a trace it acts only if it is run, as in a branch of `lax.cond` that is taken. The
    compiled call then fails with JAX's own runtime error, in both cases.

    >>> ops.abort("the loss is NaN")
    Traceback (most recent call last):
    RuntimeError: abort: the loss is NaN
    """
    message = _decoded(host.string(error_msg, "error_msg"))
    is_success = static.flag(exit_without_error, "exit_without_error")

    def stop() -> NoReturn:
        raise SystemExit(0) if is_success else RuntimeError(f"abort: {message}")

    _on_each_run(stop)


@op("Timestamp", kind="host")
def timestamp() -> np.ndarray | jax.Array:
    """The seconds since 1970 as `float64`. Under a trace, the clock is read on each run.

    That needs 64-bit types, since `float32` would count in steps of two minutes.

    >>> ops.timestamp().dtype
    dtype('float64')
    """
    if not is_tracing():
        return np.array(time.time())
    if not jax.enable_x64.value:
        raise ValueError("under a trace it needs jax_enable_x64; or read the clock outside")
    # A callback's result is cut to 32 bits unless 64-bit types are on in every thread.
    halves = jax.experimental.io_callback(
        lambda: np.array([time.time()]).view(np.uint32), jax.ShapeDtypeStruct((2,), np.uint32)
    )
    return float_bits.from_bits(
        jax.lax.bitcast_convert_type(halves, np.int64), np.dtype(np.float64)
    )


def _numbers(value: Any) -> Any:
    return value if is_traced(*jax.tree.leaves(value)) else host.array(value, "data")


def _decoded(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def _on_each_run(action: Callable[..., None], *operands: Any) -> None:
    if is_tracing():
        call_on_host(action, *map(jax.numpy.asarray, operands))
    else:
        action(*operands)


def _writer(name: str) -> Callable[[str, str], None]:
    name = _decoded(host.string(name, "output_stream"))
    if not name.startswith(_FILE):
        static.choice(name, "output_stream", ("stdout", "stderr", *_LOG_LEVELS, f"{_FILE}PATH"))

    def write(text: str, end: str) -> None:
        if name in _LOG_LEVELS:
            logging.getLogger("jaxops").log(_LOG_LEVELS[name], (text + end).removesuffix("\n"))
        elif name.startswith(_FILE):
            with open(name.removeprefix(_FILE), "a", encoding="utf-8") as file:
                file.write(text + end)
        else:
            getattr(sys, name).write(text + end)

    return write
