"""The tables that objects show in a notebook. Names come from other people's files, so every cell
is escaped here, and no caller writes HTML."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# A spec may have millions of columns, and a notebook's file keeps all that it showed.
MAX_ROWS, MAX_NAMES, MAX_CHARACTERS = 60, 20, 1000
# There is no colour of text or background, so that light and dark themes both work.
_CELL = "text-align:left;vertical-align:top;padding:.2em .7em;overflow-wrap:anywhere"
_LABEL = "text-align:left;vertical-align:top;padding:.2em .7em;white-space:nowrap"


@dataclass(frozen=True)
class Bar:
    """A cell whose text lies over a bar, which takes `share` of the cell's width."""

    text: str
    share: float


@dataclass(frozen=True)
class Table:
    """With no `header`, each row's first cell is its label."""

    title: str
    rows: Sequence[Sequence[str | Bar]]
    header: Sequence[str] = ()


def as_html(*tables: Table) -> str:
    """Leaves out the tables that have no rows."""
    # Without these classes, a notebook would typeset what lies between two $ as a formula.
    shown = "".join(_table(table) for table in tables if table.rows)
    return f'<div class="tex2jax_ignore mathjax_ignore">{shown}</div>'


def listed(names: Sequence[object]) -> str:
    rest = len(names) - MAX_NAMES
    return ", ".join(map(str, names[:MAX_NAMES])) + f" and {rest:,} more" * (rest > 0)


def _table(table: Table) -> str:
    rows = [_row(row, labels=0 if table.header else 1) for row in table.rows[:MAX_ROWS]]
    if (rest := len(table.rows) - MAX_ROWS) > 0:
        rows.append(_row([f"and {rest:,} more"], labels=0))
    head = f"<thead>{_row(table.header, len(table.header))}</thead>" if table.header else ""
    return (
        f'<p style="margin:.8em 0 .3em"><strong>{_text(table.title)}</strong></p>'
        f'<table style="margin:0;table-layout:auto">{head}<tbody>{"".join(rows)}</tbody></table>'
    )


def _row(cells: Iterable[str | Bar], labels: int) -> str:
    return f"<tr>{''.join(_cell(cell, place < labels) for place, cell in enumerate(cells))}</tr>"


def _cell(cell: str | Bar, is_label: bool) -> str:
    if isinstance(cell, Bar):
        bar = f"linear-gradient(to right,#4c8fd666 {cell.share:.0%},#0000 0)"
        return f'<td style="{_LABEL};min-width:8em;background:{bar}">{_text(cell.text)}</td>'
    tag, style = ("th", _LABEL) if is_label else ("td", _CELL)
    return f'<{tag} style="{style}">{_text(cell)}</{tag}>'


def _text(text: str) -> str:
    return html.escape(text if len(text) <= MAX_CHARACTERS else text[:MAX_CHARACTERS] + "…")
