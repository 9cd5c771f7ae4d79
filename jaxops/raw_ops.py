"""Every op under TensorFlow's name for it, with the keywords and outputs of `tf.raw_ops`."""

from collections.abc import Callable
from typing import Any

from jaxops._src.base.declaration import DECLARATIONS
from jaxops._src.base.twins import raw_op

__all__: list[str]


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted(DECLARATIONS)
    if name not in DECLARATIONS:
        raise AttributeError(f"jaxops.raw_ops has no op {name!r}")
    function: Callable[..., Any] = globals().setdefault(name, raw_op(name))
    return function


def __dir__() -> list[str]:
    return sorted(DECLARATIONS)
