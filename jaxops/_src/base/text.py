"""Tables for a terminal and for a notebook."""

from __future__ import annotations

import html
from collections.abc import Sequence

_MOST_ROWS, _LONGEST_CELL = 20, 60


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def html_table(title: str, rows: Sequence[Sequence[object]], *, count: int | None = None) -> str:
    """The first row is the heading. Long tables and cells are cut, and all text is escaped.

    `count` is how many rows there are below the heading, if `rows` has only the first of them.
    """
    heading, *body = rows
    count = len(body) if count is None else count
    lines = [_html_row("th", heading), *(_html_row("td", row) for row in body[:_MOST_ROWS])]
    if (rest := count - len(lines) + 1) > 0:
        lines.append(f'<tr><td colspan="{len(heading)}">and {rest:,} more</td></tr>')
    return f"<div>{html_title(title)}<table>{''.join(lines)}</table></div>"


def html_title(title: str) -> str:
    return f"<p><code>{html.escape(title)}</code></p>"


def _html_row(tag: str, cells: Sequence[object]) -> str:
    texts = (x if len(x) <= _LONGEST_CELL else f"{x[:_LONGEST_CELL]}…" for x in map(str, cells))
    # Inside `code`, a notebook takes no dollar sign for the start of a formula.
    parts = (
        f'<{tag} style="text-align: left"><code>{html.escape(x)}</code></{tag}>' for x in texts
    )
    return f"<tr>{''.join(parts)}</tr>"
