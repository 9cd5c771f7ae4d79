"""What a rule gets of its equation.

A rule takes a `Step`, and a `View` for each operand. It gives a view or a term for each result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxops._src.lite.conversion import terms
from jaxops._src.lite.conversion.terms import Shape

Rule = Callable[..., Any]


class Step(NamedTuple):
    """`origin` has the equation, and then those that it is inside.

    `values` are the operands as they are: a `View`, or the array of a constant.
    `inline(jaxpr, values)` converts another jaxpr, and gives its results in that form too.
    """

    origin: tuple[Any, ...]
    values: Sequence[Any]
    inline: Callable[[Any, Sequence[Any]], list[Any]]

    @property
    def equation(self) -> Any:
        return self.origin[0]

    @property
    def params(self) -> Any:
        return self.equation.params

    @property
    def shape(self) -> Shape:
        """That of the first result."""
        return tuple(self.equation.outvars[0].aval.shape)

    @property
    def kind(self) -> str:
        """The file's type for the first result."""
        return terms.type_for(self.equation.outvars[0].aval.dtype)

    def known(self, place: int) -> np.ndarray | None:
        """An operand's value, if it is a constant."""
        value = self.values[place]
        return None if hasattr(value, "term") else np.asarray(value)

    def evaluated(self, *values: Any) -> Any:
        """What the primitive gives for other operands."""
        primitive = self.equation.primitive
        return primitive.bind(*values, **self.params)
