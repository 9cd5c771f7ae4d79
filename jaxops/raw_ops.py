"""Every op under TensorFlow's name for it, with the keywords and outputs of `tf.raw_ops`."""

import typing  # Its `Any` would hide the op of that name.
from collections.abc import Callable

import jaxops
from jaxops._src.base.declaration import DECLARATIONS
from jaxops._src.base.twins import raw_op

# An op is declared when its namespace loads.
for _name in set(jaxops.__all__) - {"raw_ops"}:
    getattr(jaxops, _name)

__all__ = sorted(DECLARATIONS)


def __getattr__(name: str) -> Callable[..., typing.Any]:
    if name not in DECLARATIONS:
        raise AttributeError(f"jaxops.raw_ops has no op {name!r}")
    return globals().setdefault(name, raw_op(name))


def __dir__() -> list[str]:
    return __all__
