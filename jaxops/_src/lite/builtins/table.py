"""Finds a builtin's record by its name."""

from __future__ import annotations

from jaxops._src.lite.builtins import (
    audio,
    binary,
    control_flow,
    conversions,
    detection,
    indexing,
    lstm,
    movement,
    normalization,
    recurrent,
    reductions,
    resizes,
    shapes,
    unary,
    unpooling,
    variables,
    weighted,
)

BUILTINS = {
    builtin.name: builtin
    for family in (
        audio,
        binary,
        control_flow,
        conversions,
        detection,
        indexing,
        lstm,
        movement,
        normalization,
        recurrent,
        reductions,
        resizes,
        shapes,
        unary,
        unpooling,
        variables,
        weighted,
    )
    for builtin in family.BUILTINS
}
