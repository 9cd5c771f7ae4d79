"""The `@op` declaration, and the other decorators that an op's file needs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, ParamSpec, TypeAlias, TypeVar, get_args

import jax

from jaxops._src.base import concrete, full_width, programs
from jaxops._src.base.errors import Caller, running_op, usage_hint
from jaxops._src.base.host import outside_traces
from jaxops._src.base.raw import Twin
from jaxops._src.base.routes import Detour, Function, Route, routed
from jaxops._src.base.strings import route as strings_route
from jaxops._src.base.symbolic import holds as holds_symbolic_size

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Outputs = TypeVar("Outputs", bound=type)
Kind: TypeAlias = Literal["device", "host", "container"]


class Declaration(NamedTuple):
    function: Callable[..., Any]
    twin: Twin

    @property
    def kind(self) -> Kind:
        return kind_of(self.function)


DECLARATIONS: dict[str, Declaration] = {}
"""Every declared op, by TensorFlow's name for it."""

ALIASES: dict[Callable[..., Any], Callable[..., Any]] = {}
"""The op that each alias stands for."""

_KINDS: dict[Callable[..., Any], Kind] = {}


def kind_of(function: Callable[..., Any]) -> Kind:
    """The kind with which an op, a method or the op behind an alias was declared."""
    function = getattr(function, "__func__", function)
    return _KINDS[ALIASES.get(function, function)]


def is_op(function: Callable[..., Any]) -> bool:
    """Whether `function` has a kind, as whatever `op` or `alias` made has."""
    function = getattr(function, "__func__", function)
    return function in _KINDS or function in ALIASES


def op(
    tf_op: str | None = None,
    /,
    *,
    kind: Kind = "device",
    label: str | None = None,
    strings: tuple[str, ...] = (),
    int64: tuple[str, ...] = (),
    float64: bool = False,
    symbolic: Detour | None = None,
    effect: bool = False,
    calls: Callable[..., Any] | None = None,
    **twin: Any,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Declares a public op: its errors name it, and `raw_ops.<tf_op>` is derived from it.

    Args:
        tf_op: TensorFlow's name for the op, if it has one.
        kind: `device` computes arrays from arrays with JAX. `host` does its work in Python, as on
            strings and files. `container` makes, reads or changes a table, a queue or their like.
        label: What errors call the op, in place of the function's name.
        strings: The parameters that may hold strings, in an op that only moves or compares them.
        int64: The parameters that an op calculates with. It keeps concrete 64-bit integers whole.
        float64: Whether it does so with concrete `float64` too.
        symbolic: How it keeps symbolic sizes static in the parameters of `strings` or `int64`.
        effect: Whether a host op changes something, and so refuses to run under a trace.
        calls: See `Twin`.
        **twin: Where TensorFlow's signature differs from the function's: see `Twin`.
    """
    if kind not in get_args(Kind):
        raise ValueError(f"kind must be one of {get_args(Kind)}, got {kind!r}")
    if effect and kind != "host":
        raise ValueError(f'effect=True needs kind="host", got {kind!r}')
    routes = [strings_route(strings), full_width.route(int64, floats=float64)]
    if symbolic is not None:
        routes.insert(0, Route(strings or int64, holds_symbolic_size, symbolic))

    def adapted(function: Any) -> Any:
        function = routed(function, *routes)
        return outside_traces(function) if effect else function

    def declare(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        name = label or function.__qualname__.removesuffix(".__init__")
        wrapped = entry_point(Caller(name, name), adapted(function))
        _KINDS[wrapped] = kind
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


def alias(function: Function, name: str, /) -> Function:
    """An op under another `name`, which its errors then use."""
    return respelled(function, name)


def respelled(function: Any, name: str, /, **spellings: str) -> Any:
    """An `alias` that maps further keywords, those of TensorFlow's Python API, to its own.

    Annotate it with a `Protocol` that takes both, so that editors know its signature.
    """
    aliased = entry_point(Caller(name, name), function.__wrapped__, spellings)
    also = "".join(f" `{theirs}` stands for `{ours}`." for theirs, ours in spellings.items())
    aliased.__name__ = aliased.__qualname__ = name
    aliased.__doc__ = f"The same as `{function.__name__}`.{also}\n\n{inspect.getdoc(function)}"
    ALIASES[aliased] = ALIASES.get(function, function)
    return aliased


def entry_point(
    caller: Caller, function: Callable[Parameters, Result], spellings: dict[str, str] | None = None
) -> Callable[Parameters, Result]:
    """`function` as a user calls it: errors name the op, and small integers stay concrete."""

    @functools.wraps(function)
    def entered(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if spellings and kwargs:
            _respell(kwargs, spellings, caller)
        if running_op.get() is not None:
            return function(*args, **kwargs)
        token = running_op.set(caller)
        try:
            return concrete.kept(function(*args, **kwargs), function, args, kwargs)
        except (TypeError, ValueError) as error:
            if isinstance(error, UnicodeError):  # Its message ignores its `args`.
                raise ValueError(f"{caller.label}: text must be UTF-8: {error}") from error
            error.args = (f"{caller.label}: {error}{usage_hint(caller, function, args, kwargs)}",)
            raise
        finally:
            running_op.reset(token)

    return entered


def _respell(kwargs: dict[str, Any], spellings: dict[str, str], caller: Caller) -> None:
    for theirs in spellings.keys() & kwargs.keys():
        if (ours := spellings[theirs]) in kwargs:
            raise TypeError(f"{caller.label}: got both {theirs} and {ours}, which are the same")
        kwargs[ours] = kwargs.pop(theirs)


def kernel(function: Callable[..., Result]) -> Callable[..., Result]:
    """Jits `function`. Its keyword-only parameters are static."""
    code = function.__code__
    static = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    return programs.releasable(function, static_argnames=static)


def outputs(named_tuple: Outputs) -> Outputs:
    """Lets a `NamedTuple` of results leave a function that `jax.export` serializes."""
    jax.export.register_namedtuple_serialization(
        named_tuple, serialized_name=f"jaxops.{named_tuple.__name__}"
    )
    return named_tuple
