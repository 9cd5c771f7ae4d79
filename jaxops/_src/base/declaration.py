"""The `@op` declaration, and the other decorators that an op's file needs."""

import contextvars
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import jax

from jaxops._src.base.host import outside_traces
from jaxops._src.base.raw import Twin
from jaxops._src.base.strings import through_codes

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Outputs = TypeVar("Outputs", bound=type)


class Declaration(NamedTuple):
    function: Callable[..., Any]
    twin: Twin


DECLARATIONS: dict[str, Declaration] = {}
"""Every declared op, by TensorFlow's name for it."""

ALIASES: dict[Callable[..., Any], Callable[..., Any]] = {}
"""The op that each alias stands for."""


class Caller(NamedTuple):
    """An op as errors name it, and its function: the two differ in `raw_ops`."""

    label: str
    function: str


running_op: contextvars.ContextVar[Caller | None] = contextvars.ContextVar("op", default=None)
"""The op that the user called. Ops that it calls in turn do not replace it."""


def op(
    tf_op: str | None = None,
    /,
    *,
    label: str | None = None,
    strings: tuple[str, ...] = (),
    effect: bool = False,
    calls: Callable[..., Any] | None = None,
    **twin: Any,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Declares a public op: its errors name it, and `raw_ops.<tf_op>` is derived from it.

    Args:
        tf_op: TensorFlow's name for the op, if it has one.
        label: What errors call the op, in place of the function's name.
        strings: The parameters that may hold strings, in an op that only moves or compares them.
        effect: Whether it changes something on the host, and so refuses to run under a trace.
        calls: See `Twin`.
        **twin: Where TensorFlow's signature differs from the function's: see `Twin`.
    """

    def adapted(function: Any) -> Any:
        function = through_codes(*strings)(function)
        return outside_traces(function) if effect else function

    def declare(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        name = label or function.__qualname__.removesuffix(".__init__")
        wrapped = naming_errors(Caller(name, name), adapted(function))
        if tf_op is not None:
            DECLARATIONS[tf_op] = Declaration(wrapped, Twin(calls=calls and adapted(calls), **twin))
        return wrapped

    return declare


def version(
    tf_op: str, /, **twin: Any
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Above an `@op`, derives `raw_ops.<tf_op>` from the same function: see `Twin`."""

    def declare(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        DECLARATIONS[tf_op] = Declaration(function, Twin(**twin))
        return function

    return declare


def alias(function: Callable[..., Result], name: str, /, **spellings: str) -> Callable[..., Result]:
    """An op under another `name`, which its errors then use.

    `spellings` maps further keywords, those of TensorFlow's Python API, to the function's own.
    """

    @functools.wraps(function)
    def renamed(*args: Any, **kwargs: Any) -> Result:
        for theirs in spellings.keys() & kwargs.keys():
            if spellings[theirs] in kwargs:
                raise TypeError(f"got both {theirs} and {spellings[theirs]}, which are the same")
            kwargs[spellings[theirs]] = kwargs.pop(theirs)
        return function(*args, **kwargs)

    also = "".join(f" `{theirs}` stands for `{ours}`." for theirs, ours in spellings.items())
    renamed.__name__ = renamed.__qualname__ = name
    renamed.__doc__ = f"The same as `{function.__name__}`.{also}\n\n{inspect.getdoc(function)}"
    aliased = naming_errors(Caller(name, name), renamed)
    ALIASES[aliased] = ALIASES.get(function, function)
    return aliased


def naming_errors(
    caller: Caller, function: Callable[Parameters, Result]
) -> Callable[Parameters, Result]:
    """`function`, with the op's name put before the message of each error about its arguments."""

    @functools.wraps(function)
    def named(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if running_op.get() is not None:
            return function(*args, **kwargs)
        token = running_op.set(caller)
        try:
            return function(*args, **kwargs)
        except (TypeError, ValueError) as error:
            if isinstance(error, UnicodeError):  # Its message ignores its `args`.
                raise ValueError(f"{caller.label}: text must be UTF-8: {error}") from error
            error.args = (f"{caller.label}: {error}",)
            raise
        finally:
            running_op.reset(token)

    return named


def kernel(function: Callable[..., Result]) -> Callable[..., Result]:
    """Jits `function`. Its keyword-only parameters are static."""
    code = function.__code__
    static = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    return jax.jit(function, static_argnames=static)


def outputs(named_tuple: Outputs) -> Outputs:
    """Lets a `NamedTuple` of results leave a function that `jax.export` serializes."""
    jax.export.register_namedtuple_serialization(
        named_tuple, serialized_name=f"jaxops.{named_tuple.__name__}"
    )
    return named_tuple


def current_op() -> Caller:
    return running_op.get() or Caller("jaxops", "the op")
