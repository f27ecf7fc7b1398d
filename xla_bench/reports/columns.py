"""A table as lines of text that fit a screen. A figure is never cut: what cannot fit overflows instead."""

from rich.cells import cell_len, chop_cells

from xla_bench.reports.document import cell_text, filled_columns
from xla_bench.results.model import Column, Table
from xla_bench.system.text import printable

_GAP = "  "
_READABLE, _NARROWEST_NAME, _NARROWEST_TEXT = 28, 24, 12
_LINES_FOR_A_NAME = 3
# The first to go when the text would otherwise be unreadable.
_DISPENSABLE = ("min", "max", "executions", "median", "mean")


def lay_out(table: Table, screen_width: int) -> tuple[str, list[str], list[str]]:
    """The header, the rows' lines, and the labels of the columns that there was no room for."""
    columns = filled_columns(table)
    cells = [[printable(each.label), *(cell_text(row.get(each.key), each) for row in table.rows)] for each in columns]
    wanted = {at: max(map(cell_len, texts)) for at, texts in enumerate(cells)}
    left_out: list[str] = []
    for at in (at for key in _DISPENSABLE for at, column in enumerate(columns) if column.key == key):
        if _length(_capped(columns, wanted, _READABLE)) > screen_width:
            left_out.append(cells[at][0])
            del wanted[at]
    layouts = (_capped(columns, wanted, cap) for cap in range(screen_width, _NARROWEST_TEXT, -1))
    widths = next((each for each in layouts if _length(each) <= screen_width), None)
    widths = widths or _capped(columns, wanted, _NARROWEST_TEXT)
    lines = []
    for row in zip(*cells, strict=True):
        # A name is what a user copies into the next command, so it goes on below, unless it is a C++ template's.
        name, *more = chop_cells(row[0], widths[0]) or [""]
        if len(more) >= _LINES_FOR_A_NAME:
            name, more = row[0], []
        texts = (_cell(row[at] if at else name, columns[at], width) for at, width in widths.items())
        lines += [_GAP + _GAP.join(texts).rstrip(), *(_GAP + part for part in more)]
    return (lines[0], lines[1:], left_out) if lines else ("", [], [])


def _capped(columns: list[Column], wanted: dict[int, int], cap: int) -> dict[int, int]:
    return {
        at: width if columns[at].unit else min(width, cap if at else max(cap, _NARROWEST_NAME))
        for at, width in wanted.items()
    }


def _length(widths: dict[int, int]) -> int:
    return sum(widths.values()) + len(_GAP) * len(widths)


def _cell(text: str, column: Column, width: int) -> str:
    if cell_len(text) > width and column.key == "source":  # its end has the file's name and the line
        text = "…" + chop_cells(text[::-1], width - 1)[0][::-1]
    elif cell_len(text) > width:
        text = chop_cells(text, width - 1)[0] + "…"
    padding = " " * (width - cell_len(text))
    return padding + text if column.unit else text + padding
