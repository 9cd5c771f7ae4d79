"""How a notebook shows a sparse tensor."""

from __future__ import annotations

import jax
import numpy as np

from jaxops._src.base import text
from jaxops._src.base.tracing import is_traced
from jaxops._src.sparse.faults import is_stored
from jaxops._src.sparse.tensor import SparseTensor

_MOST_CELLS, _PIXELS, _SHADES, _SHOWN_ENTRIES = 64, 192, 4, 6


def as_html(a: SparseTensor) -> str | None:
    """A matrix's pattern, and the first entries. `None` leaves it to `repr`."""
    leaves = jax.tree.leaves(a)
    if is_traced(*leaves) or not all(isinstance(x, jax.Array | np.ndarray) for x in leaves):
        return None
    if a.values.ndim != 1 or a.nnz.dtype.kind != "i":
        return None
    indices = np.asarray(a.indices)[is_stored(a)]
    values = np.asarray(jax.tree.map(lambda x: np.asarray(x)[:_SHOWN_ENTRIES], a.values))
    rows = [("index", "value"), *zip(indices[:_SHOWN_ENTRIES].tolist(), values, strict=False)]
    entries = text.html_table(repr(a), rows, count=len(indices))
    pattern = _pattern(indices, a.shape) if a.ndim == 2 and 0 not in a.shape else ""
    style = "display: flex; flex-wrap: wrap; gap: 1em; align-items: flex-end"
    return f'<div style="{style}">{entries}{pattern}</div>'


def _pattern(indices: np.ndarray, shape: tuple[int, ...]) -> str:
    """A large matrix is cut into cells, which are the darker the more entries they hold."""
    height, width = cells = [min(size, _MOST_CELLS) for size in shape]
    rows, columns = (
        np.minimum((indices + 0.5) * np.divide(cells, shape), np.subtract(cells, 1)).astype(int).T
    )
    counts = np.bincount(rows * width + columns, minlength=height * width).reshape(cells)
    shades = np.ceil(_SHADES * counts / max(counts.max(), 1))
    paths = (
        f'<path opacity="{shade / _SHADES}" d="{_squares(shades == shade)}"/>'
        for shade in range(1, _SHADES + 1)
    )
    across, down = (max(round(_PIXELS * size / max(shape)), 16) for size in shape[::-1])
    return (
        f'<svg width="{across}" height="{down}" viewBox="0 0 {width} {height}" fill="#0072b2" '
        'preserveAspectRatio="none" shape-rendering="crispEdges" style="outline: 1px solid gray">'
        f"<title>where the entries are</title>{''.join(paths)}</svg>"
    )


def _squares(is_filled: np.ndarray) -> str:
    edges = np.argwhere(np.diff(is_filled, prepend=False, append=False)).reshape(-1, 4)
    return "".join(f"M{start} {row}H{stop}v1H{start}" for row, start, _, stop in edges)
