"""Matrices that are stored as a few diagonals."""

import numpy as np

from tests.table.entry import Entry, Refusal
from tests.table.linalg_factors import GROWTH
from tests.table.linalg_layout import normal

NAN = np.nan
ROW = (2, 1, 4)
BAD_RHS = [
    Refusal(normal(rhs=(2, 3, 2)), "a row for each column"),
    Refusal(normal(rhs=(3, 4, 2)), "shapes that broadcast"),
]
# The first needs no pivoting, the second does, and the third is singular.
AWKWARD = dict(
    diagonals=np.float32(
        [[[1, NAN], main, [NAN, 1]] for main in ([2, 1], [0, 1], [1, 1])],
    ),
    rhs=np.float32([[[1], [2]]] * 3),
)


def dominated(d, row, dtype=np.float32):
    """Three diagonals, of which the one in `row` is the greatest."""
    return (d.normal(2, 3, 4, dtype=dtype) / 2 + 3 * np.eye(3)[row, :, None]).astype(dtype)


def complex_bands(lower):
    return lambda d: dict(
        matrix=dominated(d, 0 if lower else -1, np.complex64),
        rhs=d.normal(4, 1, dtype=np.complex64),
        lower=lower,
        adjoint=True,
    )


ENTRIES = [
    Entry(
        "TridiagonalMatMul",
        normal(superdiag=ROW, maindiag=ROW, subdiag=ROW, rhs=(2, 4, 2)),
        empty=normal(rhs=(2, 4, 0)),
        refused=[*BAD_RHS, Refusal(normal(subdiag=(2, 1, 3)), "equal shapes")],
    ),
    Entry(
        "TridiagonalSolve",
        lambda d: dict(diagonals=dominated(d, 1), rhs=d.normal(2, 4, 2)),
        empty=normal(rhs=(2, 4, 0)),
        on_host=[
            AWKWARD,
            AWKWARD | dict(partial_pivoting=False),
            dict(
                diagonals=np.float32([[1, 0], [1, 1], [0, 1]]),
                rhs=np.float32([[1], [2]]),
                perturb_singular=True,
            ),
            normal(np.complex64, diagonals=(3, 6), rhs=(6, 1)),
        ],
        refused=[
            *BAD_RHS,
            Refusal(normal(diagonals=(2, 2, 4)), r"must have shape \(..., 3, n\)"),
            Refusal(dict(partial_pivoting=False, perturb_singular=True), "needs partial_pivoting"),
        ],
        error_growth=GROWTH,
    ),
    Entry(
        "BandedTriangularSolve",
        lambda d: dict(matrix=dominated(d, 0), rhs=d.normal(2, 4, 2)),
        empty=normal(rhs=(2, 4, 0)),
        empty_differs=True,
        on_host=[complex_bands(lower=True), complex_bands(lower=False)],
        refused=[
            *BAD_RHS,
            Refusal(normal(matrix=(2, 0, 4)), "at least one diagonal"),
            Refusal(dict(matrix=np.zeros((2, 3, 4), np.float32)), "invertible", by_value=True),
        ],
        error_growth=GROWTH,
    ),
]
